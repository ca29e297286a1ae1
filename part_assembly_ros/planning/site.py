"""A free place on the work surface."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.rigid import inverse, motion_of, moved
from ..preparation.scene import Scene
from ..preparation.work_surface import WorkSurface

SITE_GRID = 61  # candidate sites along each side of the search


def free_site(
    scene: Scene, surface: WorkSurface, radius: float, margin: float, height: float
) -> tuple[np.ndarray, bool]:
    """The pose on the surface, nearest to the parts, with nothing within `radius` + `margin` of it.

    Also says whether the footprint, of `radius`, is on the table as far as the cloud can tell.
    """
    surface_from_world = inverse(surface.pose)
    loose = moved(surface_from_world, np.vstack([part.sample(2000) for part in scene.parts]))[:, :2]
    background = moved(surface_from_world, scene.background)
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
