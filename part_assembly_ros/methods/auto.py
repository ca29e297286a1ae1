"""`auto`: the method that the settings and the input call for."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from ..categories import MOST_PARTS, PRIORS, category_named
from ..io.paths import resolve
from ..plan import SURE
from ..scene import Scene
from ..settings import GUESSING, Settings
from . import create
from .protocol import Proposal

TRUSTED = 0.9  # the confidence, of a part and of the parts on average, from which a learned guess is acted on
NO_COINCIDENCE = 5  # parts that fit together; fewer convince only if they are half of all, as boards may fit by chance


class Auto:
    """Tries each candidate in turn until one convinces. A later one is not even loaded unless it is needed."""

    def __init__(self, settings: Settings) -> None:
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
            proposal = self.method(name).propose(scene)
            if name in GUESSING:  # as a fallback it does not even know that this is furniture, so it is only shown
                proposal = guarded(proposal) if name == self.names[0] else replace(proposal, least=1.0)
            proposals.append(proposal)
            if proposal.least < 1 and sure_seats(proposal) >= max(2, min(len(scene.parts) / 2, NO_COINCIDENCE)):
                return proposal
        best = max(proposals, key=lambda proposal: sum(seat.confidence for seat in proposal.seats))
        reasons = dict.fromkeys(seat.reason for proposal in proposals for seat in proposal.seats[:1] if seat.reason)
        note = f"nothing to move: {' and '.join(p.method for p in proposals)} found no convincing way to join the parts"
        return replace(best, least=1.0, notes=(*best.notes, note + "".join(f" ({reason})" for reason in reasons)))


def guarded(proposal: Proposal) -> Proposal:
    """A learned confidence runs high on unfamiliar objects, and a doubtful part casts doubt on those around it."""
    typical = sum(seat.confidence for seat in proposal.seats) / len(proposal.seats)
    return replace(proposal, least=TRUSTED if typical >= TRUSTED else 1.0)


def candidates(settings: Settings) -> list[str]:
    if settings.reference:
        return ["reference"]
    if settings.weights:
        from .learning.weights import Weights

        return [Weights.read(resolve(settings.weights), "pose_diffusion", "zero_shot").kind]
    if not settings.category:
        return ["matching", "pose_diffusion"]
    if category_named(settings.category):
        return ["pose_diffusion"]
    return ["zero_shot" if category_named(settings.category, PRIORS) else "matching"]


def sure_seats(proposal: Proposal) -> int:
    return sum(
        seat.assembly_from_observed is not None and seat.confidence >= max(SURE, proposal.least)
        for seat in proposal.seats
    )
