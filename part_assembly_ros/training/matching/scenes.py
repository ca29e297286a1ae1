"""The generated scenes that matching is fitted to: broken or cut objects, and things that only seem to fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...synthetic.bodies import Bodies, cut_body
from ...synthetic.fractures.breaking import Broken, break_object
from ...synthetic.fractures.lookalikes import bag, cut_object, kit
from ...synthetic.fractures.lying import clipped, from_above
from ...synthetic.furniture.chairs import chair
from ...synthetic.furniture.members import surface_points
from ...synthetic.furniture.tables import table
from ...synthetic.views import seen_once
from ..breaks import random_recipe

CUT_EVERY, STRANGER_EVERY, NOISY_EVERY, BAG_EVERY, KIT_EVERY, VIEW_EVERY = 8, 3, 5, 3, 6, 4  # objects
CLIPPED, FROM_ABOVE = 0.42, 0.1  # shares of the broken objects
MOST_PARTS = 8  # of a piece of furniture

type ObjectMaker = Callable[[int], Broken]  # an object for each number


@dataclass(frozen=True, eq=False)
class KnownScene:
    """Pieces in their true poses."""

    clouds: list[np.ndarray]
    objects: np.ndarray  # which object each is of; a join between two objects is wrong

    @classmethod
    def whole(cls, clouds: list[np.ndarray]) -> KnownScene:
        return cls(clouds, np.zeros(len(clouds), int))

    @classmethod
    def unrelated(cls, clouds: list[np.ndarray]) -> KnownScene:
        return cls(clouds, np.arange(len(clouds)))


def generated_fragments(number: int) -> Broken:
    rng = np.random.default_rng([0, abs(number)])
    if number % CUT_EVERY == 0:
        return cut_object(rng, int(rng.uniform(5000, 18_000)), noise=max(0.0, rng.uniform(-0.5, 0.3)))
    recipe = random_recipe(rng)
    return break_object(recipe if number % NOISY_EVERY else replace(recipe, noise=rng.uniform(0.3, 0.65)), rng)


def generated_patches(bodies: Bodies, number: int) -> Broken:
    rng = np.random.default_rng([2, abs(number)])
    noise = max(0.0, rng.uniform(-0.6, 0.3))
    if number % CUT_EVERY:
        return cut_body(bodies, rng, int(rng.uniform(18_000, 42_000)), noise)
    return cut_object(rng, int(rng.uniform(8000, 36_000)), noise)


def as_scanned(broken: Broken, rng: np.random.Generator) -> Broken:
    """Fragments are scanned as they lie about half of the time, and else from all sides."""
    draw = rng.random()
    if draw > CLIPPED + FROM_ABOVE or not any(on_crack.any() for on_crack in broken.on_crack):
        return broken
    if draw < CLIPPED:
        return clipped(broken, rng.uniform(0.1, 0.4), rng)
    return from_above(broken, rng.uniform(0.2, 0.9), rng)


def fragment_scenes(make: ObjectMaker, number: int) -> Iterator[KnownScene]:
    """The object; and now and then a bag of like parts, or furniture."""
    rng, broken = np.random.default_rng([1, number]), make(number)
    clouds = as_scanned(broken, rng).points
    yield KnownScene.whole(clouds) if number % STRANGER_EVERY else with_stranger(clouds, broken.spacing, rng)
    if number % BAG_EVERY == 1:
        yield KnownScene.unrelated(bag(rng, max(0.0, rng.uniform(-0.15, 0.3))))
    if number % KIT_EVERY == 2:
        yield KnownScene.unrelated(kit(rng) if rng.random() < 0.3 else sparse_furniture(rng))


def patch_scenes(make: ObjectMaker, number: int) -> Iterator[KnownScene]:
    """The object; and now and then single views of another's pieces, whose outlines look like rims."""
    rng, broken = np.random.default_rng([1, number]), make(number)
    yield KnownScene.whole(broken.points)
    if number % VIEW_EVERY == 0 and len(views := seen_once(break_object(random_recipe(rng), rng), rng)) > 1:
        yield KnownScene.whole(views)


def with_stranger(clouds: list[np.ndarray], spacing: float, rng: np.random.Generator) -> KnownScene:
    other = break_object(replace(random_recipe(rng), pieces=4, points=5000), rng)
    stranger = other.points[rng.integers(len(other.points))] * spacing / other.spacing
    return KnownScene([*clouds, stranger], np.r_[np.zeros(len(clouds), int), 1])


def sparse_furniture(rng: np.random.Generator) -> list[np.ndarray]:
    parts, points = (chair if rng.random() < 0.7 else table)(rng), int(rng.choice([500, 1000, 1000, 2000]))
    return [surface_points(parts[index], points, rng) for index in rng.permutation(len(parts))[:MOST_PARTS]]
