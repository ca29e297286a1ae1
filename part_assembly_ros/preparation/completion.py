"""A part that is seen from above only, taken to be solid down to the table."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from .work_surface import WorkSurface

POINTS = 3000
CLOSED = 0.45  # share of a part's shadow over which a scan from all sides shows two layers; one view shows far less
CELL = 2.5  # point spacings
RIM = 0.3  # how far off centre, in its own radius, a neighbourhood lies about a point on the outline


def completed(part: Surface, table: WorkSurface) -> Surface | None:
    """The part with an underside and walls added; None if the cloud shows its underside already."""
    if len(part) < 50:
        return None
    top = Surface(moved(inverse(table.pose), part.sample(POINTS)))
    points, side = top.points, max(CELL * top.spacing, np.ptp(top.points[:, :2], axis=0).max() / 200)
    if not side > 0:
        return None
    cells = tuple(((points[:, :2] - points[:, :2].min(0)) / side).astype(int).T)
    shape = [index.max() + 1 for index in cells]
    highest, lowest = np.full(shape, -np.inf), np.full(shape, np.inf)
    np.maximum.at(highest, cells, points[:, 2])
    np.minimum.at(lowest, cells, points[:, 2])
    shadow = np.isfinite(highest)
    inner = ndimage.binary_erosion(shadow)
    if ((highest - lowest)[inner if inner.any() else shadow] > max(side, 2 * table.thickness)).mean() > CLOSED:
        return None
    if (lowest[shadow] < table.thickness).mean() > 1 - CLOSED / 2:  # its underside lies on the table, and is seen
        return None
    floor = Surface(points * [1, 1, 0])
    distances, rows = floor.neighbours
    lopsided = np.linalg.norm(floor.points[rows].mean(1) - floor.points, axis=1) > RIM * distances[:, -1]
    rim = points[lopsided & ~inner[cells]]
    drops = np.clip(rim[:, 2] / floor.spacing, 0, POINTS / max(len(rim), 1)).astype(int)
    walls = np.repeat(rim, drops, 0)
    walls[:, 2] *= np.random.default_rng(0).random(len(walls))
    return Surface(moved(table.pose, np.vstack([points, floor.points, walls])))
