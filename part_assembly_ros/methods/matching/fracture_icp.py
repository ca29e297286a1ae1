"""ICP for breaks: faces lie against each other, edges run together, and the skin goes on smoothly across them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...geometry.jit import kernel
from ...geometry.lean import lean
from ...geometry.normals import tangents
from ...registration.icp import add_plane, take_step
from .fragments import CRACK, EDGE, MOST_ROWS, OWN_EDGE, SKIN, SKIN_NORMAL, Fragments, gather, relate
from .residuals import Vector, bell, correspondence, dot, edges, faces, mix, placed, rotated, skins, vector

# Robust scales in spacings, one for each step. The samples in reach are gathered anew for each row.
SCHEDULE = np.array([[2.5, 2.0, 1.6], [1.3, 1.0, 0.8], [0.7, 0.6, 0.5], [0.5, 0.45, 0.4]])
COARSE_ROWS = 3  # these use the keypoints alone
ENOUGH_KEYPOINTS = 150  # in reach: with more, the other samples add nothing to a join's pose
FEWEST_TOUCHING = 4.0  # keypoints
MOST_SUNK = 0.3  # keypoints inside the other group, for each that touches it
SUNK = 1.5  # spacings
# Against a face's. The skin is smooth, so its course is known best; where it ends is known only to half a spacing.
SKIN_WEIGHT, EDGE_WEIGHT = 3.0, 0.3
ROTATION_DAMPING, SHIFT_DAMPING = 3.0, 0.05  # against sliding along what the contact does not constrain


class Contact(NamedTuple):
    """Weighted counts of samples."""

    touching: float
    sunk: float
    on_edges: float
    overlap: float  # the sum of how far those on edges reach over the other's


@lean
def pull(system: np.ndarray, frame: np.ndarray, place: Vector, normal: Vector, residual: float, weight: float) -> None:
    (x, y, z), (u, v, w) = placed(frame, place), rotated(frame, normal)
    add_plane(system, x, y, z, u, v, w, residual, weight)


@lean
def add_contact(
    pieces: Fragments,
    b: int,
    b_from_a: np.ndarray,
    pivot_from_b: np.ndarray,
    rows: np.ndarray,
    scale: float,
    system: np.ndarray,
) -> Contact:
    """Add the pull of piece b on some samples of piece a to the normal equations."""
    samples = pieces.samples
    touching = sunk = on_edges = overlap = 0.0
    for row in rows:
        i, j, place = correspondence(pieces, row, b, b_from_a)
        if j < 0:
            continue
        face = faces(samples, i, j, b_from_a, place)
        if face.aside < 3:
            sunk += face.height < -SUNK and samples[j, EDGE] < 0.3  # under an edge, there may be no inside at all
            if face.opposed > 0.5:
                weight = bell(face.gap, scale if face.gap > 0 else 1.5 * scale)  # a gap may be wear; an overlap cannot
                touching += weight
                weight *= (2 * face.opposed - 1) ** 2 * (0.3 + samples[i, CRACK] * samples[j, CRACK])
                pull(system, pivot_from_b, place, face.normal, face.gap, weight)
        weight = 1.0 * samples[i, SKIN] * samples[j, SKIN]
        if weight > 0.1:
            skin = skins(samples, i, j, b_from_a)
            if skin.aligned > 0.8:
                weight *= SKIN_WEIGHT * (5 * skin.aligned - 4) * bell(skin.step, scale / 2)
                pull(system, pivot_from_b, skin.middle, skin.normal, skin.step, weight)
        weight = 1.0 * samples[i, OWN_EDGE] * samples[j, EDGE]
        if weight > 0.1:
            edge = edges(samples, i, j, b_from_a)
            if edge.against > 0.2:
                weight *= edge.against * bell(np.sqrt(dot(edge.offset, edge.offset)), 0.6 + 1.3 * scale)
                (u, v, w), (p, q, r) = edge.direction, vector(samples, j, SKIN_NORMAL)
                overlap += weight * dot(edge.offset, (v * r - w * q, w * p - u * r, u * q - v * p))
                on_edges += weight
                axes = tangents(u, v, w)
                for across in axes[:3], axes[3:]:
                    pull(system, pivot_from_b, edge.place, across, dot(edge.offset, across), EDGE_WEIGHT * weight)
    return Contact(touching + 2 * on_edges, sunk, on_edges, overlap)


@kernel
def fracture_icp(
    pieces: Fragments, poses: np.ndarray, movers: np.ndarray, holders: np.ndarray, motion: np.ndarray
) -> bool:
    """Refine `motion`, which carries one group's frame into another's. False where the two plainly do not fit."""
    rows, spans = np.empty(MOST_ROWS, np.int32), np.empty((len(movers) * len(holders), 4), np.int64)
    system, b_from_a, pivot_from_b = np.empty((6, 7)), np.empty((3, 4)), np.empty((3, 4))
    used = 0
    for stage in range(len(SCHEDULE)):
        keypoints_only, used, pairs, pivot = stage < COARSE_ROWS or used > ENOUGH_KEYPOINTS, 0, 0, (0.0, 0.0, 0.0)
        for a in movers:
            for b in holders:
                relate(poses[b], motion, poses[a], b_from_a)
                count = gather(pieces, a, b, b_from_a, keypoints_only, rows[used:])
                for i in rows[used : used + count]:
                    pivot = mix(1.0, pivot, 1.0, placed(poses[b], placed(b_from_a, vector(pieces.samples, i, 0))))
                spans[pairs, 0], spans[pairs, 1], spans[pairs, 2], spans[pairs, 3] = a, b, used, used + count
                used, pairs = used + count, pairs + (count > 0)
        if used < FEWEST_TOUCHING:
            return False
        pivot = mix(1 / used, pivot, 0.0, pivot)
        touching = sunk = 0.0
        for scale in SCHEDULE[stage]:
            system[:], touching, sunk = 0, 0.0, 0.0
            for pair in range(pairs):
                a, b, near = spans[pair, 0], spans[pair, 1], rows[spans[pair, 2] : spans[pair, 3]]
                relate(poses[b], motion, poses[a], b_from_a)
                for axis in range(3):
                    for k in range(4):
                        pivot_from_b[axis, k] = poses[b, axis, k] - (k == 3) * pivot[axis]
                contact = add_contact(pieces, b, b_from_a, pivot_from_b, near, scale, system)
                touching, sunk = touching + contact.touching, sunk + contact.sunk
            take_step(system, motion, pivot[0], pivot[1], pivot[2], ROTATION_DAMPING, SHIFT_DAMPING)
        if touching < FEWEST_TOUCHING or sunk > MOST_SUNK * touching * (1 if stage else 2):
            return False
    return True
