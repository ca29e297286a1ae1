"""What speaks for and against a join of fragments: sums over the samples that the two groups have near each other."""

from __future__ import annotations

import numpy as np

from ...geometry.jit import kernel
from ...geometry.lean import lean
from ...geometry.rigid import move_xyz, turn_xyz
from .fragments import (
    BEND,
    CRACK,
    EDGE,
    NORMAL,
    OWN_EDGE,
    ROUGHNESS,
    SKIN,
    Fragments,
    bell,
    gather,
    relate,
    sample_near,
    vector,
)
from .settle import edges, seam

# Where each kind of sum begins.
NEAR, SUNK, DOUBLED, FACING, CONTACT, RELIEF, SEAM, EDGES, KINSHIP = 0, 3, 9, 12, 17, 27, 33, 42, 53
NORMALS, PLACES, SUMS = 61, 67, 77
PAIRS = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # a symmetric matrix from its upper triangle


@lean
def add(sums: np.ndarray, start: int, weight: float, values: tuple[float, ...]) -> None:
    for k in range(len(values)):
        sums[start + k] += weight * values[k]


@lean
def add_kinship(pieces: Fragments, i: int, j: int, weight: float, start: int, sums: np.ndarray) -> None:
    """How alike the signatures are, where sample i is a key: keys alone are numbered in their samples' order."""
    if i > 0 and pieces.key_of[i] == pieces.key_of[i - 1] + 1:
        alike, mine, theirs = np.float32(0), pieces.signatures[pieces.key_of[i]], pieces.signatures[pieces.key_of[j]]
        for k in range(0, len(mine), 2):
            alike += mine[k] * theirs[k] - mine[k + 1] * theirs[k + 1]
        add(sums, start, weight, (1.0, max(0.0, alike - 0.3), 3 * max(0.0, alike - 0.6), 8 * max(0.0, alike - 0.8)))


@lean
def add_place(pose: np.ndarray, x: float, y: float, z: float, weight: float, sums: np.ndarray) -> None:
    x, y, z = move_xyz(pose, x, y, z)
    add(sums, PLACES, weight, (x * x, x * y, x * z, y * y, y * z, z * z, x, y, z, 1.0))


@lean
def tally(
    pieces: Fragments, b: int, b_from_a: np.ndarray, pose: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """Add what some samples find at piece b, whose pose in the joined group is `pose`."""
    samples = pieces.samples
    for i in rows:
        x, y, z = move_xyz(b_from_a, samples[i, 0], samples[i, 1], samples[i, 2])
        j = sample_near(pieces, b, x, y, z)
        dx, dy, dz = x - samples[j, 0], y - samples[j, 1], z - samples[j, 2]
        u, v, w = turn_xyz(b_from_a, samples[i, NORMAL], samples[i, NORMAL + 1], samples[i, NORMAL + 2])
        p, q, r = vector(samples, j, NORMAL)
        opposed, height, squared = -(u * p + v * q + w * r), dx * p + dy * q + dz * r, dx * dx + dy * dy + dz * dz
        own, other = np.float64(samples[i, CRACK]), np.float64(samples[j, CRACK])
        add(sums, NEAR, 1.0, (1.0, own, own * other))
        skins = np.float64(samples[i, SKIN] * samples[j, SKIN])
        if squared < 5:
            sums[SEAM] += samples[i, SKIN]
            sums[SEAM + 1] += skins
        if squared < 5 and skins > 0.05:
            cosine, step = seam(samples, i, j, b_from_a)[:2]
            if cosine > 0.6:
                flush, level = bell(step, 0.35), bell(1 - cosine, 0.03)
                straight = bell(1 - cosine, 0.005)
                add(
                    sums,
                    SEAM + 2,
                    skins,
                    (1.0, bell(step, 0.1), flush, bell(step, 1.0), straight, level, flush * level),
                )
        rim, at_edge = np.float64(samples[i, OWN_EDGE]), np.float64(samples[j, EDGE])
        sums[EDGES] += rim
        if rim * at_edge > 0.05:
            against, _, _, _, ex, ey, ez = edges(samples, i, j, b_from_a)[:7]
            apart, mating = np.sqrt(ex * ex + ey * ey + ez * ez), max(against, 0.0)
            close, parallel = mating * bell(apart, 1.2), bell(1 - against, 0.15)
            add(sums, EDGES + 1, rim * at_edge, (1.0, max(-against, 0.0), mating, mating * (apart > 1.5)))
            add(sums, EDGES + 5, rim * at_edge, (close, mating * bell(apart, 0.5), mating * bell(apart, 2.5)))
            add(sums, EDGES + 8, rim * at_edge * close, (parallel, bell(1 - against, 0.03), skins * (opposed < -0.8)))
            add_kinship(pieces, i, j, rim * close, KINSHIP + 4, sums)
            add_place(pose, x, y, z, rim * at_edge * close, sums)
        if squared - height * height > 2.5:
            continue
        if height < -0.5:
            add(sums, SUNK, 1 - at_edge, (1.0, 1.0 * (height < -1), 1.0 * (height < -1.6), 1.0 * (height < -2.3)))
            add(sums, SUNK + 4, at_edge, (1.0 * (height < -1), (height < -1) * (1 - own)))
        if opposed < -0.7 and squared < 1.2:
            add(sums, DOUBLED, 1.0, (1.0, own * other, (1 - rim) * (1 - samples[j, OWN_EDGE]) * skins))
        if opposed < 0.5:
            continue
        gap = (height - dx * u - dy * v - dz * w) / 2
        add(sums, FACING, 1.0, (1.0, 1.0 * (gap > 0.5), 1.0 * (gap > 1), 1.0 * (gap > 1.8), 1.0 * (gap < -0.5)))
        tight, snug, loose, cracks = bell(gap, 0.15), bell(gap, 0.4), bell(gap, 1.0), own * other
        add(sums, CONTACT, 1.0, (loose, snug, tight, snug * bell(1 - opposed, 0.02), loose * bell(1 - opposed, 0.1)))
        add(sums, CONTACT + 5, 1.0, (loose * cracks, snug * cracks, tight * cracks))
        add(sums, CONTACT + 8, loose, ((1 - own) * (1 - other), abs(own - other)))
        s, t = np.float64(samples[i, BEND]), np.float64(samples[j, BEND])
        add(sums, RELIEF, 100 * loose, ((s + t) ** 2, (s - t) ** 2))
        add(sums, RELIEF + 2, 100 * loose * cracks * (1 - skins) ** 2, ((s + t) ** 2, (s - t) ** 2))
        s, t = np.float64(samples[i, ROUGHNESS]), np.float64(samples[j, ROUGHNESS])
        add(sums, RELIEF + 4, 10 * loose, (min(s, t), abs(s - t)))
        add_kinship(pieces, i, j, loose, KINSHIP, sums)
        u, v, w = turn_xyz(pose, u, v, w)
        p, q, r = turn_xyz(pose, p, q, r)
        # Products of the two sides' normals, so that noise, which they do not share, adds no spread.
        add(sums, NORMALS, -loose / 2, (2 * u * p, u * q + v * p, u * r + w * p, 2 * v * q, v * r + w * q, 2 * w * r))
        add_place(pose, x, y, z, loose, sums)


@kernel
def examine(
    pieces: Fragments, poses: np.ndarray, movers: np.ndarray, holders: np.ndarray, motion: np.ndarray, sums: np.ndarray
) -> tuple[int, int]:
    """Add up the evidence of two groups, and name the two pieces that touch most; -1 if none do."""
    rows, relative, moved, still = np.empty(20_000, np.int32), np.eye(4), np.eye(4), np.eye(4)
    best, most = (-1, -1), 0.0
    for a in movers:
        relate(still, motion, poses[a], moved)
        for b in holders:
            before = sums[SUMS - 1]
            for source, target, origin, to in (a, b, moved, poses[b]), (b, a, poses[b], moved):
                relate(to, still, origin, relative)
                count = gather(pieces, source, target, relative, len(movers) == 0, rows)
                if count == 0:
                    break
                tally(pieces, target, relative, to, rows[:count], sums)
            if sums[SUMS - 1] - before > most:
                best, most = (a, b), sums[SUMS - 1] - before
    return best


def features(sums: np.ndarray, context: np.ndarray) -> np.ndarray:
    """(J, SUMS) sums and (J, C) facts about the two groups, as the judge's inputs."""
    counts, contact = sums[:, :NORMALS], sums[:, CONTACT, None] + 1e-6
    touch = sums[:, -1:] + 1e-6
    centre = sums[:, PLACES + 6 : -1] / touch
    places = (sums[:, PLACES : PLACES + 6] / touch)[:, PAIRS] - centre[:, None] * centre[:, :, None]
    normals = (sums[:, NORMALS:PLACES] / contact)[:, PAIRS]
    spreads = np.c_[np.linalg.eigvalsh(normals)[:, :2].clip(0) + 0.003, np.linalg.eigvalsh(places).clip(0) + 0.1]
    relief = sums[:, RELIEF : RELIEF + 4] + 3
    shares = np.c_[
        counts / (touch + 10),
        sums[:, SEAM + 1 : EDGES] / (sums[:, SEAM, None] + 3),
        sums[:, SEAM + 3 : EDGES] / (sums[:, SEAM + 2, None] + 3),
        sums[:, EDGES + 1 : KINSHIP] / (sums[:, EDGES, None] + 3),
        sums[:, KINSHIP + 1 : KINSHIP + 4] / (sums[:, KINSHIP, None] + 2),
        sums[:, KINSHIP + 5 : NORMALS] / (sums[:, KINSHIP + 4, None] + 2),
        relief[:, 1::2] / relief[:, ::2],
    ]
    return np.c_[np.log(counts + 3), np.log(shares + 0.02), np.log(spreads), context].astype(np.float32)
