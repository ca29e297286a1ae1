"""Which recognised part takes which slot, and how likely that is to be right."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from ...geometry.mesh import distances
from ...geometry.rigid import inverse, moved
from .design import Assembly
from .model import LANDMARKS
from .recognise import Fit, Recognition

EVIDENCE = 170.0  # points that count as independent: errors of form and of the sensor are shared by neighbours
TIE = 1.0  # nats: a smaller lead comes from which points happened to be sampled
NEGLIGIBLE = 7.0  # nats
STRANGER_MISFIT = 0.1  # share of points unexplained or absent, at which a part is as likely another as this one
STRANGER_SLOPE = 0.015
SAME_PLACE = 0.02  # of the product's diagonal, for all but OFF_PLACE of a part's surface
OFF_PLACE = 0.08
CEILING = 0.99  # something may always be wrong that no rival pose shows


@dataclass(frozen=True, eq=False)
class Choice:
    fit: Fit
    confidence: float
    rival: Fit | None  # the likeliest other explanation, if it is likely at all


def is_this_part(fit: Fit) -> float:
    return float(expit((STRANGER_MISFIT - fit.misfit) / STRANGER_SLOPE))


def choose(assembly: Assembly, recognitions: list[Recognition]) -> list[Choice | None]:
    """The likeliest kind for each part, with no more parts of a kind than it has slots."""
    kinds = np.array([slot.kind for slot in assembly.slots])
    costs = np.full((len(recognitions), len(assembly.models)), np.inf)
    unplaced = np.zeros(len(recognitions))
    for part, recognition in enumerate(recognitions):
        plausible = [fit for fit in recognition.fits if is_this_part(fit) > 0.02]
        for fit in reversed(plausible):
            costs[part, fit.kind] = nats(fit, recognition)
        if plausible:  # when parts compete for a slot, the one that fits worse gives way
            unplaced[part] = costs[part].min() + 4 * NEGLIGIBLE * (1 - plausible[0].misfit / (2 * STRANGER_MISFIT))
    table = np.c_[costs[:, kinds], np.where(np.eye(len(costs)), unplaced, np.inf)]
    columns, total = solve(table)
    choices: list[Choice | None] = []
    for part, (column, recognition) in enumerate(zip(columns, recognitions)):
        if column >= len(kinds):
            choices.append(None)
            continue
        fit = next(f for f in recognition.fits if f.kind == kinds[column] and nats(f, recognition) == table[part, column])
        # What it costs the whole kit if this part is of another kind.
        regrets = {fit.kind: 0.0}
        for kind in set(np.flatnonzero(np.isfinite(costs[part]))) - {fit.kind}:
            forced = table.copy()
            forced[part] = np.where(np.r_[kinds == kind, np.zeros(len(costs), bool)], table[part], np.inf)
            regrets[kind] = solve(forced)[1] - total
        leads = {
            other: regrets[other.kind] + nats(other, recognition) - costs[part, other.kind]
            for other in recognition.fits
            if other.kind in regrets
        }
        choices.append(weighed(assembly, fit, leads))
    return choices


def nats(fit: Fit, recognition: Recognition) -> float:
    return min(EVIDENCE, len(fit.residuals)) * (fit.cost - recognition.fits[0].cost)


def solve(table: np.ndarray) -> tuple[np.ndarray, float]:
    rows, columns = linear_sum_assignment(table)
    return columns, float(table[rows, columns].sum())


def weighed(assembly: Assembly, fit: Fit, leads: dict[Fit, float]) -> Choice:
    """Each place that differs from the chosen one takes its share of the confidence, once."""
    places, odds = [fit], [1.0]
    for other, lead in sorted(leads.items(), key=lambda item: item[1]):
        if lead < NEGLIGIBLE and other is not fit and not any(same_place(assembly, other, place) for place in places):
            places.append(other)
            odds.append(np.exp(-max(lead - TIE, 0)))
    return Choice(fit, CEILING * is_this_part(fit) / sum(odds), places[1] if len(places) > 1 else None)


def same_place(assembly: Assembly, first: Fit, second: Fit) -> bool:
    """Whether a part that is really `first` would fill its slot if it were taken for `second`, and the reverse."""
    tolerance = SAME_PLACE * assembly.diagonal
    for real, taken in (first, second), (second, first):
        points = assembly.models[real.kind].outside.points[: 2 * LANDMARKS]
        points = moved(taken.model_from_observed @ inverse(real.model_from_observed), points)
        if np.mean(distances(assembly.models[taken.kind].mesh, points, 2 * tolerance) > tolerance) > OFF_PLACE:
            return False
    return True


def least_motion(
    assembly: Assembly, fits: dict[int, Fit], first: int
) -> dict[int, tuple[int, np.ndarray]]:
    """Each part's slot and model from observed, among those that are as good, so that the parts move least.

    Motion is measured with the part `first` held still, so that whatever is already assembled on it stays.
    """
    slots = assembly.slots
    options = {}  # by part: its slots, its poses on the model, and (slots, poses, 4, 4) assembly from observed
    for part, fit in fits.items():
        own = [row for row, slot in enumerate(slots) if slot.kind == fit.kind]
        poses = assembly.models[fit.kind].symmetries @ fit.model_from_observed
        corners = moved(inverse(fit.model_from_observed), np.diag(assembly.models[fit.kind].sides) / 2)
        corners = np.vstack([corners, 2 * inverse(fit.model_from_observed)[:3, 3] - corners])
        motions = np.array([slots[row].assembly_from_model for row in own])[:, None] @ poses
        options[part] = own, poses, motions, corners, moved(motions, corners)
    best, least = {}, np.inf
    for held in options[first][2].reshape(-1, 4, 4)[:32]:
        table, turns = np.full((len(fits), len(slots)), np.inf), np.zeros((len(fits), len(slots)), int)
        for row, (own, _, _, corners, targets) in enumerate(options.values()):
            travel = np.sqrt(np.linalg.norm(targets - moved(held, corners), axis=3).mean(2))
            table[row, own], turns[row, own] = travel.min(1), travel.argmin(1)
        columns, total = solve(table)
        if total < least:
            least = total
            best = {part: (int(c), options[part][1][turns[r, c]]) for r, (part, c) in enumerate(zip(fits, columns))}
    return best
