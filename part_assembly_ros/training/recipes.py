"""From files to a weights file, for pose diffusion; and the job that every learned method runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ..errors import InputError
from ..geometry.surface import Surface
from ..learning.calibration import Calibrator
from ..learning.contact_model.confidence import untrained_contact_confidence
from ..learning.contact_model.network import ContactNetwork
from ..learning.devices import device_of
from ..learning.pose_model.confidence import untrained_confidence
from ..learning.pose_model.furniture import FurnitureNetwork, network_class, with_encoder
from ..learning.pose_model.kit import BoxedParts
from ..learning.pose_model.network import PoseNetwork
from ..learning.weights import Arrays, Weights
from ..methods.matching.keypoints import SUBJECT, describe_pieces
from ..methods.matching.models import FRAGMENTS, INPUTS, PATCHES, Models, shipped
from ..methods.pose_diffusion.contact_diffusion import ContactDiffusion
from ..methods.pose_diffusion.furniture import PoseDiffusion
from ..settings import Settings
from ..synthetic.bodies import Bodies
from .assemblies import Assemblies, has_twin, plain, read_examples
from .calibration import NUDGED, calibrate
from .contact_task import ContactTask, SolvedGraph, solved_graphs
from .furniture_task import EncoderTask, FurnitureTask
from .loop import Effort, Task, rank, train
from .pieces import Pieces
from .pose_task import PoseTask
from .rows import CATEGORIES, SLOT, SLOT_WITH_POINTS, RowSupply, Source, packed

Objects = Iterator[tuple[str, list[np.ndarray]]]

HELD_OUT_EVERY = 20  # objects
ROW = 32  # parts; longer if an example needs it
HINTED = 0.35  # share of the furniture that comes with rough poses
ENCODER_SHARE = 0.15  # of the time, for a point encoder that is new
GRAPHS_A_MINUTE = 40  # objects of pieces that are prepared for each minute of training


@dataclass(frozen=True)
class Job:
    data: list[Path]
    out: Path
    minutes: float
    device: str = "auto"
    seed: int = 0
    base: Path | None = None  # weights to fine-tune
    trials: int = 300  # objects on which the confidence is calibrated
    generated: float = 0.35  # pose diffusion: the share of generated furniture
    views: float = 0.1  # pose diffusion: the share of the furniture that is seen from one side
    held_out: Sequence[Path] = ()  # pose diffusion: further objects, only to validate and calibrate on
    pace: float = 0.0  # of the full learning rate; 0 chooses
    category: str = ""  # pose diffusion: one of PIECES, or empty for furniture
    bodies: Path | None = None  # from which figures are generated
    objects: int = 5000  # files that are read, at most
    encoder: bool = False  # pose diffusion: give a model of furniture the point encoder, if it has none
    upright: bool = True  # zero-shot: whether the shapes stand on their xy-plane

    def checkpoint(self, name: str) -> Path:
        return self.out.with_suffix(f".{name}.checkpoint")

    def begin(self, kind: str, name: str, network_class: Any, **design: Any) -> Any:
        """One of the file's networks, new or from the base, on its device."""
        if not self.out.parent.is_dir():
            raise InputError(f"the folder of {self.out} does not exist")
        device = device_of(self.device)
        if device.type == "cuda" and "LOCAL_RANK" in os.environ:
            torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
        torch.manual_seed(self.seed)
        network = Weights.read(self.base, kind).network(name, network_class) if self.base else network_class(**design)
        torch.manual_seed(self.seed + 1 + rank() + self.resumed(name))
        return network.to(device).train()

    def resumed(self, name: str) -> int:
        """A number that differs for each resumption, so that none sees the same batches again."""
        return self.checkpoint(name).stat().st_mtime_ns % 2**31 if self.checkpoint(name).exists() else 0

    def train(self, name: str, task: Task, share: float = 1.0) -> tuple[Any, Effort]:
        """For this share of the job's time."""
        budget = Effort(seconds=60 * share * self.minutes)
        return train(task, budget, self.checkpoint(name), self.pace or (0.6 if self.base else 1))

    def train_poses(
        self,
        name: str,
        network: PoseNetwork,
        source: Source,
        held: Iterable[tuple[str, BoxedParts]],
        row: int,
        share: float,
    ) -> tuple[PoseNetwork, Effort]:
        with closing(self.supply(name, network, source, row)) as supply:
            checks = {"held-out": packed(held, row)}
            task = PoseTask(network, supply, checks, HINTED if name == "poses" else 0.65, self.upright)
            return self.train(name, task, share)

    def supply(self, name: str, network: PoseNetwork, source: Source, row: int, slot: np.dtype = SLOT) -> RowSupply:
        cores = (len(os.sched_getaffinity(0)) - 2) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        seeds = np.random.SeedSequence([self.seed, rank(), self.resumed(name)])
        return RowSupply(source, row, max(1, cores) if network.upright.is_cuda else 1, seeds, slot)

    def end(
        self,
        method: Any,
        kind: str,
        trained: dict[str, tuple[Any, Effort]],
        trials: Objects,
        frozen: dict[str, Arrays] | None = None,
        untrained: Callable[[], Calibrator] = untrained_confidence,
        nudged: float = NUDGED,
        **facts: Any,
    ) -> None:
        """Calibrate the confidence on the `trials`, and write the file."""
        if rank() > 0:
            return
        base = Weights.read(self.base, kind) if self.base else None
        confidence = Calibrator(base.arrays("confidence")) if base else untrained()
        networks = (
            {name: network for name, (network, _) in trained.items()}
            | (frozen or {})
            | {"confidence": confidence.tensors}
        )
        runs = [*(base.facts["runs"] if base else []), {name: vars(effort) for name, (_, effort) in trained.items()}]
        weights = Weights.of(kind, networks, runs=runs, **facts)
        solver = cache(
            lambda category, start: method(Settings(category=category, start=start, device=self.device), weights)
        )
        confidence = calibrate(
            confidence,
            lambda *given: solver(*given[:2]).solve(given[2]),
            trials,
            self.trials,
            self.seed,
            "contacts" in trained,
            nudged,
        )
        Weights.of(kind, networks | {"confidence": confidence.tensors}, runs=runs, **facts).write(self.out)
        for name in trained:
            self.checkpoint(name).unlink(missing_ok=True)
        print(f"wrote {self.out}")


def held_out(objects: int) -> np.ndarray:
    return np.arange(objects) % HELD_OUT_EVERY == HELD_OUT_EVERY - 1


def train_pose_diffusion(job: Job) -> None:
    if job.base:
        facts = Weights.read(job.base, "pose_diffusion").facts
        if "anchored" in facts:
            raise InputError(f"{job.base} sees pieces only as boxes, and can be used but not trained; leave out --from")
        if ("contacts" in facts["designs"]) != bool(job.category):
            raise InputError(f"{job.base} is not a model of {job.category or 'furniture'}; see --category")
    (train_on_pieces if job.category else train_on_furniture)(job)


def train_on_pieces(job: Job) -> None:
    if job.category == "mannequin" and not job.bodies and not (job.data and job.generated == 0):
        raise InputError("generating figures needs --bodies; or give your own, with --generated 0")
    network, rng = job.begin("pose_diffusion", "contacts", ContactNetwork), np.random.default_rng([job.seed, rank()])
    wanted = min(job.objects, 1 + round(GRAPHS_A_MINUTE * job.minutes))
    examples, others = (read_examples(paths, wanted + job.trials, pieces=True) for paths in (job.data, job.held_out))
    bodies = Bodies.read(job.bodies) if job.bodies else None
    models = keypoint_models(job)

    def objects(aside: bool) -> Objects:
        own = [example for example, out in zip(examples, held_out(len(examples))) if out == aside] + aside * others
        figures = bodies and bodies.only(held_out(len(bodies.vertices)) == aside)
        return Pieces(own or examples, figures, job.generated).objects(rng)

    def graphs(aside: bool, count: int) -> list[SolvedGraph]:
        device, frozen = next(network.parameters()).device, Weights.of("pose_diffusion", models, inputs=INPUTS)
        found = solved_graphs(islice(objects(aside), count + 1), frozen, device)
        return list(tqdm(found, "finding contacts", count, unit="object", disable=None))

    task = ContactTask(network, graphs(False, wanted), graphs(True, wanted // HELD_OUT_EVERY))
    if not task.examples:
        raise InputError("the pieces show no broken face and no open edge, so there is nothing to learn from")
    trained = {"contacts": job.train("contacts", task)}
    method = partial(ContactDiffusion, describe=describe_pieces)
    job.end(
        method,
        "pose_diffusion",
        trained,
        objects(True),
        models,
        untrained_contact_confidence,
        inputs=INPUTS,
        category=job.category,
    )


def keypoint_models(job: Job) -> dict[str, Arrays]:
    """The networks that describe keypoints. They stay as they are: the base's, or else matching's for this category."""
    models = shipped(PATCHES if job.category == "mannequin" else FRAGMENTS)
    if job.base and (base := Weights.read(job.base, "pose_diffusion")).facts["category"] == job.category:
        models = Models(base, SUBJECT)
    return {f"{SUBJECT}.polish": models.polish, f"{SUBJECT}.descriptor": models.descriptor}


def train_on_furniture(job: Job) -> None:
    kind = network_class(Weights.read(job.base, "pose_diffusion")) if job.base else PoseNetwork
    network = job.begin("pose_diffusion", "poses", kind, categories=CATEGORIES)
    examples, others = (read_examples(paths, job.objects) for paths in (job.data, job.held_out))
    aside, rng = held_out(len(examples)), np.random.default_rng(job.seed)
    seen = [example for example, out in zip(examples, aside) if not out]
    # The network knows a twin by heart, so one would flatter the held-out loss and make the confidence too high.
    unseen = [example for example, out in zip(examples, aside) if out and not has_twin(example, seen)]
    others = [example for example in others if not has_twin(example, seen)]
    held = ((example.category, BoxedParts.of(list(map(Surface, plain(example, rng))))) for example in unseen + others)
    row = max([ROW, *(len(example.clouds) for example in examples)])
    source, encoder = Assemblies(seen, job.generated, job.views), job.encoder or kind is FurnitureNetwork
    if encoder:
        trained = {"poses": train_with_encoder(job, network, source, packed(held, row, SLOT_WITH_POINTS))}
    else:
        trained = {"poses": job.train_poses("poses", network, source, held, row, 1)}
    sources = [Assemblies(some, 0.05, job.views, 0.3) for some in (unseen, others) if some]
    # With too few objects to hold any out, the confidence is for new scans of these very objects.
    sources = sources or [Assemblies(examples, job.generated, job.views, 0.5)]
    trials = (source.draw(rng, rng.random() < job.views) for source in cycle(sources))
    job.end(PoseDiffusion, "pose_diffusion", trained, trials, encoder=encoder)
    job.checkpoint("encoder").unlink(missing_ok=True)


def train_with_encoder(job: Job, network: PoseNetwork, source: Source, held: np.ndarray) -> tuple[PoseNetwork, Effort]:
    """A network that has no point encoder gets one, which is pretrained first."""
    with closing(job.supply("poses", network, source, held.shape[1], SLOT_WITH_POINTS)) as supply:
        share = 1.0
        if not isinstance(network, FurnitureNetwork):
            network, share = with_encoder(network), 1 - ENCODER_SHARE
            autoencoder = job.train("encoder", EncoderTask(network.encoder, supply, held), ENCODER_SHARE)[0]
            network.encoder = autoencoder.blocks[0]
        return job.train("poses", FurnitureTask(network, supply, {"held-out": held}, HINTED), share)
