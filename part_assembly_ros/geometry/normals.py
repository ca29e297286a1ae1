"""Outward normals from bare points."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from .jit import inlined, kernel
from .rigid import rotate_xyz

VIEWS = Rotation.create_group("I").as_matrix() @ Rotation.from_rotvec([0.3, 0.5, 0.2]).as_matrix()
PIXEL = 2.2  # point spacings: few enough pixels are empty that the far side seldom shows through
MOST_PIXELS = 400  # along a view's side, so that a far-flung cloud costs no more than a compact one
SMOOTHING_ROUNDS = 12
FROM_BELOW = 0.45  # the weight of a view that may look into an open scan, and see its inside


def outward_normals(points: np.ndarray, distances: np.ndarray, rows: np.ndarray, spacing: float) -> np.ndarray:
    """Unit normals of points given in their box's frame, with each one's nearest neighbours, itself first.

    A normal points to the side from which the point can be seen. That also holds on thin walls, where
    propagating signs along a spanning tree crosses from one side to the other.
    """
    return turned_outward(points, plane_normals(points, distances, rows), rows, spacing)


def turned_outward(
    points: np.ndarray, normals: np.ndarray, rows: np.ndarray, spacing: float, up: np.ndarray | None = None
) -> np.ndarray:
    """The same for normals that are known but for their signs. `up` is given for a scan that is open underneath."""
    above = np.ones(len(VIEWS), bool) if up is None else VIEWS[:, 2] @ up > 0
    seen_above, seen_below = (_visible_from(points, views, PIXEL * spacing) for views in (VIEWS[above], VIEWS[~above]))
    votes = ((seen_above + FROM_BELOW * seen_below) * normals).sum(1)
    votes /= np.abs(votes).mean() + 1e-12
    return normals * np.where(_smoothed(points, normals, rows, votes) < 0, -1.0, 1.0)[:, None]


@kernel
def plane_normals(points: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The normal, of either sign, of a plane fitted to each neighbourhood, with the nearer points weighing more."""
    normals = np.empty((len(rows), 3))
    for i in range(len(rows)):
        falloff, origin = 3.0 / (distances[i, -1] ** 2 + 1e-300), rows[i, 0]
        total = sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for k in range(rows.shape[1]):
            j, weight = rows[i, k], np.exp(-falloff * distances[i, k] ** 2)
            x, y = points[j, 0] - points[origin, 0], points[j, 1] - points[origin, 1]
            z = points[j, 2] - points[origin, 2]
            total, sx, sy, sz = total + weight, sx + weight * x, sy + weight * y, sz + weight * z
            xx, xy, xz = xx + weight * x * x, xy + weight * x * y, xz + weight * x * z
            yy, yz, zz = yy + weight * y * y, yz + weight * y * z, zz + weight * z * z
        xx, xy, xz = xx - sx * sx / total, xy - sx * sy / total, xz - sx * sz / total
        yy, yz, zz = yy - sy * sy / total, yz - sy * sz / total, zz - sz * sz / total
        normals[i, 0], normals[i, 1], normals[i, 2] = least_axis(xx, xy, xz, yy, yz, zz)
    return normals


@inlined
def least_axis(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple[float, float, float]:
    """The unit eigenvector of a symmetric 3x3 matrix's least eigenvalue, in closed form."""
    scale = 1 / (xx + yy + zz + 1e-300)
    a, b, c, d, e, f = xx * scale - 1 / 3, yy * scale - 1 / 3, zz * scale - 1 / 3, xy * scale, xz * scale, yz * scale
    spread = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6) + 1e-30
    cosine = (a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)) / (2 * spread**3)
    least = 2 * spread * np.cos(np.arccos(min(1.0, max(-1.0, cosine))) / 3 + 2 * np.pi / 3)
    a, b, c = a - least, b - least, c - least
    x, y, z, longest = 0.0, 0.0, 1.0, 1e-60
    for u, v, w in (
        (b * c - f * f, f * e - d * c, d * f - b * e),
        (f * e - d * c, a * c - e * e, d * e - a * f),
        (d * f - b * e, d * e - a * f, a * b - d * d),
    ):
        length = u * u + v * v + w * w
        if length > longest:
            x, y, z, longest = u / np.sqrt(length), v / np.sqrt(length), w / np.sqrt(length), length
    return x, y, z


@inlined
def tangents(x: float, y: float, z: float) -> tuple[float, float, float, float, float, float]:
    """Two unit vectors that make a right-handed frame with the unit normal as its third axis."""
    a, b, c = (0.0, 1.0 * z, -1.0 * y) if abs(x) < 0.7 else (-1.0 * z, 0.0, 1.0 * x)
    length = np.sqrt(a * a + b * b + c * c)
    a, b, c = a / length, b / length, c / length
    return a, b, c, y * c - z * b, z * a - x * c, x * b - y * a


@kernel
def _visible_from(points: np.ndarray, views: np.ndarray, pixel: float) -> np.ndarray:
    """For each point, the sum of the directions from which it is the foremost in its pixel."""
    radius = 0.0
    for i in range(len(points)):
        radius = max(radius, np.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2))
    pixel = max(pixel, 2 * radius / MOST_PIXELS, 1e-300)
    side = int(2 * radius / pixel) + 2
    seen, foremost = np.zeros((len(points), 3)), np.empty(side * side, np.int32)
    heights = np.empty(len(points))
    for view in views:
        foremost[:] = -1
        for i in range(len(points)):
            x, y, heights[i] = rotate_xyz(view, points[i, 0], points[i, 1], points[i, 2])
            cell = int((x + radius) / pixel) * side + int((y + radius) / pixel)
            if foremost[cell] < 0 or heights[i] > heights[foremost[cell]]:
                foremost[cell] = i
        for row in foremost:
            if row >= 0:
                for k in range(3):
                    seen[row, k] += view[2, k]
    return seen


@kernel
def _smoothed(points: np.ndarray, normals: np.ndarray, rows: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Let neighbours on the same sheet agree on a side. Those across a thin wall have no say."""
    links = np.zeros(rows.shape)
    for i in range(len(rows)):
        for k in range(1, rows.shape[1]):
            j = rows[i, k]
            squared = own = other = both = 0.0
            for axis in range(3):
                step = points[j, axis] - points[i, axis]
                squared += step * step
                own += step * normals[i, axis]
                other += step * normals[j, axis]
                both += normals[i, axis] * normals[j, axis]
            squared += 1e-300
            # On an arc, the normal at one end is the other's, mirrored in the plane that bisects the chord.
            agreement = both - 2 * own * other / squared
            links[i, k] = agreement**3 * (1 - max(own * own, other * other) / squared) ** 2
    sides = np.tanh(votes)
    for _ in range(SMOOTHING_ROUNDS):
        for i in range(len(rows)):
            pull = 0.0
            for k in range(1, rows.shape[1]):
                pull += links[i, k] * sides[rows[i, k]]
            pull = 0.7 * votes[i] + 0.3 * pull
            sides[i] = pull / np.sqrt(1 + pull * pull)
    return sides
