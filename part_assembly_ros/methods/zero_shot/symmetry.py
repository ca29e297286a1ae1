"""The mirror symmetry of an observed assembly: a measure of how far off it is that no network's error enters.

A part stands for its centroid and the root of its covariance. Unlike its box, these are stable for a curved part.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...learning.pose_model.assembly import ANGLES, HEADINGS
from ...learning.pose_model.consensus import BoxPoses, squared_distances
from .loop import PartPoints

UNLIKE = 0.2  # relative difference of their spreads from which two parts are not each other's mirror image
OUTLIER = 2.5  # times the median miss, beyond which a part has no mirror image rather than a disturbed one
SAMPLING = 0.06  # relative error of the moments of a part's points. Smaller differences between them mean nothing.
GRID_ERROR = np.radians(2)  # by which an image is rotated, because only some planes are tried
FIT_STEPS = 3


@dataclass(frozen=True, eq=False)
class Symmetry:
    misses: np.ndarray  # (N,) from each part to the nearest mirror image of one, in the kit's unit
    restored: BoxPoses  # each part halfway to that image, which halves the variance of its error


def symmetry_of(seen: BoxPoses, cloud: PartPoints, upright: bool) -> Symmetry:
    """About the best mirror plane, which is vertical for an `upright` kind."""
    variances, principal = np.linalg.eigh(cloud.covariances)
    spreads, frames = np.sqrt(variances.clip(0)), seen.axes @ principal
    centroids, sides = cloud.centroids(seen), 12**0.5 * spreads
    middle, normals = centroids.mean(0), (HEADINGS[: len(HEADINGS) // 2] if upright else ANGLES)[:, 0]
    mirrors = np.eye(3) - 2 * normals[:, :, None] * normals[:, None]
    for _ in range(2):  # a part with no mirror image draws the mean aside, but not the median of the pairs' middles
        moments = BoxPoses(centroids - middle, frames)
        costs = squared_distances(moments.codes(sides), moments.rotated(mirrors).codes(sides))
        best = np.sqrt(costs.min(-1)).sum(1).argmin()  # every part is as far off as another, whatever its size
        partners, misses = costs[best].argmin(1), np.sqrt(costs[best].min(1))
        middle = middle + normals[best] * np.median((moments.centres + moments.centres[partners]) @ normals[best]) / 2

    images, lengths = moments.rotated(mirrors[best])[partners], np.linalg.norm(spreads, axis=1)
    paired = (partners[partners] == np.arange(len(partners))) & (misses <= OUTLIER * np.median(misses))
    paired &= np.linalg.norm(spreads - spreads[partners], axis=1) < UNLIKE * lengths
    paired &= misses > 2 * SAMPLING * lengths + GRID_ERROR * np.linalg.norm(moments.centres, axis=1)
    twists = _twists(frames, spreads, (images.axes * spreads[partners, None]) @ images.axes.mT)
    axes = Rotation.from_rotvec(paired[:, None] * twists / 2).as_matrix() @ seen.axes
    centroids = centroids + paired[:, None] * (images.centres - moments.centres) / 2
    return Symmetry(misses, BoxPoses(centroids - np.matvec(axes, cloud.means), axes))


def _twists(frames: np.ndarray, spreads: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """(N, 3) rotations that bring the roots of the covariances to their (N, 3, 3) goals, by damped Gauss-Newton."""
    second, third = [1, 2, 0], [2, 0, 1]
    levers, handed = spreads[:, second] - spreads[:, third], np.linalg.det(frames)[:, None]
    damping = (SAMPLING * (spreads[:, second] + spreads[:, third])) ** 2 + 1e-12
    twists = np.zeros_like(spreads)
    for _ in range(FIT_STEPS):
        turned = Rotation.from_rotvec(twists).as_matrix() @ frames
        steps = handed * (turned.mT @ goals @ turned)[:, second, third] * levers / (levers**2 + damping)
        twists = (Rotation.from_rotvec(np.matvec(turned, steps)) * Rotation.from_rotvec(twists)).as_rotvec()
    return twists
