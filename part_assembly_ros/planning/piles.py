"""Which loose parts lie on which."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..preparation.scene import Scene
from .tolerances import NOISE_REACH

POINTS = 3000
CELL = 2.0  # point spacings: the side of the columns in which two parts are compared
FEWEST_COLUMNS = 2
ABOVE = 0.9  # of the columns that they share, in which the upper part must be the higher


def piles(scene: Scene, shapes: Mapping[int, Surface]) -> list[tuple[int, int]]:
    """Pairs of an upper part and the one that it rests on, among these shapes by their index in the scene."""
    clouds = {index: moved(inverse(scene.surface.pose), shape.sample(POINTS)) for index, shape in shapes.items()}
    indices, found = list(clouds), []
    low, high = (np.reshape([end(cloud, 0) for cloud in clouds.values()], (-1, 3)) for end in (np.min, np.max))
    shares_ground = (low[:, None, :2] < high[:, :2]).all(2) & (high[:, None, :2] > low[:, :2]).all(2)
    for one, two in np.argwhere(shares_ground & (high[:, None, 2] > low[:, 2]) & ~np.eye(len(low), dtype=bool)):
        upper, lower = indices[one], indices[two]
        spacing = max(shapes[i].spacing * np.sqrt(len(shapes[i]) / len(clouds[i])) for i in (upper, lower))
        if rests_on(clouds[upper], clouds[lower], spacing, NOISE_REACH * scene.noise):
            found.append((upper, lower))
    return found


def rests_on(upper: np.ndarray, lower: np.ndarray, spacing: float, noise: float) -> bool:
    """Whether one cloud is above the other where their shadows meet, and comes down to it somewhere."""
    cells = np.floor(np.vstack([upper, lower])[:, :2] / (CELL * spacing)) @ [1, 2**26]
    names, columns = np.unique(cells, return_inverse=True)
    bottoms, tops = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    np.minimum.at(bottoms, columns[: len(upper)], upper[:, 2])
    np.maximum.at(tops, columns[len(upper) :], lower[:, 2])
    shared = np.isfinite(bottoms - tops)
    gaps, slack = (bottoms - tops)[shared], 2 * noise + spacing / 4
    if len(gaps) < FEWEST_COLUMNS or (gaps > -slack).mean() < ABOVE or gaps.min() > slack + spacing:
        return False
    # Thin parts that lie side by side are within the slack of each other too, but neither is raised.
    return bool(bottoms[shared].mean() - lower[:, 2].min() > slack)
