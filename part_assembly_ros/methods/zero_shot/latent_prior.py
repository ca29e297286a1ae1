"""The prior in the files that version 0.1 trained: a per-point denoiser with a shape latent (after Luo and Hu, 2021).

It knows Gaussian noise alone, so it can only polish what the pose network gives.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...learning.layers import normalised, perceptron, waves
from ...learning.pose_model.consensus import BoxPoses
from .loop import PartPoints
from .prior import SPREAD

NAMES = "prior", "seater"  # of this prior and of the initial pose network, in such a file
POINTS = 480  # of the whole assembly
LEVEL = 0.06  # RMS radii of noise
ROUNDS = 3
TETHER = 0.4  # share by which each round draws a part back to its initial pose: this prior alone would drift


class Modulated(nn.Module):
    """A residual layer, applied to each point alone, whose gain and bias the shape latent sets."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix, self.back = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)

    def forward(self, features: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
        return features + self.back(functional.silu(torch.addcmul(bias, self.mix(features), 1 + gain)))


class LatentPrior(nn.Module):
    def __init__(self, width: int, layers: int, latent: int) -> None:
        super().__init__()
        self.pointwise = perceptron(3 + 24, 128, 256)
        self.summary = nn.Sequential(perceptron(512 + 1, 384, 384), nn.SiLU(), nn.Linear(384, latent))
        self.control = nn.Sequential(perceptron(latent + 7, 384, 384), nn.SiLU(), nn.Linear(384, 2 * layers * width))
        self.entry, self.exit = nn.Linear(3 + 24, width), nn.Linear(width, 3)
        self.blocks = nn.ModuleList(Modulated(width) for _ in range(layers))

    def forward(self, noisy: Tensor) -> Tensor:
        """Where each of (N, 3) points came from, on average."""
        level, total = noisy.new_tensor([LEVEL]), LEVEL**2 + SPREAD**2
        features, clock = self.pointwise(torch.cat([noisy, waves(noisy, 4, 1.2)], -1)), level.log() / 2
        latent = normalised(self.summary(torch.cat([features.amax(0), 3 * features.relu().mean(0), 5 * level])))
        controls = self.control(torch.cat([latent, clock, waves(clock, 3)])).view(len(self.blocks), 2, -1)
        scaled = noisy * SPREAD / total**0.5
        features = self.entry(torch.cat([scaled, waves(scaled, 4, 1.5)], -1))
        for block, (gain, bias) in zip(self.blocks, controls):
            features = block(features, gain, bias)
        return (SPREAD**2 * noisy + LEVEL * SPREAD * total**0.5 * self.exit(features)) / total

    @torch.inference_mode()
    def polish(self, layout: BoxPoses, cloud: PartPoints, seed: int) -> BoxPoses:
        """Each point gets its noise with both signs, to cancel most of it."""
        poses, home, rng = layout[None], cloud.posed(layout[None]), np.random.default_rng(seed)
        for _ in range(ROUNDS):
            points, radius = cloud.posed(poses), cloud.radius(poses)
            middle, noise = points.mean(1), LEVEL * rng.normal(size=points.shape)
            noisy = np.vstack([*((points - middle) / radius + noise), *((points - middle) / radius - noise)])
            clean = self(self.exit.weight.new_tensor(noisy)).view(2, -1, 3).mean(0).numpy(force=True)
            poses = cloud.fitted(poses, clean * radius + middle + TETHER * (home - points), np.ones(points.shape[:2]))
        return poses[0]
