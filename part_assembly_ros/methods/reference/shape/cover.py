"""Places that together cover one unlabelled shape: the largest part first, then whatever change covers more."""

from __future__ import annotations

import numpy as np

from ....geometry.surface import Surface
from ....geometry.workers import in_parallel
from ....preparation.scene import Scene
from ....registration.observation import observe_part
from .places import Finder, Place, Shape

SHARED_COST = 1.5  # of a part's point that lies on what another part explains, in the unit of Place.gap
GOOD = 1.3  # cost under which a place is not searched for again
DOUBTFUL = 1.45  # cost from which a part gets a second search, with other random points
CONVERGED = 1.2  # cost under which a part with no loose ends is left alone
HOPELESS = 0.45  # cost above the best, from which a place's claim is not worth working out
GAP_WEIGHT = 0.5  # share of its points that a part forfeits for each unit of gap
ROUNDS = 2  # of improving every part
PROGRESS = 0.002  # share of the shape that a round has to gain for another to follow
BETTER = 0.1  # gap by which a place has to be better for its occupant to be evicted
LOOSE_ENDS = 0.05  # uncovered points round a part, over those on it, from which it is worth moving
AROUND = 3.0  # spacings of the shape


class Cover:
    """Solves on construction. `places` then holds each part that fits anywhere at all."""

    def __init__(self, shape: Shape, scene: Scene, metres: float, seed: int) -> None:
        """`metres` is the length of the shape's unit."""
        self.shape, self.rng = shape, np.random.default_rng(seed)
        parts = in_parallel(lambda part: observe_part(Surface(part.points / metres)).surface, scene.parts)
        self.finders = [Finder(shape, part, scene.noise / metres) for part in parts]
        self.candidates: list[list[Place]] = [[] for _ in parts]
        self.places: dict[int, Place] = {}
        self.weights: dict[int, float] = {}  # about as many of the shape's points as each part should explain
        self.retried: set[int] = set()
        self.claims = np.zeros(len(shape.surface), int)  # how many parts explain each point

        areas = [len(finder.surface) * finder.surface.spacing**2 for finder in self.finders]
        self.order = sorted(range(len(areas)), key=lambda part: -areas[part])  # a larger part fits in fewer places
        for part in self.order:
            self.place_first(part)
        for _ in range(ROUNDS):
            before = self.worth()
            for part in [part for part in self.order if part in self.places]:
                self.improve(part)
            if self.worth() < before + PROGRESS * len(self.claims):
                break

    def put(self, part: int, place: Place | None) -> None:
        if part in self.places:
            self.claims[self.places.pop(part).claim] -= 1
        if place is not None:
            self.places[part] = place
            self.claims[place.claim] += 1

    def taken(self, but: int) -> np.ndarray:
        claims = self.claims.copy()
        if but in self.places:
            claims[self.places[but].claim] -= 1
        return claims > 0

    def worth(self) -> float:
        """The points explained, less what the parts forfeit for surface that the shape does not have."""
        return self.shape.shares[self.claims > 0].sum() - sum(
            self.forfeit(part, place) for part, place in self.places.items()
        )

    def forfeit(self, part: int, place: Place) -> float:
        return GAP_WEIGHT * self.weights[part] * (place.gap - 1)

    def gain(self, part: int, place: Place, taken: np.ndarray) -> float:
        return self.shape.shares[place.claim[~taken[place.claim]]].sum() - self.forfeit(part, place)

    def loose_ends(self, part: int) -> float:
        near = self.finders[part].around(self.places[part].shape_from_observed, AROUND * self.shape.surface.spacing)
        return np.count_nonzero(self.claims[near] == 0) / self.weights[part]

    def within_others(self, part: int, points: np.ndarray) -> np.ndarray:
        """Which of these points of the shape's frame lie in the box of another placed part."""
        covered = np.zeros(len(points), bool)
        for other, place in self.places.items():
            if other != part:
                covered |= (np.abs(place.box.local(points)) < place.box.size / 2 + place.finder.margin).all(1)
        return covered

    def twins(self, part: int) -> list[int]:
        """The other placed parts that have a like box."""
        return [
            other
            for other in self.places
            if other != part and len(self.finders[part].rotations_like(self.finders[other]))
        ]

    def place_first(self, part: int) -> None:
        finder, found, taken = self.finders[part], self.candidates[part], self.taken(part)
        free = [
            place
            for other in self.twins(part)[-2:]
            for place in self.candidates[other]
            if cost(place, taken) < DOUBTFUL
        ]
        found += finder.borrowed(free, taken)
        found += finder.mirrored([self.places[other] for other in self.twins(part)[-2:]], taken)
        for enough in GOOD, DOUBTFUL:
            if not any(cost(place, taken) < enough for place in found):
                found += finder.searched(taken, self.rng)
        if found:
            found += finder.reoriented(min(found, key=lambda place: cost(place, taken)), taken)
            best = min(found, key=lambda place: cost(place, taken))
            self.weights[part] = max(1, self.shape.shares[best.claim].sum())
            self.put(part, best)

    def best_known(self, part: int) -> Place:
        taken = self.taken(part)
        least = min(cost(place, taken) for place in self.candidates[part])
        hopeful = [place for place in self.candidates[part] if cost(place, taken) < least + HOPELESS]
        return max(hopeful, key=lambda place: self.gain(part, place, taken))

    def improve(self, part: int) -> None:
        finder, found, taken = self.finders[part], self.candidates[part], self.taken(part)
        if cost(self.places[part], taken) < CONVERGED and self.loose_ends(part) < LOOSE_ENDS:
            return
        doubtful = cost(self.places[part], taken) > DOUBTFUL and part not in self.retried
        if doubtful:
            self.retried.add(part)
            found += finder.searched(taken, self.rng)
            found += finder.mirrored([self.places[other] for other in [part, *self.twins(part)[:2]]], taken)
        if (best := self.best_known(part)) is not self.places[part]:
            found += finder.reoriented(best, taken)
            self.put(part, self.best_known(part))
        if self.loose_ends(part) > LOOSE_ENDS:
            found.append(finder.pulled(self.places[part], taken))
            self.put(part, self.best_known(part))
        if doubtful and cost(self.places[part], taken) > DOUBTFUL:
            self.evict_for(part)

    def evict_for(self, part: int) -> None:
        """Try the part where it fits best though another sits there, and place that one anew."""
        nothing = np.zeros(len(self.claims), bool)
        before, places = self.worth(), dict(self.places)
        found = self.candidates[part]
        found += self.finders[part].borrowed([places[other] for other in self.twins(part)], nothing)
        wanted = min(found, key=lambda place: place.gap)
        shared = {other: np.isin(place.claim, wanted.claim).sum() for other, place in places.items() if other != part}
        if wanted.gap > places[part].gap - BETTER or not shared:
            return
        other = max(shared, key=lambda other: shared[other] / max(self.weights[other], self.weights[part]))
        self.put(part, wanted)
        self.candidates[other] += self.finders[other].searched(self.taken(other), self.rng)
        self.put(other, self.best_known(other))
        if self.worth() < before:
            self.put(part, places[part])
            self.put(other, places[other])


def cost(place: Place, taken: np.ndarray) -> float:
    return place.gap + SHARED_COST * float(np.mean(taken[place.rows] & (place.rows >= 0)))
