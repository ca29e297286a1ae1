"""Rigid motions in torch, as 4x4 matrices with any leading batch axes."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..pose_model import lie


def rigid(rotation: Tensor, translation: Tensor) -> Tensor:
    top = torch.cat([rotation, translation[..., None]], -1)
    return functional.pad(top, (0, 0, 0, 1)) + torch.diag(top.new_tensor([0, 0, 0, 1]))


def inverted(motion: Tensor) -> Tensor:
    return rigid(motion[..., :3, :3].mT, -(motion[..., None, :3, 3] @ motion[..., :3, :3])[..., 0, :])


def applied(motion: Tensor, points: Tensor) -> Tensor:
    """To (..., N, 3) points."""
    return points @ motion[..., :3, :3].mT + motion[..., None, :3, 3]


def twisted(motion: Tensor, twist: Tensor, pivot: Tensor) -> Tensor:
    """The motion, followed by a (..., 6) twist: a rotation vector about the pivot, then a translation."""
    rotation = lie.matrix(lie.exp(twist[..., :3]))
    return rigid(rotation, pivot + twist[..., 3:] - (rotation @ pivot[..., None])[..., 0]) @ motion


def rotation_part(matrices: Tensor) -> Tensor:
    """The rotation nearest to each (..., 3, 3) matrix."""
    left, _, right = torch.linalg.svd(matrices)
    return torch.cat([left[..., :2], left[..., 2:] * torch.linalg.det(left @ right)[..., None, None]], -1) @ right


def squared_misses(motions: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    """(A, B): how far each of A motions leaves each of B source points from its target. It is one matrix product."""
    rotations, shifts = motions[:, :3, :3], motions[:, :3, 3]
    linear = torch.cat([(shifts[:, None] @ rotations)[:, 0], -shifts, -rotations.flatten(1)], 1)
    points = torch.cat([sources, targets, (targets[:, :, None] * sources[:, None]).flatten(1)], 1)
    lengths = shifts.square().sum(1, keepdim=True) + (sources.square() + targets.square()).sum(1)
    return torch.addmm(lengths, linear, points.T, alpha=2).clamp_(min=0)


def squared_angles(first: Tensor, second: Tensor) -> Tensor:
    """(A, B) between the rotations of two lists of motions; the chord stands in for the arc."""
    return (3 - first[:, :3, :3].flatten(1) @ second[:, :3, :3].flatten(1).T).clamp_(min=0)


class Measured(NamedTuple):
    """Motions that are known best where each takes its source point to its target."""

    motions: Tensor  # (N, 4, 4)
    sources: Tensor  # (N, 3)
    targets: Tensor  # (N, 3)

    @classmethod
    def between(cls, start: Tensor, end: Tensor) -> Measured:
        """The motions that carry (N, 4, 4) frames onto others."""
        return cls(end @ inverted(start), start[:, :3, 3], end[:, :3, 3])


def agreement(first: Measured, second: Measured, reach: float, angle: float) -> Tensor:
    """(A, B) from 0 to 1: whether two motions are one and the same.

    They may differ by `reach` and by `angle`, and so by more the farther apart they were measured.
    """
    misses = squared_misses(first.motions, second.sources, second.targets)
    misses += squared_misses(second.motions, first.sources, first.targets).T
    allowed = torch.cdist(first.sources, second.sources).square_().mul_(angle**2 / 2).add_(2 * reach**2)
    return bell(misses.div_(allowed).add_(squared_angles(first.motions, second.motions), alpha=angle**-2))


def bell(squared: Tensor) -> Tensor:
    """The Gaussian of squared deviations. The clamp keeps it clear of subnormal numbers, which a CPU is slow with."""
    return (-0.5 * squared.clamp(max=40)).exp()
