"""The prior's forward process: regions of a whole cloud, found from its geometry alone, shift and rotate as one.

B is the clouds, N their points and R the regions. Lengths are in RMS radii.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..geometry.rigid import CUBE_ROTATIONS
from ..learning.pose_model import lie
from ..methods.zero_shot.prior import COARSEST, FINEST, FREE_POINTS, POINTS, Regions
from .shapes import MOST_REGIONS

STRETCH, WARP = 0.07, 0.025  # deviations of each axis's log scale, and of a wave along it
MOST_SHIFT, MOST_ANGLE = 0.6, 1.5  # deviations along each axis, in RMS radii and radians

type Batch = tuple[Tensor, ...]  # clean clouds, noisy clouds, levels of Gaussian noise, and the fields of Regions


@dataclass(frozen=True, eq=False)
class Divided:
    points: Tensor  # (B, N, 3), in the order of their regions
    region: Tensor  # (B, N)
    counts: Tensor  # (B, R, 1)
    areas: Tensor  # (B, R, 1)
    centres: Tensor  # (B, R, 3)
    covariances: Tensor  # (B, R, 3, 3)
    axes: Tensor  # (B, R, 3, 3) principal, as columns
    symmetric: Tensor  # (B, R, 24) whether each rotation of a cube, about these axes, leaves the region much as it is


def divided(clouds: Tensor, count: int) -> Divided:
    """Some of the clouds of `Divisions.clouds`, each a little out of proportion, and the moments of their regions."""
    uniform, normal = _draws(count, clouds.device)
    points, region, areas = (
        clouds[torch.randint(len(clouds), (count,), device=clouds.device)].float().split([3, 1, 1], -1)
    )
    phases = 2 * torch.pi * uniform(1, 3) * points.new_tensor([0, 1, 1])  # the wave in x keeps the mirror plane
    points = (points + WARP * normal(1, 3) * (3 * points + phases).sin()) * (STRETCH * normal(1, 3)).exp()
    points[..., 0] *= normal(1).sign()
    members = (region == torch.arange(MOST_REGIONS, device=clouds.device)).float().mT
    region, counts = region[..., 0].long(), members.sum(-1, keepdim=True)

    def mean(values: Tensor) -> Tensor:
        return members @ values / counts.clamp(min=1)

    centres = mean(points)
    offsets = points - _of_points(centres, region)
    covariances = mean((offsets[..., None] * offsets[..., None, :]).flatten(2)).unflatten(2, (3, 3))
    axes, variances = _principal_axes(covariances, counts[..., 0])
    total = variances.sum(-1, keepdim=True) + 1e-6
    skew = (mean(offsets * offsets.square().sum(-1, keepdim=True))[..., None] * axes).sum(-2) / total
    cube, spreads = points.new_tensor(CUBE_ROTATIONS), variances.clamp(min=0).sqrt()
    reshaped = (torch.einsum("qij,brj->brqi", cube.abs(), spreads) - spreads[:, :, None]).norm(dim=-1)
    skewed = (torch.einsum("qij,brj->brqi", cube, skew) - skew[:, :, None]).norm(dim=-1)
    symmetric = (reshaped < 0.03 + 0.1 * total.sqrt()) & (skewed < 0.06 + 4 * (total / counts.clamp(min=1)).sqrt())
    return Divided(points, region, counts, members @ areas, centres, covariances, axes, symmetric)


def gaussian_noised(shapes: Divided) -> Batch:
    uniform, normal = _draws(len(shapes.points), shapes.points.device)
    clean = shapes.points.take_along_dim(_picks(shapes, shapes.areas, FREE_POINTS)[..., None], 1)
    clean = clean - clean.mean(1, keepdim=True)
    clean = clean / clean.square().sum(-1, keepdim=True).mean(1, keepdim=True).sqrt()
    level = FINEST * (COARSEST / FINEST) ** ((uniform(1, 1) + uniform(1, 1) ** 0.5) / 2)
    noisy = clean + level * normal(FREE_POINTS, 3)
    return clean, noisy, level, *Regions.none(noisy)


def rigidly_noised(shapes: Divided, upright: bool) -> Batch:
    uniform, normal = _draws(len(shapes.points), shapes.points.device)
    # Small regions get more than their share of the points, as small parts do in the loop.
    shares = shapes.areas ** (0.25 + 0.35 * uniform(1, 1))
    shares, picks = shares / shares.sum(1, keepdim=True), _picks(shapes, shares, POINTS)
    region = shapes.region.gather(1, picks)
    offsets = shapes.points.take_along_dim(picks[..., None], 1) - _of_points(shapes.centres, region)

    shifts, rotations = _motions(shapes)
    flips = _nearest_symmetry(shapes, rotations)
    kind = uniform(1, 1)  # the whole faces the front, or nearly, or anywhere
    heading = torch.where(kind < 0.45, 0.03, torch.where(kind < 0.85, 0.3, 1.8)) * normal(1, 3)
    heading = lie.matrix(lie.exp(heading * heading.new_tensor([0, 0, 1]) if upright else heading))
    rotations, centres = _product(heading, rotations), _rotated(heading, shapes.centres + shifts)
    centres = centres - (shares * centres).sum(1, keepdim=True)
    variances = shapes.covariances.diagonal(0, -2, -1)
    radius = (shares * (centres**2 + variances)).sum((1, 2), keepdim=True).sqrt()
    homes = shapes.centres - (shares * shapes.centres).sum(1, keepdim=True)
    clean = (_rotated(_of_points(flips, region), offsets) + _of_points(homes, region)) / radius

    level, centres = torch.full_like(radius, FINEST), _of_points(centres, region) / radius
    noisy = _rotated(_of_points(rotations, region), offsets) / radius + centres + level * normal(POINTS, 3)
    covariances = _product(_product(rotations, shapes.covariances), rotations.mT) / radius[..., None] ** 2
    return clean, noisy, level, region, centres, _of_points(covariances, region)


def _picks(shapes: Divided, shares: Tensor, count: int) -> Tensor:
    """(B, count) rows of points, by systematic sampling, so that each region gets very nearly its share."""
    chances = _of_points(shares / shapes.counts.clamp(min=1), shapes.region)[..., 0].cumsum(1)
    places = (torch.arange(count, device=shares.device) + torch.rand_like(chances[:, :1])) / count
    return torch.searchsorted(chances, places * chances[:, -1:]).clamp(max=chances.shape[1] - 1)


def _motions(shapes: Divided) -> tuple[Tensor, Tensor]:
    """Each region's shift, and its rotation about its centre."""
    uniform, normal = _draws(len(shapes.points), shapes.points.device)
    severity = uniform(1, 1) ** 1.7 * (uniform(1, 1) > 0.04)
    # In most clouds all regions are about equally far off. In the rest, a few are far off and the others hardly.
    few = torch.where(
        uniform(MOST_REGIONS, 1) < 0.1 + 0.4 * uniform(1, 1), severity.sqrt(), 0.3 * severity * uniform(1, 1)
    )
    severity = torch.where(uniform(1, 1) < 0.65, severity, few)
    shift = MOST_SHIFT * severity * normal(MOST_REGIONS, 3)
    twist = MOST_ANGLE * (severity * torch.where(uniform(1, 1) < 0.7, 0.8 + 0.8 * uniform(1, 1), uniform(1, 1) ** 2))
    twist = twist * normal(MOST_REGIONS, 3)
    # Some clouds stay symmetric, or the prior would take whatever is symmetric for right.
    alike, mirror = uniform(1, 1) < 0.25, shift.new_tensor([-1, 1, 1])
    gaps = torch.cdist(shapes.centres * mirror, shapes.centres).masked_fill(shapes.counts.mT == 0, torch.inf)
    shift, twist = (
        torch.where(alike, (vectors + signs * _of_points(vectors, gaps.argmin(-1))) / 2**0.5, vectors)
        for vectors, signs in ((shift, mirror), (twist, -mirror))
    )
    return shift, lie.matrix(lie.exp(twist))


def _nearest_symmetry(shapes: Divided, rotations: Tensor) -> Tensor:
    """A rod that is upside down is as good as home. Without this aim, its points would all be drawn to its middle."""
    cube = rotations.new_tensor(CUBE_ROTATIONS)
    local = _product(shapes.axes.mT, _product(_product(rotations, shapes.covariances), shapes.axes))
    closeness = (local.flatten(2) @ cube.flatten(1).T).masked_fill(~shapes.symmetric, -torch.inf)
    return _product(_product(shapes.axes, cube[closeness.argmax(-1)]), shapes.axes.mT)


def _principal_axes(covariances: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Jacobi's method, leaving alone what is mere sampling noise: a square slab keeps the axes of its sides."""
    axes = torch.eye(3, device=counts.device).expand_as(covariances)
    for i, j in [(1, 2), (0, 2), (0, 1)] * 2:
        first, second, mixed = covariances[..., i, i], covariances[..., j, j], covariances[..., i, j]
        angle = (2 * mixed / (first - second + 1e-12)).atan() / 2 * (mixed**2 * counts > 6 * first * second)
        step = torch.eye(3, device=counts.device).repeat(*counts.shape, 1, 1)
        step[..., i, i], step[..., j, j], step[..., j, i], step[..., i, j] = (
            *[angle.cos()] * 2,
            angle.sin(),
            -angle.sin(),
        )
        axes, covariances = _product(axes, step), _product(step.mT, _product(covariances, step))
    return axes, covariances.diagonal(0, -2, -1)


def _product(first: Tensor, second: Tensor) -> Tensor:
    """Of 3 x 3 matrices. A GPU's batched product is far slower at this size."""
    return (first[..., None] * second[..., None, :, :]).sum(-2)


def _rotated(rotations: Tensor, vectors: Tensor) -> Tensor:
    return (rotations * vectors[..., None, :]).sum(-1)


def _of_points(values: Tensor, region: Tensor) -> Tensor:
    """(B, R, ...) to (B, N, ...)."""
    return values[torch.arange(len(region), device=region.device)[:, None], region]


def _draws(count: int, device: torch.device) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """Uniform and normal numbers, for each of so many clouds."""
    return (
        lambda *shape: torch.rand(count, *shape, device=device),
        lambda *shape: torch.randn(count, *shape, device=device),
    )
