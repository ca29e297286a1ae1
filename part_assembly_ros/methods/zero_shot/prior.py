"""A diffusion model of whole shapes: a transformer whose tokens are a cloud's points. It denoises and draws clouds.

Clouds are (B, N, 3), centred, with an RMS radius of 1 before noise. Noise levels are (B, 1, 1) standard deviations.
Beside Gaussian noise it undoes correlated noise, in which regions of the cloud move rigidly. It is told the regions,
as it is told the level, but not how far they moved.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...learning.layers import normalised, perceptron, waves

POINTS, FREE_POINTS = 40, 192  # of the clouds that it learns from: with correlated noise, and with Gaussian noise alone
SPREAD = 3**-0.5  # of a coordinate of a clean cloud
FINEST, COARSEST = 0.01, 3.0  # the levels of Gaussian noise that it is trained on
DISPLACEMENT = 0.2  # the usual size of the correlated noise
HEAD = 32  # channels of an attention head


class Regions(NamedTuple):
    """For each point, the region with which it moved."""

    number: Tensor  # (B, N)
    centre: Tensor  # (B, N, 3)
    covariance: Tensor  # (B, N, 3, 3)

    @classmethod
    def none(cls, cloud: Tensor) -> Regions:
        """Each point on its own."""
        index = torch.arange(cloud.shape[1], device=cloud.device).expand(cloud.shape[:2])
        return cls(index, cloud, cloud.new_zeros(*cloud.shape, 3))

    def features(self, cloud: Tensor) -> Tensor:
        """(B, N, 31): where a point lies in its region, and that region's place, attitude and proportions."""
        offset, variance = cloud - self.centre, self.covariance.diagonal(0, -2, -1).sum(-1, keepdim=True)
        shape = self.covariance / (variance[..., None] + 1e-4)
        squared = (shape[..., None] * shape[..., None, :, :]).sum(-2)
        purity = squared.diagonal(0, -2, -1).sum(-1, keepdim=True)
        # The adjugate, by Cayley and Hamilton. For a slab it is the square of the normal, however oblong the slab is.
        adjugate = (squared - shape + torch.diag_embed((1 - purity).expand_as(offset) / 2)) * (variance > 0)[..., None]
        adjugate = adjugate / (0.02 + (1 - purity[..., None]) / 2)
        tensors = [2 * matrix.flatten(-2)[..., [0, 4, 8, 1, 2, 5]] for matrix in (shape, adjugate)]
        along = [3 * (matrix * offset[..., None, :]).sum(-1) for matrix in (shape, adjugate)]
        spans = 4 * self.covariance.diagonal(0, -2, -1).clamp(min=0).sqrt()
        flatness = (shape * adjugate).sum((-1, -2))[..., None].clamp(min=0).sqrt()
        sizes = [4 * variance.sqrt(), 2 * purity, 2 * (1 - purity).clamp(min=0).sqrt(), 3 * flatness]
        return torch.cat([3 * offset, 2 * self.centre * (variance > 0), spans, *tensors, *along, *sizes], -1)


class RotaryBlock(nn.Module):
    """A pre-norm transformer layer whose attention depends on the offsets between points (RoPE, Su et al. 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend, self.merge = nn.Linear(width, 3 * width), nn.Linear(width + HEAD, width, bias=False)
        self.share = nn.Linear(width, HEAD, bias=False)
        self.widen, self.narrow = nn.Linear(width, 3 * width), nn.Linear(3 * width, width, bias=False)
        self.attend.bias.data[: 2 * width] = 0.8  # like queries and keys: each point starts by hearing its neighbours
        self.merge.weight.data *= 0.2
        self.narrow.weight.data *= 0.2

    def forward(self, tokens: Tensor, cosines: Tensor, sines: Tensor, averaging: Tensor) -> Tensor:
        """(B, N, width) tokens, their points' (B, N, 1, heads, HEAD) phases, and the (B, N, N) mean over regions."""
        plain = normalised(tokens)
        mixed = self.attend(plain).unflatten(-1, (3, -1, HEAD))
        paired = mixed[:, :, :2]
        query, key = torch.addcmul(paired * cosines, paired.roll(HEAD // 2, -1), sines).permute(2, 0, 3, 1, 4)
        heard = functional.scaled_dot_product_attention(query, key, mixed[:, :, 2].transpose(1, 2))
        tokens = tokens + self.merge(torch.cat([heard.transpose(1, 2).flatten(2), averaging @ self.share(plain)], -1))
        return tokens + self.narrow(self.widen(normalised(tokens)).relu().square())


class ShapePrior(nn.Module):
    frequencies: Tensor

    def __init__(self, width: int = 160, layers: int = 7) -> None:
        super().__init__()
        self.design, heads = {"width": width, "layers": layers}, width // HEAD
        # Every other head sees the cloud folded at x = 0, so that a point also hears its mirror image's neighbours.
        scales = torch.logspace(0.0, 0.7, heads)[:, None, None] * torch.logspace(-0.5, 0.3, HEAD // 2)[:, None]
        directions = torch.eye(3)[torch.arange(HEAD // 2) % 3]
        folded = (torch.arange(heads) % 2)[:, None, None] * torch.tensor([1.0, 0, 0])
        plain = scales * directions
        frequencies = torch.cat([plain * (1 - folded), (plain * folded)[..., :1]], -1)
        self.register_buffer("frequencies", frequencies.flatten(0, 1).T, persistent=False)
        self.entry, self.condition = perceptron(4 + 4 * 8 + 31, 2 * width, width), perceptron(8, width, width)
        self.blocks = nn.ModuleList(RotaryBlock(width) for _ in range(layers))
        self.exit = nn.Linear(width, 4)
        self.exit.weight.data *= 0.1

    def forward(self, noisy: Tensor, level: Tensor, regions: Regions) -> tuple[Tensor, Tensor]:
        """Where each point came from, and the (B, N) deviation of each coordinate of that guess.

        The scaling is that of Karras et al. (2022).
        """
        total, clock = level**2 + SPREAD**2, level.log() / 2 + 1
        scaled = noisy * SPREAD * total.rsqrt()
        places = torch.cat([scaled, scaled[..., :1].abs()], -1)
        correlated = regions.covariance.flatten(1).any(1).float()[:, None, None]
        tokens = self.entry(torch.cat([2 * places, waves(places, 4, 1.5), regions.features(noisy)], -1))
        tokens = tokens + self.condition(torch.cat([2 * correlated - 1, clock, waves(clock, 3)], -1))
        with torch.autocast(noisy.device.type, enabled=False):
            phases = (places @ self.frequencies).unflatten(-1, (1, -1, HEAD // 2))
            cosines, sines = phases.cos().to(tokens.dtype), phases.sin().to(tokens.dtype)
            cosines, sines = torch.cat([cosines, cosines], -1), torch.cat([-sines, sines], -1)
        together = (regions.number[:, None] == regions.number[..., None]).to(tokens.dtype)
        averaging = (together / together.sum(-1, keepdim=True)).to(tokens.dtype)
        for block in self.blocks:
            tokens = block(tokens, cosines, sines, averaging)
        with torch.autocast(noisy.device.type, enabled=False):
            answer = self.exit(normalised(tokens.float()))
            scale = (level**2 * SPREAD**2 / total + correlated * DISPLACEMENT**2).sqrt()
            return SPREAD**2 / total * noisy + scale * answer[..., :3], scale[..., 0] * answer[..., 3].exp()

    @torch.no_grad()
    def draw(self, shapes: int, points: int, generator: torch.Generator, steps: int = 40) -> Tensor:
        """New shapes, by ancestral sampling."""
        device = self.exit.weight.device
        levels = COARSEST * (FINEST / COARSEST) ** torch.linspace(0, 1, steps, device=device)
        noise = torch.randn(steps + 1, shapes, points, 3, generator=generator).to(device)
        cloud = COARSEST * noise[0]
        for level, kept, fresh in zip(levels, [*levels[1:] / levels[:-1], 0.0], noise[1:]):
            clean = self(cloud, level.expand(shapes, 1, 1), Regions.none(cloud))[0]
            cloud = clean + kept**2 * (cloud - clean) + level * kept * (1 - kept**2) ** 0.5 * fresh
        return cloud
