"""The chance that a part's place is right, learnt from how the samples agree and how the result looks."""

from __future__ import annotations

import numpy as np

from ..calibration import Calibrator
from .assembly import Answer
from .consensus import MIRROR, radius_of, squared_distances, swappable
from .kit import FLIPPED_NODES, LIKE_SHAPE, BoxedParts, box_areas

NEAR = np.array([0.02, 0.04, 0.08, 0.16])  # radii: the distances at which samples are counted as agreeing
CUES = 31


def untrained_confidence() -> Calibrator:
    """Until it has been fitted, it trusts nothing."""
    return Calibrator.prior(np.zeros(CUES), offset=-3, hidden=24)


def cues_of(answer: Answer, kit: BoxedParts, flips: np.ndarray) -> np.ndarray:
    """(N, CUES), each of a size near 1. `flips` are the (N, 4) chances of each part's flips, the chosen one first."""
    layout, sizes = answer.layout, kit.sizes
    radius, share = radius_of(layout.centres, sizes), box_areas(sizes) / box_areas(sizes).sum()
    agreement = np.exp(-((answer.distances[..., None] / NEAR) ** 2)).mean(0)
    looks_the_same = np.linalg.norm(kit.shapes[:, FLIPPED_NODES] - kit.shapes[:, None], axis=2) < LIKE_SHAPE
    codes, images = layout.codes(sizes), layout.rotated(MIRROR).codes(sizes)
    lopsided = np.sqrt(np.where(swappable(sizes), squared_distances(codes, images), np.inf).min(1)) / radius
    spans = (np.abs(layout.axes) * sizes[:, None]).sum(2)
    gaps = (np.abs(layout.centres[:, None] - layout.centres) - (spans[:, None] + spans) / 2).max(2) / radius
    np.fill_diagonal(gaps, np.inf)
    corrected = np.zeros(len(sizes))
    if answer.rough is not None:
        corrected = np.linalg.norm(answer.rough.codes(sizes) - codes, axis=1) / radius
    own = np.column_stack(
        [
            4 * agreement - 2,
            2 * (flips * looks_the_same).sum(1) - 1,
            np.log(lopsided + 0.005) + 3.5,
            np.tanh(20 * gaps.min(1)),
            np.log(np.abs(gaps).min(1) + 0.002) + 4.5,
            np.log(sizes[:, 1:] / sizes[:, :1]) + 1.5,
            np.log(1.001 - np.abs(layout.axes).max(1).min(1)) / 2 + 2,
            np.log(1.001 - kit.shapes @ kit.shapes.mean(0) / np.linalg.norm(kit.shapes.mean(0))) / 2 + 1,
            5 * corrected,
        ]
    )
    whole = np.r_[own.mean(0), np.log(len(sizes)) - 2, answer.rough is not None, 4 * share @ agreement[:, 1] - 2]
    return np.column_stack(
        [own, np.log(share * len(sizes)), np.log(swappable(sizes).sum(1)), np.tile(whole, (len(own), 1))]
    )
