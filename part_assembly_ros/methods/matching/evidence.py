"""What speaks for and against a join of fragments: sums over the samples that the two groups have near each other."""

from __future__ import annotations

import numpy as np

from ...geometry.jit import kernel
from ...geometry.lean import lean
from .agreement import DESCRIPTOR_SUMS, add_descriptors, add_relief, relief_features
from .fragments import (
    BEND,
    CRACK,
    EDGE,
    MOST_ROWS,
    NORMAL,
    OWN_EDGE,
    ROUGHNESS,
    SKIN,
    Fragments,
    gather,
    relate,
)
from .residuals import (
    Edges,
    Faces,
    Skins,
    Vector,
    add,
    bell,
    correspondence,
    dot,
    edges,
    faces,
    placed,
    rotated,
    skins,
    vector,
)

# Where each kind of sum begins. Most are taken at several tolerances, in spacings; the classifier learns which count.
NEAR, SUNK, DOUBLED, FACING, CONTACT, RELIEF, SEAM, EDGES, SIGNATURES = 0, 3, 9, 12, 17, 27, 33, 42, 53
FACE_SCORES, EDGE_SCORES, TILTS, NORMALS, PLACES, SUMS = 61, 67, 73, 79, 85, 95
PAIRS = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])  # a symmetric matrix from its upper triangle


@lean
def add_place(place: Vector, weight: float, sums: np.ndarray) -> None:
    """Moments, from which the contact's length, width and bulge follow."""
    x, y, z = place
    add(sums, PLACES, weight, (x * x, x * y, x * z, y * y, y * z, z * z, x, y, z, 1.0))


@lean
def add_seam(skin: Skins, weight: float, sums: np.ndarray) -> None:
    """Whether the skin goes on without a step or a kink."""
    if skin.aligned > 0.6:
        flush, level = bell(skin.step, 0.35), bell(1 - skin.aligned, 0.03)
        add(sums, SEAM + 2, weight, (1.0, bell(skin.step, 0.1), flush, bell(skin.step, 1.0)))
        add(sums, SEAM + 6, weight, (bell(1 - skin.aligned, 0.005), level, flush * level))


@lean
def add_edge(edge: Edges, weight: float, side_by_side: float, sums: np.ndarray) -> float:
    """Whether two edges run together, and how nearly they do."""
    apart, facing = np.sqrt(dot(edge.offset, edge.offset)), max(edge.against, 0.0)
    close = facing * bell(apart, 1.2)
    add(sums, EDGES + 1, weight, (1.0, max(-edge.against, 0.0), facing, facing * (apart > 1.5)))
    add(sums, EDGES + 5, weight, (close, facing * bell(apart, 0.5), facing * bell(apart, 2.5)))
    add(sums, EDGES + 8, weight * close, (bell(1 - edge.against, 0.15), bell(1 - edge.against, 0.03), side_by_side))
    return close


@lean
def add_face(samples: np.ndarray, i: int, j: int, face: Faces, sums: np.ndarray) -> float:
    """Whether two faces touch, are both cracks, and have the same relief; and how nearly they touch."""
    gap, own, other = face.gap, 1.0 * samples[i, CRACK], 1.0 * samples[j, CRACK]
    tight, snug, loose, askew = bell(gap, 0.15), bell(gap, 0.4), bell(gap, 1.0), 1 - face.opposed
    add(sums, FACING, 1.0, (1.0, 1.0 * (gap > 0.5), 1.0 * (gap > 1), 1.0 * (gap > 1.8), 1.0 * (gap < -0.5)))
    add(sums, CONTACT, 1.0, (loose, snug, tight, snug * bell(askew, 0.02), loose * bell(askew, 0.1)))
    add(sums, CONTACT + 5, own * other, (loose, snug, tight))
    add(sums, CONTACT + 8, loose, ((1 - own) * (1 - other), abs(own - other)))
    s, t, inland = 1.0 * samples[i, BEND], 1.0 * samples[j, BEND], (1.0 - samples[i, SKIN] * samples[j, SKIN]) ** 2
    add(sums, RELIEF, 100 * loose, ((s + t) ** 2, (s - t) ** 2))
    add(sums, RELIEF + 2, 100 * loose * own * other * inland, ((s + t) ** 2, (s - t) ** 2))
    s, t = 1.0 * samples[i, ROUGHNESS], 1.0 * samples[j, ROUGHNESS]
    add(sums, RELIEF + 4, 10 * loose, (min(s, t), abs(s - t)))
    return loose


@lean
def tally(
    pieces: Fragments, b: int, b_from_a: np.ndarray, pose: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """Add what some samples find at piece b, whose pose in the joined group is `pose`."""
    samples = pieces.samples
    for row in rows:
        i, j, place = correspondence(pieces, row, b, b_from_a)
        if j < 0:
            continue
        face = faces(samples, i, j, b_from_a, place)
        height, squared = face.height, face.aside + face.height**2
        crack, both_skin = 1.0 * samples[i, CRACK], 1.0 * samples[i, SKIN] * samples[j, SKIN]
        rim, at_edge = 1.0 * samples[i, OWN_EDGE], 1.0 * samples[j, EDGE]
        is_keypoint = i > 0 and pieces.keypoint_of[i] == pieces.keypoint_of[i - 1] + 1  # they alone count up
        add(sums, NEAR, 1.0, (1.0, crack, crack * samples[j, CRACK]))
        if squared < 5:
            add(sums, SEAM, 1.0, (1.0 * samples[i, SKIN], both_skin))
            if both_skin > 0.05:
                add_seam(skins(samples, i, j, b_from_a), both_skin, sums)
        sums[EDGES] += rim
        if rim * at_edge > 0.05:
            close = add_edge(edges(samples, i, j, b_from_a), rim * at_edge, both_skin * (face.opposed < -0.8), sums)
            if is_keypoint:
                add_descriptors(
                    pieces, i, j, b_from_a, np.bool_(True), rim * close, sums[SIGNATURES + 4 :], sums[EDGE_SCORES:]
                )
            add_place(placed(pose, place), rim * at_edge * close, sums)
        if face.aside > 2.5:
            continue
        if height < -0.5:
            add(sums, SUNK, 1 - at_edge, (1.0, 1.0 * (height < -1), 1.0 * (height < -1.6), 1.0 * (height < -2.3)))
            add(sums, SUNK + 4, at_edge * (height < -1), (1.0, 1 - crack))
        if face.opposed < -0.7 and squared < 1.2:
            inland = (1 - rim) * (1 - samples[j, OWN_EDGE]) * both_skin
            add(sums, DOUBLED, 1.0, (1.0, crack * samples[j, CRACK], inland))
        if face.opposed > 0.5:
            touch = add_face(samples, i, j, face, sums)
            if is_keypoint:
                add_descriptors(pieces, i, j, b_from_a, np.bool_(False), touch, sums[SIGNATURES:], sums[FACE_SCORES:])
            add_relief(samples, i, j, b_from_a, bell(face.gap, 2.0), sums[TILTS:])
            add_place(placed(pose, place), touch, sums)
            # Products of the two sides' normals, so that noise, which they do not share, adds no spread.
            (u, v, w), (p, q, r) = rotated(pose, face.own_normal), rotated(pose, vector(samples, j, NORMAL))
            products = 2 * u * p, u * q + v * p, u * r + w * p, 2 * v * q, v * r + w * q, 2 * w * r
            add(sums, NORMALS, -touch / 2, products)


@kernel
def examine(
    pieces: Fragments, poses: np.ndarray, movers: np.ndarray, holders: np.ndarray, motion: np.ndarray, sums: np.ndarray
) -> tuple[int, int]:
    """Add up the evidence of two groups, and name the two pieces that touch most; -1 if none do."""
    rows, relative, moved, still = np.empty(MOST_ROWS, np.int32), np.eye(4), np.eye(4), np.eye(4)
    best, most = (-1, -1), 0.0
    for a in movers:
        relate(still, motion, poses[a], moved)
        for b in holders:
            before = sums[SUMS - 1]
            for source, target, origin, to in (a, b, moved, poses[b]), (b, a, poses[b], moved):
                relate(to, still, origin, relative)
                count = gather(pieces, source, target, relative, np.bool_(False), rows)
                if count == 0:
                    break
                tally(pieces, target, relative, to, rows[:count], sums)
            if sums[SUMS - 1] - before > most:
                best, most = (a, b), sums[SUMS - 1] - before
    return best


def contact_centres(sums: np.ndarray) -> np.ndarray:
    return sums[:, PLACES + 6 : -1] / (sums[:, -1:] + 1e-6)


def edge_shares(sums: np.ndarray) -> np.ndarray:
    return 1 - sums[:, CONTACT] / (sums[:, -1] + 1e-6)


def features(sums: np.ndarray, context: np.ndarray) -> np.ndarray:
    """(J, SUMS) sums and (J, C) facts about the two groups, as the classifier's inputs."""
    counts, contact = sums[:, :FACE_SCORES], sums[:, CONTACT, None] + 1e-6
    touch = sums[:, -1:] + 1e-6
    centre = contact_centres(sums)
    places = (sums[:, PLACES : PLACES + 6] / touch)[:, PAIRS] - centre[:, None] * centre[:, :, None]
    normals = (sums[:, NORMALS:PLACES] / contact)[:, PAIRS]
    spreads = np.c_[np.linalg.eigvalsh(normals)[:, :2].clip(0) + 0.003, np.linalg.eigvalsh(places).clip(0) + 0.1]
    relief = sums[:, RELIEF : RELIEF + 4] + 3
    shares = np.c_[
        counts / (touch + 10),
        sums[:, SEAM + 1 : EDGES] / (sums[:, SEAM, None] + 3),
        sums[:, SEAM + 3 : EDGES] / (sums[:, SEAM + 2, None] + 3),
        sums[:, EDGES + 1 : SIGNATURES] / (sums[:, EDGES, None] + 3),
        sums[:, SIGNATURES + 1 : SIGNATURES + 4] / (sums[:, SIGNATURES, None] + 2),
        sums[:, SIGNATURES + 5 : FACE_SCORES] / (sums[:, SIGNATURES + 4, None] + 2),
        relief[:, 1::2] / relief[:, ::2],
    ]
    scores = sums[:, FACE_SCORES:TILTS]
    keypoints = np.repeat(sums[:, [SIGNATURES, SIGNATURES + 4]], DESCRIPTOR_SUMS, axis=1)
    agreement = np.log(scores + 3), np.log(scores / (keypoints + 2) + 0.1), relief_features(sums[:, TILTS:NORMALS])
    columns = np.log(counts + 3), np.log(shares + 0.02), np.log(spreads), context, *agreement
    return np.hstack(columns).astype(np.float32)
