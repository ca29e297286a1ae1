"""The directions in which a part might slide away from its contacts, as (K, 3) unit vectors, the likeliest first.

`normals` are the (M, 3) ways in which its neighbours push on it.
"""

from __future__ import annotations

import numpy as np

from ..geometry.rigid import sphere

FREE = 0.03  # mean squared cosine against the contacts' normals, below which a way does not press on them
HOPELESS = 0.5  # and above which it is not worth a sweep
OBLIQUE_TRIES = 4
NARROW_TRIES = 130


COARSE, FINE = sphere(30), sphere(1000)


def resistance(ways: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return (np.minimum(ways @ normals.T - 0.05, 0) ** 2).sum(1) / max(len(normals), 1)


def likely_ways(normals: np.ndarray, frames: list[np.ndarray], up: np.ndarray) -> np.ndarray:
    """From above, or along the rows of the `frames`, the steepest first; then away from its contacts."""
    axes = np.vstack([np.empty((0, 3)), *frames, *(-frame for frame in frames)])
    pressure = normals.sum(0) / (np.linalg.norm(normals.sum(0)) + 1e-300)
    straight = np.vstack([up, axes[np.argsort(-(axes @ (up + 0.5 * pressure)), kind="stable")]])
    oblique = np.vstack([COARSE, COARSE + pressure, COARSE + 2.5 * pressure, [pressure + 1e-9 * up]])
    oblique /= np.linalg.norm(oblique, axis=1, keepdims=True)
    level = oblique[oblique @ up > -1e-6]
    level = level[np.argsort(resistance(level, normals) - 1e-4 * level @ (up + pressure))[:OBLIQUE_TRIES]]
    oblique = oblique[np.argsort(resistance(oblique, normals))[:OBLIQUE_TRIES]]
    free = resistance(straight, normals) < FREE
    ways = np.vstack([straight[free], straight[~free], level, oblique])
    ways = ways[~np.triu(ways @ ways.T > 1 - 1e-5, 1).any(0)]
    return ways[resistance(ways, normals) < HOPELESS]


def narrow_ways(normals: np.ndarray) -> np.ndarray:
    """Rows of FINE. A few hooks along a crack can leave only a narrow cone free, and seldom the least pressed."""
    resisted = resistance(FINE.astype(np.float32), normals[:: 1 + len(normals) // 300].astype(np.float32))
    return np.argsort(resisted)[:NARROW_TRIES]
