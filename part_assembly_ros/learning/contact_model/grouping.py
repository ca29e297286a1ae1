"""From putative correspondences to candidate contacts: groups of them that imply one relative pose."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from .keypoints import Keypoints, Putative
from .motions import Measured, agreement, bell, rigid, rotation_part, squared_angles, squared_misses

CORRESPONDENCES_A_PIECE = 768
CONTACTS_A_PIECE = 24  # a piece has about six neighbours
REACH, ANGLE = 2.0, 0.4  # spacings and radians by which two inliers of one contact differ
LEVER = 4.0  # spacings: what a keypoint's orientation counts for against its position
REFITS = 3


@dataclass(frozen=True, eq=False)
class Groups:
    pieces: Tensor  # (H, 2)
    motions: Tensor  # (H, 4, 4) the second piece from the first
    centres: Tensor  # (H, 3) of the inliers, on the first piece
    support: Tensor  # (H, 4) the inliers' number and weight, counted loosely and strictly


def group_correspondences(keypoints: Keypoints, putative: Putative) -> Groups:
    """Each piece's best supported contacts. A contact that both of its pieces find is listed twice."""
    ends = torch.cat([putative.keypoints, putative.keypoints.flip(1)])
    rotations, weights = torch.cat([putative.rotations, putative.rotations.mT]), putative.weights.repeat(2)
    pieces, positions = keypoints.pieces[ends], keypoints.positions[ends]
    found = []
    for piece in pieces[:, 0].unique():
        rows = (pieces[:, 0] == piece).nonzero()[:, 0]
        rows = rows[weights[rows].argsort(descending=True, stable=True)[:CORRESPONDENCES_A_PIECE]]
        sources, targets = positions[rows].unbind(1)
        found.append(_contacts_of_piece(pieces[rows], sources, targets, rotations[rows], weights[rows]))
    return Groups(*map(torch.cat, zip(*found)))


def _contacts_of_piece(
    pieces: Tensor, sources: Tensor, targets: Tensor, rotations: Tensor, weights: Tensor
) -> tuple[Tensor, ...]:
    implied, others = rigid(rotations, targets - (rotations @ sources[..., None])[..., 0]), pieces[:, 1]
    measured = Measured(implied, sources, targets)
    compatible = agreement(measured, measured, REACH, ANGLE) * (others[:, None] == others)
    seeds = _seeds(compatible, weights)
    inliers, same_piece = compatible[seeds], others[seeds, None] == others
    own = torch.zeros_like(inliers).scatter_(1, seeds[:, None], 1e-3)  # a seed that loses every inlier keeps its pose
    for _ in range(REFITS):
        motions, centres = _fit(inliers * weights + own, sources, targets, rotations)
        deviations = squared_misses(motions, sources, targets) / REACH**2 + squared_angles(motions, implied) / ANGLE**2
        inliers = bell(deviations) * same_piece
    counts = torch.stack([torch.ones_like(weights), weights], 1)
    return pieces[seeds], motions, centres, torch.cat([inliers @ counts, inliers**4 @ counts], 1)


def _seeds(compatible: Tensor, weights: Tensor) -> Tensor:
    """Greedily, the correspondence with the most support among those that no earlier seed explains."""
    unexplained, seeds = torch.ones_like(weights), []
    for _ in range(min(CONTACTS_A_PIECE, len(weights))):
        seeds.append(seed := (unexplained * (compatible @ (unexplained * weights))).argmax())
        unexplained = unexplained * (1 - compatible[seed] ** 0.25)
    return torch.stack(seeds)


def _fit(weights: Tensor, sources: Tensor, targets: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
    """Kabsch for each row of (H, C) weights, with the keypoints' orientations; and the sources' centres."""
    shares = weights / weights.sum(1, keepdim=True)
    start, end = shares @ sources, shares @ targets
    moments = shares @ (targets[:, :, None] * sources[:, None] + LEVER**2 * rotations).flatten(1)
    rotation = rotation_part(moments.view(-1, 3, 3) - end[:, :, None] * start[:, None])
    return rigid(rotation, end - (rotation @ start[..., None])[..., 0]), start
