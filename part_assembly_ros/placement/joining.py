"""From proposed seats to a verified assembly: one connected whole in which no part sinks into another."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.contact import Body, overlap, point_gap
from ..geometry.rigid import motion_of
from ..geometry.scatter import scatter
from ..geometry.workers import in_parallel
from ..methods.protocol import Proposal
from ..scene import Scene
from ..settings import Settings
from .separation import closed_up, gaps, groups, pulled_in, separated
from .tolerances import Tolerances

SCATTERED = 0.4  # point spacings between the nearest points of two faces that touch
MISFIT = 1.5  # point spacings
ATTEMPTS = 4  # gaps are estimates, so pulling in can undo a little of the separation

# Shares of the diagonal.
TRUSTED_SHIFT = 0.025  # a part that had to be shifted this far is half as likely to be right
LOOSE_FIT = 0.008  # beyond touching: at a sparse part's rim the gap cannot be closed, or measured, more finely
EASING = 0.008  # the most that a seat in an unlabelled shape is shifted out of an overlap; a deeper one is by design
DESIGNED_GAP = 0.03  # drawings leave out fasteners, so their parts may be this far apart and still joined


@dataclass(frozen=True, eq=False)
class Joined:
    """The placed parts, in the assembly's frame."""

    members: list[int]  # their places in the scene
    bodies: list[Body]
    motions: list[np.ndarray]  # assembly from observed
    gaps: np.ndarray  # (N, N)
    touching: np.ndarray  # (N, N)
    limits: Tolerances
    fitted: bool  # most of the parts meet along cracks


@dataclass(frozen=True, eq=False)
class Verdicts:
    joined: Joined | None  # None unless at least two parts are placed
    confidences: list[float]  # for each of the scene's parts
    reasons: dict[int, str]  # for each that is not placed


def join(scene: Scene, proposal: Proposal, settings: Settings, least: float) -> Verdicts:
    """Parts under the confidence `least` are left out. At 0 a guess is wanted, and no part is left to float."""
    confidences, reasons = [float(seat.confidence) for seat in proposal.seats], {}
    doubt = f"confidence under {least:g}" if least < 1 else "the assembly is too doubtful"
    seats = {}
    for index, seat in enumerate(proposal.seats):
        if seat.assembly_from_observed is None or seat.confidence < least or least >= 1:
            reasons[index] = seat.reason or doubt
        else:
            seats[index] = seat.assembly_from_observed
    alone = "it joins no other placed part"
    if len(seats) < 2:
        return Verdicts(None, confidences, reasons | dict.fromkeys(seats, alone))

    members = list(seats)
    shapes = [proposal.seats[i].smoothed or proposal.seats[i].whole or scene.whole(i) for i in members]
    noise = scatter(shapes)
    proposed = in_parallel(lambda row: Body.of(shapes[row], noise).moved(seats[members[row]]), range(len(members)))
    limits = Tolerances.of(proposed, noise, settings.clearance, settings.approach_distance)
    fitted = np.array([proposal.seats[i].fitted and not settings.clearance for i in members])
    exact = proposal.designed or all(proposal.seats[i].fitted for i in members)
    apart, sunk = settings.collision_free and (not exact or settings.clearance > 0), limits.keep - limits.slack / 2
    bodies = separated(proposed, limits, fitted) if apart else proposed
    if settings.collision_free and proposal.slides and not apart:
        eased = separated(bodies, replace(limits, keep=-limits.slack), fitted)
        if max(np.abs(a.pose - b.pose).max() for a, b in zip(eased, bodies)) < EASING * limits.diagonal:
            bodies = eased
    for _ in range(0 if exact else ATTEMPTS):
        bodies = pulled_in(bodies, limits, TRUSTED_SHIFT * limits.diagonal if least else np.inf, fitted)
        if not apart or (gaps(bodies, sunk, fitted) >= sunk).all():
            break
        bodies = separated(bodies, limits, fitted)

    reach = limits.touch + (DESIGNED_GAP if exact or fitted.any() else LOOSE_FIT) * limits.diagonal
    found = gaps(bodies, 1.01 * reach)
    sinking, near = (found < sunk) & apart, found <= reach
    if not exact and not fitted.any() and (closing := closed_up(bodies, found, limits)).any():
        bodies = [body.shifted(shift) for body, shift in zip(bodies, closing)]
        found = np.minimum(gaps(bodies, 1.01 * reach), np.where(near, reach, np.inf))

    shifts = np.array([after.pose[:3, 3] - before.pose[:3, 3] for before, after in zip(proposed, bodies)])
    strain = np.linalg.norm(shifts - np.median(shifts, 0), axis=1) / (TRUSTED_SHIFT * limits.diagonal + limits.touch)
    for i, j in np.argwhere(np.triu(np.outer(fitted, fitted) & (found < sunk), 1)):
        sinking[i, j] = sinking[j, i] = settings.collision_free and misfit(bodies[i], bodies[j], found[i, j], limits)
    kept: list[int] = []
    for row in sorted(range(len(members)), key=lambda row: -bodies[row].area):
        confidences[members[row]] /= 1 + float(strain[row]) ** 4
        if confidences[members[row]] < least:
            reasons[members[row]] = doubt
        elif sinking[row, kept].any():
            reasons[members[row]] = "it does not fit between its neighbours"
        else:
            kept.append(row)
    if kept:
        group, main = groups(found[np.ix_(kept, kept)] <= reach, [bodies[row] for row in kept])
        kept = sorted(row for row, own in zip(kept, group) if own == main and (group == main).sum() > 1)
    reasons = {members[row]: alone for row in range(len(members)) if row not in kept} | reasons
    if not kept:
        return Verdicts(None, confidences, reasons)

    found, bodies = found[np.ix_(kept, kept)], [bodies[row] for row in kept]
    motions = [motion_of(translation=shifts[row]) @ seats[members[row]] for row in kept]
    rough = 2 * sum(proposal.seats[members[row]].fitted for row in kept) > len(kept)
    touching = contacts(found, bodies, limits, reach)
    return Verdicts(
        Joined([members[row] for row in kept], bodies, motions, found, touching, limits, rough), confidences, reasons
    )


def misfit(a: Body, b: Body, found: float, limits: Tolerances) -> bool:
    """Whether two fitted parts overlap by more than the roughness of their crack, or their scans' error, explains."""
    allowed = max(MISFIT * min(a.solid.spacing, b.solid.spacing), 2 * limits.slack)
    return -found > allowed and a.solid.closed and b.solid.closed and overlap(a, b, allowed) > 0


def contacts(found: np.ndarray, bodies: list[Body], limits: Tolerances, reach: float) -> np.ndarray:
    """The pairs that surely touch, and as few of the likeliest others as it takes to connect all the parts."""
    doubt = np.full(found.shape, np.inf)
    for i, j in np.argwhere(np.triu(found <= reach, 1)):
        spacing = min(bodies[i].solid.spacing, bodies[j].solid.spacing)
        apart = point_gap(bodies[i], bodies[j], limits.touch + DESIGNED_GAP * limits.diagonal)[0]
        apart -= min(SCATTERED * spacing, limits.seen_touch - limits.touch)
        doubt[i, j] = doubt[j, i] = found[i, j] if found[i, j] < -limits.touch else max(found[i, j], apart)
    touching = doubt <= limits.touch
    while (group := groups(touching, bodies)[0]).any():
        across = np.where(group[:, None] != group, np.minimum(doubt, limits.diagonal), np.inf)
        touching |= across <= across.min() + limits.touch / 4
    return touching
