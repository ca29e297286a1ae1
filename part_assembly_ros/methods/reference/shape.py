"""Seats from one unlabelled mesh or cloud of the finished product."""

from __future__ import annotations

import numpy as np

from ...geometry.surface import Surface
from ...scene import Scene
from ...settings import Settings
from ..protocol import Proposal, Seat
from .cover import Cover
from .poses import in_metres
from .search import Field
from .sighting import sight


class Shape:
    def __init__(self, surface: Surface) -> None:
        self.surface, self.field = surface, Field(surface)
        self.diagonal = float(np.linalg.norm(surface.box.size))
        self.area = len(surface) * surface.spacing**2
        self.gap = float(np.mean(surface.neighbours[0][:, 1] ** 2))


def seat_in_shape(shape: Shape, scene: Scene, metres: float, settings: Settings) -> Proposal:
    sightings = [sight(part, 1 / metres) for part in scene.parts]
    cover = Cover(shape.field, shape.gap, sightings, settings.seed)
    cover.solve()
    seats = []
    for part in range(len(sightings)):
        if part not in cover.places:
            seats.append(Seat(None, reason="fits nowhere in the reference"))
            continue
        seats.append(Seat(in_metres(cover.places[part].shape_from_observed, metres), float(np.clip(2-cover.cost(part)*.8,0,1))))
    return Proposal("reference", tuple(seats), designed=True)
