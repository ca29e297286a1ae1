"""Whole objects to break, as signed distances on a grid over the cube from -1 to 1. Inside is negative."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import map_coordinates, zoom
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

CELLS = 80  # along the cube's side: a cell is about one point spacing of a typical scan
REACH = 0.95  # shapes end here, so that their surface is closed within the cube
AXIS = np.linspace(-1, 1, CELLS, dtype=np.float32)
X, Y, Z = np.meshgrid(AXIS, AXIS, AXIS, indexing="ij", sparse=True)


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    centre: np.ndarray
    axes: np.ndarray  # (3, 3) as rows
    radii: np.ndarray

    def distance(self, power: float = 2.0) -> np.ndarray:
        """Approximate, and exact in sign. A high power makes a box with rounded edges."""
        x, y, z = (abs(along) / np.float32(r) for along, r in zip(local(self.centre, self.axes), self.radii))
        return ((x**power + y**power + z**power) ** (1 / power) - 1) * np.float32(self.radii.min())


def local(centre: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
    return [X * float(u) + Y * float(v) + (Z * float(w) - float(centre @ (u, v, w))) for u, v, w in axes]


def random_axes(rng: np.random.Generator) -> np.ndarray:
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def revolved(rng: np.random.Generator, wall: float | None) -> np.ndarray:
    """A surface of revolution with a flat foot: an open vessel with that wall, or with None a solid."""
    height, knots = rng.uniform(0.4, 0.82), rng.integers(3, 7)
    radii = rng.uniform(0.3, 0.82, knots)
    radii[1] = max(radii[1], 0.6)
    levels, steps = np.linspace(-height, height, knots), np.linspace(-height, height, 300)
    side = PchipInterpolator(levels, radii)(steps) if rng.random() < 0.7 else np.interp(steps, levels, radii)
    radius = np.hypot(X, Y * rng.choice([1.0, rng.uniform(1, 1.4)]))
    if wall is None:
        return np.maximum(radius - np.interp(Z, steps, side), abs(Z) - height)
    profile = np.r_[np.c_[np.linspace(0, side[0], 150), np.full(150, -height)], np.c_[side, steps]]
    section = np.stack(np.meshgrid(np.linspace(0, 2, 2 * CELLS), AXIS, indexing="ij"), -1)
    distance = cKDTree(profile).query(section)[0] - wall / 2
    where = np.broadcast_arrays(radius * (CELLS - 0.5), (Z + 1) * (CELLS - 1) / 2)
    return map_coordinates(distance, where, order=1, mode="nearest")


def pot(rng: np.random.Generator) -> np.ndarray:
    return revolved(rng, np.exp(rng.uniform(np.log(0.08), np.log(0.3))))


def bottle(rng: np.random.Generator) -> np.ndarray:
    return revolved(rng, None)


def brick(rng: np.random.Generator) -> np.ndarray:
    x, y, z = rng.uniform([0.75, 0.4, 0.12], [0.9, 0.8, 0.5])
    return np.maximum(np.maximum(abs(X) - x, abs(Y) - y), abs(Z) - z)


def stone(rng: np.random.Generator) -> np.ndarray:
    body = Ellipsoid(np.zeros(3), np.eye(3), rng.uniform([0.7, 0.45, 0.3], 0.8)).distance(rng.uniform(2, 4))
    return body + rng.uniform(0.02, 0.07) * zoom(rng.normal(size=(5, 5, 5)), CELLS / 5, order=2)


def statue(rng: np.random.Generator) -> np.ndarray:
    """Lumps and blocks grown together."""
    lumps = [
        Ellipsoid(rng.uniform(-0.4, 0.4, 3), random_axes(rng), rng.uniform(0.15, 0.55, 3)).distance(
            int(rng.choice([2, 8]))
        )
        for _ in range(rng.integers(4, 9))
    ]
    return np.min([*lumps, Ellipsoid(np.zeros(3), np.eye(3), np.array([0.8, 0.35, 0.35])).distance()], axis=0)


def ring(rng: np.random.Generator) -> np.ndarray:
    width, height = rng.uniform(0.12, 0.3, 2)
    power = rng.choice([2, 6])
    return ((abs(np.hypot(X, Y) - 0.9 + width) / width) ** power + (abs(Z) / height) ** power) ** (
        1 / power
    ) * 0.2 - 0.2


SHAPES: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    shape.__name__: shape for shape in (pot, bottle, brick, stone, statue, ring)
}


def closed(distance: np.ndarray) -> np.ndarray:
    """The shape, cut off where it would leave the cube."""
    cube = np.maximum(np.maximum(abs(X), abs(Y)), abs(Z)) - REACH
    return np.ascontiguousarray(np.maximum(distance, cube), dtype=np.float32)
