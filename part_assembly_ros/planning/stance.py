"""Which stages of an assembly stand by themselves, and so which way up to build it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ..geometry.triangles import areas
from .collision import CollisionModel
from .directions import distinct, plane_normals

COMPASS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(16) * np.pi / 8]).T
STEADY = 0.08  # the least ratio of the margin of support to the height of the centre of mass: a tilt of 4.6 degrees
FACETS = 8  # the hull's largest, tried as sides to lie on
SAME_SIDE = 0.03  # radians between two ways up that are one
POINTS = 600


class Stance:
    """These parts one way up on a level surface. Joined parts count as one rigid body of even surface density."""

    def __init__(
        self, model: CollisionModel, parts: Sequence[int], up: np.ndarray, floor: float | None = None, sag: float = 0.0
    ) -> None:
        """`floor` is the height of the surface, give or take `sag`; by default, that of the lowest part."""
        self.up, self.parts, outlines = up, list(parts), model.outlines
        compass = np.linalg.svd(up[None])[2][1:].T @ COMPASS
        bottoms = np.array([(outline.hull @ up).min() for outline in outlines])
        self.floor = float(bottoms[self.parts].min()) if floor is None else floor
        self.bottoms = bottoms - self.floor
        footing = max(model.limits.footing, 2 * sag)
        self.grounded = self.bottoms < footing
        centres = np.array([outline.points[:POINTS].mean(0) for outline in outlines])
        self.heights, self.plumbs = centres @ up - self.floor, centres @ compass
        self.masses = np.array([outline.area for outline in outlines])
        feet = [outline.hull[outline.hull @ up < self.floor + footing] for outline in outlines]
        self.reaches = np.array([(foot @ compass).max(0, initial=-np.inf) for foot in feet])

    def steadiness(self, stages: np.ndarray) -> np.ndarray:
        """For (..., N) masks of parts: the tangent of the tilt that they survive; negative if they fall as they are."""
        shares = stages * self.masses / ((stages @ self.masses)[..., None] + 1e-300)
        feet = np.where(stages[..., self.grounded, None], self.reaches[self.grounded], -np.inf).max(-2, initial=-np.inf)
        return (feet - shares @ self.plumbs).min(-1) / (shares @ self.heights + 1e-12)

    def stands(self, stages: np.ndarray) -> np.ndarray:
        return self.steadiness(stages) > STEADY

    def toppling_stages(self, touching: np.ndarray) -> int:
        """How many stages need holding, if the parts go in from the bottom up."""
        raised = self.bottoms > self.bottoms[self.parts].min() + 0.1 * self.heights[self.parts].max()
        left = np.array(self.parts)[np.lexsort([self.heights[self.parts], raised[self.parts]])]
        stage, count, single = np.zeros(len(touching), bool), 0, np.eye(len(touching), dtype=bool)
        while len(left):
            joined = touching[left] @ stage
            options = left[joined] if joined.any() else left
            stands = self.stands(stage | single[options])
            stage[part := options[stands.argmax()]] = True
            left, count = left[left != part], count + (not stands.any())
        return count


def stances(model: CollisionModel, parts: Sequence[int], upright: bool) -> list[Stance]:
    """The ways up, best first: the whole stands, then the fewest stages topple, then upright, then the steadiest."""
    outlines = [model.outlines[part] for part in parts]
    axes = np.eye(3)[::-1] if upright else max(outlines, key=lambda outline: outline.area).axes[::-1]
    ups = np.stack([axes, -axes], 1).reshape(-1, 3)
    if not upright:
        ups = np.vstack([ups, resting_sides(np.vstack([outline.hull for outline in outlines]))])
    whole = np.isin(np.arange(len(model.outlines)), parts)

    def merit(stance: Stance) -> tuple[bool, int, bool, float]:
        steadiness = float(stance.steadiness(whole))
        lies = upright and abs(stance.up[2]) < 0.5
        # Furniture is made to stand on its feet or its top; on its side it is built only where that helps a lot.
        toppling = stance.toppling_stages(model.touching) + lies * (1 + len(parts) // 3)
        return steadiness <= STEADY, toppling, not (upright and stance.up[2] > 0.5), -steadiness

    return sorted((Stance(model, parts, up) for up in distinct(ups, SAME_SIDE)), key=merit)


def resting_ups(points: np.ndarray, flatness: float) -> np.ndarray:
    """(K, 3) which way is up in each steady pose of one part. Points within `flatness` of the lowest bear it."""
    centre, ups = points.mean(0), list[np.ndarray]()
    for up in distinct(np.vstack([np.eye(3), -np.eye(3), resting_sides(points)]), 10 * SAME_SIDE):
        heights, offsets = points @ up, (points - centre) @ np.linalg.svd(up[None])[2][1:].T @ COMPASS
        if offsets[heights < heights.min() + flatness].max(0).min() > STEADY * (centre @ up - heights.min()):
            ups.append(up)
    return np.reshape(ups, (-1, 3))


def resting_sides(points: np.ndarray) -> np.ndarray:
    """(K, 3) which way is up when the points lie on each of the largest faces of their hull."""
    try:
        hull = ConvexHull(points - points.mean(0))
    except QhullError:
        return np.empty((0, 3))
    return -plane_normals(hull.equations[:, :3], FACETS, areas(hull.points[hull.simplices]))
