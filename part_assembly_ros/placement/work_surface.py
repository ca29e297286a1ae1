"""The plane on which the assembly is built, and a free site on it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.rigid import carrying, inverse, motion_of, moved, rotation_between
from ..geometry.surface import Surface
from ..scene import Scene

PLANE_POINTS, PLANE_TRIES = 3000, 150
FEWEST_PLANE_POINTS = 50
FLATNESS = 0.01  # of the largest part's length: how far a point may be from a plane and still belong to it
LYING = 0.35  # of the largest part's length: the lowest points seen of parts that lie on a plane are this near to it
OBSTACLE_POINTS = 60_000
SITE_GRID = 61  # candidate sites along each side of the search


@dataclass(frozen=True, eq=False)
class WorkSurface:
    pose: np.ndarray  # (4, 4): the plane is its xy-plane, and z is up
    thickness: float = 0.0  # of the background points that show it; 0 where none do
    is_site: bool = False  # the user has chosen its origin as the place to build

    @property
    def normal(self) -> np.ndarray:
        return self.pose[:3, 2]

    def heights(self, points: np.ndarray) -> np.ndarray:
        return (points - self.pose[:3, 3]) @ self.normal


def work_surface(scene: Scene, z_is_up: bool) -> WorkSurface:
    """The plane of the background on which the parts lie; failing that, the level of their lowest point."""
    if found := _plane_under(scene, z_is_up):
        return found
    if not z_is_up:
        raise InputError(
            "no work surface: the cloud is in an optical frame, where z is not up, and shows no table under the parts. "
            "Keep the table's points as background, publish the camera's transform, or set site_frame"
        )
    return WorkSurface(motion_of(translation=np.array([0, 0, min(part.points[:, 2].min() for part in scene.parts)])))


def _plane_under(scene: Scene, z_is_up: bool) -> WorkSurface | None:
    if len(scene.background) < FEWEST_PLANE_POINTS:
        return None
    size = max(float(part.box.size[0]) for part in scene.parts) + 1e-9
    clouds = [part.sample(200) for part in scene.parts]
    points = Surface(scene.background).sample(10 * PLANE_POINTS)
    distances = cKDTree(np.vstack(clouds)).query(points)[0]
    points = points[distances <= max(size, np.sort(distances)[FEWEST_PLANE_POINTS - 1])][:PLANE_POINTS]
    a, b, c = points[np.random.default_rng(0).integers(len(points), size=(3, PLANE_TRIES))]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
    normals *= np.sign(((np.vstack(clouds).mean(0) - a) * normals).sum(1))[:, None]
    levels = (a * normals).sum(1)
    lowest = np.array([np.quantile(cloud @ normals.T - levels, 0.05, axis=0) for cloud in clouds])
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
        band = max(3.5 * float(((near - origin) @ normal).std()), 0.1 * FLATNESS * size)
    return WorkSurface(carrying(rotation_between(np.eye(3)[2], normal), np.zeros(3), origin), band)


def free_site(
    scene: Scene, surface: WorkSurface, radius: float, margin: float, height: float
) -> tuple[np.ndarray, bool]:
    """The pose on the surface, nearest to the parts, with nothing within `radius` + `margin` of it.

    Also says whether the footprint, of `radius`, is on the table as far as the cloud can tell.
    """
    surface_from_world = inverse(surface.pose)
    loose = moved(surface_from_world, np.vstack([part.sample(2000) for part in scene.parts]))[:, :2]
    background = moved(surface_from_world, Surface(scene.background).sample(OBSTACLE_POINTS))
    band = max(2 * surface.thickness, 0.01 * radius)
    obstacles = np.vstack([loose, background[(background[:, 2] > band) & (background[:, 2] < height + margin), :2]])
    middle, reach = (loose.min(0) + loose.max(0)) / 2, np.ptp(loose, axis=0) / 2 + 3 * (radius + margin)
    sites = middle + reach * np.stack(np.meshgrid(*[np.linspace(-1, 1, SITE_GRID)] * 2), -1).reshape(-1, 2)
    room = cKDTree(obstacles).query(sites, distance_upper_bound=radius + margin)[0]
    if np.isfinite(room).all():
        raise InputError(f"no room: the assembly needs a free circle of {2 * (radius + margin):.2f} m near the parts")
    sites = sites[~np.isfinite(room)]
    overhang = np.zeros(len(sites))
    if surface.thickness:
        table = cKDTree(background[np.abs(background[:, 2]) <= band, :2])
        mesh = 2 * np.median(table.query(table.data[:200], 8)[0][:, -1])
        angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
        feet = np.vstack([[0, 0], 0.8 * radius * np.column_stack([np.cos(angles), np.sin(angles)])])
        overhang = np.isinf(table.query(sites[:, None] + feet, distance_upper_bound=max(mesh, 0.1 * radius))[0]).mean(1)
    best = np.lexsort([np.linalg.norm(sites - middle, axis=1), overhang])[0]
    return surface.pose @ motion_of(translation=np.r_[sites[best], 0]), bool(overhang[best] < 0.3)
