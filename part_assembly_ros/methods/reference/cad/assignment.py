"""Which recognised part is of which kind, given that the kit holds no more of a kind than there are slots."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from ....registration.recognition import Hypothesis, Recognition
from ....registration.tracking import SPARE


@dataclass(frozen=True, eq=False)
class Choice:
    chosen: Hypothesis
    rivals: list[Hypothesis]  # with their leads against it, over the whole kit


def choose(slot_kinds: np.ndarray, recognitions: list[Recognition]) -> list[Choice | None]:
    """None for a part that is of no kind, or one too many of its kind."""
    count = len(recognitions)
    table = np.full((count, len(slot_kinds) + count), np.inf)
    supported = [found.hypotheses if found.is_supported else () for found in recognitions]
    for part, (found, hypotheses) in enumerate(zip(recognitions, supported)):
        for hypothesis in reversed(hypotheses):
            table[part, : len(slot_kinds)][slot_kinds == hypothesis.kind] = hypothesis.lead
        # When parts compete for a slot, the one that fits worse gives way.
        table[part, len(slot_kinds) + part] = SPARE - found.fit.misfit if found.fit and hypotheses else 0.0
    columns, total = solve(table)

    def regret(part: int, kind: int) -> float:
        """What it costs the other parts if this one is of that kind."""
        forced = table.copy()
        forced[part] = np.where(np.r_[slot_kinds == kind, np.zeros(count, bool)], 0.0, np.inf)
        return solve(forced)[1] - (total - table[part, columns[part]])

    choices: list[Choice | None] = []
    for part, (column, hypotheses) in enumerate(zip(columns, supported)):
        if column >= len(slot_kinds):
            choices.append(None)
            continue
        chosen = next(hypothesis for hypothesis in hypotheses if hypothesis.kind == slot_kinds[column])
        kinds = {hypothesis.kind for hypothesis in hypotheses} - {chosen.kind}
        regrets = {chosen.kind: 0.0} | {kind: regret(part, kind) if kind in slot_kinds else SPARE for kind in kinds}
        rivals = [replace(h, lead=h.lead - chosen.lead + regrets[h.kind]) for h in hypotheses if h is not chosen]
        choices.append(Choice(chosen, rivals))
    return choices


def solve(table: np.ndarray) -> tuple[np.ndarray, float]:
    rows, columns = linear_sum_assignment(table)
    return columns, float(table[rows, columns].sum())
