"""Initial poses of an observed part on a model: from the boxes of the two, or from a grid of rotations."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.box import UNIT_CORNERS, Box
from ..geometry.rigid import FLIPS, carrying, motion_of, moved, rotation_between, yaw
from .model import VIEW_DIRECTIONS, Model
from .observation import Observation

SLACK = 0.06  # of the part's size: by how much noise and a tilted frame may widen a box
SIDE_SLACK = 0.15  # of each side, beyond that
EDGE_ON = 0.25  # cosine to the camera, under which a face is too slanted to be sure of being seen
PIN = 0.02  # of the part's size
LEAST_SEEN = 0.7  # of the part's size: the shortest that a view without occlusion makes it look
LEAST_CROPPED = 0.3  # likewise with occlusion
BOX_POINTS = 1000
ROLLS, GRID_POINTS, GRID_POSES = 18, 32, 64  # about each view direction; points that score a rotation; rotations kept
VIEW_ROTATIONS = np.array([rotation_between(np.eye(3)[2], direction) for direction in VIEW_DIRECTIONS])
SHAKES, SHAKE = 10, 0.06  # radians; shifts are of the same order, as a share of the part
SAME_NORMAL = np.cos(np.radians(15))
SAME_FRAME = np.cos(np.radians(6))


def frames_of(observation: Observation, one_view: bool) -> list[np.ndarray]:
    """The box's axes and, for one view, the largest face's: the box round two faces of a bar lies askew."""
    axes = observation.surface.box.axes
    if not one_view:
        return [axes]
    agreeing = np.abs(observation.normals @ observation.normals.T) > SAME_NORMAL
    on_face = observation.normals[agreeing[agreeing.sum(1).argmax()]]
    normal = np.linalg.eigh(on_face.T @ on_face)[1][:, 2]
    if np.abs(normal @ axes).max() > SAME_FRAME:
        return [axes]
    along = axes[:, 0] if abs(normal @ axes[:, 0]) < 0.7 else axes[:, 1]
    across = np.cross(normal, along) / np.linalg.norm(np.cross(normal, along))
    return [axes, np.column_stack([np.cross(across, normal), across, normal])]


def box_in_box(observation: Observation, axes: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each way to centre the points' box, along these axes, in the model's; and the (K, 3) room that is left."""
    local = observation.points[:BOX_POINTS] @ axes
    low, high = local.min(0), local.max(0)
    room = model.sides - np.abs(model.distinct_rotations) @ (high - low)
    fits = (room > -SLACK * model.size - SIDE_SLACK * model.sides).all(1)
    return carrying(model.distinct_rotations[fits] @ axes.T, axes @ (low + high) / 2, np.zeros(3)), room[fits]


def box_starts(
    observation: Observation, frames: list[np.ndarray], model: Model, camera: np.ndarray | None
) -> np.ndarray:
    """(K, 4, 4) model from observed, for each way in which the one box goes into the other."""
    starts = [np.empty((0, 4, 4))]
    if not LEAST_SEEN < observation.size / model.size < 1 + 3 * SLACK:
        return starts[0]
    for axes in frames:
        motions, room = box_in_box(observation, axes, model)
        if camera is None:
            fits = (room < 2 * SLACK * model.size).all(1)
            motions, room = motions[fits], room[fits]
        if camera is not None:  # what a camera sees of a part is the side that is nearest to it
            towards = moved(motions, camera[None])[:, 0]
            towards /= np.linalg.norm(towards, axis=1, keepdims=True) + 1e-300
            motions[:, :3, 3] += np.maximum(room, 0) / 2 * np.clip(towards / EDGE_ON, -1, 1)
        else:  # a scan can miss a thin pin, which lengthens the CAD part's box at one end
            pins = np.where(room > PIN * model.size, room / 2, 0)
            starts += [(motion_of(None, end * pins) @ motions)[pins.any(1)] for end in (-1, 1)]
        starts.append(motions)
    return np.concatenate(starts)


def cropped_starts(observation: Observation, frames: list[np.ndarray], model: Model, camera: np.ndarray) -> np.ndarray:
    """For a part that may go on behind something, or past the image's edge: the one box in each corner of the other."""
    starts = [np.empty((0, 4, 4))]
    for axes in frames if observation.size > LEAST_CROPPED * model.size else ():
        motions, room = box_in_box(observation, axes, model)
        towards = moved(motions, camera[None])[:, 0]
        depthwise = np.abs(towards) == np.abs(towards).max(1, keepdims=True)
        corners = (
            np.where(depthwise, np.sign(towards) / 2, UNIT_CORNERS[:, None]) * room * (room > SLACK * model.size / 2)
        )
        starts.append(np.unique((motion_of(None, corners) @ motions).reshape(-1, 4, 4), axis=0))
    return np.concatenate(starts)


def rotation_grid(observation: Observation, model: Model) -> np.ndarray:
    """The best of all rotations, the best first, each with the middle of what would be seen on the points' centroid."""
    centroid, eye = observation.points.mean(0), observation.eye
    towards = np.eye(3)[2] if eye is None else (eye - centroid) / np.linalg.norm(eye - centroid)
    rotations = (
        VIEW_ROTATIONS[:, None] @ yaw(np.arange(ROLLS) * 2 * np.pi / ROLLS) @ rotation_between(towards, np.eye(3)[2])
    )
    middles = model.outside.points.mean(0) if eye is None else model.view_centroids[:, None]
    motions, field = carrying(rotations, centroid, middles).reshape(-1, 4, 4), model.coarse_field
    motions = motions[np.argsort(field.mean_costs(observation.points[:GRID_POINTS], motions))[:GRID_POSES]]
    return field.aligned(observation.surface, motions, np.zeros(len(field.points), bool))[0]


def shaken(motion: np.ndarray, model: Model, rng: np.random.Generator) -> np.ndarray:
    """Starts near a pose and near its flips, for ICP that has caught on the wrong slat or wall."""
    turns = Rotation.from_rotvec(rng.normal(0, SHAKE, (SHAKES, 3))).as_matrix()
    shakes = motion_of(turns, rng.normal(0, SHAKE / 2, (SHAKES, 3)) * (model.sides + model.size / 2))
    return (shakes[:, None] @ motion_of(FLIPS) @ motion).reshape(-1, 4, 4)


def distinct(
    motions: np.ndarray, observation: Observation, symmetries: np.ndarray, share: float, most: int
) -> list[int]:
    """The first of each set of motions that take the part to the same place, within a share of its size."""
    corners = moved(motions, observation.surface.box.corners[[0, 3, 5, 6]])
    images = moved(symmetries, corners.reshape(-1, 3)).reshape(len(symmetries), len(motions), 12)
    kept: list[int] = []
    left = np.ones(len(motions), bool)
    while left.any() and len(kept) < most:
        kept.append(int(left.argmax()))
        left &= np.abs(images - corners[kept[-1]].ravel()).max(2).min(0) > share * observation.size
        left[kept[-1]] = False
    return kept


def apart(motions: np.ndarray, box: Box, row: int) -> np.ndarray:
    """How far each motion puts the box from where the one in `row` does, whichever way round it lies."""
    corners = moved(motions, box.corners)
    return np.linalg.norm(corners[:, :, None] - corners[row], axis=3).min(2).max(1)
