"""Broken objects and cut figures to learn from: the user's, and generated ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.surface import Surface
from ..synthetic.bodies import Bodies, cut_body
from ..synthetic.fractures.breaking import break_object
from ..synthetic.fractures.lookalikes import cut_object
from .assemblies import Example
from .breaks import random_recipe

UNWORN = 0.5  # share of the generated breaks
OTHER_FIGURES = 0.15  # share of the generated figures that are not human


@dataclass(frozen=True, eq=False)
class Pieces:
    """An endless supply: the examples, and a share of generated figures if there are `bodies`, else of breaks."""

    examples: Sequence[Example]
    bodies: Bodies | None
    generated_share: float

    def objects(self, rng: np.random.Generator) -> Iterator[tuple[str, list[np.ndarray]]]:
        """Each piece's points in its assembled pose, at one density."""
        while True:
            if self.examples and rng.random() >= self.generated_share:
                clouds = scanned_again(self.examples[int(rng.integers(len(self.examples)))].clouds, rng)
            else:
                clouds = cut_figure(self.bodies, rng) if self.bodies else random_break(rng)
            if len(clouds) > 1:
                yield "", clouds


def scanned_again(clouds: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """With fewer points, and perhaps with noise."""
    kept, noise = rng.uniform(0.5, 1), max(0.0, rng.uniform(-0.3, 0.3)) * Surface(max(clouds, key=len)).spacing
    return [rng.normal(rng.permutation(cloud)[: 1 + int(kept * len(cloud))], noise) for cloud in clouds]


def random_break(rng: np.random.Generator) -> list[np.ndarray]:
    recipe = random_recipe(rng)
    if rng.random() < UNWORN:
        recipe = replace(recipe, bevel=0, erosion=0, loss=0, unscanned=0, dropout=0, noise=recipe.noise / 2)
    return break_object(recipe, rng).points


def cut_figure(bodies: Bodies, rng: np.random.Generator) -> list[np.ndarray]:
    points, noise = int(rng.uniform(18_000, 42_000)), max(0.0, rng.uniform(-0.6, 0.3))
    if rng.random() < OTHER_FIGURES:
        return cut_object(rng, points, noise).points
    return cut_body(bodies, rng, points, noise).points
