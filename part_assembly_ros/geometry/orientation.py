"""Which side of each triangle is outside, for CAD exports that are open, double-sided or wound either way."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .open3d import load_open3d
from .triangles import area_vectors, areas, sample_triangles

WELD = 1e-6  # of the mesh's size: corners that are this near are one
RAYS, RAYS_A_PATCH = 3000, 24


def outward_faces(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Welded vertices, and each face once, wound anticlockwise as seen from outside.

    Faces that share edges are wound alike, and the outside of such a patch is the side from which more rays escape.
    """
    size = float(np.linalg.norm(np.ptp(vertices, axis=0)))
    cells = np.round((vertices - vertices.min(0)) / (WELD * size)).astype(np.int64)
    _, first, rows = np.unique(cells @ [1, 2**21, 2**42], return_index=True, return_inverse=True)
    vertices, faces = vertices[first], rows[faces]
    faces = faces[(faces != np.roll(faces, 1, 1)).all(1) & (areas(vertices[faces]) > 0)]
    faces = faces[np.sort(np.unique(np.sort(faces, 1), axis=0, return_index=True)[1])]
    sides = _sides(faces)
    sky = _open_sky(vertices, faces, sides, size)
    inverted = sky[sides[:, 1]] > sky[sides[:, 0]]
    return vertices, np.where(inverted[:, None], faces[:, ::-1], faces)


def shared_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(3 F, 2) edges, three to a face in turn, and (E, 2) rows of those that exactly two faces share."""
    edges = np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2)
    names = edges.min(1) * (edges.max() + 1) + edges.max(1)
    order = np.argsort(names, kind="stable")
    _, starts, counts = np.unique(names[order], return_index=True, return_counts=True)
    return edges, order[starts[counts == 2, None] + np.arange(2)]


def _sides(faces: np.ndarray) -> np.ndarray:
    """(F, 2) for the front and the back of each face: the number of the side of the patch that it belongs to."""
    edges, pairs = shared_edges(faces)
    one, two = 2 * (pairs.T // 3)
    opposed = edges[pairs[:, 0], 0] == edges[pairs[:, 1], 0]  # faces that are wound alike run along it both ways
    links = np.r_[one, one + 1], np.r_[two + opposed, two + ~opposed]
    graph = coo_array((np.ones(len(links[0])), links), shape=(2 * len(faces),) * 2)
    return connected_components(graph, directed=False)[1].reshape(-1, 2)


def _open_sky(vertices: np.ndarray, faces: np.ndarray, sides: np.ndarray, size: float) -> np.ndarray:
    """For each side of each patch, how many rays from it hit nothing."""
    centred = vertices - vertices.mean(0)
    scene = load_open3d().t.geometry.RaycastingScene(nthreads=1)
    scene.add_triangles(centred.astype("f4"), faces.astype("u4"))
    triangles, rng = centred[faces], np.random.default_rng(0)
    by_size = np.argsort(-areas(triangles))
    largest = by_size[np.unique(sides[by_size].min(1), return_index=True)[1]]
    rows = np.r_[sample_triangles(triangles, RAYS)[1], np.repeat(largest, RAYS_A_PATCH)]
    origins = np.einsum("nk,nkj->nj", rng.dirichlet(np.ones(3), len(rows)), triangles[rows])
    normals, spread = area_vectors(triangles[rows]), rng.normal(size=origins.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    rays = normals + 0.95 * spread / np.linalg.norm(spread, axis=1, keepdims=True)
    sky = np.zeros(sides.max() + 1)
    for side, sign in enumerate((1, -1)):
        cast = np.c_[origins + sign * 10 * WELD * size * normals, sign * rays].astype("f4")
        np.add.at(sky, sides[rows, side], ~scene.test_occlusions(cast, nthreads=1).numpy())
    return sky
