"""The path between noise and an assembly: straight for the centres, and a geodesic of SO(3) for the rotations."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from . import lie
from .network import Poses, Velocity


def noise(shape: tuple[int, ...], device: torch.device, generator: torch.Generator | None = None) -> Poses:
    """Gaussian centres and uniform rotations. A CPU `generator` gives the same noise on every device."""
    values = torch.randn(*shape, 7, generator=generator, device=generator.device if generator else device).to(device)
    return Poses(values[..., :3], functional.normalize(values[..., 3:], dim=-1))


class FlowPath:
    """A subclass may take another path; training and sampling must then both use it."""

    def velocity(self, start: Poses, end: Poses) -> tuple[Tensor, Tensor]:
        """The starting shift and twist that lead from `start` to `end` in a time of 1."""
        return end.centres - start.centres, lie.twist_between(start.rotations, end.rotations)

    def advanced(self, poses: Poses, shift: Tensor, twist: Tensor, time: Tensor | float) -> Poses:
        return Poses(poses.centres + time * shift, lie.compose(lie.exp(time * twist), poses.rotations))

    def velocity_at(self, shift: Tensor, twist: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """What the starting velocity has become by `time`."""
        return shift, twist

    def integrate(self, field: Callable[[Poses, Tensor], Velocity], poses: Poses, steps: int) -> Poses:
        """Euler steps from time 0 to 1."""
        for step in range(steps):
            velocity = field(poses, torch.full_like(poses.centres[..., :1], step / steps))
            poses = self.advanced(poses, velocity.shift, velocity.twist, 1 / steps)
        return poses
