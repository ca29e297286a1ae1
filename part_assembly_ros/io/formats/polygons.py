"""Faces with any number of corners, as OBJ and PLY have them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import trimesh
from mapbox_earcut import triangulate_float64

from ...clouds import FARTHEST

MOST_CORNERS = 20_000  # of a face; ear clipping takes up to the square of this


@dataclass(frozen=True, eq=False)
class Triangulation:
    corners: np.ndarray  # (T, 3) rows in the list of all polygons' corners
    polygons: np.ndarray  # (T,) from which each triangle was cut, ascending


def triangulate(vertices: np.ndarray, indices: np.ndarray, counts: np.ndarray) -> Triangulation:
    """`indices` lists each polygon's vertices in turn, and `counts` how many each has. The winding is kept."""
    if len(indices) and not 0 <= indices.min() <= indices.max() < len(vertices):
        raise ValueError(f"a face refers to a vertex that is not among its {len(vertices):,}")
    if counts.max(initial=0) > MOST_CORNERS:
        raise ValueError(f"a face has {counts.max():,} corners; the limit is {MOST_CORNERS:,}")
    if not (np.abs(vertices) < FARTHEST).all(1)[indices].all():
        raise ValueError("a face has a coordinate that is not a finite number")
    starts, cuts = np.cumsum(counts) - counts, np.maximum(counts - 2, 0)
    polygons = np.repeat(np.arange(len(counts)), cuts)
    first, step = starts[polygons], ranks(cuts)
    corners = np.column_stack([first, first + step + 1, first + step + 2])
    if counts.max(initial=0) <= 3:
        return Triangulation(corners, polygons)

    # A fan is right unless one of its triangles faces against the polygon.
    a, b, c = vertices[indices[corners.T]]
    crosses, normals = np.cross(b - a, c - a), np.zeros((len(counts), 3))
    np.add.at(normals, polygons, crosses)
    concave = np.unique(polygons[np.vecdot(crosses, normals[polygons]) < 0])
    rings = [vertices[indices[starts[row] : starts[row] + counts[row]]] for row in concave]
    ears = [starts[row] + clip_ears(ring, normals[row]) for row, ring in zip(concave, rings)]
    fans = ~np.isin(polygons, concave)
    polygons = np.r_[polygons[fans], np.repeat(concave, [len(triangles) for triangles in ears])]
    order = np.argsort(polygons, kind="stable")
    return Triangulation(np.vstack([corners[fans], *ears])[order], polygons[order])


def ranks(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... within each of runs of these lengths."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def clip_ears(ring: np.ndarray, normal: np.ndarray) -> np.ndarray:
    ring = ring - ring[0]
    flat = np.ascontiguousarray(np.delete(ring, np.abs(normal).argmax(), axis=1))
    triangles = triangulate_float64(flat, np.array([len(ring)], np.uint32)).reshape(-1, 3).astype(int)
    a, b, c = ring[triangles.T]
    return triangles if np.cross(b - a, c - a).sum(0) @ normal >= 0 else triangles[:, ::-1]


def textured_mesh(
    vertices: np.ndarray, faces: np.ndarray, uv: np.ndarray, material: Mapping[str, Any]
) -> trimesh.Trimesh:
    """`uv` is (T, 3, 2), for each corner. trimesh has it for each vertex, so those on a seam are doubled."""
    distinct, rows = np.unique(np.column_stack([faces.ravel(), uv.reshape(-1, 2)]), axis=0, return_inverse=True)
    visual = trimesh.visual.TextureVisuals(distinct[:, 1:], trimesh.visual.material.SimpleMaterial(**material))
    return trimesh.Trimesh(vertices[distinct[:, 0].astype(int)], rows.reshape(-1, 3), visual=visual, process=False)
