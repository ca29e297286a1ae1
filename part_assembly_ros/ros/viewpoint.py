"""Where the camera was, for an organised cloud that has been moved out of its frame."""

from __future__ import annotations

import numpy as np

FEWEST = 30  # points
EXACT = 1e-3  # of the image's size: a pinhole explains its own pixels to about this, and nothing else does
DISTINCT = 20  # times worse must the second-best camera fit; points on one plane fit many


def camera_centre(points: np.ndarray, pixels: np.ndarray) -> np.ndarray | None:
    """Of the pinhole that shows (N, 3) points at (N, 2) pixels, by the direct linear transform; None if none does."""
    if len(points) < FEWEST or not points.std(0).any() or not pixels.std(0).all():
        return None
    middle, size = points.mean(0), np.linalg.norm(points.std(0))
    world = np.column_stack([(points - middle) / size, np.ones(len(points))])
    u, v = ((pixels - pixels.mean(0)) / np.linalg.norm(pixels.std(0))).T[..., None]
    equations = np.block([[world, 0 * world, -u * world], [0 * world, world, -v * world]])
    misses, cameras = np.linalg.eigh(equations.T @ equations / len(equations))
    best, second = np.sqrt(np.abs(misses[:2]) + 1e-12)
    if best > EXACT or second < DISTINCT * best:
        return None
    centre = np.linalg.svd(cameras[:, 0].reshape(3, 4))[2][-1]
    return middle + size * centre[:3] / centre[3] if abs(centre[3]) > EXACT else None
