"""Cracks as the walls of warped Voronoi cells, and points on the pieces' surfaces.

No mesh is made. Random lines cross any surface at a rate proportional to its area (Crofton's formula), so the
places where the owner of space changes along such lines are a uniform sample of every piece.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...geometry.jit import inlined
from ...geometry.lean import lean
from ...geometry.rigid import rotate_xyz
from .shapes import random_axes

LATTICE = 16  # cells along a side of the periodic table of noise; a power of two
STEP = 0.02  # along a line; a sliver thinner than this may be missed
BISECTIONS = 8
NUDGE = 0.002  # for the normals' finite differences
OCTAVES = np.array([0.7, 0.33, 0.16, 0.08, 0.045])  # the sizes of a crack's facets, in an object 2 wide
# A surface point's row holds its place; its piece and the one across the nearest crack; its distances from the skin
# and from that crack; its normal, of no set length; and the gradient of its distance from the crack.
PIECE, OTHER, DEPTH, MARGIN, NORMAL, SLOPE, COLUMNS = 3, 4, 5, 6, 7, 10, 13


class Cracked(NamedTuple):
    """A solid in the cube from -1 to 1, and how it breaks."""

    distance: np.ndarray  # (C, C, C) to the skin, negative inside
    seeds: np.ndarray  # (P, 4) each cell's centre and handicap: the cells of a power diagram
    noise: np.ndarray  # (LATTICE, LATTICE, LATTICE, 3)
    lattices: np.ndarray  # (O, 3, 3) from space to each octave's lattice
    amplitudes: np.ndarray  # (O,) of each octave's warp
    texture: float  # the height of the skin's own relief
    bevel: float  # how much has crumbled from the edges where a crack meets the skin
    erosion: float  # the deepest pits worn into the cracks' faces
    loss: float  # the depth of the wide hollows where crumbs have fallen out between two faces
    rounding: float  # how far from each of a piece's edges it has been worn round


def uncracked(distance: np.ndarray, rng: np.random.Generator) -> Cracked:
    """The solid in one piece, with noise ready for a texture and for cracks."""
    noise = rng.normal(size=(LATTICE, LATTICE, LATTICE, 3))
    lattices = np.array([random_axes(rng) / size for size in OCTAVES])
    return Cracked(distance, np.zeros((1, 4)), noise, lattices, np.zeros(len(OCTAVES)), 0.0, 0.0, 0.0, 0.0, 0.0)


@inlined
def _noise(solid: Cracked, octave: int, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Linear within each tetrahedron of the lattice, which gives the facets of a brittle break."""
    x, y, z = rotate_xyz(solid.lattices[octave], x, y, z)
    i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    x, y, z = x - i, y - j, z - k
    u = v = w = 0.0
    above = 1.0
    for _ in range(4):
        level, corner = max(x, y, z, 0.0), solid.noise[i % LATTICE, j % LATTICE, k % LATTICE]
        u, v, w = u + (above - level) * corner[0], v + (above - level) * corner[1], w + (above - level) * corner[2]
        above = level
        if x == level:
            i, x = i + 1, -1.0
        elif y == level:
            j, y = j + 1, -1.0
        else:
            k, z = k + 1, -1.0
    return u, v, w


@inlined
def _depth(distance: np.ndarray, x: float, y: float, z: float) -> float:
    if max(abs(x), abs(y), abs(z)) >= 0.999:
        return -1.0
    half = (len(distance) - 1) / 2
    x, y, z = (x + 1) * half, (y + 1) * half, (z + 1) * half
    i, j, k, depth = int(x), int(y), int(z), 0.0
    for corner in range(8):
        a, b, c = i + (corner & 1), j + (corner >> 1 & 1), k + (corner >> 2)
        depth -= (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c)) * distance[a, b, c]
    return depth


@inlined
def _to_wall(seeds: np.ndarray, own: int, other: int, lead: float) -> float:
    """The distance to the wall between two cells, from the difference between their powers."""
    apart = 1e-12
    for axis in range(3):
        apart += (seeds[own, axis] - seeds[other, axis]) ** 2
    return min(1.0, lead / (2 * np.sqrt(apart)))


@inlined
def _smooth_min(a: float, b: float, reach: float) -> float:
    return min(a, b) - max(reach - abs(a - b), 0.0) ** 2 / (4 * reach)


@lean
def _owner(solid: Cracked, x: float, y: float, z: float) -> tuple[int, int, float, float, float]:
    """A point's piece, or -1, and the next piece; its distances from the skin, the crack and its piece's surface."""
    depth = _depth(solid.distance, x, y, z)
    if depth < -3 * solid.texture - 3 * NUDGE:
        return -1, -1, depth, 1.0, depth
    u, v, w, wear, hollow = x, y, z, 0.0, 0.0
    for octave, amplitude in enumerate(solid.amplitudes):
        a, b, c = _noise(solid, octave, x, y, z)
        u, v, w = u + amplitude * a, v + amplitude * b, w + amplitude * c
        if octave == 1:
            hollow = max(0.0, c - 0.15)
        if octave == 2:
            depth, wear = depth + solid.texture * a, max(0.0, b)
    seeds, first, second, third, least, next_least, third_least = solid.seeds, 0, 0, 0, np.inf, np.inf, np.inf
    for i in range(len(seeds)):
        power = (u - seeds[i, 0]) ** 2 + (v - seeds[i, 1]) ** 2 + (w - seeds[i, 2]) ** 2 + seeds[i, 3]
        if power < least:
            first, second, third, least, next_least, third_least = i, first, second, power, least, next_least
        elif power < next_least:
            second, third, next_least, third_least = i, second, power, next_least
        elif power < third_least:
            third, third_least = i, power
    margin = _to_wall(seeds, first, second, next_least - least)
    inside = min(
        depth, margin - solid.erosion * wear - solid.loss * hollow, margin + depth - solid.bevel * (0.5 + wear)
    )
    if solid.rounding > 0:
        reach, beside = solid.rounding * (0.5 + wear), _to_wall(seeds, first, third, third_least - least)
        inside = min(inside, _smooth_min(_smooth_min(margin, beside, reach), depth, reach))
    return first if inside > 0 else -1, second, depth, margin, inside


@lean
def _note(solid: Cracked, x: float, y: float, z: float, row: np.ndarray) -> None:
    piece, row[OTHER], row[DEPTH], row[MARGIN], inside = _owner(solid, x, y, z)
    row[0], row[1], row[2], row[PIECE] = x, y, z, piece
    for axis in range(3):
        other, _, _, margin, beside = _owner(
            solid, x + NUDGE * (axis == 0), y + NUDGE * (axis == 1), z + NUDGE * (axis == 2)
        )
        row[NORMAL + axis] = inside - (beside if other == piece else -abs(beside))
        row[SLOPE + axis] = ((margin if other in (piece, -1) else -margin) - row[MARGIN]) / NUDGE


@lean
def _crossings(solid: Cracked, starts: np.ndarray, strides: np.ndarray, steps: int, found: np.ndarray) -> int:
    count = 0
    for line in range(len(starts)):
        x, y, z = starts[line, 0], starts[line, 1], starts[line, 2]
        u, v, w = strides[line, 0], strides[line, 1], strides[line, 2]
        before = -1
        for step in range(steps):
            here = _owner(solid, x + step * u, y + step * v, z + step * w)[0]
            if here != before and here >= 0 and count < len(found):
                low, high = step - 1.0, float(step)
                for _ in range(BISECTIONS):
                    middle = (low + high) / 2
                    owner = _owner(solid, x + middle * u, y + middle * v, z + middle * w)[0]
                    low, high = (low, middle) if owner == here else (middle, high)
                _note(solid, x + high * u, y + high * v, z + high * w, found[count])
                count += 1
            before = here
    return count


def surface_points(solid: Cracked, count: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """`count` rows, and the area of all the pieces."""
    batch, radius, lines, rows = 8000, 1.5, 0, np.empty((0, COLUMNS))
    while len(rows) < count:
        along, across = rng.normal(size=(2, batch, 3))
        along /= np.linalg.norm(along, axis=1, keepdims=True)
        across = np.cross(along, across)
        across *= radius * np.sqrt(rng.random((batch, 1)) / (across**2).sum(1, keepdims=True))
        starts = across - along * (radius + STEP * rng.random((batch, 1)))
        found = np.empty((16 * batch, COLUMNS))
        rows = np.r_[rows, found[: _crossings(solid, starts, STEP * along, int(2 * radius / STEP), found)]]
        lines += batch
    return rows[rng.permutation(len(rows))[:count]], 4 * np.pi * radius**2 * len(rows) / lines
