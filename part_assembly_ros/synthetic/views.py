"""What one camera shows of generated parts."""

from __future__ import annotations

import numpy as np

from ..geometry.rigid import FLIPS, inverse, motion_of, moved
from ..geometry.surface import Surface
from ..preparation.completion import completed
from ..preparation.work_surface import WorkSurface
from .fractures.breaking import CRUMB, Broken
from .fractures.shapes import random_axes


def foremost(points: np.ndarray, pixel: float, depth: float) -> np.ndarray:
    """Seen from far up the z axis: which points lie within `depth` of the highest in their pixel."""
    cell = np.unique(np.floor(points[:, :2] / pixel) @ [1, 1e5], return_inverse=True)[1]
    highest = np.full(len(points), -np.inf)
    np.maximum.at(highest, cell, points[:, 2])
    return points[:, 2] > highest[cell] - depth


def seen_once(broken: Broken, rng: np.random.Generator) -> list[np.ndarray]:
    """Each piece from some side. The outline of such a view looks like a rim, and is none."""
    views = []
    for points, normals in zip(broken.points, broken.normals):
        axes = random_axes(rng)
        facing = rng.random(len(points)) < 2 * normals @ axes[2]
        views.append(points[facing & foremost(points @ axes.T, 2 * broken.spacing, 4 * broken.spacing)])
    return [view for view in views if len(view) >= CRUMB]


def seen_lying(cloud: np.ndarray, filled_out: bool, rng: np.random.Generator) -> np.ndarray:
    """A part as it shows when it lies flat under a tilted camera, perhaps filled out down to the table; in place."""
    part = Surface(cloud)
    table_from_cloud = motion_of(FLIPS[rng.integers(2)], np.array([0, 0, part.box.size[2] / 2])) @ inverse(
        part.box.pose
    )
    lying = moved(table_from_cloud, cloud)
    sheared = lying - np.outer(lying[:, 2], [*rng.normal(0, 0.5, 2), 0])
    seen = lying[foremost(sheared, 1.5 * part.spacing, min(part.spacing, 0.7 * part.box.size[2]) + 1e-9)]
    if len(seen) < CRUMB:
        return cloud
    whole = completed(Surface(seen), WorkSurface(np.eye(4), 0.02 * part.box.size[2])) if filled_out else None
    return moved(inverse(table_from_cloud), whole.points if whole else seen)
