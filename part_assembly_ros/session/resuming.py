"""A new plan from the parts as they are tracked, around those that are built."""

from dataclasses import replace

import numpy as np

from ..assembler import Assembler
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..methods.protocol import PoseEstimate, Proposal
from ..plan import SURE, Basis
from ..planning.grasps import steepness, with_grasps
from ..planning.place import KEPT_POINTS, place
from ..preparation.scene import Scene
from ..registration.assembly import Assembly
from ..registration.tracking import Belief
from .arrival import SLIPPED
from .progress import Progress
from .track import Track

HANDY = 0.45  # the least steepness of a grasp that an arm makes with ease: about 60 degrees from the vertical


def is_outdated(now: Progress, before: Progress) -> bool:
    """Whether the order or the paths no longer suit the parts: one is newly known, or was built out of turn."""
    if now.withdrawn or (now.begun and now.plan.order and not now.built):  # the site may not move under the robot
        return False
    for track in (track for track in now.tracks.values() if track.drawn and not track.belief.doubt):
        assert now.assembly is not None
        step = track.step
        if step.slot is None or step.confidence < SURE or now.assembly.kinds[step.slot] != track.belief.kind:
            return True
    if now.built == before.built:
        return False
    waiting = now.current is not None and bool(now.tracks[now.current].step.reason)
    return waiting or now.built != now.plan.order[: len(now.built)]


def after_bump(now: Progress, was_built: list[int]) -> Progress:
    """The assembly stands where its largest part that is in view does. Those that are fastened to it went along."""
    tracks = dict(now.tracks)
    base = max((tracks[label] for label in was_built if tracks[label].seen), key=lambda track: track.model.mesh_area)
    bump = base.observed @ inverse(base.step.target)
    for label, track in tracks.items():
        if not track.step.placed:
            continue
        track = replace(track, step=replace(track.step, motion=bump @ track.step.motion), done=False, vouched=False)
        slot = track.slot(now.assembly)
        if label in was_built and (not track.seen or track.offset_from(slot) <= SLIPPED):
            belief = Belief.assumed(slot.catalogue, slot.kind, slot.model_from_world)
            frame = slot.model_from_world @ track.step.target
            track = replace(track, belief=belief, model_from_frame=frame, done=True)
        tracks[label] = track
    return replace(now, tracks=tracks, withdrawn="")


def resumed(now: Progress, assembler: Assembler, scene: Scene) -> Progress:
    """The parts that are built stay, and so then do the others' targets."""
    tracks, settings = dict(sorted(now.tracks.items())), assembler.settings
    rows = rows_of(now.assembly, now) if now.assembly else {}
    surfaces = [track.surface(KEPT_POINTS) for track in tracks.values()]
    estimates = tuple(
        in_cad(now.assembly, track, rows.get(label), surface) if now.assembly else as_planned(track, surface)
        for (label, track), surface in zip(tracks.items(), surfaces, strict=True)
    )
    proposal = Proposal(now.plan.method, estimates, product=now.assembly.product if now.assembly else None)
    scene = scene.with_parts(tuple(tracks), tuple(surfaces))
    if now.assembly:
        plan = assembler.place(scene, proposal, now.built)
    else:  # the targets were verified, and given their clearance, by the first plan
        placed = place(scene, proposal, replace(settings, clearance=0.0), 0.0, now.built)
        plan = replace(now.plan, parts=placed.parts, order=placed.order, warnings=placed.warnings)
    for label, step in plan.parts.items():
        track, frame = tracks[label], tracks[label].model_from_frame
        if now.assembly and label in rows:
            frame = (track.belief.pose if not track.done else model_at_rest(now.assembly, track)) @ step.observed
        tracks[label] = replace(track, step=step, model_from_frame=frame, displaced=track.done)
    notes = now.plan.notes if tracks.keys() == now.plan.parts.keys() else ()
    plan = replace(plan, notes=notes)
    return replace(now, plan=plan, tracks=tracks, filled={})


def with_new_grasps(now: Progress, assembler: Assembler, scene: Scene) -> Progress:
    """For the current step, once a loose part has moved: the plan's grasps were for the parts as they lay.

    A symmetric part that is awkward to grasp gets another of its equal frames, if that helps. Its target stays.
    """
    plan, label = now.shown, now.current
    if label is None or not (assembler.settings.gripper_opening and plan.parts[label].state == "pending"):
        return now
    own = now.tracks[label]

    def ease(track: Track) -> float:
        return steepness(track.shown(), scene.up)

    def grasped(track: Track) -> Track:
        tracks = now.tracks | {label: track}
        parts = {other: replace(part, hidden=True) for other, part in plan.parts.items()} | {label: track.shown()}
        surfaces = {other: tracks[other].surface(KEPT_POINTS) for other in parts}
        bodies = {other: tracks[other].body(scene.noise).moved(parts[other].motion) for other in plan.order}
        known = scene.with_parts(tuple(surfaces), tuple(surfaces.values()))
        found = with_grasps(known, assembler.settings, parts, plan.order, bodies, np.eye(4))
        return replace(track, step=replace(track.step, handling=found[label].handling))

    if any(track.displaced and not track.done for track in now.tracks.values()):
        own = grasped(own)
    for frame in own.model.symmetries[1:] @ own.model_from_frame:
        if ease(own) >= HANDY or not own.step.grasps:
            break
        own = max(own, grasped(replace(own, model_from_frame=frame)), key=lambda track: round(ease(track), 1))
    return now if own is now.tracks[label] else replace(now, tracks=now.tracks | {label: own})


def rows_of(assembly: Assembly, now: Progress) -> dict[int, int]:
    """Each part keeps its slot if it can: first the built ones, then the placed ones, then those that are sure."""
    drawn = [track for track in now.tracks.values() if track.drawn]
    drawn.sort(key=lambda track: (not track.done, bool(track.belief.doubt), not track.step.placed))
    rows: dict[int, int] = {}
    for track in drawn:
        free = [row for row in np.flatnonzero(assembly.kinds == track.belief.kind).tolist() if row not in rows.values()]
        kept = {other.step.slot for other in drawn if other.step.label not in rows and other.step.placed}
        if free:
            rows[track.step.label] = min(free, key=lambda row: (row != track.step.slot, row in kept))
    return rows


def model_at_rest(assembly: Assembly, track: Track) -> np.ndarray:
    """Model from world, for a built part: at its target if it has one, so that no error of a view moves the rest."""
    return track.slot(assembly).model_from_world if track.step.placed else track.belief.pose


def in_cad(assembly: Assembly, track: Track, row: int | None, surface: Surface) -> PoseEstimate:
    if row is None:
        return PoseEstimate(None, reason=track.step.reason or "not in the reference", observed_from_cad=track.observed)
    pose, model_from_cad = track.belief.pose, assembly.model_from_cad(row)
    if track.done:
        pose = model_at_rest(assembly, track)
    elif row == track.step.slot:  # it keeps its frame, and so its target
        pose = model_from_cad @ inverse(track.observed)
    return PoseEstimate(
        assembly.assembly_from_model[row] @ pose,
        max(track.step.confidence, SURE) if track.done else track.belief.verdict.confidence,
        track.belief.doubt,
        name=assembly.product.parts[row].name,
        observed_from_cad=inverse(pose) @ model_from_cad,
        whole=surface,
        basis=Basis.CAD,
        slot=row,
    )


def as_planned(track: Track, surface: Surface) -> PoseEstimate:
    """The targets have been made to fit already, and are as exact as a drawing."""
    step = track.step
    observed = step.target if track.done else track.observed
    if track.done:
        surface = Surface(moved(observed, step.points))
    return PoseEstimate(
        step.target @ inverse(observed) if step.placed else None,
        step.confidence,
        "" if step.placed else step.reason,
        observed_from_cad=observed,
        whole=surface,
        basis=Basis.CONTACT if step.basis is Basis.CONTACT else Basis.CAD,
    )
