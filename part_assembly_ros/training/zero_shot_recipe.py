"""From whole shapes to the weights of `zero_shot`. No part, label or pose is ever read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
from tqdm import tqdm

from ..errors import InputError
from ..learning.devices import device_of
from ..learning.pose_model.network import PoseNetwork
from ..learning.weights import Weights
from ..methods.zero_shot.confidence import untrained_confidence
from ..methods.zero_shot.method import INITIAL_POSES, NAME, PRIOR, ZeroShot
from ..methods.zero_shot.prior import ShapePrior
from ..preparation.scene import Scene
from ..settings import Settings
from .prior_task import PriorTask
from .recipes import ROW, Job, Objects, held_out
from .shapes import Divisions, Shape, read_shapes

PRIOR_SHARE = 0.55  # of the time; the initial pose network gets the rest
POSE_DESIGN = {"categories": [], "width": 128, "layers": 6, "heads": 4}
CPU_DESIGN = {"width": 96, "layers": 6}  # of a new prior; a CPU would not get a larger one far enough
CLOUDS_A_MINUTE, MOST_CLOUDS = {"cpu": 400, "cuda": 10_000}, 100_000  # that are prepared for the prior
HELD_OUT_DRAWS = 400
NUDGED = 0.7  # share of the calibration's trials that start from rough poses


class BothWays:
    """Solves with the warm start and without it in turn, since one confidence serves both."""

    def __init__(self, settings: Settings, weights: Weights) -> None:
        self.solvers = cycle([ZeroShot(replace(settings, warm_start=warm), weights) for warm in (True, True, False)])

    def solve(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        return next(self.solvers).solve(scene)


def train_zero_shot(job: Job) -> None:
    if job.base and PRIOR not in Weights.read(job.base, NAME).facts["designs"]:
        raise InputError(
            f"{job.base} holds the prior of version 0.1, which can be used but not trained; leave out --from"
        )
    device, rng = device_of(job.device).type, np.random.default_rng(job.seed)
    network = job.begin(NAME, PRIOR, ShapePrior, **(CPU_DESIGN if device == "cpu" else {}))
    clouds = read_shapes(job.data, job.upright, rng)
    clouds = clouds[:: -(-len(clouds) // job.objects)]
    shapes = [Shape.of(cloud, rng) for cloud in tqdm(clouds, "dividing", unit="shape", disable=None)]
    seen, aside = (
        [shape for shape, out in zip(shapes, held_out(len(shapes))) if out == held] for held in (False, True)
    )
    source, unseen, draws = Divisions(seen), Divisions(aside), min(HELD_OUT_DRAWS, 20 * len(aside))

    count = int(np.clip(CLOUDS_A_MINUTE[device] * job.minutes, 32, MOST_CLOUDS))
    task = PriorTask(network, source.clouds(count, rng), unseen.clouds(draws, rng), job.upright)
    trained = {PRIOR: job.train(PRIOR, task, PRIOR_SHARE)}
    network, kits = job.begin(NAME, INITIAL_POSES, PoseNetwork, **POSE_DESIGN), islice(unseen.kits(rng), draws)
    trained[INITIAL_POSES] = job.train_poses(INITIAL_POSES, network, source, kits, ROW, 1 - PRIOR_SHARE)
    trials = divided_objects(aside or shapes, rng)
    job.end(BothWays, NAME, trained, trials, untrained=untrained_confidence, nudged=NUDGED, upright=job.upright)


def divided_objects(shapes: Sequence[Shape], rng: np.random.Generator) -> Objects:
    """The regions stand in for parts, since there are no real ones to calibrate on."""
    source = Divisions(shapes)
    while True:
        regions = source.regions(source.shape(rng), rng, 600)
        yield "", [points.astype(float) for points, _ in regions]
