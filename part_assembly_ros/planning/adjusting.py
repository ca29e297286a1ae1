"""Shift the proposed poses as far as their method allows, and find the overlaps that remain."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body, overlap
from .separation import closed_up, gaps, pulled_in, separated
from .tolerances import Tolerances

ATTEMPTS = 4  # gaps are estimates, so pulling in can undo a little of the separation
MISFIT = 1.5  # point spacings: more overlap than a crack's roughness, or a scan's error, explains


@dataclass(frozen=True, eq=False)
class Freedom:
    apart: bool  # overlapping parts are pushed apart
    pull: float  # metres from which a floating part is pulled in
    held: np.ndarray  # (N,) parts that are fitted to each other, and stay so


def adjusted(
    bodies: list[Body], limits: Tolerances, freedom: Freedom, reach: float
) -> tuple[list[Body], np.ndarray, np.ndarray]:
    """The shifted bodies, their (N, N) gaps up to just over `reach`, and the pairs that sink into each other."""
    held, sunk = freedom.held, limits.keep - limits.slack / 2
    if freedom.apart:
        bodies = separated(bodies, limits, held)
    for _ in range(ATTEMPTS if freedom.pull else 0):
        bodies = pulled_in(bodies, limits, freedom.pull, held)
        if not freedom.apart or (gaps(bodies, sunk, held) >= sunk).all():
            break
        bodies = separated(bodies, limits, held)

    found = gaps(bodies, 1.01 * reach)
    sinking = (found < sunk) & freedom.apart
    for i, j in np.argwhere(np.triu(np.outer(held, held) & (found < sunk), 1)):
        sinking[i, j] = sinking[j, i] = misfit(bodies[i], bodies[j], found[i, j], limits)
    if freedom.pull and not held.any() and (shifts := closed_up(bodies, found, limits)).any():
        bodies = [body.shifted(shift) for body, shift in zip(bodies, shifts)]
        found = np.minimum(gaps(bodies, 1.01 * reach), np.maximum(found, reach))  # what was joined stays joined
    return bodies, found, sinking


def misfit(a: Body, b: Body, found: float, limits: Tolerances) -> bool:
    allowed = max(MISFIT * min(a.solid.spacing, b.solid.spacing), 2 * limits.slack)
    return -found > allowed and a.solid.closed and b.solid.closed and overlap(a, b, allowed) > 0
