"""Seats from a CAD assembly."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ...geometry.rigid import inverse, moved
from ...geometry.surface import Surface
from ...geometry.workers import in_parallel
from ...plan import SURE
from ...scene import Scene
from ...settings import Settings
from ..protocol import Proposal, Seat
from .align import align
from .assign import Choice, choose
from .design import Assembly, Slot
from .poses import in_metres, pose_covariance
from .recognise import Fit, Recogniser
from .sighting import Camera, Sighting, is_one_view, sight
from .slots import least_motion

EXPLAINED = 0.25  # share of parts without a clean fit, under which the kind of scan is not in doubt
POLISHING_SCALES = (4.0, 4.0, 4.0)  # standard deviations of the noise


def seat_in_assembly(assembly: Assembly, scene: Scene, metres: float, settings: Settings) -> Proposal:
    """`metres` is the length of the CAD's unit."""
    sightings = in_parallel(lambda part: sight(part, 1 / metres), scene.parts)
    recogniser = recognised(assembly, scene, sightings, metres, settings.seed)
    verdicts = choose(assembly, recogniser.found)
    choices = {part: verdict for part, verdict in enumerate(verdicts) if isinstance(verdict, Choice)}
    held = max(choices, key=lambda part: (scene.labels[part] == settings.anchor, sightings[part].size), default=-1)
    places = least_motion(assembly, {part: choice.fit for part, choice in choices.items()}, held) if choices else {}

    def seat(part: int) -> Seat:
        if part in places:
            slot, start = places[part]
            return polished(recogniser, part, assembly.slots[slot], start, choices[part].confidence, metres)
        if isinstance(fit := verdicts[part], Fit):
            return Seat(None, reason=f"one {name_of(assembly, fit.kind)} more than the reference has")
        return Seat(None, reason="not in the reference")

    filled = {slot for slot, _ in places.values()}
    notes = missing_note([slot.name for row, slot in enumerate(assembly.slots) if row not in filled])
    notes += [
        doubt(assembly, scene.labels[part], choice) for part, choice in choices.items() if choice.confidence < SURE
    ]
    return Proposal("reference", tuple(in_parallel(seat, range(len(sightings)))), designed=True, notes=tuple(notes))


def recognised(assembly: Assembly, scene: Scene, sightings: list[Sighting], metres: float, seed: int) -> Recogniser:
    """As one view or as full scans, whichever explains more. The points alone can mislead: sheet has one layer."""
    one_view, attempts = is_one_view(sightings, scene.viewpoint / metres), {}
    for as_one_view in one_view, not one_view:
        camera = Camera(scene, sightings, 1 / metres) if as_one_view else None
        recogniser = Recogniser(assembly.models, sightings, camera, seed)
        failures = np.mean([not recogniser.is_explained(part) for part in range(len(sightings))])
        attempts[recogniser] = failures + np.mean([found.unexplained for found in recogniser.found])
        if failures < EXPLAINED:
            break
    recogniser = min(attempts, key=attempts.__getitem__)
    recogniser.search_wider()
    return recogniser


def polished(
    recogniser: Recogniser, part: int, slot: Slot, start: np.ndarray, confidence: float, metres: float
) -> Seat:
    """The seat, from all of the part's points."""
    points, noise, model = recogniser.sightings[part].points, recogniser.found[part].noise, recogniser.models[slot.kind]
    found = align(points, model.mesh, start[None], np.multiply(POLISHING_SCALES, noise), recogniser.eye)
    assembly_from_observed = in_metres(slot.assembly_from_model @ found.motions[0], metres)
    observed_from_cad = inverse(assembly_from_observed) @ in_metres(slot.assembly_from_cad, metres)
    observed_from_model = inverse(found.motions[0])
    whole = Surface(
        moved(observed_from_model, model.outside.points) * metres,
        model.outside.normals @ observed_from_model[:3, :3].T,
    )
    covariance = pose_covariance(found, points, noise, observed_from_cad[:3, 3] / metres, metres)
    return Seat(assembly_from_observed, confidence, "", slot.name, observed_from_cad, whole, covariance)


def name_of(assembly: Assembly, kind: int) -> str:
    return next(slot.name for slot in assembly.slots if slot.kind == kind)


def doubt(assembly: Assembly, label: int, choice: Choice) -> str:
    name = name_of(assembly, choice.fit.kind)
    if choice.rival is None:
        return f"Part {label} resembles {name}, but {choice.fit.misfit:.0%} of its surface differs."
    if choice.rival.kind == choice.fit.kind:
        return f"Part {label} is {name}, but what was seen of it fits more than one pose."
    return f"What was seen of part {label} fits both {name} and {name_of(assembly, choice.rival.kind)}."


def missing_note(names: list[str]) -> list[str]:
    counted = [name if count == 1 else f"{name} ({count} times)" for name, count in Counter(names).items()]
    return [f"Missing from the kit: {', '.join(counted)}."] if names else []
