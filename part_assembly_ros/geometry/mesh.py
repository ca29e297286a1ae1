"""Exact questions to a triangle mesh, for kernels too: the nearest point, and the first hit of a ray.

Neither needs the mesh to be closed or consistently wound, which CAD exports often are not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel
from .lean import lean
from .neighbours import tree_of
from .triangles import area_vectors

DEEPEST = 64  # nodes that a walk may have put aside: more than the levels of any tree that fits in memory
NORMAL, CORNER, FIRST, SECOND = 6, 9, 12, 15  # columns of Mesh.faces


class Mesh(NamedTuple):
    """Boxes round the nodes of a k-d tree of the triangles' centres."""

    bounds: np.ndarray  # (2 * leaves, 6) low and high corner, numbered as a Tree's nodes
    faces: np.ndarray  # (T, 18) in the tree's order: bounds, unit normal, one corner and the two edges from it


def mesh_of(triangles: np.ndarray) -> Mesh:
    """From (T, 3, 3) corners, none of them without area."""
    tree = tree_of(triangles.mean(1))
    triangles, leaves = triangles[tree.index], len(tree.axis)
    low, high, normals = triangles.min(1), triangles.max(1), area_vectors(triangles)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    bounds = np.zeros((2 * leaves, 6))
    for width in 2 ** np.arange(leaves.bit_length()):
        starts = np.arange(width) * len(triangles) // width
        bounds[width : 2 * width] = np.c_[np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)]
    corner = triangles[:, 0]
    return Mesh(bounds, np.c_[low, high, normals, corner, triangles[:, 1] - corner, triangles[:, 2] - corner])


def distances(mesh: Mesh, points: np.ndarray, reach: float) -> np.ndarray:
    """How far each of the (..., 3) points lies from the surface, up to `reach`."""
    return np.sqrt(offsets(mesh, points.reshape(-1, 3), reach) ** 2 @ np.ones(3)).reshape(points.shape[:-1])


def closeness(mesh: Mesh, points: np.ndarray, margin: float) -> np.ndarray:
    """For each of the (..., 3) points: 1 on the surface, falling to 0 at the margin."""
    return (1 - distances(mesh, points, 2 * margin) / margin).clip(min=0)


def offsets(mesh: Mesh, points: np.ndarray, reach: float) -> np.ndarray:
    """(N, 3) from the surface to each point; along one axis and `reach` long, if that is not within `reach`."""
    return _offsets(mesh, np.ascontiguousarray(points), float(reach))


def triangles_of(mesh: Mesh) -> np.ndarray:
    """(T, 3, 3) in the order of `faces`."""
    corner, first, second = (mesh.faces[:, column : column + 3] for column in (CORNER, FIRST, SECOND))
    return np.stack([corner, corner + first, corner + second], axis=1)


def blocked(mesh: Mesh, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Whether the surface crosses the segment from each of the (N, 3) origins to the end of its ray."""
    return _blocked(mesh, np.ascontiguousarray(origins), np.ascontiguousarray(rays))


@inlined
def _box_gap(boxes: np.ndarray, row: int, x: float, y: float, z: float) -> float:
    """Squared."""
    u = max(boxes[row, 0] - x, x - boxes[row, 3], 0.0)
    v = max(boxes[row, 1] - y, y - boxes[row, 4], 0.0)
    w = max(boxes[row, 2] - z, z - boxes[row, 5], 0.0)
    return u * u + v * v + w * w


@lean
def from_triangle(faces: np.ndarray, row: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The vector to a point from the triangle's nearest point, which is corner + s first + t second."""
    x, y, z = x - faces[row, CORNER], y - faces[row, CORNER + 1], z - faces[row, CORNER + 2]
    ax, ay, az = faces[row, FIRST], faces[row, FIRST + 1], faces[row, FIRST + 2]
    bx, by, bz = faces[row, SECOND], faces[row, SECOND + 1], faces[row, SECOND + 2]
    aa, ab, bb = ax * ax + ay * ay + az * az, ax * bx + ay * by + az * bz, bx * bx + by * by + bz * bz
    pa, pb = ax * x + ay * y + az * z, bx * x + by * y + bz * z
    s, t, whole = bb * pa - ab * pb, aa * pb - ab * pa, aa * bb - ab * ab
    if s >= 0 and t >= 0 and s + t < whole and whole > 1e-10 * aa * bb:  # a sliver is as near as its edges
        s, t = s / whole, t / whole
    else:
        on_first, on_second = min(max(pa / aa, 0.0), 1.0), min(max(pb / bb, 0.0), 1.0)
        on_third = min(max((pb - pa + aa - ab) / (aa - 2 * ab + bb + 1e-300), 0.0), 1.0)
        least = np.inf
        for u, v in ((on_first, 0.0), (0.0, on_second), (1 - on_third, on_third)):
            gap = u * (u * aa + 2 * v * ab - 2 * pa) + v * (v * bb - 2 * pb)
            if gap < least:
                least, s, t = gap, u, v
    return x - s * ax - t * bx, y - s * ay - t * by, z - s * az - t * bz


@lean
def closest(
    mesh: Mesh, x: float, y: float, z: float, reach: float, hint: int, stack: np.ndarray
) -> tuple[int, float, float, float]:
    """For kernels: the nearest face within `reach`, or -1, and the vector from it to the point.

    `hint` is a face that may be near, or -1. `stack` is scratch of DEEPEST integers.
    """
    bounds, faces = mesh.bounds, mesh.faces
    leaves, least, best, dx, dy, dz = len(bounds) // 2, reach * reach, -1, 0.0, 0.0, 0.0
    if hint >= 0:
        u, v, w = from_triangle(faces, hint, x, y, z)
        if u * u + v * v + w * w < least:
            least, best, dx, dy, dz = u * u + v * v + w * w, hint, u, v, w
    stack[0], top = 1, 1
    while top:
        top -= 1
        node = stack[top]
        if _box_gap(bounds, node, x, y, z) >= least:
            continue
        if node < leaves:
            nearer = 2 * node + (_box_gap(bounds, 2 * node + 1, x, y, z) < _box_gap(bounds, 2 * node, x, y, z))
            stack[top], stack[top + 1] = nearer ^ 1, nearer
            top += 2
            continue
        for row in range((node - leaves) * len(faces) // leaves, (node - leaves + 1) * len(faces) // leaves):
            if _box_gap(faces, row, x, y, z) < least and row != hint:
                u, v, w = from_triangle(faces, row, x, y, z)
                if u * u + v * v + w * w < least:
                    least, best, dx, dy, dz = u * u + v * v + w * w, row, u, v, w
    return best, dx, dy, dz


@inlined
def _crosses(
    boxes: np.ndarray, row: int, x: float, y: float, z: float, p: float, q: float, r: float, end: float
) -> bool:
    """(p, q, r) are the reciprocals of the ray's components."""
    a, b = (boxes[row, 0] - x) * p, (boxes[row, 3] - x) * p
    c, d = (boxes[row, 1] - y) * q, (boxes[row, 4] - y) * q
    e, f = (boxes[row, 2] - z) * r, (boxes[row, 5] - z) * r
    return max(min(a, b), min(c, d), min(e, f), 0.0) <= min(max(a, b), max(c, d), max(e, f), end)


@lean
def first_hit(
    mesh: Mesh, x: float, y: float, z: float, u: float, v: float, w: float, stack: np.ndarray
) -> tuple[int, float]:
    """For kernels: the first face on the segment from (x, y, z) along (u, v, w), or -1, and how far along it is."""
    bounds, faces = mesh.bounds, mesh.faces
    leaves, best, end = len(bounds) // 2, -1, 1.0
    p, q, r = 1 / (u + 1e-300), 1 / (v + 1e-300), 1 / (w + 1e-300)
    stack[0], top = 1, 1
    while top:
        top -= 1
        node = stack[top]
        if not _crosses(bounds, node, x, y, z, p, q, r, end):
            continue
        if node < leaves:
            stack[top], stack[top + 1] = 2 * node, 2 * node + 1
            top += 2
            continue
        for row in range((node - leaves) * len(faces) // leaves, (node - leaves + 1) * len(faces) // leaves):
            if _crosses(faces, row, x, y, z, p, q, r, end):
                along = _triangle_hit(faces, row, x, y, z, u, v, w)
                if 0 < along < end:
                    best, end = row, along
    return best, end


@inlined
def _triangle_hit(faces: np.ndarray, row: int, x: float, y: float, z: float, u: float, v: float, w: float) -> float:
    """Möller and Trumbore's test, from either side; negative for a miss."""
    x, y, z = x - faces[row, CORNER], y - faces[row, CORNER + 1], z - faces[row, CORNER + 2]
    ax, ay, az = faces[row, FIRST], faces[row, FIRST + 1], faces[row, FIRST + 2]
    bx, by, bz = faces[row, SECOND], faces[row, SECOND + 1], faces[row, SECOND + 2]
    px, py, pz = v * bz - w * by, w * bx - u * bz, u * by - v * bx
    qx, qy, qz = y * az - z * ay, z * ax - x * az, x * ay - y * ax
    scale = 1 / (ax * px + ay * py + az * pz)
    s, t = (x * px + y * py + z * pz) * scale, (u * qx + v * qy + w * qz) * scale
    return (bx * qx + by * qy + bz * qz) * scale if s >= 0 and t >= 0 and s + t <= 1 else -1.0


@kernel
def _offsets(mesh: Mesh, points: np.ndarray, reach: float) -> np.ndarray:
    found, stack = np.empty((len(points), 3)), np.empty(DEEPEST, np.int64)
    for i in range(len(points)):
        face, x, y, z = closest(mesh, points[i, 0], points[i, 1], points[i, 2], reach, np.int64(-1), stack)
        found[i, 0], found[i, 1], found[i, 2] = x if face >= 0 else reach, y, z
    return found


@kernel
def _blocked(mesh: Mesh, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
    found, stack = np.empty(len(origins), np.bool_), np.empty(DEEPEST, np.int64)
    for i in range(len(origins)):
        x, y, z = origins[i, 0], origins[i, 1], origins[i, 2]
        found[i] = first_hit(mesh, x, y, z, rays[i, 0], rays[i, 1], rays[i, 2], stack)[0] >= 0
    return found
