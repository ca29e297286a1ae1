"""The dense correspondences that a candidate contact implies, and what they say for and against it.

H is the contacts and N the keypoints about each. Row -1 of the keypoints lies far away, and pads short lists.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .keypoints import Keypoints
from .motions import applied, bell, inverted, rigid, squared_angles, twisted

OPPOSED = 2.0  # spacings: what facing each other counts for against being near, when keypoints are paired
GAPS = (0.9, 0.5, 0.3)  # spacings: the scale of an inlier's gap, in each round of pairing
NEAR = 1.8  # spacings between paired keypoints, which are about 2 apart on each piece
FAR = 1e3  # spacings
DAMPING = (45.0,) * 3 + (2.0,) * 3  # keeps a flat contact from sliding away from where the descriptors put it


class Examined(NamedTuple):
    frames: Tensor  # (H, 2, 4, 4) at the middle of each contact and along its principal axes, on both pieces
    extents: Tensor  # (H, 3)
    evidence: Tensor  # (H, 31)
    claimed: Tensor  # (H, 2 N) the rows of the paired keypoints
    claims: Tensor  # (H, 2 N) how well each is paired


class Pairing(NamedTuple):
    """Each field is (H, N, ...), for the first piece's keypoints in the second piece's frame."""

    points: Tensor
    partners: Tensor  # rows
    distances: Tensor  # squared
    normals: Tensor  # (..., 2, 3) the directions in which a partner cannot slide: one for a face, two for a seam
    gaps: Tensor  # (..., 2) along those
    opposed: Tensor  # 1 where the two face each other exactly
    similarity: Tensor  # the cosine between their descriptors

    def weights(self, reach: float) -> Tensor:
        return bell(self.distances / reach**2) * self.opposed

    @property
    def resemblance(self) -> Tensor:
        return (3 * self.similarity - 2).exp()


def padded(keypoints: Keypoints) -> Keypoints:
    longer = Keypoints(*(torch.cat([value, torch.zeros_like(value[:1])]) for value in vars(keypoints).values()))
    longer.positions[-1] = FAR
    return longer


def examine(keypoints: Keypoints, start: Tensor, centres: Tensor, mating: Tensor, around: Tensor) -> Examined:
    """From the (H, 4, 4) motions, and the (H, 2, N) rows of the keypoints that may mate and of all that are near."""
    motions, own = start, mating[:, 0]
    for gap in GAPS:
        motions = _close_gaps(motions, centres, _pair(keypoints, motions, mating), gap)
    pairing = _pair(keypoints, motions, mating)
    paired = pairing.weights(NEAR)
    frames, extents = _principal_frames(keypoints.positions[own], paired * (own >= 0), centres)
    drift = (applied(motions, centres[:, None]) - applied(start, centres[:, None])).norm(dim=2)
    measures = [
        _inlier_counts(keypoints, motions, own, pairing),
        _overlap(keypoints, motions, around[:, 0], around[:, 1]),
        _overlap(keypoints, inverted(motions), around[:, 1], around[:, 0]),
        extents,
        drift,
        10 * squared_angles(motions, start).diagonal().sqrt()[:, None],
    ]
    evidence = (torch.cat(measures, 1) + 0.2).log() / 2 - 0.5
    claimed = torch.cat([own, pairing.partners], 1)
    return Examined(torch.stack([frames, motions @ frames], 1), extents, evidence, claimed, paired.repeat(1, 2))


def _nearest(queries: Tensor, targets: Tensor) -> Tensor:
    """(H, N) columns, for (H, N, C) queries among (H, M, C) targets."""
    return torch.baddbmm(targets.square().sum(2)[:, None], queries, targets.mT, alpha=-2).min(2).indices


def _pair(keypoints: Keypoints, motions: Tensor, mating: Tensor) -> Pairing:
    """Faces meet faces with opposite normals, and seams meet seams with opposite tangents."""
    own, theirs = mating.unbind(1)
    seam = keypoints.on_seam[:, None]
    directions, kinds = torch.where(seam, keypoints.tangents, keypoints.normals), 10.0 * seam
    points, facing = applied(motions, keypoints.positions[own]), directions[own] @ motions[:, :3, :3].mT
    targets = torch.cat([keypoints.positions, -OPPOSED * directions, kinds], 1)[theirs]
    partners = theirs.gather(1, _nearest(torch.cat([points, OPPOSED * facing, kinds[own]], 2), targets))
    sideways = torch.linalg.cross(keypoints.normals, keypoints.tangents) * seam
    offsets, normals = points - keypoints.positions[partners], torch.stack([keypoints.normals, sideways], 1)[partners]
    opposed = (-(facing * directions[partners]).sum(2)).clamp(min=0) * (seam[own] == seam[partners])[..., 0]
    similarity = (keypoints.descriptors[own] * keypoints.counterparts[partners]).sum(2)
    gaps = (normals * offsets[:, :, None]).sum(3)
    return Pairing(points, partners, offsets.square().sum(2), normals, gaps, opposed, similarity)


def _close_gaps(motions: Tensor, centres: Tensor, pairing: Pairing, gap: float) -> Tensor:
    """A damped Gauss-Newton step, in which keypoints with like descriptors count most."""
    weights = (
        pairing.weights((NEAR**2 + gap**2) ** 0.5) * pairing.resemblance / (1 + pairing.gaps.square().sum(2) / gap**2)
    )
    pivots = applied(motions, centres[:, None])
    levers = torch.linalg.cross((pairing.points - pivots)[:, :, None], pairing.normals)
    rows = torch.cat([levers, pairing.normals], 3).flatten(1, 2)
    weighted = (rows * weights.repeat_interleave(2, 1)[..., None]).mT
    system = weighted @ rows + torch.diag(rows.new_tensor(DAMPING))
    twists = torch.linalg.solve(system, -weighted @ pairing.gaps.flatten(1)[..., None])[..., 0]
    return twisted(motions, twists, pivots[:, 0])


def _inlier_counts(keypoints: Keypoints, motions: Tensor, own: Tensor, pairing: Pairing) -> Tensor:
    """(H, 18): on faces and on seams, the keypoints in all, those that are near, and those paired in each sense."""
    seam, gaps, paired = keypoints.on_seam[own], pairing.gaps.square().sum(2), pairing.weights(NEAR)
    flush = ((keypoints.normals[own] @ motions[:, :3, :3].mT) * keypoints.normals[pairing.partners]).sum(2)
    qualities = [
        bell(gaps / 0.2**2),
        bell(gaps / 0.5**2),
        pairing.similarity.clamp(min=0) ** 2,
        pairing.resemblance,
        pairing.opposed**16,
        torch.where(seam, flush.clamp(min=0) ** 8, keypoints.crack[own] * keypoints.crack[pairing.partners]),
    ]
    counts = [(own >= 0).float(), bell(pairing.distances / 5**2), paired, *(paired * quality for quality in qualities)]
    return (torch.stack([~seam, seam], 1).float() @ torch.stack(counts, 2)).flatten(1)


def _principal_frames(points: Tensor, weights: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Of weighted (H, N, 3) points, with their deviations along the axes. The centres stand in if no point counts."""
    offsets, shares = points - centres[:, None], (weights / (weights.sum(1, keepdim=True) + 0.01))[:, None]
    means = shares @ offsets
    variances, axes = torch.linalg.eigh(((offsets - means).mT * shares) @ (offsets - means))
    return rigid(axes * torch.linalg.det(axes).sign()[:, None, None], centres + means[:, 0]), variances.clamp(
        min=0
    ).sqrt()


def _overlap(keypoints: Keypoints, motions: Tensor, own: Tensor, theirs: Tensor) -> Tensor:
    """(H, 4) counts of own keypoints: just inside the other piece, deep in it, on its skin, and against its skin."""
    points = applied(motions, keypoints.positions[own])
    nearest = theirs.gather(1, _nearest(points, keypoints.positions[theirs]))
    offsets, normals = points - keypoints.positions[nearest], keypoints.normals[nearest]
    depths, distances = -(offsets * normals).sum(2), offsets.square().sum(2)
    below = bell((distances - depths.square()) / (1.5 + 0.3 * depths.abs()) ** 2)
    alike = ((keypoints.normals[own] @ motions[:, :3, :3].mT) * normals).sum(2)
    skin = bell(distances / NEAR**2) * (1 - keypoints.crack[own]) * ~keypoints.on_seam[own]
    counts = [
        below * (depths - 0.5).clamp(0, 1),
        below * (depths - 2).clamp(0, 1),
        skin * alike.clamp(min=0),
        skin * (-alike).clamp(min=0),
    ]
    return (torch.stack(counts, 2) * (own >= 0)[..., None]).sum(1)
