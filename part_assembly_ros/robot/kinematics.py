"""Where the arm's tool is, and joint positions that bring it somewhere. mink solves the differential problem."""

from __future__ import annotations

from collections.abc import Iterator

import mink
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.rigid import motion_of
from .panda import READY, TOOL, WIDEST, panda_on_table

ITERATIONS, LONGEST_STEP = 40, 0.5  # radians
CONVERGED = 2e-5  # metres, and ten times as many radians
MARGIN = 0.06  # radians kept from each joint's limit
JUMP = 0.5  # radians between two waypoints of a straight move: more is another branch, or a singularity
# The wrist's turn and bend, and the forearm's turn, from which the search starts.
SEEDS = [(turn, bend, roll) for bend, roll in ((1.9, 0), (1.9, 1), (1.9, -1)) for turn in (0.8, -1.2, 2.4)]


class Kinematics:
    """Poses are the tool's, in the frame of the arm's base."""

    def __init__(self) -> None:
        self.model = panda_on_table().compile()
        self.configuration = mink.Configuration(self.model)
        self.task = mink.FrameTask(TOOL, "site", position_cost=1.0, orientation_cost=0.3, lm_damping=0.1)
        self.model.jnt_range[:7] += [MARGIN, -MARGIN]
        self.limits = [mink.ConfigurationLimit(self.model)]

    def pose(self, joints: np.ndarray) -> np.ndarray:
        self.configuration.update(np.r_[joints, WIDEST / 8, WIDEST / 8])
        site = self.configuration.data.site(TOOL)
        return motion_of(site.xmat.reshape(3, 3), site.xpos)

    def jacobian(self, joints: np.ndarray) -> np.ndarray:
        """(6, 7) the tool's velocity and angular velocity, for each joint's."""
        self.pose(joints)
        found = np.zeros((6, self.model.nv))
        mujoco.mj_jacSite(self.model, self.configuration.data, found[:3], found[3:], self.model.site(TOOL).id)
        return found[:, :7]

    def touches_table(self, joints: np.ndarray) -> bool:
        """With a link. The assembler has checked the fingers."""
        self.pose(joints)
        mujoco.mj_collision(self.model, data := self.configuration.data)
        bodies = self.model.geom_bodyid[data.contact.geom].ravel()
        return any(body and "finger" not in self.model.body(body).name for body in bodies.tolist())

    def near(self, pose: np.ndarray, start: np.ndarray) -> np.ndarray | None:
        """The joints that reach the pose from these; None if they do not, or the arm would touch the table."""
        self.task.set_target(mink.SE3.from_matrix(pose))
        joints = start
        for _ in range(ITERATIONS):
            reached = self.pose(joints)
            if np.abs((reached - pose)[:3] * [0.1, 0.1, 0.1, 1]).max() < CONVERGED:
                return None if self.touches_table(joints) else joints
            step = mink.solve_ik(self.configuration, [self.task], 1.0, "daqp", 1e-6, limits=self.limits)[:7]
            if (length := np.abs(step).max()) < 1e-6:
                break
            joints = joints + step * min(1, LONGEST_STEP / length)
        return None

    def solutions(self, pose: np.ndarray) -> Iterator[np.ndarray]:
        """From several starts, those with the hand pointing down first."""
        for turn, bend, roll in SEEDS:
            start = np.r_[np.arctan2(pose[1, 3], pose[0, 3]), READY[1:4], roll, bend, turn]
            if (joints := self.near(pose, start)) is not None:
                yield joints

    def along(self, poses: np.ndarray, start: np.ndarray) -> np.ndarray | None:
        """(K, 7) joints for poses that follow each other closely."""
        found = [start]
        for pose in poses:
            if (joints := self.near(pose, found[-1])) is None or np.abs(joints - found[-1]).max() > JUMP:
                return None
            found.append(joints)
        return np.array(found[1:])


def between(start: np.ndarray, end: np.ndarray, step: float) -> np.ndarray:
    """Poses on the straight line, without the first. A radian counts as a tenth of a metre."""
    turn, shift = Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec(), (end - start)[:3, 3]
    count = max(int(np.ceil(max(np.linalg.norm(shift), 0.1 * np.linalg.norm(turn)) / step)), 1)
    shares = np.arange(1, count + 1)[:, None] / count
    return motion_of(Rotation.from_rotvec(shares * turn).as_matrix() @ start[:3, :3], start[:3, 3] + shares * shift)
