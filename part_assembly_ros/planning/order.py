"""The order of assembly and each part's approach, found by taking the assembly apart and reversing that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body
from ..geometry.sweeping import collides, sweeps
from .exits import Attempt, Exits
from .joining import Joined
from .stance import Stance

CLOSELY_TRIED = 12  # parts, in the search for a narrow way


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
    def __init__(self, joined: Joined) -> None:
        self.bodies, self.limits, self.exits, self.around = joined.bodies, joined.limits, Exits(joined), Surroundings()
        self.neighbours = [set(np.flatnonzero(row).tolist()) for row in joined.touching]

    def steps(self, stance: Stance, around: Surroundings, built: Sequence[int] = ()) -> list[Step]:
        """The parts that are `built` are in place already, and come first."""
        self.around, left, steps = around, np.argsort(-stance.heights - stance.bottoms).tolist(), []
        while loose := [part for part in left if part not in built]:
            rests = {part: [other for other in left if other != part] for part in loose}
            free = [part for part in loose if self.holds_together(rests[part])] or loose
            free.sort(key=lambda part: bool(rests[part]) and not stance.stands(rests[part]))
            part, approach, flip = self.removal(free, left, stance)
            steps.append(Step(int(part), approach, not stance.stands(left), flip))
            left.remove(part)
        return [Step(part, np.zeros(3), False) for part in built] + steps[::-1]

    def removal(self, free: list[int], left: list[int], stance: Stance) -> tuple[int, np.ndarray, bool]:
        """The part that leaves most easily and its move; else one with no move, and whether it could leave downward."""
        for attempt in self.exits.attempts:
            for part in free[: CLOSELY_TRIED if attempt.narrow else None]:
                lowest = -(stance.bottoms[part] + self.limits.slack) / self.limits.approach
                if (move := self.way_out(part, left, stance.up, lowest, attempt)) is not None:
                    return part, move, False
        for part in free[:CLOSELY_TRIED]:
            if self.way_out(part, left, stance.up, -1.0, self.exits.attempts[-1]) is not None:
                return part, np.zeros(3), True
        return free[0], np.zeros(3), False

    def holds_together(self, parts: list[int]) -> bool:
        apart, reached = set(parts[1:]), parts[:1]
        while reached and apart:
            found = apart & self.neighbours[reached.pop()]
            apart, reached = apart - found, reached + list(found)
        return not apart

    def way_out(self, part: int, left: list[int], up: np.ndarray, lowest: float, attempt: Attempt) -> np.ndarray | None:
        moves = (way * self.limits.approach for way in self.exits.clear_ways(part, left, up, lowest, attempt))
        return next((move for move in moves if self.clear_around(part, left, move)), None)

    def clear_around(self, part: int, left: list[int], move: np.ndarray) -> bool:
        body, keep, step = self.bodies[part], -self.limits.slack, self.limits.step
        waiting = [loose for index, loose in enumerate(self.around.waiting) if index not in left]
        if any(collides(body, obstacle, move, keep, step) for obstacle in [*waiting, *self.around.others]):
            return False
        return self.around.clutter is None or not sweeps(body, self.around.clutter, move, keep, step)
