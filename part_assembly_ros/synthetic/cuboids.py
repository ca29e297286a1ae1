"""Cuboid abstraction: cover a whole shape's points with the surfaces of a few boxes, with no labels to go by.

A box gains the points on its surface, and pays for its area. Boxes are grown from random seeds, and the one that gains
most is taken, again and again. Lengths are in RMS radii. A box is (5, 3): three axes as rows, then the low and the high
faces' offsets along them.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.jit import kernel
from .furniture.members import MIRROR
from .furniture.variation import Boxes

TOLERANCES = np.array([0.05, 0.04, 0.03, 0.02, 0.02, 0.014, 0.014])  # of a point from a face, as a box is grown
SUPPORTS = np.array([0.21, 0.25, 0.32, 0.39, 0.42, 0.42, 0.42])  # the share of a surface that must have points to pay
TAKEN = 0.27  # the worth of a point that another box has: boxes may touch, but a copy does not pay
SEEDS = 10  # for each box that is taken
LEAST_GAIN = 0.0012  # of the points
THINNEST = 0.03  # a box pays for at least this, or needles would pick chance rows of points off a face
MOST_BOXES = 24
MISSES = 3  # rounds in a row without a box that pays, after which the search ends
REACH = 4.0  # from the middle of a shape to its farthest point


def cuboids(cloud: np.ndarray, symmetric: bool, rng: np.random.Generator) -> tuple[Boxes, float]:
    """The boxes, and the share of the points that lie on them. A shape `symmetric` in x gets symmetric boxes."""
    gaps = cKDTree(cloud).query(cloud[::4], 2)[0][:, 1]
    density = (1 + symmetric) * np.log(2) / (np.pi * np.median(gaps) ** 2)  # of a Poisson process on a surface
    points = np.ascontiguousarray((np.vstack([cloud, cloud * MIRROR]) if symmetric else cloud).T, np.float32)
    worth, misses = np.ones(points.shape[1], np.float32), 0
    taken: list[np.ndarray] = []
    rivals: list[tuple[float, np.ndarray]] = []
    while misses < MISSES and len(taken) < MOST_BOXES and (worth == 1).mean() > 2 * LEAST_GAIN:
        rivals = [_grown(points, worth, density, box, len(TOLERANCES) - 1) for _, box in rivals]
        for seed in rng.choice(np.flatnonzero(worth == 1), SEEDS * (2 if not taken else 1)):
            start = _seeded(points, worth, seed, 0.14 * 8 ** rng.random(), rng.integers(4))
            rivals.append(_grown(points, worth, density, start, 0))
        (gain, box), *rivals = sorted(rivals, key=lambda rival: -rival[0])[:SEEDS]
        if gain < LEAST_GAIN * len(worth):
            misses += 1
            continue
        misses = 0
        on = _distances(points, box) < 1.5 * TOLERANCES[-1]
        image = np.roll(on, len(cloud))
        paired = symmetric and (on & image).sum() < 0.6 * on.sum()
        taken += [box, np.vstack([box[:3] * MIRROR, box[3:]])][: 1 + paired]
        worth[on | image if symmetric else on] = TAKEN
    boxes = np.array(taken, float).reshape(-1, 5, 3)
    axes = boxes[:, :3].swapaxes(1, 2)
    centres = np.einsum("nij,nj->ni", axes, boxes[:, 3:].mean(1))
    sizes = np.maximum(boxes[:, 4] - boxes[:, 3], 0.008)
    return Boxes(centres, axes * np.linalg.det(axes)[:, None, None], sizes), float((worth < 1).mean())


@kernel
def _seeded(points: np.ndarray, worth: np.ndarray, seed: int, radius: float, attitude: int) -> np.ndarray:
    """The box of the free points round a seed: upright, or tilted to follow their normal, or their length."""
    squared = (
        (points[0] - points[0, seed]) ** 2 + (points[1] - points[1, seed]) ** 2 + (points[2] - points[2, seed]) ** 2
    )
    near = points[:, (squared < radius**2) & (worth == 1)].astype(np.float64)
    box = np.zeros((5, 3))
    box[:3] = np.eye(3)
    if attitude and near.shape[1] > 5:
        variances, principal = np.linalg.eigh(np.cov(near))
        box[0] = principal[:, 2 if variances[2] > 2.5 * variances[1] else 0]
        box[1] = np.cross(box[0], np.eye(3)[np.abs(box[0]).argmin()]) if attitude < 3 else principal[:, 1]
        box[1] /= np.linalg.norm(box[1])
        box[2] = np.cross(box[0], box[1])
    for axis in range(3):
        along = box[axis, 0] * near[0] + box[axis, 1] * near[1] + box[axis, 2] * near[2]
        box[3, axis], box[4, axis] = along.min(), along.max()
    return box


@kernel
def _grown(
    points: np.ndarray, worth: np.ndarray, density: float, box: np.ndarray, stage: int
) -> tuple[float, np.ndarray]:
    """The gain of a better box nearby, and that box."""
    box = box.copy()
    for step in range(stage, len(TOLERANCES)):
        local = _local(points, box)
        for axis in np.argsort(box[4] - box[3]):
            _move_faces(local, worth, SUPPORTS[step] * density, TOLERANCES[step], box, axis)
        _align(local, worth, 1.3 * TOLERANCES[step], box)
    distances, gain = _distances(points, box), 0.0
    for index in range(len(worth)):
        gain += worth[index] * max(0, 1 - (distances[index] / TOLERANCES[-1]) ** 2)
    x, y, z = np.maximum(box[4] - box[3], THINNEST)
    return gain - SUPPORTS[-1] * density * 2 * (x * y + y * z + z * x), box


@kernel
def _local(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    local, axes = np.empty_like(points), box.astype(np.float32)
    for axis in range(3):
        x, y, z = axes[axis]
        for index in range(points.shape[1]):
            local[axis, index] = x * points[0, index] + y * points[1, index] + z * points[2, index]
    return local


@kernel
def _beyond(local: np.ndarray, box: np.ndarray, skipped: int) -> np.ndarray:
    """How far each point lies outside the box, along any axis but one; negative inside."""
    beyond = np.full(local.shape[1], -REACH, np.float32)
    for axis in range(3):
        if axis != skipped:
            low, high = np.float32(box[3, axis]), np.float32(box[4, axis])
            for index in range(len(beyond)):
                beyond[index] = max(beyond[index], low - local[axis, index], local[axis, index] - high)
    return beyond


@kernel
def _distances(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.abs(_beyond(_local(points, box), box, -1))


@kernel
def _move_faces(
    local: np.ndarray, worth: np.ndarray, price: float, tolerance: float, box: np.ndarray, axis: int
) -> None:
    """Put the two faces across an axis where the box gains most, anywhere on either side of its middle."""
    width, beyond = tolerance / 2, _beyond(local, box, axis)
    bins = int(2 * REACH / width)
    sides, ends = np.zeros(bins), np.zeros(bins)
    for index in range(len(beyond)):
        if beyond[index] < tolerance:
            place = min(max(int((local[axis, index] + REACH) / width), 0), bins - 1)
            on_side = max(0, 1 - (beyond[index] / tolerance) ** 2)
            sides[place] += worth[index] * on_side
            ends[place] += worth[index] * (1 - on_side) * (beyond[index] < 0)
    size = np.maximum(box[4] - box[3], THINNEST)
    cost, middle = price * 2 * (size.sum() - size[axis]) * width, (box[3, axis] + box[4, axis]) / 2
    start = min(max(int((middle + REACH) / width), 2), bins - 3)
    for face, sense in ((3, -1), (4, 1)):
        best, gain, place = -np.inf, 0.0, start
        while 1 <= place < bins - 1 and gain > best - price * (0.3 + size.prod() / size[axis]):
            gain += sides[place] - cost
            inner = ends[place - sense] if place != start else 0.0
            total = gain + ends[place] + 0.7 * (inner + ends[place + sense] + sides[place + sense])
            if total > best:
                best, box[face, axis] = total, (place + 0.5) * width - REACH
            place += sense


@kernel
def _align(local: np.ndarray, worth: np.ndarray, tolerance: float, box: np.ndarray) -> None:
    """One Gauss-Newton step on the attitude and the six offsets, for the distances of points to their nearest faces."""
    beyond, middle = _beyond(local, box, -1), (box[3] + box[4]) / 2
    normal, slope, row, places = np.diag(np.full(9, 0.02)), np.zeros(9), np.ones(3), np.zeros(3, np.int64)
    for index in range(len(beyond)):
        if abs(beyond[index]) < tolerance:
            axis, most = 0, -np.inf
            for other in range(3):
                out = abs(local[other, index] - middle[other]) - (box[4, other] - middle[other])
                if out > most:
                    axis, most = other, out
            face, second, third = 3 + int(local[axis, index] > middle[axis]), (axis + 1) % 3, (axis + 2) % 3
            residual = local[axis, index] - box[face, axis]
            weight = worth[index] ** 2 * (1 - (residual / tolerance) ** 2) ** 2
            places[0], places[1], places[2] = second, third, 3 * (face - 2) + axis
            row[0], row[1] = local[third, index] - middle[third], middle[second] - local[second, index]
            for i in range(3):
                slope[places[i]] += weight * row[i] * residual
                for j in range(3):
                    normal[places[i], places[j]] += weight * row[i] * row[j]
    step = np.linalg.solve(normal, slope)
    centre, first = middle @ box[:3], box[0] + step[2] * box[1] - step[1] * box[2]
    last = np.cross(first, box[1] - step[2] * box[0] + step[0] * box[2])
    box[0], box[2] = first / np.linalg.norm(first), last / np.linalg.norm(last)
    box[1] = np.cross(box[2], box[0])
    box[3:] += step[3:].reshape(2, 3) + (box[:3] @ centre - middle)
    box[4] = np.maximum(box[3], box[4])
