"""Each pair of matched keypoints implies a pose. Find the poses on which many pairs agree."""

from __future__ import annotations

import numpy as np

from ...geometry.jit import inlined, kernel
from ...geometry.rigid import move_xyz, rotate_xyz
from ...registration.icp import add_plane, take_step
from .residuals import bell

SLACK = 3.0  # spacings by which a right pair may miss: the keypoints of two pieces do not coincide
DRIFTS = (0.3, 0.15, 0.07, 0.0)  # further slack for each spacing from the seed, in the steps that refine its pose
LEAST_TRACE = 1 + 2 * np.cos(np.radians(40))  # of the rotation between two poses that agree
SEEDS_A_POSE = 12  # votes that are tried; a limit keeps the work linear in their number


@inlined
def _agreement(votes: np.ndarray, pose: np.ndarray, seed: int, i: int, drift: float) -> float:
    trace = 0.0
    for k in range(9):
        trace += pose[k // 3, k % 3] * votes[i, 7 + k]
    if trace < LEAST_TRACE:
        return 0.0
    x, y, z = move_xyz(pose, votes[i, 0], votes[i, 1], votes[i, 2])
    away = (
        (votes[i, 0] - votes[seed, 0]) ** 2 + (votes[i, 1] - votes[seed, 1]) ** 2 + (votes[i, 2] - votes[seed, 2]) ** 2
    )
    miss = np.sqrt((x - votes[i, 3]) ** 2 + (y - votes[i, 4]) ** 2 + (z - votes[i, 5]) ** 2)
    return bell(miss, SLACK + drift * np.sqrt(away))


@inlined
def _pose_of(votes: np.ndarray, i: int, pose: np.ndarray) -> None:
    for k in range(9):
        pose[k // 3, k % 3] = votes[i, 7 + k]
    for axis, value in enumerate(rotate_xyz(pose, votes[i, 0], votes[i, 1], votes[i, 2])):
        pose[axis, 3] = votes[i, 3 + axis] - value


@kernel
def vote_for_poses(votes: np.ndarray, poses: np.ndarray, support: np.ndarray, seeds: np.ndarray) -> None:
    """Fill the best (K, 4, 4) poses, their support, and the vote that each grew from.

    A row of `votes` holds a point, where it should go, a weight and a rotation. The heaviest come first.
    """
    promise, left, system = (
        np.zeros(min(len(votes), SEEDS_A_POSE * (len(poses) + 3))),
        np.ones(len(votes)),
        np.empty((6, 7)),
    )
    for seed in range(len(promise)):
        _pose_of(votes, seed, poses[0])
        for i in range(len(votes)):
            promise[seed] += votes[i, 6] * _agreement(votes, poses[0], seed, i, DRIFTS[0])
    for k in range(len(poses)):
        seed, pose = 0, poses[k]
        for i in range(len(promise)):
            seed = i if promise[i] * left[i] > promise[seed] * left[seed] else seed
        if left[seed] == 0:
            return
        _pose_of(votes, seed, pose)
        cx, cy, cz = votes[seed, 3], votes[seed, 4], votes[seed, 5]
        for drift in DRIFTS:
            system[:], support[k] = 0, 0
            for i in range(len(votes)):
                agreement = left[i] * _agreement(votes, pose, seed, i, drift)
                if agreement > 0.03:
                    weight = votes[i, 6] * agreement
                    x, y, z = move_xyz(pose, votes[i, 0], votes[i, 1], votes[i, 2])
                    for axis, miss in enumerate((x - votes[i, 3], y - votes[i, 4], z - votes[i, 5])):
                        u, v, w = 1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)
                        add_plane(system, x - cx, y - cy, z - cz, u, v, w, miss, weight)
                    support[k] += weight
                if drift == 0 and agreement > 0.2:
                    left[i] = 0
            take_step(system, pose, cx, cy, cz, 15 * support[k] + 1, 0.01)
        seeds[k], left[seed] = seed, 0
