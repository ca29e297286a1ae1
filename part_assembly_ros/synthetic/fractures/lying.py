"""What is scanned of pieces that are not turned over."""

from __future__ import annotations

import numpy as np

from .breaking import CRUMB, Broken


def clipped(broken: Broken, share: float, rng: np.random.Generator) -> Broken:
    """Without the lowest `share` of each piece, as under a scanner's cut-off plane."""
    heights = [points @ upward(points, rng) for points in broken.exact]
    return _kept(broken, [height > np.quantile(height, share) for height in heights])


def from_above(broken: Broken, overhang: float, rng: np.random.Generator) -> Broken:
    """Without the faces that tilt toward the table by more than `overhang` radians."""
    rises = [normals @ upward(points, rng) for points, normals in zip(broken.exact, broken.normals)]
    return _kept(broken, [rng.normal(rise, 0.1) > -np.sin(overhang) for rise in rises])


def upward(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A piece lies on about its broadest side, either side up."""
    up = rng.choice([-1, 1]) * np.linalg.eigh(np.cov(points.T))[1][:, 0] + rng.normal(0, 0.3 * rng.random() ** 2, 3)
    return up / np.linalg.norm(up)


def _kept(broken: Broken, masks: list[np.ndarray]) -> Broken:
    points, exact, normals, on_crack, to_edge = (
        [values[mask] for values, mask in zip(column, masks) if mask.sum() >= CRUMB]
        for column in (broken.points, broken.exact, broken.normals, broken.on_crack, broken.to_edge)
    )
    return Broken(points, exact, normals, on_crack, to_edge, broken.spacing)
