"""The part encoder, and the transformer that gives each noisy pose its velocity.

B is the batch, N the parts of a row. A row may hold several objects, which cannot see each other.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from ...geometry.rigid import CUBE_ROTATIONS, FLIPS
from ..layers import Block, normalised, perceptron, waves
from . import lie
from .kit import FLIPPED_NODES, GRID, BoxedParts

ARROWS = 8  # vectors that the encoder fixes to each part; they vanish along whatever a flip leaves alike
SHORTEST_REST = 0.05  # of the flow's time: keeps the velocity to an upright pose finite at the end
# One rotation for each of the six attitudes that lay a box along the axes.
UPRIGHT = Rotation.from_matrix(
    CUBE_ROTATIONS[np.unique(np.abs(CUBE_ROTATIONS), axis=0, return_index=True)[1]]
).as_quat()


@dataclass(frozen=True)
class Poses:
    centres: Tensor  # (B, N, 3)
    rotations: Tensor  # (B, N, 4) of the boxes


@dataclass(frozen=True)
class Parts:
    sizes: Tensor  # (B, N, 3)
    shapes: Tensor  # (B, N, C) from the network's `shapes_of`
    category: Tensor  # (B, N) 0 if unknown
    together: Tensor  # (B, N, N) whether two parts are of one object
    one_view: Tensor | None = None  # (B, N) 1 where a part was seen from one side only


@dataclass(frozen=True)
class Hint:
    """Roughly where the parts belong."""

    poses: Poses
    given: Tensor  # (B, N, 1) 0 or 1
    facing: Tensor  # (B, N, 1) 1 if the rough assembly has about the heading that the answer should


@dataclass(frozen=True)
class Encoding:
    """All that stays the same from one step of the flow to the next."""

    tokens: Tensor  # (B, N, width)
    arrows: Tensor  # (B, N, 3, ARROWS) in the boxes' frames
    pairs: Tensor  # (B, N, N, C)
    sizes: Tensor
    together: Tensor


@dataclass(frozen=True)
class Velocity:
    shift: Tensor  # (B, N, 3)
    twist: Tensor  # (B, N, 3) about the fixed axes
    bearings: Tensor  # (B, N, 3, ARROWS) where each part's arrows should point


class PoseNetwork(nn.Module):
    """It sees how a part's surface fills a grid in its box."""

    side = GRID  # of the grid on which shapes are described
    upright: Tensor
    flipped_nodes: Tensor
    flip_signs: Tensor

    def __init__(
        self, categories: list[str], width: int = 192, layers: int = 8, heads: int = 6, shape: int = GRID**3
    ) -> None:
        super().__init__()
        self.design = {"categories": categories, "width": width, "layers": layers, "heads": heads}
        self.categories, self.heads = categories, heads
        self.register_buffer("upright", torch.tensor(UPRIGHT).float(), persistent=False)
        self.register_buffer("flipped_nodes", torch.tensor(FLIPPED_NODES), persistent=False)
        self.register_buffer("flip_signs", torch.tensor(FLIPS.diagonal(0, 1, 2).copy()).float(), persistent=False)
        self.category = nn.Embedding(len(categories) + 1, width)
        self.category.weight.data *= 0.1
        self.shape = perceptron(shape + 3, 192, 48 + 3 * ARROWS)
        self.part = perceptron(48 + 3 + 3 + 2 + 1 + 24, width, width)
        self.hint = perceptron(3 + 18 + 3 + 18 + 3 * ARROWS + 1, width, width)
        self.pose = perceptron(3 + 18 + 3 + 18 + 6 + 9 + 3 * ARROWS + 1, width, width)
        self.pair = perceptron(6 + 13, 32, layers * heads)
        self.blocks = nn.ModuleList(Block(width, heads, dropout=0.1) for _ in range(layers))
        self.head = nn.Linear(width, 3 + 3 + 7 + 3 * ARROWS)
        self.head.weight.data *= 0.1
        self.skip = perceptron(9, 16, 1)

    def shapes_of(self, kit: BoxedParts) -> Tensor:
        return torch.as_tensor(kit.shapes, dtype=torch.float32, device=self.upright.device)

    def flipped_shapes(self, shapes: Tensor) -> Tensor:
        """(B, N, 4, C): the shapes under each flip, at a size near 1."""
        return GRID**1.5 * shapes[..., self.flipped_nodes] - 0.8

    def encode(self, parts: Parts, hint: Hint | None = None) -> Encoding:
        """Averaged over a box's four flips, so the features do not depend on which one its frame happened to take."""
        logs = (parts.sizes + 0.02).log()
        flipped = self.flipped_shapes(parts.shapes)
        features = self.shape(torch.cat([flipped, logs[..., None, :].expand(-1, -1, 4, -1)], -1)).float()
        arrows = (features[..., 48:].unflatten(-1, (3, ARROWS)) * self.flip_signs[..., None]).mean(-3)
        count = parts.together.sum(-1, keepdim=True).clamp(max=32).log() - 2
        facts = [features[..., :48].mean(-2), parts.sizes - 1, logs, logs.diff(), count, waves(logs, 4, 2.0)]
        tokens = self.part(torch.cat(facts, -1)) + self.category(parts.category)
        if hint is not None:
            axes = lie.matrix(hint.poses.rotations)
            rough = [*_posed(hint.poses.centres, axes, parts.sizes), (axes @ arrows).flatten(-2), hint.facing]
            tokens = tokens + hint.given * self.hint(torch.cat(rough, -1))
        unlike = (logs[:, :, None] - logs[:, None]).abs()
        total = unlike.sum(-1, keepdim=True)
        itself = torch.eye(logs.shape[1], device=logs.device)[..., None].expand_as(total)
        pairs = torch.cat([(-10 * unlike).exp(), (-8 * total).exp(), (-total).exp(), itself], -1)
        return Encoding(tokens, arrows, pairs, parts.sizes, parts.together)

    def forward(self, code: Encoding, poses: Poses, time: Tensor, decided: Tensor | None = None) -> Velocity:
        """`time` (B, N, 1) runs from noise at 0 to the assembly at 1.

        `decided` (B, N, 3, 3) is the full rotation of each part whose flip has been chosen, and zero elsewhere.
        """
        tokens, biases, to_upright = self.embedded(code, poses, time, decided)
        for block, bias in zip(self.blocks, biases):
            tokens = block(tokens, bias)
        return self.velocity(tokens, poses, time, to_upright)

    def embedded(
        self, code: Encoding, poses: Poses, time: Tensor, decided: Tensor | None
    ) -> tuple[Tensor, list[Tensor], Tensor]:
        """The tokens, each block's bias on its attention, and the (B, N, 6, 3) twists to the upright poses."""
        axes = lie.matrix(poses.rotations)
        to_upright = lie.twist_between(poses.rotations[..., None, :], self.upright)
        decided = torch.zeros_like(axes) if decided is None else decided
        posed = _posed(poses.centres, axes, code.sizes)
        known = [(decided @ code.arrows).flatten(-2), decided[..., 0].square().sum(-1, keepdim=True)]
        tokens = code.tokens + self.pose(torch.cat([*posed, to_upright.norm(dim=-1) - 1, _clock(time), *known], -1))

        here, there, spans = poses.centres[:, :, None], poses.centres[:, None], posed[2]
        offset = here - there
        gaps = (2 * offset.abs() - spans[:, :, None] - spans[:, None]).tanh()
        moment = time[:, :, None].expand_as(offset[..., :1])
        relations = [offset.abs(), offset[..., 1:], (here + there)[..., :2].abs(), gaps, gaps.amax(-1, keepdim=True)]
        pairs = torch.cat([code.pairs.expand(len(offset), -1, -1, -1), *relations, moment, moment * relations[-1]], -1)
        bias = torch.where(code.together[..., None], 3 * self.pair(pairs), -1e4)
        return tokens.float(), by_block(bias, self.heads), to_upright

    def velocity(self, tokens: Tensor, poses: Poses, time: Tensor, to_upright: Tensor) -> Velocity:
        with torch.autocast(tokens.device.type, enabled=False):
            shift, twist, choice, bearings = self.head(normalised(tokens)).split([3, 3, 7, 3 * ARROWS], -1)
            # Most parts of furniture lie along the axes, so the twist is a vote among those six poses, plus a rest.
            aim = (3 * choice).softmax(-1)[..., :6, None] * to_upright
            twist = twist + aim.sum(-2) / (1 - time).clamp(min=SHORTEST_REST)
            return Velocity(shift + self.skip(_clock(time)) * poses.centres, twist, bearings.unflatten(-1, (3, ARROWS)))

    def flip_scores(self, code: Encoding, velocity: Velocity, axes: Tensor) -> Tensor:
        """(B, N, 4) logits of the flips of boxes with these (B, N, 3, 3) axes."""
        return (code.arrows * (axes.mT @ velocity.bearings)).sum(-1) @ self.flip_signs.T


def by_block(bias: Tensor, heads: int) -> list[Tensor]:
    """(B, N, N, blocks * heads) to (B, heads, N, N) for each block."""
    return list(bias.unflatten(-1, (-1, heads)).permute(3, 0, 4, 1, 2).contiguous())


def _clock(time: Tensor) -> Tensor:
    return torch.cat([time, waves(time, 4, 2.0)], -1)


def _posed(centres: Tensor, axes: Tensor, sizes: Tensor) -> list[Tensor]:
    """Features of a posed box that no flip changes: centre, axes as lines, span along x, y and z, and waves."""
    lines = torch.cat([2 * axes * axes - 2 / 3, 3 * axes * axes.roll(1, -2)], -2).flatten(-2)
    return [centres, lines, (axes.abs() * sizes[..., None, :]).sum(-1), waves(centres, 3, 1.5)]
