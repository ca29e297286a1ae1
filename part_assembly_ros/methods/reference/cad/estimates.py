"""Seats from a CAD assembly."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from ....geometry.rigid import inverse, moved
from ....geometry.surface import Surface
from ....geometry.workers import in_parallel
from ....plan import SURE, Basis
from ....preparation.scene import Scene
from ....preparation.views import View
from ....registration.align import align
from ....registration.covariance import in_metres, pose_covariance
from ....registration.observation import Camera, Observation, observe_part
from ....registration.recognition import Fit, Recogniser
from ....settings import Settings
from ...protocol import PoseEstimate, Proposal
from ..design import Assembly, Slot
from .assignment import Choice, choose
from .slots import least_motion

EXPLAINED = 0.25  # share of parts without a clean fit, under which the kind of scan is not in doubt
POLISHING_SCALES = (4.0, 4.0, 4.0)  # standard deviations of the noise


def locate_in_assembly(assembly: Assembly, scene: Scene, metres: float, settings: Settings) -> Proposal:
    """`metres` is the length of the CAD's unit."""
    observations = in_parallel(lambda part: observe_part(part, 1 / metres), scene.parts)
    recogniser = recognised(assembly, scene, observations, metres, settings.seed)
    verdicts = choose(assembly, recogniser.found)
    choices = {part: verdict for part, verdict in enumerate(verdicts) if isinstance(verdict, Choice)}
    held = max(choices, key=lambda part: (scene.labels[part] == settings.anchored, observations[part].size), default=-1)
    places = least_motion(assembly, {part: choice.fit for part, choice in choices.items()}, held) if choices else {}

    def estimate(part: int) -> PoseEstimate:
        if part in places:
            slot, start = places[part]
            found = polished(recogniser, part, assembly.slots[slot], start, choices[part].confidence, metres)
            return replace(found, slot=slot)
        if isinstance(fit := verdicts[part], Fit):
            return PoseEstimate(None, reason=f"one {name_of(assembly, fit.kind)} more than the reference has")
        return PoseEstimate(None, reason="not in the reference")

    filled = {slot for slot, _ in places.values()}
    notes = missing_note([slot.name for row, slot in enumerate(assembly.slots) if row not in filled])
    notes += [
        doubt(assembly, scene.labels[part], choice) for part, choice in choices.items() if choice.confidence < SURE
    ]
    return Proposal(
        "reference",
        tuple(in_parallel(estimate, range(len(observations)))),
        product=assembly.product(metres),
        notes=tuple(notes),
    )


def recognised(
    assembly: Assembly, scene: Scene, observations: list[Observation], metres: float, seed: int
) -> Recogniser:
    """As one view or as full scans, whichever explains more. The points alone can mislead: sheet has one layer."""
    one_view, attempts = scene.view is View.CAMERA, {}
    for as_one_view in one_view, not one_view:
        camera = Camera(scene, observations, 1 / metres) if as_one_view else None
        recogniser = Recogniser(assembly.models, observations, camera, seed)
        failures = np.mean([not recogniser.is_explained(part) for part in range(len(observations))])
        attempts[recogniser] = failures + np.mean([found.unexplained for found in recogniser.found])
        if failures < EXPLAINED:
            break
    recogniser = min(attempts, key=attempts.__getitem__)
    recogniser.search_wider()
    return recogniser


def polished(
    recogniser: Recogniser, part: int, slot: Slot, start: np.ndarray, confidence: float, metres: float
) -> PoseEstimate:
    """The seat, from all of the part's points."""
    points, noise, model = (
        recogniser.observations[part].points,
        recogniser.found[part].noise,
        recogniser.models[slot.kind],
    )
    found = align(points, model.mesh, start[None], np.multiply(POLISHING_SCALES, noise), recogniser.eye)
    assembly_from_observed = in_metres(slot.assembly_from_model @ found.motions[0], metres)
    observed_from_cad = inverse(assembly_from_observed) @ in_metres(slot.assembly_from_cad, metres)
    observed_from_model = inverse(found.motions[0])
    whole = Surface(
        moved(observed_from_model, model.outside.points) * metres,
        model.outside.normals @ observed_from_model[:3, :3].T,
    )
    covariance = pose_covariance(found, points, noise, observed_from_cad[:3, 3] / metres, metres)
    return PoseEstimate(
        assembly_from_observed, confidence, "", slot.name, observed_from_cad, whole, covariance, basis=Basis.CAD
    )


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
