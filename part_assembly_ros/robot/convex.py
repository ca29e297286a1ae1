"""A solid as convex pieces, which are all that MuJoCo collides. A hole with little play must keep its size."""

from __future__ import annotations

import numpy as np
import trimesh
from manifold3d import Manifold, Mesh64
from scipy.spatial import ConvexHull

from ..errors import InputError

BULGE = 0.05  # millimetres by which a piece may stand out of the solid
SLIVER = 1e-3  # cubic millimetres, or millimetres of thickness: too little to keep
MOST_PIECES = 3000


def convex_pieces(mesh: trimesh.Trimesh, name: str) -> list[np.ndarray]:
    """The corners of each, in metres. A piece is cut along the face that lies deepest in its hull, until none does."""
    mesh = trimesh.Trimesh(mesh.vertices, mesh.faces)
    solid = Manifold(Mesh64(1000 * np.array(mesh.vertices), np.array(mesh.faces, np.uint64)))
    if solid.is_empty():
        raise InputError(f"the mesh of {name!r} is not watertight, so it cannot be simulated")
    pieces, left = list[np.ndarray](), solid.simplify(BULGE / 2).decompose()
    while left:
        if len(pieces) + len(left) > MOST_PIECES:
            raise InputError(f"{name!r} has over {MOST_PIECES} convex pieces, too many to simulate")
        if (volume := (piece := left.pop()).volume()) < SLIVER or volume < SLIVER * piece.surface_area():
            continue
        surface = piece.to_mesh64()
        hull = ConvexHull(np.array(surface.vert_properties), qhull_options="QJ")
        a, b, c = hull.points[np.array(surface.tri_verts, int).T]
        normals, middles = np.cross(b - a, c - a), (a + b + c) / 3
        areas = np.linalg.norm(normals, axis=1)
        depths = -(middles @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1) * (areas > SLIVER)
        if depths.max() <= BULGE:
            pieces.append(hull.points[hull.vertices] / 1000)
            continue
        row = depths.argmax()
        normal = normals[row] / areas[row]
        for half in piece.split_by_plane(normal, normal @ middles[row] + SLIVER / 10):
            left += half.simplify(SLIVER).decompose()
    return pieces
