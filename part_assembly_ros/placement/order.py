"""The order of assembly and each part's approach, found by taking the assembly apart and reversing that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body, collides, facing, sweeps
from ..geometry.normals import VIEWS
from .stance import Stance
from .tolerances import Tolerances

LEEWAY = 1.2  # of the tolerance for sinking: what a sliding part may scrape beyond its overlap at rest
SCOUTS = 80  # probes that look along the whole way out, beyond the approach
SPHERE = np.unique(VIEWS.reshape(-1, 3).round(6), axis=0)
FREE = 0.03  # mean squared cosine against the contacts' normals, below which a way does not press on them
HOPELESS = 0.5  # and above which it is not worth a sweep
OBLIQUE_TRIES = 4


@dataclass(frozen=True, eq=False)
class Step:
    part: int
    approach: np.ndarray  # zero if no straight move is clear
    second_hand: bool
    flip: bool = False  # it could go in from below, were the assembly turned over


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What else is in the way, in the assembly's frame, where the site was not chosen to be clear."""

    waiting: Sequence[Body] = ()  # each part where it lies until its turn
    others: Sequence[Body] = ()  # what stays where it is
    clutter: np.ndarray | None = None  # (N, 3) background above the work surface


class Disassembly:
    def __init__(self, bodies: Sequence[Body], gaps: np.ndarray, touching: np.ndarray, limits: Tolerances) -> None:
        self.bodies, self.touching, self.limits, self.around = bodies, touching, limits, Surroundings()
        self.keep = np.minimum(gaps, limits.keep) - LEEWAY * limits.slack
        corners = np.array([body.corners for body in bodies])
        self.low, self.high = corners.min(1), corners.max(1)
        self.neighbours = [set(np.flatnonzero(row).tolist()) for row in touching]
        self.known: dict[tuple[int, int, bytes, bool], bool] = {}
        self.known_ways: dict[tuple[int, tuple[int, ...], bytes], list[np.ndarray]] = {}
        self.contacts: dict[tuple[int, int], np.ndarray] = {}

    def steps(self, stance: Stance, around: Surroundings, built: Sequence[int] = ()) -> list[Step]:
        """The parts that are `built` are in place already, and come first."""
        self.around, left, steps = around, np.argsort(-stance.heights - stance.bottoms).tolist(), []
        while loose := [part for part in left if part not in built]:
            rests = {part: [other for other in left if other != part] for part in loose}
            free = [part for part in loose if self.holds_together(rests[part])] or loose
            free.sort(key=lambda part: bool(rests[part]) and not stance.stands(rests[part]))
            part, approach = self.removal(free, left, stance)
            flip = not approach.any() and self.way_out(part, left, stance, False, through_floor=True) is not None
            steps.append(Step(int(part), approach, not stance.stands(left), flip))
            left.remove(part)
        return [Step(part, np.zeros(3), False) for part in built] + steps[::-1]

    def removal(self, free: list[int], left: list[int], stance: Stance) -> tuple[int, np.ndarray]:
        """A part that can slide right out if there is one; else one that is clear for the approach's length."""
        for right_out in True, False:
            for part in free:
                if (approach := self.way_out(part, left, stance, right_out)) is not None:
                    return part, approach
        return free[0], np.zeros(3)

    def holds_together(self, parts: list[int]) -> bool:
        apart, reached = set(parts[1:]), parts[:1]
        while reached and apart:
            found = apart & self.neighbours[reached.pop()]
            apart, reached = apart - found, reached + list(found)
        return not apart

    def way_out(
        self, part: int, left: list[int], stance: Stance, right_out: bool, through_floor: bool = False
    ) -> np.ndarray | None:
        others = sorted((other for other in left if other != part), key=lambda other: not self.touching[part, other])
        for way in self.ways(part, others, stance.up):
            move = way * self.limits.approach
            if not through_floor and stance.bottoms[part] + move @ stance.up < -self.limits.slack:
                continue
            if right_out and any(self.blocks(part, other, way, True) for other in others):
                continue
            if not any(self.blocks(part, other, way, False) for other in others) and self.clear_around(
                part, left, move
            ):
                return move
        return None

    def ways(self, part: int, others: list[int], up: np.ndarray) -> list[np.ndarray]:
        mates = sorted(self.neighbours[part].intersection(others), key=others.index)
        if (key := (part, tuple(mates), up.tobytes())) not in self.known_ways:
            self.known_ways[key] = self.ways_past(part, mates, up) if others else [up]
        return self.known_ways[key]

    def ways_past(self, part: int, mates: list[int], up: np.ndarray) -> list[np.ndarray]:
        """From above, or along its own or its neighbours' axes, the steepest first; then away from its contacts."""
        normals = np.vstack([np.empty((0, 3)), *(self.contact(part, other) for other in mates)])
        axes = np.vstack([self.bodies[i].pose[:3, :3].T for i in (part, *mates[:2])] + [np.eye(3)])
        axes = np.vstack([axes, -axes])
        pressure = normals.sum(0) / (np.linalg.norm(normals.sum(0)) + 1e-300)
        straight = axes[np.argsort(-(axes @ (up + 0.5 * pressure)), kind="stable")]
        oblique = np.vstack([SPHERE, SPHERE + pressure, SPHERE + 2.5 * pressure, [pressure + 1e-9 * up]])
        oblique /= np.linalg.norm(oblique, axis=1, keepdims=True)

        def resistance(ways: np.ndarray) -> np.ndarray:
            return (np.minimum(ways @ normals.T - 0.05, 0) ** 2).sum(1) / max(len(normals), 1)

        level = oblique[oblique @ up > -1e-6]
        level = level[np.argsort(resistance(level) - 1e-4 * level @ (up + pressure))[:OBLIQUE_TRIES]]
        oblique = oblique[np.argsort(resistance(oblique))[:OBLIQUE_TRIES]]
        straight = np.vstack([up, straight])
        resisted = resistance(straight)
        ways = np.vstack([straight[resisted < FREE], straight[resisted >= FREE], level, oblique])
        ways = ways[~np.triu(ways @ ways.T > 1 - 1e-5, 1).any(0)]
        return list(ways[resistance(ways) < HOPELESS])

    def contact(self, part: int, other: int) -> np.ndarray:
        """The ways in which `other` pushes on `part`."""
        if (part, other) not in self.contacts:
            a, b, reach = self.bodies[part], self.bodies[other], self.limits.touch
            self.contacts[part, other] = np.vstack([facing(a, b, reach)[:100], -facing(b, a, reach)[:100]])
            self.contacts[other, part] = -self.contacts[part, other]
        return self.contacts[part, other]

    def blocks(self, part: int, other: int, way: np.ndarray, right_out: bool) -> bool:
        key = part, other, way.tobytes(), right_out
        if key not in self.known:
            move, margin = way * (self.limits.diagonal if right_out else self.limits.approach), self.limits.touch
            low, high = self.low[part] + np.minimum(move, 0), self.high[part] + np.maximum(move, 0)
            near = (low < self.high[other] + margin).all() and (high + margin > self.low[other]).all()
            step, probes = (4 * self.limits.step, SCOUTS) if right_out else (self.limits.step, None)
            a, b = self.bodies[part], self.bodies[other]
            self.known[key] = bool(near and collides(a, b, move, self.keep[part, other], step, probes))
        return self.known[key]

    def clear_around(self, part: int, left: list[int], move: np.ndarray) -> bool:
        body, keep, step = self.bodies[part], -self.limits.slack, self.limits.step
        waiting = [loose for index, loose in enumerate(self.around.waiting) if index not in left]
        if any(collides(body, obstacle, move, keep, step) for obstacle in [*waiting, *self.around.others]):
            return False
        return self.around.clutter is None or not sweeps(body, self.around.clutter, move, keep, step)
