"""How much of a posed model should have been seen and was not, where no background shows what was seen instead."""

from __future__ import annotations

import numpy as np

from ..geometry.jit import kernel
from ..geometry.mesh import DEEPEST, Mesh, first_hit
from ..geometry.neighbours import Tree, is_near_own_leaf, nearest, search
from ..geometry.rigid import inverse, move_xyz, moved
from ..preparation.views import rays_to
from .model import LIFT, Model
from .observation import Camera, Observation

SAME_RAY = 1.5  # spacings of the image: nearer than this, two points lie on one ray
EMPTY = 8.0  # points that a disc should have held, from which its being empty is no accident
NOISE_MARGIN = 3.0  # standard deviations
REACH = 0.2  # of the part's size: no need to know how far away a farther point is
ACROSS = 0.7  # share of the way to the nearest point that is along the normal, where that lies on another face
UNDERSIDE = 0.3  # cosine to the mean of the missing normals, above which a face is on the side that was not scanned
FEW = 0.005  # a share of absent samples that needs no excuse
UNSCANNED = 0.5  # share of that side that has to be missing


def missing_shares(
    model: Model,
    motions: np.ndarray,
    observation: Observation,
    noise: float,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each model from observed: the shares of the expected points that are absent, and that are out of sight."""
    samples, normals, camera = model.outside.points[:count], model.outside.normals[:count], observation.camera
    weights = np.ones((len(motions), len(samples))) if camera is None else visibility(model, motions, camera, count)
    totals, surface, margin = weights.sum(1) + 1e-9, observation.surface, NOISE_MARGIN * noise
    densities = weights * (len(surface) * len(samples) / model.area / totals)[:, None]
    observed_from_model, reach = inverse(motions), REACH * model.size
    absent = _absent(
        samples, densities, np.ascontiguousarray(motions), observed_from_model, surface.tree, surface.spacing, noise
    )
    excused = np.zeros_like(absent)
    if camera is not None:
        pose, sample = np.nonzero(absent)
        excused[absent] = is_hidden(moved(observed_from_model[pose], samples[sample, None])[:, 0], camera, margin)
    else:
        for pose in np.flatnonzero(absent.mean(1) > FEW):
            gaps, rows = nearest(surface.tree, moved(observed_from_model[pose], samples), reach=reach)
            # On a thin plate, a face that was not scanned is still near the points of the one that was.
            heights = np.vecdot(moved(motions[pose], surface.points[rows[:, 0]]) - samples, normals)
            across = np.abs(heights) > np.maximum(margin, ACROSS * gaps[:, 0])
            excused[pose] = absent[pose] & unscanned_side(normals, absent[pose] | across)
    out_of_sight = np.vecdot(weights, excused)
    return np.vecdot(weights, absent & ~excused) / (totals - out_of_sight), out_of_sight / totals


def visibility(model: Model, motions: np.ndarray, camera: Camera, count: int) -> np.ndarray:
    """(K, count) the share of its area that each sample shows to the camera."""
    samples, normals = model.outside.points[:count], model.outside.normals[:count]
    return _visibility(model.mesh, samples, normals, moved(motions, camera.position[None])[:, 0].copy(), model.size)


def is_hidden(points: np.ndarray, camera: Camera, margin: float) -> np.ndarray:
    """Whether something else stands in front of each point."""
    directions, ranges = rays_to(points, camera.position)
    if camera.scene is None or not len(points):
        return np.zeros(len(points), bool)
    rays, depths, spacings, owners = camera.scene.rays
    angles, rows = (column[:, 0] for column in nearest(rays.tree, directions, reach=SAME_RAY * spacings.max()))
    return (angles < SAME_RAY * spacings[rows]) & (depths[rows] < ranges - margin) & (owners[rows] != camera.own)


def unscanned_side(normals: np.ndarray, absent: np.ndarray) -> np.ndarray:
    """A part that was scanned from all round as it lay lacks the faces that look one way."""
    mean = absent @ normals
    side = normals @ mean > UNDERSIDE * np.linalg.norm(mean)
    return side & (np.count_nonzero(side & absent) > UNSCANNED * np.count_nonzero(side))


@kernel
def _visibility(mesh: Mesh, samples: np.ndarray, normals: np.ndarray, eyes: np.ndarray, size: float) -> np.ndarray:
    found, stack = np.zeros((len(eyes), len(samples))), np.empty(DEEPEST, np.int64)
    for k in range(len(eyes)):
        for i in range(len(samples)):
            x, y, z = samples[i, 0], samples[i, 1], samples[i, 2]
            u, v, w = eyes[k, 0] - x, eyes[k, 1] - y, eyes[k, 2] - z
            scale = size / np.sqrt(u * u + v * v + w * w)
            u, v, w = u * scale, v * scale, w * scale
            cosine = (u * normals[i, 0] + v * normals[i, 1] + w * normals[i, 2]) / size
            if cosine > 0 and first_hit(mesh, x + LIFT * u, y + LIFT * v, z + LIFT * w, u, v, w, stack)[0] < 0:
                found[k, i] = cosine
    return found


@kernel
def _absent(
    samples: np.ndarray,
    densities: np.ndarray,
    motions: np.ndarray,
    inverses: np.ndarray,
    tree: Tree,
    spacing: float,
    noise: float,
) -> np.ndarray:
    """(K, N) which samples have no point near them, though the points should be so dense there."""
    found, squared, rows = np.zeros(densities.shape, np.bool_), np.empty(1), np.empty(1, np.int32)
    for k in range(len(motions)):
        left, right, near, far, bottom, top = np.inf, -np.inf, np.inf, -np.inf, np.inf, -np.inf
        for i in range(len(tree.points)):
            x, y, z = move_xyz(motions[k], tree.points[i, 0], tree.points[i, 1], tree.points[i, 2])
            left, right, near, far = min(left, x), max(right, x), min(near, y), max(far, y)
            bottom, top = min(bottom, z), max(top, z)
        for i in range(len(samples)):
            if not densities[k, i]:
                continue
            # An outline that is a little too large leaves no empty disc, but a long strip beyond the last point.
            x, y, z = samples[i, 0], samples[i, 1], samples[i, 2]
            if max(left - x, x - right, near - y, y - far, bottom - z, z - top) > noise:
                found[k, i] = True
                continue
            radius = max(np.sqrt(EMPTY / (np.pi * densities[k, i])), 2 * spacing) + NOISE_MARGIN * noise
            x, y, z = move_xyz(inverses[k], x, y, z)
            if not is_near_own_leaf(tree, x, y, z, radius):
                search(tree, x, y, z, radius, squared, rows)
                found[k, i] = rows[0] < 0
    return found
