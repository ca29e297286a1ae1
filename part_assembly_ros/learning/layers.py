"""Pieces of network."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional


def waves(values: Tensor, octaves: int, lowest: float = 1.0) -> Tensor:
    """(..., C) -> (..., 2 * octaves * C): sines and cosines, which let a network tell close values apart."""
    phases = (values[..., None] * (lowest * 2.0 ** torch.arange(octaves, device=values.device))).flatten(-2)
    return torch.cat([phases.sin(), phases.cos()], -1)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def normalised(tokens: Tensor) -> Tensor:
    return functional.rms_norm(tokens, tokens.shape[-1:], eps=1e-5)


class Block(nn.Module):
    """A pre-norm transformer layer."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(dropout)
        self.attend, self.merge = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.widen, self.narrow = nn.Linear(width, 4 * width, bias=False), nn.Linear(4 * width, width, bias=False)
        self.merge.weight.data *= 0.2  # each layer starts close to the identity
        self.narrow.weight.data *= 0.2

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """(B, N, width) tokens, and a (B, heads, N, N) bias on the attention."""
        query, key, value = self.attend(normalised(tokens)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if bias is None:
            heard = functional.scaled_dot_product_attention(query, key, value)
        else:  # short rows with a learnt bias: the fused kernels are slower here
            heard = (query @ key.mT * query.shape[-1] ** -0.5 + bias).softmax(-1).to(value.dtype) @ value
        tokens = tokens + self.dropout(self.merge(heard.transpose(1, 2).flatten(2)))
        return tokens + self.dropout(self.narrow(self.widen(normalised(tokens)).relu().square()))
