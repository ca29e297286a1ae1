"""What the observed poses add to an answer: which like part goes where, and how near to right they already were."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...geometry.rigid import CUBE_ROTATIONS
from ...learning.pose_model.assembly import ANGLES, HEADINGS
from ...learning.pose_model.consensus import FAR, BoxPoses, radius_of, squared_distances
from ...learning.pose_model.kit import BoxedParts, box_areas
from .loop import between

SAME_SIDE = 0.08  # relative difference within which two sides of a box may swap
# Radii of asymmetry, for upright kinds and for others. Beyond them the observed poses have nothing to add.
NEARLY_RIGHT = {True: 0.16, False: 0.19}
LEAST_ERROR = 0.09  # radii: of an answer
LOPSIDED, LOOSE = 0.4, 0.2  # radii from any part's mirror image, or from any other part: this one is misplaced
NODES = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 5)] * 3), -1).reshape(-1, 3)  # of a unit box
NEGLIGIBLE = 0.7  # the weight of what was seen from which a correction is not worth a move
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


def asymmetry(seen: BoxPoses, sizes: np.ndarray, upright: bool) -> np.ndarray:
    """(N,) from each part to the nearest mirror image of one, about the best plane. No network's error enters it."""
    normals, areas = (HEADINGS[: len(HEADINGS) // 2] if upright else ANGLES)[:, 0], box_areas(sizes) ** 0.5
    mirrors = np.eye(3) - 2 * normals[:, :, None] * normals[:, None]
    centred = BoxPoses(seen.centres - np.average(seen.centres, 0, areas), seen.axes)
    misses = np.sqrt(squared_distances(centred.codes(sizes), centred.rotated(mirrors).codes(sizes)).min(-1))
    return misses[(misses @ areas).argmin()]


def fused(layout: BoxPoses, seen: BoxPoses | None, kit: BoxedParts, upright: bool) -> BoxPoses:
    """A nearly right assembly and the answer, each weighted by the other's variance.

    Its asymmetry measures how far off the assembly is. What that leaves unexplained of the corrections is the answer's
    error, so a shape that is strange to the networks stays as it is.
    """
    if seen is None:
        return layout
    if is_assembled(seen, layout, radius := radius_of(seen.centres, kit.sizes)):
        return seen
    lopsided = asymmetry(seen, kit.sizes, upright) / radius
    if (noise := lopsided.mean()) > NEARLY_RIGHT[upright]:
        return layout
    corrections = np.linalg.norm(seen.codes(kit.sizes) - layout.codes(kit.sizes), axis=1) / radius
    variance = np.maximum(LEAST_ERROR**2, np.maximum(corrections, np.median(corrections)) ** 2 - noise**2)
    trust = variance / (variance + noise**2) * (lopsided < LOPSIDED) * (gaps(seen, kit.sizes) < LOOSE * radius)
    return between(layout, seen, np.where(trust > NEGLIGIBLE, 1, trust)[:, None])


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
