"""Parts tipped out on a table at z = 0, and what a depth camera and a segmenter make of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ..geometry.open3d import load_open3d
from ..geometry.rigid import carrying, motion_of, moved, rotation_between, yaw

GAP = 0.015  # metres between parts on the table
NEAREST = 0.3  # metres: a depth camera sees nothing closer
FILL = 0.85  # of the image that the parts may span


@dataclass(frozen=True)
class Flaws:
    """Of the depth, and of the masks."""

    noise: float = 0.0003  # metres at a range of half a metre; it grows with the square of the range
    correlation: float = 2.5  # pixels over which half of its variance is shared
    blur: float = 0.5  # pixels, which leaves flying pixels along every edge
    steepest: float = 75.0  # degrees: a face that is seen more obliquely gives no depth
    holes: float = 0.02  # share of the image, in patches, that gives none either
    loose: int = 1  # pixels by which masks reach over their parts
    split: float = 0.0  # the chance of a mask to come in two pieces
    bleeding: float = 0.0  # the chance of a mask to take in a patch of something in the distance


USUAL = Flaws()


class Frame(NamedTuple):
    """The first three arguments of `assemble`. Mesh i has the label i + 1, and 100 more for a second piece."""

    clouds: dict[int, np.ndarray]
    background: np.ndarray
    viewpoint: np.ndarray


@dataclass(frozen=True, eq=False)
class DepthCamera:
    pose: np.ndarray  # (4, 4) of the optical frame: z ahead, y down
    width: int = 1280
    height: int = 720
    focal: float = 900.0

    @classmethod
    def framing(cls, points: np.ndarray, tilt: float = 25, heading: float = 0, width: int = 1280) -> "DepthCamera":
        """As close as shows all the points. `tilt` from the vertical and `heading` are in degrees."""
        rotation = Rotation.from_euler("xz", [180 + tilt, heading], degrees=True).as_matrix()
        middle, height, focal = (points.min(0) + points.max(0)) / 2, width * 9 // 16, width * 900 / 1280
        local = (points - middle) @ rotation
        needed = np.abs(local[:, :2]) * 2 * focal / (FILL * np.array([width, height])) - local[:, 2:]
        distance = max(needed.max(), NEAREST - local[:, 2].min())
        return cls(motion_of(rotation, middle - distance * rotation[:, 2]), width, height, focal)

    @cached_property
    def rays(self) -> np.ndarray:
        """(height, width, 3) in the world, each as long as makes a depth of 1."""
        v, u = np.indices((self.height, self.width)) - np.reshape([self.height - 1, self.width - 1], (2, 1, 1)) / 2
        return np.dstack([u / self.focal, v / self.focal, np.ones_like(u)]) @ self.pose[:3, :3].T

    def cast(self, meshes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At (T, 3, 3) triangles in the world. For each pixel: the depth, the normal, and 1 + the mesh or 0."""
        scene = load_open3d().t.geometry.RaycastingScene(nthreads=1)
        for triangles in [np.array([[[-50.0, -50, 0], [50, -50, 0], [0, 80, 0]]]), *meshes]:
            corners = triangles.reshape(-1, 3).astype(np.float32)
            scene.add_triangles(corners, np.arange(len(corners), dtype=np.uint32).reshape(-1, 3))
        hits = scene.cast_rays(np.dstack(np.broadcast_arrays(self.pose[:3, 3], self.rays)).astype(np.float32))
        depth, normals, labels = (hits[name].numpy() for name in ("t_hit", "primitive_normals", "geometry_ids"))
        return depth.astype(float), normals, labels.astype(int)

    def depth(
        self, meshes: Sequence[np.ndarray], rng: np.random.Generator, flaws: Flaws = USUAL
    ) -> tuple[np.ndarray, np.ndarray]:
        """The image, with NaN where there is no depth, and the true labels."""
        depth, normals, labels = self.cast(meshes)
        cosines = np.abs(np.einsum("hwi,hwi->hw", normals, self.rays)) / np.linalg.norm(self.rays, axis=2)

        def waves(pixels: float) -> np.ndarray:
            field = ndimage.gaussian_filter(rng.standard_normal(labels.shape, np.float32), pixels)
            return field / field.std()

        depth = ndimage.gaussian_filter(depth, flaws.blur)
        depth += flaws.noise * (depth / 0.5) ** 2 * (waves(flaws.correlation) + waves(0)) / np.sqrt(2)
        gaps = waves(3)
        valid = (cosines > np.cos(np.radians(flaws.steepest))) & (gaps >= np.quantile(gaps[::8, ::8], flaws.holes))
        return np.where(valid, depth, np.nan), labels

    def capture(self, meshes: Sequence[np.ndarray], rng: np.random.Generator, flaws: Flaws = USUAL) -> Frame:
        depth, labels = self.depth(meshes, rng, flaws)
        valid, eye = ~np.isnan(depth), self.pose[:3, 3]
        labels, points = segmented(labels, flaws, rng)[valid], eye + depth[valid, None] * self.rays[valid]
        clouds = {label: points[labels == label] for label in np.unique(labels[labels > 0]).tolist()}
        return Frame(clouds, points[labels == 0], eye)


def segmented(labels: np.ndarray, flaws: Flaws, rng: np.random.Generator) -> np.ndarray:
    """The true labels as a segmenter would paint them."""
    labels = np.where(labels == 0, ndimage.maximum_filter(labels, 2 * flaws.loose + 1), labels)
    for label in np.unique(labels[labels > 0]):
        rows, columns = np.nonzero(labels == label)
        if rng.random() < flaws.bleeding:
            row, column = rng.integers(labels.shape)
            patch = labels[row : row + int(0.2 * len(rows) ** 0.5), column : column + int(0.2 * len(rows) ** 0.5)]
            patch[patch == 0] = label
        if rng.random() < flaws.split:
            along = np.c_[rows, columns] @ rng.normal(size=2)
            beyond = along > np.quantile(along, rng.uniform(0.55, 0.8))
            labels[rows[beyond], columns[beyond]] += 100
    return labels


def tipped_out(meshes: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """For each mesh, a motion that rests it on the table on a side that is stable, apart from the others."""
    motions, circles = [], np.empty((0, 3))
    for triangles in meshes:
        hull = ConvexHull(triangles.reshape(-1, 3))
        points, normals = hull.points[hull.vertices], hull.equations[:, :3]
        heights = -hull.equations @ np.r_[centre := hull.points[hull.simplices].mean((0, 1)), 1]
        some = np.argsort(heights)[:: 1 + len(heights) // 300]
        feet = centre + heights[some, None] * normals[some]
        stable = some[(feet @ normals.T + hull.equations[:, 3]).max(1) < 1e-6 * np.ptp(points)]
        side = rng.choice(stable, p=heights[stable] ** -2.0 / (heights[stable] ** -2.0).sum())
        rotation = yaw(rng.uniform(0, 2 * np.pi)) @ rotation_between(normals[side], -np.eye(3)[2])
        radius = np.linalg.norm(moved(carrying(rotation, centre, np.zeros(3)), points)[:, :2], axis=1).max() + GAP / 2
        spots = np.geomspace(0.01, 10, 2000)[:, None] * rng.uniform(-1, 1, (2000, 2))
        spot = spots[(np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) > circles[:, 2] + radius).all(1).argmax()]
        circles = np.vstack([circles, [*spot, radius]])
        motions.append(carrying(rotation, centre, np.r_[spot, heights[side]]))
    return motions
