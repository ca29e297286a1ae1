"""How much of a posed model should have been seen and was not, where no background shows what was seen instead."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import blocked
from ..geometry.neighbours import nearest
from ..geometry.rigid import inverse, moved
from ..preparation.views import rays_to
from .model import LIFT, Model
from .observation import Camera, Observation

SAME_RAY = 1.5  # spacings of the image: nearer than this, two points lie on one ray
EMPTY = 8.0  # points that a disc should have held, from which its being empty is no accident
NOISE_MARGIN = 3.0  # standard deviations
REACH = 0.2  # of the part's size: no need to know how far away a farther point is
ACROSS = 0.7  # share of the way to the nearest point that is along the normal, where that lies on another face
UNDERSIDE = 0.3  # cosine to the mean of the missing normals, above which a face is on the side that was not scanned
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
    pose, sample = np.nonzero(weights)
    observed = moved(inverse(motions), samples)[pose, sample]
    totals = weights.sum(1) + 1e-9
    density = len(observation.points) * weights[pose, sample] / totals[pose] * len(samples) / model.area
    radius = np.maximum(np.sqrt(EMPTY / (np.pi * density)), 2 * observation.surface.spacing) + NOISE_MARGIN * noise
    gaps, rows = (column[:, 0] for column in nearest(observation.surface.tree, observed, reach=REACH * model.size))

    # An outline that is a little too large leaves no empty disc, but a long strip beyond the last point.
    seen = motions[:, :3, :3] @ observation.points.T + motions[:, :3, 3:]
    beyond = (samples < seen.min(2)[:, None] - noise) | (samples > seen.max(2)[:, None] + noise)
    absent, excused = np.zeros((2, *weights.shape), bool)
    absent[pose, sample] = (gaps > radius) | beyond.any(2)[pose, sample]
    if camera is None:
        # On a thin plate, a face that was not scanned is still near the points of the one that was.
        heights = np.abs(((seen[pose, :, rows] - samples[sample]) * normals[sample]).sum(1))
        across = (heights > np.maximum(NOISE_MARGIN * noise, ACROSS * gaps)).reshape(absent.shape)
        excused = absent & unscanned_side(normals, absent | across)
    else:
        excused[absent] = is_hidden(observed[absent[pose, sample]], camera, NOISE_MARGIN * noise)
    out_of_sight = (weights * excused).sum(1)
    return (weights * (absent & ~excused)).sum(1) / (totals - out_of_sight), out_of_sight / totals


def visibility(model: Model, motions: np.ndarray, camera: Camera, count: int) -> np.ndarray:
    """(K, count) the share of its area that each sample shows to the camera."""
    samples, normals = model.outside.points[:count], model.outside.normals[:count]
    directions, _ = rays_to(samples, moved(motions, camera.position[None]))
    weights = np.abs(np.einsum("knj,nj->kn", directions, normals))
    facing = np.einsum("knj,nj->kn", directions, normals) < 0
    rays = -directions[facing] * model.size
    facing[facing] = ~blocked(model.mesh, samples[np.nonzero(facing)[1]] + LIFT * rays, rays)
    return weights * facing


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
    side = mean @ normals.T > UNDERSIDE * np.linalg.norm(mean, axis=1, keepdims=True)
    return side & ((side & absent).sum(1) > UNSCANNED * side.sum(1))[:, None]
