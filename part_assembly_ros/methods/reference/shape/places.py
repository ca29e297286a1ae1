"""The places that one part can take in an unlabelled shape, and what of the shape each explains."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ....clouds import FEWEST_POINTS
from ....geometry.box import Box
from ....geometry.neighbours import nearest
from ....geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved
from ....geometry.surface import Surface
from ....registration.global_search import Field
from ....registration.icp import register
from ....registration.initial_poses import apart

LOCATIONS = 6  # of each search that are refined
ROTATIONS = 4  # of a part on its location that are refined
LEAD = 0.15  # of the table's cost: a pose that is this much worse than the best is dropped
SAME_LOCATION = 0.06  # of the part's size
ALIKE = 0.04  # of the part's size: boxes that differ by less may be of like parts
REFINING_POINTS, SCORING_POINTS = 150, 400
REFINING_SCALES = (1.5, 1.0, 0.7, 0.5)  # spacings of the shape
PULLING_SCALES = (3, 3, 2, 2, 1, 1, 0.5, 0.5)
FAR = 6.0  # times the mean squared gap of a point on the surface: one such point in 400 lies farther out
INSIDE = 2.0  # the most for a point inside the shape: where parts meet, a scanner sees neither
BEHIND = 0.4  # cosine to the inward normal
UNEVEN = 3.0  # the most that the density is taken to differ from its mean
TILT = 0.2  # spacings of the part: the error in height that a poor normal makes over one spacing
HOLE = 1.5  # spacings of the part: the radius of the largest hole between its points
CLAIM = 0.3  # spacings of the shape: how near a part's surface a point has to be to be explained by it
MIRRORS = motion_of(np.eye(3) * (1 - 2 * np.eye(3))[:, None])  # across each axis


class Shape:
    """The finished product as one cloud."""

    def __init__(self, surface: Surface) -> None:
        self.surface, self.field = surface, Field(surface)
        self.diagonal = float(np.linalg.norm(surface.box.size))
        self.area = len(surface) * surface.spacing**2
        # By point, for scans are uneven: the mean squared distance from the surface there to the nearest point.
        distances, rows = surface.neighbours
        self.gaps = (distances[:, 1] ** 2)[rows].mean(1)[rows].mean(1)[rows].mean(1)
        self.gaps = np.clip(self.gaps, self.gaps.mean() / UNEVEN, self.gaps.mean() * UNEVEN)
        self.shares = self.gaps / self.gaps.mean()  # the area that each point stands for, over the mean
        self.columns = np.ascontiguousarray(surface.points.T)


@dataclass(frozen=True, eq=False)
class Place:
    """One pose of one part in the shape."""

    finder: Finder
    shape_from_observed: np.ndarray
    gaps: np.ndarray  # each point's squared distance from the shape, over that of a point on it, up to FAR
    rows: np.ndarray  # each point's nearest in the shape

    @cached_property
    def gap(self) -> float:
        """About 1 for a part whose whole surface is in the shape."""
        return float(self.gaps.mean())

    @cached_property
    def box(self) -> Box:
        return self.finder.surface.box.moved(self.shape_from_observed)

    @cached_property
    def enclosed(self) -> np.ndarray:
        """The rows of the shape's points in the part's box and near its points. Poor normals cost `claim` some."""
        surface, margin = self.finder.surface, 2 * self.finder.margin
        near = self.finder.around(self.shape_from_observed, margin)
        points = moved(inverse(self.shape_from_observed), self.finder.shape.surface.points[near])
        return near[nearest(surface.tree, points, reach=HOLE * surface.spacing + margin)[1][:, 0] >= 0]

    @cached_property
    def claim(self) -> np.ndarray:
        """The rows of the shape's points that lie on the part."""
        surface, margin = self.finder.surface, self.finder.margin
        near = self.finder.around(self.shape_from_observed, margin)
        points = moved(inverse(self.shape_from_observed), self.finder.shape.surface.points[near])
        rows = nearest(surface.tree, points, 2, HOLE * surface.spacing + margin)[1]
        heights = np.abs(np.einsum("nkj,nkj->nk", points[:, None] - surface.points[rows], surface.normals[rows]))
        return near[((rows >= 0) & (heights < margin + TILT * surface.spacing)).any(1)]


class Finder:
    """Finds places for one part. `taken` marks the shape's points that other parts explain."""

    def __init__(self, shape: Shape, part: Surface, noise: float) -> None:
        """The part's points are in random order."""
        self.shape, self.surface, self.size = shape, part, float(np.linalg.norm(part.box.size))
        self.noise = noise
        self.reach = np.sqrt(FAR * (shape.gaps.max() + noise**2))
        self.margin = CLAIM * shape.surface.spacing + 2 * noise

    def searched(self, taken: np.ndarray, rng: np.random.Generator) -> list[Place]:
        return self.refined(*self.shape.field.poses(self.surface, taken, rng))

    def borrowed(self, places: list[Place], taken: np.ndarray) -> list[Place]:
        """The places of other parts with a like box."""
        starts = np.concatenate([np.empty((0, 4, 4)), *map(self.in_box_of, places)])
        return self.refined(*self.shape.field.aligned(self.surface, starts, taken))

    def mirrored(self, places: list[Place], taken: np.ndarray) -> list[Place]:
        """Opposite the places of parts with a like box: most products are their own mirror image."""
        frame, starts = self.shape.surface.box.pose, [np.empty((0, 4, 4))]
        for place, mirror in product(places, MIRRORS):
            box = frame @ mirror @ inverse(frame) @ place.box.pose @ MIRRORS[0]  # twice mirrored, and so rigid
            starts.append(box @ motion_of(self.rotations_like(place.finder)) @ inverse(self.surface.box.pose))
        return self.refined(*self.shape.field.aligned(self.surface, np.concatenate(starts), taken))

    def reoriented(self, place: Place, taken: np.ndarray) -> list[Place]:
        """The same location, in the other orientations."""
        poses, costs = self.shape.field.aligned(self.surface, self.in_box_of(place), taken)
        return self.placed(poses[costs < costs.min(initial=1) + LEAD][:ROTATIONS])

    def pulled(self, place: Place, taken: np.ndarray) -> Place:
        """Moved so as to cover the free points around it, which slides a part along its own faces to their end."""
        spacing = self.shape.surface.spacing
        near = self.around(place.shape_from_observed, PULLING_SCALES[0] * spacing)
        free = Surface(self.shape.surface.points[near[~taken[near]]])
        if len(free) < FEWEST_POINTS:
            return place
        scales = [scale * spacing for scale in PULLING_SCALES]
        found = register(free.sample(SCORING_POINTS), self.surface, inverse(place.shape_from_observed), scales)
        return self.scored(inverse(found.motions[0]))

    def rotations_like(self, other: Finder) -> np.ndarray:
        """The rotations by right angles that make this part's box the other's."""
        errors = np.abs(np.abs(CUBE_ROTATIONS) @ self.surface.box.size - other.surface.box.size)
        return CUBE_ROTATIONS[(errors < ALIKE * self.size).all(1)]

    def in_box_of(self, place: Place) -> np.ndarray:
        rotations = motion_of(self.rotations_like(place.finder))
        return place.box.pose @ rotations @ inverse(self.surface.box.pose)

    def around(self, motion: np.ndarray, margin: float) -> np.ndarray:
        """The rows of the shape's points in the part's box."""
        box = self.surface.box.moved(motion)
        local = box.axes.T @ self.shape.columns - (box.centre @ box.axes)[:, None]
        return np.flatnonzero((np.abs(local) < (box.size / 2 + margin)[:, None]).all(0))

    def refined(self, poses: np.ndarray, costs: np.ndarray) -> list[Place]:
        """The best pose on each of the best locations."""
        poses = poses[costs < costs.min(initial=1) + LEAD]
        kept: list[int] = []
        left = np.ones(len(poses), bool)
        while left.any() and len(kept) < LOCATIONS:
            kept.append(int(left.argmax()))
            left &= apart(poses, self.surface.box, kept[-1]) > SAME_LOCATION * self.size
        return self.placed(poses[kept])

    def placed(self, poses: np.ndarray) -> list[Place]:
        scales = [scale * self.shape.surface.spacing for scale in REFINING_SCALES]
        found = register(self.surface.points[:REFINING_POINTS], self.shape.surface, poses, scales)
        return [self.scored(motion) for motion in found.motions]

    def scored(self, motion: np.ndarray) -> Place:
        points = moved(motion, self.surface.points[:SCORING_POINTS])
        distances, rows = nearest(self.shape.surface.tree, points, reach=2 * self.reach)
        gaps = np.minimum(distances[:, 0] ** 2 / (self.shape.gaps[rows[:, 0]] + self.noise**2), FAR)
        surface = self.shape.surface
        offsets = points - surface.points[rows[:, 0]]
        inside = (rows[:, 0] >= 0) & ((offsets * surface.normals[rows[:, 0]]).sum(1) < -BEHIND * distances[:, 0])
        gaps = np.where(inside, np.minimum(gaps, INSIDE), gaps)
        return Place(self, motion, gaps, rows[:, 0])
