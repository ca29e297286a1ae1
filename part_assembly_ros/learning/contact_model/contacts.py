"""The graph of pieces and their candidate contacts, which is all that the denoiser sees of an object."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .evidence import examine, padded
from .grouping import Groups, group_correspondences
from .keypoints import Description, Keypoints
from .motions import applied

MATING, SURROUNDING = 96, 128  # keypoints of each piece about a contact: those that may mate, and those of any kind
LEAST_CRACK = 0.15  # the chance from which a keypoint may lie on a broken face
CHUNK = 96  # contacts whose distances fit in the cache
EVIDENCE = 42


@dataclass(frozen=True, eq=False)
class ContactGraph:
    """The pieces are its nodes. Most of its H edges are wrong, and many of them contradict each other."""

    pieces: Tensor  # (H, 2)
    frames: Tensor  # (H, 2, 4, 4) one on each piece; they coincide if the contact is real
    extents: Tensor  # (H, 3) the contact's deviations along its frame's axes
    evidence: Tensor  # (H, EVIDENCE) which no motion of a piece changes
    shared: Tensor  # (H, H) the share of one contact's keypoints that another claims too
    radii: Tensor  # (P,) RMS


def contact_graph(description: Description, device: torch.device) -> ContactGraph:
    """There must be at least one putative correspondence."""
    keypoints = description.keypoints.to(device)
    groups = group_correspondences(keypoints, description.putative.to(device))
    mating, surrounding = _neighbourhoods(keypoints, groups)
    far = padded(keypoints)
    chunks = zip(*(value.split(CHUNK) for value in (groups.motions, groups.centres, mating, surrounding)))
    frames, extents, evidence, claimed, claims = map(torch.cat, zip(*(examine(far, *chunk) for chunk in chunks)))

    counts = torch.stack([torch.ones_like(keypoints.crack), keypoints.crack, keypoints.on_seam.float()], 1)
    squares = keypoints.positions.square().sum(1, keepdim=True)
    totals = counts.new_zeros(len(description.piece_from_observed), 4)
    totals.index_add_(0, keypoints.pieces, torch.cat([counts, squares], 1))
    sizes = totals[groups.pieces, :3].flatten(1).log1p() / 2 - 2
    noise = torch.full_like(sizes[:, :1], 4 * description.noise - 1)
    evidence = torch.cat([evidence, (groups.support + 0.2).log() / 2, sizes, noise], 1)
    radii = (totals[:, 3] / totals[:, 0].clamp(min=1)).sqrt()
    return ContactGraph(groups.pieces, frames, extents, evidence, _shared(claimed, claims, len(far.pieces)), radii)


def _neighbourhoods(keypoints: Keypoints, groups: Groups) -> tuple[Tensor, Tensor]:
    """(H, 2, MATING) and (H, 2, SURROUNDING) rows of the keypoints nearest to each contact; -1 pads them."""
    centres = torch.stack([groups.centres, applied(groups.motions, groups.centres[:, None])[:, 0]], 1)
    found = [groups.pieces.new_full((len(centres), 2, count), -1) for count in (MATING, SURROUNDING)]
    may_mate = keypoints.on_seam | (keypoints.crack > LEAST_CRACK)
    for piece in groups.pieces.unique():
        ends, own = groups.pieces == piece, keypoints.pieces == piece
        for table, rows in zip(found, ((own & may_mate).nonzero()[:, 0], own.nonzero()[:, 0])):
            count = min(table.shape[2], len(rows))
            nearest = torch.cdist(centres[ends], keypoints.positions[rows]).topk(count, largest=False, sorted=False)
            table[ends] = functional.pad(rows[nearest.indices], (0, table.shape[2] - count), value=-1)
    return found[0], found[1]


def _shared(claimed: Tensor, claims: Tensor, keypoints: int) -> Tensor:
    """(H, H) from the (H, N) rows that each contact claims, and how firmly."""
    rows = claimed % keypoints
    table = claims.new_zeros(len(rows), keypoints).scatter_reduce_(1, rows, claims, "amax").T.contiguous()
    shares = claims / (claims.sum(1, keepdim=True) + 1)
    return functional.embedding_bag(rows, table, per_sample_weights=shares, mode="sum")
