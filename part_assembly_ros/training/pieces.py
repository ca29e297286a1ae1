"""Broken objects and cut figures to learn from, each in the frame of one of its pieces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..geometry.surface import Surface
from ..learning.pose_model.kit import Kit
from ..learning.pose_model.network import Hint, Poses
from ..synthetic.bodies import Bodies, rough_patches
from ..synthetic.fractures.breaking import break_object
from ..synthetic.fractures.shapes import random_axes
from .assemblies import Example, plain
from .breaks import random_recipe
from .pose_task import PoseTask, Rows

POINTS = 500  # of a piece: they need only show its box and how it fills that
VARIANTS = 12  # of each generated break, which takes far longer to make than they do
OTHER_ANCHOR = 0.15  # share of the objects whose anchor is not the largest piece
ALONE = 0.5  # share of the objects of which only the anchor is given


class Pieces:
    """An endless supply: the examples, and a share of generated figures if there are `bodies`, else of breaks."""

    def __init__(self, examples: Sequence[Example], bodies: Bodies | None, generated_share: float) -> None:
        self.examples, self.bodies = examples, bodies
        self.generated_share = generated_share if examples else 1.0

    def objects(self, rng: np.random.Generator) -> Iterator[tuple[str, list[np.ndarray]]]:
        breaks = broken_variants(rng)
        while True:
            if rng.random() >= self.generated_share:
                yield "", plain(self.examples[int(rng.integers(len(self.examples)))], rng, POINTS)
            else:
                yield "", rough_patches(self.bodies, POINTS, rng) if self.bodies else next(breaks)

    def kits(self, rng: np.random.Generator) -> Iterator[tuple[str, Kit]]:
        for category, clouds in self.objects(rng):
            kit = Kit.of([Surface(cloud) for cloud in clouds])
            anchor = rng.integers(len(clouds)) if rng.random() < OTHER_ANCHOR else kit.sizes.sum(1).argmax()
            turn = kit.axes[anchor]
            yield category, replace(kit, centres=(kit.centres - kit.centres[anchor]) @ turn, axes=turn.T @ kit.axes)


def broken_variants(rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
    """Each break squashed anew, with some neighbouring pieces left unbroken."""
    while True:
        recipe = replace(random_recipe(rng), pieces=int(rng.integers(5, 17)), points=7000, sampling="random")
        pieces = break_object(replace(recipe, missing=0, unscanned=0), rng).points
        for _ in range(VARIANTS if len(pieces) > 1 else 0):
            clouds, squash = list(pieces), random_axes(rng) * np.exp(rng.normal(0, 0.2, 3))
            for _ in range(rng.integers(len(clouds) - 1) if rng.random() < 0.7 else 0):
                cloud = clouds.pop(rng.integers(len(clouds)))
                nearest = int(np.argmin([np.linalg.norm(other.mean(0) - cloud.mean(0)) for other in clouds]))
                clouds[nearest] = np.vstack([clouds[nearest], cloud])
            yield [cloud[rng.permutation(len(cloud))[:POINTS]] @ squash for cloud in clouds]


class AnchoredTask(PoseTask):
    """The anchor is always given, and often some more of the pieces, the large ones most often."""

    def hint(self, truth: Poses, rows: Rows, together: Tensor, draw: Tensor) -> Hint:
        share = ((draw - ALONE) / (1 - ALONE)).clamp(min=0) ** 0.5
        luck = torch.rand_like(draw) ** (1 + 4 * rows["weight"][..., None])
        given = (luck < 0.9 * share) | (truth.centres.norm(dim=-1, keepdim=True) < 1e-6)
        return Hint(truth, given.float(), torch.ones_like(draw))

    def importance(self, hint: Hint) -> Tensor:
        return 1 - 0.85 * hint.given[..., 0]
