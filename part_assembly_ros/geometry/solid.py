"""Inside and outside of a part that is known only by points on its surface.

The solid is the part's box, less the empty balls that touch its points from outside. On flat and convex faces the
balls grow into half-spaces, so even a board that is thinner than its point spacing comes out exact. Where the points
leave doubt, the solid errs on the large side.
"""

from __future__ import annotations

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from .box import UNIT_CORNERS
from .jit import kernel
from .lean import lean
from .neighbours import Tree, nearest, search, tree_of
from .surface import Surface
from .winding import dipoles_of, winding

MOST_POINTS = 6000  # a denser part is thinned: contact is then still resolved to well under a percent of its size
MOST_PROBES = 2500
BLOCKERS = 32  # nearest points that a ball must not hold
CORE_TRIES = 24
CONSULTED = 6  # nearest points whose balls decide a query
SMALLEST_BALL = 2.5  # point spacings: a smaller one could be slipping through a gap in the sampling
WIDEST_GAP = 2.0  # point spacings: no place on the surface is farther from a point
AHEAD = 0.4  # the mean cosine between the normals and the directions to a query, from which it is plainly outside
ROUGHNESS = 0.2  # point spacings by which a surface may bulge between its points
RIM = 0.5  # point spacings: a place on a face is hardly ever this far to one side of all its nearest points
ON_FACE, BLOCK = 0.15, 0.97  # a block has this share of its points within this many spacings of its box's faces
BARE = 3.2  # and no place on those faces, not even a corner, this many spacings from a point
SKIN, ENCLOSED, DEEP = 0.42, 0.75, 0.85  # winding numbers: on the surface; a spacing under it, at least; surely inside
FACE_PROBES = np.array([place for place in product(np.linspace(-0.5, 0.5, 7), repeat=3) if np.abs(place).max() == 0.5])
EDGE_PROBES = np.vstack(
    [
        a + np.linspace(0, 1, 12)[:, None] * (b - a)
        for a, b in combinations(UNIT_CORNERS, 2)
        if np.count_nonzero(a - b) == 1
    ]
)


class Solid(NamedTuple):
    """In the frame of the part's box."""

    tree: Tree
    points: np.ndarray  # (N, 3)
    facing: np.ndarray  # (N, 4, 3) from each point towards the centres of its balls
    bend: np.ndarray  # (N, 4) their curvatures; negative where there is no ball
    half: np.ndarray  # (3,) of the box
    spacing: float
    probes: np.ndarray  # (M, 3) what is tested against other solids, in random order
    block: bool  # the part is its box
    dipoles: np.ndarray  # for the winding number; none if the surface is open, or too sparse to enclose anything

    @property
    def closed(self) -> bool:
        return self.dipoles.size > 0


def solid_of(part: Surface, noise: float) -> Solid:
    """`noise` is the deviation of the points from the surface."""
    box = part.box
    if len(part) > MOST_POINTS:
        rows = part.sample_rows(MOST_POINTS)
        part = Surface(part.points[rows], part.normals[rows] if "normals" in vars(part) else None)
        part.box = box
    points, (distances, rows) = box.local(part.points), nearest(part.tree, part.points, min(BLOCKERS, len(part)))
    facing, bend = _balls(points, part.normals @ box.axes, rows, part.spacing, 2 * noise)
    tree, half = tree_of(points), box.size / 2
    on_faces = ((half - np.abs(points)).min(1) < ON_FACE * part.spacing + 4 * noise).mean() > BLOCK
    block = bool(on_faces and nearest(tree, FACE_PROBES * box.size)[0].max() < BARE * part.spacing)
    # Random points miss the corners, which are what collides first. A block's are known.
    probes = np.vstack([points[part.sample_rows(MOST_PROBES)], *[EDGE_PROBES * box.size] * block])
    solid = Solid(tree, points, facing, bend, half, part.spacing, probes, block, np.empty((6, 0), np.float32))
    # Like parts in the very same place have no surface point inside each other, so a few from within are added.
    some = part.sample_rows(CORE_TRIES)
    within = points[some] - min(half[2], part.spacing) * facing[some, 3]
    depths = -signed_distances(solid, within)
    core = within[(depths > 0.7 * min(half[2], part.spacing)) & (part.spacing < half[2] or block)]
    dipoles = dipoles_of(points, facing[:, 3], distances)
    closed = not block and np.quantile([winding(dipoles, *place, part.spacing) for place in within], 0.3) > ENCLOSED
    probes = np.random.default_rng(0).permutation(np.vstack([probes, core]))
    return solid._replace(probes=probes, dipoles=dipoles if closed else solid.dipoles)


@kernel
def signed_distances(solid: Solid, points: np.ndarray) -> np.ndarray:
    """Negative inside."""
    distances, squared, rows = np.empty(len(points)), np.empty(CONSULTED), np.empty(CONSULTED, np.int32)
    for i in range(len(points)):
        distances[i] = signed_distance(solid, points[i, 0], points[i, 1], points[i, 2], squared, rows)[0]
    return distances


@lean
def signed_distance(
    solid: Solid, x: float, y: float, z: float, squared: np.ndarray, rows: np.ndarray
) -> tuple[float, float, float, float]:
    """For kernels: the distance, and the direction out. `squared` and `rows` are scratch of length CONSULTED."""
    a, b, c = abs(x) - solid.half[0], abs(y) - solid.half[1], abs(z) - solid.half[2]
    best = max(a, b, c)
    if best > 0:
        u, v, w = max(a, 0.0) * np.sign(x), max(b, 0.0) * np.sign(y), max(c, 0.0) * np.sign(z)
        best = np.sqrt(u * u + v * v + w * w)
    else:
        u, v, w = (
            (a == best) * np.copysign(1.0, x),
            (b == best) * np.copysign(1.0, y),
            (c == best) * np.copysign(1.0, z),
        )
    if solid.block:
        return best, u, v, w
    search(solid.tree, x, y, z, np.inf, squared, rows)
    ahead = mx = my = mz = 0.0
    for j in rows:
        if j < 0:
            break
        dx, dy, dz = x - solid.points[j, 0], y - solid.points[j, 1], z - solid.points[j, 2]
        length = np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-300
        ahead += (dx * solid.facing[j, 3, 0] + dy * solid.facing[j, 3, 1] + dz * solid.facing[j, 3, 2]) / length
        mx, my, mz = mx + dx / length, my + dy / length, mz + dz / length
        for k in range(4):
            bend, p, q, r = solid.bend[j, k], solid.facing[j, k, 0], solid.facing[j, k, 1], solid.facing[j, k, 2]
            if bend >= 0:
                power = 2 * (dx * p + dy * q + dz * r) - bend * (dx * dx + dy * dy + dz * dz)
                distance = power / (1 + np.sqrt(max(1 - bend * power, 0.0)))
                if distance > best:
                    best, u, v, w = distance, p, q, r
    length, clear = np.sqrt(mx * mx + my * my + mz * mz) + 1e-300, np.inf  # how far it is off its neighbours' hull
    for j in rows[: len(solid.points)]:
        dx, dy, dz = x - solid.points[j, 0], y - solid.points[j, 1], z - solid.points[j, 2]
        clear = min(clear, (dx * mx + dy * my + dz * mz) / length)
    # In a nook too small for a ball, yet plainly in front of the points; or level with a face, but past its rim.
    in_front, past_rim = ahead > AHEAD * CONSULTED, clear > RIM * solid.spacing and -best < 0.5 * clear
    least = clear - (ROUGHNESS if in_front else RIM / 2) * solid.spacing
    if (in_front or past_rim) and least > best:
        best, u, v, w = least, mx, my, mz
    j, closest = rows[0], np.sqrt(squared[0])
    beyond = closest - WIDEST_GAP * solid.spacing
    # Far from every point yet only just under a plane: that is beside the part, as in the opening of a frame.
    if beyond > max(best, 0.0) and -best < 0.5 * beyond:
        return beyond, x - solid.points[j, 0], y - solid.points[j, 1], z - solid.points[j, 2]
    return min(max(best, -closest), closest), u, v, w


@lean
def confirmed(solid: Solid, x: float, y: float, z: float, distance: float) -> float:
    """A signed distance, made no deeper than the whole surface bears out. It costs a pass over all the points."""
    if distance >= 0 or solid.dipoles.shape[1] == 0:
        return distance
    windings = winding(solid.dipoles, x, y, z, solid.spacing)
    return distance if windings > DEEP else max(distance, -1.3 * solid.spacing * max(windings - SKIN, 0.0))


@kernel
def _balls(
    points: np.ndarray, normals: np.ndarray, rows: np.ndarray, spacing: float, slack: float
) -> tuple[np.ndarray, np.ndarray]:
    """At each point, the largest balls along its normal and the three box axes that hold none of its neighbours."""
    facing, bend = np.zeros((len(points), 4, 3)), np.zeros((len(points), 4))
    for i in range(len(points)):
        for axis in range(3):
            facing[i, 3, axis], facing[i, axis, axis] = normals[i, axis], np.copysign(1.0, normals[i, axis])
        thin = False
        for j in rows[i, 1:]:
            thin |= normals[i, 0] * normals[j, 0] + normals[i, 1] * normals[j, 1] + normals[i, 2] * normals[j, 2] < -0.6
            dx, dy, dz = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            reach = 2 / (dx * dx + dy * dy + dz * dz + 1e-300)
            for k in range(4):
                rise = dx * facing[i, k, 0] + dy * facing[i, k, 1] + dz * facing[i, k, 2]
                bend[i, k] = max(bend[i, k], (rise - slack) * reach)
        for k in range(3 + thin):  # along its normal a small ball is a crease, unless that normal may be the wrong way
            if bend[i, k] * SMALLEST_BALL * spacing > 1:
                bend[i, k] = -1
    return facing, bend
