"""All pieces in flat arrays that kernels can walk, each with a grid that gives the sample nearest to any place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...geometry.jit import inlined, kernel
from ...geometry.lean import lean
from ...geometry.rigid import move_xyz
from ...geometry.workers import in_parallel
from .descriptor import CONSTANTS, Described
from .scans import Scan

BAND = 3.0  # spacings: how far from its surface a piece is felt
MOST_ROWS = 20_000  # samples of a contact that are looked at
CELLS_A_SAMPLE = 300  # at most; a far-flung piece gets coarser cells, not more memory
# Columns of a sample. The skin's and the edge's are those of the best such sample close by, with its weight first.
NORMAL, CRACK, BEND, ROUGHNESS, SKIN, SKIN_POINT, SKIN_NORMAL = 3, 6, 7, 8, 9, 10, 13
OWN_EDGE, EDGE, EDGE_POINT, EDGE_TANGENT, FINE_RELIEF, COARSE_RELIEF = 16, 17, 18, 21, 24, 27
SMOOTHINGS = 4  # rounds over the nearest samples, which reach about three spacings
TILT = 0.1  # radians: a steeper tilt is rather a crease than relief, and counts for no more
CROWD = 384  # keypoints against which each is compared, to learn how common it is


class Fragments(NamedTuple):
    samples: np.ndarray  # (N, 30) float32, piece after piece, each in its own frame with its keypoints first
    first: np.ndarray  # (P + 1,) each piece's first sample
    first_keypoint: np.ndarray  # (P + 1,) each piece's first keypoint, counting keypoints alone
    keypoint_of: np.ndarray  # (N,) the keypoint nearest to each sample
    signatures: np.ndarray  # (K, S) of the keypoints
    gain: float  # a signature's squared length
    bearings: np.ndarray  # (K, H, 2, B)
    frames: np.ndarray  # (K, 3, 3)
    commonness: np.ndarray  # (K,) the logarithm of the mean exponential of its signature's score with any other
    cells: np.ndarray  # every grid, flattened: the nearest sample within BAND, or -1
    grids: np.ndarray  # (P, 4) the first cell, and the shape
    corners: np.ndarray  # (P, 4) the lowest corner, and cells to a spacing
    balls: np.ndarray  # (P, 4) the centre and radius of a ball around the piece and its band


def fragments_of(scans: Sequence[Scan], described: Sequence[Described]) -> Fragments:
    first = np.cumsum([0, *(len(scan.points) for scan in scans)])
    first_keypoint = np.cumsum([0, *(scan.keypoints for scan in scans)])

    def build(i: int) -> tuple[np.ndarray, ...]:
        scan = scans[i]
        around = scan.neighbours
        keypoint_of = np.take_along_axis(around, (around < scan.keypoints).argmax(1)[:, None], 1)[:, 0].clip(
            max=scan.keypoints - 1
        )
        low, high = scan.points.min(0) - BAND, scan.points.max(0) + BAND
        density = 1.0
        while np.prod((high - low) * density + 1) > CELLS_A_SAMPLE * (len(around) + 100):
            density /= 1.25
        grid = np.full(((high - low) * density + 1).astype(int), -1, np.int32)
        _stamp(grid, np.full(grid.shape, np.inf, np.float32), (scan.points - low) * density, BAND * density, first[i])
        centre = (low + high) / 2
        ball = np.r_[centre, np.linalg.norm(scan.points - centre, axis=1).max() + BAND / 2]
        return (
            samples_of(scan, described[i].crack[keypoint_of]),
            keypoint_of + first_keypoint[i],
            grid,
            np.r_[low, density],
            ball,
        )

    samples, keypoint_of, grids, corners, balls = zip(*in_parallel(build, range(len(scans))))
    signatures = np.concatenate([piece.signatures for piece in described])
    return Fragments(
        np.concatenate(samples),
        first,
        first_keypoint,
        np.concatenate(keypoint_of),
        signatures,
        float(signatures[0] @ signatures[0]),
        np.concatenate([piece.bearings for piece in described]),
        np.concatenate([piece.frames for piece in described]),
        commonness_of(signatures),
        np.concatenate([grid.ravel() for grid in grids]),
        np.c_[np.cumsum([0, *(grid.size for grid in grids[:-1])]), [grid.shape for grid in grids]],
        np.array(corners),
        np.array(balls),
    )


def commonness_of(signatures: np.ndarray) -> np.ndarray:
    """A flat face is like every other flat face, so it says little when it finds one."""
    crowd = signatures[:: 1 + len(signatures) // CROWD] * CONSTANTS["signature_signs"].astype(np.float32)
    return np.log(np.exp(signatures @ crowd.T).mean(1))


def relief_of(scan: Scan) -> list[np.ndarray]:
    """How each normal tilts from those around it, at a fine and at a coarse scale."""
    normals = [scan.samples.normals]
    for _ in range(SMOOTHINGS):
        normals.append(_smoothed(normals[-1], scan.neighbours))
    tilts = (normals[0] - normals[1]) / TILT, (normals[1] - normals[-1]) / TILT
    return [2 * tilt / (1 + np.einsum("ni,ni->n", tilt, tilt))[:, None] for tilt in tilts]


@kernel
def _smoothed(normals: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Each normal's mean with those of its neighbours that are on the same face."""
    result = np.empty_like(normals)
    for i in range(len(normals)):
        x = y = z = 0.0
        for j in neighbours[i]:
            u, v, w = normals[j, 0], normals[j, 1], normals[j, 2]
            weight = max(0.0, u * normals[i, 0] + v * normals[i, 1] + w * normals[i, 2] - 0.7)
            x, y, z = x + weight * u, y + weight * v, z + weight * w
        length = np.sqrt(x * x + y * y + z * z) + 1e-12
        result[i, 0], result[i, 1], result[i, 2] = x / length, y / length, z / length
    return result


def samples_of(scan: Scan, keypoint_crack: np.ndarray) -> np.ndarray:
    own, around = scan.samples, scan.neighbours

    def best(merit: np.ndarray) -> np.ndarray:
        nearness = 1 - 0.05 * np.arange(around.shape[1])
        return around[np.arange(len(around)), (merit[around] * nearness).argmax(1)]

    witness = (1 - own.crack) * np.sqrt(own.trust)
    skin, edge = best(witness), best(np.minimum(own.edge, 0.7))
    columns = [own.points, own.normals, (keypoint_crack + 2 * own.crack) / 3]
    columns += [scan.bends.clip(-0.3, 0.3), scan.roughness.clip(max=0.7)]
    columns += [witness[skin], own.points[skin], own.normals[skin]]
    columns += [own.edge, own.edge[edge], own.edge_points[edge], own.edge_tangents[edge], *relief_of(scan)]
    return np.column_stack(columns).astype(np.float32)


@kernel
def _stamp(grid: np.ndarray, least: np.ndarray, points: np.ndarray, reach: float, first: int) -> None:
    for row in range(len(points)):
        x, y, z = points[row, 0] - 0.5, points[row, 1] - 0.5, points[row, 2] - 0.5
        for i in range(int(x - reach + 1), min(int(x + reach) + 1, grid.shape[0])):
            for j in range(int(y - reach + 1), min(int(y + reach) + 1, grid.shape[1])):
                flat = (i - x) ** 2 + (j - y) ** 2
                if flat < reach * reach:
                    half = np.sqrt(reach * reach - flat)
                    for k in range(int(z - half + 1), min(int(z + half) + 1, grid.shape[2])):
                        cell, squared = (np.uint64(i), np.uint64(j), np.uint64(k)), np.float32(flat + (k - z) ** 2)
                        grid[cell] = first + row if squared < least[cell] else grid[cell]
                        least[cell] = min(least[cell], squared)


@inlined
def sample_near(pieces: Fragments, piece: int, x: float, y: float, z: float) -> int:
    """The piece's sample nearest to a place in its frame, or -1 outside its band."""
    corners, grids = pieces.corners, pieces.grids
    density = corners[piece, 3]
    x, y, z = (x - corners[piece, 0]) * density, (y - corners[piece, 1]) * density, (z - corners[piece, 2]) * density
    if not (0 <= x < grids[piece, 1] and 0 <= y < grids[piece, 2] and 0 <= z < grids[piece, 3]):
        return -1
    cell = grids[piece, 0] + (int(x) * grids[piece, 2] + int(y)) * grids[piece, 3] + int(z)
    return pieces.cells[cell] + 0  # widened, so that every kernel is compiled for one type of row


@lean
def gather(pieces: Fragments, a: int, b: int, b_from_a: np.ndarray, keypoints_only: bool, rows: np.ndarray) -> int:
    """Fill `rows` with a's samples that lie in b's band, and count them."""
    balls, samples = pieces.balls, pieces.samples
    x, y, z = move_xyz(b_from_a, balls[a, 0], balls[a, 1], balls[a, 2])
    if (x - balls[b, 0]) ** 2 + (y - balls[b, 1]) ** 2 + (z - balls[b, 2]) ** 2 > (balls[a, 3] + balls[b, 3]) ** 2:
        return 0
    count, last_keypoint = 0, pieces.first[a] + pieces.first_keypoint[a + 1] - pieces.first_keypoint[a]
    for i in range(pieces.first[a], pieces.first[a + 1]):
        if count == len(rows) or (i == last_keypoint and (keypoints_only or count == 0)):
            break
        x, y, z = move_xyz(b_from_a, samples[i, 0], samples[i, 1], samples[i, 2])
        rows[count] = i
        count += sample_near(pieces, b, x, y, z) >= 0
    return count


@kernel
def trim_edges(samples: np.ndarray, inset: float) -> None:
    """Draw every edge back into its skin."""
    for row in samples:
        for axis in range(3):
            one, two = (axis + 1) % 3, (axis + 2) % 3
            outward = (
                row[EDGE_TANGENT + one] * row[SKIN_NORMAL + two] - row[EDGE_TANGENT + two] * row[SKIN_NORMAL + one]
            )
            row[EDGE_POINT + axis] -= inset * outward


@lean
def relate(to: np.ndarray, motion: np.ndarray, origin: np.ndarray, result: np.ndarray) -> None:
    """result = inverse(to) @ motion @ origin."""
    for k in range(4):
        x, y, z = move_xyz(motion, origin[0, k], origin[1, k], origin[2, k])
        for row in range(3):
            result[row, k] = to[0, row] * x + to[1, row] * y + to[2, row] * z
            shift = to if k == 3 else motion  # a point loses to's shift; a direction was not to gain motion's
            result[row, k] -= to[0, row] * shift[0, 3] + to[1, row] * shift[1, 3] + to[2, row] * shift[2, 3]
