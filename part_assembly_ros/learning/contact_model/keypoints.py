"""What the denoiser is told about the pieces. Lengths are in point spacings, in each piece's own frame."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor


class Tensors:
    """For frozen dataclasses whose fields are all tensors."""

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: value.to(device) for name, value in vars(self).items()})  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Keypoints(Tensors):
    """Of all the pieces, one piece after another."""

    pieces: Tensor  # (K,)
    positions: Tensor  # (K, 3)
    normals: Tensor  # (K, 3) outward
    tangents: Tensor  # (K, 3) along the nearest edge of the skin, which lies on their left
    on_seam: Tensor  # (K,) whether it lies on that edge
    crack: Tensor  # (K,) the chance that it lies on a broken face
    descriptors: Tensor  # (K, D) of unit length
    counterparts: Tensor  # (K, D) the descriptor that the keypoint on the other side of the break should have


@dataclass(frozen=True, eq=False)
class Putative(Tensors):
    """Correspondences that the descriptors suggest. Most of them are outliers."""

    keypoints: Tensor  # (C, 2) on different pieces
    rotations: Tensor  # (C, 3, 3) the second's piece from the first's
    weights: Tensor  # (C,) near 1 where a keypoint resembles only this one


@dataclass(frozen=True, eq=False)
class Description:
    keypoints: Keypoints
    putative: Putative
    piece_from_observed: Tensor  # (P, 4, 4) in metres, float64
    spacing: float  # metres
    noise: float  # spacings
    # From (P,) groups of pieces and (K,) free keypoints, to correspondences among those between the groups.
    match: Callable[[np.ndarray, np.ndarray], Putative]
