"""The loss of the shape prior. It sees whole clouds and nothing else: no parts, labels or poses."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from ..methods.zero_shot.prior import COARSEST, FINEST, SPREAD, ShapePrior
from .loop import Task

SEEN, DENOISED = 256, 256  # points of each cloud that the encoder sees, and that the loss is taken on
STRETCH = 0.08  # the deviation of each axis's log scale
LATENT_NOISE = 0.15  # keeps near codes to near shapes, so that drawn codes are shapes too


class PriorTask(Task):
    def __init__(self, network: ShapePrior, clouds: np.ndarray, held_out: np.ndarray) -> None:
        super().__init__()
        self.network, self.device = network, network.exit.weight.device
        self.batch = 768 if self.device.type == "cuda" else 16
        self.clouds, self.held_out = (torch.tensor(some, device=self.device).float() for some in (clouds, held_out))

    def forward(self) -> Tensor:
        losses = self.losses(self.network, self.clouds)
        return losses["points"] + losses["latent"]

    def validate(self, network: ShapePrior) -> dict[str, float]:
        if not len(self.held_out):
            return {}
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)
            return {f"held-out {name}": loss.item() for name, loss in self.losses(network, self.held_out).items()}

    def losses(self, network: ShapePrior, clouds: Tensor) -> dict[str, Tensor]:
        def uniform(*shape: int) -> Tensor:
            return torch.rand(self.batch, *shape, device=self.device)

        points = clouds[(uniform(1) * len(clouds)).long(), (uniform(SEEN + DENOISED) * clouds.shape[1]).long()]
        points = points * (STRETCH * torch.randn_like(points[:, :1])).exp()
        points[..., 0] *= (uniform(1) < 0.5) * 2 - 1
        points = points * points.square().sum(-1).mean(1).rsqrt()[:, None, None]
        seen, clean = points.split([SEEN, DENOISED], 1)

        blur = 0.15 * uniform(1, 1) ** 2
        latent = network.encode(seen + blur * torch.randn_like(seen), blur)
        level = FINEST * (math.log(COARSEST / FINEST) * uniform(1, 1) ** 1.5).exp()
        noisy = clean + level * torch.randn_like(clean)
        error = network.denoise(noisy, level, latent + LATENT_NOISE * torch.randn_like(latent)) - clean

        start, end, time = torch.randn_like(latent), latent.detach(), uniform(1)
        drift = network.latent_velocity(start.lerp(end, time), time) - (end - start)
        weight = (level**2 + SPREAD**2) / (level * SPREAD) ** 2
        return {"points": (weight * error.square()).mean(), "latent": 0.2 * drift.square().mean()}
