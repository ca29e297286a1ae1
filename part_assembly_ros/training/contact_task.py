"""The loss of the contact denoiser: which contacts are real, and how far off the poses are that it solves for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry.surface import Surface
from ..learning.contact_model.contacts import ContactGraph, contact_graph
from ..learning.contact_model.motions import inverted
from ..learning.contact_model.network import ContactNetwork
from ..learning.contact_model.pose_graph import deviations
from ..learning.contact_model.sampler import SCHEDULE, denoising_steps
from ..learning.weights import Weights
from ..methods.matching.keypoints import describe_pieces
from .loop import Task
from .optimiser import Optimiser

REAL_SHIFT, REAL_ANGLE = 3.0, 0.3  # spacings and radians within which a contact counts as real
STRANGER_EVERY = 5  # objects
ELSEWHERE = 1e3  # spacings: where a piece of another object belongs
STEPS = 3  # of the diffusion that are learnt from at a time
MOST_PIECES = 16  # that are learnt from at a time, as the work grows with their square
JITTER = 0.06  # of the evidence


@dataclass(frozen=True, eq=False)
class SolvedGraph:
    graph: ContactGraph
    poses: Tensor  # (P, 4, 4) the true ones, in spacings

    def only(self, kept: Tensor) -> SolvedGraph:
        """With the pieces of a (P,) mask."""
        graph = self.graph
        rows = kept[graph.pieces].all(1).nonzero()[:, 0]
        own = graph.frames[rows], graph.extents[rows], graph.evidence[rows], graph.shared[rows][:, rows]
        return SolvedGraph(
            ContactGraph((kept.cumsum(0) - 1)[graph.pieces[rows]], *own, graph.radii[kept]), self.poses[kept]
        )


def solved_graphs(
    objects: Iterable[tuple[str, list[np.ndarray]]], weights: Weights, device: torch.device
) -> Iterator[SolvedGraph]:
    """Of assembled objects, some with a piece of the previous one among their own."""
    for number, ((_, previous), (_, clouds)) in enumerate(pairwise(objects), 1):
        strangers = []
        if number % STRANGER_EVERY == 0:
            stranger = previous[len(previous) // 2]
            strangers = [stranger * Surface(clouds[0]).spacing / Surface(stranger).spacing]
        description = describe_pieces(clouds + strangers, weights)
        if len(description.putative.weights):
            poses = inverted(description.piece_from_observed)
            poses[:, :3, 3] /= description.spacing
            poses[:, :3, 3] -= poses[0, :3, 3].clone()
            poses[len(clouds) :, :3, 3] += ELSEWHERE
            yield SolvedGraph(contact_graph(description, device), poses.float().to(device))


class ContactTask(Task):
    """It learns along its own sampling paths. Noise about the true poses would teach it to trust whatever fits."""

    def __init__(
        self, network: ContactNetwork, examples: Sequence[SolvedGraph], held_out: Sequence[SolvedGraph]
    ) -> None:
        super().__init__()
        self.network, self.examples, self.held_out = network, examples, held_out

    def optimiser(self) -> Optimiser:
        return Optimiser(
            self.network, [weight for weight in self.network.parameters() if weight.ndim == 2 and len(weight) > 8]
        )

    def forward(self) -> Tensor:
        example = self.examples[int(torch.randint(len(self.examples), ()))]
        kept = torch.rand_like(example.graph.radii) < (1.4 - 0.7 * float(torch.rand(()))) * min(
            1, MOST_PIECES / len(example.poses)
        )
        kept[example.graph.pieces[0]] = True
        example = example.only(kept)
        graph = replace(
            example.graph, evidence=example.graph.evidence + JITTER * torch.randn_like(example.graph.evidence)
        )
        schedule = [
            SCHEDULE[0],
            *(SCHEDULE[1 + step] for step in torch.randperm(len(SCHEDULE) - 1)[: STEPS - 1].sort().values),
        ]
        with torch.autocast(graph.radii.device.type, enabled=False):
            return torch.stack(losses(self.network, replace(example, graph=graph), schedule)).sum(1).mean()

    def validate(self, network: ContactNetwork) -> dict[str, float]:
        if not self.held_out:
            return {}
        generator = torch.Generator().manual_seed(0)
        last = [losses(network, example, SCHEDULE, generator)[-1] for example in self.held_out]
        return dict(zip(["held-out contacts", "held-out poses"], torch.stack(last).mean(0).tolist()))


def losses(
    network: ContactNetwork, example: SolvedGraph, schedule: Sequence[float], generator: torch.Generator | None = None
) -> list[Tensor]:
    """For each step, the loss of the contacts' logits and that of the poses."""
    graph, code = example.graph, network.encode(example.graph)
    real = (6 * (1 - deviations(graph.pieces, graph.frames, example.poses, REAL_SHIFT, REAL_ANGLE).sqrt())).sigmoid()
    held = graph.radii == graph.radii.max()
    start = torch.eye(4, device=held.device).repeat(len(held), 1, 1)
    unposed = functional.binary_cross_entropy_with_logits(code.logits, real)
    return [
        torch.stack(
            [
                functional.binary_cross_entropy_with_logits(step.logits, real) + 0.3 * unposed,
                0.1 * (pose_errors(step.poses, example.poses, graph.radii) / 2).log1p().mean(),
            ]
        )
        for step in denoising_steps(network, code, start, held, schedule, generator)
    ]


def pose_errors(poses: Tensor, truth: Tensor, radii: Tensor) -> Tensor:
    """(P, P) in spacings: about how far the points of one piece are off, when another is laid on its true place."""
    difference = inverted(poses)[:, None] @ poses - inverted(truth)[:, None] @ truth
    rotated = difference[..., :3, :3].square().sum((2, 3)) * radii.square() / 3
    return (rotated + difference[..., :3, 3].square().sum(2) + 1e-3).sqrt()
