"""A closed triangle mesh around a scan, however sparse, thin or open that is."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import binary_fill_holes

from .neighbours import nearest
from .rigid import moved
from .solid import signed_distances, solid_of
from .surface import Surface

FEWEST_POINTS = 12
SQUARES = 1000  # about so many voxel faces make up the surface
MOST_VOXELS = 64  # along one side


def wrapped(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, and faces that are wound anticlockwise from outside; none for points that span no surface.

    The faces are those of the voxels that the part's solid reaches into, and each vertex is then drawn onto the scan.
    """
    part = Surface(points)
    if len(part) < FEWEST_POINTS or not part.spacing or part.box.size[1] < 1e-6:
        return np.empty((0, 3)), np.empty((0, 3), int)
    solid, box = solid_of(part, 0.0), part.box
    side = max(part.spacing * np.sqrt(len(part) / SQUARES), box.size[0] / MOST_VOXELS)
    counts = np.ones(3, int) if solid.block else np.maximum(np.ceil(box.size / side), 1).astype(int)
    voxel = box.size / counts
    centres = (np.argwhere(np.ones(counts)) + 0.5) * voxel - box.size / 2
    filled = binary_fill_holes((signed_distances(solid, centres) < 0.7 * side).reshape(counts))
    corners, squares = np.unique(_boundary(filled).reshape(-1, 3), axis=0, return_inverse=True)
    vertices = corners * voxel - box.size / 2
    if not solid.block:
        vertices = solid.points[nearest(solid.tree, vertices)[1][:, 0]]
    return moved(box.pose, vertices), squares.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _boundary(filled: np.ndarray) -> np.ndarray:
    """(Q, 4, 3) the grid corners of each square between a filled voxel and an empty one."""
    squares = []
    for axis in range(3):
        _, u, v = np.roll(np.eye(3, dtype=int), -axis, 0)
        loop, steps = np.array([0 * u, u, u + v, v]), np.diff(filled.astype(int), axis=axis, prepend=0, append=0)
        squares += [np.argwhere(steps < 0)[:, None] + loop, np.argwhere(steps > 0)[:, None] + loop[::-1]]
    return np.concatenate(squares)
