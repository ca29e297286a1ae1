"""Posed solids against each other: penetration, gaps, and the slide that ends an overlap."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .box import UNIT_CORNERS
from .jit import inlined, kernel
from .neighbours import nearest
from .rigid import inverse, move_xyz, moved
from .solid import CONSULTED, Solid, confirmed, signed_distance, solid_of
from .surface import Surface

MOST_STEPS = 60  # of a slide out of an overlap
FACING = 100  # probes: a fair sample of a contact
STRAYS = 30  # probes: along a rough crack, so many seem to lie deep by chance


@dataclass(frozen=True, eq=False)
class Body:
    solid: Solid
    pose: np.ndarray  # (4, 4) of the part's box

    @classmethod
    def of(cls, part: Surface, noise: float) -> Body:
        return cls(solid_of(part, noise), part.box.pose)

    def moved(self, motion: np.ndarray) -> Body:
        return Body(self.solid, motion @ self.pose)

    def shifted(self, shift: np.ndarray) -> Body:
        pose = self.pose.copy()
        pose[:3, 3] += shift
        return Body(self.solid, pose)

    @cached_property
    def points(self) -> np.ndarray:
        return moved(self.pose, self.solid.probes)

    @cached_property
    def corners(self) -> np.ndarray:
        return moved(self.pose, 2 * UNIT_CORNERS * self.solid.half)

    @cached_property
    def inverse(self) -> np.ndarray:
        return inverse(self.pose)

    @property
    def area(self) -> float:
        return len(self.solid.points) * self.solid.spacing**2


def gap(a: Body, b: Body, reach: float = np.inf) -> tuple[float, np.ndarray]:
    """The distance between two bodies, negative if one sinks into the other, and the direction that takes `a` off `b`.

    Bodies farther apart than `reach` give `reach`, quickly.
    """
    distance, direction = _closest(a.solid.probes, b.inverse @ a.pose, b.solid, reach)
    reverse, other_direction = _closest(b.solid.probes, a.inverse @ b.pose, a.solid, distance)
    direction = -a.pose[:3, :3] @ other_direction if reverse < distance else b.pose[:3, :3] @ direction
    return min(distance, reverse), direction / (np.linalg.norm(direction) + 1e-300)


def overlap(a: Body, b: Body, least: float) -> float:
    """How deep two closed bodies sink into each other, but for a few stray probes; 0 if that is under `least`."""
    found = [_depths(one.solid.probes, two.inverse @ one.pose, two.solid, least) for one, two in ((a, b), (b, a))]
    return float(np.sort(np.concatenate([*found, np.zeros(STRAYS + 1)]))[-1 - STRAYS])


def point_gap(a: Body, b: Body, reach: float) -> tuple[float, np.ndarray]:
    """The distance between their nearest points, up to `reach`, and the direction that takes `a` towards `b`.

    The true gap lies between `gap` and this.
    """
    best, direction = reach, np.zeros(3)
    for one, two, sign in (a, b, 1), (b, a, -1):
        points = moved(two.inverse, one.points)
        points = points[(np.abs(points) < two.solid.half + best).all(1)]
        distances, rows = (column[:, 0] for column in nearest(two.solid.tree, points, 1, best))
        if len(points) and rows[row := distances.argmin()] >= 0:
            best, direction = distances[row], sign * two.pose[:3, :3] @ (two.solid.points[rows[row]] - points[row])
    return float(best), direction / (best + 1e-300)


def facing(a: Body, b: Body, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to FACING points of `a` within `reach` of `b`, the outward normals of `b` there, and the gaps."""
    rows, normals, gaps = _facing(a.solid.probes, b.inverse @ a.pose, b.solid, reach)
    return a.points[rows], normals @ b.pose[:3, :3].T, gaps


def slide_clear(a: Body, b: Body, directions: np.ndarray, keep: float, step: float) -> tuple[float, np.ndarray]:
    """The shortest slide of `a`, along one of the (K, 3) `directions`, after which the gap is at least `keep`."""
    in_b, in_a = directions @ b.pose[:3, :3], -directions @ a.pose[:3, :3]
    length, best = _slide_clear(a.solid, b.solid, b.inverse @ a.pose, a.inverse @ b.pose, in_b, in_a, keep, step)
    return length, directions[best]


@inlined
def _off_box(half: np.ndarray, x: float, y: float, z: float) -> float:
    """A lower bound on the signed distance, at almost no cost."""
    return max(abs(x) - half[0], abs(y) - half[1], abs(z) - half[2])


@kernel
def _closest(probes: np.ndarray, motion: np.ndarray, solid: Solid, reach: float) -> tuple[float, np.ndarray]:
    direction, squared, rows = np.zeros(3), np.empty(CONSULTED), np.empty(CONSULTED, np.int32)
    for i in range(len(probes)):
        x, y, z = move_xyz(motion, probes[i, 0], probes[i, 1], probes[i, 2])
        if _off_box(solid.half, x, y, z) < reach:
            distance, u, v, w = signed_distance(solid, x, y, z, squared, rows)
            if distance < reach:
                distance = confirmed(solid, x, y, z, distance)
            if distance < reach:
                reach, direction[0], direction[1], direction[2] = distance, u, v, w
    return reach, direction


@kernel
def _depths(probes: np.ndarray, motion: np.ndarray, solid: Solid, least: float) -> np.ndarray:
    found, squared, rows = np.zeros(len(probes)), np.empty(CONSULTED), np.empty(CONSULTED, np.int32)
    for i in range(len(probes)):
        x, y, z = move_xyz(motion, probes[i, 0], probes[i, 1], probes[i, 2])
        if _off_box(solid.half, x, y, z) < -least:
            distance = signed_distance(solid, x, y, z, squared, rows)[0]
            found[i] = -confirmed(solid, x, y, z, distance) if distance < -least else 0.0
    return found[found > least]


@kernel
def _facing(
    probes: np.ndarray, motion: np.ndarray, solid: Solid, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found, normals, gaps, count = np.empty(FACING, np.int64), np.empty((FACING, 3)), np.empty(FACING), 0
    squared, rows = np.empty(CONSULTED), np.empty(CONSULTED, np.int32)
    for i in range(len(probes)):
        x, y, z = move_xyz(motion, probes[i, 0], probes[i, 1], probes[i, 2])
        if _off_box(solid.half, x, y, z) < reach:
            distance, u, v, w = signed_distance(solid, x, y, z, squared, rows)
            if distance < reach:
                length = np.sqrt(u * u + v * v + w * w) + 1e-300
                normals[count, 0], normals[count, 1], normals[count, 2] = u / length, v / length, w / length
                found[count], gaps[count] = i, distance
                count += 1
                if count == FACING:
                    break
    return found[:count], normals[:count], gaps[:count]


@kernel
def _slide_clear(
    a: Solid,
    b: Solid,
    b_from_a: np.ndarray,
    a_from_b: np.ndarray,
    directions_in_b: np.ndarray,
    directions_in_a: np.ndarray,
    keep: float,
    step: float,
) -> tuple[float, int]:
    shortest, best = np.inf, 0
    there, back = b_from_a.copy(), a_from_b.copy()
    for direction in range(len(directions_in_b)):
        length = 0.0
        for tried in range(MOST_STEPS):
            for k in range(3):
                there[k, 3] = b_from_a[k, 3] + length * directions_in_b[direction, k]
                back[k, 3] = a_from_b[k, 3] + length * directions_in_a[direction, k]
            distance = _closest(b.probes, back, a, _closest(a.probes, there, b, keep)[0])[0]
            if distance >= keep:
                shortest, best = length, direction
                break
            length += keep - distance + step * 1.25**tried
            if length >= shortest:
                break
    return shortest, best
