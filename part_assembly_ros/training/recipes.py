"""From files to a weights file, for each learned method."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..methods.learning.weights import device_of, halved, read_tensors, write_tensors
from ..methods.pose_diffusion.network import PoseNetwork
from ..methods.zero_shot.prior import ShapePrior
from .assemblies import Assemblies, plain, read_examples
from .loop import Effort, rank, train
from .pose_task import PoseTask
from .prior_task import PriorTask
from .rows import CATEGORIES, RowSupply, packed
from .shapes import read_shapes

HELD_OUT_EVERY = 20  # objects
ROW = 32  # parts; longer if an example needs it
SKETCHES, SKETCH_POINTS, SKETCH_STEP = 3072, 384, 1 / 48  # stored as int8, in steps of the RMS radius


@dataclass(frozen=True)
class Job:
    data: list[Path]
    out: Path
    minutes: float
    device: str = "auto"
    seed: int = 0
    base: Path | None = None  # weights to fine-tune
    generated: float = 0.35  # pose diffusion: the share of generated furniture
    upright: bool = True  # shape prior: whether the shapes stand on their xy-plane

    @property
    def checkpoint(self) -> Path:
        return self.out.with_suffix(".checkpoint")

    def begin(self, kind: str, network_class: Any, **design: Any) -> Any:
        """The network to train, on its device."""
        if not self.out.parent.is_dir():
            raise InputError(f"the folder of {self.out} does not exist")
        device = device_of(self.device)
        if device.type == "cuda" and "LOCAL_RANK" in os.environ:
            torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        torch.manual_seed(self.seed)
        if self.base is None:
            network = network_class(**design)
        else:
            tensors, facts = read_tensors(self.base, kind)
            network = network_class(**facts["design"])
            network.load_state_dict({name: tensors[name] for name in network.state_dict()})
        torch.manual_seed(self.seed + 1 + rank())
        return network.to(device)

    def end(self, kind: str, network: Any, effort: Effort, tensors: dict[str, torch.Tensor], **facts: Any) -> None:
        write_tensors(self.out, kind, halved(network) | tensors, {"design": network.design, **vars(effort), **facts})
        self.checkpoint.unlink(missing_ok=True)
        print(f"wrote {self.out} after {effort.steps} steps")


def held_out(count: int) -> np.ndarray:
    return np.arange(count) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1


def train_pose_diffusion(job: Job) -> None:
    network = job.begin("pose_diffusion", PoseNetwork, categories=CATEGORIES)
    examples, rng = read_examples(job.data), np.random.default_rng(job.seed)
    aside = held_out(len(examples))
    kept = [example for example, out in zip(examples, aside) if not out]
    length = max([ROW, *(len(example.clouds) for example in examples)])
    checks = {"held-out": packed(((e.category, plain(e, rng)) for e, out in zip(examples, aside) if out), length)}
    on_gpu = network.upright.is_cuda
    workers = max(1, (len(os.sched_getaffinity(0)) - 2) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))) if on_gpu else 1
    seeds = np.random.SeedSequence(
        [job.seed, rank(), job.checkpoint.stat().st_mtime_ns if job.checkpoint.exists() else 0]
    )
    supply = RowSupply(Assemblies(kept, job.generated), length, workers, seeds)
    try:
        network, effort = train(PoseTask(network, supply, checks), job.minutes, job.checkpoint, 0.5 if job.base else 1)
    finally:
        supply.close()
    if rank() == 0:
        job.end("pose_diffusion", network, effort, {})


def train_zero_shot(job: Job) -> None:
    network = job.begin("zero_shot", ShapePrior)
    shapes = read_shapes(job.data, job.upright, np.random.default_rng(job.seed))
    aside = held_out(len(shapes))
    network, effort = train(PriorTask(network, shapes[~aside], shapes[aside]), job.minutes, job.checkpoint)
    if rank() == 0:
        generator, count = torch.Generator().manual_seed(job.seed), min(SKETCHES, 32 + 4 * len(shapes))
        drawn = torch.cat(
            [network.draw(len(some), SKETCH_POINTS, generator) for some in torch.arange(count).split(256)]
        )
        sketches = (drawn / SKETCH_STEP).round().clamp(-127, 127).to(torch.int8)
        job.end("zero_shot", network, effort, {"sketches": sketches}, sketch_step=SKETCH_STEP, upright=job.upright)
