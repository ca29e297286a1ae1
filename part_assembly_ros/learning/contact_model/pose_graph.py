"""From weighted contacts to the poses of all pieces at once. The solve is differentiable in the weights.

A contact is any pair of frames that should coincide, with a stiffness for each of its six freedoms. A broken face is
stiff in all of them; a board on a board would be slack along its plane, and a dowel about its axis.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from .motions import inverted, twisted

OUTLIER_SHIFT, OUTLIER_ANGLE = 4.0, 0.3  # spacings and radians: the scales of the Geman-McClure kernel
ITERATIONS = 2
DAMPING = 1e-11  # keeps a piece with no contact where it is


def residuals(pieces: Tensor, frames: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
    """(H, 4, 4) each contact's first frame in its second, and (H,) the squared angle between them."""
    first, second = (poses[pieces] @ frames).unbind(1)
    relative = inverted(second) @ first
    return relative, (3 - relative[:, :3, :3].diagonal(dim1=1, dim2=2).sum(1)).clamp(min=0)


def deviations(pieces: Tensor, frames: Tensor, poses: Tensor, shift: float, angle: float) -> Tensor:
    """(H,) how far each contact is from closed, squared, in units of `shift` and `angle`."""
    relative, angles = residuals(pieces, frames, poses)
    return relative[:, :3, 3].square().sum(1) / shift**2 + angles / angle**2


@torch.no_grad()
def spanning_poses(pieces: Tensor, frames: Tensor, scores: Tensor, poses: Tensor, held: Tensor) -> Tensor:
    """Close the contacts of the maximum spanning tree that grows from the held pieces (Prim).

    A least-squares start would blend contacts that contradict each other; the tree chooses among them.
    """
    poses, reached, second_from_first = poses.clone(), held.clone(), frames[:, 1] @ inverted(frames[:, 0])
    steps = torch.stack([inverted(second_from_first), second_from_first], 1)  # by the end that is reached first
    for _ in range(len(poses) - int(held.sum())):
        ends = reached[pieces]
        if not (crossing := ends[:, 0] != ends[:, 1]).any():
            break
        contact = int(scores.where(crossing, -torch.inf).argmax())
        end = int(ends[contact, 1])
        known, new = pieces[contact].roll(end).tolist()
        poses[new], reached[new] = poses[known] @ steps[contact, end], True
    return poses


def optimised_poses(pieces: Tensor, frames: Tensor, stiffness: Tensor, poses: Tensor, held: Tensor) -> Tensor:
    """Robust Gauss-Newton in se(3). `stiffness` is (H, 6): about each axis of a contact's frame, then along each."""
    count = len(poses)
    signs = (functional.one_hot(pieces[:, 0], count) - functional.one_hot(pieces[:, 1], count)).double()[:, ~held]
    pairs = (signs[:, :, None] * signs[:, None]).flatten(1).T
    for _ in range(ITERATIONS):
        relative, _ = residuals(pieces, frames, poses)
        skew = relative[:, :3, :3] - relative[:, :3, :3].mT
        errors = torch.cat([skew[:, [2, 0, 1], [1, 2, 0]] / 2, relative[:, :3, 3]], 1).double()
        with torch.no_grad():
            kernel = (1 + deviations(pieces, frames, poses, OUTLIER_SHIFT, OUTLIER_ANGLE)) ** -3
            rows = _jacobians(poses[pieces[:, 1]] @ frames[:, 1]).double()
        weighted = (rows * (stiffness * kernel[:, None]).double()[..., None]).mT
        free = signs.shape[1]
        system = (
            (pairs @ (weighted @ rows).flatten(1)).view(free, free, 6, 6).transpose(1, 2).reshape(6 * free, 6 * free)
        )
        slope = (signs.T @ (weighted @ errors[..., None])[..., 0]).flatten()
        step = torch.linalg.solve(system + torch.diag(DAMPING + 1e-13 * system.diagonal().detach()), -slope)
        spin, drift = poses.new_zeros(count, 6).index_put((~held,), step.view(free, 6).to(poses.dtype)).split(3, 1)
        centres = poses[:, :3, 3]
        poses = twisted(poses, torch.cat([spin, drift + torch.linalg.cross(spin, centres)], 1), centres)
    return poses


def _jacobians(frames: Tensor) -> Tensor:
    """(H, 6, 6): how a twist about the origin rotates and shifts each frame, along the frame's own axes."""
    axes, origins = frames[:, :3, :3].mT, frames[:, None, :3, 3]
    turning = torch.cat([axes, torch.zeros_like(axes)], 2)
    return torch.cat([turning, torch.cat([torch.linalg.cross(origins, axes), axes], 2)], 1)


def conductances(pieces: Tensor, odds: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
    """(P, P) twice: the odds of the best contact between two pieces, and the effective conductance of all paths.

    As conductances do, a chain of contacts has about the odds of its weakest, and parallel chains add up.
    """
    count = len(held)
    direct = odds.new_zeros(count * count).scatter_reduce_(0, pieces[:, 0] * count + pieces[:, 1], odds, "amax")
    direct = torch.maximum(direct.view(count, count), direct.view(count, count).T).double()
    links = direct + 1e3 * (held[:, None] & held) + 1e-5
    potentials = torch.linalg.inv(torch.diag(links.sum(1)) - links + 1)
    resistances = potentials.diagonal()[:, None] + potentials.diagonal() - 2 * potentials
    return direct, 1 / resistances.clamp(min=1e-5)
