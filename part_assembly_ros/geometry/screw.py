"""Screw motions: a slide along a line, a rotation about it, or both at once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from .rigid import carrying, inverse


@dataclass(frozen=True, eq=False)
class Screw:
    direction: np.ndarray  # (3,) unit
    advance: float  # along the direction
    angle: float = 0.0  # radians about it, right-handed
    pivot: np.ndarray = field(default_factory=lambda: np.zeros(3))  # any point of the axis

    @classmethod
    def between(cls, start: np.ndarray, end: np.ndarray) -> Screw:
        """The motion of less than half a turn that takes one (4, 4) pose to the other."""
        motion = end @ inverse(start)
        rotation, shift = Rotation.from_matrix(motion[:3, :3]).as_rotvec(), motion[:3, 3]
        if (angle := float(np.linalg.norm(rotation))) < 1e-7:
            shift = end[:3, 3] - start[:3, 3]
            return cls(shift / (np.linalg.norm(shift) or 1), float(np.linalg.norm(shift)))
        axis = rotation / angle
        across = shift - (shift @ axis) * axis
        return cls(axis, float(shift @ axis), angle, (across + np.cross(axis, across) / np.tan(angle / 2)) / 2)

    @property
    def shift(self) -> np.ndarray:
        return self.advance * self.direction

    def motion(self, share: float | np.ndarray = 1.0) -> np.ndarray:
        """(..., 4, 4) after these shares of the whole."""
        shares = np.asarray(share, float)[..., None]
        if not self.angle:
            return carrying(np.eye(3), np.zeros(3), shares * self.shift)
        rotation = Rotation.from_rotvec(shares * self.angle * self.direction).as_matrix()
        return carrying(rotation, self.pivot, self.pivot + shares * self.shift)

    def carry(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Where each of (N, 3) points is after its own (N, K) shares, as (N, K, 3)."""
        offsets = points - self.pivot
        radial = (offsets - np.outer(offsets @ self.direction, self.direction))[:, None]
        angles = (shares * self.angle)[..., None]
        swing = (np.cos(angles) - 1) * radial + np.sin(angles) * np.cross(self.direction, radial)
        return points[:, None] + swing + shares[..., None] * self.shift

    def cylindrical(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance from the axis, and its height along it."""
        offsets = points - self.pivot
        return np.linalg.norm(np.cross(offsets, self.direction), axis=-1), offsets @ self.direction

    def scaled(self, factor: float) -> Screw:
        """So many times as far; a negative factor goes back."""
        sign = np.copysign(1.0, factor)
        return Screw(sign * self.direction, abs(factor) * self.advance, abs(factor) * self.angle, self.pivot)

    def moved(self, motion: np.ndarray) -> Screw:
        """The same motion, given in the frame to which the (4, 4) `motion` leads."""
        rotation = motion[:3, :3]
        return replace(self, direction=rotation @ self.direction, pivot=rotation @ self.pivot + motion[:3, 3])
