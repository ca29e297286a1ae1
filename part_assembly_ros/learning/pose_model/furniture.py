"""The pose network with a point encoder, a draft at mid-depth, and a solve over mating faces."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ..layers import normalised, perceptron, waves
from ..weights import Weights
from . import lie
from .encoder import CODE, OCTANTS, PointEncoder
from .faces import PAIRED, FaceMatcher, face_system, pair_features
from .kit import BoxedParts, flipped_nodes
from .network import SHORTEST_REST, Encoding, Hint, Parts, PoseNetwork, Poses, Velocity, by_block

REACH = 0.03, 0.12  # units: how far an estimated centre may be off at the end of the flow, and how much more at first


@dataclass(frozen=True)
class Draft:
    """An estimate of the clean boxes."""

    centres: Tensor  # (B, N, 3)
    spans: Tensor  # (B, N, 3) along the assembly's axes


@dataclass(frozen=True)
class MatedVelocity(Velocity):
    drafts: tuple[Draft, ...]
    faces: Tensor  # (B, N, N, 3, RELATIONS) logits


class Drafter(nn.Module):
    """Reads a draft from the tokens and writes it back. Gaps between noisy poses say little; a draft's say much."""

    def __init__(self, width: int, biases: int) -> None:
        super().__init__()
        self.box, self.pair = perceptron(3 + 3 + 6 + 36, 96, width), perceptron(PAIRED, 32, biases)
        for layer in self.box, self.pair:
            layer.get_parameter("2.weight").data *= 0.1

    def forward(self, centres: Tensor, spans: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        faces = torch.cat([centres - spans / 2, centres + spans / 2], -1)
        heard = self.box(torch.cat([centres, spans, faces, waves(faces, 3, 2.0)], -1))
        return heard, 3 * self.pair(pair_features(centres, spans, time))


class FurnitureNetwork(PoseNetwork):
    side = 2

    def __init__(self, categories: list[str], width: int = 192, layers: int = 8, heads: int = 6) -> None:
        super().__init__(categories, width, layers, heads, CODE)
        nodes = torch.arange(CODE).view(OCTANTS, -1)[torch.tensor(flipped_nodes(self.side))].flatten(1)
        self.register_buffer("flipped_nodes", nodes, persistent=False)
        self.encoder = PointEncoder().requires_grad_(False)
        self.one_view = nn.Parameter(torch.zeros(width))
        self.early = layers // 2
        self.draft_heads = nn.ModuleList(nn.Linear(width, 3 + 6 + 3) for _ in range(2))
        self.drafter, self.matcher = Drafter(width, (layers - self.early) * heads), FaceMatcher(width)
        self.face_system = face_system

    def compile_parts(self) -> None:
        for part in self.drafter, self.matcher:
            part.compile(dynamic=False)
        self.face_system = torch.compile(face_system, dynamic=False)

    def shapes_of(self, kit: BoxedParts) -> Tensor:
        return self.encoder(torch.as_tensor(kit.clouds, device=self.upright.device))

    def flipped_shapes(self, shapes: Tensor) -> Tensor:
        return shapes[..., self.flipped_nodes]

    def encode(self, parts: Parts, hint: Hint | None = None) -> Encoding:
        code = super().encode(parts, hint)
        seen = 0 if parts.one_view is None else parts.one_view[..., None]
        return replace(code, tokens=code.tokens + seen * self.one_view)

    def forward(self, code: Encoding, poses: Poses, time: Tensor, decided: Tensor | None = None) -> MatedVelocity:
        tokens, biases, to_upright = self.embedded(code, poses, time, decided)
        for block, bias in zip(self.blocks[: self.early], biases):
            tokens = block(tokens, bias)
        first = self.draft(0, tokens, code.sizes, time * poses.centres)
        heard, extra = self.drafter(first.centres.detach(), first.spans.detach(), time)
        tokens = tokens + heard
        for block, bias, more in zip(self.blocks[self.early :], biases[self.early :], by_block(extra, self.heads)):
            tokens = block(tokens, bias + more)

        velocity, rest = self.velocity(tokens, poses, time, to_upright), (1 - time).clamp(min=SHORTEST_REST)
        last = Draft(poses.centres + rest * velocity.shift, self.draft(1, tokens, code.sizes, poses.centres).spans)
        faces = self.matcher(normalised(tokens), last.centres.detach(), last.spans.detach(), time)
        with torch.autocast(tokens.device.type, enabled=False):
            paired = code.together & ~torch.eye(tokens.shape[1], dtype=torch.bool, device=tokens.device)
            system = self.face_system(faces, last.centres, last.spans, paired, REACH[0] + REACH[1] * rest)
            change = torch.linalg.solve_ex(*system).result[..., 0].mT
        return MatedVelocity(velocity.shift + change / rest, velocity.twist, velocity.bearings, (first, last), faces)

    def draft(self, number: int, tokens: Tensor, sizes: Tensor, near: Tensor) -> Draft:
        with torch.autocast(tokens.device.type, enabled=False):
            shift, choice, slant = self.draft_heads[number](normalised(tokens.float())).split([3, 6, 3], -1)
            square = (lie.matrix(self.upright).abs() * sizes[..., None, None, :]).sum(-1)
            spans = ((2 * choice).softmax(-1)[..., None] * square).sum(-2)
            return Draft(near + shift, spans + 0.1 * slant * sizes[..., :1])


def network_class(weights: Weights) -> type[PoseNetwork]:
    """Of a file's model of furniture. One without the fact `encoder` sees shapes on a grid."""
    return FurnitureNetwork if weights.facts.get("encoder") else PoseNetwork


def with_encoder(grid: PoseNetwork) -> FurnitureNetwork:
    """A network that starts from all that this one has learnt, but for how it reads shapes."""
    network = FurnitureNetwork(grid.categories, grid.head.in_features, len(grid.blocks), grid.heads)
    kept = {name: value for name, value in grid.state_dict().items() if not name.startswith("shape.")}
    network.load_state_dict(kept, strict=False)
    return network.to(grid.upright.device)
