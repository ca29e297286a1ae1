"""Rigid motions as 4x4 matrices. Every function takes any leading batch axes."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from .jit import inlined

# The half turns that leave any box as it was, and the quarter turns that leave a cube as it was; identity first.
FLIPS = np.array([np.diag(signs) for signs in [(1.0, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]])
CUBE_ROTATIONS = np.array(sorted(Rotation.create_group("O").as_matrix().round() + 0.0, key=lambda turn: -turn.trace()))


def motion_of(rotation: np.ndarray | None = None, translation: np.ndarray | None = None) -> np.ndarray:
    """The motion x -> rotation @ x + translation."""
    rotation = np.eye(3) if rotation is None else np.asarray(rotation)
    translation = np.zeros(3) if translation is None else np.asarray(translation)
    motion = np.zeros((*np.broadcast(rotation[..., 0, 0], translation[..., 0]).shape, 4, 4))
    motion[..., :3, :3], motion[..., :3, 3], motion[..., 3, 3] = rotation, translation, 1
    return motion


def carrying(rotation: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The motion that turns by `rotation` and carries the point `source` to `target`."""
    return motion_of(rotation, target - np.matvec(rotation, source))


def inverse(motion: np.ndarray) -> np.ndarray:
    result, rotation = np.zeros(motion.shape), motion[..., :3, :3].mT
    result[..., :3, :3], result[..., :3, 3], result[..., 3, 3] = rotation, -np.matvec(rotation, motion[..., :3, 3]), 1
    return result


def moved(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 4, 4) applied to (..., N, 3)."""
    return points @ motion[..., :3, :3].swapaxes(-1, -2) + motion[..., None, :3, 3]


def yaw(angle: float | np.ndarray) -> np.ndarray:
    """The rotation about z."""
    turns = Rotation.from_rotvec(np.outer(angle, [0, 0, 1])).as_matrix()
    return turns.reshape(*np.shape(angle), 3, 3)


def sphere(count: int) -> np.ndarray:
    """Fibonacci's even spread of directions."""
    z, angles = (2 * np.arange(count) + 1) / count - 1, np.arange(count) * np.pi * (3 - 5**0.5)
    return np.c_[np.sqrt(1 - z * z) * np.cos(angles), np.sqrt(1 - z * z) * np.sin(angles), z]


def rotation_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The least rotation that takes one unit vector to another."""
    axis = np.cross(start, end)
    sine = np.linalg.norm(axis)
    axis = axis / sine if sine > 1e-9 else np.linalg.svd(start[None])[2][1]
    return Rotation.from_rotvec(np.arctan2(sine, start @ end) * axis).as_matrix()


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def fit(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The least-squares motion from (..., N, 3) points to their partners (Kabsch)."""
    weights = np.ones(source.shape[:-1]) if weights is None else weights
    share = (weights / weights.sum(-1, keepdims=True))[..., None]
    start, end = (share * source).sum(-2), (share * target).sum(-2)
    covariance = (share * (target - end[..., None, :])).swapaxes(-1, -2) @ (source - start[..., None, :])
    return carrying(nearest_rotation(covariance), start, end)


def fit_heading(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rotation of `fit`, held to a turn about z, for (N,) weights."""
    a, b = (points[..., 0] + 1j * points[..., 1] for points in (source, target))
    a, b = (flat - np.average(flat, -1, weights)[..., None] for flat in (a, b))
    return yaw(np.angle((weights * a.conj() * b).sum(-1)))


@inlined
def rotate_xyz(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """For kernels: one direction, turned by a rotation or a motion."""
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@inlined
def move_xyz(motion: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    """For kernels: one point, moved."""
    u, v, w = rotate_xyz(motion, x, y, z)
    return u + motion[0, 3], v + motion[1, 3], w + motion[2, 3]
