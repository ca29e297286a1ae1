"""Matching's keypoints and putative correspondences, in the form that the pose denoiser takes. It needs torch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from ...geometry.workers import in_parallel
from ...learning.contact_model.contacts import LEAST_CRACK
from ...learning.contact_model.keypoints import Description, Keypoints, Putative
from ...learning.weights import Weights
from .correspondences import Correspondences, find_correspondences
from .descriptor import CONSTANTS, describe
from .models import Models
from .scans import prepare

SUBJECT = "keypoints"  # the name under which a file of the denoiser keeps its copy of matching's two networks
PARTNERS = 5  # for each keypoint


def describe_pieces(clouds: Sequence[np.ndarray], weights: Weights) -> Description:
    models = Models(weights, SUBJECT)
    scans = prepare(clouds, models)
    network = models.descriptor | {name: value.astype(np.float32) for name, value in CONSTANTS.items()}
    described = in_parallel(lambda scan: describe(scan, scans.noise, network), scans.pieces)
    frames, crack, signatures, bearings = (
        np.concatenate([getattr(piece, name) for piece in described])
        for name in ("frames", "crack", "signatures", "bearings")
    )
    columns = ((scan.places, scan.samples.edge_tangents, scan.on_seam) for scan in scans.pieces)
    kept = ([column[: scan.keypoints] for column in own] for own, scan in zip(columns, scans.pieces))
    positions, tangents, on_seam = map(np.concatenate, zip(*kept))
    pieces = np.repeat(np.arange(len(clouds)), [scan.keypoints for scan in scans.pieces])

    on_face = crack > np.where(on_seam, 2, 1) * LEAST_CRACK

    def match(groups: np.ndarray, free: np.ndarray) -> Putative:
        targets = np.flatnonzero(free & (on_face | on_seam))
        found = [Correspondences(np.zeros((0, 2), int), np.zeros((0, 3, 3)), np.zeros(0))]
        for side_by_side, asking in (False, on_face), (True, on_seam):
            if len(queries := np.flatnonzero(free & asking)):
                own = groups[pieces]
                found.append(find_correspondences(signatures, bearings, own, queries, targets, PARTNERS, side_by_side))
        pairs, spins, likeness = map(np.concatenate, zip(*found))
        rotations = frames[pairs[:, 1]].swapaxes(1, 2) @ spins @ frames[pairs[:, 0]]
        return Putative(*map(_tensor, (pairs, rotations, likeness)))

    descriptors = signatures / abs(network["gains"][0])
    counterparts = descriptors * CONSTANTS["signature_signs"]
    return Description(
        Keypoints(
            *map(_tensor, (pieces, positions, frames[:, 2], tangents, on_seam, crack, descriptors, counterparts))
        ),
        match(np.arange(len(clouds)), np.ones(len(pieces), bool)),
        torch.tensor(np.array([scan.scan_from_observed for scan in scans.pieces])),
        scans.spacing,
        scans.noise,
        match,
    )


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None)
