"""A point's distance from a model, exact where it matters and at the cost of one triangle where it does not."""

from typing import NamedTuple

import numpy as np

from ..geometry.jit import kernel
from ..geometry.lean import lean
from ..geometry.mesh import DEEPEST, NORMAL, Mesh, closest, from_triangle
from ..geometry.rigid import move_xyz
from .correspondences import look_up
from .global_search import Field


class DistanceIndex(NamedTuple):
    """A mesh, and a grid that names a face close to any place near it."""

    mesh: Mesh
    grid_from_model: np.ndarray  # (4, 4), in cells
    samples: np.ndarray  # the grid: each cell's nearest sample, or -1
    faces: np.ndarray  # of each sample, and -1 at the end
    aside: float  # a face that is this little beside a point stands for the surface under it

    @classmethod
    def of(cls, mesh: Mesh, field: Field, aside: float) -> "DistanceIndex":
        faces = _nearest_faces(mesh, field.surface.points, field.cell)
        return cls(mesh, field.grid_from_surface / field.cell, field.rows, np.append(faces, -1), aside)


@lean
def distance_to(
    model: DistanceIndex, x: float, y: float, z: float, low: float, high: float, reach: float, stack: np.ndarray
) -> float:
    """For kernels: the distance, up to `reach`. An estimate stands for it if that is between `low` and `high`."""
    i, j, k = move_xyz(model.grid_from_model, x, y, z)
    hint = model.faces[look_up(model.samples, i, j, k)]
    if hint >= 0:
        u, v, w = from_triangle(model.mesh.faces, hint, x, y, z)
        faces = model.mesh.faces
        height = abs(u * faces[hint, NORMAL] + v * faces[hint, NORMAL + 1] + w * faces[hint, NORMAL + 2])
        if low <= height <= high and u * u + v * v + w * w < height * height + model.aside**2:
            return min(height, reach)
    face, u, v, w = closest(model.mesh, x, y, z, reach, hint, stack)
    return np.sqrt(u * u + v * v + w * w) if face >= 0 else reach


@kernel
def farthest(model: DistanceIndex, points: np.ndarray, motions: np.ndarray, least: float, reach: float) -> np.ndarray:
    """For each of (K, 4, 4) motions, the greatest distance of the moved points, clipped to `least` and `reach`."""
    found, stack = np.full(len(motions), least), np.empty(DEEPEST, np.int64)
    for k, motion in enumerate(motions):
        for i in range(len(points)):
            x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
            found[k] = max(found[k], distance_to(model, x, y, z, 0.0, found[k], reach, stack))
            if found[k] >= reach:
                break
    return found


@kernel
def mean_misses(model: DistanceIndex, points: np.ndarray, motions: np.ndarray, reach: float) -> np.ndarray:
    """For each motion, the mean distance of the moved points as a share of `reach`, each counted up to 1."""
    found, stack = np.zeros(len(motions)), np.empty(DEEPEST, np.int64)
    for k, motion in enumerate(motions):
        for i in range(len(points)):
            x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
            found[k] += distance_to(model, x, y, z, 0.0, 0.1 * reach, reach, stack)
    return found / (reach * len(points))


@kernel
def share_beyond(model: DistanceIndex, points: np.ndarray, motion: np.ndarray, reach: float) -> float:
    """Of the moved points, that are farther off than `reach`."""
    count, stack = 0, np.empty(DEEPEST, np.int64)
    for i in range(len(points)):
        x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
        count += distance_to(model, x, y, z, 0.0, 0.9 * reach, reach, stack) >= reach
    return count / len(points)


@kernel
def _nearest_faces(mesh: Mesh, points: np.ndarray, reach: float) -> np.ndarray:
    faces, stack = np.empty(len(points), np.int64), np.empty(DEEPEST, np.int64)
    for i in range(len(points)):
        faces[i] = closest(mesh, points[i, 0], points[i, 1], points[i, 2], reach, np.int64(-1), stack)[0]
    return faces
