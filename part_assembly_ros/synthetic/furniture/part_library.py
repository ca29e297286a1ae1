"""Real part shapes for objects of which only the boxes are known.

Box data sets are large and show no shapes; sets with real shapes are small. A network that learns from both takes a
real shape as the sign of the small set, and forgets the large one. Lending real shapes to the boxes removes that sign.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial import cKDTree

from ...geometry.box import smallest_box
from ...geometry.rigid import CUBE_ROTATIONS
from .members import MIRROR
from .variation import Boxes

CHOICES = 24  # the most similar parts, of which one is lent
THINNEST = 0.02  # added to each side before sizes are compared, for an object with a diagonal of 2
PLACE_WEIGHT = np.array([1.5, 1.0, 2.5])  # of a part's centre against the logs of its sides: height says most


class PartLibrary:
    """The parts of upright objects that face the front, are centred and have a diagonal of 2."""

    def __init__(self, objects: Iterable[Sequence[np.ndarray]]) -> None:
        clouds = [cloud * _side(cloud.mean(0)) for parts in objects for cloud in parts]
        boxes = [smallest_box(cloud[:500].astype(float)) for cloud in clouds]
        frames = _squared(Boxes(*(np.array([getattr(b, name) for b in boxes]) for name in ("centre", "axes", "size"))))
        self.tree = cKDTree(_features(frames))
        self.unit_clouds = [
            ((cloud - centre) @ axes / np.maximum(size, 1e-6)).astype(np.float32)
            for cloud, centre, axes, size in zip(clouds, frames.centres, frames.axes, frames.sizes)
        ]

    def fill(self, boxes: Boxes, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Up to `count` points in each box, of a real part of like proportions and place. Like boxes get one shape."""
        sides, family = np.array([_side(centre) for centre in boxes.centres]), boxes.families()
        frames = _squared(Boxes(boxes.centres * sides, boxes.axes * sides[:, :, None], boxes.sizes))
        features, choices = _features(frames), min(CHOICES, self.tree.n)
        similar = self.tree.query(features, range(1, choices + 1))[1]
        lent = similar[np.arange(len(sides)), rng.integers(choices, size=len(sides))]
        # Boxes of one size may lie different ways, and a shape fits only those that lie as its own does.
        lent = np.where(np.abs(features - features[family])[:, :3].max(1) < 0.2, lent[family], lent)
        clouds = []
        for row, centre, axes, size, side in zip(lent, frames.centres, frames.axes, frames.sizes, sides):
            unit_cloud = self.unit_clouds[row]
            clouds.append((centre + (unit_cloud[rng.permutation(len(unit_cloud))[:count]] * size) @ axes.T) * side)
        return clouds


def _side(centre: np.ndarray) -> np.ndarray:
    """Signs that mirror a part on the left to the right."""
    return MIRROR if centre[0] < -0.02 else np.ones(3)


def _squared(boxes: Boxes) -> Boxes:
    """The same boxes, with the axes of each renamed to lie nearest to x, y and z."""
    axes = boxes.axes * np.sign(np.linalg.det(boxes.axes))[:, None, None]
    renaming = CUBE_ROTATIONS[np.einsum("nij,tji->nt", axes, CUBE_ROTATIONS).argmax(1)]
    return Boxes(boxes.centres, axes @ renaming, np.einsum("ni,nij->nj", boxes.sizes, np.abs(renaming)))


def _features(boxes: Boxes) -> np.ndarray:
    return np.hstack([np.log(boxes.sizes + THINNEST), PLACE_WEIGHT * boxes.centres])
