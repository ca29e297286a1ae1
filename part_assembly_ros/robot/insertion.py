"""The guarded move along a step's path. A camera's error is about as large as a joint's play, so it feels its way.

No force sensor is needed: the joints are springs of known stiffness, and their deflection gives the force on the tool.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..geometry.rigid import inverse, motion_of, moved, yaw
from ..planning.directions import unit
from .kinematics import Kinematics, between
from .panda import STIFFNESS, Arm

FEED, FEED_SECONDS = 0.0003, 0.015  # metres between two looks at the joints, and the time for them
BLOCKED, PRESS = 3.0, 3.0  # newtons against the path that start a search, and along it during one
UNFELT, FRICTION = 0.7, 1.3  # newtons from the side that it does not yield to: on the way, and while it presses
YIELD = 0.00006  # metres for each further newton, in each feed
SINKING, FREED = 0.00008, 0.0008  # metres by which a pressed part advances in one feed, and in all, in its hole
SEARCH_RADIUS, SEARCH_PITCH, SEARCH_STEP = 0.0027, 0.0003, 0.0003  # metres, of the spiral
TWISTS = (0.0, 0.03, -0.03, 0.07, -0.07)  # radians, for flats and teeth. Each has a spiral, the later ones a small one.
SEATED = 0.0025  # metres: a part that is blocked this near to its target has arrived, and lies low in the fingers


class Insertion:
    def __init__(self, arm: Arm, kinematics: Kinematics, command: np.ndarray) -> None:
        """The arm has been sent to the joint positions `command`, and touches nothing."""
        self.arm, self.kinematics, self.unloaded = arm, kinematics, command
        self.sag = np.zeros(7)  # under the part's weight, and whatever else the controller leaves
        self.send(command)
        self.sag = command - arm.joints()

    def along(self, path: np.ndarray, centre: np.ndarray) -> float:
        """Through (K, 4, 4) poses of the tool, in whose frame `centre` is the part's. Returns how far it is short."""
        poses = np.concatenate([path[:1], *(between(start, end, FEED) for start, end in pairwise(path))])
        lengths = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
        left, offset, row = np.r_[np.cumsum(lengths[::-1])[::-1], 0], np.eye(4), 1
        while row < len(poses):
            ahead, pose = unit((poses[row] - poses[row - 1])[:3, 3]), offset @ poses[row]
            if -(force := self.feed(pose)) @ ahead < BLOCKED:
                offset, row = yielding(force, ahead, UNFELT) @ offset, row + 1
                continue
            lag = (pose - self.tool())[:3, 3] @ ahead
            if (short := left[row] + lag) <= SEATED:
                break
            contact = motion_of(translation=-lag * ahead) @ pose
            if (found := self.search(contact, ahead, moved(contact, centre[None])[0])) is None:
                return float(short)
            offset, row = found @ offset, max(int(np.searchsorted(-left, FREED - short)), row + 1)
        return 0.0

    def search(self, contact: np.ndarray, ahead: np.ndarray, pivot: np.ndarray) -> np.ndarray | None:
        """Presses on in a spiral round the pose. Returns the sideways motion to where the part gave way."""
        across, yielded, depth = np.linalg.svd(ahead[None])[2][1], np.eye(4), 0.0
        frame = motion_of(np.c_[across, np.cross(ahead, across), ahead], pivot)
        radii = np.sqrt(np.arange(0, SEARCH_RADIUS**2, SEARCH_STEP * SEARCH_PITCH / np.pi))
        spiral = np.c_[np.cos(angles := 2 * np.pi * radii / SEARCH_PITCH), np.sin(angles), 0 * angles] * radii[:, None]
        tries = [motion_of(yaw(twist), spiral[: len(spiral) // (10 if twist else 1)]) for twist in TWISTS]
        for motion in frame @ np.concatenate(tries) @ inverse(frame):
            while True:
                pose = motion_of(translation=depth * ahead) @ yielded @ motion @ contact
                yielded = yielding(self.feed(pose, PRESS * ahead), ahead, FRICTION) @ yielded
                if np.linalg.norm(yielded[:3, 3]) > 2 * SEARCH_RADIUS:  # it would push the assembly away
                    return None
                if (advance := (self.tool() - pose)[:3, 3] @ ahead) < SINKING:
                    break
                if (depth := depth + advance) > FREED:
                    return yielded @ motion
        return None

    def feed(self, pose: np.ndarray, push: np.ndarray | None = None) -> np.ndarray:
        """To the pose if the arm can, and there it pushes with this force. Returns the (3,) force on the tool."""
        if (joints := self.kinematics.near(pose, self.unloaded)) is not None:
            self.unloaded = joints
        jacobian = self.kinematics.jacobian(self.unloaded)
        command = self.unloaded + (0 if push is None else push @ jacobian[:3] / STIFFNESS)
        self.send(command)
        return np.linalg.lstsq(jacobian.T, STIFFNESS * (self.arm.joints() - command))[0][:3]

    def send(self, joints: np.ndarray) -> None:
        self.arm.follow(np.array([FEED_SECONDS]), (joints + self.sag)[None])

    def tool(self) -> np.ndarray:
        return self.kinematics.pose(self.arm.joints())


def yielding(force: np.ndarray, ahead: np.ndarray, unfelt: float) -> np.ndarray:
    """The motion that gives way to the part of the force that is across the path."""
    aside = force - (force @ ahead) * ahead
    return motion_of(translation=YIELD * unit(aside) * max(float(np.linalg.norm(aside)) - unfelt, 0))
