"""What the furniture model learns: first its point encoder, as a masked autoencoder, and then the poses."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..learning.pose_model import flow, lie
from ..learning.pose_model.consensus import BoxPoses, aligned
from ..learning.pose_model.encoder import PointEncoder, SurfaceDecoder
from ..learning.pose_model.faces import face_residuals
from ..learning.pose_model.furniture import FurnitureNetwork, MatedVelocity
from ..learning.pose_model.network import Parts, PoseNetwork, Poses, Velocity
from ..learning.pose_model.sampler import SPREAD
from .loop import Task
from .optimiser import Optimiser
from .pose_task import PoseTask, Rows, of_objects
from .rows import QUANTUM, RowSupply

PATCHES, MOST_MASKED = 24, 0.75  # of a part, and the share of them that the encoder may be denied
QUERIES, NEAR = 256, 0.06  # on the surface and off it; the deviation of most of those that are off it
CODE_NOISE = 0.15  # keeps the codes of like shapes together, and a code from naming one part
HIDDEN_SHAPES = 0.12  # share of the objects that are seen as boxes alone
FLUSH = 0.025  # units within which two faces count as mated
RIGHT = 0.04  # radii
WARP, WARP_WAVES = 0.16, 2  # the deviation of the local stretch, and the waves that it is summed from


class Autoencoder(nn.Module):
    def __init__(self, encoder: PointEncoder) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([encoder.requires_grad_(True), SurfaceDecoder()])

    def forward(self, points: Tensor) -> Tensor:
        """The loss of telling a part's points, masked ones included, from points near them."""
        encoder, decoder = self.blocks
        with torch.autocast(points.device.type, enabled=False):
            patches = torch.cdist(points, points[:, -PATCHES:]).argmin(2)
            masked = (MOST_MASKED * (1.5 * torch.rand_like(points[:, :1, 0]) - 0.5)).clamp(min=0)
            visible = (torch.rand_like(points[:, :PATCHES, 0]) >= masked).float().gather(1, patches)
            on = points[:, torch.randint(points.shape[1], (QUERIES,), device=points.device)]
            off = on + NEAR * torch.randn_like(on)
            off[:, ::4] = torch.rand_like(off[:, ::4]) - 0.5
        codes = encoder(points, visible)
        logits = decoder(codes + CODE_NOISE * torch.randn_like(codes), torch.cat([on, off.clamp(-0.5, 0.5)], 1)).float()
        return (functional.softplus(-logits[:, :QUERIES]) + functional.softplus(logits[:, QUERIES:])).mean() / 2


class EncoderTask(Task):
    def __init__(self, encoder: PointEncoder, supply: RowSupply, held_out: np.ndarray) -> None:
        super().__init__()
        self.device = encoder.signs.device
        self.network, self.supply = Autoencoder(encoder).to(self.device), supply
        self.batch, capacity = (1024, 400_000) if self.device.type == "cuda" else (32, 20_000)
        self.held_out, self.made = self.clouds(held_out)[: self.batch], 0
        self.bank = self.held_out.new_empty(capacity, *self.held_out.shape[1:])

    def clouds(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows["cloud"][rows["object"] > 0]).to(self.device)

    def optimiser(self) -> Optimiser:
        return Optimiser(self.network, [w for w in self.network.parameters() if w.ndim == 2 and min(w.shape) > 32])

    def forward(self) -> Tensor:
        for rows in self.supply.ready(wait=not self.made) if self.made < len(self.bank) else ():
            clouds = self.clouds(rows)[: len(self.bank) - self.made]
            self.bank[self.made : self.made + len(clouds)] = clouds
            self.made += len(clouds)
        return self.network(QUANTUM * self.bank[torch.randint(self.made, (self.batch,), device=self.device)])

    def validate(self, network: Autoencoder) -> dict[str, float]:
        if not len(self.held_out):
            return {}
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)
            return {"held-out surface": network(QUANTUM * self.held_out).item()}


def warped(rows: Rows) -> Rows:
    """Each object stretched by an amount that varies along each axis. What was flush or symmetric stays so."""
    owner, axes = rows["object"].long(), lie.matrix(rows["rotation"])
    shape, same = (*owner.shape, 9 * WARP_WAVES), (owner[:, :, None] == owner[:, None]).float()
    depth, rate, phase = of_objects(torch.rand(shape, device=owner.device), owner).unflatten(-1, (3, 3, -1)).unbind(2)
    depth, rate, half = WARP * (2 * depth - 1), 0.6 + 2.4 * rate, (axes.abs() * rows["size"][..., None, :]).sum(-1) / 2
    phase = 2 * torch.pi * phase * (torch.arange(3, device=owner.device) == 2)[:, None]
    low, high = (
        ends + (depth / rate * (rate * ends[..., None] + phase).sin()).sum(-1)
        for ends in (rows["centre"] - half - 1e-3, rows["centre"] + half + 1e-3)
    )
    sizes = rows["size"] * (axes * ((high - low) / (2 * half + 2e-3))[..., None]).norm(dim=-2)
    # Like parts must stay alike, so each takes the mean of their sizes.
    alike = same * (rows["family"][:, :, None] == rows["family"][:, None])
    with torch.autocast(owner.device.type, enabled=False):
        sizes = rows["size"] * (alike @ (sizes / (rows["size"] + 1e-9))) / alike.sum(-1, keepdim=True)
        areas = (sizes * sizes.roll(1, -1)).sum(-1, keepdim=True) + 1e-9
        centres = (low + high) / 2
        return rows | {"size": sizes, "centre": centres - same @ (areas * centres) / (same @ areas)}


def face_losses(logits: Tensor, centres: Tensor, spans: Tensor) -> Tensor:
    """(B, N, N), against the relations that hold between the true boxes."""
    mated = (-(face_residuals(centres, spans) / FLUSH).square().clamp(max=30)).exp()
    return functional.binary_cross_entropy_with_logits(logits, mated, reduction="none").mean((3, 4))


class FurnitureTask(PoseTask):
    network: FurnitureNetwork
    face_losses = staticmethod(face_losses)

    def compile_parts(self) -> None:
        self.network.compile_parts()
        self.face_losses = torch.compile(face_losses, dynamic=False)

    @torch.no_grad()
    def tensors(self, rows: np.ndarray) -> Rows:
        """With each part's code in place of its points. The encoder stays as it is, so this is done once for a row."""
        tensors, real = super().tensors(rows), rows["object"] > 0
        clouds = tensors.pop("cloud")[torch.from_numpy(real).to(self.device)]
        with torch.autocast(self.device.type, enabled=False):
            codes = torch.cat([self.network.encoder(QUANTUM * chunk) for chunk in clouds.split(512)])
        tensors["shape"] = codes.new_zeros(*real.shape, codes.shape[1], dtype=torch.half)
        tensors["shape"][tensors["object"] > 0] = codes.half()
        return tensors

    def augmented(self, rows: Rows) -> Rows:
        return super().augmented(warped(rows))

    def shapes(self, network: PoseNetwork, rows: Rows) -> Tensor:
        shapes = rows["shape"].float()
        if not network.training:
            return shapes
        draws = of_objects(torch.rand_like(rows["size"]), rows["object"].long())
        return (shapes + 3 * CODE_NOISE * draws[..., :1] * torch.randn_like(shapes)) * (draws[..., 1:2] > HIDDEN_SHAPES)

    def further_terms(self, rows: Rows, poses: Poses, velocity: Velocity, time: Tensor) -> Rows:
        assert isinstance(velocity, MatedVelocity)
        centres, owner = rows["centre"], rows["object"]
        spans = (lie.matrix(rows["rotation"]).abs() * rows["size"][..., None, :]).sum(-1)
        first, last = velocity.drafts
        drafts = (first.centres - centres).square() + (first.spans - spans).square() + (last.spans - spans).square()
        paired = (owner[:, :, None] == owner[:, None]) & ~torch.eye(
            owner.shape[1], dtype=torch.bool, device=self.device
        )
        faces = (self.face_losses(velocity.faces, centres, spans) * paired).sum(2) / (paired.sum(2) + 1)
        return {"drafts": 0.3 * drafts.sum(-1) / (1.15 - time[..., 0]), "faces": faces * time[..., 0]}

    def validate(self, network: PoseNetwork) -> dict[str, float]:
        figures = super().validate(network)
        return figures | {f"{name} right": self.share_right(network, rows) for name, rows in self.held_out.items()}

    def share_right(self, network: PoseNetwork, rows: Rows, steps: int = 8) -> float:
        """Of the boxes, in one sample for each object."""
        owner = rows["object"].long()
        together = owner[:, :, None] == owner[:, None]
        parts = Parts(rows["size"], rows["shape"].float(), rows["category"].long(), together, rows["one_view"])
        start, code = (
            flow.noise(tuple(owner.shape), self.device, torch.Generator().manual_seed(0)),
            network.encode(parts),
        )
        end = self.path.integrate(
            lambda *now: network(code, *now), Poses(SPREAD * start.centres, start.rotations), steps
        )
        drawn, truth = (
            BoxPoses(centres.double().numpy(force=True), lie.matrix(rotations).double().numpy(force=True))
            for centres, rotations in ((end.centres, end.rotations), (rows["centre"], rows["rotation"]))
        )
        sizes, owners, right = rows["size"].numpy(force=True), owner.numpy(force=True), []
        for row, numbers in enumerate(owners):
            for own in (numbers == number for number in range(1, numbers.max() + 1)):
                right.append(aligned(drawn[row, own][None], truth[row, own], sizes[row, own], True)[1][0] < RIGHT)
        return float(np.concatenate(right).mean())
