"""Outlier removal: by clusters for a whole mask, and by the distance to neighbours for a thinned cloud."""

import numpy as np
from scipy import ndimage

from ..clouds import FEWEST_POINTS
from ..geometry.neighbours import nearest, tree_of
from ..geometry.surface import Surface
from .work_surface import bulk

REACH = 2.0  # part lengths from its middle, beyond which a point is of something else
CELLS = 40  # across a part, at most; a gap of one empty cell parts two lumps
SPECKLE = 0.04  # of the points: a smaller lump that stands apart is no piece of the part
STRAY = 4.5  # times the usual distance to the fourth neighbour: a flying pixel, or a speck of the mask
CLUMP, FAR_OUTSIDE = 0.015, 0.15  # a share of the points, and of the size of the rest


def without_lumps(points: np.ndarray) -> np.ndarray:
    """Without speckles, and without things in the distance."""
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


def without_outliers(surface: Surface) -> Surface:
    """Without points that lie far from all others, and without small clumps far outside the rest."""
    if len(surface) <= FEWEST_POINTS:
        return surface
    gaps = surface.gaps
    centred = surface.points - surface.points.mean(0)
    local = centred @ np.linalg.eigh(np.cov(centred[gaps <= np.quantile(gaps, 0.95)].T))[1]
    low, high = np.quantile(local, [CLUMP, 1 - CLUMP], axis=0)
    margin = FAR_OUTSIDE * np.linalg.norm(high - low)
    kept = ((local >= low - margin) & (local <= high + margin)).all(1) & (gaps <= (STRAY * np.median(gaps) or np.inf))
    return surface if kept.all() or kept.sum() < FEWEST_POINTS else Surface(surface.points[kept])
