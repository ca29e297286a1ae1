"""Fewer points, more evenly spread, in time proportional to their number."""

from __future__ import annotations

import numpy as np

from .jit import inlined, kernel


def cell_means(rows: np.ndarray, side: float) -> np.ndarray:
    """The mean of the (N, 3 or more) rows in each occupied cube, in the order of first appearance."""
    return _cell_means(np.ascontiguousarray(rows, dtype=np.float64), float(side))


def spread_out(points: np.ndarray, radius: float) -> np.ndarray:
    """A mask of the points that lie at least `radius` from every earlier one that is kept."""
    return _spread_out(np.ascontiguousarray(points, dtype=np.float64), float(radius))


@inlined
def _slot(i: int, j: int, k: int, slots: int) -> int:
    return ((i * 73856093) ^ (j * 19349663) ^ (k * 83492791)) % slots


@kernel
def _cell_means(rows: np.ndarray, side: float) -> np.ndarray:
    first, following = np.full(len(rows) + 1, -1, np.int32), np.empty(len(rows), np.int32)
    cells, sums = np.empty((len(rows), 4), np.int64), np.empty(rows.shape)
    count = 0
    for row in rows:
        i, j, k = int(np.floor(row[0] / side)), int(np.floor(row[1] / side)), int(np.floor(row[2] / side))
        slot = _slot(i, j, k, len(first))
        cell = first[slot]
        while cell >= 0 and (cells[cell, 0] != i or cells[cell, 1] != j or cells[cell, 2] != k):
            cell = following[cell]
        if cell < 0:
            cell, count = count, count + 1
            following[cell], first[slot] = first[slot], cell
            cells[cell, 0], cells[cell, 1], cells[cell, 2], cells[cell, 3] = i, j, k, 0
            sums[cell] = 0.0
        cells[cell, 3] += 1
        for column in range(len(row)):
            sums[cell, column] += (row[column] - sums[cell, column]) / cells[cell, 3]
    return sums[:count].copy()


@kernel
def _spread_out(points: np.ndarray, radius: float) -> np.ndarray:
    """With cells two radii wide, a ball touches only the eight cells around the corner nearest to its centre."""
    first, following = np.full(2 * len(points) + 1, -1, np.int32), np.empty(len(points), np.int32)
    kept = np.ones(len(points), np.bool_)
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        u, v, w = x / (2 * radius), y / (2 * radius), z / (2 * radius)
        i, j, k = int(np.floor(u - 0.5)), int(np.floor(v - 0.5)), int(np.floor(w - 0.5))
        for corner in range(8):
            other = first[_slot(i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2), len(first))]
            while other >= 0 and kept[row]:
                squared = (points[other, 0] - x) ** 2 + (points[other, 1] - y) ** 2 + (points[other, 2] - z) ** 2
                kept[row], other = squared >= radius * radius, following[other]
            if not kept[row]:
                break
        if kept[row]:
            slot = _slot(int(np.floor(u)), int(np.floor(v)), int(np.floor(w)), len(first))
            following[row], first[slot] = first[slot], row
    return kept
