"""The directions in which a part might slide away from its contacts, as (K, 3) unit vectors, the likeliest first.

`normals` are the (M, 3) directions in which its neighbours push on it.
"""

from __future__ import annotations

import numpy as np

from ..geometry.rigid import sphere

FREE = 0.03  # mean squared cosine against a scan's normals, below which a direction does not press on them
HOPELESS = 0.5  # and above which it is not worth a sweep
OBLIQUE_TRIES = 4
COARSE, FINE = sphere(30), sphere(1000)

PARALLEL = 0.005  # radians within which the normals of a drawing are one direction, or square to one
SAME = 3e-4  # radians: over 100 mm, two such directions part by less than the leeway
PLANES, SLIDES, SLIDE_SEEDS = 4, 3, 16
PRESSING, STOPPED = 0.3, 0.1  # a move is stopped if this share of a drawing's contact is against it by this cosine


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300)


def distinct(directions: np.ndarray, angle: float) -> np.ndarray:
    """Without those that are within the angle of an earlier one."""
    return directions[~np.triu(directions @ directions.T > np.cos(angle), 1).any(0)]


def resistance(directions: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The mean squared cosine by which each direction presses on the contacts, or fails to lift off them."""
    return (np.minimum(directions @ normals.T - 0.05, 0) ** 2).sum(1) / max(len(normals), 1)


def plane_normals(normals: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The directions that most of the normals have, exactly as drawn."""
    weights = np.ones(len(normals)) if weights is None else weights
    cells = np.round(normals / PARALLEL + 0.3).astype(np.int64) @ [1, 2**10, 2**20]
    rows = np.unique(cells, return_inverse=True)[1]
    sums = np.stack([np.bincount(rows, weights * column) for column in normals.T], 1)
    return unit(sums[np.argsort(-np.linalg.norm(sums, axis=1), kind="stable")[:count]])


def slide_axes(normals: np.ndarray, slack: float = PARALLEL) -> np.ndarray:
    """The axes of cylinders and prisms: those to which most normals are square, in more than one direction."""
    seeds = plane_normals(normals, SLIDE_SEEDS)
    crossed = np.cross(seeds[:, None], seeds)[np.triu_indices(len(seeds), 1)]
    axes, found = unit(crossed[np.linalg.norm(crossed, axis=1) > 0.3]), list[np.ndarray]()
    while len(axes) and len(found) < SLIDES:
        square = np.abs(axes @ normals.T) < 2 * slack
        inliers = normals[square[best := square.sum(1).argmax()]]
        found.append(np.linalg.eigh(inliers.T @ inliers)[1][:, 0] if len(inliers) > 2 else axes[best])
        axes = axes[np.abs(axes @ axes[best]) < 0.99]
    return np.reshape(found, (-1, 3))


def drawn_axes(normals: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Both ways along the cylinders and off the planes in contact, and then along the parts' own `axes`."""
    lines = np.vstack([slide_axes(normals), plane_normals(normals, PLANES), axes])
    return distinct(np.stack([lines, -lines], 1).reshape(-1, 3), SAME)


def drawn_directions(candidates: np.ndarray, normals: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Of those that the contacts do not stop, first the ones that press on none, and of these the steepest."""
    cosines = candidates @ normals.T
    pressed = (np.minimum(cosines + PARALLEL, 0) ** 2).sum(1) / max(len(normals), 1)
    pressed[(cosines < -PARALLEL).sum(1) <= 0.02 * len(normals)] = 0
    order = np.lexsort([-(candidates @ (up + 0.5 * unit(normals.sum(0)))).round(2), pressed])
    return candidates[order[(cosines[order] < -PRESSING).sum(1) <= STOPPED * len(normals)]]


def scanned_directions(normals: np.ndarray, axes: np.ndarray, up: np.ndarray) -> np.ndarray:
    """From above, or along the parts' `axes`, the steepest first; then away from its contacts."""
    axes, pressure = np.vstack([axes, -axes]), unit(normals.sum(0))
    straight = np.vstack([up, axes[np.argsort(-(axes @ (up + 0.5 * pressure)), kind="stable")]])
    oblique = unit(np.vstack([COARSE, COARSE + pressure, COARSE + 2.5 * pressure, [pressure + 1e-9 * up]]))
    level = oblique[oblique @ up > -1e-6]
    level = level[np.argsort(resistance(level, normals) - 1e-4 * level @ (up + pressure))[:OBLIQUE_TRIES]]
    oblique = oblique[np.argsort(resistance(oblique, normals))[:OBLIQUE_TRIES]]
    free = resistance(straight, normals) < FREE
    directions = distinct(np.vstack([straight[free], straight[~free], level, oblique]), PARALLEL)
    return directions[resistance(directions, normals) < HOPELESS]


def least_resisted(normals: np.ndarray, count: int) -> np.ndarray:
    """Rows of FINE. A few hooks along a crack can leave only a narrow cone free, and seldom the least pressed."""
    resisted = resistance(FINE.astype(np.float32), normals[:: 1 + len(normals) // 300].astype(np.float32))
    return np.argsort(resisted)[:count]
