"""The loss of pose diffusion: flow matching on SE(3), and the choice of each part's flip."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..learning.pose_model import flow, lie
from ..learning.pose_model.kit import UNIT
from ..learning.pose_model.network import Hint, Parts, PoseNetwork, Poses, Velocity
from .loop import Task
from .rows import RowSupply

Rows = dict[str, Tensor]  # by the fields of SLOT, each (B, N, ...)

UNCATEGORISED = 0.3  # share of the objects
FLIPS_FROM = 0.55  # the time from which the layout is clear enough to ask for flips
SWAP_ROUNDS = 4
STRETCH = 0.06  # the deviation of the log scale of each axis
REUSE = 12  # times that a row may be learnt from before new ones are worth the processor time


class PoseTask(Task):
    path = flow.FlowPath()

    def __init__(
        self,
        network: PoseNetwork,
        supply: RowSupply,
        held_out: dict[str, np.ndarray],
        hinted: float,
        upright: bool = True,
    ) -> None:
        """`hinted` is the share of the objects that come with rough poses."""
        super().__init__()
        self.network, self.supply, self.device = network, supply, network.upright.device
        self.batch, capacity = (1024, 400_000) if self.device.type == "cuda" else (48, 40_000)
        self.hinted, self.upright = hinted, upright
        self.held_out = {name: self.tensors(rows) for name, rows in held_out.items() if len(rows)}
        empty = self.tensors(np.zeros((1, supply.length), supply.slot))
        self.bank = {name: value.new_empty(capacity, *value.shape[1:]) for name, value in empty.items()}
        self.made, self.used, self.capacity = 0, 0, capacity

    def tensors(self, rows: np.ndarray) -> Rows:
        return {name: torch.from_numpy(rows[name].copy()).to(self.device) for name in rows.dtype.names or ()}

    def forward(self) -> Tensor:
        self.used += self.batch
        for rows in (
            self.supply.ready(wait=not self.made) if self.used > self.made * min(REUSE, 1 + self.made / 400) else ()
        ):
            places = (self.made + torch.arange(len(rows), device=self.device)) % self.capacity
            for name, value in self.tensors(rows).items():
                self.bank[name][places] = value
            self.made += len(rows)
        picks = torch.randint(min(self.made, self.capacity), (self.batch,), device=self.device)
        batch = self.augmented({name: value[picks] for name, value in self.bank.items()})
        return torch.stack(list(self.losses(self.network, batch).values())).sum()

    def augmented(self, rows: Rows) -> Rows:
        return stretched(rows, self.network.side)

    def validate(self, network: PoseNetwork) -> dict[str, float]:
        figures: dict[str, float] = {}
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)
            for name, rows in self.held_out.items():
                picks = torch.arange(self.batch * 4, device=self.device) % len(rows["object"])
                losses = self.losses(network, {field: value[picks] for field, value in rows.items()})
                figures |= {f"{name} {kind}": loss.item() for kind, loss in losses.items()}
        return figures

    def hint(self, truth: Poses, rows: Rows, together: Tensor, draw: Tensor) -> Hint:
        """`draw` is (B, N, 1) uniform, and the same for all the parts of an object."""
        return rough_poses(truth, rows, together, (draw < self.hinted).float(), self.upright)

    def importance(self, hint: Hint) -> Tensor:
        """(B, N) how much each part counts in the loss."""
        return torch.ones_like(hint.given[..., 0])

    def shapes(self, network: PoseNetwork, rows: Rows) -> Tensor:
        return rows["shape"].float()

    def further_terms(self, rows: Rows, poses: Poses, velocity: Velocity, time: Tensor) -> Rows:
        """(B, N) losses that a subclass adds."""
        return {}

    def losses(self, network: PoseNetwork, rows: Rows) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, enabled=False):
            owner, family = rows["object"].long(), rows["family"].long()
            real, together = (owner > 0).float(), owner[:, :, None] == owner[:, None]
            truth = Poses(rows["centre"], rows["rotation"])
            draws = of_objects(torch.rand(*owner.shape, 6, device=self.device), owner)
            hint = self.hint(truth, rows, together, draws[..., :1])
            real = real * self.importance(hint)
            start = flow.noise(tuple(owner.shape), self.device)
            alike = together & (family[:, :, None] == family[:, None]) & (hint.given == 0)
            start = Poses(paired_off(start.centres, truth.centres, alike), start.rotations)
            bell = torch.sigmoid(1.1 * torch.special.ndtri(draws[..., 1:2].clamp(1e-4, 1 - 1e-4)) - 0.3)
            time = torch.where(draws[..., 2:3] < 0.35, draws[..., 1:2], bell).clamp(max=0.97)
            shift, twist = self.path.velocity(start, truth)
            poses = self.path.advanced(start, shift, twist, time)
            shift, twist = self.path.velocity_at(shift, twist, time)
            axes, late = lie.matrix(truth.rotations), time[..., 0] > FLIPS_FROM
            shown = late & (torch.rand_like(real) < 2 * draws[..., 3] - 1)
            # Measured sizes are never exact, and parts of a real kit need not match to the millimetre.
            wobble = of_objects(torch.randn_like(rows["size"]), family + owner)
            sizes = rows["size"] * (0.025 * draws[..., 4:5] ** 2 * wobble).exp()
            category = rows["category"].long() * (draws[..., 5] > UNCATEGORISED)

        code = network.encode(Parts(sizes, self.shapes(network, rows), category, together, rows["one_view"]), hint)
        velocity = network(code, poses, time, axes * shown[..., None, None])

        with torch.autocast(self.device.type, enabled=False):
            # A rotation counts by how far it moves the part's points, so a rod's spin counts little.
            lever = (sizes.square().sum(-1, keepdim=True) - sizes.square()) / (
                sizes.square().sum(-1, keepdim=True) + 1e-9
            )
            miss = ((velocity.twist - twist)[..., None] * lie.matrix(poses.rotations)).sum(-2)
            flips = -network.flip_scores(code, velocity, axes).float().log_softmax(-1)[..., 0] * (late & ~shown)
            terms = {
                "shift": (velocity.shift - shift).square().sum(-1),
                "twist": 0.7 * (miss.square() * (0.15 + lever)).sum(-1),
                "flip": 0.3 * flips,
                **self.further_terms(rows, poses, velocity, time),
            }
            return {name: (term * real).sum() / real.sum() for name, term in terms.items()}


def stretched(rows: Rows, side: int) -> Rows:
    """Each object a little out of proportion and perhaps mirrored, so that no row is ever seen twice."""
    owner = rows["object"].long()
    draws = of_objects(torch.randn_like(rows["rotation"]), owner)
    scales, mirrored = (STRETCH * draws[..., :3]).exp(), draws[..., 3:] > 0
    sizes = rows["size"] * (lie.matrix(rows["rotation"]) * scales[..., None]).norm(dim=-2)
    fourth = ((owner[:, :, None] == owner[:, None]) * sizes.square().sum(-1).square()[:, None]).sum(-1, keepdim=True)
    unit = UNIT * (fourth + 1e-9) ** 0.25
    # Mirroring both the world and the box in their first axes leaves a rotation.
    centres, (x, y, z, w) = rows["centre"] * scales / unit, rows["rotation"].unbind(-1)
    return rows | {
        "size": sizes / unit,
        "centre": torch.where(mirrored, torch.cat([-centres[..., :1], centres[..., 1:]], -1), centres),
        "rotation": torch.where(mirrored, torch.stack([x, -y, -z, w], -1), rows["rotation"]),
        "shape": torch.where(mirrored, rows["shape"].unflatten(-1, (side, -1)).flip(-2).flatten(-2), rows["shape"]),
    }


def of_objects(values: Tensor, owner: Tensor) -> Tensor:
    """(B, N, C) random values, made the same for all slots with the same owner."""
    return values.gather(1, (owner % owner.shape[1])[..., None].expand_as(values))


def paired_off(noise: Tensor, centres: Tensor, alike: Tensor) -> Tensor:
    """Swap the noise among like parts until each starts near its own end, so that their paths seldom cross."""
    slots = torch.arange(noise.shape[1], device=noise.device).expand(noise.shape[:2])
    for _ in range(SWAP_ROUNDS):
        fit = centres @ noise.mT
        own = fit.diagonal(dim1=1, dim2=2)
        gain, partner = ((fit + fit.mT - own[:, :, None] - own[:, None]) * alike).max(-1)
        mutual = (gain > 1e-6) & (partner.gather(1, partner) == slots)
        noise = noise.gather(1, torch.where(mutual, partner, slots)[..., None].expand_as(noise))
    return noise


def rough_poses(truth: Poses, rows: Rows, together: Tensor, given: Tensor, upright: bool) -> Hint:
    """The truth with every part knocked askew, from barely to beyond recognition, and the whole at some heading.

    The whole of a kind that is not `upright` lies at any angle.
    """
    owner = rows["object"].long()
    uniform = of_objects(torch.rand_like(truth.rotations), owner)
    normal = of_objects(torch.randn_like(truth.centres), owner)
    level = 0.32 * (uniform[..., :1] ** 1.3 + 0.005)  # of the object's radius
    angle = torch.where((level > 0.17) & (uniform[..., 1:2] < 0.5), 9.0, 4.4 * level * (0.3 * normal[..., :1]).exp())
    facing = (uniform[..., 2:3] < 0.55).float()
    heading = torch.where(facing > 0, 0.12 * normal[..., 1:2], 2 * torch.pi * uniform[..., 3:4])
    whole = lie.exp(torch.nn.functional.pad(heading, (2, 0)))
    if not upright:
        whole = torch.where(
            facing > 0,
            lie.exp(0.12 * normal),
            of_objects(flow.noise(tuple(owner.shape), owner.device).rotations, owner),
        )
    centres = truth.centres + level * rows["radius"][..., None] * torch.randn_like(truth.centres)
    centres = centres - together.float() @ (rows["weight"][..., None] * centres)
    rotations = lie.compose(lie.exp(angle * torch.randn_like(centres)), truth.rotations)
    return Hint(
        Poses((lie.matrix(whole) * centres[..., None, :]).sum(-1), lie.compose(whole, rotations)), given, facing
    )
