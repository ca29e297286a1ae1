"""The best order and way up for some of a model's parts. It keeps what it has worked out, so a product's is reused."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .collision import CollisionModel
from .detours import Detours
from .exits import Exits, Ground
from .order import BLOCKED, DEMANDED, FLIP, UNLIKE_A_FITTER, Disassembly, Step
from .precedence import fitters_rules
from .stance import Stance, stances
from .surroundings import Surroundings

SCANNED_STANCES = 8  # tried while some part could go in only from below
BACKTRACKING, MOST_BACKTRACKING = 12, 300  # stages for each part, and in all
SAG = 2e-4  # metres by which a path may dip under the work surface, at least
REMEMBERED = 16  # orders


@dataclass(frozen=True)
class Task:
    """All by rows of the model."""

    parts: tuple[int, ...]
    demands: frozenset[tuple[int, int]] = frozenset()  # the first of each pair must go in before the second
    last: frozenset[int] = frozenset()  # these go in after all the others
    built: tuple[int, ...] = ()  # these are in place already


@dataclass(frozen=True, eq=False)
class Order:
    stance: Stance
    steps: list[Step]  # without the parts that are built


class Planner:
    def __init__(self, model: CollisionModel) -> None:
        self.model, self.exits = model, Exits(model)
        self.detours = Detours(self.exits)
        self.orders: dict[tuple[Task, bool], Order] = {}

    @cached_property
    def rules(self) -> np.ndarray:
        return UNLIKE_A_FITTER * fitters_rules(self.exits)

    def any_way_up(self, task: Task, upright: bool, around: Callable[[Stance], Surroundings] | None = None) -> Order:
        """`around` gives what is in the way when the assembly stands so; with none, the site will be a clear one."""
        if (task, upright) not in self.orders:
            if len(self.orders) >= REMEMBERED:
                del self.orders[next(iter(self.orders))]
            self.orders[task, upright] = self.best(task, stances(self.model, task.parts, upright), 0.0, None)
        order = self.orders[task, upright]
        if around is None or self.is_free(order, around(order.stance)):
            return order
        return self.best(task, stances(self.model, task.parts, upright), 0.0, around)

    def as_it_stands(self, task: Task, stance: Stance, sag: float, around: Surroundings) -> Order:
        """`sag` is how uncertain the height of the work surface is."""
        return self.best(task, [stance], sag, lambda _: around)

    def best(
        self, task: Task, options: Sequence[Stance], sag: float, around: Callable[[Stance], Surroundings] | None
    ) -> Order:
        rules, sag = self.rules_for(task), max(sag, SAG, self.model.limits.slack)

        def search(stance: Stance, rules: np.ndarray, bound: float = np.inf) -> Disassembly:
            found = Disassembly(
                self.exits, self.detours, stance, sag, rules, list(task.built), around and around(stance)
            )
            found.dive(bound)
            return found

        best = search(options[0], rules)
        for stance in options[1 : None if self.model.exact else SCANNED_STANCES]:
            # Each way up costs new sweeps of a scan, which are worth it only to spare a flip.
            if self.model.exact or (any(step.flip for step in best.steps) and best.cost < BLOCKED):
                best = min(best, search(stance, rules, best.cost - 1e-6), key=lambda found: found.cost)
        if self.model.exact:
            best.backtrack(min(BACKTRACKING * len(task.parts), MOST_BACKTRACKING))
        elif FLIP <= best.cost < BLOCKED:
            best.backtrack(len(task.parts))
        if flipped := [step.part for step in best.steps if step.flip]:
            # What needs the assembly turned over goes in together and last, so that it is turned once.
            late = np.isin(np.arange(len(rules)), flipped)
            again = search(best.stance, np.maximum(rules, 1.4 * FLIP * np.outer(~late, late)))
            best = min(best, again, key=lambda found: faults(found.steps, rules))
        return Order(best.stance, best.steps)

    def rules_for(self, task: Task) -> np.ndarray:
        rules, last = self.rules.copy(), np.isin(np.arange(len(self.rules)), list(task.last))
        for first, second in task.demands:
            rules[first, second], rules[second, first] = (
                DEMANDED,
                rules[second, first] * ((second, first) in task.demands),
            )
        return np.where(np.outer(~last, last), 2 * DEMANDED, rules)

    @staticmethod
    def is_free(order: Order, around: Surroundings) -> bool:
        parts = [step.part for step in order.steps]
        return all(
            step.exit is None or around.allow(step.part, parts[:index], step.exit)
            for index, step in enumerate(order.steps)
        )

    def in_the_way(self, late: Sequence[int], present: Sequence[int], built: Sequence[int]) -> list[int]:
        """Those of the parts `present` that must wait, so that the `late` ones can still go in afterwards."""
        waiting, rest = list[int](), [part for part in present if part not in built]
        stuck = self.stuck([*late], present)
        while stuck:
            kept = [step.part for step in reversed(self.whole.steps) if step.part in rest and step.part not in waiting]
            if (loose := next((part for part in kept if self.can_leave(part, [*kept, *built, *stuck])), None)) is None:
                break
            waiting.append(loose)
            stuck = self.stuck(stuck, [part for part in present if part not in waiting])
        freed = [part for part in late if part not in stuck]
        for part in list(waiting):
            fewer = [other for other in waiting if other != part]
            if not self.stuck([*freed, *fewer], [*stuck, *(other for other in present if other not in fewer)]):
                waiting = fewer
        return waiting

    def stuck(self, parts: list[int], fixed: Sequence[int]) -> list[int]:
        """Those of the parts that cannot be taken away, in any order, while the `fixed` ones stay."""
        while free := [part for part in parts if self.can_leave(part, [*parts, *fixed])]:
            parts = [part for part in parts if part not in free]
        return parts

    def can_leave(self, part: int, present: list[int]) -> bool:
        others, ground = [other for other in present if other != part], Ground(np.eye(3)[2])
        if any(any(self.exits.find(part, others, ground, attempt)) for attempt in self.model.attempts):
            return True
        # A search for several legs is slow to fail, so it is kept for parts that need one in the whole product.
        return bool(self.intricate[part]) and self.detours.find(part, others) is not None

    @cached_property
    def whole(self) -> Order:
        """Of all the parts, with nothing demanded."""
        return self.any_way_up(Task(tuple(range(len(self.model.outlines)))), False)

    @cached_property
    def intricate(self) -> np.ndarray:
        """A mask of the parts that go in by several legs, and of those that they go into."""
        parts = [step.part for step in self.whole.steps if step.exit and step.exit.is_detour]
        return self.model.touching[parts].any(0) | np.isin(np.arange(len(self.model.outlines)), parts)


def faults(steps: list[Step], rules: np.ndarray) -> tuple[int, float, int, int]:
    """The blocked steps, the cost of the rules broken, how often the assembly is turned over, and how early."""
    parts, flips = [step.part for step in steps], np.array([False, *(step.flip for step in steps)])
    broken = float(np.tril(rules[np.ix_(parts, parts)]).max(1).sum())
    return (
        sum(step.exit is None for step in steps),
        broken,
        int(np.diff(flips).sum()),
        -int(flips.argmax()) if flips.any() else -len(flips),
    )
