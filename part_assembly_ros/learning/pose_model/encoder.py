"""The point encoder, and the decoder with which it is pretrained as a masked autoencoder.

A part's points are taken in the frame of its smallest box, which moves with them, and scaled to a unit cube. That
leaves open only the signs of the axes. The encoder gives one code for each octant of the cube, and a change of sign
only permutes these codes, so a rotation of the part does nothing else to them.
"""

from __future__ import annotations

from itertools import product

import torch
from torch import Tensor, nn

from ..layers import normalised, perceptron, waves

OCTANTS, CHANNELS = 8, 16
CODE = OCTANTS * CHANNELS
SIGNS = list(product((-1.0, 1.0), repeat=3))  # of each octant; a reflection acts on its number as an exclusive or
SHARPNESS = 16.0  # of the border between octants
FOLDED = 3 + 3 * 2 * 4  # features of a point that do not tell its octant


def folded(points: Tensor) -> Tensor:
    """(..., 3) in the unit cube to (..., FOLDED)."""
    return torch.cat([4 * points.abs() - 1, waves(points.abs(), 4, 6.0)], -1)


def seen_from_each_octant(codes: Tensor) -> Tensor:
    """(..., OCTANTS, C) to (..., OCTANTS, OCTANTS * C): all the codes, in the order that each octant sees."""
    numbers = torch.arange(OCTANTS, device=codes.device)
    return codes[..., numbers[:, None] ^ numbers, :].flatten(-2)


class PointEncoder(nn.Module):
    signs: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("signs", torch.tensor(SIGNS), persistent=False)
        self.point = nn.Sequential(perceptron(FOLDED, width, width), nn.SiLU(), nn.Linear(width, width))
        self.mix = perceptron(OCTANTS * width, 2 * width, width)
        self.head = perceptron(width, 2 * width, CHANNELS)

    def forward(self, points: Tensor, visible: Tensor | None = None) -> Tensor:
        """(B, P, 3) points, and a (B, P) mask, to (B, CODE)."""
        shares = (SHARPNESS / 2 * self.signs @ points.mT).float().softmax(-2)
        visible = torch.ones_like(points[..., 0]) if visible is None else visible
        shares = shares * (OCTANTS * visible / (visible.sum(-1, keepdim=True) + 1))[:, None]
        # The log of a mean of exponentials lets a few points speak, such as those of a dowel.
        pooled = ((shares @ (8 * torch.tanh(self.point(folded(points)) / 4)).exp()).float() + 0.01).log() / 3
        codes = self.head(pooled + self.mix(seen_from_each_octant(pooled)))
        return normalised(codes.float().flatten(-2))


class SurfaceDecoder(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.code, self.place = perceptron(CODE, 2 * width, 2 * width), nn.Linear(FOLDED, width)
        self.hidden, self.head = nn.Linear(width, width), perceptron(width, width, 1)

    def forward(self, codes: Tensor, queries: Tensor) -> Tensor:
        """(B, Q) logits that the (B, Q, 3) queries lie on the surface."""
        octants = 4 * (queries[..., 0] > 0) + 2 * (queries[..., 1] > 0) + (queries[..., 2] > 0)
        chosen = (octants[..., None] == torch.arange(OCTANTS, device=codes.device)).to(codes.dtype)
        gains, shifts = (chosen @ self.code(seen_from_each_octant(codes.unflatten(-1, (OCTANTS, -1))))).chunk(2, -1)
        features = nn.functional.silu(self.place(folded(queries)) + shifts)
        return self.head(nn.functional.silu(self.hidden(features) * (1 + gains)))[..., 0]
