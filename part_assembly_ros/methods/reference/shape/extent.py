"""Whether a part ends where the shape does. A wrong size shows at one end alone, and vanishes in a mean."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....geometry.neighbours import nearest, tree_of
from ....geometry.rigid import moved
from .cover import Cover
from .places import Place

# In spacings of the shape.
END = 0.7  # the depth of the slab at each side of the part's box
BEYOND = (0.7, 4.0)  # where, past a side, points of the shape continue the part
OUTLINE = 0.5  # how near they must be to the part's own outline
FARTHEST = 3.0  # a point that is farther from the shape counts as this far
ONE_LAYER = 0.02  # half the thickness of a cloud that has no second face
SURROUNDED = 0.25  # share of the ring around such a cloud, that the same plane fills
NEAREST = 0.1  # of a side's points
FEW = 3.0  # points: a mean over no more than these is halved
PARALLEL = 0.9  # cosine


@dataclass(frozen=True)
class Misfit:
    """Each is the worst of the six sides of the part's box."""

    overhang: float  # spacings by which the side stands clear of the shape, where no other part covers it
    in_void: float  # the same for the nearest of the side's points: even a hidden end has its rim on the shape
    sunk: float  # spacings from the shape's surface, where another part covers it
    shortfall: float  # free points of the shape that continue the part, over its own in as much room
    continued: float  # the same for the points of parts in line with it, which might as well swap places with it


def misfit_of(cover: Cover, part: int, shape_from_observed: np.ndarray, free: np.ndarray) -> Misfit:
    """`free` marks the shape's points that lie on no part."""
    shape, place = cover.shape.surface, cover.places[part]
    surface, spacing = place.finder.surface, shape.spacing
    box, points = surface.box.moved(shape_from_observed), moved(shape_from_observed, surface.points)
    distances = nearest(shape.tree, points, reach=FARTHEST * spacing)[0][:, 0].clip(max=FARTHEST * spacing)
    clear, covered = (distances - place.finder.noise) / spacing, cover.within_others(part, points)
    near = place.finder.around(shape_from_observed, BEYOND[1] * spacing)
    own, around, enclosed = (box.local(p) / spacing for p in (points, shape.points[near], shape.points[place.enclosed]))
    others = [other for other in cover.places.values() if other is not place]
    sides = []
    for axis, sign in np.ndindex(3, 2):
        outward, edge = (1 - 2 * sign) * np.eye(3)[axis], box.size[axis] / 2 / spacing
        at_end = own @ outward > edge - END
        overhang, sunk = (clear[at_end & kind].sum() / (at_end.sum() + FEW) for kind in (~covered, covered))
        in_void = np.quantile(clear[at_end], NEAREST) * (1 - covered[at_end].mean()) if at_end.any() else 0.0
        past = np.flatnonzero(around @ outward > edge + BEYOND[0])
        outline = own[own @ outward > edge - BEYOND[1]] * (flattening := 1 - np.eye(3)[axis])
        reach = OUTLINE + 0.5 * surface.spacing / spacing
        continuing = near[past[nearest(tree_of(outline), around[past] * flattening, reach=reach)[1][:, 0] >= 0]]
        room = np.count_nonzero(enclosed @ outward > edge - BEYOND[1]) + FEW
        in_line = sum(np.isin(continuing, other.enclosed).sum() for other in others if lies_in_line(place, other, axis))
        sides.append((overhang, in_void, sunk, free[continuing].sum() / room, in_line / room))
    return Misfit(*np.max(sides, axis=0).tolist())


def is_patch_of_a_face(cover: Cover, part: int, shape_from_observed: np.ndarray) -> bool:
    """Whether the part is one flat layer on a larger face, where it could as well lie anywhere else."""
    shape, box = cover.shape.surface, cover.places[part].finder.surface.box.moved(shape_from_observed)
    half = box.size / 2 / shape.spacing
    if half[2] > ONE_LAYER:
        return False
    local = np.abs(box.local(shape.points)) / shape.spacing
    beyond = (local[local[:, 2] < END, :2] - half[:2]).max(1)
    ring = 4 * (np.prod(half[:2] + BEYOND[1]) - np.prod(half[:2] + BEYOND[0]))
    return bool(np.count_nonzero((beyond > BEYOND[0]) & (beyond < BEYOND[1])) > SURROUNDED * ring)


def lies_in_line(place: Place, other: Place, axis: int) -> bool:
    """Whether an unlike part of the same thickness lies in this one's plane or line, along one of its long axes."""
    if axis == 2 or len(place.finder.rotations_like(other.finder)):
        return False
    cosines = np.abs(place.box.axes.T @ other.box.axes)
    spans, as_thick = cosines @ other.box.size, abs(place.box.size[2] - other.box.size[2])
    parallel = max(cosines[0, 0], cosines[2, 2]) > PARALLEL
    return bool(parallel and as_thick < place.finder.shape.surface.spacing and spans[axis] > 2 * spans[2])
