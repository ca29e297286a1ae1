"""A small network that describes a patch so that it is near to the patch that it broke from.

Its layers are circular convolutions over the sectors, so rotating a patch about its normal rotates the result.
It is written with operators alone: numpy runs it here, and torch when it is fitted.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .patches import SECTORS, patches, steady_frames
from .polish import chance
from .scans import Scan

LAYERS = 3
HARMONICS = 5  # 0 to 4 periods round the normal
SIGNATURE = 48  # numbers that do not depend on the rotation
BEARINGS = 12  # numbers for each harmonic above 0, which do
BATCH = 192  # patches whose activations fit in the cache

ANGLES = np.arange(HARMONICS)[:, None] * np.arange(SECTORS) * 2 * np.pi / SECTORS
CONSTANTS = {
    "waves": np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1).reshape(-1, SECTORS) / np.sqrt(SECTORS / 2),
    "shifted_waves": np.stack([np.sin(ANGLES), -np.cos(ANGLES)], 1).reshape(-1, SECTORS) / np.sqrt(SECTORS / 2),
    # A bump fits a hollow, but rough with rough: half of the numbers change sign across a crack.
    "signature_signs": np.resize([1.0, -1.0], SIGNATURE),
    "bearing_signs": np.resize([1.0, -1.0], BEARINGS),
}


@dataclass(frozen=True, eq=False)
class Described:
    """One entry for each of a scan's keypoints."""

    frames: np.ndarray  # (K, 3, 3) axes as rows
    crack: np.ndarray  # (K,) the chance that the keypoint lies on a crack, and not on the object's skin
    signatures: np.ndarray  # (K, SIGNATURE)
    bearings: np.ndarray  # (K, HARMONICS - 1, 2, BEARINGS) cosine and sine parts


def forward(weights: Mapping[str, Any], inputs: Any) -> tuple[Any, Any, Any]:
    """(SECTORS, N, WIDTH) patches to crack logits (N,), signatures (N, S) and bearings (2 (HARMONICS - 1), N, B)."""
    count = inputs.shape[1]

    def across(matrix: Any, values: Any) -> Any:
        return (matrix @ values.reshape(matrix.shape[1], -1)).reshape(matrix.shape[0], count, -1)

    state = inputs
    for layer in range(LAYERS):
        spectrum = across(weights["waves"], state).reshape(HARMONICS, 2 * count, -1)
        change = across(weights["waves"].T, spectrum @ weights[f"real{layer}"])
        change = change + across(weights["shifted_waves"].T, spectrum @ weights[f"imaginary{layer}"])
        change = (change + weights[f"bias{layer}"]).clip(min=0)
        state = state + change if layer else change
    pooled = (state.mean(0) @ weights["pooling"] + weights["pooling_bias"]).clip(min=0)
    signatures = pooled @ weights["signature"]
    spectrum = across(weights["waves"][2:], state).reshape(HARMONICS - 1, 2 * count, -1)
    bearings = (spectrum @ weights["bearing"]).reshape(-1, count, BEARINGS)
    signatures = signatures * (weights["gains"][0] / ((signatures**2).sum(-1)[:, None] + 1e-9) ** 0.5)
    bearings = bearings * (weights["gains"][1] / ((bearings**2).sum(0).sum(-1)[:, None] + 1e-9) ** 0.5)
    return (pooled @ weights["crack"])[:, 0] + weights["crack_bias"], signatures, bearings


def describe(scan: Scan, noise: float, weights: Mapping[str, np.ndarray]) -> Described:
    frames = steady_frames(scan, np.arange(scan.keypoints))
    inputs = patches(scan, np.arange(scan.keypoints), frames, noise)
    logits, signatures, bearings = zip(
        *(forward(weights, inputs[:, i : i + BATCH]) for i in range(0, scan.keypoints, BATCH))
    )
    by_keypoint = np.concatenate(bearings, axis=1).swapaxes(0, 1).reshape(scan.keypoints, HARMONICS - 1, 2, BEARINGS)
    return Described(frames, chance(np.concatenate(logits)), np.concatenate(signatures), by_keypoint)
