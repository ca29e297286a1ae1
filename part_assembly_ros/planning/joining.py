"""From proposed seats to a verified assembly: one connected whole in which no part sinks into another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body, point_gap
from ..geometry.rigid import motion_of
from ..geometry.workers import in_parallel
from ..methods.protocol import Proposal
from ..plan import Basis
from ..preparation.noise import noise_sigma
from ..preparation.scene import Scene
from ..settings import Settings
from .adjusting import Freedom, adjusted
from .separation import groups
from .tolerances import Tolerances

SCATTERED = 0.4  # point spacings between the nearest points of two faces that touch

# Shares of the diagonal.
TRUSTED_SHIFT = 0.025  # a part that had to be shifted this far is half as likely to be right
LOOSE_FIT = 0.008  # beyond touching: at a sparse part's rim the gap cannot be closed, or measured, more finely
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
    confidences, reasons = [float(estimate.confidence) for estimate in proposal.estimates], {}
    doubt = f"confidence under {least:g}"
    estimates = {}
    for index, estimate in enumerate(proposal.estimates):
        if estimate.assembly_from_observed is None or estimate.reason or estimate.confidence < least:
            reasons[index] = estimate.reason or doubt
        else:
            estimates[index] = estimate.assembly_from_observed
    alone = "it joins no other placed part"
    if len(estimates) < 2:
        return Verdicts(None, confidences, reasons | dict.fromkeys(estimates, alone))

    members = list(estimates)
    shapes = [proposal.estimates[i].smoothed or proposal.estimates[i].whole or scene.whole(i) for i in members]
    noise = noise_sigma(shapes)
    proposed = in_parallel(lambda row: Body.of(shapes[row], noise).moved(estimates[members[row]]), range(len(members)))
    limits = Tolerances.of(proposed, noise, settings.clearance, settings.approach_distance)
    bases = [proposal.estimates[i].basis for i in members]
    fitted, exact = np.array([basis is Basis.CONTACT for basis in bases]), Basis.PRIOR not in bases
    reach = limits.touch + (DESIGNED_GAP if exact or fitted.any() else LOOSE_FIT) * limits.diagonal
    freedom = Freedom(
        apart=settings.collision_free and (not exact or settings.clearance > 0),
        eased=settings.collision_free and Basis.SHAPE in bases,
        pull=0.0 if exact else TRUSTED_SHIFT * limits.diagonal if least else np.inf,
        held=fitted & (not settings.clearance),
    )
    bodies, found, sinking = adjusted(proposed, limits, freedom, reach)
    sinking &= settings.collision_free
    shifts = np.array([after.pose[:3, 3] - before.pose[:3, 3] for before, after in zip(proposed, bodies)])
    strain = np.linalg.norm(shifts - np.median(shifts, 0), axis=1) / (TRUSTED_SHIFT * limits.diagonal + limits.touch)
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
    motions = [motion_of(translation=shifts[row]) @ estimates[members[row]] for row in kept]
    rough = bool(fitted[kept].mean() > 0.5)
    touching = contacts(found, bodies, limits, reach)
    return Verdicts(
        Joined([members[row] for row in kept], bodies, motions, found, touching, limits, rough), confidences, reasons
    )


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
