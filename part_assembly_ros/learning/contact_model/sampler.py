"""The reverse diffusion: from random poses, denoise and add less noise in turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .motions import twisted
from .network import NOISE_LENGTH, ContactNetwork, EncodedGraph
from .pose_graph import optimised_poses, spanning_poses

# The noise of each step, in radians about each axis. The first leaves nothing of the poses.
SCHEDULE = (3.0, 0.04, 0.03, 0.02, 0.01, 0.005)


@dataclass(frozen=True, eq=False)
class Denoised:
    poses: Tensor  # (P, 4, 4) the assembly from each piece
    logits: Tensor  # (H,) that each contact is real


def denoising_steps(
    network: ContactNetwork,
    code: EncodedGraph,
    start: Tensor,
    held: Tensor,
    schedule: Sequence[float] = SCHEDULE,
    generator: torch.Generator | None = None,
) -> Iterator[Denoised]:
    """Each step's estimate of the clean poses. The `held` pieces stay at their `start`, and at least one must be.

    No gradient passes from one step to the next. A CPU `generator` gives the same noise on every device.
    """
    graph, estimate = code.graph, Denoised(start, code.logits)
    scales = start.new_tensor([1.0] * 3 + [NOISE_LENGTH] * 3) * ~held[:, None]
    for noise in schedule:
        poses, twists = estimate.poses.detach(), torch.randn(scales.shape, generator=generator).to(start.device)
        noisy = twisted(poses, noise * scales * twists, poses[:, :3, 3])
        logits, stiffness = network(code, noisy, noise, estimate.logits.detach(), held)
        poses = spanning_poses(graph.pieces, graph.frames, logits, start, held)
        estimate = Denoised(optimised_poses(graph.pieces, graph.frames, stiffness, poses, held), logits)
        yield estimate
