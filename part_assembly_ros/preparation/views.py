"""Whether clouds are one camera's view, or scans from all sides."""

from __future__ import annotations

import numpy as np

from ..geometry.neighbours import nearest, tree_of
from ..geometry.rigid import sphere
from ..geometry.scatter import scatter
from ..scene import Scene

RAYS = 128  # that are followed through a part
ONE_LAYER = 0.3  # the layered share: views have under 0.2, and scans from all sides over 0.4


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


def layering(scene: Scene) -> tuple[bool, bool]:
    """Whether the largest pieces are single sheets; and whether they are, besides, views from the viewpoint."""
    noise, rng = scatter(scene.parts), np.random.default_rng(0)
    clouds = [rng.permutation(np.unique(part.sample(1500), axis=0)) for part in sorted(scene.parts, key=len)[-3:]]
    if np.mean([least_layered_share(cloud, noise) for cloud in clouds[-2:]]) > ONE_LAYER:
        return False, False
    outside = all(np.linalg.norm(c.mean(0) - scene.viewpoint) > np.ptp(c, axis=0).max() for c in clouds)
    return True, outside and max(layered_share(cloud, scene.viewpoint, noise) for cloud in clouds) < ONE_LAYER / 2
