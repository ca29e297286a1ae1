"""Refine all the poses of a group at once, so that a ring of pieces shares its error out and closes."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry.jit import kernel
from ...geometry.rigid import carrying, moved
from .fracture_icp import add_contact
from .fragments import MOST_ROWS, Fragments, gather, relate
from .grouping import Grouping
from .residuals import correspondence, faces

DAMPING = 0.5  # the weight, in samples, that holds each piece where it is
UNTIED = 1e-4  # the information, in samples, about a piece that touches nothing
FEWEST_ON_EDGES = 30.0  # samples: the overlap of fewer is mostly chance, and counts for less


def near_pairs(grouping: Grouping, balls: np.ndarray, both_ways: bool = False) -> np.ndarray:
    """(N, 2) pieces of one group whose (P, 4) balls meet, the smaller piece first."""
    centres = moved(grouping.poses, balls[:, None, :3])
    near = np.linalg.norm(centres - centres[:, 0], axis=2) < balls[:, 3:] + balls[:, 3]
    rank = grouping.sizes.argsort().argsort()
    wanted = rank[:, None] != rank if both_ways else rank[:, None] < rank
    return np.ascontiguousarray(np.argwhere(near & wanted & (grouping.groups[:, None] == grouping.groups)))


def joint_step(
    grouping: Grouping, members: np.ndarray, pairs: np.ndarray, systems: np.ndarray, balls: np.ndarray
) -> None:
    """One Gauss-Newton step, from each pair's upper triangular (6, 7) normal equations about the group's origin."""
    centres = moved(grouping.poses[members], balls[members, None, :3])[:, 0]
    about_origin = np.tile(np.eye(6), (len(members), 1, 1))  # from a rotation about the piece's own centre, and a shift
    about_origin[:, 3:, :3] = np.cross(centres[:, None], np.eye(3)).swapaxes(1, 2)
    slots = np.searchsorted(members, pairs)
    jacobians = np.concatenate([about_origin[slots[:, 0]], -about_origin[slots[:, 1]]], axis=2)
    blocks = jacobians.swapaxes(1, 2) @ information_of(systems) @ jacobians
    unknowns = (6 * slots[:, :, None] + np.arange(6)).reshape(-1, 12)
    gradient = np.bincount(unknowns.ravel(), (systems[:, None, :, 6] @ jacobians).ravel(), 6 * len(members))
    damping = DAMPING * np.repeat(np.c_[balls[members, 3] ** 2 / 3, np.ones(len(members))], 3)
    size = len(damping)
    hessian = np.bincount((size * unknowns[:, :, None] + unknowns[:, None]).ravel(), blocks.ravel(), size**2)
    step = np.linalg.solve(hessian.reshape(size, size) + np.diag(damping), -gradient).reshape(-1, 6)
    rotations = Rotation.from_rotvec(step[:, :3]).as_matrix()
    grouping.poses[members] = carrying(rotations, centres, centres + step[:, 3:]) @ grouping.poses[members]


def information_of(systems: np.ndarray) -> np.ndarray:
    return systems[:, :, :6] + np.triu(systems[:, :, :6], 1).swapaxes(1, 2)


def relative_deviations(pairs: np.ndarray, systems: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """(N, N) how far the pose graph lets each column's piece stray, with the row's held still, at unit noise.

    `pairs` are rows of the pieces' (N, M, 3) landmarks, and the systems and landmarks are in the group's frame.
    """
    count, each, (first, second) = len(marks), np.arange(len(marks)), pairs.T
    levers = np.cross(np.eye(3), marks[:, :, None]).swapaxes(2, 3)
    jacobians = np.concatenate([levers, np.broadcast_to(np.eye(3), levers.shape)], axis=3)
    inertia = np.einsum("nmki,nmkj->nij", jacobians, jacobians) / marks.shape[1]
    graph, information = np.zeros((count, count, 6, 6)), information_of(systems)
    graph[first, second] = graph[second, first] = -information
    graph[each, each] = UNTIED * inertia - graph.sum(1)
    covariance = np.linalg.inv(graph.swapaxes(1, 2).reshape(6 * count, -1)).reshape(count, 6, count, 6).swapaxes(1, 2)
    own = covariance[each, each]
    return np.sqrt(np.einsum("nij,anij->an", inertia, own + own[:, None] - 2 * covariance).clip(0))


@kernel
def pair_systems(pieces: Fragments, poses: np.ndarray, pairs: np.ndarray, scale: float) -> tuple[np.ndarray, float]:
    """(len(pairs), 6, 7) normal equations for moving each first piece on the second, and their edges' mean overlap."""
    systems, rows, b_from_a = np.empty((len(pairs), 6, 7)), np.empty(MOST_ROWS, np.int32), np.empty((3, 4))
    overlap, on_edges, still = 0.0, FEWEST_ON_EDGES, np.eye(4)
    for pair in range(len(pairs)):
        a, b, systems[pair] = pairs[pair, 0], pairs[pair, 1], 0.0
        relate(poses[b], still, poses[a], b_from_a)
        count = gather(pieces, a, b, b_from_a, scale > 1, rows)
        contact = add_contact(pieces, b, b_from_a, poses[b], rows[:count], scale, systems[pair])
        overlap, on_edges = overlap + contact.overlap, on_edges + contact.on_edges
    return systems, overlap / on_edges


@kernel
def cover(pieces: Fragments, poses: np.ndarray, pairs: np.ndarray, free: np.ndarray) -> None:
    """Strike from `free` the keypoints of each pair's first piece that lie against its second."""
    rows, b_from_a, still = np.empty(MOST_ROWS, np.int32), np.empty((3, 4)), np.eye(4)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        relate(poses[b], still, poses[a], b_from_a)
        for row in rows[: gather(pieces, a, b, b_from_a, np.bool_(True), rows)]:
            i, j, place = correspondence(pieces, row, b, b_from_a)
            if j >= 0:
                face = faces(pieces.samples, i, j, b_from_a, place)
                # A keypoint round the corner from a matched face may itself be free.
                if face.aside + face.height**2 < (1.5 if abs(face.opposed) < 0.5 else 3.0):
                    free[pieces.keypoint_of[i]] = False
