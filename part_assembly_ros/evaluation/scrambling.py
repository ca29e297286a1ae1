"""Make a question out of an assembled object."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.rigid import carrying, motion_of, yaw

# Deviations about and along each axis: degrees, and radii of the object. Infinity stands for any rotation at all.
LEVELS = {"slight": (10, 0.04), "moderate": (25, 0.10), "substantial": (45, 0.17), "excessive": (np.inf, 0.25)}


def scrambling(clouds: Sequence[np.ndarray], level: str, rng: np.random.Generator) -> np.ndarray:
    """(N, 4, 4) motions that knock each part askew by one of the LEVELS or, at `scratch`, put it anywhere."""
    whole, centres = np.vstack(clouds), np.array([cloud.mean(0) for cloud in clouds])
    radius = np.linalg.norm(whole - (whole.min(0) + whole.max(0)) / 2, axis=1).max()
    degrees, shift = (np.inf, 2.0) if level == "scratch" else LEVELS[level]
    if np.isfinite(degrees):
        turns = Rotation.from_rotvec(rng.normal(0, np.radians(degrees), centres.shape))
    else:
        turns = Rotation.from_quat(rng.normal(size=(len(centres), 4)))
    askew = carrying(turns.as_matrix(), centres, centres + rng.normal(0, shift * radius, centres.shape))
    return motion_of(yaw(rng.uniform(0, 2 * np.pi))) @ askew
