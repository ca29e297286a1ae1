"""How sample i of one piece meets sample j of another: by their faces, their skins and their edges.

Everything is for kernels, and is given in the second piece's frame.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...geometry.jit import inlined
from ...geometry.lean import lean
from ...geometry.rigid import move_xyz, rotate_xyz
from .fragments import EDGE_POINT, EDGE_TANGENT, NORMAL, SKIN_NORMAL, SKIN_POINT, Fragments, sample_near

Vector = tuple[float, float, float]
EDGE_REACH = 2.0  # spacings along an edge; a sample that is farther from its partner is past the edge's end


class Faces(NamedTuple):
    opposed: float  # 1 where the normals point against each other, -1 where they point the same way
    height: float  # of i above j's plane
    aside: float  # the square of the distance within that plane
    gap: float  # along the mean of the two normals, in which curvature cancels to second order
    own_normal: Vector
    normal: Vector  # that mean, oriented as j's is


class Skins(NamedTuple):
    aligned: float  # the cosine between the normals
    step: float  # nothing where both lie on one arc
    middle: Vector
    normal: Vector


class Edges(NamedTuple):
    against: float  # 1 where they run against each other, as matching edges do
    place: Vector  # on i's edge
    offset: Vector  # of that place from j's edge
    direction: Vector


@inlined
def vector(samples: np.ndarray, row: int, column: int) -> Vector:
    return 1.0 * samples[row, column], 1.0 * samples[row, column + 1], 1.0 * samples[row, column + 2]


@inlined
def add(sums: np.ndarray, start: int, weight: float, values: tuple[float, ...]) -> None:
    for k in range(len(values)):
        sums[start + k] += weight * values[k]


@lean
def placed(motion: np.ndarray, point: Vector) -> Vector:
    return move_xyz(motion, point[0], point[1], point[2])


@lean
def rotated(motion: np.ndarray, direction: Vector) -> Vector:
    return rotate_xyz(motion, direction[0], direction[1], direction[2])


@lean
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@lean
def mix(s: float, a: Vector, t: float, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@lean
def bell(residual: float, scale: float) -> float:
    """Geman and McClure's robust weight: 1 at zero, a quarter at `scale`."""
    root = scale * scale / (scale * scale + residual * residual)
    return root * root


@lean
def correspondence(pieces: Fragments, row: int, b: int, b_from_a: np.ndarray) -> tuple[int, int, Vector]:
    """A sample as i, piece b's sample j nearest to it or -1, and i's place."""
    place = placed(b_from_a, vector(pieces.samples, row, 0))
    return row + 0, sample_near(pieces, b, place[0], place[1], place[2]), place  # the sum widens the row's type


@lean
def faces(samples: np.ndarray, i: int, j: int, b_from_a: np.ndarray, place: Vector) -> Faces:
    own, other = rotated(b_from_a, vector(samples, i, NORMAL)), vector(samples, j, NORMAL)
    offset, normal = mix(1.0, place, -1.0, vector(samples, j, 0)), mix(0.5, other, -0.5, own)
    height = dot(offset, other)
    return Faces(-dot(own, other), height, dot(offset, offset) - height * height, dot(offset, normal), own, normal)


@lean
def skins(samples: np.ndarray, i: int, j: int, b_from_a: np.ndarray) -> Skins:
    here, there = placed(b_from_a, vector(samples, i, SKIN_POINT)), vector(samples, j, SKIN_POINT)
    own, other = rotated(b_from_a, vector(samples, i, SKIN_NORMAL)), vector(samples, j, SKIN_NORMAL)
    normal = mix(0.5, own, 0.5, other)
    return Skins(dot(own, other), dot(here, normal) - dot(there, normal), mix(0.5, here, 0.5, there), normal)


@lean
def edges(samples: np.ndarray, i: int, j: int, b_from_a: np.ndarray) -> Edges:
    place = placed(b_from_a, vector(samples, i, EDGE_POINT))
    own, other = rotated(b_from_a, vector(samples, i, EDGE_TANGENT)), vector(samples, j, EDGE_TANGENT)
    against = -dot(own, other)
    scale = 1 / (np.sqrt(abs(2 + 2 * against)) + 1e-9)
    direction, offset = mix(scale, own, -scale, other), mix(1.0, place, -1.0, vector(samples, j, EDGE_POINT))
    along = min(max(dot(offset, direction), -EDGE_REACH), EDGE_REACH)
    return Edges(against, place, mix(1.0, offset, -along, direction), direction)
