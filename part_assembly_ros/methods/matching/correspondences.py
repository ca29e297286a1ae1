"""For each free keypoint, those of other groups that it may have broken from, found among all pieces at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...geometry.jit import kernel
from ...geometry.rigid import yaw
from ...geometry.workers import in_parallel
from .descriptor import CONSTANTS, HARMONICS

SHORTLIST = 16  # by signature, before the rotation is looked at
BLOCK = 128  # queries whose similarities fit in the cache
SPIN_ANGLES = np.arange(32) * 2 * np.pi / 32
PHASES = np.arange(1, HARMONICS)[:, None] * SPIN_ANGLES
WAVES = np.stack([np.cos(PHASES), np.sin(PHASES)], 1).astype(np.float32)


class Correspondences(NamedTuple):
    keypoints: np.ndarray  # (M, 2)
    rotations: np.ndarray  # (M, 3, 3) the second keypoint's frame from the first's
    weights: np.ndarray  # (M,)


def find_correspondences(
    signatures: np.ndarray,
    bearings: np.ndarray,
    groups: np.ndarray,
    queries: np.ndarray,
    targets: np.ndarray,
    each: int,
    on_seam: bool,
) -> Correspondences:
    """The best `each` of the keypoints `targets` for every one of `queries`; `groups` is by keypoint.

    Keypoints on a crack meet face to face, which mirrors their patches; keypoints on a seam lie side by side.
    """
    mirrored = np.ascontiguousarray((signatures[targets] * CONSTANTS["signature_signs"]).T, dtype=np.float32)
    signs, their_groups = CONSTANTS["bearing_signs"].astype(np.float32), groups[targets]

    def search(block: np.ndarray) -> tuple[np.ndarray, ...]:
        rows, scores = _shortlist(signatures[block] @ mirrored, groups[block], their_groups)
        rotations = _best_spins(bearings, block, targets[rows], signs, np.float32(-1 if on_seam else 1), WAVES, scores)
        return targets[rows], scores, SPIN_ANGLES[rotations]

    blocks = [queries[start : start + BLOCK] for start in range(0, len(queries), BLOCK)]
    others, scores, rotations = map(np.concatenate, zip(*in_parallel(search, blocks)))
    # A keypoint that is like many others says little about any of them.
    chances = np.exp(scores - scores.max(1, keepdims=True))
    chances /= chances.sum(1, keepdims=True)
    best = np.arange(len(queries))[:, None], np.argsort(-scores, axis=1)[:, :each]
    real = scores[best].ravel() > -1e3
    keypoints = np.c_[np.repeat(queries, best[1].shape[1]), others[best].ravel()]
    angles = rotations[best].ravel()[real]
    return Correspondences(
        keypoints[real], yaw(-angles) if on_seam else yaw(angles) * [1, -1, -1], np.sqrt(chances[best].ravel()[real])
    )


@kernel
def _shortlist(alike: np.ndarray, own_groups: np.ndarray, their_groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, scores = np.zeros((len(alike), SHORTLIST), np.int64), np.full((len(alike), SHORTLIST), -1e4, np.float32)
    for i in range(len(alike)):
        least, row = scores[i, -1], alike[i]
        for j in range(len(row)):
            if row[j] > least and their_groups[j] != own_groups[i]:
                k = SHORTLIST - 1
                while k > 0 and scores[i, k - 1] < row[j]:
                    scores[i, k], rows[i, k] = scores[i, k - 1], rows[i, k - 1]
                    k -= 1
                scores[i, k], rows[i, k] = row[j], j
                least = scores[i, -1]
    return rows, scores


@kernel
def _best_spins(
    bearings: np.ndarray,
    own: np.ndarray,
    others: np.ndarray,
    signs: np.ndarray,
    hand: np.float32,
    waves: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """The best rotation of each pair, whose merit is added to `scores`."""
    rotations, merits = np.zeros(others.shape, np.int64), np.empty(waves.shape[2], np.float32)
    for i in range(len(own)):
        for k in range(others.shape[1]):
            a, b = bearings[own[i]], bearings[others[i, k]]
            merits[:] = 0
            for m in range(len(a)):
                real = imaginary = np.float32(0)
                for c in range(len(signs)):
                    real += signs[c] * (a[m, 0, c] * b[m, 0, c] - hand * a[m, 1, c] * b[m, 1, c])
                    imaginary += signs[c] * (hand * a[m, 0, c] * b[m, 1, c] + a[m, 1, c] * b[m, 0, c])
                for angle in range(len(merits)):
                    merits[angle] += real * waves[m, 0, angle] + imaginary * waves[m, 1, angle]
            best = 0
            for angle in range(len(merits)):
                best = angle if merits[angle] > merits[best] else best
            rotations[i, k] = best
            scores[i, k] += merits[best]
    return rotations
