"""Where along a straight line a part comes near the convex hulls of the others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.rigid import moved, sphere
from .collision import Outline


class Hulls:
    """By separating planes with a few dozen normals. So it errs only by taking hulls for nearer than they are."""

    def __init__(self, outlines: Sequence[Outline], gap: float) -> None:
        self.outlines, self.gap = outlines, gap
        self.corners = np.vstack([outline.hull for outline in outlines])
        self.starts = np.cumsum([0, *(len(outline.hull) for outline in outlines[:-1])])
        axes = max(outlines, key=lambda outline: outline.area).axes
        self.normals = np.vstack([axes, -axes, sphere(26)])
        self.supports = self.support(self.normals)
        self.own: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def support(self, normals: np.ndarray) -> np.ndarray:
        """(N, K) how far each part reaches along each normal."""
        return np.maximum.reduceat(normals @ self.corners.T, self.starts, axis=1).T

    def stretches(self, part: int, start: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each other part, the lengths of travel between which the hulls may be within the gap of each other.

        The part sets out from where the (4, 4) `start` takes it. Where the first length is the greater, they never are.
        """
        if part not in self.own:
            axes = np.vstack([self.outlines[part].axes, -self.outlines[part].axes])
            self.own[part] = np.vstack([self.normals, axes]), np.c_[self.supports, self.support(axes)]
        normals, supports = self.own[part]
        normals, supports = np.vstack([normals, direction]), np.c_[supports, self.support(direction[None])]
        spare = (normals @ moved(start, self.outlines[part].hull).T).min(1) - supports - self.gap
        paces = normals @ direction
        lengths = -spare / np.where(np.abs(paces) > 1e-9, paces, 1e-9)
        parting = paces > -1e-9
        return lengths[:, ~parting].max(1, initial=-np.inf), lengths[:, parting].min(1)

    def near(self, part: int, motions: np.ndarray, margin: float) -> np.ndarray:
        """A mask of the parts that it may touch while it is within `margin` of any of these (K, 4, 4) poses."""
        lowest = (self.normals @ moved(motions, self.outlines[part].hull).reshape(-1, 3).T).min(1)
        return (lowest - self.supports < self.gap + margin).all(1)
