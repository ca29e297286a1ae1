"""A method's proposal, made into a plan for each part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.rigid import inverse, moved
from ..methods.protocol import Proposal
from ..plan import PartPlan
from ..preparation.scene import Scene
from ..settings import Settings
from .collision import CollisionModel
from .demands import check_order, demands_of
from .grasps import with_grasps
from .handiest import handiest_frames
from .joining import Joined, Member, join
from .joints import mating_of
from .layout import UP, in_place, on_surface, stand_at_origin
from .order import Step
from .reach import Reach
from .tolerances import NOISE_REACH, SINKING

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
    With `proposal.product`, every estimate that is to be placed needs its `slot`, and contact is checked on the CAD.
    The scene's surfaces then only say where the parts lie, so one that is out of view may be sampled from the CAD.
    """
    if proposal.product:
        check_order(proposal.product, settings.order)
    joined, held = join(scene, proposal, settings, least), [scene.labels.index(label) for label in built]
    if held and held[0] not in joined.members:
        joined = joined.refused(f"the anchor, part {built[0]}, has no place among them")
    if (planner := joined.planner) is None:
        return Placement(unmoved(scene, proposal, joined, beside_parts(scene, proposal)), [])

    members, held = joined.members, [index for index in held if index in joined.members]
    demands = demands_of(scene, proposal, settings, planner, members, held)
    if held or settings.start == "observed":
        layout = in_place(scene, planner, members, demands.task, proposal.upright)
    else:
        layout = on_surface(scene, settings, planner, members, demands.task, proposal.upright)
    world = layout.world_from_assembly
    if held and (sunk := under_the_surface(scene, planner.model, members, world) - set(held)):
        buried = f"with part {built[0]} as it lies, its place is under the work surface"
        estimates = tuple(one.refused(buried) if i in sunk else one for i, one in enumerate(proposal.estimates))
        return place(scene, replace(proposal, estimates=estimates), settings, max(least, 1e-9), built)

    if proposal.assembly and not held and settings.start != "observed":
        proposal, members = handiest_frames(proposal, members, planner.model, world, scene.up)
    parts, order = unmoved(scene, proposal, joined, world), list(held)
    for index in held:
        parts[scene.labels[index]] = replace(parts[scene.labels[index]], guess=np.eye(4), placed=True, done=True)
    indices, reach = {member.row: index for index, member in members.items()}, Reach.of(scene, settings)
    for step in (step for step in layout.steps if step.part in indices):
        label, member = scene.labels[indices[step.part]], members[indices[step.part]]
        motion = world @ member.assembly_from_observed
        part = replace(parts[label], motion=motion, guess=motion, placed=True, second_hand=step.second_hand)
        covers = [scene.labels[index] for index in demands.covers.get(step.part, []) if index not in order]
        centre = planner.model.outlines[step.part].centre
        if reason := f"part {covers[0]} lies on it" if covers else demands.held_back.get(step.part, ""):
            parts[label] = replace(part, reason=reason)
        elif step.exit and not reach.includes(moved(world @ step.exit.motions(), centre[None])).all():
            parts[label] = replace(part, reason="its path is out of reach")
        else:
            parts[label] = with_path(part, step, planner.model, [members[index].row for index in order], world)
        order.append(indices[step.part])
    places = {members[index].row: place for place, index in enumerate(order)}
    unheeded = any(places[first] > places[second] for first, second in demands.asked)
    warnings = ("the parts cannot go in as the setting order asks",) * unheeded
    warnings += joined.warnings + demands.warnings + layout.warnings
    labels = [scene.labels[index] for index in order]
    far = [str(n) for n in labels[len(held) :] if not reach.includes(parts[n].box.moved(parts[n].observed).centre)]
    warnings += (f"these parts lie out of reach: {', '.join(far)}",) * bool(far)
    if settings.gripper_opening:
        bodies = {scene.labels[index]: planner.model.body(members[index].row) for index in order}
        parts = with_grasps(scene, settings, parts, labels, bodies, world)
    return Placement(parts, labels, warnings)


def under_the_surface(
    scene: Scene, model: CollisionModel, members: dict[int, Member], world_from_assembly: np.ndarray
) -> set[int]:
    """The members whose targets reach further into the work surface than the scan's errors explain."""
    limits = model.limits
    allowed = max(scene.surface.thickness, 3 * max(SINKING * limits.diagonal, NOISE_REACH * scene.noise, limits.slack))
    hulls = {index: moved(world_from_assembly, model.outlines[member.row].hull) for index, member in members.items()}
    return {index for index, hull in hulls.items() if scene.surface.heights(hull).min() < -allowed}


def with_path(
    part: PartPlan, step: Step, model: CollisionModel, earlier: list[int], world_from_assembly: np.ndarray
) -> PartPlan:
    if step.exit is None:
        return part
    mating = mating_of(model, step.part, earlier, step.exit.legs)
    return replace(
        part,
        path=world_from_assembly @ step.exit.motions()[::-1] @ inverse(world_from_assembly) @ part.target,
        joint=mating.joint,
        axis=None if mating.axis is None else world_from_assembly[:3, :3] @ mating.axis,
        depth=mating.depth,
        pitch=mating.pitch,
        flip=step.flip,
    )


def unmoved(scene: Scene, proposal: Proposal, joined: Joined, world_from_assembly: np.ndarray) -> dict[int, PartPlan]:
    """Every part as one that is not placed."""
    parts = {}
    for index, (label, estimate) in enumerate(zip(scene.labels, proposal.estimates)):
        shape = estimate.whole or scene.whole(index)
        frame = shape.box.pose if estimate.observed_from_cad is None else estimate.observed_from_cad
        cad = proposal.product.parts[estimate.slot] if proposal.product and estimate.slot is not None else None
        parts[label] = PartPlan(
            label=label,
            observed=frame,
            box=shape.box.moved(inverse(frame)),
            motion=np.eye(4),
            placed=False,
            confidence=joined.confidences[index],
            guess=np.eye(4)
            if estimate.assembly_from_observed is None
            else world_from_assembly @ estimate.assembly_from_observed,
            reason=joined.reasons.get(index, ""),
            name=estimate.name,
            covariance=estimate.covariance,
            basis=estimate.basis,
            slot=estimate.slot,
            drawn=(cad.vertices, cad.faces) if cad else None,
            points=moved(inverse(frame), np.random.default_rng(0).permutation(shape.sample(KEPT_POINTS))),
        )
    return parts


def beside_parts(scene: Scene, proposal: Proposal) -> np.ndarray:
    """Where to show a guess that nobody is to build."""
    estimates = [(estimate.assembly_from_observed, part) for estimate, part in zip(proposal.estimates, scene.parts)]
    guessed = [moved(motion, part.sample(200)) for motion, part in estimates if motion is not None]
    if not guessed:
        return np.eye(4)
    surface, site_from_assembly = scene.surface, stand_at_origin(np.vstack(guessed), UP)
    radius = np.linalg.norm(moved(site_from_assembly, np.vstack(guessed))[:, :2], axis=1).max()
    loose = moved(inverse(surface.pose), np.vstack([part.sample(200) for part in scene.parts]))
    site_from_assembly[:2, 3] += loose[:, 0].max() + 1.2 * radius, loose[:, 1].mean()
    return surface.pose @ site_from_assembly
