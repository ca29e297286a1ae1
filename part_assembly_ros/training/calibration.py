"""Fit a learned method's confidence to how often it is right on objects that it was not trained on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from tqdm import tqdm

from ..evaluation.metrics import score_parts
from ..evaluation.scrambling import LEVELS, scrambling
from ..geometry.rigid import moved
from ..geometry.surface import Surface
from ..learning.calibration import Calibrator, reliability
from ..preparation.scene import Scene

# From a category, a start and a scene, to each part's motion and cues.
Solver = Callable[[str, str, Scene], tuple[np.ndarray, np.ndarray]]

NUDGED, JUMBLED = 0.25, 0.12  # shares of the trials
RESTRAINT = 6.0  # the weight, in parts, of staying near the confidence that it started as


def calibrate(
    confidence: Calibrator,
    solve: Solver,
    objects: Iterator[tuple[str, list[np.ndarray]]],
    count: int,
    seed: int,
    unique: bool = False,
    nudged: float = NUDGED,
) -> Calibrator:
    """With `unique`, as for broken pieces, each part has one right pose, and none starts near it."""
    rng, cues, rights = np.random.default_rng(seed), [], []
    for category, clouds in tqdm(islice(objects, count), "calibrating", count, unit="object", disable=None):
        draw = rng.random()
        level = str(rng.choice(list(LEVELS))) if draw < nudged and not unique else "scratch"
        if jumbled := draw > 1 - JUMBLED:
            clouds = unrelated_things(clouds + next(objects)[1], rng)
        if not 2 <= len(clouds) <= 64:
            continue
        starts = scrambling(clouds, level, rng)
        scene = Scene.of({index: moved(start, cloud) for index, (start, cloud) in enumerate(zip(starts, clouds))})
        motions, found = solve(category * (rng.random() < 0.5), "scratch" if level == "scratch" else "observed", scene)
        right = np.zeros(len(clouds), bool)
        if not jumbled:
            right = score_parts(list(map(Surface, clouds)), motions @ starts, ~right, unique).strict
        # One part is right merely because the answer was laid over the truth by it. Alone it says nothing, and among
        # others it would flatter them.
        counted = np.arange(len(right)) != (rng.choice(np.flatnonzero(right)) if right.sum() > 1 else -1)
        cues.append(found[counted])
        rights.append(right[counted] & (right.sum() > 1))
    if cues:
        confidence = confidence.fit(np.vstack(cues), np.concatenate(rights), RESTRAINT)
        print(*reliability(confidence.chances(np.vstack(cues)), np.concatenate(rights)), sep="\n")
    return confidence


def unrelated_things(clouds: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """What has no assembly: a few parts of two objects at odd sizes, or boxes, cans, lumps and shards."""
    count = rng.integers(2, 9)
    if rng.random() < 0.4:
        return [clouds[i] * np.exp(rng.normal(0, 0.3)) for i in rng.permutation(len(clouds))[:count]]
    things = []
    for _ in range(count):
        directions = rng.normal(size=(1000, 3))
        power, upright = rng.choice([2, 30]), rng.choice([2, 30])
        across = (np.abs(directions[:, :2]) ** power).sum(1) ** (1 / power)
        points = directions / ((across**upright + np.abs(directions[:, 2]) ** upright) ** (1 / upright))[:, None]
        if rng.random() < 0.5:
            points = points[points @ rng.normal(size=3) > -0.2]
        things.append(points * np.exp(rng.normal(0, 0.45, 3)))
    return things
