"""First guesses of how an observed part lies on a CAD part, from the boxes of the two."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.box import Box
from ..geometry.rigid import FLIPS, carrying, motion_of, moved
from .model import Model
from .observation import Observation

SLACK = 0.06  # of the part's size: by how much noise and a tilted frame may widen a box
SIDE_SLACK = 0.15  # of each side, beyond that
EDGE_ON = 0.25  # cosine to the camera, under which a face is too slanted to be sure of being seen
PIN = 0.02  # of the part's size
LEAST_SEEN = 0.7  # of the part's size: the shortest that a view without occlusion makes it look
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


def box_starts(
    observation: Observation, frames: list[np.ndarray], model: Model, camera: np.ndarray | None
) -> np.ndarray:
    """(K, 4, 4) model from observed, for each way in which the one box goes into the other."""
    starts = [np.empty((0, 4, 4))]
    if not LEAST_SEEN < observation.size / model.size < 1 + 3 * SLACK:
        return starts[0]
    for axes in frames:
        local = observation.points @ axes
        centre = axes @ (local.min(0) + local.max(0)) / 2
        room = model.sides - np.abs(model.distinct_turns) @ np.ptp(local, axis=0)
        fits = (room > -SLACK * model.size - SIDE_SLACK * model.sides).all(1)
        if camera is None:
            fits &= (room < 2 * SLACK * model.size).all(1)
        motions = carrying(model.distinct_turns[fits] @ axes.T, centre, np.zeros(3))
        if camera is not None:  # what a camera sees of a part is the side that is nearest to it
            towards = moved(motions, camera[None])[:, 0]
            towards /= np.linalg.norm(towards, axis=1, keepdims=True) + 1e-300
            motions[:, :3, 3] += np.maximum(room[fits], 0) / 2 * np.clip(towards / EDGE_ON, -1, 1)
        else:  # a scan can miss a thin pin, which lengthens the CAD part's box at one end
            pins = np.where(room[fits] > PIN * model.size, room[fits] / 2, 0)
            starts += [(motion_of(None, end * pins) @ motions)[pins.any(1)] for end in (-1, 1)]
        starts.append(motions)
    return np.concatenate(starts)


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
