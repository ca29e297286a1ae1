"""Which stages of an assembly stand by themselves, and so which way up to build it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ..geometry.contact import Body
from .tolerances import Tolerances

COMPASS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(16) * np.pi / 8]).T
FOOTING = 0.01  # of the diagonal: what is this near to the surface rests on it
STEADY = 0.08  # the least ratio of the margin of support to the height of the centre of mass: a tilt of 4.6 degrees
FACETS = 8  # the hull's largest, tried as sides to lie on
SAME_SIDE = 0.9995  # the cosine between two ways up that are one
POINTS = 600


class Stance:
    """The assembly one way up on a level surface. Joined parts count as one rigid body of even surface density."""

    def __init__(self, bodies: Sequence[Body], up: np.ndarray, limits: Tolerances, floor: float | None = None) -> None:
        self.up = up
        across = np.linalg.svd(up[None])[2][1:].T
        clouds = [body.points[:POINTS] for body in bodies]
        bottoms = np.array([(body.points @ up).min() for body in bodies])
        self.floor = bottoms.min() if floor is None else floor
        self.bottoms = bottoms - self.floor
        centres = np.array([cloud.mean(0) for cloud in clouds])
        self.heights, self.plumbs = centres @ up - self.floor, centres @ across @ COMPASS
        self.masses = np.array([body.area for body in bodies])
        feet = [cloud[cloud @ up < self.floor + FOOTING * limits.diagonal] for cloud in clouds]
        self.reaches = np.array([(foot @ across @ COMPASS).max(0, initial=-np.inf) for foot in feet])

    def steadiness(self, stage: Sequence[int]) -> float:
        """The tangent of the tilt that these parts survive; negative if they fall as they are."""
        rows = list(stage)
        share = self.masses[rows] / self.masses[rows].sum()
        return float(
            (self.reaches[rows].max(0) - share @ self.plumbs[rows]).min() / (share @ self.heights[rows] + 1e-12)
        )

    def stands(self, stage: Sequence[int]) -> bool:
        return self.steadiness(stage) > STEADY

    def toppling_stages(self, touching: np.ndarray) -> int:
        """How many stages need holding, if the parts go in from the bottom up."""
        stage: list[int] = []
        left, count = list(np.lexsort([self.heights, self.bottoms > self.bottoms.min() + 0.1 * self.heights.max()])), 0
        while left:
            options = [part for part in left if touching[part, stage].any()] or left
            part = next((part for part in options if self.stands([*stage, part])), options[0])
            stage.append(part)
            left.remove(part)
            count += not self.stands(stage)
        return count


def stances(bodies: Sequence[Body], touching: np.ndarray, limits: Tolerances, upright: bool) -> list[Stance]:
    """The ways up, best first: the whole stands, then the fewest stages topple, then upright, then the steadiest."""
    largest = max(bodies, key=lambda body: body.area).pose[:3, :3].T
    axes = np.eye(3)[::-1] if upright else largest[::-1]
    ups = [sign * axis for axis in axes for sign in (1, -1)]
    if not upright:
        ups += _resting_sides(np.vstack([body.points[:POINTS] for body in bodies]))

    def merit(stance: Stance) -> tuple[bool, int, bool, float]:
        whole = stance.steadiness(range(len(bodies)))
        lies = upright and abs(stance.up[2]) < 0.5
        # Furniture is made to stand on its feet or its top; on its side it is built only where that helps a lot.
        toppling = stance.toppling_stages(touching) + lies * (1 + len(bodies) // 3)
        return whole <= STEADY, toppling, not (upright and stance.up[2] > 0.5), -whole

    repeated = np.tril(np.array(ups) @ np.array(ups).T > SAME_SIDE, -1).any(1)
    return sorted((Stance(bodies, up, limits) for up, again in zip(ups, repeated) if not again), key=merit)


def _resting_sides(points: np.ndarray) -> list[np.ndarray]:
    try:
        hull = ConvexHull(points - points.mean(0))
    except QhullError:
        return []
    a, b, c = hull.points[hull.simplices].swapaxes(0, 1)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    return list(-hull.equations[np.argsort(-areas)[:FACETS], :3])
