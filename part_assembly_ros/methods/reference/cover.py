"""Seats that together cover one unlabelled shape: the largest part first, each on what is still uncovered."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...geometry.icp import register
from ...geometry.neighbours import nearest
from ...geometry.rigid import inverse, moved
from .search import Field
from .sighting import Sighting
from .starts import distinct

REFINED = 8  # poses of each search
REFINING_POINTS, JUDGING_POINTS = 150, 400
REFINING_SCALES = (1.5, 1.0, 1.0, 0.7, 0.7)  # spacings of the shape
FAR = 6.0  # times the mean squared gap of a point on the surface: one such point in 400 lies farther out
CLAIM = 0.35  # spacings of the shape: how near a part's surface a point has to be to be explained by it
SHARED_COST = 1.5  # of a point that lies on what another part explains; one that lies on nothing costs FAR
GOOD = 1.25  # cost under which a second search finds nothing better; a perfect seat costs 1


@dataclass(frozen=True, eq=False)
class Place:
    """One pose of one part in the shape."""

    shape_from_observed: np.ndarray
    gaps: np.ndarray  # each point's squared distance from the shape, over that of a point on it, up to FAR
    rows: np.ndarray  # each point's nearest in the shape

    def cost(self, taken: np.ndarray) -> float:
        return float(self.gaps.mean() + SHARED_COST * taken[self.rows].mean())


class Cover:
    def __init__(self, field: Field, gap: float, sightings: list[Sighting], seed: int) -> None:
        """`gap` is the mean squared distance from a point on the shape to the nearest of the shape's own."""
        self.field, self.shape, self.sightings = field, field.surface, sightings
        self.noise = min(sighting.roughness for sighting in sightings)
        self.gap = gap + self.noise**2
        self.rng = np.random.default_rng(seed)
        self.candidates: list[list[Place]] = [[] for _ in sightings]
        self.places: dict[int, Place] = {}
        self.claims = np.zeros((len(sightings), len(self.shape)), bool)

    def taken(self, but: int) -> np.ndarray:
        return self.claims.sum(0, dtype=np.int16) > self.claims[but]

    def solve(self) -> None:
        order = sorted(range(len(self.sightings)), key=lambda part: -bulk(self.sightings[part]))
        for part in order:
            self.seat(part)
            if self.cost(part) > GOOD:
                self.seat(part)
        for _ in range(2):
            for part in order:
                if self.cost(part) > GOOD:
                    self.seat(part)

    def cost(self, part: int) -> float:
        return self.places[part].cost(self.taken(part)) if part in self.places else np.inf

    def seat(self, part: int) -> None:
        taken, sighting = self.taken(part), self.sightings[part]
        poses, costs = self.field.poses(sighting.surface, taken, self.rng)
        poses = poses[costs < costs.min(initial=1) + 0.2]
        poses = poses[distinct(poses, sighting, np.eye(4)[None], 0.03, REFINED)]
        self.candidates[part] += self.refined(part, poses)
        if self.candidates[part]:
            self.put(part, min(self.candidates[part], key=lambda place: place.cost(taken)))

    def refined(self, part: int, poses: np.ndarray) -> list[Place]:
        points = self.sightings[part].points
        scales = np.multiply(REFINING_SCALES, self.shape.spacing)
        motions = register(points[:REFINING_POINTS], self.shape, poses, scales).motions
        return [self.place(motion, points[:JUDGING_POINTS]) for motion in motions]

    def place(self, motion: np.ndarray, points: np.ndarray) -> Place:
        distances, rows = nearest(self.shape.tree, moved(motion, points), reach=np.sqrt(FAR * self.gap))
        return Place(motion, distances[:, 0] ** 2 / self.gap, rows[:, 0])

    def put(self, part: int, place: Place) -> None:
        if self.places.get(part) is place:
            return
        self.places[part] = place
        surface = self.sightings[part].surface
        margin = CLAIM * self.shape.spacing + 2 * self.noise
        box = surface.box.moved(place.shape_from_observed)
        near = np.flatnonzero((np.abs(box.local(self.shape.points)) < box.size / 2 + margin).all(1))
        points = moved(inverse(place.shape_from_observed), self.shape.points[near])
        distances, rows = nearest(surface.tree, points, 3, 1.5 * surface.spacing + margin)
        heights = np.abs(np.einsum("nkj,nkj->nk", points[:, None] - surface.points[rows], surface.normals[rows]))
        self.claims[part] = False
        self.claims[part, near] = ((rows >= 0) & (heights < margin)).any(1)


def bulk(sighting: Sighting) -> float:
    """Its area, roughly: a part with more of it fits in fewer wrong places."""
    return len(sighting.points) * sighting.surface.spacing**2
