"""From pose estimates to a verified assembly: one connected whole in which no part sinks into another."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.contact import Body, point_gap
from ..geometry.rigid import motion_of
from ..geometry.workers import in_parallel
from ..methods.protocol import Proposal
from ..plan import Basis
from ..preparation.noise import noise_sigma
from ..preparation.scene import Scene
from ..product import Product
from ..settings import Settings
from .adjusting import Freedom, adjusted
from .connection import DESIGNED_GAP, connected, main_group
from .drawing import drawing_of
from .planner import Planner
from .play import separated_in_shape
from .scan_model import ScanModel
from .tolerances import Tolerances

SAMPLING_GAP = 0.4  # point spacings between the nearest points of two faces that touch
ALONE = "it joins no other placed part"
MISFIT = "it does not fit between its neighbours"
WEDGED_ODDS = 3.0  # a wrong pose is so many times likelier than a right one to overlap past mending

# Shares of the diagonal.
TRUSTED_SHIFT = 0.025  # a part that had to be shifted this far is half as likely to be right
DRAWN_OVERLAP = 0.02  # a deeper one that no shift ends is a wrong pose, or a product that cannot be built
LOOSE_FIT = 0.008  # beyond touching: at a sparse part's rim the gap cannot be closed, or measured, more finely


@dataclass(frozen=True, eq=False)
class Member:
    row: int  # in the planner's model
    assembly_from_observed: np.ndarray


@dataclass(frozen=True, eq=False)
class Joined:
    """Which of the scene's parts are placed, and why the others are not. Parts go by their index in the scene."""

    confidences: list[float]
    reasons: dict[int, str]
    members: dict[int, Member]  # none, or a connected whole
    planner: Planner | None = None  # if there are members
    warnings: tuple[str, ...] = ()

    def refused(self, reason: str) -> Joined:
        """With no part placed."""
        return Joined(self.confidences, dict.fromkeys(self.members, reason) | self.reasons, {})


def join(scene: Scene, proposal: Proposal, settings: Settings, least: float) -> Joined:
    """Parts under the confidence `least` are left out. At 0 a guess is wanted, and no part is left to float."""
    members, reasons = dict[int, Member](), dict[int, str]()
    for index, estimate in enumerate(proposal.estimates):
        if estimate.assembly_from_observed is None or estimate.reason or estimate.confidence < least:
            reasons[index] = estimate.reason or doubt(least)
        else:
            row = len(members) if proposal.product is None or estimate.slot is None else estimate.slot
            members[index] = Member(row, estimate.assembly_from_observed)
    proposed = Joined([float(estimate.confidence) for estimate in proposal.estimates], reasons, members)
    # While other parts of the product are in doubt, work may begin with one alone.
    awaited = any(proposal.estimates[index].slot is not None for index in reasons)
    if len(members) < 2 - awaited:
        return proposed.refused(ALONE)
    if proposal.product:
        return join_drawn(proposal.product, proposed, settings, awaited)
    joined = join_scanned(scene, proposal, proposed, settings, least)
    if settings.clearance and len(joined.members) < len(members):
        flush = join_scanned(scene, proposal, proposed, replace(settings, clearance=0.0), least)
        if len(flush.members) > len(joined.members):
            return replace(flush, warnings=("the parts leave no room for the clearance, so it is not kept",))
    return joined


def doubt(least: float) -> str:
    return f"confidence under {least:g}"


def join_drawn(product: Product, proposed: Joined, settings: Settings, may_be_alone: bool) -> Joined:
    """Each part goes where the CAD has it, whatever the overlap there."""
    drawing = drawing_of(product, settings.clearance, settings.approach_distance)
    if settings.collision_free and drawing.refusal:
        return proposed.refused(drawing.refusal)
    model, rows = drawing.planner.model, [member.row for member in proposed.members.values()]
    areas = [model.outlines[row].area for row in rows]
    kept = main_group(model.touching[np.ix_(rows, rows)], areas)
    if may_be_alone and not kept.any():
        kept[np.argmax(areas)] = True
    members = {
        index: Member(member.row, motion_of(translation=drawing.shifts[member.row]) @ member.assembly_from_observed)
        for (index, member), keep in zip(proposed.members.items(), kept)
        if keep
    }
    tight = ", ".join(f"{product.parts[one].name} and {product.parts[two].name}" for one, two in drawing.tight)
    warnings = (f"there is no room for the whole clearance between {tight}",) * bool(tight)
    reasons = {index: ALONE for index in proposed.members if index not in members} | proposed.reasons
    return Joined(proposed.confidences, reasons, members, drawing.planner if members else None, warnings)


def join_scanned(scene: Scene, proposal: Proposal, proposed: Joined, settings: Settings, least: float) -> Joined:
    """Parts are shifted as far as their estimates allow. Those that still do not fit are left out."""
    indices, confidences, reasons = list(proposed.members), list(proposed.confidences), dict(proposed.reasons)
    estimates = [proposal.estimates[index] for index in indices]
    motions = [member.assembly_from_observed for member in proposed.members.values()]
    shapes = [estimate.smoothed or estimate.whole or scene.whole(i) for i, estimate in zip(indices, estimates)]
    noise = noise_sigma(shapes)
    unshifted = in_parallel(lambda row: Body.of(shapes[row], noise).moved(motions[row]), range(len(indices)))
    limits = Tolerances.of(unshifted, noise, settings.clearance, settings.approach_distance)
    bases = [estimate.basis for estimate in estimates]
    fitted, exact = np.array([basis is Basis.CONTACT for basis in bases]), Basis.PRIOR not in bases
    start, supports = unshifted, [estimate.support for estimate in estimates if estimate.support is not None]
    wedged: list[list[int]] = []
    if supports and settings.collision_free and not settings.clearance:
        # These poses are measured, and room for the corners that a scan misses would add up along a row of boards.
        limits = replace(limits, keep=-2 * limits.slack)
        start, wedged = separated_in_shape(unshifted, supports, limits)
        for index in {min(indices[i], indices[j], key=proposed.confidences.__getitem__) for i, j in wedged}:
            confidences[index] /= confidences[index] + WEDGED_ODDS * (1 - confidences[index])
    reach = limits.touch + (DESIGNED_GAP if exact or fitted.any() else LOOSE_FIT) * limits.diagonal
    freedom = Freedom(
        apart=settings.collision_free and (not exact or settings.clearance > 0),
        pull=0.0 if exact else TRUSTED_SHIFT * limits.diagonal if least else np.inf,
        held=fitted & (not settings.clearance),
    )
    bodies, gaps, sinking = adjusted(start, limits, freedom, reach)
    sinking = sinking & settings.collision_free
    for i, j in wedged:
        sinking[i, j] = sinking[j, i] = gaps[i, j] < -DRAWN_OVERLAP * limits.diagonal
    shifts = np.array([after.pose[:3, 3] - before.pose[:3, 3] for before, after in zip(unshifted, bodies)])
    strain = np.linalg.norm(shifts - np.median(shifts, 0), axis=1) / (TRUSTED_SHIFT * limits.diagonal + limits.touch)
    kept: list[int] = []
    for row in sorted(range(len(indices)), key=lambda row: -bodies[row].area):
        confidences[indices[row]] /= 1 + float(strain[row]) ** 4
        if confidences[indices[row]] < least:
            reasons[indices[row]] = doubt(least)
        elif sinking[row, kept].any():
            reasons[indices[row]] = MISFIT
        else:
            kept.append(row)
    if kept:
        together = main_group(gaps[np.ix_(kept, kept)] <= reach, [bodies[row].area for row in kept])
        kept = sorted(row for row, keep in zip(kept, together) if keep)
    reasons = {index: ALONE for row, index in enumerate(indices) if row not in kept} | reasons
    if not kept:
        return Joined(confidences, reasons, {})

    gaps, bodies = gaps[np.ix_(kept, kept)], [bodies[row] for row in kept]
    members = {
        indices[row]: Member(new, motion_of(translation=shifts[row]) @ motions[row]) for new, row in enumerate(kept)
    }
    model = ScanModel(bodies, gaps, contacts(gaps, bodies, limits, reach), limits, bool(fitted[kept].mean() > 0.5))
    pairs = [" and ".join(str(scene.labels[indices[row]]) for row in pair) for pair in wedged if {*pair} <= {*kept}]
    warnings = (f"these parts may overlap, as they seem to in the reference: {', '.join(pairs)}",) * bool(pairs)
    return Joined(confidences, reasons, members, Planner(model), warnings)


def contacts(gaps: np.ndarray, bodies: list[Body], limits: Tolerances, reach: float) -> np.ndarray:
    """The pairs that surely touch, and as few of the likeliest others as it takes to connect all the parts."""
    widest = np.full(gaps.shape, limits.diagonal)
    for i, j in np.argwhere(np.triu(gaps <= reach, 1)):
        spacing = min(bodies[i].solid.spacing, bodies[j].solid.spacing)
        apart = point_gap(bodies[i], bodies[j], limits.touch + DESIGNED_GAP * limits.diagonal)[0]
        apart -= min(SAMPLING_GAP * spacing, limits.seen_touch - limits.touch)
        widest[i, j] = widest[j, i] = gaps[i, j] if gaps[i, j] < -limits.touch else max(gaps[i, j], apart)
    return connected(widest, limits.touch, limits.diagonal)[0]
