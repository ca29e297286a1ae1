"""The generated scenes that matching is fitted to: broken or cut objects, and things that only seem to fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...synthetic.bodies import Bodies, cut_body
from ...synthetic.fractures.breaking import Broken, Recipe, break_object
from ...synthetic.fractures.lookalikes import bag, cut_object, kit
from ...synthetic.fractures.lying import clipped, from_above
from ...synthetic.furniture.chairs import chair
from ...synthetic.furniture.members import surface_points
from ...synthetic.furniture.tables import table
from ...synthetic.views import seen_once
from ..breaks import random_recipe

CUT_EVERY, STRANGER_EVERY, BAG_EVERY, KIT_EVERY, MESH_EVERY, VIEW_EVERY = 8, 5, 3, 6, 3, 4  # objects
SPARED, NOISY, LYING = 0.7, 0.45, 0.8  # shares of the broken objects
FROM_ABOVE = 0.15  # the share of those that lie which lack what faces down; the others are cut off by a plane
ROUNDED = 0.5  # the share of the solids whose pieces are worn round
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
    return break_object(fragment_recipe(rng), rng)


def fragment_recipe(rng: np.random.Generator) -> Recipe:
    """Most objects are spared some flaws: with all of them at once, few pieces would still fit, and teach little."""
    recipe = random_recipe(rng)
    if rng.random() < SPARED:
        points = int(np.clip(recipe.pieces * rng.uniform(1000, 2500), 12_000, 30_000))
        recipe = replace(recipe, points=points, unscanned=0.0, dropout=0.0, bevel=0.0, loss=recipe.loss / 2)
    if recipe.shape == "pot":
        return replace(recipe, faceless=max(0.0, rng.uniform(-0.4, 0.6)))
    if rng.random() < ROUNDED:
        return replace(recipe, rounding=rng.uniform(2, 7), roughness=rng.uniform(0.1, 0.3))
    return recipe


def generated_patches(bodies: Bodies, number: int) -> Broken:
    rng = np.random.default_rng([2, abs(number)])
    noise = max(0.0, rng.uniform(-0.6, 0.3))
    if number % CUT_EVERY:
        return cut_body(bodies, rng, int(rng.uniform(18_000, 42_000)), noise)
    return cut_object(rng, int(rng.uniform(8000, 36_000)), noise)


def as_scanned(broken: Broken, rng: np.random.Generator) -> Broken:
    """Fragments are scanned as they lie about half of the time, and else from all sides."""
    return lying(broken, rng) if rng.random() < 0.5 and has_cracks(broken) else broken


def has_cracks(broken: Broken) -> bool:
    return any(on_crack.any() for on_crack in broken.on_crack)


def lying(broken: Broken, rng: np.random.Generator) -> Broken:
    if rng.random() < FROM_ABOVE:
        return from_above(broken, rng.uniform(0.2, 0.9), rng)
    return clipped(broken, rng.uniform(0.1, 0.4), rng)


def with_noise(broken: Broken, noise: float, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.normal(points, noise * broken.spacing) for points in broken.exact]


def fragment_scenes(make: ObjectMaker, number: int) -> Iterator[KnownScene]:
    """The object; and now and then a bag of like parts, furniture, or the vertices of a meshed pot."""
    rng = np.random.default_rng([1, number])
    yield from scans_of(make(number), number % STRANGER_EVERY == 0, rng)
    if number % BAG_EVERY == 1:
        yield KnownScene.unrelated(bag(rng, max(0.0, rng.uniform(-0.15, 0.3))))
    if number % KIT_EVERY == 2:
        yield KnownScene.unrelated(kit(rng) if rng.random() < 0.3 else sparse_furniture(rng))
    if number % MESH_EVERY == 0:
        yield from meshed_pot(np.random.default_rng([3, number]))


def scans_of(broken: Broken, mixed: bool, rng: np.random.Generator) -> Iterator[KnownScene]:
    """From all sides, with a stranger if `mixed`; and mostly also as the pieces lie."""
    clouds = with_noise(broken, rng.uniform(0.25, 0.6), rng) if rng.random() < NOISY else broken.points
    yield with_stranger(clouds, broken.spacing, rng) if mixed else KnownScene.whole(clouds)
    if has_cracks(broken) and rng.random() < LYING:
        noisy = replace(broken, points=with_noise(broken, 0.5 * rng.random() ** 2, rng))
        yield KnownScene.whole(lying(noisy, rng).points)


def meshed_pot(rng: np.random.Generator) -> Iterator[KnownScene]:
    """A mesh has few vertices on the cracks of a thin wall, so that its sherds meet mostly by their edges."""
    pieces, (unscanned, faceless) = int(rng.integers(5, 15)), rng.uniform(0, [0.7, 0.3])
    points, roughness = int(pieces * rng.uniform(1200, 2200)), rng.uniform(0.12, 0.42)
    recipe = Recipe("pot", pieces, points, roughness=roughness, inequality=rng.random(), sampling="vertices")
    return scans_of(break_object(replace(recipe, unscanned=unscanned, faceless=faceless), rng), False, rng)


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
