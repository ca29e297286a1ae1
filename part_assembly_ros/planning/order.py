"""The order of assembly, found by taking the assembly apart and reversing that.

Each removal has a cost. The search first dives by the cheapest removal at every stage, and then backtracks to the
alternatives that it passed over. A part's exits are looked for only once nothing else could be cheaper.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from .collision import Attempt
from .detours import Detours
from .exits import Exit, Exits, Ground
from .stance import Stance
from .surroundings import Surroundings

# The costs of a step. Each kind outweighs many of those below it.
BLOCKED = 4000.0
DEMANDED = 1000.0  # it goes against the user's order, or takes a part from under another
DISCONNECTED = 300.0  # the stage before it is in more pieces
UNLIKE_A_FITTER = 100.0
UNUSUAL = 60.0  # a move of several legs, or one in a direction that the drawing does not suggest
FLIP = 50.0
SCRAPING = 10.0  # for each point spacing by which a crack scrapes, beyond HARMLESS
LATER_ATTEMPT = 2.0  # for each round of the search that found nothing
BASE_LATE = 1.5  # the largest part does not come first
UNSTABLE = 1.0  # the stage topples, or the part would drop
SIDEWAYS = 0.2

HARMLESS = 0.2
COMPARED = 5  # removals of a stage that scrape
CLOSELY_TRIED = 12  # parts of a stage, in each of the slow searches
BEARING = 0.3  # the least upward component of a contact's normal that holds a part up


@dataclass(frozen=True, eq=False)
class Step:
    part: int
    exit: Exit | None
    second_hand: bool = False
    flip: bool = False  # the exit leads through the work surface, so the assembly must be turned over


@dataclass(frozen=True, eq=False)
class Round:
    cost: float
    attempt: Attempt | None  # None for the search of several legs
    flipped: bool = False


@dataclass(frozen=True, eq=False)
class Stage:
    """A state of the search: what has been removed at what cost, and the removals that are still to be tried."""

    left: np.ndarray  # (N,) a mask
    steps: tuple[Step, ...]
    cost: float
    queue: list[tuple[float, int, int, int, float]]  # cost, rank, part, round, and the cost without the exit's
    tries: list[int]  # for each round
    scraping: list[tuple[float, int, Step]]  # removals that were found, and wait in case another scrapes less


class Disassembly:
    """Of the stance's parts, down to those that are `built`.

    `rules` are (N, N) costs for the row's part going in later than the column's.
    """

    def __init__(
        self,
        exits: Exits,
        detours: Detours,
        stance: Stance,
        sag: float,
        rules: np.ndarray,
        built: list[int],
        around: Surroundings | None,
    ) -> None:
        self.exits, self.detours, self.model = exits, detours, exits.model
        self.stance, self.rules, self.around = stance, rules, around
        self.ground, self.no_ground = Ground(stance.up, stance.floor - sag), Ground(stance.up)
        size = len(self.model.outlines)
        self.whole, self.built = np.isin(np.arange(size), stance.parts), np.isin(np.arange(size), built)
        self.base = int((stance.masses * self.whole).argmax())
        self.ranks = np.argsort(np.argsort(-stance.heights - stance.bottoms, kind="stable"))
        self.neighbours = [bits(row) for row in self.model.touching]
        self.bears = np.zeros((size, size), bool)  # whether the column's part holds the row's up
        for part, other in np.argwhere(self.model.touching & np.outer(self.whole, self.whole)).tolist():
            self.bears[part, other] = (self.model.contact(part, other).normals @ stance.up > BEARING).any()
        self.rounds = sorted(self.all_rounds(), key=lambda round: round.cost)
        self.passed_over: list[tuple[float, int, float, Stage]] = []
        self.reached: dict[bytes, float] = {}
        self.serial, self.stages = count(), 0
        self.cost, self.steps = np.inf, list[Step]()

    def all_rounds(self) -> Iterator[Round]:
        for index, attempt in enumerate(self.model.attempts):
            cost = LATER_ATTEMPT * index + UNUSUAL * (attempt.narrow and self.model.exact)
            yield Round(cost, attempt)
            if self.model.exact or attempt is self.model.attempts[-1] or not index:
                yield Round(cost + FLIP, attempt, flipped=True)
        if not self.model.fractured:
            yield Round(UNUSUAL, None)

    def dive(self, bound: float = np.inf) -> None:
        """Find a first order, unless it would cost as much as the bound."""
        self.descend(self.stage(self.whole, (), 0.0), np.inf, bound)

    def backtrack(self, stages: int) -> None:
        """Look for a cheaper order, through at most so many more stages."""
        last = self.stages + stages
        while self.passed_over and self.stages < last:
            _, _, taken, stage = heapq.heappop(self.passed_over)
            self.stages += 1
            self.descend(stage, taken + FLIP / 5, self.cost - SIDEWAYS / 2)

    def descend(self, stage: Stage, dearest: float, bound: float) -> None:
        """`dearest` limits the cost of the first removal, and `bound` that of the whole order."""
        while (stage.left & ~self.built).any():
            if (found := self.next_removal(stage, min(dearest, bound - stage.cost))) is None:
                return
            cost, step = found
            if stage.queue:
                heapq.heappush(self.passed_over, (stage.cost + stage.queue[0][0], -next(self.serial), cost, stage))
            left = stage.left & (np.arange(len(stage.left)) != step.part)
            if self.reached.get(left.tobytes(), np.inf) <= stage.cost + cost:
                return
            self.reached[left.tobytes()] = stage.cost + cost
            stage, dearest = self.stage(left, (step, *stage.steps), stage.cost + cost), np.inf
        if stage.cost < bound:
            self.cost, self.steps = stage.cost, list(stage.steps)

    def stage(self, left: np.ndarray, steps: tuple[Step, ...], cost: float) -> Stage:
        self.stages += 1
        loose = np.flatnonzero(left & ~self.built)
        rests = left & (np.arange(len(left)) != loose[:, None])
        costs = (self.rules[loose] * (rests & ~self.built)).max(1, initial=0) + UNSTABLE * self.drops(loose, left)
        costs += rests.any(1) * (UNSTABLE * ~self.stance.stands(rests) + BASE_LATE * (loose == self.base))
        costs += UNSTABLE * (not steps and not self.stance.stands(left))
        queue = sorted((own, self.ranks[part], part, -1, own) for own, part in zip(costs.tolist(), loose.tolist()))
        return Stage(left, steps, cost, queue, [0] * len(self.rounds), [])

    def drops(self, parts: np.ndarray | int, left: np.ndarray) -> np.ndarray:
        """Whether each rests neither on the work surface nor on another part that is left."""
        return ~(self.stance.grounded[parts] | (self.bears[parts] @ left))

    def next_removal(self, stage: Stage, dearest: float) -> tuple[float, Step] | None:
        """The cheapest that has not been tried yet, and its cost."""
        while stage.queue and stage.queue[0][0] < dearest:
            if stage.scraping and (stage.scraping[0][0] <= stage.queue[0][0] or len(stage.scraping) >= COMPARED):
                break
            cost, rank, part, index, own = heapq.heappop(stage.queue)
            if index < 0:
                present = bits(stage.left)
                own += DISCONNECTED * (self.pieces(present & ~(1 << part)) > self.pieces(present))
            elif (step := self.removal(stage, part, index)) is not None:
                rise = step.exit.legs[-1].direction @ self.stance.up if step.exit else 1
                cost += SIDEWAYS * (1 - rise) + FLIP * (step.flip and not self.rounds[index].flipped)
                if not step.exit or step.exit.scraping <= HARMLESS:
                    return cost, step
                heapq.heappush(stage.scraping, (cost + SCRAPING * (step.exit.scraping - HARMLESS), part, step))
                continue
            extra = self.rounds[index + 1].cost if index + 1 < len(self.rounds) else BLOCKED
            heapq.heappush(stage.queue, (own + extra, rank, part, index + 1, own))
        return heapq.heappop(stage.scraping)[::2] if stage.scraping and stage.scraping[0][0] < dearest else None

    def removal(self, stage: Stage, part: int, index: int) -> Step | None:
        """By the round of this index. After the last, the part is blocked."""
        exit, flip = None, False
        if index < len(self.rounds):
            round, others = (
                self.rounds[index],
                [other for other in np.flatnonzero(stage.left).tolist() if other != part],
            )
            stage.tries[index] += 1
            if (round.attempt is None or round.attempt.narrow) and stage.tries[index] > CLOSELY_TRIED:
                return None
            if round.attempt is None:
                exits: Iterator[Exit] = filter(None, [self.detours.find(part, others)] if others else [])
            else:
                exits = self.exits.find(part, others, self.no_ground if round.flipped else self.ground, round.attempt)
            if (exit := next((one for one in exits if self.is_free(part, others, one)), None)) is None:
                return None
            flip = not self.ground.allows(self.model.outlines[part].hull, exit)
        return Step(part, exit, bool(self.drops(part, stage.left) or not self.stance.stands(stage.left)), flip)

    def is_free(self, part: int, others: list[int], exit: Exit) -> bool:
        return self.around is None or self.around.allow(part, others, exit)

    def pieces(self, parts: int) -> int:
        """How many groups of touching parts there are among these, which are the bits of one integer."""
        pieces = 0
        while parts:
            front, pieces = parts & -parts, pieces + 1
            while front:
                parts &= ~(lowest := front & -front)
                front = (front | self.neighbours[lowest.bit_length() - 1]) & parts
        return pieces


def bits(mask: np.ndarray) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
