"""How often a sampled surface winds round a place: 1 inside a closed one, and 0 outside.

Every point has a say, so the few wrong normals along a sharp, rough edge cannot turn outside into inside.
"""

from __future__ import annotations

import numpy as np

from .lean import lean

NEIGHBOURS = 10  # whose distances tell how much surface a point stands for
BLUR = 0.45  # point spacings: keeps a point that is very near from outvoting all the others


def dipoles_of(points: np.ndarray, normals: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """(6, N) float32 places, and normals as long as their area over 4 pi. `distances` are to each one's nearest."""
    near = distances[:, : NEIGHBOURS + 1]  # the disc out to the k-th holds k points' worth of surface
    shares = (near**2).sum(1, keepdims=True) / max(4 * sum(range(near.shape[1])), 1)
    return np.ascontiguousarray(np.c_[points, normals * shares].T, dtype=np.float32)


@lean
def winding(dipoles: np.ndarray, x: float, y: float, z: float, spacing: float) -> float:
    total, blur = np.float32(0), np.float32((BLUR * spacing) ** 2)
    u, v, w = np.float32(x), np.float32(y), np.float32(z)
    for i in range(dipoles.shape[1]):
        dx, dy, dz = dipoles[0, i] - u, dipoles[1, i] - v, dipoles[2, i] - w
        squared = dx * dx + dy * dy + dz * dz + blur
        total += (dx * dipoles[3, i] + dy * dipoles[4, i] + dz * dipoles[5, i]) / (squared * np.sqrt(squared))
    return float(total)
