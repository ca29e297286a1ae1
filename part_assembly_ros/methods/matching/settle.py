"""ICP for cracks: faces lie against each other, edges run together, and the skin goes on smoothly across them."""

from __future__ import annotations

import numpy as np

from ...geometry.icp import add_plane, take_step
from ...geometry.jit import kernel
from ...geometry.lean import lean
from ...geometry.normals import tangents
from ...geometry.rigid import move_xyz, turn_xyz
from .fragments import (
    CRACK,
    EDGE,
    EDGE_POINT,
    EDGE_TANGENT,
    NORMAL,
    OWN_EDGE,
    SKIN,
    SKIN_NORMAL,
    SKIN_POINT,
    Fragments,
    bell,
    gather,
    relate,
    sample_near,
    vector,
)

# Robust scales in spacings, one for each step. The samples in reach are gathered anew for each row.
SCHEDULE = np.array([[2.5, 2.0, 1.6], [1.3, 1.0, 0.8], [0.7, 0.6, 0.5], [0.5, 0.45, 0.4]])
COARSE_ROWS = 3  # these use the keys alone
ENOUGH_KEYS = 150  # in reach: with more, the other samples add nothing to a join's pose
FEWEST_TOUCHING = 4.0  # keys
MOST_SUNK = 0.3  # keys inside the other group, for each that touches it
SEAM_WEIGHT, EDGE_WEIGHT = 1.0, 0.7  # against a face's
TURN_DAMPING, SHIFT_DAMPING = 3.0, 0.05  # against sliding along what the contact does not constrain


@lean
def add_contact(
    pieces: Fragments,
    b: int,
    b_from_a: np.ndarray,
    pivot_from_b: np.ndarray,
    rows: np.ndarray,
    scale: float,
    system: np.ndarray,
) -> tuple[float, float]:
    """Add the pull of piece b on some samples to the normal equations; count those that touch it and are sunk in it."""
    samples, touching, sunk = pieces.samples, 0.0, 0.0
    for i in rows:
        x, y, z = move_xyz(b_from_a, samples[i, 0], samples[i, 1], samples[i, 2])
        j = sample_near(pieces, b, x, y, z)
        if j < 0:
            continue
        dx, dy, dz = x - samples[j, 0], y - samples[j, 1], z - samples[j, 2]
        u, v, w = turn_xyz(b_from_a, samples[i, NORMAL], samples[i, NORMAL + 1], samples[i, NORMAL + 2])
        p, q, r = vector(samples, j, NORMAL)
        opposed, height, squared = -(u * p + v * q + w * r), dx * p + dy * q + dz * r, dx * dx + dy * dy + dz * dz
        if squared - height * height < 3:
            sunk += height < -1.5 and samples[j, EDGE] < 0.3  # under an edge, there may be no inside at all
            if opposed > 0.5:
                # Along the mean of the two normals, curvature cancels to second order.
                u, v, w = (p - u) / 2, (q - v) / 2, (r - w) / 2
                residual = dx * u + dy * v + dz * w
                weight = bell(residual, scale if residual > 0 else 1.5 * scale)  # a gap may be wear; an overlap cannot
                touching += weight
                weight *= (2 * opposed - 1) ** 2 * (0.3 + samples[i, CRACK] * samples[j, CRACK])
                x, y, z = move_xyz(pivot_from_b, x, y, z)
                u, v, w = turn_xyz(pivot_from_b, u, v, w)
                add_plane(system, x, y, z, u, v, w, residual, weight)
        weight = SEAM_WEIGHT * samples[i, SKIN] * samples[j, SKIN]
        if weight > 0.1:
            aligned, residual, x, y, z, u, v, w = seam(samples, i, j, b_from_a)
            if aligned > 0.8:
                x, y, z = move_xyz(pivot_from_b, x, y, z)
                u, v, w = turn_xyz(pivot_from_b, u, v, w)
                add_plane(system, x, y, z, u, v, w, residual, weight * (5 * aligned - 4) * bell(residual, scale))
        weight = samples[i, OWN_EDGE] * samples[j, EDGE]
        if weight > 0.1:
            against, x, y, z, dx, dy, dz, u, v, w = edges(samples, i, j, b_from_a)
            if against > 0.2:
                weight *= against * bell(np.sqrt(dx * dx + dy * dy + dz * dz), 0.6 + 1.3 * scale)
                touching += 2 * weight
                x, y, z = move_xyz(pivot_from_b, x, y, z)
                dx, dy, dz = turn_xyz(pivot_from_b, dx, dy, dz)
                u, v, w = turn_xyz(pivot_from_b, u, v, w)
                axes = tangents(u, v, w)
                for p, q, r in axes[:3], axes[3:]:
                    add_plane(system, x, y, z, p, q, r, dx * p + dy * q + dz * r, EDGE_WEIGHT * weight)
    return touching, sunk


@lean
def edges(samples: np.ndarray, i: int, j: int, b_from_a: np.ndarray) -> tuple[float, ...]:
    """Of the edges beside two samples: how far they run against each other, as mates do; then in b's frame
    the first's place, its offset across from the second, and their direction."""
    x, y, z = move_xyz(b_from_a, samples[i, EDGE_POINT], samples[i, EDGE_POINT + 1], samples[i, EDGE_POINT + 2])
    u, v, w = turn_xyz(b_from_a, samples[i, EDGE_TANGENT], samples[i, EDGE_TANGENT + 1], samples[i, EDGE_TANGENT + 2])
    a, b, c = vector(samples, j, EDGE_POINT)
    p, q, r = vector(samples, j, EDGE_TANGENT)
    against = -(u * p + v * q + w * r)
    length = np.sqrt(abs(2 + 2 * against)) + 1e-9
    u, v, w = (u - p) / length, (v - q) / length, (w - r) / length
    along = (x - a) * u + (y - b) * v + (z - c) * w
    along = min(max(along, -2.0), 2.0)  # farther along, it is past the other's end
    return against, x, y, z, x - a - along * u, y - b - along * v, z - c - along * w, u, v, w


@lean
def seam(samples: np.ndarray, i: int, j: int, b_from_a: np.ndarray) -> tuple[float, ...]:
    """Between the skins beside two samples: the cosine, the step, and the middle's place and normal in b's frame."""
    x, y, z = move_xyz(b_from_a, samples[i, SKIN_POINT], samples[i, SKIN_POINT + 1], samples[i, SKIN_POINT + 2])
    u, v, w = turn_xyz(b_from_a, samples[i, SKIN_NORMAL], samples[i, SKIN_NORMAL + 1], samples[i, SKIN_NORMAL + 2])
    a, b, c = vector(samples, j, SKIN_POINT)
    p, q, r = vector(samples, j, SKIN_NORMAL)
    cosine, u, v, w = u * p + v * q + w * r, (u + p) / 2, (v + q) / 2, (w + r) / 2
    return cosine, (x - a) * u + (y - b) * v + (z - c) * w, (x + a) / 2, (y + b) / 2, (z + c) / 2, u, v, w


@kernel
def settle(pieces: Fragments, poses: np.ndarray, movers: np.ndarray, holders: np.ndarray, motion: np.ndarray) -> bool:
    """Refine `motion`, which carries one group's frame into another's. False where the two plainly do not fit."""
    rows, spans = np.empty(20_000, np.int32), np.empty((len(movers) * len(holders), 4), np.int64)
    system, b_from_a, pivot_from_b, pivot = np.empty((6, 7)), np.eye(4), np.eye(4), np.empty(3)
    used = 0
    for stage in range(len(SCHEDULE)):
        keys_only, used, pairs = stage < COARSE_ROWS or used > ENOUGH_KEYS, 0, 0
        pivot[:] = 0
        for a in movers:
            for b in holders:
                relate(poses[b], motion, poses[a], b_from_a)
                count = gather(pieces, a, b, b_from_a, keys_only, rows[used:])
                for i in rows[used : used + count]:
                    x, y, z = move_xyz(b_from_a, pieces.samples[i, 0], pieces.samples[i, 1], pieces.samples[i, 2])
                    for axis, value in enumerate(move_xyz(poses[b], x, y, z)):
                        pivot[axis] += value
                spans[pairs, 0], spans[pairs, 1], spans[pairs, 2], spans[pairs, 3] = a, b, used, used + count
                used, pairs = used + count, pairs + (count > 0)
        if used < FEWEST_TOUCHING:
            return False
        touching = sunk = 0.0
        for scale in SCHEDULE[stage]:
            system[:], touching, sunk = 0, 0.0, 0.0
            for pair in range(pairs):
                a, b = spans[pair, 0], spans[pair, 1]
                relate(poses[b], motion, poses[a], b_from_a)
                for axis in range(3):
                    for k in range(4):
                        pivot_from_b[axis, k] = poses[b, axis, k] - (k == 3) * pivot[axis] / used
                near = rows[spans[pair, 2] : spans[pair, 3]]
                more, deeper = add_contact(pieces, b, b_from_a, pivot_from_b, near, scale, system)
                touching, sunk = touching + more, sunk + deeper
            take_step(system, motion, pivot[0] / used, pivot[1] / used, pivot[2] / used, TURN_DAMPING, SHIFT_DAMPING)
        if touching < FEWEST_TOUCHING or sunk > MOST_SUNK * touching * (1 if stage else 2):
            return False
    return True


@kernel
def pair_systems(pieces: Fragments, poses: np.ndarray, pairs: np.ndarray, scale: float) -> np.ndarray:
    """(len(pairs), 6, 7) normal equations about the group's origin, each for moving the first piece on the second."""
    systems, rows, b_from_a, still = np.zeros((len(pairs), 6, 7)), np.empty(20_000, np.int32), np.eye(4), np.eye(4)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        relate(poses[b], still, poses[a], b_from_a)
        count = gather(pieces, a, b, b_from_a, scale > 1, rows)
        add_contact(pieces, b, b_from_a, poses[b], rows[:count], scale, systems[pair])
    return systems


@kernel
def cover(pieces: Fragments, poses: np.ndarray, pairs: np.ndarray, free: np.ndarray) -> None:
    """Strike from `free` the keys of each pair's first piece that lie against its second."""
    rows, b_from_a, still, samples = np.empty(20_000, np.int32), np.eye(4), np.eye(4), pieces.samples
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        relate(poses[b], still, poses[a], b_from_a)
        for i in rows[: gather(pieces, a, b, b_from_a, len(pairs) > 0, rows)]:
            x, y, z = move_xyz(b_from_a, samples[i, 0], samples[i, 1], samples[i, 2])
            j = sample_near(pieces, b, x, y, z)
            u, v, w = turn_xyz(b_from_a, samples[i, NORMAL], samples[i, NORMAL + 1], samples[i, NORMAL + 2])
            p, q, r = vector(samples, j, NORMAL)
            squared = (x - samples[j, 0]) ** 2 + (y - samples[j, 1]) ** 2 + (z - samples[j, 2]) ** 2
            if squared < (1.5 if abs(u * p + v * q + w * r) < 0.5 else 3.0):
                free[pieces.key_of[i]] = False
