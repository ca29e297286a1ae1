"""Meshes as (T, 3, 3) arrays of their triangles' corners."""

from __future__ import annotations

import numpy as np


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """(T, 3) along each triangle's normal, as long as its area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def areas(triangles: np.ndarray) -> np.ndarray:
    return np.linalg.norm(area_vectors(triangles), axis=1)


def sample_triangles(triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points spread by area, in random order and the same each time, and the triangle of each."""
    rng = np.random.default_rng(0)
    total = np.cumsum(areas(triangles))
    rows = np.searchsorted(total, (rng.permutation(count) + 0.5) / count * total[-1])
    return np.einsum("nk,nkj->nj", rng.dirichlet(np.ones(3), count), triangles[rows]), rows
