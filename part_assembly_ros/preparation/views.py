"""Whether clouds are one camera's view, or scans from all sides."""

from __future__ import annotations

import numpy as np

from ..geometry.neighbours import nearest, tree_of
from ..geometry.rigid import sphere

RAYS = 128  # that are followed through a part


def rays_to(points: np.ndarray, viewpoint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit directions, and ranges."""
    ranges = np.linalg.norm(points - viewpoint, axis=-1) + 1e-300
    return (points - viewpoint) / ranges[..., None], ranges


def layered_share(points: np.ndarray, viewpoint: np.ndarray, noise: float) -> float:
    """The share of the points, given in random order, that lie before or behind another.

    A camera sees one point along each ray, which gives a few percent at the edges. A full scan gives over a half.
    """
    directions, ranges = rays_to(points, viewpoint)
    angles, rows = nearest(tree_of(directions), directions[:RAYS], 2)
    step = np.abs(ranges[rows[:, 0]] - ranges[rows[:, 1]])
    return float(np.mean(step > 2 * angles[:, 1] * ranges[:RAYS] + 2.5 * noise))


def least_layered_share(points: np.ndarray, noise: float) -> float:
    """The same from the best of many distant viewpoints, for a cloud whose camera is unknown."""
    viewpoints = points.mean(0) + 10 * np.ptp(points, axis=0).max() * sphere(40)[:20]
    return min(layered_share(points, viewpoint, noise) for viewpoint in viewpoints)
