"""Shift the parts so that they keep the `clearance` wherever there is room for it."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array, eye_array, hstack

from .collision import CollisionModel

CELL = 0.08  # normals this near to each other make one demand
WORTH = 5.0  # shifts of one part that a joint's clearance is worth, for each part of the assembly


def clearance_shifts(model: CollisionModel, clearance: float) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """(N, 3) shifts, and the pairs that cannot have the clearance on every face.

    A linear programme: no gap under the clearance may narrow, the shortfalls are least, and then the shifts. So a
    peg is lifted off the floor of its hole, and keeps the play that it has at its sides.
    """
    size, pairs, normals, gaps, weights = len(model.outlines), [], [], [], []
    for pair in np.argwhere(np.triu(model.touching, 1)).tolist():
        contact = model.contact(*pair)
        order = np.argsort(contact.gaps)
        cells = np.round(contact.normals[order] / CELL + 0.3)
        _, rows, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
        pairs += [pair] * len(rows)
        normals.append(contact.normals[order[rows]])
        gaps.append(contact.gaps[order[rows]] / clearance)
        weights.append(np.sqrt(counts / max(len(contact), 1)))
    if not pairs:
        return np.zeros((size, 3)), []
    ends, normal, wanted = np.array(pairs), np.vstack(normals), 1 - np.concatenate(gaps)
    columns = (3 * ends[:, :, None] + np.arange(3)).ravel()
    entries = np.c_[normal, -normal].ravel(), (np.repeat(np.arange(len(ends)), 6), columns)
    opening = coo_array(entries, shape=(len(ends), 3 * size))
    # A face that is pushed on from the opposite side too gains only what that side loses.
    worth = WORTH * size * np.concatenate(weights) * ~opposed(ends, normal)
    answer = linprog(
        np.r_[np.ones(6 * size), worth],
        A_ub=hstack([-opening, opening, -eye_array(len(ends))]),
        b_ub=-wanted,
        bounds=np.c_[np.zeros(6 * size + len(ends)), np.r_[np.full(6 * size, np.inf), wanted.clip(0)]],
    )
    shifts = np.subtract(*answer.x[: 6 * size].reshape(2, -1))
    short = wanted - opening @ shifts > 0.1
    return clearance * shifts.reshape(-1, 3), sorted({(one, two) for one, two in ends[short].tolist()})


def opposed(ends: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """For each demand, whether the same pair has one in nearly the opposite direction."""
    found = np.zeros(len(ends), bool)
    for rows in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(ends, axis=0).any(1)) + 1):
        found[rows] = (normals[rows] @ normals[rows].T).min(1) < -0.9
    return found
