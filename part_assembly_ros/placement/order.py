"""The order of assembly and each part's approach, found by taking the assembly apart and reversing that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body, facing, overlap
from ..geometry.sweeping import Passage, collides, sweeps
from .stance import Stance
from .tolerances import Tolerances
from .ways import likely_ways, narrow_ways

SCOUTS = 80  # probes that look along the whole way out, beyond the approach
CLOSELY_TRIED = 12  # parts, in the search for a narrow way


@dataclass(frozen=True)
class Attempt:
    leeway: float  # of the tolerance for sinking: what a sliding part may scrape beyond its overlap at rest
    right_out: bool = False  # the way is clear beyond the approach too
    narrow: bool = False  # hundreds of ways are tried


ATTEMPTS = Attempt(1.2, right_out=True), Attempt(1.2), Attempt(1.2, narrow=True)
# A sherd scrapes a little whichever way it goes, so it gets more leeway only where it needs that.
ROUGH_ATTEMPTS = Attempt(0.5, right_out=True), Attempt(0.5), Attempt(0.8, narrow=True), Attempt(1.5, narrow=True)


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
        self.keep = np.minimum(gaps, limits.keep)
        self.attempts = ROUGH_ATTEMPTS if np.mean([body.solid.closed for body in bodies]) > 0.7 else ATTEMPTS
        for i, j in np.argwhere(np.triu(gaps < -limits.slack, 1)):
            if bodies[i].solid.closed and bodies[j].solid.closed:
                self.keep[i, j] = self.keep[j, i] = min(-overlap(bodies[i], bodies[j], limits.slack), limits.keep)
        corners = np.array([body.corners for body in bodies])
        self.low, self.high = corners.min(1), corners.max(1)
        self.neighbours = [set(np.flatnonzero(row).tolist()) for row in touching]
        self.known: dict[tuple[int, int, bytes, float, bool], bool] = {}
        self.known_ways: dict[tuple[int, tuple[int, ...], bytes, bool], np.ndarray] = {}
        self.passages: dict[tuple[int, int], Passage] = {}
        self.contacts: dict[tuple[int, int], np.ndarray] = {}

    def steps(self, stance: Stance, around: Surroundings, built: Sequence[int] = ()) -> list[Step]:
        """The parts that are `built` are in place already, and come first."""
        self.around, left, steps = around, np.argsort(-stance.heights - stance.bottoms).tolist(), []
        while loose := [part for part in left if part not in built]:
            rests = {part: [other for other in left if other != part] for part in loose}
            free = [part for part in loose if self.holds_together(rests[part])] or loose
            free.sort(key=lambda part: bool(rests[part]) and not stance.stands(rests[part]))
            part, approach = self.removal(free, left, stance)
            flip = not approach.any() and self.way_out(part, left, stance, self.attempts[-1], True) is not None
            steps.append(Step(int(part), approach, not stance.stands(left), flip))
            left.remove(part)
        return [Step(part, np.zeros(3), False) for part in built] + steps[::-1]

    def removal(self, free: list[int], left: list[int], stance: Stance) -> tuple[int, np.ndarray]:
        """A part that can slide right out if there is one; else one that is clear for the approach's length."""
        for attempt in self.attempts:
            for part in free[: CLOSELY_TRIED if attempt.narrow else None]:
                if (approach := self.way_out(part, left, stance, attempt)) is not None:
                    return part, approach
        return free[0], np.zeros(3)

    def holds_together(self, parts: list[int]) -> bool:
        apart, reached = set(parts[1:]), parts[:1]
        while reached and apart:
            found = apart & self.neighbours[reached.pop()]
            apart, reached = apart - found, reached + list(found)
        return not apart

    def way_out(
        self, part: int, left: list[int], stance: Stance, attempt: Attempt, through_floor: bool = False
    ) -> np.ndarray | None:
        others = sorted((other for other in left if other != part), key=lambda other: not self.touching[part, other])
        ways = self.ways(part, others, stance.up, attempt.narrow)
        if not through_floor:
            ways = ways[stance.bottoms[part] + self.limits.approach * ways @ stance.up >= -self.limits.slack]
        for way in ways:
            looks = ((other, far) for far in ((True, False) if attempt.right_out else (False,)) for other in others)
            blocker = next((o for o, far in looks if self.blocks(part, o, way, attempt.leeway, far)), None)
            if blocker is not None:
                others.insert(0, others.pop(others.index(blocker)))  # it will most likely block the next way too
            elif self.clear_around(part, left, way * self.limits.approach):
                return way * self.limits.approach
        return None

    def ways(self, part: int, others: list[int], up: np.ndarray, narrow: bool) -> np.ndarray:
        if not others:
            return up[None]
        mates = sorted(self.neighbours[part].intersection(others), key=others.index)
        if (key := (part, tuple(mates), up.tobytes(), narrow)) not in self.known_ways:
            normals = np.vstack([np.empty((0, 3)), *(self.contact(part, other) for other in mates)])
            axes = np.vstack([self.bodies[i].pose[:3, :3].T for i in (part, *mates[:2])])
            self.known_ways[key] = narrow_ways(normals) if narrow else likely_ways(normals, axes, up)
        return self.known_ways[key]

    def contact(self, part: int, other: int) -> np.ndarray:
        """The ways in which `other` pushes on `part`."""
        if (part, other) not in self.contacts:
            a, b, reach = self.bodies[part], self.bodies[other], self.limits.touch
            self.contacts[part, other] = np.vstack([facing(a, b, reach)[:100], -facing(b, a, reach)[:100]])
            self.contacts[other, part] = -self.contacts[part, other]
        return self.contacts[part, other]

    def blocks(self, part: int, other: int, way: np.ndarray, leeway: float, right_out: bool) -> bool:
        key = part, other, way.tobytes(), leeway, right_out
        if key not in self.known:
            move, margin = way * (self.limits.diagonal if right_out else self.limits.approach), self.limits.touch
            low, high = self.low[part] + np.minimum(move, 0), self.high[part] + np.maximum(move, 0)
            if (low >= self.high[other] + margin).any() or (high + margin <= self.low[other]).any():
                return False
            if (part, other) not in self.passages:
                self.passages[part, other] = Passage(self.bodies[part], self.bodies[other])
            step, probes = (4 * self.limits.step, SCOUTS) if right_out else (self.limits.step, None)
            keep = self.keep[part, other] - leeway * self.limits.slack
            self.known[key] = self.passages[part, other].blocked(move, keep, step, probes)
        return self.known[key]

    def clear_around(self, part: int, left: list[int], move: np.ndarray) -> bool:
        body, keep, step = self.bodies[part], -self.limits.slack, self.limits.step
        waiting = [loose for index, loose in enumerate(self.around.waiting) if index not in left]
        if any(collides(body, obstacle, move, keep, step) for obstacle in [*waiting, *self.around.others]):
            return False
        return self.around.clutter is None or not sweeps(body, self.around.clutter, move, keep, step)
