"""The spread of broken objects that the models learn from."""

import numpy as np

from ..synthetic.fractures.breaking import SAMPLINGS, Recipe, broken_object
from ..synthetic.fractures.shapes import SHAPES

__all__ = ["Recipe", "broken_object", "random_recipe"]


def random_recipe(rng: np.random.Generator) -> Recipe:
    """The spread of objects and scanners that matching is fitted to."""

    def sometimes(chance: float, most: float) -> float:
        return float(rng.uniform(0, most) * (rng.random() < chance))

    pieces = int(rng.integers(3, 23))
    return Recipe(
        shape=str(rng.choice(list(SHAPES), p=[0.3, 0.14, 0.07, 0.13, 0.3, 0.06])),
        pieces=pieces,
        points=int(np.clip(pieces * np.exp(rng.uniform(np.log(500), np.log(4500))), 9000, 32_000)),
        roughness=rng.uniform(0.1, 0.42),
        fineness=rng.uniform(0.6, 1.05),
        inequality=rng.uniform(0, 1),
        texture=sometimes(0.4, 0.018),
        chips=int(sometimes(0.4, 25)),
        missing=int(sometimes(0.4, 3)),
        bevel=sometimes(0.3, 1.5),
        erosion=sometimes(0.3, 0.4),
        loss=sometimes(0.4, 3.0),
        unscanned=min(1.0, sometimes(0.3, 1.3)),
        noise=sometimes(0.65, 0.5),
        distortion=sometimes(0.4, 0.3),
        dropout=sometimes(0.3, 0.5),
        sampling=str(rng.choice(SAMPLINGS, p=[0.35, 0.12, 0.23, 0.08, 0.22])),
    )
