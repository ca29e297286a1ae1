"""The loss of the shape prior. It sees whole clouds and nothing else: no parts, labels or poses.

Gaussian noise alone teaches a denoiser that ten points in a row are a leg, wherever they lie. So most clouds also get
correlated noise: regions, which are found from the cloud's own geometry, shift and rotate as one.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..methods.zero_shot.prior import Regions, ShapePrior
from .correlated_noise import Batch, divided, gaussian_noised, rigidly_noised
from .loop import Task

POOL, REUSE = 8, 3  # batches whose regions' moments are found at once, and how often each is used
TAILS = 5.0  # degrees of freedom of the error under correlated noise: it aims at one likely place, not between two


class PriorTask(Task):
    def __init__(self, network: ShapePrior, clouds: np.ndarray, held_out: np.ndarray, upright: bool) -> None:
        super().__init__()
        self.network, self.device, self.upright = network, network.exit.weight.device, upright
        self.batch = 1024 if self.device.type == "cuda" else 32
        self.clouds, self.held_out = (torch.tensor(some, device=self.device).half() for some in (clouds, held_out))
        self.queue: list[Batch] = []

    def forward(self) -> Tensor:
        if not self.queue:
            with torch.autocast(self.device.type, enabled=False):
                pool = divided(self.clouds, POOL * self.batch)
                free = gaussian_noised(divided(self.clouds, REUSE * (self.batch // 5)))
                for last in zip(*(values.chunk(REUSE) for values in free)):
                    self.queue += [*zip(*(values.chunk(POOL) for values in rigidly_noised(pool, self.upright))), last]
        clean, noisy, level, *regions = self.queue.pop()
        guess, deviation = self.network(noisy, level, Regions(*regions))
        tails = torch.where(regions[-1].flatten(2).any(2), TAILS, 1e3)
        squared = (guess - clean).square().sum(-1) / deviation**2
        surprise = (tails + 3) / 2 * (squared / tails).log1p() + 3 * deviation.log()
        return (10 * deviation.detach() * surprise).mean()  # so weighted, easy points do not drown the hard ones

    def validate(self, network: ShapePrior) -> dict[str, float]:
        if not len(self.held_out):
            return {}
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)
            clean, noisy, level, *regions = rigidly_noised(divided(self.held_out, 256), self.upright)
        left = (network(noisy, level, Regions(*regions))[0] - clean).norm(dim=-1).mean()
        return {"share of the noise left on held-out shapes": (left / (noisy - clean).norm(dim=-1).mean()).item()}
