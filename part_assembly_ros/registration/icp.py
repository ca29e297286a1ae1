"""Robust point-to-plane ICP, from many initial poses at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.jit import inlined
from ..geometry.lean import lean
from ..geometry.rigid import move_xyz
from ..geometry.surface import Surface
from .correspondences import CloudTarget, Target, correspond

REACH = 3.0  # robust scales: beyond this a point has no correspondence
CONVERGED = 0.01  # of the last scale: a step that moves the points less towards the surface ends the iteration
DAMPING = 1e-4  # of the total weight: keeps a part from sliding off along what the surface does not constrain


@dataclass(frozen=True, eq=False)
class Registration:
    """One entry for each initial pose. The residuals and the information are those of the last step's start."""

    motions: np.ndarray  # (K, 4, 4) target from source
    residuals: np.ndarray  # (K, N) each source point's distance from the target; inf with no correspondence
    information: np.ndarray  # (K, 6, 6) JᵀWJ for a rotation about the moved source's centroid, then a translation


def register(
    points: np.ndarray, target: Surface | Target, initial: np.ndarray, scales: ArrayLike, damping: float = DAMPING
) -> Registration:
    """Lay `points` onto `target` from each (K, 4, 4) pose, with one step for each robust scale, coarse to fine."""
    motions = np.array(initial, dtype=np.float64, order="C").reshape(-1, 4, 4)
    points, steps = np.ascontiguousarray(points, dtype=np.float64), np.array(scales, dtype=np.float64)
    residuals, systems = np.empty((len(motions), len(points))), np.zeros((len(motions), 2, 6, 7))
    target = CloudTarget.of(target) if isinstance(target, Surface) else target
    centroid = np.ones(len(points)) @ points / len(points)
    inertia = np.vdot(points - centroid, points - centroid) / len(points) + steps[-1] ** 2
    _iterate(points, centroid, target, motions, steps, DAMPING * inertia, damping, residuals, systems)
    upper = systems[:, 0, :, :6]
    return Registration(motions, residuals, upper + upper.mT * (1 - np.eye(6)))


@inlined
def add_plane(
    system: np.ndarray, x: float, y: float, z: float, u: float, v: float, w: float, residual: float, weight: float
) -> None:
    """Add to the (6, 7) normal equations a point at (x, y, z) from the pivot, `residual` off a plane facing (u, v, w).

    Only the upper triangle is filled.
    """
    row = (y * w - z * v, z * u - x * w, x * v - y * u, u, v, w, residual)
    for a in range(6):
        for b in range(a, 7):
            system[a, b] += weight * row[a] * row[b]


@lean
def take_step(
    system: np.ndarray,
    motion: np.ndarray,
    x: float,
    y: float,
    z: float,
    rotation_damping: float,
    translation_damping: float,
) -> float:
    """Solve the normal equations, spoiling them, and move `motion` by the answer about the pivot (x, y, z).

    Returns by how much that lowers the weighted sum of squares.
    """
    lowered = 0.0
    for a in range(6):
        system[a, a] += rotation_damping if a < 3 else translation_damping
        for b in range(a):
            system[a, b] = system[b, a]
    for a in range(6):
        lowered += system[a, 6] ** 2 / system[a, a]
        for b in range(6):
            if b != a:
                factor = system[b, a] / system[a, a]
                for k in range(a, 7):
                    system[b, k] -= factor * system[a, k]
    # The Cayley map: exactly a rotation, and the exponential to second order.
    p, q, r = -system[0, 6] / system[0, 0] / 2, -system[1, 6] / system[1, 1] / 2, -system[2, 6] / system[2, 2] / 2
    gain, pivot = 2 / (1 + p * p + q * q + r * r), (x, y, z)
    for a in range(3):
        motion[a, 3] -= pivot[a]
    for k in range(4):
        u, v = q * motion[2, k] - r * motion[1, k], r * motion[0, k] - p * motion[2, k]
        w = p * motion[1, k] - q * motion[0, k]
        motion[0, k] += gain * (u + q * w - r * v)
        motion[1, k] += gain * (v + r * u - p * w)
        motion[2, k] += gain * (w + p * v - q * u)
    for a in range(3):
        motion[a, 3] += pivot[a] - system[3 + a, 6] / system[3 + a, 3 + a]
    return lowered


@lean
def _iterate(
    points: np.ndarray,
    centroid: np.ndarray,
    target: Target,
    motions: np.ndarray,
    scales: np.ndarray,
    rotation_damping: float,
    translation_damping: float,
    residuals: np.ndarray,
    systems: np.ndarray,
) -> None:
    for k in range(len(motions)):
        motion, system, spoilt = motions[k], systems[k, 0], systems[k, 1]
        for scale in scales:
            total, (cx, cy, cz) = 1e-9, move_xyz(motion, centroid[0], centroid[1], centroid[2])
            for entry in range(42):
                system[entry // 7, entry % 7] = 0.0
            for i in range(len(points)):
                x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
                weight, (u, v, w), residual = correspond(target, i, (x, y, z), motion, REACH * scale)
                residuals[k, i] = abs(residual) if weight else np.inf
                if weight:
                    weight /= (1 + (residual / scale) ** 2) ** 2  # Geman and McClure's
                    add_plane(system, x - cx, y - cy, z - cz, u, v, w, residual, weight)
                    total += weight
            for entry in range(42):
                spoilt[entry // 7, entry % 7] = system[entry // 7, entry % 7]
            gain = take_step(spoilt, motion, cx, cy, cz, rotation_damping * total, translation_damping * total)
            if scale == scales[-1] and gain < (CONVERGED * scale) ** 2 * total:
                break
