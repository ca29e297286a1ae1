"""A diffusion model of point clouds with a shape latent (after Luo and Hu, 2021). It denoises clouds and draws them.

Clouds are (B, N, 3), centred, with an RMS radius of 1. Noise levels are (B, 1, 1) standard deviations.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...learning.layers import normalised, perceptron, waves

SPREAD = 3**-0.5  # of a coordinate of such a cloud
FINEST, COARSEST = 0.015, 3.0  # the noise levels that it is trained on


class Modulated(nn.Module):
    """A residual layer, applied to each point alone, whose gain and bias the shape latent sets."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix, self.back = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.back.weight.data *= 0.3

    def forward(self, features: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return features + self.back(functional.silu(torch.addcmul(bias, self.mix(features), 1 + gain)))


class ShapePrior(nn.Module):
    def __init__(self, width: int = 160, layers: int = 4, latent: int = 64) -> None:
        super().__init__()
        self.design, self.latent = {"width": width, "layers": layers, "latent": latent}, latent
        self.pointwise = perceptron(3 + 24, 128, 256)
        self.summary = nn.Sequential(perceptron(512 + 1, 384, 384), nn.SiLU(), nn.Linear(384, latent))
        self.control = nn.Sequential(perceptron(latent + 7, 384, 384), nn.SiLU(), nn.Linear(384, 2 * layers * width))
        self.entry, self.exit = nn.Linear(3 + 24, width), nn.Linear(width, 3)
        self.blocks = nn.ModuleList(Modulated(width) for _ in range(layers))
        self.latent_flow = nn.Sequential(perceptron(latent + 9, 384, 384), nn.SiLU(), perceptron(384, 384, latent))

    def encode(self, noisy: Tensor, level: Tensor) -> Tensor:
        """The (B, latent) code of the shape behind a noisy cloud."""
        features = self.pointwise(torch.cat([noisy, waves(noisy, 4, 1.2)], -1))
        pooled = torch.cat([features.amax(1), 3 * features.relu().mean(1), 5 * level[:, 0]], -1)
        return normalised(self.summary(pooled).float())

    def denoise(self, noisy: Tensor, level: Tensor, latent: Tensor) -> Tensor:
        """Where each point came from, on average. Scaled as in Karras et al. (2022), to suit every level."""
        total, clock = level**2 + SPREAD**2, level[:, 0].log() / 2
        controls = self.control(torch.cat([latent, clock, waves(clock, 3)], -1))[:, None].chunk(
            2 * len(self.blocks), -1
        )
        scaled = noisy * SPREAD * total.rsqrt()
        features = self.entry(torch.cat([scaled, waves(scaled, 4, 1.5)], -1))
        for index, block in enumerate(self.blocks):
            features = block(features, controls[2 * index], controls[2 * index + 1])
        return (SPREAD**2 * noisy + level * SPREAD * total.sqrt() * self.exit(features).float()) / total

    def latent_velocity(self, latent: Tensor, time: Tensor) -> Tensor:
        """The flow that carries Gaussian noise at time 0 to the codes of real shapes at time 1."""
        return self.latent_flow(torch.cat([latent, time, waves(time, 4, 2.0)], -1)).float()

    @torch.no_grad()
    def draw(self, shapes: int, points: int, generator: torch.Generator, steps: int = 40) -> Tensor:
        """New shapes: first a latent, then points that diffuse onto its surface."""
        device = self.exit.weight.device
        latent = torch.randn(shapes, self.latent, generator=generator).to(device)
        for step in range(steps):
            latent = latent + self.latent_velocity(latent, torch.full_like(latent[:, :1], step / steps)) / steps
        levels = COARSEST * (FINEST / COARSEST) ** torch.linspace(0, 1, steps, device=device)
        cloud = COARSEST * torch.randn(shapes, points, 3, generator=generator).to(device)
        for level, following in zip(levels, [*levels[1:], 0.0]):
            clean = self.denoise(cloud, level.expand(shapes, 1, 1), normalised(latent))
            cloud = clean + (cloud - clean) * following / level
        return cloud
