"""From a registration in the reference's unit to what a pose estimate says in metres."""

from __future__ import annotations

import numpy as np

from ..geometry.rigid import motion_of
from .icp import Registration


def in_metres(motion: np.ndarray, metres: float) -> np.ndarray:
    return motion_of(motion[:3, :3], motion[:3, 3] * metres)


def pose_covariance(
    found: Registration, points: np.ndarray, noise: float, origin: np.ndarray, metres: float
) -> np.ndarray:
    """(6, 6) of a frame at `origin` that moves with the registered points: position, then rotation, in their frame."""
    # What the surface leaves open, such as a rod's roll, is bounded by half a turn and by the part's own size.
    bounds = np.repeat([np.pi**2 / 3, points.var(0).sum()], 3)
    about_centroid = np.linalg.inv(found.information[0] / noise**2 + np.diag(1 / bounds))
    turn = found.motions[0, :3, :3].T
    lever = np.cross(np.eye(3), origin - points.mean(0)).T  # times a small turn, it gives the origin's shift
    jacobian = np.block([[metres * lever @ turn, metres * turn], [turn, np.zeros((3, 3))]])
    covariance = jacobian @ about_centroid @ jacobian.T
    return (covariance + covariance.T) / 2
