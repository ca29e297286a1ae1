"""Carries out one step of a plan with an arm. It knows what the assembler publishes, and the arm's joint positions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from ..geometry.rigid import FLIPS, carrying, inverse, motion_of, moved, yaw
from .insertion import SEATED, Insertion
from .kinematics import Kinematics, between
from .panda import ASIDE, READY, WIDEST, Arm

# Metres.
BACK_OFF = 0.04  # along the fingers, before a grasp and after a release
SAFE_HEIGHT = 0.16  # of the tool, at which a part is carried
WAYPOINTS = 0.015  # apart, on a straight move
LAID_FROM = 0.01  # above a resting pose
EMPTY = 0.001  # an opening under this holds nothing

LEAST_TURN = 0.7  # radians
GRIP_FORCE = 50.0  # newtons
JOINT_SPEED, CARRYING_SPEED, TOOL_SPEED = 1.2, 0.35, 0.15  # rad/s; rad/s, at which no part slips; and m/s


@dataclass(frozen=True, eq=False)
class Step:
    """Poses are in the frame of the arm's base."""

    label: int
    observed: np.ndarray  # the part's frame where it lies
    centre: np.ndarray  # (3,) of its box there
    grasps: list[tuple[np.ndarray, float]]  # the gripper's pose there, and its opening
    path: np.ndarray  # (K, 4, 4) of the part's frame
    joint: str  # place, insert or screw; or rest, if the part is only laid down to be grasped anew

    def laid_down(self, rest: np.ndarray, grasps: list[tuple[np.ndarray, float]]) -> Step:
        above = motion_of(translation=np.array([0, 0, LAID_FROM])) @ rest
        return replace(self, grasps=grasps, path=np.array([above, rest]), joint="rest")


class StepError(Exception):
    """The arm is clear of the parts again, and the step may be retried."""

    def __init__(self, cause: str, text: str) -> None:
        super().__init__(text)
        self.cause = cause  # perception, grasp, reach or contact


@dataclass(frozen=True, eq=False)
class Route:
    opening: float
    pick: np.ndarray  # (K, 7) from above the part down to the grasp
    lift: np.ndarray  # (K, 7) from there straight up
    place: np.ndarray  # (K, 7) from above the site down to where the path begins
    path: np.ndarray  # (K, 4, 4) of the tool
    centre: np.ndarray  # (3,) the part's, in the tool's frame


class Executor:
    def __init__(self, arm: Arm) -> None:
        self.arm, self.kinematics, self.command = arm, Kinematics(), arm.joints()

    def carry_out(self, step: Step, attempt: int = 0) -> bool:
        """Returns whether the part is at its target, and not only laid down anew. The arm ends out of view.

        A later attempt takes another grasp.
        """
        if step.joint == "screw":
            raise StepError("reach", "a screw takes more turns than the wrist has")
        if not step.grasps:
            raise StepError("grasp", "no grasp picks it up")
        if routes := list(islice(self.routes(step), attempt + 1)):
            self.take(routes[-1])
            return step.joint != "rest"
        if route := next(self.routes(turning(step)), None):
            self.take(route)
            return False
        raise StepError("reach", "the arm can make none of its grasps")

    def take(self, route: Route) -> None:
        self.arm.grip(route.opening, GRIP_FORCE)
        self.swing(route.pick[0])
        self.move(route.pick)
        held = self.arm.grip(0.0, GRIP_FORCE) > EMPTY
        self.move(route.lift)
        if not held:
            self.swing(ASIDE)
            raise StepError("grasp", "the fingers closed on nothing")
        self.swing(route.place[0], CARRYING_SPEED)
        self.move(route.place)
        short = Insertion(self.arm, self.kinematics, self.command).along(route.path, route.centre)
        held = self.arm.grip(0.0, GRIP_FORCE) > EMPTY
        self.release(route.opening)
        if not held:
            raise StepError("grasp", "it slipped out of the fingers")
        if short > SEATED:
            raise StepError("contact", f"it stopped {1000 * short:.1f} mm short of its target")

    def routes(self, step: Step) -> Iterator[Route]:
        for pose, opening in step.grasps:
            for grasp in pose @ motion_of(FLIPS[[0, 3]]):
                path = step.path @ inverse(step.observed) @ grasp
                rest = np.concatenate([path[-1:], *(between(a, b, WAYPOINTS) for a, b in pairwise(path[::-1]))])
                place = self.ascents(np.concatenate([rest, way_up(path[0], 0.0)]), way_up(path[-1], BACK_OFF))
                if place and (pick := self.ascents(way_up(grasp, BACK_OFF), way_up(grasp, 0.0))):
                    descent, centre = place[0][len(rest) - 1 :][::-1], moved(inverse(grasp), step.centre[None])[0]
                    yield Route(min(opening, WIDEST), pick[0][::-1], pick[1], descent, path, centre)

    def ascents(self, *moves: np.ndarray) -> list[np.ndarray]:
        """Joints for moves that all begin at one pose; none if the arm cannot make them all."""
        for start in self.kinematics.solutions(moves[0][0]):
            found = [joints for poses in moves if (joints := self.kinematics.along(poses, start)) is not None]
            if len(found) == len(moves):
                return found
        return []

    def release(self, opening: float) -> None:
        self.follow(np.array([0.1]), self.arm.joints()[None])  # it no longer presses
        self.arm.grip(opening, GRIP_FORCE)
        joints = [self.command]
        for pose in way_up(self.kinematics.pose(self.command), BACK_OFF):
            joints.append(joints[-1] if (found := self.kinematics.near(pose, joints[-1])) is None else found)
        self.move(np.array(joints))
        self.swing(ASIDE)

    def swing(self, joints: np.ndarray, speed: float = JOINT_SPEED) -> None:
        """In joint space, and by way of a high pose if the tool would dip."""
        on_the_way = np.linspace(self.command, joints, 12)
        dips = min(self.kinematics.pose(one)[2, 3] for one in on_the_way) < 0.75 * SAFE_HEIGHT
        for end in [READY] * int(dips) + [joints]:
            seconds = max(1.5 * np.abs(end - self.command).max() / speed, 0.2)
            self.eased(np.array([self.command, end]), seconds)

    def move(self, joints: np.ndarray) -> None:
        self.eased(joints, 1.5 * len(joints) * WAYPOINTS / TOOL_SPEED)

    def eased(self, joints: np.ndarray, seconds: float) -> None:
        """Through the waypoints, from rest to rest."""
        shares = np.linspace(0, 1, 2 + int(seconds / 0.04))[1:]
        places = shares**2 * (3 - 2 * shares) * (len(joints) - 1)
        self.follow(seconds * shares, np.array([np.interp(places, range(len(joints)), one) for one in joints.T]).T)

    def follow(self, times: np.ndarray, positions: np.ndarray) -> None:
        self.arm.follow(times, positions)
        self.command = positions[-1]


def turning(step: Step) -> Step:
    """Turn the part on the spot, until it lies across the line from the base: a wrist leans furthest to the side."""
    lean = max((pose[:2, 2] for pose, _ in step.grasps), key=lambda z: float(z @ z))
    angle = (np.angle(complex(*step.centre[:2]) * complex(*lean).conjugate()) % np.pi) - np.pi / 2
    angle = np.copysign(max(abs(angle), LEAST_TURN), angle)
    return step.laid_down(carrying(yaw(angle), step.centre, step.centre) @ step.observed, step.grasps)


def way_up(pose: np.ndarray, back_off: float) -> np.ndarray:
    """The tool's poses: back along its fingers, and then up to the safe height."""
    back = pose @ motion_of(translation=np.array([0, 0, -back_off]))
    above = motion_of(translation=np.array([0, 0, max(SAFE_HEIGHT - back[2, 3], 0)])) @ back
    return np.concatenate([pose[None], between(pose, back, WAYPOINTS), between(back, above, WAYPOINTS)])
