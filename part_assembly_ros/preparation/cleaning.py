"""What a sloppy mask adds to a part: a fringe of table, things in the distance, and speckles."""

from __future__ import annotations

import numpy as np

from ..geometry.neighbours import nearest
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from .outliers import without_lumps
from .work_surface import WorkSurface

FEWEST = 50  # points: in a smaller cloud, strays cannot be told from shape
FINGERPRINT = np.array([1.0, np.pi, np.e])
RAISED = 0.25  # a part with a smaller share of its points clear of the table is itself as thin as the table's noise
OUTLINE_POINTS = 8000


def cleaned(points: np.ndarray, table: WorkSurface | None) -> np.ndarray:
    fingerprints = points @ FINGERPRINT
    if (np.diff(np.sort(fingerprints)) == 0).any():  # duplicates would pass for a finer spacing
        points = points[np.sort(np.unique(fingerprints, return_index=True)[1])]
    if table and len(points) >= FEWEST:
        points = _off_table(points, table)
    return without_lumps(points) if len(points) >= FEWEST else points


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
