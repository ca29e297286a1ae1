"""What the observed poses add to an answer: which like part goes where, and how near to right they already were."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from ...geometry.rigid import CUBE_ROTATIONS
from ...learning.pose_model.consensus import FAR, BoxPoses, radius_of, squared_distances
from ...learning.pose_model.kit import BoxedParts
from .loop import PartPoints, between
from .symmetry import symmetry_of

SAME_SIDE = 0.08  # relative difference within which two sides of a box may swap
SHORTEST, USUAL = 0.02, 0.135  # radii: a length that is mere sampling noise, and a usual one
USUAL_PARTS = 6
FAINT, DECISIVE = 0.2, 0.93  # weights of the observed poses beyond which they, or the answer, are left out
LOPSIDED, LOOSE = 0.4, 0.2  # radii from any part's mirror image, or from any other part: this one is misplaced
NODES = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 5)] * 3), -1).reshape(-1, 3)  # of a unit box
ASSEMBLED_ANGLE, ASSEMBLED_SHIFT = np.radians(7), 0.08  # radians and radii: median corrections that are mere error


def least_moved(layout: BoxPoses, seen: BoxPoses, kit: BoxedParts) -> BoxPoses:
    """The same assembly of boxes, with like parts swapped and each one flipped so that they move least."""
    costs = squared_distances(seen.codes(kit.sizes), layout.codes(kit.sizes)) + FAR * ~kit.alike()
    layout = layout[linear_sum_assignment(costs)[1]]
    return BoxPoses(layout.centres, nearest_equivalent(layout.axes, seen.axes, kit.sizes))


def nearest_equivalent(axes: np.ndarray, seen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of the rotations that give the same boxes as the (N, 3, 3) axes, those nearest to the ones `seen`."""
    swapped = np.abs(CUBE_ROTATIONS) @ sizes.T
    allowed = (np.abs(swapped - sizes.T) < SAME_SIDE * np.maximum(swapped, sizes.T)).all(1).T
    closeness = np.einsum("nij,nik,qjk->nq", axes, seen, CUBE_ROTATIONS, optimize=True)
    return axes @ CUBE_ROTATIONS[np.where(allowed, closeness, -np.inf).argmax(-1)]


@dataclass(frozen=True, eq=False)
class Fused:
    layout: BoxPoses
    trust: np.ndarray  # (N,) the weight of the observed poses in it
    misses: np.ndarray  # (N,) radii from each observed part to the mirror image of one


def fused(layout: BoxPoses, seen: BoxPoses | None, cloud: PartPoints, upright: bool) -> Fused:
    """The networks' answer, averaged with the observed assembly as far as that is nearly right.

    Its asymmetry, gaps and tilt measure how far off it is. Corrections that these leave unexplained are the answer's
    error, so a shape that is strange to the networks only has its symmetry restored.
    """
    sizes, nothing = cloud.sizes, np.zeros(len(cloud.sizes))
    if seen is None:
        return Fused(layout, nothing, nothing)
    symmetry, radius = symmetry_of(seen, cloud, upright), radius_of(seen.centres, sizes)
    misses, apart = symmetry.misses / radius, gaps(seen, sizes) / radius
    if is_assembled(seen, layout, radius):
        return Fused(seen, nothing + 1, misses)
    corrections = np.linalg.norm(symmetry.restored.codes(sizes) - layout.codes(sizes), axis=1) / radius
    tilt = np.arccos(np.abs(seen.axes[:, 2]).max(1).clip(0, 1)).mean() if upright else None
    weights = expit(log_odds_of_observed(misses, apart, corrections, tilt))
    trust = np.where((weights < FAINT) | (weights > DECISIVE), weights.round(), weights)
    trust *= (misses < LOPSIDED) & (apart < LOOSE)
    return Fused(between(layout, symmetry.restored, trust[:, None]), trust, misses)


def log_odds_of_observed(
    misses: np.ndarray, apart: np.ndarray, corrections: np.ndarray, tilt: float | None
) -> np.ndarray:
    """(N,) against the answer, from lengths in radii, and the radians by which an upright kind's boxes lean.

    The slopes were fitted on disturbed chairs, tables and airplanes, with right priors and with wrong ones. With no
    tilt to go by, it leans towards leaving the assembly alone.
    """
    disturbance = 6.3 * log_length(misses.mean()) + 2.7 * log_length(apart.mean())
    disturbance += 3.2 if tilt is None else 4.4 + 2.6 * log_length(tilt / 2)
    disagreement = 4.0 * log_length(np.median(corrections)) + 0.9 * log_length(corrections)
    return disagreement - disturbance + 1.8 * np.log(len(misses) / USUAL_PARTS)


def log_length(radii: ArrayLike) -> np.ndarray:
    return np.log(np.add(radii, SHORTEST) / USUAL)


def gaps(seen: BoxPoses, sizes: np.ndarray) -> np.ndarray:
    """(N,) from each box to the nearest other."""
    nodes = (NODES * sizes[:, None]) @ seen.axes.mT + seen.centres[:, None]
    beyond = np.abs((nodes[:, None] - seen.centres[:, None]) @ seen.axes) - sizes[:, None] / 2
    distances = np.linalg.norm(beyond.clip(0), axis=-1).min(-1) + np.diag(np.full(len(sizes), np.inf))
    return np.minimum(distances.min(0), distances.min(1))


def is_assembled(seen: BoxPoses, layout: BoxPoses, radius: np.ndarray) -> bool:
    """Whether the assembly, symmetric or not, is as good as the networks could make it."""
    shifts = np.linalg.norm(layout.centres - seen.centres, axis=1) / radius
    angles = np.arccos(((np.einsum("nij,nij->n", seen.axes, layout.axes) - 1) / 2).clip(-1, 1))
    typical = np.median(angles) < ASSEMBLED_ANGLE and np.median(shifts) < ASSEMBLED_SHIFT
    return bool(typical and shifts.max() < 2.5 * ASSEMBLED_SHIFT and angles.max() < 6 * ASSEMBLED_ANGLE)
