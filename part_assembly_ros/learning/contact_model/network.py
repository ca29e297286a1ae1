"""The graph network that weighs the contacts. It sees only what no motion of the whole assembly changes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from ..layers import normalised, perceptron
from .contacts import EVIDENCE, ContactGraph
from .motions import Measured, agreement, bell
from .pose_graph import conductances, deviations, residuals

CHANNELS = 4  # of the messages between contacts
RELATIONS = 5
SAME_SHIFT, SAME_ANGLE = 2.5, 0.25  # spacings and radians within which two contacts ask for the same pose
CLOSED_SHIFT, CLOSED_ANGLE = 2.0, 0.15  # within which a contact is closed, when there is no noise
NOISE_LENGTH = 15.0  # spacings of noise for each radian
SUREST = 9.0  # logits
POSED = 10  # features of a contact under the noisy poses


@dataclass(frozen=True, eq=False)
class EncodedGraph:
    """All that stays the same from one step of the diffusion to the next."""

    graph: ContactGraph
    states: Tensor  # (H, width)
    logits: Tensor  # (H,) that each contact is real, whatever the poses
    relations: Tensor  # (RELATIONS, H, H)
    other_pair: Tensor  # (H, H) 1 where two contacts are not between the same two pieces


class Exchange(nn.Module):
    """One round of messages. Each is the log of a sum of exponentials, so a contact hears its strongest rival."""

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.speak = nn.Linear(width, CHANNELS)
        self.update = perceptron(width + relations * CHANNELS, 2 * width, width)

    def messages(self, states: Tensor) -> Tensor:
        return (6 * torch.tanh(self.speak(states) / 4)).exp()

    def forward(self, states: Tensor, heard: list[Tensor]) -> Tensor:
        """Each of `heard` is (relations, H, CHANNELS) sums of messages."""
        sums = torch.cat(heard).transpose(0, 1).flatten(1)
        return states + self.update(torch.cat([normalised(states), (sums + 0.05).log() / 2], 1))


class ContactNetwork(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.design = {"width": width}
        self.read = perceptron(EVIDENCE, 2 * width, width)
        self.encoder = nn.ModuleList(Exchange(width, RELATIONS) for _ in range(2))
        self.first_opinion = nn.Linear(width, 1)
        self.posed = perceptron(POSED, width, width)
        self.denoiser = Exchange(width, 2 * RELATIONS + 1)
        self.head = perceptron(width, width, 7)
        self.head.get_parameter("2.weight").data *= 0.1

    def encode(self, graph: ContactGraph) -> EncodedGraph:
        relations, other_pair = _relations(graph)
        states = self.read(graph.evidence)
        for exchange in cast(list[Exchange], self.encoder):
            states = exchange(states, [relations @ exchange.messages(states)])
        return EncodedGraph(graph, states, self.first_opinion(states)[:, 0] - 1, relations, other_pair)

    def forward(
        self, code: EncodedGraph, poses: Tensor, noise: float, logits: Tensor, held: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each contact's new logit and its (H, 6) stiffness, from the noisy poses and the last step's logits."""
        graph = code.graph
        with torch.no_grad():
            features, closed, loops = _under_poses(code, poses, noise, logits, held)
        states = code.states + self.posed(features)
        messages = self.denoiser.messages(states)
        heard = code.relations @ torch.cat([messages, closed[:, None] * messages], 1)
        states = self.denoiser(states, [*heard.split(CHANNELS, 2), (loops @ messages)[None]])
        change, firmness = self.head(states).split([1, 6], 1)
        logits = SUREST * torch.tanh((code.logits + 2 * change[:, 0]) / SUREST)
        # A contact resists a rotation by the leverage that it has about that axis.
        levers = graph.extents.square().sum(1, keepdim=True) - graph.extents.square() + 2
        shape = torch.cat([levers, torch.ones_like(levers)], 1) * (3 * torch.tanh(firmness / 2)).exp()
        return logits, logits.sigmoid()[:, None] ** 2 * shape


@torch.no_grad()
def _relations(graph: ContactGraph) -> tuple[Tensor, Tensor]:
    """Other contacts that: repeat one; join its pieces otherwise; claim its surface; touch either of its pieces."""
    pieces, order = graph.pieces.sort(1)
    same_pair = (pieces[:, None] == pieces).all(2).float()
    measured = Measured.between(*graph.frames.take_along_dim(order[..., None, None], 1).unbind(1))
    repeated, other_pair = same_pair * agreement(measured, measured, SAME_SHIFT, SAME_ANGLE), 1 - same_pair
    touching = [
        other_pair * ((own[:, None] == pieces[:, 0]) | (own[:, None] == pieces[:, 1])) for own in graph.pieces.T
    ]
    contradicted = (same_pair - repeated) ** 4
    return torch.stack([repeated.fill_diagonal_(0), contradicted, graph.shared * other_pair, *touching]), other_pair


def closedness(graph: ContactGraph, poses: Tensor, noise: float = 0.0) -> Tensor:
    """(H,) from 0 to 1: whether the poses satisfy each contact, as far as their noise lets one tell."""
    shift, angle = CLOSED_SHIFT + 3 * noise * NOISE_LENGTH, CLOSED_ANGLE + 3 * noise
    return bell(deviations(graph.pieces, graph.frames, poses, shift, angle))


def _under_poses(code: EncodedGraph, poses: Tensor, noise: float, logits: Tensor, held: Tensor) -> tuple[Tensor, ...]:
    """(H, POSED) features, (H,) closedness, and (H, H) open contacts that one and the same motion would close."""
    graph = code.graph
    relative, angles = residuals(graph.pieces, graph.frames, poses)
    closed = closedness(graph, poses, noise) * (noise < 1)
    direct, total = (table[*graph.pieces.T] for table in conductances(graph.pieces, logits.exp() * closed, held))
    # An open contact between pieces that others hold firmly together is wrong; a closed one completes a loop.
    detour = ((total - direct).clamp(min=0) + 0.01).log().float() / 3
    features = [(0.5 + relative[:, :3, 3].norm(dim=1)).log() - 2, (0.01 + angles).log() / 2 + 1, 2 * closed]
    features += [detour, detour * closed, (direct + 0.01).log().float() / 3, logits / 3, logits / 3 * closed]
    features += [torch.full_like(closed, noise).log() / 2 + 1, torch.full_like(closed, noise < 1)]
    first, second = (poses[graph.pieces] @ graph.frames).unbind(1)
    forth, back = Measured.between(first, second), Measured.between(second, first)
    tolerances = SAME_SHIFT + 2 * noise * NOISE_LENGTH, SAME_ANGLE + 2 * noise
    loops = (agreement(forth, forth, *tolerances) + agreement(forth, back, *tolerances)) * code.other_pair
    return torch.stack(features, 1), closed, loops * ((1 - closed) * (noise < 1))
