"""The last millimetres of a pose in a shape. ICP leaves a board free to slide in its own plane, by a spacing or two."""

from __future__ import annotations

import numpy as np

from ....geometry.box import Box
from ....geometry.rigid import inverse, motion_of, moved, yaw

REACH = 1.5  # spacings of the shape: the farthest that a part is moved
STEPS = np.linspace(-REACH, REACH, 25)
SOFTNESS = 0.1  # spacings: the width of a box's side
TEMPERATURE = 0.7  # points: a place that holds this many fewer is e times less likely
ROUNDS = 2  # of shifting along, shifting across and rotating


def centring(box: Box, points: np.ndarray, spacing: float) -> np.ndarray:
    """The small motion in the plane of a box's two long sides that makes it hold most of these points of the shape.

    Where several hold as many, as between two neighbours, it is the middle one.
    """
    half, softness = box.size / 2, SOFTNESS * spacing
    local = box.local(points)
    at_rim = (np.abs(local[:, :2]) > half[:2] - 2 * REACH * spacing).any(1) & (
        np.abs(local[:, 2]) < half[2] + 2 * softness
    )
    local, total = local[at_rim], np.eye(4)
    moves = (
        lambda step: motion_of(None, np.multiply.outer(step, [spacing, 0, 0])),
        lambda step: motion_of(None, np.multiply.outer(step, [0, spacing, 0])),
        lambda step: motion_of(yaw(step * spacing / half[0])),
    )
    for move in moves * ROUNDS:
        outside = (np.abs(moved(move(STEPS) @ total, local)[..., :2]) - half[:2]).max(2)
        held = np.clip(1 - outside / (2 * softness), 0, 1).sum(1)
        odds = np.exp((held - held.max()) / TEMPERATURE - (STEPS / REACH) ** 2)
        total = move(odds @ STEPS / odds.sum()) @ total
    return box.pose @ inverse(total) @ inverse(box.pose)
