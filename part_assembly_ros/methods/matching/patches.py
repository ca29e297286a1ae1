"""The surface around each keypoint, summed into rings and sectors about its normal: what the descriptor sees."""

from __future__ import annotations

import numpy as np

from ...geometry.jit import kernel
from ...geometry.normals import tangents
from ...geometry.rigid import rotate_xyz
from .scans import Scan

SECTORS = 12
RINGS = 5
REACH = 12.5  # spacings: two wall thicknesses of a typical pot
# In each ring: the area, then mean elevation, radial and sideways tilt, facing, and chances of a crack and an edge;
# first of the surface that faces as the keypoint does, then of the rest.
CHANNELS = 7
WIDTH = RINGS * 2 * CHANNELS + 2  # the last two say whether the keypoint is on a seam, and give the noise
ONE = np.uint64(1)  # unsigned indices spare numba the test for negative ones


def steady_frames(scan: Scan, rows: np.ndarray) -> np.ndarray:
    """(len(rows), 3, 3) with the axes as rows. The third is a normal steadier than the sample's own."""
    near = scan.neighbours[rows]
    around = scan.samples.normals[near]
    alike = np.einsum("kni,ki->kn", around, around[:, 0]).clip(0) ** 2
    kinds = np.where(
        scan.on_seam[rows, None],
        alike**2 * scan.samples.trust[near] * (1 - scan.samples.crack[near]),
        scan.samples.crack[near],
    )
    normals = np.einsum("kn,kni->ki", alike * (kinds + 0.02), around) + 1e-9
    return _frames(normals / np.linalg.norm(normals, axis=1, keepdims=True))


def patches(scan: Scan, rows: np.ndarray, frames: np.ndarray, noise: float) -> np.ndarray:
    """(SECTORS, len(rows), WIDTH) float32."""
    order = np.argsort(scan.points[:, 0])
    samples = np.c_[scan.points, scan.samples.normals, 2 * scan.samples.crack - 1, 3 * scan.samples.edge][order]
    centres = scan.places[rows]
    slabs = np.searchsorted(samples[:, 0], centres[:, :1] + [-REACH, REACH])
    result = _patches(np.ascontiguousarray(samples.T, dtype=np.float32), centres, frames, slabs)
    result[..., -2], result[..., -1] = 2.0 * scan.on_seam[rows] - 1, 3 * noise
    return result


@kernel
def _frames(normals: np.ndarray) -> np.ndarray:
    frames = np.empty((len(normals), 3, 3))
    for i in range(len(normals)):
        x, y, z = normals[i, 0], normals[i, 1], normals[i, 2]
        for k, value in enumerate(tangents(x, y, z) + (x, y, z)):
            frames[i, k // 3, k % 3] = value
    return frames


@kernel
def _patches(samples: np.ndarray, centres: np.ndarray, frames: np.ndarray, slabs: np.ndarray) -> np.ndarray:
    result = np.empty((SECTORS, len(centres), WIDTH), np.float32)
    sums = np.empty((SECTORS + 2, RINGS + 1, 2, CHANNELS), np.float32)
    near = np.empty(samples.shape[1] + 1, np.uint32)
    for keypoint in range(len(centres)):
        cx, cy, cz, frame, count = centres[keypoint, 0], centres[keypoint, 1], centres[keypoint, 2], frames[keypoint], 0
        for j in range(np.uint64(slabs[keypoint, 0]), np.uint64(slabs[keypoint, 1])):
            near[np.uint64(count)] = j
            count += (samples[0, j] - cx) ** 2 + (samples[1, j] - cy) ** 2 + (samples[2, j] - cz) ** 2 < REACH**2
        sums[:] = 0
        for j in near[:count]:
            x, y, z = rotate_xyz(frame, samples[0, j] - cx, samples[1, j] - cy, samples[2, j] - cz)
            u, v, w = rotate_xyz(frame, samples[3, j], samples[4, j], samples[5, j])
            distance, over_radius = np.sqrt(x * x + y * y + z * z), 1 / np.sqrt(x * x + y * y + 1e-9)
            x, y = x * over_radius, y * over_radius
            arc = np.sqrt(abs(1 - abs(x))) * (0.25 - abs(x) * (0.0326 - 0.0082 * abs(x)))  # arccos / 2π, to 0.1°
            angle = arc if x > 0 else 0.5 - arc
            sector = SECTORS * (angle if y > 0 else 1 - angle)
            ring = max(0.0, (np.sqrt(distance + 4) - 2.3) * (RINGS / (np.sqrt(REACH + 4) - 2.299)))
            s, r, side = np.uint64(sector), np.uint64(ring), np.uint64(w < 0.4)
            shape = (1.0, 2 * z / (distance + 1), 2 * (u * x + v * y), 2 * (v * x - u * y), w)
            values = shape + (1.0 * samples[6, j], 1.0 * samples[7, j])
            ahead, outward = sector - s, ring - r
            for c in range(CHANNELS):
                value = values[c]
                sums[s, r, side, c] += (1 - ahead) * (1 - outward) * value
                sums[s, r + ONE, side, c] += (1 - ahead) * outward * value
                sums[s + ONE, r, side, c] += ahead * (1 - outward) * value
                sums[s + ONE, r + ONE, side, c] += ahead * outward * value
        for sector in range(SECTORS):
            for cell in range(2 * RINGS):
                band, kind = cell // 2, cell % 2
                if sector < 2:
                    for c in range(CHANNELS):
                        sums[sector, band, kind, c] += sums[SECTORS + sector, band, kind, c]
                mass = sums[sector, band, kind, 0]
                result[sector, keypoint, cell * CHANNELS] = np.sqrt(mass / (1 + 2 * band))
                for c in range(1, CHANNELS):
                    result[sector, keypoint, cell * CHANNELS + c] = sums[sector, band, kind, c] / (mass + 0.2)
    return result
