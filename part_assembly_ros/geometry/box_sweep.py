"""Whether boxes that move together touch a body. They are halved, as are their moves, until each piece is decided."""

from __future__ import annotations

import numpy as np

from .box import smallest_box
from .contact import Body
from .jit import inlined, kernel
from .neighbours import search, tree_of
from .rigid import move_xyz
from .solid import CONSULTED, Solid, signed_distance

RESOLUTION = 0.001  # metres: a box that passes within about this may count as touching
DEEPEST = 96  # halvings; a metre is down to the resolution in 10, for each of the four dimensions


def loose_points(points: np.ndarray) -> Body:
    """Points that enclose nothing, as a body for `touching`."""
    box = smallest_box(points)
    local, none = np.ascontiguousarray(box.local(points)), np.empty((0, 4))
    facing, dipoles = np.empty((0, 4, 3)), np.empty((6, 0), np.float32)
    return Body(Solid(tree_of(local), local, facing, none, box.size / 2, 0.0, local, False, dipoles), box.pose)


def touching(body: Body, motions: np.ndarray, poses: np.ndarray, centres: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """(G,) whether each set of boxes touches the body on its way through (K, 4, 4) motions, which it takes by chords.

    A set has one of the (G, 4, 4) `poses`, and in that frame (G, B, 3) `centres` and (B, 3) half sides.
    """
    motions = body.inverse @ (motions if len(motions) > 1 else motions[[0, 0]])
    return _touching(body.solid, motions, *(np.ascontiguousarray(array) for array in (poses, centres, halves)))


@kernel
def _touching(
    solid: Solid, motions: np.ndarray, poses: np.ndarray, centres: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    found, ends, cells = np.zeros(len(poses), np.bool_), np.zeros((2, 4, 4)), np.empty((DEEPEST, 8))
    squared, rows = np.empty(CONSULTED), np.empty(CONSULTED, np.int32)
    for g in range(len(poses)):
        for k in range(len(motions) - 2, -1, -1):
            for end in range(2):
                for i in range(3):
                    for j in range(4):
                        ends[end, i, j] = 0.0
                        for m in range(4):
                            ends[end, i, j] += motions[k + end, i, m] * poses[g, m, j]
            for b in range(len(halves)):
                for i in range(3):
                    cells[0, i], cells[0, 4 + i] = centres[g, b, i], halves[b, i]
                cells[0, 3], cells[0, 7] = 0.5, 0.5
                found[g] = found[g] or _cell_touches(solid, ends[0], ends[1], cells, squared, rows)
            if found[g]:
                break
    return found


@inlined
def _cell_touches(
    solid: Solid, start: np.ndarray, end: np.ndarray, cells: np.ndarray, squared: np.ndarray, rows: np.ndarray
) -> bool:
    """`cells` is a stack. Each has a centre in x, y, z and the share of the move, and then its half widths in those."""
    top = 0
    while top >= 0:
        one = move_xyz(start, cells[top, 0], cells[top, 1], cells[top, 2])
        two = move_xyz(end, cells[top, 0], cells[top, 1], cells[top, 2])
        share, apart, travel, radius, swing = cells[top, 3], False, 0.0, 0.0, 0.0
        for i in range(3):
            extent = abs(two[i] - one[i]) * cells[top, 7]
            travel, radius = travel + extent**2, radius + cells[top, 4 + i] ** 2
            for j in range(3):
                extent += max(abs(start[i, j]), abs(end[i, j])) * cells[top, 4 + j]
            apart |= abs(one[i] + share * (two[i] - one[i])) > solid.half[i] + extent
        if not apart:
            x, y, z = (
                one[0] + share * (two[0] - one[0]),
                one[1] + share * (two[1] - one[1]),
                one[2] + share * (two[2] - one[2]),
            )
            swing = np.sqrt(travel)
            radius = np.sqrt(radius) + swing
            if len(solid.bend):
                distance = signed_distance(solid, x, y, z, squared, rows)[0]
            else:
                search(solid.tree, x, y, z, 2 * radius, squared[:1], rows[:1])
                distance = np.sqrt(squared[0])
            if distance < min(cells[top, 4], cells[top, 5], cells[top, 6]) or distance <= radius < RESOLUTION:
                return True
            apart = distance > radius
        if apart:
            top -= 1
            continue
        widest = 3
        for i in range(3):
            if cells[top, 4 + i] > swing:
                widest, swing = i, cells[top, 4 + i]
        cells[top, 4 + widest] /= 2
        for i in range(8):
            cells[top + 1, i] = cells[top, i]
        cells[top, widest] -= cells[top, 4 + widest]
        cells[top + 1, widest] += cells[top, 4 + widest]
        top += 1
    return False
