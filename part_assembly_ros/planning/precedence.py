"""A fitter's rules: a fastener goes in after what it fastens, and a nut, a gear or a washer goes onto its shaft."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .collision import CollisionModel
from .directions import slide_axes
from .exits import Exits, Ground
from .joints import walls, widest_opening

IN_A_HOLE = 0.8 * np.pi  # the widest opening of a guide that goes all round
CENTRED = 0.1  # of its own radius: a part whose centre is this near to the axis of its hole is a ring


def fitters_rules(exits: Exits) -> np.ndarray:
    """(N, N) whether the row's part goes in before the column's. A rule that would wall a part in is left out."""
    model = exits.model
    areas = np.array([outline.area for outline in model.outlines])
    before, ground = np.zeros(model.touching.shape, bool), Ground(np.eye(3)[2])

    def add(first: int, second: int) -> bool:
        earlier = before[:, first] | before[:, second]
        earlier[first] = True
        if earlier[second]:
            return False
        later = before[second] | (np.arange(len(areas)) == second)
        for part in np.flatnonzero(later).tolist():
            others = np.flatnonzero(earlier | before[:, part]).tolist()
            if not any(exits.find(part, others, ground, model.attempts[1])):
                return False
        before[:, later] |= earlier[:, None]
        return True

    fits = sorted(shafts_in_holes(model), key=lambda fit: -areas[fit[1]])
    holes = np.bincount([holder for _, holder, _ in fits], minlength=len(areas))
    rings = [
        (shaft, holder)
        for shaft, holder, centred in fits
        if centred and holes[holder] == 1 and holder != areas.argmax()
    ]
    holders = [(shaft, holder) for shaft, holder, _ in fits if (shaft, holder) not in rings]
    holders = [(shaft, holder) for shaft, holder in holders if areas[holder] > areas[shaft]]
    for shaft, holder in dict(reversed(holders)).items():  # the largest of each shaft's
        add(holder, shaft)
    for shaft, ring in rings:
        if not add(shaft, ring):  # a washer under a head
            add(ring, shaft)
    for shaft, holder in holders:
        add(holder, shaft)
    return before


def shafts_in_holes(model: CollisionModel) -> Iterator[tuple[int, int, bool]]:
    """Each part that is held all round by another, that other, and whether the hole is at its centre."""
    for one, two in np.argwhere(np.triu(model.touching & (not model.fractured), 1)).tolist():
        contact, threads = model.contact(one, two), model.threads(one, two)
        contact = contact if threads else contact[contact.gaps > -model.limits.touch / 4]
        smaller = min(model.outlines[one], model.outlines[two], key=lambda outline: outline.area)
        axes = slide_axes(contact.normals) if model.exact else smaller.axes
        for axis in [threads[0].direction] if threads else axes:
            guide = walls(contact, axis, bool(threads))
            if widest_opening(guide, axis) < IN_A_HOLE:
                centre = guide.points.mean(0)
                inwards = (np.cross(centre - guide.points, axis) * np.cross(guide.normals, axis)).sum() > 0
                shaft, holder = (one, two) if inwards else (two, one)
                offsets = np.cross(model.outlines[holder].points - centre, axis)
                off_centre = np.linalg.norm(offsets.mean(0)) / np.linalg.norm(offsets, axis=1).max()
                yield shaft, holder, bool(off_centre < CENTRED)
                break
