"""4x4 matrices to ROS's poses and transforms, and back."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, Vector3
from scipy.spatial.transform import Rotation

from ..geometry.rigid import motion_of


def point_of(values: np.ndarray) -> Point:
    return Point(**dict(zip("xyz", map(float, values))))


def vector_of(values: np.ndarray) -> Vector3:
    return Vector3(**dict(zip("xyz", map(float, values))))


def pose_of(matrix: np.ndarray) -> Pose:
    turn = Quaternion(**dict(zip("xyzw", map(float, Rotation.from_matrix(matrix[:3, :3]).as_quat()))))
    return Pose(position=point_of(matrix[:3, 3]), orientation=turn)


def transform_of(matrix: np.ndarray) -> Transform:
    return Transform(translation=vector_of(matrix[:3, 3]), rotation=pose_of(matrix).orientation)


def matrix_of(message: Pose | Transform) -> np.ndarray:
    at, turn = (
        (message.position, message.orientation)
        if isinstance(message, Pose)
        else (message.translation, message.rotation)
    )
    return motion_of(Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix(), np.array([at.x, at.y, at.z]))
