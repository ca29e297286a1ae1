"""4x4 matrices to ROS's poses and transforms, and back."""

from __future__ import annotations

import math

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, Vector3
from scipy.spatial.transform import Rotation

from ..geometry.rigid import motion_of


def point_of(values: np.ndarray) -> Point:
    return Point(**dict(zip("xyz", map(float, values))))


def vector_of(values: np.ndarray) -> Vector3:
    return Vector3(**dict(zip("xyz", map(float, values))))


def fill(position: Point | Vector3, turn: Quaternion, matrix: np.ndarray) -> None:
    """In place and in plain Python: a plan has thousands of poses, and constructors and scipy are slow for one."""
    (a, b, c, position.x), (d, e, f, position.y), (g, h, i, position.z), _ = matrix.astype(float).tolist()
    # The quaternion times four times each of its components; the largest of those loses the least precision.
    multiples = (
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    )
    best = multiples[max(range(4), key=lambda row: multiples[row][row])]
    length = math.hypot(*best)
    turn.x, turn.y, turn.z, turn.w = (value / length for value in best)


def fill_pose(pose: Pose, matrix: np.ndarray) -> Pose:
    fill(pose.position, pose.orientation, matrix)
    return pose


def pose_of(matrix: np.ndarray) -> Pose:
    return fill_pose(Pose(), matrix)


def transform_of(matrix: np.ndarray) -> Transform:
    transform = Transform()
    fill(transform.translation, transform.rotation, matrix)
    return transform


def matrix_of(message: Pose | Transform) -> np.ndarray:
    at, turn = (
        (message.position, message.orientation)
        if isinstance(message, Pose)
        else (message.translation, message.rotation)
    )
    return motion_of(Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix(), np.array([at.x, at.y, at.z]))
