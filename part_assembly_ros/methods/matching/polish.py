"""A small network that mends what a quadric blurs: it keeps creases sharp, removes noise, tells crack from skin,
and finds where the skin ends.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...geometry.jit import kernel
from ...geometry.normals import tangents
from ...geometry.rigid import rotate_xyz

WIDTH = 11  # inputs for each neighbour: place, normal, the quadric's offset, bend and residual, distance, and noise
# Outputs: the normal and the step along it; the direction of the skin's edge and the step to it; and the logits
# of lying on a crack, of the normal being right, and of being skin within a spacing of its edge.
NORMAL, STEP, OUTWARD, EDGE_STEP, CRACK, TRUST, EDGE, OUTPUTS = slice(0, 3), 3, slice(4, 7), 7, 8, 9, 10, 11
SIGNED = slice(3, 8)  # the columns of a draft that change sign with the normal
BATCH = 256  # samples whose activations fit in the cache


@dataclass(frozen=True, eq=False)
class Draft:
    """A piece's samples with their quadrics."""

    table: np.ndarray  # (N, 9) place, normal, offset, bend, residual
    neighbours: np.ndarray  # (N, K) rows, itself first
    noise: float
    clipping_plane: np.ndarray | None = None

    @property
    def normals(self) -> np.ndarray:
        return np.ascontiguousarray(self.table[:, 3:6])

    @property
    def smooth(self) -> np.ndarray:
        """The samples, moved onto their quadrics."""
        return self.table[:, :3] + self.normals * self.table[:, 6:7]

    def inputs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, len(rows), WIDTH) neighbourhoods, and the frames in which they are given, axes as rows."""
        return _neighbourhoods(self.table, self.neighbours[rows], self.noise)


class Polished(NamedTuple):
    """One entry for each sample."""

    points: np.ndarray
    normals: np.ndarray  # outward
    crack: np.ndarray  # the chance to lie on a crack and not on the skin, as seen from close by
    trust: np.ndarray  # the chance that the normal is right
    edge: np.ndarray  # the chance to be skin at its very edge: that of a crack, or the rim of an open patch
    edge_points: np.ndarray  # the nearest place on that edge
    edge_tangents: np.ndarray  # its direction, with the skin on the left


def forward(weights: Mapping[str, Any], inputs: Any) -> Any:
    """To (N, OUTPUTS), laid out as the columns above.

    It runs on numpy's arrays and on torch's.
    """
    neighbours, count = inputs.shape[:2]
    first = (inputs.reshape(-1, WIDTH) @ weights["first"] + weights["first_bias"]).clip(min=0)
    around = first.reshape(neighbours, count, -1).mean(0) @ weights["around"] + first[:count] @ weights["own"]
    second = ((first @ weights["second"]).reshape(neighbours, count, -1) + (around + weights["second_bias"])).clip(
        min=0
    )
    pooled = (second.mean(0) @ weights["pooled"] + second[0] @ weights["centre"] + weights["pooled_bias"]).clip(min=0)
    return (pooled @ weights["deep"] + weights["deep_bias"]).clip(min=0) @ weights["last"] + weights["last_bias"]


def chance(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def polished(draft: Draft, weights: Mapping[str, np.ndarray]) -> Polished:
    inputs, frames = draft.inputs(np.arange(len(draft.table)))
    outputs = np.concatenate([forward(weights, inputs[:, i : i + BATCH]) for i in range(0, len(frames), BATCH)])
    normals = unit(np.einsum("ni,nij->nj", outputs[:, NORMAL], frames))
    along = unit(np.cross(normals, np.einsum("ni,nij->nj", outputs[:, OUTWARD], frames)))
    points = draft.table[:, :3] + normals * outputs[:, STEP, None]
    edge_points = points + np.cross(along, normals) * outputs[:, EDGE_STEP, None]
    crack, trust, edge = chance(outputs[:, [CRACK, TRUST, EDGE]].T)
    return Polished(points, normals, crack, trust, edge, edge_points, along)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("ni,ni->n", vectors, vectors))[:, None] + 1e-12)


@kernel
def _neighbourhoods(table: np.ndarray, neighbours: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    inputs, frames = (
        np.empty((neighbours.shape[1], len(neighbours), WIDTH), np.float32),
        np.empty((len(neighbours), 3, 3)),
    )
    for n, rows in enumerate(neighbours):
        own, frame = table[rows[0]], frames[n]
        axes = tangents(own[3], own[4], own[5])
        # The first axis lies where the normals spread most, which is across a crease.
        double_cos = double_sin = 0.0
        for j in rows:
            u = table[j, 3] * axes[0] + table[j, 4] * axes[1] + table[j, 5] * axes[2]
            v = table[j, 3] * axes[3] + table[j, 4] * axes[4] + table[j, 5] * axes[5]
            double_cos, double_sin = double_cos + u * u - v * v, double_sin + 2 * u * v
        angle, skew = np.arctan2(double_sin, double_cos) / 2, 0.0
        cos, sin = np.cos(angle), np.sin(angle)
        for j in rows:
            for axis in range(3):
                skew += table[j, 3 + axis] * (cos * axes[axis] + sin * axes[3 + axis])
        if skew < 0:
            cos, sin = -cos, -sin
        for axis in range(3):
            frame[0, axis] = cos * axes[axis] + sin * axes[3 + axis]
            frame[1, axis], frame[2, axis] = cos * axes[3 + axis] - sin * axes[axis], own[3 + axis]
        for k, j in enumerate(rows):
            x, y, z = rotate_xyz(frame, table[j, 0] - own[0], table[j, 1] - own[1], table[j, 2] - own[2])
            u, v, w = rotate_xyz(frame, table[j, 3], table[j, 4], table[j, 5])
            quadric = 4 * table[j, 6], min(max(3 * table[j, 7], -3.0), 3.0), 3 * np.sqrt(table[j, 8]) - 1
            rest = np.sqrt(x * x + y * y + z * z) - 2, 4 * noise - 1
            for column, value in enumerate((0.7 * x, 0.7 * y, 1.5 * z, 2 * u, 2 * v, 2 * w - 1.5) + quadric + rest):
                inputs[k, n, column] = value
    return inputs, frames
