"""One kind of part, made ready to be looked for. What takes time is worked out when it is first asked for."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..geometry.box import Box, smallest_box
from ..geometry.mesh import Mesh, blocked, distances, mesh_of, triangles_of
from ..geometry.neighbours import nearest
from ..geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved, nearest_rotation, sphere
from ..geometry.surface import Surface
from ..geometry.triangles import area_vectors, areas, sample_triangles
from ..preparation.outliers import without_outliers
from .distance import DistanceIndex
from .global_search import Field

LEAST_TOLERANCE, TOLERANCE_SHARE = 0.0015, 0.01  # metres, and of the part's diagonal
FORM_ERROR = 0.07  # of the tolerance: how far a real part strays from its drawing, and a mesh from a curve
SAMPLES = 1500, 10_000  # the fewest and the most; between the two, they lie a tolerance apart
HULL_POINTS = 3000  # vertices that choose the box's axes; more only slow the hull down
LANDMARKS = 1000  # spread by area, and as many by triangle, since those crowd round small features such as holes
MOST_VERTICES = 10_000  # that follow those: the farthest point of a feature is a corner
EXACT = 5e-4  # of the part's size: surfaces closer than this are the same, but for tessellation and rounding
SPECK = 8  # spacings from the nearest of a sample of the surface: a vertex so far out is debris
NEARLY_SQUARE = np.cos(np.radians(1))
LIFT = 1e-5  # of the part's size: how far off the surface a ray starts, so as not to hit its own face
LEANS = np.array([[0, 0, 0], [1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * 0.5  # added to a normal
VIEW_DIRECTIONS, VIEW_SAMPLES = sphere(72), 200
COARSE_CELL = 1 / 40  # of the part's size
SCAN_TRIANGLES, COPLANAR = 2000, 0.02  # the least number, and the greatest share of the area, in a scanned mesh
SCAN_ERROR = 0.03  # of the size: the dents and seams of one scan, which other copies of the part do not have
SURFEL = 1.7  # spacings from a scanned point to the corners of the triangle that stands for it


class Model:
    """Everything is in the frame of the part's box, where bounding volumes are tight and symmetries are rotations."""

    spacing = 0.0  # of the points that it was made from, if it has no drawing

    def __init__(self, triangles: np.ndarray, tolerance: float = 0.0, samples: int = 0) -> None:
        """From (T, 3, 3) corners in any frame, the source frame. Arguments that are 0 follow from the size."""
        triangles = one_sided(triangles)
        vertices = main_body(triangles)
        axes = squared_up(smallest_box(Surface(vertices).sample(HULL_POINTS)).axes, triangles)
        local = vertices @ axes
        self.source_from_model = motion_of(axes, axes @ (local.min(0) + local.max(0)) / 2)
        self.sides = np.ptp(local, axis=0)
        self.mesh: Mesh = mesh_of(moved(inverse(self.source_from_model), triangles))
        self.is_strict = bool(tolerance)  # the user has asked for this tolerance, whatever a cloud can show
        self.tolerance = tolerance or max(LEAST_TOLERANCE, TOLERANCE_SHARE * self.size)
        self.form_error = FORM_ERROR * min(self.tolerance, max(LEAST_TOLERANCE, TOLERANCE_SHARE * self.size))
        self.scan_error = SCAN_ERROR * self.size * is_scan(triangles)
        self.mesh_area = float(areas(triangles).sum())
        self.samples = samples or int(np.clip(self.mesh_area / self.tolerance**2, *SAMPLES))

    @cached_property
    def size(self) -> float:
        return float(np.linalg.norm(self.sides))

    @property
    def resolution(self) -> float:
        """Two poses whose surfaces are nearer than this are one place."""
        return max(self.tolerance, self.scan_error)

    @property
    def area(self) -> float:
        """Of the surface that can be seen from somewhere."""
        return self.mesh_area * len(self.outside) / self.samples

    @cached_property
    def outside(self) -> Surface:
        """Samples of that surface in random order, with outward normals."""
        triangles = triangles_of(self.mesh)
        points, faces = sample_triangles(triangles, self.samples)
        surface = self._exposed(points, triangles[faces])
        surface.box = Box(np.eye(4), self.sides)
        return surface

    def posed(self, world_from_model: np.ndarray, count: int) -> Surface:
        """So many of those samples, with the part's box."""
        points, normals = self.outside.points[:count], self.outside.normals[:count]
        surface = Surface(moved(world_from_model, points), normals @ world_from_model[:3, :3].T)
        surface.box = self.outside.box.moved(world_from_model)
        return surface

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Points of the surface by which two poses are compared. The first few are a fair sample.

        Faces that no ray reaches count too: they may be the flanks of a thread, deep in a bore.
        """
        rng, triangles = np.random.default_rng(0), triangles_of(self.mesh)
        some = triangles[np.resize(rng.permutation(len(triangles)), LANDMARKS)]
        on_features = np.einsum("nk,nkj->nj", rng.dirichlet([0.5] * 3, LANDMARKS), some)
        vertices = triangles.reshape(-1, 3)[np.unique(corner_hashes(triangles), return_index=True)[1]]
        fair = rng.permutation(np.vstack([sample_triangles(triangles, LANDMARKS)[0], on_features]))
        return np.vstack([fair, rng.permutation(vertices)[:MOST_VERTICES]])

    def _exposed(self, points: np.ndarray, triangles: np.ndarray) -> Surface:
        """The points from which a ray gets away. That, not the winding, tells the outside of an exported mesh."""
        normals = area_vectors(triangles) / areas(triangles)[:, None]
        normals[::2] *= -1  # a sheet without thickness is seen from both sides
        sides = np.zeros(len(points))
        # Out of a deep bore, only a ray along one of the part's axes escapes.
        for lean, share in [
            *((lean, 1) for lean in LEANS),
            *((axis, 0) for axis in np.vstack([np.eye(3), -np.eye(3)])),
        ]:
            for side in 1, -1:
                rest = np.flatnonzero(sides == 0)
                origins, rays = (
                    points[rest] + side * normals[rest] * LIFT * self.size,
                    side * share * normals[rest] + lean,
                )
                sides[rest[~blocked(self.mesh, origins, 10 * self.size * rays)]] = side
        return Surface(points[sides != 0], (sides[:, None] * normals)[sides != 0])

    @cached_property
    def field(self) -> Field:
        return Field(self.outside)

    @cached_property
    def coarse_field(self) -> Field:
        """With a band wide enough for initial poses that are ten degrees off."""
        sparse = Surface(self.outside.points[: SAMPLES[0]], self.outside.normals[: SAMPLES[0]])
        sparse.box = self.outside.box
        return Field(sparse, COARSE_CELL)

    @cached_property
    def distance_index(self) -> DistanceIndex:
        return DistanceIndex.of(self.mesh, self.field, 0.4 * self.tolerance)

    @cached_property
    def view_centroids(self) -> np.ndarray:
        """(V, 3) the middle of what a distant camera sees from each of VIEW_DIRECTIONS."""
        points, normals = self.outside.points[:VIEW_SAMPLES], self.outside.normals[:VIEW_SAMPLES]
        weights = (VIEW_DIRECTIONS @ normals.T).clip(min=0)
        view, row = np.nonzero(weights)
        rays = self.size * VIEW_DIRECTIONS[view]
        weights[view, row] *= ~blocked(self.mesh, points[row] + LIFT * rays, rays)
        return weights @ points / (weights.sum(1, keepdims=True) + 1e-9)

    @cached_property
    def symmetries(self) -> np.ndarray:
        """(S, 4, 4) the rotations of a cube that leave the part as it was, the identity first."""
        return self.rotations_onto(self)

    def rotations_onto(self, other: Model) -> np.ndarray:
        """(S, 4, 4) the rotations of a cube that lay all of this part's surface on the other's."""
        limit = EXACT * self.size
        rotations = motion_of(
            CUBE_ROTATIONS[(np.abs(np.abs(CUBE_ROTATIONS) @ self.sides - other.sides) < limit).all(1)]
        )
        for count in 50, 2 * LANDMARKS:
            rotations = rotations[
                distances(other.mesh, moved(rotations, self.landmarks[:count]), 2 * limit).max(1) < limit
            ]
        return rotations

    @cached_property
    def distinct_rotations(self) -> np.ndarray:
        """(K, 3, 3) one of each set of the cube's rotations that differ only by a symmetry."""
        images = self.symmetries[:, None, :3, :3] @ CUBE_ROTATIONS
        numbers = np.einsum("skij,lij->skl", images, CUBE_ROTATIONS).argmax(2)
        return CUBE_ROTATIONS[np.unique(numbers.min(0))]


class ScannedModel(Model):
    """A part that has no drawing: each point of a scan of it stands for a small triangle."""

    def __init__(self, scan: Surface, noise: float, tolerance: float) -> None:
        """The scan's points are in random order."""
        self.source_from_model, self.sides = scan.box.pose, scan.box.size
        self.outside = Surface(scan.box.local(scan.points), scan.normals @ scan.box.axes)
        self.outside.box = Box(np.eye(4), self.sides)
        normals, radius = self.outside.normals, SURFEL * max(scan.spacing, 1e-9)
        across = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
        across /= np.linalg.norm(across, axis=1, keepdims=True)
        angles = np.arange(3)[:, None] * 2 * np.pi / 3
        spokes = np.cos(angles) * across[:, None] + np.sin(angles) * np.cross(normals, across)[:, None]
        surfels = self.outside.points[:, None] + radius * spokes
        clipped = surfels.clip(-self.sides / 2, self.sides / 2)  # so that none juts out over an edge
        self.mesh = mesh_of(np.where((areas(clipped) > 1e-6 * radius**2)[:, None, None], clipped, surfels))
        self.form_error = float(np.hypot(noise, 0.12 * radius))
        self.tolerance = self.scan_error = max(tolerance, 3 * self.form_error)
        self.is_strict, self.spacing = False, scan.spacing
        self.mesh_area, self.samples = len(scan) * scan.spacing**2, len(scan)
        self.landmarks, self.symmetries = self.outside.points[:LANDMARKS], np.eye(4)[None]


def is_scan(triangles: np.ndarray) -> bool:
    """Whether a mesh was scanned and not drawn: it has many triangles, and hardly two of them lie in one plane."""
    vectors, sizes = area_vectors(triangles), areas(triangles)
    planes = np.round(np.abs(vectors @ [0.48, 0.6, 0.64]) / sizes, 6) + 1j * np.round(np.abs(vectors[:, 0]) / sizes, 6)
    _, plane, counts = np.unique(planes, return_inverse=True, return_counts=True)
    return len(triangles) > SCAN_TRIANGLES and np.average(counts[plane] > 1, weights=sizes) < COPLANAR


def corner_hashes(triangles: np.ndarray) -> np.ndarray:
    """(T, 3) the same number for the same place."""
    size = np.linalg.norm(np.ptp(triangles.reshape(-1, 3), axis=0))
    return np.round((triangles - triangles[0, 0]) / size * 1e6).astype(np.int64) @ np.array([1, 2**21, 2**42])


def squared_up(axes: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The axes turned onto the normals of the faces that are nearly square to them, so that symmetries are exact."""
    vectors = area_vectors(triangles)
    along = vectors @ axes
    square = np.abs(along) > NEARLY_SQUARE * areas(triangles)[:, None]
    return nearest_rotation(vectors.T @ (square * np.sign(along)) + 1e-6 * np.abs(along).sum() * axes)


def main_body(triangles: np.ndarray) -> np.ndarray:
    """The points that span a part's box, without the specks that an observation of it would shed too."""
    body = without_outliers(Surface(sample_triangles(triangles, HULL_POINTS // 3)[0]))
    vertices = np.unique(triangles.reshape(-1, 3), axis=0)
    return np.vstack([vertices[nearest(body.tree, vertices, reach=SPECK * body.spacing)[1][:, 0] >= 0], body.points])


def one_sided(triangles: np.ndarray) -> np.ndarray:
    """Without slivers, and without the second copy of each double-sided face."""
    sizes = areas(triangles)
    triangles = triangles[sizes > 1e-9 * sizes.max()]
    return triangles[np.sort(np.unique(np.sort(corner_hashes(triangles)), return_index=True, axis=0)[1])]
