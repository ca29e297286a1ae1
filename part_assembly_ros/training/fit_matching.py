"""Fit matching's small models from generated objects alone.

    python -m part_assembly_ros.training.fit_matching [--bodies bodies.npz] [--out FILE] [--only classifier]

With --bodies it fits the set for open patches, else the set for fragments.
Each model is fitted to what the earlier ones give, so refitting one calls for refitting the later ones.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..learning.weights import Weights
from ..methods.matching.cracks import Cracks
from ..methods.matching.models import FRAGMENTS, NAME, PATCHES, SHIPPED_FILE, Models, read_weights
from ..methods.matching.scans import Scans, prepare
from ..synthetic.bodies import Bodies, cut_body
from ..synthetic.fractures.breaking import Broken, break_object
from ..synthetic.fractures.lookalikes import cut_object, kit
from ..synthetic.views import seen_once
from .breaks import random_recipe
from .matching.classifier import fit_classifier, fit_confidence, fit_scaling, outcomes_of, verdicts_of
from .matching.descriptor import fit_descriptor, lessons_of
from .matching.polish import examples_of, fit_polish

MODELS = ("polish", "descriptor", "classifier", "confidence")
CUT_EVERY, STRANGER_EVERY, KIT_EVERY, VIEW_EVERY = 4, 3, 16, 7  # objects
# The numbers of the objects that each model sees.
OBJECTS: dict[str, Sequence[int]] = {
    "polish": range(120),
    "descriptor": range(280),
    "classifier": range(280, 1000),
    "confidence": range(1000, 1200),
}
PATCH_OBJECTS = {
    "polish": range(150),
    "descriptor": range(330),
    "classifier": range(330, 720),
    "confidence": range(720, 860),
}
STEPS = {"polish": 5000, "descriptor": 7000, "classifier": 3000, "confidence": 0}

type Source = Callable[[int], Broken]
type Trial = tuple[Cracks, Scans, np.ndarray, np.random.Generator]  # the array gives each piece's object


def generated(number: int) -> Broken:
    rng = np.random.default_rng([0, number])
    if number % CUT_EVERY:
        return break_object(random_recipe(rng), rng)
    return cut_object(rng, int(rng.uniform(5000, 18_000)), noise=max(0.0, rng.uniform(-0.5, 0.3)))


def generated_patches(bodies: Bodies, number: int) -> Broken:
    rng = np.random.default_rng([2, abs(number)])
    noise = max(0.0, rng.uniform(-0.6, 0.3))
    if number % CUT_EVERY:
        return cut_body(bodies, rng, int(rng.uniform(18_000, 42_000)), noise)
    return cut_object(rng, int(rng.uniform(8000, 36_000)), noise)


def trials(numbers: Sequence[int], source: Source, models: Models, kind: type[Cracks]) -> Iterator[Trial]:
    """Each object, some with a stranger among the pieces; kits, in which every join is wrong; and single views."""
    for number in numbers:
        rng, broken = np.random.default_rng([1, number]), source(number)
        clouds, objects = list(broken.points), [0] * len(broken.points)
        if number % STRANGER_EVERY == 0:
            other = source(number - CUT_EVERY)
            clouds.append(other.points[rng.integers(len(other.points))] * broken.spacing / other.spacing)
            objects.append(1)
        yield trial(clouds, np.array(objects), rng, models, kind)
        if number % KIT_EVERY == 0:
            parts = kit(rng)
            yield trial(parts, np.arange(len(parts)), rng, models, kind)
        if models.subject == PATCHES and number % VIEW_EVERY == 0:
            views = seen_once(break_object(random_recipe(rng), rng), rng)
            if len(views) > 1:
                yield trial(views, np.zeros(len(views), int), rng, models, kind)


class Unscored(Cracks):
    """For gathering what the judge is fitted to, when there is no judge yet."""

    def odds(self, evidence: np.ndarray) -> np.ndarray:
        return np.zeros(len(evidence))


def trial(
    clouds: list[np.ndarray], objects: np.ndarray, rng: np.random.Generator, models: Models, kind: type[Cracks]
) -> Trial:
    scans = prepare(clouds, models)
    return kind(scans), scans, objects, rng


def fit(model: str, numbers: Sequence[int], steps: int, out: Path, subject: str, source: Source = generated) -> None:
    """Replace one model in the file `out`, which starts as a copy of the shipped one."""
    weights, checkpoint = (
        read_weights(out if out.exists() else SHIPPED_FILE),
        out.with_suffix(f".{subject}.{model}.checkpoint"),
    )
    models, objects = Models(weights, subject), ((source(n), np.random.default_rng([1, n])) for n in numbers)
    if model == "polish":
        fitted = {model: fit_polish([examples_of(*drawn) for drawn in objects], steps, checkpoint)}
    elif model == "descriptor":
        lessons = [lesson for drawn in objects for lesson in lessons_of(*drawn, models)]
        fitted = {model: fit_descriptor(lessons, steps, checkpoint)}
    elif model == "classifier":
        verdicts = [verdicts_of(*drawn) for drawn in trials(numbers, source, models, Unscored)]
        classifier = fit_classifier(verdicts, steps, checkpoint)
        fitted = {model: classifier, "scaling": fit_scaling(classifier, verdicts).tensors}
    else:
        fitted = {
            model: fit_confidence([outcomes_of(*drawn) for drawn in trials(numbers, source, models, Cracks)]).tensors
        }
    new = Weights.of(NAME, {f"{subject}.{name}": tensors for name, tensors in fitted.items()})
    replace(weights, tensors=weights.tensors | new.tensors).write(out)
    checkpoint.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bodies", type=Path, help="a file that part_assembly_ros.training.bodies wrote")
    parser.add_argument("--out", type=Path, default=SHIPPED_FILE, help="the weights file (default: the shipped one)")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for model in (model for model in MODELS if model in arguments.only):
        if arguments.bodies:
            source = partial(generated_patches, Bodies.read(arguments.bodies))
            fit(model, PATCH_OBJECTS[model], STEPS[model], arguments.out, PATCHES, source)
        else:
            fit(model, OBJECTS[model], STEPS[model], arguments.out, FRAGMENTS)


if __name__ == "__main__":
    main()
