"""A free place on the work surface."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.rigid import inverse, motion_of, moved
from ..preparation.scene import Scene
from .reach import Reach

SITE_GRID = 61  # candidate sites along each side of the search
FOOT = 0.2  # of its reach: nearer than this stands the arm itself


def free_site(
    scene: Scene, radius: float, margin: float, height: float, finger_room: float, reach: Reach, waypoints: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The pose on the surface, nearest to the parts, with nothing within `radius` + `margin` of it.

    The (N, 3) `waypoints`, in the site's frame, are then within reach. If it can be had, `finger_room` is free too.
    Also says whether the footprint, of `radius`, is on the table as far as the cloud can tell.
    """
    surface = scene.surface
    surface_from_world = inverse(surface.pose)
    loose = moved(surface_from_world, np.vstack([part.sample(2000) for part in scene.parts]))[:, :2]
    background = moved(surface_from_world, scene.background)
    band = max(2 * surface.thickness, 0.01 * radius)
    obstacles = np.vstack([loose, background[(background[:, 2] > band) & (background[:, 2] < height + margin), :2]])
    middle, free = (loose.min(0) + loose.max(0)) / 2, radius + margin
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, SITE_GRID)] * 2), -1).reshape(-1, 2)
    sites, where = middle + (np.ptp(loose, axis=0) / 2 + 3 * free + finger_room) * grid, "near the parts"
    if np.isfinite(reach.radius):
        reach = Reach(moved(surface_from_world, reach.centre[None])[0], reach.radius)
        sites, where = np.vstack([sites, reach.centre[:2] + reach.radius * grid]), f"within reach ({reach.radius:g} m)"
        sites = sites[np.linalg.norm(sites - reach.centre[:2], axis=1) > free + FOOT * reach.radius]
        for waypoint in np.vstack([np.zeros(3), waypoints]):
            sites = sites[reach.includes(np.c_[sites, np.zeros(len(sites))] + waypoint)]
    room = cKDTree(obstacles).query(sites, distance_upper_bound=free + finger_room)[0]
    if not (room >= free).any():
        raise InputError(f"no room: the assembly needs a free circle of {2 * free:.2f} m {where}")
    sites, cramped = sites[room >= free], np.isfinite(room[room >= free])
    overhang = np.zeros(len(sites))
    if surface.thickness:
        table = cKDTree(background[np.abs(background[:, 2]) <= band, :2])
        mesh = 2 * np.median(table.query(table.data[:200], 8)[0][:, -1])
        angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
        feet = np.vstack([[0, 0], 0.8 * radius * np.column_stack([np.cos(angles), np.sin(angles)])])
        overhang = np.isinf(table.query(sites[:, None] + feet, distance_upper_bound=max(mesh, 0.1 * radius))[0]).mean(1)
    best = np.lexsort([np.linalg.norm(sites - middle, axis=1), cramped, overhang])[0]
    return surface.pose @ motion_of(translation=np.r_[sites[best], 0]), bool(overhang[best] < 0.3)
