"""`auto`: the method that the settings and the input call for."""

from __future__ import annotations

from ..plan import SURE
from ..scene import Scene
from ..settings import Settings
from . import create
from .protocol import Proposal


class Auto:
    """A reference if there is one; else each candidate in turn, until one is sure of most of the parts."""

    def __init__(self, settings: Settings) -> None:
        if settings.reference:
            names = ["reference"]
        elif settings.category or settings.weights or settings.start == "observed":
            names = ["pose_diffusion"]
        else:
            names = ["matching", "pose_diffusion"]
        self.candidates = [create(name, settings) for name in names]

    def warm_up(self) -> None:
        for method in self.candidates:
            method.warm_up()

    def propose(self, scene: Scene) -> Proposal:
        proposals = []
        for method in self.candidates:
            proposals.append(method.propose(scene))
            if sure_seats(proposals[-1]) > max(1, len(scene.parts) / 2):
                break
        return max(proposals, key=sure_seats)


def sure_seats(proposal: Proposal) -> int:
    return sum(seat.assembly_from_observed is not None and seat.confidence >= SURE for seat in proposal.seats)
