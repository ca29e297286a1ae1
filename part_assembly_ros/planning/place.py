"""A method's proposal, made into a plan for each part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.rigid import inverse, motion_of, moved
from ..methods.protocol import PoseEstimate, Proposal
from ..plan import PartPlan
from ..preparation.scene import Scene
from ..preparation.work_surface import WorkSurface
from ..settings import Settings
from .joining import Verdicts, join
from .layout import UP, in_place, on_surface, stood

KEPT_POINTS = 4000  # of each part, for showing it and for recognising it in later clouds


@dataclass(frozen=True, eq=False)
class Placement:
    parts: dict[int, PartPlan]
    order: list[int]
    warnings: tuple[str, ...] = ()


def place(scene: Scene, proposal: Proposal, settings: Settings, least: float, built: Sequence[int] = ()) -> Placement:
    """Plan for each of the scene's parts, given one estimate for each.

    A part whose estimate has a `reason`, or a confidence under `least`, is not placed. The parts whose labels are
    `built` are in place already: they come first, are `done`, and the first of them fixes where the assembly stands.
    With `proposal.product`, every estimate that is to be placed needs its `slot`, and contact is judged on the CAD.
    The scene's surfaces then only say where the parts lie, so one that is out of view may be sampled from the CAD.
    """
    surface = scene.surface
    verdicts, held = join(scene, proposal, settings, least), [scene.labels.index(label) for label in built]
    if verdicts.joined and held and held[0] in verdicts.reasons:
        lost = dict.fromkeys(verdicts.joined.members, f"the anchor, part {built[0]}, has no place among them")
        verdicts = Verdicts(None, verdicts.confidences, verdicts.reasons | lost)
    if (joined := verdicts.joined) is None:
        return Placement(unmoved(scene, proposal, verdicts, beside_parts(scene, proposal, surface)), [])

    if held or settings.start == "observed":
        rows = [joined.members.index(member) for member in held if member in joined.members]
        layout = in_place(scene, joined, surface, rows, proposal.upright)
    else:
        layout = on_surface(scene, joined, surface, proposal.upright)
    world = layout.world_from_assembly
    depths = [-surface.heights(moved(world, body.points)).min() for body in joined.bodies]
    allowed = max(surface.thickness, 3 * joined.limits.slack)
    if held and (sunk := [m for m, depth in zip(joined.members, depths) if depth > allowed and m not in held]):
        buried = PoseEstimate(None, reason=f"with part {built[0]} as it lies, its place is under the work surface")
        estimates = tuple(buried if index in sunk else estimate for index, estimate in enumerate(proposal.estimates))
        return place(scene, replace(proposal, estimates=estimates), settings, max(least, 1e-9), built)

    parts, order = unmoved(scene, proposal, verdicts, world), []
    for step in layout.steps:
        member = joined.members[step.part]
        motion = np.eye(4) if member in held else world @ joined.motions[step.part]
        order.append(label := scene.labels[member])
        path = motion_of(translation=np.outer([1, 0], world[:3, :3] @ step.approach)) @ motion @ parts[label].observed
        parts[label] = replace(
            parts[label],
            motion=motion,
            guess=motion,
            placed=True,
            done=member in held,
            path=path if step.approach.any() else path[:0],
            second_hand=step.second_hand,
            flip=step.flip,
        )
    return Placement(parts, order, layout.warnings)


def unmoved(
    scene: Scene, proposal: Proposal, verdicts: Verdicts, world_from_assembly: np.ndarray
) -> dict[int, PartPlan]:
    """Every part as one that is not placed."""
    parts = {}
    for index, (label, estimate) in enumerate(zip(scene.labels, proposal.estimates)):
        shape = estimate.whole or scene.whole(index)
        frame = shape.box.pose if estimate.observed_from_cad is None else estimate.observed_from_cad
        parts[label] = PartPlan(
            label=label,
            observed=frame,
            box=shape.box.moved(inverse(frame)),
            motion=np.eye(4),
            placed=False,
            confidence=verdicts.confidences[index],
            guess=np.eye(4)
            if estimate.assembly_from_observed is None
            else world_from_assembly @ estimate.assembly_from_observed,
            reason=verdicts.reasons.get(index, ""),
            name=estimate.name,
            covariance=estimate.covariance,
            basis=estimate.basis,
            slot=estimate.slot,
            points=moved(inverse(frame), np.random.default_rng(0).permutation(shape.sample(KEPT_POINTS))),
        )
    return parts


def beside_parts(scene: Scene, proposal: Proposal, surface: WorkSurface) -> np.ndarray:
    """Where to show a guess that nobody is to build."""
    estimates = [(estimate.assembly_from_observed, part) for estimate, part in zip(proposal.estimates, scene.parts)]
    guessed = [moved(motion, part.sample(200)) for motion, part in estimates if motion is not None]
    if not guessed:
        return np.eye(4)
    site_from_assembly, radius, _ = stood(np.vstack(guessed), UP)
    loose = moved(inverse(surface.pose), np.vstack([part.sample(200) for part in scene.parts]))
    site_from_assembly[:2, 3] += loose[:, 0].max() + 1.2 * radius, loose[:, 1].mean()
    return surface.pose @ site_from_assembly
