"""For each step, the grasps that are clear of the table and of every other part, along its path and where it lies."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ..geometry.box_sweep import loose_points, touching
from ..geometry.contact import Body
from ..geometry.rigid import carrying, inverse, moved, rotation_between
from ..geometry.screw import Screw
from ..plan import DeferredHandling, Grasp, Handling, PartPlan, Regrasp
from ..preparation.scene import Scene
from ..preparation.work_surface import WorkSurface
from ..settings import Settings
from .exits import CHECKED_ANGLE
from .gripper import Candidates, Gripper
from .reach import Reach
from .stance import resting_ups
from .surroundings import clutter_of

MOST_GRASPS = 8
BATCH, MOST_TRIED = 48, 960  # candidates, in each search
BATCH_POSES = 100  # a long path is tried with few candidates at a time, so that no more are tried than are needed
DISTINCT_LENGTH, DISTINCT_COSINE = 0.01, np.cos(np.radians(20))  # two grasps that are nearer in both are one
TABLE_GAP, LEVEL_GAP = 0.001, 0.0011  # metres under the gripper: the least, and that of a level grasp
FROM_BELOW = 0.1  # the most that the gripper may point upwards
STEEP = 0.9  # the cosine to the vertical from which no better grasp is looked for
HALO = 0.01  # metres round a loose part's box, in which background points are its own ragged edge

CANDIDATES: WeakKeyDictionary[Body, dict[Gripper, Candidates]] = WeakKeyDictionary()
SEARCHING = threading.RLock()  # the plans of one product share its candidates, and any thread may ask for a grasp


@dataclass(frozen=True, eq=False)
class Move:
    """(K, 4, 4) poses of a part's box, and the bodies that the gripper may meet there."""

    poses: np.ndarray
    obstacles: list[Body]
    end: Move | None  # the last pose alone, where there are several: most grasps that fail do so there
    tested: np.ndarray  # (G,) for each candidate
    passed: np.ndarray


def with_grasps(
    scene: Scene,
    settings: Settings,
    parts: Mapping[int, PartPlan],
    order: Sequence[int],
    bodies: Mapping[int, Body],
    world_from_assembly: np.ndarray,
) -> dict[int, PartPlan]:
    """`bodies` are the placed parts at their targets, by label, in the assembly's frame."""
    lying = {label: bodies[label].moved(inverse(parts[label].motion) @ world_from_assembly) for label in order}
    workspace = Workspace(scene, settings, {label: parts[label] for label in order}, dict(bodies), lying)
    return {
        label: replace(part, handling=DeferredHandling(partial(workspace.handling, label)))
        if part.state == "pending"
        else part
        for label, part in parts.items()
    }


def steepness(part: PartPlan, up: np.ndarray) -> float:
    """The cosine to the vertical of its steepest grasp, at the pick or at the target; -1 if none works now."""
    ends = np.array([part.observed, part.target])
    return max((float(-((ends @ one.pose)[:, :3, 2] @ up).max()) for one in part.grasps if one.works_now), default=-1.0)


def candidates_of(body: Body, gripper: Gripper) -> Candidates:
    with SEARCHING:
        known = CANDIDATES.setdefault(body, {})
        if gripper not in known:
            known[gripper] = Candidates.of(body, gripper)
        return known[gripper]


class Workspace:
    """What the searches of one plan share. It keeps little of the scene, since it lives as long as the plan."""

    def __init__(
        self,
        scene: Scene,
        settings: Settings,
        steps: dict[int, PartPlan],
        bodies: dict[int, Body],
        lying: dict[int, Body],
    ) -> None:
        """`steps` are in the order of assembly, and `lying` their parts where they were seen."""
        self.steps, self.bodies, self.lying = steps, bodies, lying
        self.gripper, self.reach, self.surface = Gripper.of(settings), Reach.of(scene, settings), scene.surface
        self.unplaced = [scene.whole(index) for index in scene.usable() if scene.labels[index] not in steps]
        self.clutter, self.noise = clutter_of(scene, TABLE_GAP), scene.noise

    @cached_property
    def fixed(self) -> list[Body]:
        """What no step moves."""
        unplaced, clutter = [Body.of(shape, self.noise) for shape in self.unplaced], self.clutter
        for body in [*self.lying.values(), *unplaced]:
            clutter = clutter[(np.abs(moved(body.inverse, clutter)) > body.solid.half + HALO).any(1)]
        return unplaced + ([loose_points(clutter)] if len(clutter) else [])

    def handling(self, label: int) -> Handling:
        order = list(self.steps)
        earlier, later = order[: order.index(label)], order[order.index(label) + 1 :]
        obstacles = [self.lying[other].moved(self.steps[other].motion) for other in earlier]
        obstacles += [self.lying[other] for other in later]
        with SEARCHING:
            candidates = candidates_of(self.bodies[label], self.gripper)
            pose, search = (
                self.lying[label].pose,
                partial(GraspSearch, self.surface, self.reach, obstacles + self.fixed),
            )
            grasps, down = search(candidates).direct(step := self.steps[label], pose), -self.surface.normal
            if grasps and all((end @ grasps[0].pose)[:3, 2] @ down > STEEP for end in (step.observed, step.target)):
                return Handling(grasps)
            floor = LEVEL_GAP - float(self.surface.heights(pose[:3, 3]))
            more = search(candidates.with_level_ones(self.surface.normal @ pose[:3, :3], floor))
            grasps = more.direct(step, pose)
            return Handling(grasps) if grasps else more.indirect(step, pose)


class GraspSearch:
    """For one step. Grasps go by their rows among the candidates."""

    def __init__(self, surface: WorkSurface, reach: Reach, obstacles: list[Body], candidates: Candidates) -> None:
        self.surface, self.reach, self.candidates, self.obstacles = surface, reach, candidates, obstacles
        self.centres = np.reshape([body.pose[:3, 3] for body in obstacles], (-1, 3))
        own = candidates.gripper.radius + np.linalg.norm(candidates.body.solid.half)
        self.ranges = own + np.array([np.linalg.norm(body.solid.half) for body in obstacles])

    def direct(self, part: PartPlan, lying: np.ndarray) -> tuple[Grasp, ...]:
        """Those that work both where the part lies and along its path. `lying` is the pose of its box there."""
        part_from_box = inverse(part.observed) @ lying
        rows = self.best([self.move(lying[None]), self.move(chords(part.path) @ part_from_box)], MOST_GRASPS)
        return tuple(self.grasp(part_from_box, row, True) for row in rows)

    def grasp(self, part_from_box: np.ndarray, row: int, works_now: bool) -> Grasp:
        return Grasp(part_from_box @ self.candidates.poses[row], float(self.candidates.openings[row]), works_now)

    def indirect(self, part: PartPlan, lying: np.ndarray) -> Handling:
        """Those for its path alone, and how to lay it down so that one of them works."""
        part_from_box = inverse(part.observed) @ lying
        path, now = self.move(chords(part.path) @ part_from_box), self.move(lying[None])
        grasp = partial(self.grasp, part_from_box)
        grasps, lay_down = tuple(grasp(row, False) for row in self.best([path], MOST_GRASPS)), None
        for rest in self.rests(lying) if grasps else ():
            carry = [grasp(row, True) for row in self.best([now, rest], 1)]
            if (carry or lay_down is None) and self.best([rest, path], 1):
                lay_down = Regrasp(rest.poses[0] @ inverse(part_from_box), *carry)
                if carry:
                    break
        return Handling(grasps, lay_down)

    def move(self, poses: np.ndarray) -> Move:
        places = poses[:, :3, 3]
        distances = np.linalg.norm(self.centres - self.centres.clip(places.min(0), places.max(0)), axis=1)
        near = np.flatnonzero(distances < self.ranges)
        obstacles = [self.obstacles[row] for row in near[np.argsort(distances[near] - self.ranges[near])]]
        end = self.move(poses[-1:]) if len(poses) > 1 else None
        return Move(poses, obstacles, end, *np.zeros((2, len(self.candidates.poses)), bool))

    def rests(self, lying: np.ndarray) -> Iterable[Move]:
        """The other ways in which the part can lie on the spot, the least rotated first."""
        solid, up = self.candidates.body.solid, self.surface.normal
        ups = resting_ups(solid.points, solid.spacing) @ lying[:3, :3].T
        for side in (side for side in ups[np.argsort(-ups @ up)] if side @ up < DISTINCT_COSINE):
            pose = carrying(rotation_between(side, up) @ lying[:3, :3], np.zeros(3), lying[:3, 3])
            pose[:3, 3] -= self.surface.heights(moved(pose, solid.points)).min() * up
            rest, box = self.move(pose[None]), (np.eye(4)[None], np.zeros((1, 1, 3)), solid.half[None])
            if not any(touching(body, rest.poses, *box)[0] for body in rest.obstacles):
                yield rest

    def best(self, moves: list[Move], count: int) -> list[int]:
        """Distinct grasps that are clear on all the moves: the firmest and the most nearly from above first."""
        candidates, rows = self.candidates, np.arange(len(self.candidates.poses))
        costs = candidates.weakness.copy()
        for move in moves:
            rises = candidates.poses[:, :3, 2] @ (self.surface.normal @ move.poses[-1, :3, :3])
            rows, costs = self.in_the_open(rows[rises[rows] < FROM_BELOW], move.poses[-1:]), costs + rises
        rows = rows[candidates.fits[rows] | ~candidates.tested[rows]]
        rows, found = rows[np.argsort(costs[rows], kind="stable")][:MOST_TRIED], list[int]()
        size = max(BATCH_POSES // sum(len(move.poses) for move in moves), 1)
        while len(rows) and len(found) < count:
            batch, rows = self.clear(rows[:BATCH], [move.end or move for move in moves]), rows[BATCH:]
            while len(batch) and len(found) < count:
                passed, batch = self.clear(batch[:size], moves), batch[size:]
                while len(passed) and len(found) < count:
                    found.append(int(passed[0]))
                    passed, batch, rows = (self.unlike(some, found[-1]) for some in (passed, batch, rows))
        return found

    def clear(self, rows: np.ndarray, moves: list[Move]) -> np.ndarray:
        candidates, rows = self.candidates, self.candidates.fitting(rows)
        for move in moves:
            new = rows[~move.tested[rows]]
            move.tested[new] = True
            new = self.in_the_open(new, move.poses) if len(new) else new
            for body in move.obstacles:
                if len(new):
                    boxes = candidates.poses[new], candidates.centres[new], candidates.halves
                    new = new[~touching(body, move.poses, *boxes)]
            move.passed[new] = True
            rows = rows[move.passed[rows]]
        return rows

    def in_the_open(self, rows: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Those with which the gripper is above the table and within reach, at each of these poses of the part."""
        grasps, centres = self.candidates.poses[rows], self.candidates.centres[rows]
        places = moved(poses, grasps[:, :3, 3]).swapaxes(0, 1)
        ups = (self.surface.normal @ poses[:, :3, :3]) @ grasps[:, :3, :3]  # (G, K, 3) in the gripper's frame
        lowest = (ups @ centres.swapaxes(1, 2) - np.abs(ups) @ self.candidates.halves.T).min(2)
        return rows[((self.surface.heights(places) + lowest > TABLE_GAP) & self.reach.includes(places)).all(1)]

    def unlike(self, rows: np.ndarray, row: int) -> np.ndarray:
        poses, pose = self.candidates.poses[rows, :3], self.candidates.poses[row, :3]
        parallel = np.minimum(np.abs(poses[..., 1] @ pose[:, 1]), poses[..., 2] @ pose[:, 2]) > DISTINCT_COSINE
        return rows[~parallel | (np.linalg.norm(poses[..., 3] - pose[:, 3], axis=1) > DISTINCT_LENGTH)]


def chords(path: np.ndarray) -> np.ndarray:
    """The path with enough waypoints for each point to move nearly straight between two."""
    poses = [path[:1]]
    for start, end in pairwise(path):
        screw = Screw.between(start, end)
        count = max(int(np.ceil(screw.angle / CHECKED_ANGLE - 1e-6)), 1)
        poses.append(screw.motion(np.arange(1, count + 1) / count) @ start)
    return np.concatenate(poses)
