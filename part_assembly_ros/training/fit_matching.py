"""Fit matching's small models from generated objects alone.

    python -m part_assembly_ros.training.fit_matching [--bodies bodies.npz] [--out FILE] [--only classifier]

With --bodies it fits the set for open patches, else the set for fragments.
Each model is fitted to what the earlier ones give, so refitting one calls for refitting the later ones.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..learning.weights import Arrays, Weights
from ..methods.matching.models import FRAGMENTS, NAME, PATCHES, SHIPPED_FILE, Models, read_weights
from ..synthetic.bodies import Bodies
from .matching.classifier import fit_classifier, fit_scaling, joins_of
from .matching.confidence import fit_link_confidence, fit_piece_confidence, outcome_of
from .matching.descriptor import fit_descriptor, pairs_of
from .matching.polish import examples_of, fit_polish
from .matching.scenes import (
    KnownScene,
    ObjectMaker,
    as_scanned,
    fragment_scenes,
    generated_fragments,
    generated_patches,
    patch_scenes,
)

STEPS = {"polish": 5000, "descriptor": 7000, "classifier": 3000, "confidence": 0}
FINE_TUNING = 0.2  # of those steps
# The numbers of the objects that each model sees, in that order.
OBJECTS = {
    FRAGMENTS: (range(120), range(280), range(280, 600), range(1000, 1078)),
    PATCHES: (range(150), range(330), range(330, 720), range(720, 860)),
}


@dataclass(frozen=True)
class Refit:
    """Replaces models in the file `out`, which starts as a copy of the shipped one."""

    out: Path
    subject: str = FRAGMENTS
    make: ObjectMaker = generated_fragments
    fine_tune: bool = False  # each model starts from the file's

    def run(self, model: str, numbers: Sequence[int], steps: int) -> None:
        weights = read_weights(self.out if self.out.exists() else SHIPPED_FILE)
        checkpoint = self.out.with_suffix(f".{self.subject}.{model}.checkpoint")
        fitted = self.fit(model, Models(weights, self.subject), tqdm(numbers, model, disable=None), steps, checkpoint)
        new = Weights.of(NAME, {f"{self.subject}.{name}": tensors for name, tensors in fitted.items()})
        replace(weights, tensors=weights.tensors | new.tensors).write(self.out)
        checkpoint.unlink(missing_ok=True)

    def fit(
        self, model: str, models: Models, numbers: Sequence[int], steps: int, checkpoint: Path
    ) -> dict[str, Arrays]:
        objects = ((self.make(number), np.random.default_rng([1, number])) for number in numbers)
        start = getattr(models, model, None) if self.fine_tune else None
        if model == "polish":
            return {model: fit_polish([examples_of(*drawn) for drawn in objects], steps, checkpoint, start)}
        if model == "descriptor":
            pairs = [pair for broken, rng in objects for pair in pairs_of(as_scanned(broken, rng), rng, models)]
            return {model: fit_descriptor(pairs, steps, checkpoint, start)}
        if model == "classifier":
            joins = [joins_of(scene, models) for scene in self.scenes(numbers)]
            classifier = fit_classifier(joins, steps, checkpoint, start)
            return {model: classifier, "scaling": fit_scaling(classifier, joins).tensors}
        outcomes = [outcome for scene in self.scenes(numbers) if (outcome := outcome_of(scene, models))]
        of_links = fit_link_confidence(outcomes, models.link_confidence if self.fine_tune else None)
        return {
            "link_confidence": of_links.tensors,
            "piece_confidence": fit_piece_confidence(outcomes, of_links).tensors,
        }

    def scenes(self, numbers: Sequence[int]) -> Iterator[KnownScene]:
        scenes_of = fragment_scenes if self.subject == FRAGMENTS else patch_scenes
        return (scene for number in numbers for scene in scenes_of(self.make, number) if len(scene.clouds) > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bodies", type=Path, help="a file that part_assembly_ros.training.bodies wrote")
    parser.add_argument("--out", type=Path, default=SHIPPED_FILE, help="the weights file (default: the shipped one)")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--fine-tune", action="store_true", help="start from the file's models")
    arguments = parser.parse_args()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    refit = Refit(arguments.out, fine_tune=arguments.fine_tune)
    if arguments.bodies:
        refit = replace(refit, subject=PATCHES, make=partial(generated_patches, Bodies.read(arguments.bodies)))
    for (model, steps), numbers in zip(STEPS.items(), OBJECTS[refit.subject]):
        if model in arguments.only:
            refit.run(model, numbers, round(steps * FINE_TUNING) if arguments.fine_tune else steps)


if __name__ == "__main__":
    main()
