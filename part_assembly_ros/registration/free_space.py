"""Where a posed model cannot be: where the camera saw through it, and under the table."""

from typing import NamedTuple

import numpy as np

from ..geometry.jit import kernel
from ..geometry.mesh import DEEPEST
from ..geometry.rigid import inverse, move_xyz, rotate_xyz
from ..preparation.depth_image import DepthImage, least_depth, project
from ..preparation.work_surface import WorkSurface
from .distance import DistanceIndex, distance_to
from .model import Model
from .observation import Camera

GRAZING = 0.25  # the cosine under which a face gives no depth, so that what lies behind it shows in its place
NO_IMAGE = DepthImage(np.eye(4), 1.0, (0.0, 0.0), np.zeros((1, 1), np.float32))


class Rendering(NamedTuple):
    """(K, N) for each pose and sample of the model, in the area that the sample shows as a share of its own."""

    agreeing: np.ndarray  # its pixel has its depth
    contradicted: np.ndarray  # its pixel's ray went on past it, or it is under the table
    facing: np.ndarray  # those two, and what is hidden or has no data


def render(
    model: Model,
    model_from_world: np.ndarray,
    camera: Camera | None,
    table: WorkSurface | None,
    margin: float,
    samples: int | None = None,
) -> Rendering:
    """Compare (K, 4, 4) poses with the depth that was measured, which may be off by `margin`."""
    plane = (
        np.r_[table.normal, table.thickness - table.normal @ table.pose[:3, 3]]
        if table
        else np.array([0, 0, 0, np.inf])
    )
    points, normals = model.outside.points[:samples], model.outside.normals[:samples]
    image = camera.image if camera else NO_IMAGE
    return Rendering(*_render(points, normals, inverse(model_from_world), image, plane, margin))


def apart_from(
    model: Model, weights: np.ndarray, other: DistanceIndex, other_from_model: np.ndarray, least: float
) -> np.ndarray:
    """For each of (K, 4, 4) motions, the sum of the (K, N) weights of the samples that are `least` off the other."""
    weights = np.array(np.broadcast_to(weights, (len(other_from_model), weights.shape[-1])), order="C")
    return _apart_from(model.outside.points, weights, other, np.ascontiguousarray(other_from_model), least)


@kernel
def _render(
    points: np.ndarray, normals: np.ndarray, poses: np.ndarray, image: DepthImage, plane: np.ndarray, margin: float
) -> np.ndarray:
    found = np.zeros((3, len(poses), len(points)), np.float32)
    for k, pose in enumerate(poses):
        for i in range(len(points)):
            x, y, z = move_xyz(pose, points[i, 0], points[i, 1], points[i, 2])
            if plane[0] * x + plane[1] * y + plane[2] * z + plane[3] < -margin:
                found[1, k, i] = found[2, k, i] = 0.5
                continue
            x, y, z = move_xyz(image.camera_from_world, x, y, z)
            p, q, r = rotate_xyz(pose, normals[i, 0], normals[i, 1], normals[i, 2])
            p, q, r = rotate_xyz(image.camera_from_world, p, q, r)
            cosine = -(p * x + q * y + r * z) / np.sqrt(x * x + y * y + z * z)
            if cosine < GRAZING:
                continue
            found[2, k, i] = cosine
            u, v = project(image, x, y, z)
            if u and image.depths[u, v] < np.inf:
                if z < least_depth(image.depths, u, v) - margin:
                    found[1, k, i] = cosine
                elif abs(z - image.depths[u, v]) < margin + z / (image.focal * cosine):
                    found[0, k, i] = cosine
    return found


@kernel
def _apart_from(
    points: np.ndarray, weights: np.ndarray, other: DistanceIndex, motions: np.ndarray, least: float
) -> np.ndarray:
    sums, stack = np.zeros(len(motions)), np.empty(DEEPEST, np.int64)
    for k, motion in enumerate(motions):
        for i in range(weights.shape[1]):
            if weights[k, i]:
                x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
                sums[k] += weights[k, i] * (distance_to(other, x, y, z, 0.0, least, 2 * least, stack) > least)
    return sums
