"""`auto`: the method that the settings and the input call for."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from statistics import fmean

from ..categories import MOST_PARTS, PRIORS, category_named
from ..io.paths import resolve
from ..learning.weights import Weights
from ..plan import SURE
from ..preparation.scene import Scene
from ..settings import GUESSING, Settings
from . import create
from .protocol import Proposal

TRUSTED = 0.9  # the confidence, of a part and of the parts on average, from which a learned guess is acted on
NO_COINCIDENCE = 5  # parts that fit together; fewer convince only if they are half of all, as boards may fit by chance


class Auto:
    """Tries each candidate in turn until one convinces. A later one is not even loaded unless it is needed."""

    def __init__(self, settings: Settings) -> None:
        if settings.reference and settings.weights and kind_of_weights(settings) != "reference":
            settings = replace(settings, weights="")  # they are for the method that runs where there is no reference
        self.names, self.method = candidates(settings), cache(partial(create, settings=settings))
        self.method(self.names[0])

    def warm_up(self) -> None:
        for name in self.names:
            self.method(name).warm_up()

    def propose(self, scene: Scene) -> Proposal:
        if self.names == ["reference"]:
            return self.method("reference").propose(scene)
        proposals = []
        for name in self.names if len(scene.parts) <= MOST_PARTS else self.names[:1]:
            proposals.append(proposal := self.method(name).propose(scene))
            # As a fallback, a learned method does not even know that this is furniture, so its guess is only shown.
            if (name == self.names[0] or name not in GUESSING) and convinces(proposal):
                return proposal
        best = max(proposals, key=lambda proposal: sum(estimate.confidence for estimate in proposal.estimates))
        reasons = dict.fromkeys(filter(None, (proposal.estimates[0].reason for proposal in proposals)))
        note = f"nothing to move: {' and '.join(p.method for p in proposals)} found no convincing way to join the parts"
        shown = tuple(estimate.refused("the assembly is too doubtful") for estimate in best.estimates)
        return replace(best, estimates=shown, notes=(*best.notes, note + "".join(f" ({why})" for why in reasons)))


def required_confidence(settings: Settings, proposal: Proposal) -> float:
    """From which a part is placed. Naming a learned method asks for its best guess."""
    if settings.method in GUESSING:
        return settings.min_confidence
    return max(settings.min_confidence, TRUSTED if proposal.method in GUESSING else SURE)


def convinces(proposal: Proposal) -> bool:
    """A learned confidence runs high on unfamiliar objects, and a doubtful part casts doubt on those around it."""
    confidences, learned = [estimate.confidence for estimate in proposal.estimates], proposal.method in GUESSING
    if learned and fmean(confidences) < TRUSTED:
        return False
    sure = sum(confidence >= (TRUSTED if learned else SURE) for confidence in confidences)
    return sure >= max(2, min(len(confidences) / 2, NO_COINCIDENCE))


def kind_of_weights(settings: Settings) -> str:
    return Weights.read(
        resolve(settings.weights), "matching", *GUESSING, *["reference"] * bool(settings.reference)
    ).kind


def candidates(settings: Settings) -> list[str]:
    if settings.reference:
        return ["reference"]
    if settings.weights:
        return [kind_of_weights(settings)]
    if not settings.category:
        return ["matching", "pose_diffusion"]
    if category_named(settings.category):
        return ["pose_diffusion"]
    return ["zero_shot" if category_named(settings.category, PRIORS) else "matching"]
