"""How noisy a scan is, even where its parts are thinner than its point spacing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..geometry.jit import kernel
from ..geometry.neighbours import nearest
from ..geometry.surface import Surface

POINTS, SITES, NEIGHBOURS = 3000, 60, 16
PARTS = 5  # the broadest
FEWEST_PAIRS = 30
BORDER_LOSS = 3.0  # makes Gaussian waves come out at their area
MAD_TO_SIGMA = 1.4826


def noise_sigma(parts: Sequence[Surface], one_layer: bool = False) -> float:
    """The deviation of the points from their surfaces.

    One sensor saw all the parts, and a thin or curved one seems noisier than it is, so the calmest count most.
    Parts that show `one_layer` have no far side to be kept out, and so do not hide the steps of a rounded depth.
    """
    broadest = sorted(parts, key=lambda part: np.linalg.eigvalsh(np.cov(part.sample(200).T, bias=True))[1])[-PARTS:]
    clouds = [Surface(part.sample(POINTS)) for part in broadest]
    residual = _least_squares_residual if one_layer else _plane_residual
    found = [residual(c.points, nearest(c.tree, c.sample(SITES), min(NEIGHBOURS, len(c)))[1]) for c in clouds]
    return float(np.quantile(found, 0.2))


def correlation_area(points: np.ndarray, cell: float) -> float:
    """Over which the errors of a flat surface are shared. `points` lie about z = 0, and `cell` is longer than that.

    It is read from the differences between neighbouring cells, so that a slight warp of the surface does not count.
    """
    columns, rows = ((points[:, :2] - points[:, :2].min(0)) // cell).astype(np.int64).T
    cells, members, counts = np.unique(rows * (columns.max() + 2) + columns, return_inverse=True, return_counts=True)
    means = np.bincount(members, points[:, 2]) / counts
    pairs = np.flatnonzero((np.diff(cells) == 1) & (np.minimum(counts[1:], counts[:-1]) >= np.median(counts) / 2))
    variance = points[:, 2].var()
    if len(pairs) < FEWEST_PAIRS or not variance:
        return 0.0
    between = (MAD_TO_SIGMA * np.median(np.abs(means[pairs + 1] - means[pairs]))) ** 2 / 2
    shared = max(between / variance - np.mean(1 / counts[pairs]), 0.0)
    # Errors that reach over a cell's border are lost to its mean, and to the difference from its neighbour.
    return float(shared * (1 + BORDER_LOSS * np.sqrt(shared)) * cell**2)


def _least_squares_residual(points: np.ndarray, rows: np.ndarray) -> float:
    patches = points[rows] - points[rows].mean(1, keepdims=True)
    least = np.linalg.eigvalsh(patches.swapaxes(1, 2) @ patches)[:, 0].clip(min=0) / max(rows.shape[1] - 3, 1)
    return 1.15 * float(np.sqrt(np.quantile(least, 0.3)))  # the factor makes Gaussian noise come out at its deviation


def _plane_residual(points: np.ndarray, rows: np.ndarray) -> float:
    """The noise's deviation, from the plane that fits a share of each neighbourhood best.

    A least-squares plane would take the two faces of a thin board for noise.
    """
    if rows.shape[1] < 12:
        return 0.0
    heights = _median_heights(points, rows)
    heights = heights[np.isfinite(heights)]
    # The flattest places, where curvature adds least. The factor makes Gaussian noise come out at its deviation.
    return 2.2 * float(np.quantile(heights, 0.2)) if len(heights) else 0.0


@kernel
def _median_heights(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    count = rows.shape[1]
    least, heights = np.full(len(rows), np.inf), np.empty(count)
    for i in range(len(rows)):
        origin = points[rows[i, 0]]
        for k in range(3, count - 1):
            a, b = points[rows[i, k]], points[rows[i, k + 1]]
            p, q, r = a[0] - origin[0], a[1] - origin[1], a[2] - origin[2]
            s, t, u = b[0] - origin[0], b[1] - origin[1], b[2] - origin[2]
            x, y, z = q * u - r * t, r * s - p * u, p * t - q * s
            length = np.sqrt(x * x + y * y + z * z)
            if length > 0:
                for m in range(count):
                    other = points[rows[i, m]]
                    height = abs((other[0] - origin[0]) * x + (other[1] - origin[1]) * y + (other[2] - origin[2]) * z)
                    while m > 0 and heights[m - 1] > height:
                        heights[m], m = heights[m - 1], m - 1
                    heights[m] = height
                least[i] = min(least[i], heights[count // 2] / length)
    return least
