"""A part as a sampled surface. Whatever is derived from the points is worked out once, when first asked for."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .box import Box, smallest_box
from .neighbours import Tree, nearest, tree_of
from .normals import outward_normals

NEIGHBOURS = 16  # enough for a steady plane fit, and few enough to keep creases sharp
SPACING_SAMPLES = 400


class Surface:
    """Finite (N, 3) points, in the frame in which they were observed."""

    def __init__(self, points: np.ndarray, normals: np.ndarray | None = None) -> None:
        self.points = np.ascontiguousarray(points, dtype=np.float64)
        if normals is not None:
            self.__dict__["normals"] = np.ascontiguousarray(normals, dtype=np.float64)

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def box(self) -> Box:
        return smallest_box(self.points)

    @cached_property
    def tree(self) -> Tree:
        return tree_of(self.points)

    @cached_property
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows of each point's nearest points, itself first."""
        return nearest(self.tree, self.points, min(NEIGHBOURS, len(self)))

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each point's distance from its fourth neighbour."""
        return nearest(self.tree, self.points, min(5, len(self)))[0][:, -1]

    @cached_property
    def spacing(self) -> float:
        """The side of the square of surface that one point stands for."""
        k = min(NEIGHBOURS, len(self))
        radii = nearest(self.tree, self.sample(SPACING_SAMPLES), k)[0][:, -1]
        return float(np.sqrt(np.pi * np.mean(radii**2) / max(k - 1, 1)))

    @cached_property
    def normals(self) -> np.ndarray:
        """Unit, outward."""
        return outward_normals(self.box.local(self.points), *self.neighbours, self.spacing) @ self.box.axes.T

    def sample_rows(self, count: int) -> np.ndarray:
        """At most `count` rows, the same each time, drawn at random because a camera's points come in scan order."""
        if len(self) <= count:
            return np.arange(len(self))
        return np.random.default_rng(0).choice(len(self), count, replace=False)

    def sample(self, count: int) -> np.ndarray:
        return self.points[self.sample_rows(count)]
