"""Whether clouds are one camera's view, or scans from all sides."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..geometry.neighbours import nearest, tree_of
from ..geometry.rigid import sphere
from ..geometry.surface import Surface

PARTS, POINTS, RAYS = 8, 1500, 128  # that are looked at: parts, points of each, and rays through it
ONE_VIEW = 0.12  # the layered share from the viewpoint, under which a camera stood there
ONE_LAYER = 0.3  # the least share from any side: sheets have under 0.2, and scans from all sides over 0.4
OUTSIDE = 0.7  # of a part's length: the least distance from its middle to a camera


class View(Enum):
    CAMERA = auto()  # one depth image, taken from the viewpoint
    SHEETS = auto()  # single layers: open patches, or views from a camera whose place is not known
    ALL_ROUND = auto()  # scans from all sides, or from most


def rays_to(points: np.ndarray, viewpoint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit directions, and ranges."""
    rays = points - viewpoint
    ranges = np.sqrt((rays * rays) @ np.ones(3)) + 1e-300
    return rays / ranges[..., None], ranges


class Rays(NamedTuple):
    """A sample of each of several clouds, as seen from a viewpoint."""

    directions: Surface
    ranges: np.ndarray
    spacings: np.ndarray  # the angle between neighbouring rays of each one's cloud
    clouds: np.ndarray  # which cloud each is of

    @classmethod
    def of(cls, clouds: Sequence[Surface], viewpoint: np.ndarray) -> Rays:
        directions, ranges = zip(*(rays_to(cloud.sample(POINTS), viewpoint) for cloud in clouds), strict=True)
        owners = np.repeat(np.arange(len(clouds)), list(map(len, ranges)))
        spacings = np.array([Surface(some).spacing if len(some) else 0.0 for some in directions])
        return cls(Surface(np.vstack(directions)), np.concatenate(ranges), spacings[owners], owners)


def layered_share(points: np.ndarray, viewpoint: np.ndarray, noise: float) -> float:
    """The share of the points, given in random order, that lie before or behind another.

    A camera sees one point along each ray, which gives a few percent at the edges. A full scan gives over a half.
    """
    directions, ranges = rays_to(points, viewpoint)
    angles, rows = nearest(tree_of(directions), directions[:RAYS], 2)
    step = np.abs(ranges[rows[:, 0]] - ranges[rows[:, 1]])
    return float(np.mean(step > 2 * angles[:, 1] * ranges[:RAYS] + 2.5 * noise))


def least_layered_share(points: np.ndarray, noise: float) -> float:
    """The same from the best of many distant viewpoints, for a cloud whose camera is unknown."""
    viewpoints = points.mean(0) + 10 * np.ptp(points, axis=0).max() * sphere(40)[:20]
    return min(layered_share(points, viewpoint, noise) for viewpoint in viewpoints)


def kind_of_view(parts: Sequence[Surface], viewpoint: np.ndarray, noise: float, on_table: bool) -> View:
    rng, largest = np.random.default_rng(0), sorted(parts, key=len)[-PARTS:]
    clouds = [rng.permutation(part.sample(POINTS)) for part in largest if len(part) > 1]
    if not clouds:
        return View.ALL_ROUND
    # From inside, as when each scan is centred on the origin, a closed surface is one layer too.
    outside = [np.linalg.norm(cloud.mean(0) - viewpoint) > OUTSIDE * np.ptp(cloud, axis=0).max() for cloud in clouds]
    limit = ONE_LAYER if on_table else ONE_VIEW  # open patches, which may pass for a view, come with no table
    if np.mean(outside) >= 0.5 and np.mean([layered_share(cloud, viewpoint, noise) for cloud in clouds]) < limit:
        return View.CAMERA
    layered = np.mean([least_layered_share(cloud, noise) for cloud in clouds[-2:]])
    return View.ALL_ROUND if layered > ONE_LAYER else View.SHEETS
