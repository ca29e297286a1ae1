"""The plane on which the assembly is built."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.rigid import carrying, motion_of, rotation_between
from ..geometry.surface import Surface

PLANE_POINTS, PLANE_TRIES = 3000, 150
FEWEST_PLANE_POINTS = 50
BAND = 3.5  # standard deviations
FLATNESS = 0.01  # of the largest part's length: how far a point may be from a plane and still belong to it
LYING = 0.35  # of the largest part's length: the lowest points seen of parts that lie on a plane are this near to it


@dataclass(frozen=True, eq=False)
class WorkSurface:
    pose: np.ndarray  # (4, 4): the plane is its xy-plane, and z is up
    thickness: float = 0.0  # of the background points that show it; 0 where none do
    is_site: bool = False  # the user has chosen its origin as the place to build

    @property
    def normal(self) -> np.ndarray:
        return self.pose[:3, 2]

    @property
    def noise(self) -> float:
        """The standard deviation of the points that show it."""
        return self.thickness / BAND

    def heights(self, points: np.ndarray) -> np.ndarray:
        return (points - self.pose[:3, 3]) @ self.normal


def bulk(points: np.ndarray) -> tuple[np.ndarray, float]:
    """A cloud's middle and about its length, which stray points do not sway."""
    middle = np.median(points, 0)
    return middle, 3 * float(np.quantile(np.linalg.norm(points - middle, axis=1), 0.7))


def lowest_level(parts: Sequence[Surface], z_is_up: bool) -> WorkSurface:
    """For a cloud that shows no table."""
    if not z_is_up:
        raise InputError(
            "no work surface: the cloud is in an optical frame, where z is not up, and shows no table under the parts. "
            "Keep the table's points as background, publish the camera's transform, or set site_frame"
        )
    return WorkSurface(motion_of(translation=np.array([0, 0, min(part.points[:, 2].min() for part in parts)])))


def plane_under(parts: Sequence[Surface], background: np.ndarray, z_is_up: bool) -> WorkSurface | None:
    """The plane of the background on which the parts lie."""
    if len(background) < FEWEST_PLANE_POINTS:
        return None
    clouds = [part.sample(200) for part in parts]
    size = max(bulk(cloud)[1] for cloud in clouds) + 1e-9
    points = background[: 3 * PLANE_POINTS]
    distances = cKDTree(np.vstack([cloud[:40] for cloud in clouds])).query(points)[0]
    points = points[distances <= max(size, np.sort(distances)[FEWEST_PLANE_POINTS - 1])][:PLANE_POINTS]
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, PLANE_TRIES))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
    normals *= np.sign(((np.vstack(clouds).mean(0) - a) * normals).sum(1))[:, None]
    levels = (a * normals).sum(1)
    lowest = np.array([np.sort(cloud @ normals.T, 0)[len(cloud) // 5] - levels for cloud in clouds])
    bears = (lowest.min(0) > -3 * FLATNESS * size) & (np.median(lowest, 0) < LYING * size) & normals.any(1)
    votes = (np.abs(points @ normals.T - levels) < FLATNESS * size).sum(0) * bears
    if (
        z_is_up and (votes * (normals[:, 2] > 0.7)).max() >= FEWEST_PLANE_POINTS
    ):  # a bench, rather than the wall behind it
        votes = votes * (normals[:, 2] > 0.7)
    if votes.max() < max(FEWEST_PLANE_POINTS, 0.1 * len(points)):
        return None
    origin, normal, band = a[votes.argmax()], normals[votes.argmax()], FLATNESS * size
    for _ in range(3):
        heights = (points - origin) @ normal
        near = points[np.abs(heights) <= band]
        origin, fitted = near.mean(0), np.linalg.eigh(np.cov(near.T))[1][:, 0]
        normal = fitted * np.sign(fitted @ normal)
        band = max(BAND * float(((near - origin) @ normal).std()), 0.1 * FLATNESS * size)
    return WorkSurface(carrying(rotation_between(np.eye(3)[2], normal), np.zeros(3), origin), band)
