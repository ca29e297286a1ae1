"""One kind of CAD part, made ready to be looked for."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..geometry.box import smallest_box
from ..geometry.mesh import blocked, distances, mesh_of
from ..geometry.neighbours import nearest
from ..geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved, nearest_rotation
from ..geometry.surface import Surface
from ..geometry.triangles import area_vectors, areas, sample_triangles
from ..preparation.outliers import without_outliers

HULL_POINTS = 3000  # vertices that choose the box's axes; more only slow the hull down
LANDMARKS = 200  # of the surface, and as many of the vertices, which crowd round small features such as holes
EXACT = 5e-4  # of the part's size: surfaces closer than this are the same, but for tessellation and rounding
SPECK = 8  # spacings from the nearest of a sample of the surface: a vertex so far out is debris
NEARLY_SQUARE = np.cos(np.radians(1))
LIFT = 1e-5  # of the part's size: how far off the surface a ray starts, so as not to hit its own face
ESCAPES = np.array([[0, 0, 0], [1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * 0.5  # added to a normal


class Model:
    """Everything is in the frame of the part's box, in which bounding volumes are tight and symmetries are turns."""

    def __init__(self, triangles: np.ndarray, samples: int) -> None:
        """From (T, 3, 3) corners in any frame, the source frame."""
        triangles = one_sided(triangles)
        vertices = main_body(triangles)
        axes = squared_up(smallest_box(Surface(vertices).sample(HULL_POINTS)).axes, triangles)
        turned = vertices @ axes
        self.source_from_model = motion_of(axes, axes @ (turned.min(0) + turned.max(0)) / 2)
        self.sides = np.ptp(turned, axis=0)
        self.size = float(np.linalg.norm(self.sides))
        triangles = moved(inverse(self.source_from_model), triangles)
        self.mesh = mesh_of(triangles)

        points, rows = sample_triangles(triangles, samples)
        normals = area_vectors(triangles[rows]) / areas(triangles[rows])[:, None]
        front, back = self._in_the_open(points, normals), self._in_the_open(points, -normals)
        outer = front | back
        self.outside = Surface(points[outer], np.where(front[:, None], normals, -normals)[outer])  # in random order
        self.area = float(areas(triangles).sum() * outer.mean())
        corners = moved(inverse(self.source_from_model), Surface(vertices).sample(2 * LANDMARKS))
        self.landmarks = np.vstack([self.outside.points[:LANDMARKS], corners])

    def _in_the_open(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Whether a ray gets away from that side. This, not the winding, tells the outside of an exported mesh."""
        free = np.zeros(len(points), bool)
        for lean in ESCAPES:
            rest = np.flatnonzero(~free)
            rays = (normals[rest] + lean) * 10 * self.size
            free[rest] = ~blocked(self.mesh, points[rest] + normals[rest] * LIFT * self.size, rays)
        return free

    @cached_property
    def symmetries(self) -> np.ndarray:
        """(S, 4, 4) the quarter turns that leave the part as it was, the identity first."""
        return self.turns_onto(self)

    def turns_onto(self, other: Model) -> np.ndarray:
        """(S, 4, 4) the quarter turns that lay all of this part's surface on the other's."""
        tolerance = EXACT * self.size
        turns = motion_of(
            CUBE_ROTATIONS[(np.abs(np.abs(CUBE_ROTATIONS) @ self.sides - other.sides) < tolerance).all(1)]
        )
        return turns[distances(other.mesh, moved(turns, self.landmarks), 2 * tolerance).max(1) < tolerance]

    @cached_property
    def distinct_turns(self) -> np.ndarray:
        """(K, 3, 3) one of each set of quarter turns that differ only by a symmetry."""
        images = self.symmetries[:, None, :3, :3] @ CUBE_ROTATIONS
        numbers = np.einsum("skij,lij->skl", images, CUBE_ROTATIONS).argmax(2)
        return CUBE_ROTATIONS[np.unique(numbers.min(0))]


def squared_up(axes: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The axes turned onto the normals of the faces that are nearly square to them, so that symmetries are exact."""
    vectors = area_vectors(triangles)
    along = vectors @ axes
    square = np.abs(along) > NEARLY_SQUARE * areas(triangles)[:, None]
    return nearest_rotation(vectors.T @ (square * np.sign(along)) + 1e-6 * np.abs(along).sum() * axes)


def main_body(triangles: np.ndarray) -> np.ndarray:
    """The points that span a part's box, without the specks that a sighting of it would shed too."""
    body = without_outliers(Surface(sample_triangles(triangles, HULL_POINTS // 3)[0]))
    vertices = np.unique(triangles.reshape(-1, 3), axis=0)
    return np.vstack([vertices[nearest(body.tree, vertices, reach=SPECK * body.spacing)[1][:, 0] >= 0], body.points])


def one_sided(triangles: np.ndarray) -> np.ndarray:
    """Without slivers, and without the second copy of each double-sided face."""
    size = np.linalg.norm(np.ptp(triangles.reshape(-1, 3), axis=0))
    sizes = areas(triangles)
    triangles = triangles[sizes > 1e-9 * sizes.max()]
    corners = np.round((triangles - triangles[0, 0]) / size * 1e7).astype(np.int64)
    hashes = corners @ np.array([73856093, 19349663, 83492791])
    return triangles[np.sort(np.unique((hashes * (hashes >> 7)).sum(1), return_index=True)[1])]
