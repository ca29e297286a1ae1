"""A set of parts as the network sees it: each one's box, and how its surface fills that box."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...geometry.jit import kernel
from ...geometry.rigid import FLIPS
from ...geometry.surface import Surface

GRID = 5  # nodes along each side of a box
SHAPE_POINTS, ENCODED_POINTS = 2000, 1000  # that fill the grid, and that the point encoder sees
UNIT = 0.25  # of the kit's scale; gives assembled centres about the spread of the unit noise
THINNEST = 0.01  # units: a flat part still gets a box
LIKE_SIZE, LIKE_SHAPE = 0.03, 0.3  # how far the relative sizes and the shapes of interchangeable parts may differ


def flipped_nodes(side: int) -> np.ndarray:
    """(4, side³): for each flip of a box, the order in which it leaves the nodes of a grid."""
    nodes = np.arange(side**3).reshape(side, side, side)
    return np.array([np.flip(nodes, tuple(np.flatnonzero(flip.diagonal() < 0))).ravel() for flip in FLIPS])


FLIPPED_NODES = flipped_nodes(GRID)


@dataclass(frozen=True, eq=False)
class BoxedParts:
    """Lengths are in `unit`, which follows from the parts, so that size does not matter."""

    unit: float  # metres
    sizes: np.ndarray  # (N, 3) longest first
    shapes: np.ndarray  # (N, GRID³) of unit length
    centres: np.ndarray  # (N, 3) as the parts lie, about `origin`
    axes: np.ndarray  # (N, 3, 3) as the parts lie
    origin: np.ndarray  # (3,) metres: the mean of the centres, by area
    clouds: np.ndarray = field(default_factory=lambda: np.empty(0))  # (N, ENCODED_POINTS, 3), each box as a unit cube
    one_view: bool = False  # whether the parts were seen from one side only

    @classmethod
    def of(cls, parts: Sequence[Surface], one_view: bool = False) -> BoxedParts:
        kit = cls.of_boxes(
            *(np.array([getattr(part.box, name) for part in parts]) for name in ("centre", "axes", "size"))
        )
        clouds = [part.box.local(part.sample(SHAPE_POINTS)) / kit.unit / size for part, size in zip(parts, kit.sizes)]
        even = [cloud[np.linspace(0, len(cloud) - 1, ENCODED_POINTS).round().astype(int)] for cloud in clouds]
        shapes = np.array(list(map(_filling, clouds)))
        return replace(kit, shapes=shapes, clouds=np.array(even, np.float32), one_view=one_view)

    @classmethod
    def of_boxes(cls, centres: np.ndarray, axes: np.ndarray, sizes: np.ndarray) -> BoxedParts:
        """With one featureless shape for all."""
        unit = UNIT * float(((sizes**2).sum(1) ** 2).sum() ** 0.25)
        sizes = np.maximum(sizes, THINNEST * unit)
        shapes = np.full((len(sizes), GRID**3), GRID**-1.5)
        origin = np.average(centres, axis=0, weights=box_areas(sizes))
        return cls(unit, sizes / unit, shapes, (centres - origin) / unit, axes, origin)

    def alike(self) -> np.ndarray:
        """(N, N): which parts could take each other's place."""
        close = np.abs(self.sizes[:, None] - self.sizes) < LIKE_SIZE * (
            np.maximum(self.sizes[:, None], self.sizes) + 0.5
        )
        overlap = np.einsum("ifg,jg->ijf", self.shapes[:, FLIPPED_NODES], self.shapes).max(-1)
        return close.all(-1) & (2 - 2 * overlap < LIKE_SHAPE**2)


def box_areas(sizes: np.ndarray) -> np.ndarray:
    return (sizes * sizes[..., [1, 2, 0]]).sum(-1)


@kernel
def _filling(points: np.ndarray) -> np.ndarray:
    """The root of the share of points, given in a unit cube, that falls to each node by trilinear weights."""
    counts = np.zeros((GRID, GRID, GRID))
    for i in range(len(points)):
        x = min(max((points[i, 0] + 0.5) * (GRID - 1), 0.0), GRID - 1 - 1e-9)
        y = min(max((points[i, 1] + 0.5) * (GRID - 1), 0.0), GRID - 1 - 1e-9)
        z = min(max((points[i, 2] + 0.5) * (GRID - 1), 0.0), GRID - 1 - 1e-9)
        for a in range(int(x), int(x) + 2):
            for b in range(int(y), int(y) + 2):
                for c in range(int(z), int(z) + 2):
                    counts[a, b, c] += (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c))
    return np.sqrt(counts.ravel() / len(points))
