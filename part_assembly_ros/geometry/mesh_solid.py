"""Inside and outside of a CAD mesh, and how deep points get into it as they move. Open3D casts the rays."""

from __future__ import annotations

import numpy as np

from .open3d import load_open3d
from .orientation import outward_faces, shared_edges
from .rigid import sphere
from .screw import Screw
from .triangles import area_vectors, sample_triangles

FACE_PROBES, EDGE_PROBES, CORNER_PROBES = 3000, 3000, 1500
CREASE = 0.94  # the cosine between two faces below which their edge is sharp: 20 degrees
INSET = 5e-6  # metres: probes lie this far under the surface, so that faces which slide flush do not cross
RAYS = sphere(61)
VOTERS = np.vstack([RAYS[[7, 26, 31]], -RAYS[[7, 26, 31]]])
STOPS_INSIDE = 6  # at which the depth is measured, on each stretch of a straight move between two faces
STOPS_ROTATING = 24  # for each point, on half a turn or more; they differ from point to point
GOLDEN = (5**0.5 - 1) / 2


class MeshSolid:
    """A mesh in metres, which need not be closed or consistently wound."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        self.vertices, self.faces = outward_faces(vertices, faces)
        triangles = self.vertices[self.faces]
        vectors = area_vectors(triangles)
        sizes = np.linalg.norm(vectors, axis=1)
        self.area, self.face_normals = float(sizes.sum()), vectors / sizes[:, None]
        self.low, self.high = triangles.min((0, 1)), triangles.max((0, 1))
        self.origin = (self.low + self.high) / 2  # Open3D works in single precision
        self.scene = load_open3d().t.geometry.RaycastingScene(nthreads=1)
        self.scene.add_triangles((self.vertices - self.origin).astype("f4"), self.faces.astype("u4"))
        self.samples, rows = sample_triangles(triangles, FACE_PROBES)  # spread by area
        self.normals = self.face_normals[rows]
        # Corners and edges are what collides first. The probes are in random order.
        probes = [self.samples - INSET * self.normals, self._corner_probes(), self._edge_probes()]
        self.probes = np.random.default_rng(0).permutation(np.vstack(probes))

    def near(self, points: np.ndarray, reach: float = 0.0) -> np.ndarray:
        """A mask of the points within `reach` of the mesh's bounds."""
        return ((points > self.low - reach) & (points < self.high + reach)).all(-1)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From the surface, on either side of it."""
        if not len(points):
            return np.empty(0)
        return self.scene.compute_distance((points - self.origin).astype("f4"), nthreads=1).numpy().astype(float)

    def closest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest points of the surface, and its normals there."""
        found = self.scene.compute_closest_points((points - self.origin).astype("f4"), nthreads=1)
        return found["points"].numpy() + self.origin, self.face_normals[found["primitive_ids"].numpy()]

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each ray goes, and the cosine between it and the normal that it meets: inf and 0 for a miss."""
        if not len(origins):
            return np.empty(0), np.empty(0)
        hits = self.scene.cast_rays(self._rays(origins, directions), nthreads=1)
        lengths = hits["t_hit"].numpy()
        rows = np.minimum(hits["primitive_ids"].numpy(), len(self.faces) - 1)
        return lengths, np.einsum("nk,nk->n", self.face_normals[rows], directions) * np.isfinite(lengths)

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Inside, rays meet the backs of faces. They vote, as one may leave by a hole or meet a buried face."""
        inside = self.near(points)
        inside[inside] = (self._votes(points[inside], VOTERS[::3])[1] > 0).any(1)  # this pair rules out most
        lengths, cosines = self._votes(points[inside], VOTERS)
        inside[inside] = (np.isinf(lengths).sum(1) <= 1) & ((cosines > 0).sum(1) >= 2)
        return inside

    def _votes(self, points: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`cast`, from each point along each ray."""
        lengths, cosines = self.cast(np.repeat(points, len(rays), 0), np.tile(rays, (len(points), 1)))
        return lengths.reshape(-1, len(rays)), cosines.reshape(-1, len(rays))

    def depths(self, points: np.ndarray) -> np.ndarray:
        """How far each point lies inside; 0 outside."""
        depths, inside = np.zeros(len(points)), self.contains(points)
        depths[inside] = self.distances(points[inside])
        return depths

    def is_penetrated(self, points: np.ndarray, move: Screw, depth: float) -> bool:
        """Whether any of the points gets deeper inside than `depth` as they make the move."""
        stops = self._stops_rotating(points, move) if move.angle else self._stops_sliding(points, move.shift, depth)
        stops = stops[self.near(stops, -depth)]
        stops = stops[self._faces_a_back(stops)]
        return bool(self.contains(stops[self.distances(stops) > depth]).any())

    def _faces_a_back(self, points: np.ndarray) -> np.ndarray:
        """A quick `contains`, by one ray each."""
        return self.cast(points, RAYS[np.arange(len(points)) % len(RAYS)])[1] > 0

    def _stops_sliding(self, points: np.ndarray, shift: np.ndarray, depth: float) -> np.ndarray:
        """A point can be inside only between two of the faces that it crosses, or from its start or to its end."""
        pace = np.where(np.abs(shift) > 1e-12, shift, 1e-12)
        one, two = (self.low - points) / pace, (self.high - points) / pace
        points = points[np.minimum(one, two).max(1).clip(0) < np.maximum(one, two).min(1).clip(max=1)]
        if not len(points):
            return points
        rays, started_inside = self._rays(points, np.broadcast_to(shift, points.shape)), self.near(points)
        started_inside[started_inside] = self._faces_a_back(points[started_inside])
        matters = started_inside | self.scene.test_occlusions(rays, tfar=1.0, nthreads=1).numpy()
        if not matters.any():
            return points[:0]
        points, each = points[matters], np.arange(matters.sum())
        hits = self.scene.list_intersections(rays[matters], nthreads=1)
        rows = np.r_[each, each, hits["ray_ids"].numpy()].astype(int)
        shares = np.r_[np.zeros(len(each)), np.ones(len(each)), hits["t_hit"].numpy().clip(max=1)]
        order = np.lexsort([shares, rows])
        rows, starts, spans = rows[order][:-1], shares[order][:-1], np.diff(shares[order])
        origins, stretches = points[rows] + np.outer(starts, shift), np.outer(spans, shift)
        kept = spans * np.linalg.norm(shift) > np.where(starts > 0, depth, 0)
        kept[kept] = self.near(middles := origins[kept] + stretches[kept] / 2) & self._faces_a_back(middles)
        stops = staggered(kept.sum(), STOPS_INSIDE)[..., None]
        return (origins[kept, None] + stops * stretches[kept, None]).reshape(-1, 3)

    def _stops_rotating(self, points: np.ndarray, move: Screw) -> np.ndarray:
        (radii, heights), (own_radii, own_heights) = move.cylindrical(points), move.cylindrical(self.vertices)
        in_reach = (radii < own_radii.max()) & (heights < own_heights.max())
        points = points[in_reach & (heights + move.advance > own_heights.min())]
        stops = int(np.clip(np.ceil(STOPS_ROTATING * abs(move.angle) / np.pi), 2, STOPS_ROTATING))
        return move.carry(points, staggered(len(points), stops)).reshape(-1, 3)

    def _rays(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.concatenate([origins - self.origin, directions], 1, dtype="f4")

    def _corner_probes(self) -> np.ndarray:
        normals = np.zeros_like(self.vertices)
        np.add.at(normals, self.faces, self.face_normals[:, None])
        rows = np.random.default_rng(0).permutation(np.unique(self.faces))[:CORNER_PROBES]
        return under(self.vertices[rows], normals[rows])

    def _edge_probes(self) -> np.ndarray:
        edges, pairs = shared_edges(self.faces)
        one, two = self.face_normals[pairs.T // 3]
        sharp = np.einsum("nk,nk->n", one, two) < CREASE
        if not sharp.any():
            return np.empty((0, 3))
        starts, ends = self.vertices[edges[pairs[sharp, 0]].T]
        lengths = np.linalg.norm(ends - starts, axis=1)
        along = (np.arange(EDGE_PROBES) + 0.5) / EDGE_PROBES * lengths.sum()
        rows = np.searchsorted(np.cumsum(lengths), along)
        left = ((np.cumsum(lengths)[rows] - along) / lengths[rows])[:, None]
        return under(left * starts[rows] + (1 - left) * ends[rows], (one + two)[sharp][rows])


def under(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return points - INSET * normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)


def staggered(rows: int, count: int) -> np.ndarray:
    """(rows, count) shares between 0 and 1, evenly spaced in each row, and each row in the gaps of the others."""
    return (np.arange(count) + (np.arange(1, rows + 1) * GOLDEN % 1)[:, None]) / count
