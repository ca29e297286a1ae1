"""Whether two touching surfaces agree in more than their place: in their descriptors, and in their fine relief.

Noise and wear loosen any contact, but they are independent on its two sides, and so add nothing to a correlation.
"""

from __future__ import annotations

import numpy as np

from ...geometry.lean import lean
from .fragments import COARSE_RELIEF, FINE_RELIEF, Fragments
from .residuals import add, dot, rotated, vector

DESCRIPTOR_SUMS = 6


@lean
def add_descriptors(
    pieces: Fragments,
    i: int,
    j: int,
    b_from_a: np.ndarray,
    side_by_side: bool,
    weight: float,
    cosines: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add the signatures' cosine; and the score of `find_correspondences` at this pose, less that of any partner."""
    a, b, hand = pieces.keypoint_of[i], pieces.keypoint_of[j], -1.0 if side_by_side else 1.0
    axis = rotated(b_from_a, vector(pieces.frames[a], 0, 0))
    cos, sin = dot(axis, vector(pieces.frames[b], 0, 0)), hand * dot(axis, vector(pieces.frames[b], 1, 0))
    alike, mine, theirs = 0.0, pieces.signatures[a], pieces.signatures[b]
    for k in range(0, len(mine), 2):
        alike += mine[k] * theirs[k] - mine[k + 1] * theirs[k + 1]
    spin, wave_cos, wave_sin, own, other = 0.0, cos, sin, pieces.bearings[a], pieces.bearings[b]
    for m in range(len(own)):
        real = imaginary = 0.0
        for c in range(own.shape[2]):
            sign = 1 - 2 * (c & 1)
            real += sign * (own[m, 0, c] * other[m, 0, c] - hand * own[m, 1, c] * other[m, 1, c])
            imaginary += sign * (hand * own[m, 0, c] * other[m, 1, c] + own[m, 1, c] * other[m, 0, c])
        spin += real * wave_cos + imaginary * wave_sin
        wave_cos, wave_sin = wave_cos * cos - wave_sin * sin, wave_sin * cos + wave_cos * sin
    score = alike + spin - (pieces.commonness[a] + pieces.commonness[b]) / 2
    add(scores, 0, weight, (max(score, 0.0), max(score - 4, 0.0), max(score - 8, 0.0), max(-score, 0.0)))
    add(scores, 4, weight, (max(spin, 0.0), max(-spin, 0.0)))
    cos = alike / pieces.gain
    add(cosines, 0, weight, (1.0, max(0.0, cos - 0.3), 3 * max(0.0, cos - 0.6), 8 * max(0.0, cos - 0.8)))


@lean
def add_relief(samples: np.ndarray, i: int, j: int, b_from_a: np.ndarray, weight: float, sums: np.ndarray) -> None:
    """At each of two scales: the products of the two sides' tilts that agree, those that do not, and their squares."""
    for start, column in (0, FINE_RELIEF), (3, COARSE_RELIEF):
        product = -weight * dot(rotated(b_from_a, vector(samples, i, column)), vector(samples, j, column))
        add(sums, start, 1.0, (max(product, 0.0), max(-product, 0.0), product * product))


def relief_features(sums: np.ndarray) -> np.ndarray:
    """From (J, 6) sums, each scale's z-score and correlation."""
    agreeing, opposed, squares = sums[:, 0::3], sums[:, 1::3], sums[:, 2::3]
    excess = agreeing - opposed
    return np.c_[np.arcsinh(excess / np.sqrt(squares + 1) / 3), excess / (agreeing + opposed + 5)]
