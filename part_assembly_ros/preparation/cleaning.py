"""What a sloppy mask adds to a part: a fringe of table, things in the distance, and speckles."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..geometry.neighbours import nearest, tree_of
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from .work_surface import WorkSurface, bulk

FEWEST = 50  # points: in a smaller cloud, strays cannot be told from shape
FINGERPRINT = np.array([1.0, np.pi, np.e])
RAISED = 0.25  # a part with a smaller share of its points clear of the table is itself as thin as the table's noise
OUTLINE_POINTS = 8000
REACH = 2.0  # part lengths from its middle, beyond which a point is of something else
CELLS = 40  # across a part, at most; a gap of one empty cell parts two lumps
SPECKLE = 0.04  # of the points: a smaller lump that stands apart is no piece of the part


def cleaned(points: np.ndarray, table: WorkSurface | None) -> np.ndarray:
    fingerprints = points @ FINGERPRINT
    if (np.diff(np.sort(fingerprints)) == 0).any():  # duplicates would pass for a finer spacing
        points = points[np.sort(np.unique(fingerprints, return_index=True)[1])]
    if table and len(points) >= FEWEST:
        points = _off_table(points, table)
    return _without_strays(points) if len(points) >= FEWEST else points


def _off_table(points: np.ndarray, table: WorkSurface) -> np.ndarray:
    """Drop what is below the table, and what is on it without any of the part above."""
    local = moved(inverse(table.pose), points)
    raised, level = local[:, 2] > table.thickness, np.abs(local[:, 2]) <= table.thickness
    if raised.mean() < RAISED:
        return points[raised | level] if (raised | level).any() else points
    if level.any():
        outline = Surface(Surface(local[raised] * [1, 1, 0]).sample(OUTLINE_POINTS))
        level[level] = nearest(outline.tree, local[level] * [1, 1, 0], 1, 1.5 * outline.spacing)[1][:, 0] >= 0
    return points[raised | level]


def _without_strays(points: np.ndarray) -> np.ndarray:
    sample = Surface(points).sample(400)
    middle, length = bulk(sample)
    if not length:
        return points
    # A lamp's stem may be long and hold few points, so what is far goes only if it also stands apart.
    distances = np.linalg.norm(points - middle, axis=1)
    points, distances = points[distances < 3 * REACH * length], distances[distances < 3 * REACH * length]
    sparseness = (
        np.quantile(nearest(tree_of(sample), sample[:100], 5)[0][:, -1], 0.8) * (len(sample) / len(points)) ** 0.5
    )
    side = max(2 * sparseness, length / CELLS, 2 * distances.max() / (2 * CELLS))
    axes = np.linalg.eigh(np.cov(sample.T))[1]
    local = (points - middle) @ axes
    cells = tuple(((local - local.min(0)) / side).astype(int).T)
    filled = np.zeros([index.max() + 1 for index in cells], bool)
    filled[cells] = True
    lumps, count = ndimage.label(filled, np.ones((3, 3, 3)))
    if count == 1:
        return points
    lump = lumps[cells]
    sizes = np.bincount(lump)
    near = np.bincount(lump, distances) < REACH * length * sizes
    kept = (sizes >= SPECKLE * len(points)) & near
    # Many small lumps that make up much of the cloud are a sparse scan of the part, not speckles.
    return points[kept[lump]] if sizes[near & ~kept].sum() < 0.2 * len(points) else points[near[lump]]
