"""Robust point-to-plane ICP, from many starts at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.jit import inlined, kernel
from ..geometry.neighbours import Tree, search
from ..geometry.rigid import move_xyz
from ..geometry.surface import Surface

REACH = 3.0  # robust scales: beyond this a point has no partner
DAMPING = 1e-4  # of the total weight: keeps a part from sliding off along what the surface does not constrain


@dataclass(frozen=True, eq=False)
class Registration:
    """One entry for each start."""

    motions: np.ndarray  # (K, 4, 4) target from source
    residuals: np.ndarray  # (K, N) each source point's distance from the target's surface; inf with no partner
    information: np.ndarray  # (K, 6, 6) JᵀWJ for a turn about the moved source's centroid, then a shift


def register(
    points: np.ndarray, target: Surface, starts: np.ndarray, scales: Sequence[float] | np.ndarray
) -> Registration:
    """Lay `points` onto `target` from each (K, 4, 4) start, with one step for each robust scale, coarse to fine."""
    motions = np.array(starts, dtype=np.float64, order="C").reshape(-1, 4, 4)
    points = np.ascontiguousarray(points, dtype=np.float64)
    residuals, information = _register(
        points, target.tree, target.points, target.normals, target.spacing, motions, np.array(scales, dtype=np.float64)
    )
    return Registration(motions, residuals, information)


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


@kernel
def take_step(
    system: np.ndarray, motion: np.ndarray, x: float, y: float, z: float, turn_damping: float, shift_damping: float
) -> None:
    """Solve the normal equations, spoiling them, and move `motion` by the answer about the pivot (x, y, z)."""
    for a in range(6):
        system[a, a] += turn_damping if a < 3 else shift_damping
        for b in range(a):
            system[a, b] = system[b, a]
    for a in range(6):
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


@kernel
def _register(
    points: np.ndarray,
    tree: Tree,
    anchors: np.ndarray,
    normals: np.ndarray,
    spacing: float,
    motions: np.ndarray,
    scales: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    residuals, information = np.empty((len(motions), len(points))), np.empty((len(motions), 6, 6))
    system, squared, rows = np.empty((6, 7)), np.empty(1), np.empty(1, np.int32)
    mx, my, mz = points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean()
    inertia = points[:, 0].var() + points[:, 1].var() + points[:, 2].var() + spacing * spacing
    for start in range(len(motions)):
        motion = motions[start]
        for step in range(len(scales) + 1):  # the last pass only measures
            scale, total = scales[min(step, len(scales) - 1)], 1e-9
            cx, cy, cz = move_xyz(motion, mx, my, mz)
            system[:] = 0
            for i in range(len(points)):
                x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
                search(tree, x, y, z, REACH * scale + 2 * spacing, squared, rows)
                j = rows[0]
                if j < 0:
                    residuals[start, i] = np.inf
                    continue
                dx, dy, dz, distance = x - anchors[j, 0], y - anchors[j, 1], z - anchors[j, 2], np.sqrt(squared[0])
                u, v, w = normals[j, 0], normals[j, 1], normals[j, 2]
                residual = dx * u + dy * v + dz * w
                if distance - 1.5 * spacing > abs(residual):  # past the surface's rim, where no plane pulls it back
                    u, v, w, residual = dx / distance, dy / distance, dz / distance, distance - 1.5 * spacing
                weight = 1 / (1 + (residual / scale) ** 2) ** 2
                add_plane(system, x - cx, y - cy, z - cz, u, v, w, residual, weight)
                residuals[start, i], total = abs(residual), total + weight
            if step < len(scales):
                take_step(system, motion, cx, cy, cz, DAMPING * total * inertia, DAMPING * total)
        for a in range(6):
            for b in range(6):
                information[start, a, b] = system[min(a, b), max(a, b)]
    return residuals, information
