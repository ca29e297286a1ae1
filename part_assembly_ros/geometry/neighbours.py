"""A k-d tree that numba kernels can search, which scipy's is not."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .jit import kernel
from .lean import lean

LEAF = 12  # points; fewer makes the descent cost more than the scan that it saves


class Tree(NamedTuple):
    """Node n has the children 2n and 2n + 1, and the root is 1; each half of a node's points goes to one child."""

    points: np.ndarray  # (N, 3) in the tree's order
    # Each point's row in the array that the tree was built from.
    index: np.ndarray  # type: ignore[assignment]
    axis: np.ndarray  # per inner node
    split: np.ndarray


def tree_of(points: np.ndarray) -> Tree:
    return Tree(*_build(np.array(points, dtype=np.float64, order="C")))


def nearest(tree: Tree, queries: np.ndarray, k: int = 1, reach: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
    """(N, k) distances and rows, nearest first. Where fewer lie within `reach`, the rest are `reach` and -1."""
    return _nearest(tree, np.ascontiguousarray(queries, dtype=np.float64), k, float(reach))


@lean
def search(tree: Tree, x: float, y: float, z: float, reach: float, squared: np.ndarray, rows: np.ndarray) -> None:
    """For kernels: fill `squared` distances and `rows` with the nearest points within `reach`, as `nearest` does."""
    points, leaves, last = tree.points, len(tree.axis), len(rows) - 1
    for k in range(last + 1):
        squared[k], rows[k] = reach * reach, -1
    node = 1
    while True:
        while node < leaves:
            axis = tree.axis[node]
            node = 2 * node + ((x if axis == 0 else y if axis == 1 else z) > tree.split[node])
        for i in range((node - leaves) * len(points) // leaves, (node - leaves + 1) * len(points) // leaves):
            distance = (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2
            if distance < squared[last]:
                k = last
                while k > 0 and squared[k - 1] > distance:
                    squared[k], rows[k] = squared[k - 1], rows[k - 1]
                    k -= 1
                squared[k], rows[k] = distance, tree.index[i]
        # Climb until a far side that has not been seen may hold something nearer.
        while True:
            if node == 1:
                return
            parent = node >> 1
            axis = tree.axis[parent]
            offset = (x if axis == 0 else y if axis == 1 else z) - tree.split[parent]
            if (offset > 0) == (node & 1 == 1) and offset * offset < squared[last]:
                node ^= 1
                break
            node = parent


@lean
def is_near_own_leaf(tree: Tree, x: float, y: float, z: float, reach: float) -> bool:
    """For kernels: a quick test that some point lies within `reach`. If it fails, only `search` can tell."""
    points, leaves, node = tree.points, len(tree.axis), 1
    while node < leaves:
        axis = tree.axis[node]
        node = 2 * node + ((x if axis == 0 else y if axis == 1 else z) > tree.split[node])
    for i in range((node - leaves) * len(points) // leaves, (node - leaves + 1) * len(points) // leaves):
        if (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2 <= reach * reach:
            return True
    return False


@kernel
def _nearest(tree: Tree, queries: np.ndarray, k: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
    squared, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int32)
    for i in range(len(queries)):
        search(tree, queries[i, 0], queries[i, 1], queries[i, 2], reach, squared[i], rows[i])
    return np.sqrt(squared), rows


@kernel
def _build(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count, leaves = len(points), 1
    while leaves * LEAF < count:
        leaves *= 2
    index = np.arange(count).astype(np.int32)
    axes, splits = np.zeros(leaves, np.int8), np.zeros(leaves)
    width = 1
    while width < leaves:
        for slot in range(width):
            start, stop = slot * count // width, (slot + 1) * count // width
            middle = (2 * slot + 1) * count // (2 * width)
            axis, widest = 0, -1.0
            for candidate in range(3):
                low, high = np.inf, -np.inf
                for i in range(start, stop):
                    low, high = min(low, points[i, candidate]), max(high, points[i, candidate])
                if high - low > widest:
                    axis, widest = candidate, high - low
            _select(points, index, np.int64(axis), start, stop - 1, middle)
            axes[width + slot], splits[width + slot] = axis, points[middle, axis]
        width *= 2
    return points, index, axes, splits


@lean
def _select(points: np.ndarray, index: np.ndarray, axis: int, low: int, high: int, middle: int) -> None:
    """Hoare's selection: reorder the rows so that `middle` holds the one that sorting would put there."""
    while low < high:
        pivot, i, j = points[middle, axis], low, high
        while i <= j:
            while points[i, axis] < pivot:
                i += 1
            while points[j, axis] > pivot:
                j -= 1
            if i <= j:
                for k in range(3):
                    points[i, k], points[j, k] = points[j, k], points[i, k]
                index[i], index[j] = index[j], index[i]
                i, j = i + 1, j - 1
        if j < middle:
            low = i
        if middle < i:
            high = j
