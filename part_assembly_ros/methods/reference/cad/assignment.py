"""Which recognised part takes which slot, and how likely that is to be right."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from ....geometry.mesh import distances
from ....geometry.rigid import inverse, moved
from ....registration.recognition import Fit, Recognition
from ..design import Assembly

EVIDENCE = 170.0  # points that count as independent: errors of form and of the sensor are shared by neighbours
TIE = 1.0  # nats: a smaller lead comes from which points happened to be sampled
NEGLIGIBLE = 7.0  # nats
UNASSIGNED = 28.0  # nats: a part takes the slot of a near twin sooner than none, unless it fits that much worse
LEAST_MISFIT = 0.04  # share of points unexplained or absent, at which a part is as likely another as this one
MOST_MISFIT = 0.2  # the same under the worst sensor
SHARPNESS = 8.0  # log-odds that a part without misfit is this one
SAME_PLACE = 0.006  # of the product's diagonal: two answers are one if their surfaces are this close
OFF_PLACE = 0.01  # share of the surface that may be farther off, as a dowel hole is
COMPARED = 600  # points of each surface
CEILING = 0.99  # something may always be wrong that no rival pose shows


@dataclass(frozen=True, eq=False)
class Choice:
    fit: Fit
    confidence: float
    rival: Fit | None  # the likeliest other explanation, if it is likely at all


def allowed_misfits(recognitions: list[Recognition]) -> list[float]:
    """For each part, from how well the others fit: a poor sensor spoils them all, and a stranger only itself."""
    misfits = {part: found.fits[0].misfit for part, found in enumerate(recognitions) if found.fits}
    allowed = []
    for part in range(len(recognitions)):
        others = [misfit for other, misfit in misfits.items() if other != part and misfit < MOST_MISFIT]
        usual = statistics.median_low(others) if others else LEAST_MISFIT / 4
        allowed.append(min(LEAST_MISFIT + 2 * usual, MOST_MISFIT))
    return allowed


def choose(assembly: Assembly, recognitions: list[Recognition]) -> list[Choice | Fit | None]:
    """The likeliest kind for each part, with no more parts of a kind than it has slots.

    A part that is of no kind gets None, and one too many of a kind only its fit.
    """
    kinds, allowed = np.array([slot.kind for slot in assembly.slots]), allowed_misfits(recognitions)
    plausible = [[fit for fit in found.fits if fit.misfit < most] for found, most in zip(recognitions, allowed)]
    costs = np.full((len(recognitions), len(assembly.models)), np.inf)
    unassigned = np.zeros(len(recognitions))
    for part, fits in enumerate(plausible):
        for fit in reversed(fits):
            costs[part, fit.kind] = lead(fits[0], fit)
        if fits:  # when parts compete for a slot, the one that fits worse gives way
            unassigned[part] = UNASSIGNED * (1 - fits[0].misfit / (2 * allowed[part]))
    table = np.c_[costs[:, kinds], np.where(np.eye(len(costs)), unassigned, np.inf)]
    columns, total = solve(table)

    def regret(part: int, kind: int) -> float:
        """What it costs the whole kit if the part is of that kind."""
        forced = table.copy()
        forced[part, np.r_[kinds != kind, np.ones(len(costs), bool)]] = np.inf
        return solve(forced)[1] - total

    choices: list[Choice | Fit | None] = []
    for part, (column, fits) in enumerate(zip(columns, plausible)):
        if column >= len(kinds):
            choices.append(fits[0] if fits else None)
            continue
        chosen = next(fit for fit in fits if fit.kind == kinds[column])
        regrets = {kind: regret(part, kind) if kind != chosen.kind else 0.0 for kind in {fit.kind for fit in fits}}
        leads = {fit: regrets[fit.kind] + lead(fits[0], fit) - costs[part, fit.kind] for fit in fits}
        choices.append(weighed(assembly, chosen, leads, expit(SHARPNESS * (1 - chosen.misfit / allowed[part]))))
    return choices


def lead(better: Fit, worse: Fit) -> float:
    """Nats."""
    return min(EVIDENCE, len(worse.residuals)) * (worse.cost - better.cost)


def solve(table: np.ndarray) -> tuple[np.ndarray, float]:
    rows, columns = linear_sum_assignment(table)
    return columns, float(table[rows, columns].sum())


def weighed(assembly: Assembly, fit: Fit, leads: dict[Fit, float], is_this_part: float) -> Choice:
    """Each place that differs from the chosen one takes its share of the confidence, once."""
    places, odds = [fit], [1.0]
    for other, behind in sorted(leads.items(), key=lambda item: item[1]):
        if behind < NEGLIGIBLE and other is not fit and not any(same_place(assembly, other, place) for place in places):
            places.append(other)
            odds.append(np.exp(-max(behind - TIE, 0)))
    return Choice(fit, CEILING * is_this_part / sum(odds), places[1] if len(places) > 1 else None)


def same_place(assembly: Assembly, first: Fit, second: Fit) -> bool:
    """Whether a part that is really `first` would fill its slot if it were taken for `second`, and the reverse."""
    tolerance = SAME_PLACE * assembly.diagonal
    for real, taken in (first, second), (second, first):
        points = assembly.models[real.kind].outside.points[:COMPARED]
        points = moved(taken.model_from_observed @ inverse(real.model_from_observed), points)
        if np.mean(distances(assembly.models[taken.kind].mesh, points, 2 * tolerance) > tolerance) > OFF_PLACE:
            return False
    return True
