"""Fit the polisher to the generator's true normals, true places and crack labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from ..geometry.rigid import moved
from ..methods.matching.polish import WIDTH, forward
from ..methods.matching.scans import draft_of, surfaces_of
from .breaks import Broken
from .fit_matching_loop import descend, matrix

FEATURES, POOLED = 40, 64  # the network's widths
KEPT = 200  # samples of a piece
BATCH = 512
RIGHT = np.cos(np.radians(12))  # a normal within this angle of the true one


def examples_of(broken: Broken, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(N, K, WIDTH) inputs and (N, 5) answers: the normal, the step along it, and whether it is on a crack."""
    surfaces, inputs, answers = surfaces_of(broken.points), [], []
    for piece, (surface, frame) in enumerate(zip(surfaces.pieces, surfaces.frames)):
        draft = draft_of(surface, surfaces.noise)
        rows = rng.integers(len(draft.table), size=KEPT)
        table, axes = draft.inputs(rows)
        source = cKDTree(moved(frame, broken.points[piece]) / surfaces.spacing).query(draft.table[rows, :3])[1]
        normals = broken.normals[piece][source] @ frame[:3, :3].T
        steps = moved(frame, broken.exact[piece][source]) / surfaces.spacing - draft.table[rows, :3]
        inputs.append(table.swapaxes(0, 1).astype(np.float16))
        local = np.einsum("nij,nj->ni", axes, normals)
        answers.append(np.c_[local, (steps * normals).sum(1), broken.on_crack[piece][source]])
    return np.concatenate(inputs), np.concatenate(answers).astype(np.float32)


def fit_polish(examples: Sequence[tuple[np.ndarray, np.ndarray]], steps: int, seed: int) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    inputs, answers = (torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*examples))
    weights = {name: matrix(FEATURES, FEATURES, gain=0.8) for name in ("around", "own", "second")}
    weights |= {name: matrix(FEATURES, POOLED) for name in ("pooled", "centre")}
    weights |= {"first": matrix(WIDTH, FEATURES), "deep": matrix(POOLED, POOLED), "last": matrix(POOLED, 6, gain=0.1)}
    weights |= {f"{name}_bias": torch.zeros(weights[name].shape[1]) for name in ("first", "second", "pooled", "deep")}
    weights["last_bias"] = torch.tensor([0.0, 0, 1, 0, 0, 0])

    def losses_of() -> torch.Tensor:
        rows = torch.randint(len(inputs), (BATCH,))
        outputs, truth = forward(weights, inputs[rows].swapaxes(0, 1).contiguous().float()), answers[rows]
        cosine = (normalize(outputs[:, :3]) * truth[:, :3]).sum(1)
        turn = (2.002 - 2 * cosine).sqrt().mean()  # not squared, so that a crease takes one side and no blend
        step = ((outputs[:, 3] - truth[:, 3]) ** 2 + 0.002).sqrt().mean()
        crack = binary_cross_entropy_with_logits(outputs[:, 4], truth[:, 4])
        right = binary_cross_entropy_with_logits(outputs[:, 5], (cosine > RIGHT).float())
        return torch.stack([turn, step, 0.4 * crack, 0.1 * right])

    return descend("polish", weights, losses_of, steps, rate=8e-3, decay=0.01)
