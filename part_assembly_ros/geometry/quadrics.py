"""Local quadrics: what the surface is under the noise, and how rough it is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .jit import kernel
from .neighbours import Tree, nearest
from .normals import plane_normals, tangents


@dataclass(frozen=True, eq=False)
class Quadrics:
    """One entry for each site. Offsets and bends are along the normal, whose sign is arbitrary."""

    normals: np.ndarray  # (N, 3)
    offsets: np.ndarray  # from the site to the fitted surface
    bends: np.ndarray  # mean curvature
    residuals: np.ndarray  # the neighbours' root-mean-square distance from the fitted surface


def local_quadrics(points: np.ndarray, tree: Tree, sites: np.ndarray, k: int) -> Quadrics:
    """Fit a height field of degree two to the k points around each site, which is one of the points."""
    distances, rows = nearest(tree, sites, min(k, len(points)))
    normals = plane_normals(points, distances, rows)
    return Quadrics(normals, *_fit(points, distances, rows, normals).T)


@kernel
def _fit(points: np.ndarray, distances: np.ndarray, rows: np.ndarray, normals: np.ndarray) -> np.ndarray:
    k = rows.shape[1]
    fits, terms, system = np.empty((len(rows), 3)), np.empty((7, k)), np.empty((7, 7))
    for i in range(len(rows)):
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        ux, uy, uz, vx, vy, vz = tangents(nx, ny, nz)
        origin, reach = rows[i, 0], distances[i, -1] + 1e-300
        for n in range(k):
            j = rows[i, n]
            x, y = (points[j, 0] - points[origin, 0]) / reach, (points[j, 1] - points[origin, 1]) / reach
            z = (points[j, 2] - points[origin, 2]) / reach
            u, v, w = x * ux + y * uy + z * uz, x * vx + y * vy + z * vz, x * nx + y * ny + z * nz
            root = 1 - 0.6 * (u * u + v * v) - w * w  # of the weight: least for the far side of a thin wall
            terms[0, n], terms[1, n], terms[2, n], terms[3, n] = (
                root * u,
                root * v,
                root * u * v,
                root * (u * u - v * v),
            )
            terms[4, n], terms[5, n], terms[6, n] = root * (u * u + v * v), root, root * w
        for a in range(7):
            for b in range(a, 7):
                total = 0.0
                for n in range(k):
                    total += terms[a, n] * terms[b, n]
                system[a, b] = total
        weight = system[5, 5]
        for a in range(6):
            system[a, a] += 2e-3
            for b in range(a + 1, 7):
                factor = system[a, b] / system[a, a]
                for c in range(b, 7):
                    system[b, c] -= factor * system[a, c]
        offset = system[5, 6] / system[5, 5]
        fits[i, 0], fits[i, 1] = offset * reach, 2 * (system[4, 6] - system[4, 5] * offset) / system[4, 4] / reach
        fits[i, 2] = reach * np.sqrt(max(system[6, 6], 0.0) / weight * k / max(k - 6, 1))
    return fits
