"""From near to exact: make a sampled layout obey what furniture obeys, wherever it nearly does already.

Parts stand square, like parts mirror each other, faces lie flush, and feet share a plane. Lengths are in radii.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...geometry.rigid import CUBE_ROTATIONS, nearest_rotation
from ...learning.pose_model.consensus import MIRROR, BoxPoses, nearest_axes, radius_of, squared_distances, swappable

SQUARE = 0.012  # the farthest that a part's ends are moved to square it
MIRRORED = 0.12  # from a part to its partner's image
FLUSH = 0.012  # the deviation of the gap between two faces that are meant to lie in one plane
NEAR = 0.06  # between boxes whose faces may be so meant
FIRMNESS = 30.0  # of such a demand, against a part's own place
BUTTING, LEVEL, FEET = 1.0, 0.2, 1.0  # faces against each other; side by side; on the floor
ROUNDS = (1.0, 0.7, 0.4)  # shares of FLUSH: first all candidates pull, and at last only the nearest


def snapped(layout: BoxPoses, sizes: np.ndarray) -> BoxPoses:
    radius = float(radius_of(layout.centres, sizes))
    layout = squared(mirrored(layout, sizes, radius), sizes, radius)
    return mirrored(flush(layout, sizes, radius), sizes, radius)


def squared(layout: BoxPoses, sizes: np.ndarray, radius: float) -> BoxPoses:
    """Each axis of a part that nearly lies along one of the assembly's is laid along it."""
    square = CUBE_ROTATIONS[np.einsum("tij,nij->nt", CUBE_ROTATIONS, layout.axes).argmax(1)]
    lever = np.maximum(sizes, 0.5 * sizes.max(1, keepdims=True)) / 2
    near = np.linalg.norm(layout.axes - square, axis=1) * lever < SQUARE * radius
    return BoxPoses(layout.centres, nearest_rotation(layout.axes + 1e3 * square * near[:, None]))


def mirrored(layout: BoxPoses, sizes: np.ndarray, radius: float) -> BoxPoses:
    """Each part halfway to the image of its partner, which may be itself."""
    image = layout.rotated(MIRROR)
    costs = squared_distances(layout.codes(sizes), image.codes(sizes)) / (MIRRORED * radius) ** 2
    rows, partner = linear_sum_assignment(np.where(swappable(sizes), costs.clip(max=1), 2))
    paired = (costs[rows, partner] < 1) & (partner[partner] == rows)
    axes = nearest_axes(image.axes[partner] @ MIRROR, layout.axes)
    centres = np.where(paired[:, None], (layout.centres + image.centres[partner]) / 2, layout.centres)
    return BoxPoses(centres, nearest_rotation(layout.axes + paired[:, None, None] * axes))


def flush(layout: BoxPoses, sizes: np.ndarray, radius: float) -> BoxPoses:
    """Shift the parts along each axis in turn, by robust least squares over all pairs of faces that nearly meet."""
    half = (np.abs(layout.axes) * sizes[:, None]).sum(2) / (2 * radius)
    start = layout.centres / radius
    centres, itself = start.copy(), np.eye(len(sizes), dtype=bool)
    apart = np.abs(start[:, None] - start) - half[:, None] - half
    near = (apart.max(2) < NEAR) & ~itself
    for share in ROUNDS:
        for axis in range(3):
            place, reach = centres[:, axis], half[:, axis]
            facing = near & (np.delete(apart, axis, 2).max(2) < 0)
            low = place - reach < (place - reach).min() + 3 * FLUSH
            feet = FEET * np.outer(low, low) * (axis == 2) * ~itself
            # For each kind of contact, what place[i] - place[j] would be, and how much that is wanted.
            total, difference = reach[:, None] + reach, reach[:, None] - reach
            offsets = np.array([total, -total, difference, -difference])
            wanted = np.array([BUTTING * facing, BUTTING * facing, LEVEL * near + feet, LEVEL * near])
            misses = (place[:, None] - place - offsets) / (share * FLUSH)
            weights = FIRMNESS * wanted * np.exp(-(misses**2))
            coupling = weights.sum(0)
            system = np.diag(1 + coupling.sum(1)) - coupling
            centres[:, axis] = np.linalg.solve(system, start[:, axis] + (weights * offsets).sum((0, 2)))
    return BoxPoses(centres * radius, layout.axes)
