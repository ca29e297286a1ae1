"""The paper's loop: noise the assembly, denoise it with the prior, fit each part rigidly, push and pull, repeat.

H is the hypotheses, N the parts and P the points of each. Lengths are in RMS radii of the assembly.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...geometry.rigid import fit, motion_of, moved
from .prior import ShapePrior

CONTEXT = 256  # points from which the prior reads the shape
STIFFNESS = 0.03  # holds a rod from spinning about itself, where the prior has nothing to say
TETHER = 0.4  # share by which each round draws a part back to its initial pose: the prior alone would drift
OVERLAPPING = 0.35  # share of a part's points inside another's box, above which it is pushed away
STRAY = 0.12  # the gap to every other part, above which it is pulled in


@dataclass(frozen=True, eq=False)
class PartPoints:
    points: np.ndarray  # (N, P, 3) each part's, in the frame of its box
    sizes: np.ndarray  # (N, 3)
    shares: np.ndarray  # (N,) of the surface


class Loop:
    def __init__(self, prior: ShapePrior, cloud: PartPoints, level: float, seed: int) -> None:
        self.prior, self.cloud, self.level, self.device = prior, cloud, level, prior.exit.weight.device
        self.rng = np.random.default_rng(seed)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    @torch.inference_mode()
    def denoised(self, points: np.ndarray) -> np.ndarray:
        """Equations 5 and 6 for (H, N, P, 3) points. Each gets its noise with both signs, to cancel most of it."""
        count, parts, each = points.shape[:3]
        middle = (self.cloud.shares @ points.mean(2))[:, None, None]
        radius = np.sqrt(((points - middle) ** 2).sum(3).mean(2) @ self.cloud.shares)[:, None, None, None]
        flat = self.tensor((points - middle) / radius).flatten(1, 2)
        seen = np.searchsorted(
            np.cumsum(np.repeat(self.cloud.shares / each, each)), (np.arange(CONTEXT) + 0.5) / CONTEXT
        )
        level = torch.full((count, 1, 1), self.level, device=self.device)
        noise = self.level * self.tensor(self.rng.normal(size=(parts * each + CONTEXT, 3)))
        latent = self.prior.encode(flat[:, seen] + noise[:CONTEXT], level)
        both = self.prior.denoise(torch.cat([flat + noise[CONTEXT:], flat - noise[CONTEXT:]], 1), level, latent)
        return both.view(count, 2, parts, each, 3).mean(1).cpu().numpy() * radius + middle

    def errors(self, poses: np.ndarray) -> np.ndarray:
        """(H, N): how far the prior would move each part's points, squared. It scores the hypotheses."""
        points = moved(poses, self.cloud.points)
        return ((self.denoised(points) - points) ** 2).sum(3).mean(2)

    def run(self, estimates: np.ndarray, rounds: int, push: float) -> np.ndarray:
        """From (H, N, 4, 4) poses of the parts' boxes to better ones."""
        poses, home = estimates, moved(estimates, self.cloud.points)
        for _ in range(rounds):
            points = moved(poses, self.cloud.points)
            goals = self.denoised(points) + TETHER * (home - points)
            goals += STIFFNESS * (points - points.mean(2, keepdims=True))
            poses = fit(np.broadcast_to(self.cloud.points, goals.shape), goals)
            if push:
                poses = motion_of(translation=push * pushes(poses, self.cloud)) @ poses
        return poses


def pushes(poses: np.ndarray, cloud: PartPoints) -> np.ndarray:
    """(H, N, 3): each part away from the middle of its overlaps (section 3.3), or towards its nearest neighbour.

    The paper's inequality pushes where the overlap is below the threshold; its text and its sense say above.
    """
    points, others = moved(poses, cloud.points), ~np.eye(poses.shape[1], dtype=bool)
    local = (points[:, :, None] - poses[:, None, :, None, :3, 3]) @ poses[:, None, :, :3, :3]  # part i in box j
    beyond = local - local.clip(-cloud.sizes[:, None] / 2, cloud.sizes[:, None] / 2)
    distances = np.where(others[..., None], np.linalg.norm(beyond, axis=-1), np.inf)
    inside = (distances == 0) & ((distances == 0).mean(-1, keepdims=True) > OVERLAPPING)
    weights = inside.any(2)[..., None]
    away = (weights * (points.mean(2, keepdims=True) - points)).sum(2) / np.maximum(weights.sum(2), 1)
    offsets = (beyond @ poses[:, None, :, :3, :3].swapaxes(-1, -2)).reshape(*points.shape[:2], -1, 3)
    closest = distances.reshape(*points.shape[:2], -1).argmin(-1)[..., None, None]
    gaps = np.minimum(distances.min((2, 3)), distances.min((1, 3)))[..., None]
    return away - (gaps > STRAY) * np.take_along_axis(offsets, closest, 2)[:, :, 0]
