"""Correspondences between the faces of the parts' boxes, and the solve that turns them into all centres at once.

Along each axis of the assembly, a pair of parts has five candidates: either one butts against the other, their low
or their high faces are level, or their middles are.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..layers import perceptron

RELATIONS = 5
PAIRED = 3 * RELATIONS + 3 + 1 + 2 + 2  # features of a pair of boxes
STIFFEST = 8.0  # of one correspondence, against a part's own estimate


def wanted_offsets(spans: Tensor) -> Tensor:
    """(B, N, N, 3, RELATIONS): centre i less centre j if a relation holds, for (B, N, 3) spans."""
    total, difference = (spans[:, :, None] + spans[:, None]) / 2, (spans[:, :, None] - spans[:, None]) / 2
    return torch.stack([total, -total, difference, -difference, torch.zeros_like(total)], -1)


def face_residuals(centres: Tensor, spans: Tensor) -> Tensor:
    """(B, N, N, 3, RELATIONS)."""
    return (centres[:, :, None] - centres[:, None])[..., None] - wanted_offsets(spans)


def pair_features(centres: Tensor, spans: Tensor, time: Tensor) -> Tensor:
    """(B, N, N, PAIRED): how near each relation is to holding, the gaps, and how nearly the two are mirror images."""
    residuals = face_residuals(centres, spans)
    gaps = (3 * torch.maximum(residuals[..., 0], -residuals[..., 1])).tanh()
    mirrored = (-4 * (centres[:, :, None] + centres[:, None])[..., :2].abs()).exp()
    moment, apart = time[:, :, None].expand_as(gaps[..., :1]), gaps.amax(-1, keepdim=True)
    return torch.cat([(-6 * residuals.abs()).exp().flatten(-2), gaps, apart, mirrored, moment, moment * apart], -1)


class FaceMatcher(nn.Module):
    def __init__(self, width: int, hidden: int = 40) -> None:
        super().__init__()
        self.ends, self.geometry = nn.Linear(width, 3 * hidden), nn.Linear(PAIRED, hidden)
        self.head = perceptron(hidden, hidden, 3 * RELATIONS)

    def forward(self, tokens: Tensor, centres: Tensor, spans: Tensor, time: Tensor) -> Tensor:
        """(B, N, N, 3, RELATIONS) logits that each relation holds in the clean assembly."""
        own, other, shared = self.ends(tokens).chunk(3, -1)
        features = own[:, :, None] + other[:, None] + shared[:, :, None] * shared[:, None]
        features = nn.functional.silu(features + 3 * self.geometry(pair_features(centres, spans, time)))
        return 3 * self.head(features).float().unflatten(-1, (3, RELATIONS)) - 3


def face_system(logits: Tensor, centres: Tensor, spans: Tensor, paired: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, 3, N, N) matrices and (B, 3, N, 1) right sides whose solution is the change of the centres.

    `paired` (B, N, N) says which parts may mate, and `reach` (B, N, 1) is about how far the centres may be off.
    """
    residuals = face_residuals(centres, spans)
    kernel = (1 + (residuals.detach() / reach[:, :, None, :, None]).square()) ** -2
    weights = STIFFEST * logits.sigmoid() ** 4 * kernel * paired[..., None, None]
    coupling = weights.sum(-1).permute(0, 3, 1, 2)
    return torch.diag_embed(1 + coupling.sum(-1)) - coupling, -(weights * residuals).sum((2, 4)).mT[..., None]
