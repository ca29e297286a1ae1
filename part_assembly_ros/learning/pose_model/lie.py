"""SO(3) in torch: unit quaternions (x, y, z, w), with any leading batch axes."""

from __future__ import annotations

import torch
from torch import Tensor


def exp(twist: Tensor) -> Tensor:
    """The rotation by a (..., 3) rotation vector."""
    half = twist.norm(dim=-1, keepdim=True) / 2
    return torch.cat([twist * torch.sinc(half / torch.pi) / 2, half.cos()], -1)


def log(rotation: Tensor) -> Tensor:
    """The rotation vector, of length at most pi."""
    rotation = torch.where(rotation[..., 3:] < 0, -rotation, rotation)
    half = torch.atan2(rotation[..., :3].norm(dim=-1, keepdim=True), rotation[..., 3:])
    return 2 * rotation[..., :3] / torch.sinc(half / torch.pi)


def compose(a: Tensor, b: Tensor) -> Tensor:
    """b first, then a."""
    a, b = torch.broadcast_tensors(a, b)
    u, s, v, t = a[..., :3], a[..., 3:], b[..., :3], b[..., 3:]
    return torch.cat([s * v + t * u + torch.linalg.cross(u, v), s * t - (u * v).sum(-1, keepdim=True)], -1)


def invert(rotation: Tensor) -> Tensor:
    return torch.cat([-rotation[..., :3], rotation[..., 3:]], -1)


def matrix(rotation: Tensor) -> Tensor:
    x, y, z, w = rotation.unbind(-1)
    entries = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    return 2 * torch.stack(entries, -1).unflatten(-1, (3, 3))


def twist_between(start: Tensor, end: Tensor) -> Tensor:
    """The shortest twist, about fixed axes, that rotates a box from `start` to `end` or to any of its three flips.

    A box looks the same after a half turn about any of its axes. Aiming at one arbitrary flip of the four would
    make the target a matter of chance, and the network would learn their useless mean.
    """
    # The quaternions of the flips and the identity are the four unit vectors.
    nearest = compose(invert(end), start).abs().argmax(-1, keepdim=True)
    flip = (nearest == torch.arange(4, device=end.device)).to(end.dtype)
    return log(compose(compose(end, flip), invert(start)))
