"""Seats from one unlabelled mesh or cloud of the finished product."""

from __future__ import annotations

import numpy as np

from ...geometry.surface import Surface
from ...scene import Scene
from ...settings import Settings
from ..protocol import Proposal, Seat
from .cover import Cover, cost
from .poses import in_metres
from .places import Shape
from .sighting import sight


def seat_in_shape(shape: Shape, scene: Scene, metres: float, settings: Settings) -> Proposal:
    sightings = [sight(part, 1 / metres) for part in scene.parts]
    cover = Cover(shape, sightings, settings.seed)
    seats = []
    for part in range(len(sightings)):
        if part not in cover.places:
            seats.append(Seat(None, reason="fits nowhere in the reference"))
            continue
        seats.append(Seat(in_metres(cover.places[part].shape_from_observed, metres), float(np.clip(2-cost(cover.places[part],cover.taken(part))*.8,0,1))))
    return Proposal("reference", tuple(seats), designed=True)
