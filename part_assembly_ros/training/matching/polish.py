"""Fit the polisher to the generator's true normals, true places and crack labels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from ...geometry.rigid import moved
from ...learning.weights import Arrays
from ...methods.matching.polish import (
    CRACK,
    EDGE,
    EDGE_STEP,
    NORMAL,
    OUTPUTS,
    OUTWARD,
    STEP,
    TRUST,
    WIDTH,
    forward,
    unit,
)
from ...methods.matching.scans import drafts_of, surfaces_of
from ...synthetic.fractures.breaking import Broken
from .task import Tensors, TensorTask, matrix

FEATURES, POOLED = 48, 80  # the network's widths
KEPT = 240  # samples of a piece
BATCH = 512
ON_EDGE, NEAR_EDGE = 1.0, 1.6  # spacings from the skin's edge: to count as on it, and to learn the step to it
RIGHT = np.cos(np.radians(12))  # a normal within this angle of the true one


def examples_of(broken: Broken, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """(N, K, WIDTH) inputs and (N, OUTPUTS) answers, in which TRUST's column marks the samples near an edge."""
    surfaces, inputs, answers = surfaces_of(broken.points), [], []
    for piece, (draft, frame) in enumerate(zip(drafts_of(surfaces), surfaces.frames)):
        source = cKDTree(moved(frame, broken.points[piece]) / surfaces.spacing).query(draft.table[:, :3])[1]
        on_crack, to_edge = broken.on_crack[piece][source], broken.to_edge[piece][source] / surfaces.spacing
        from_edge = np.where(on_crack, np.inf, np.linalg.norm(to_edge, axis=1))
        interest = np.where(from_edge < 2 * NEAR_EDGE, 2.0, 1.0)
        rows = rng.choice(len(source), KEPT, p=interest / interest.sum())
        table, axes = draft.inputs(rows)
        steps = moved(frame, broken.exact[piece][source[rows]]) / surfaces.spacing - draft.table[rows, :3]
        steps, rotations = np.einsum("nij,nj->ni", axes, steps), axes @ frame[:3, :3]
        answer = np.empty((KEPT, OUTPUTS))
        answer[:, NORMAL] = np.einsum("nij,nj->ni", rotations, broken.normals[piece][source[rows]])
        answer[:, OUTWARD] = np.einsum("nij,nj->ni", rotations, unit(to_edge[rows]))
        answer[:, STEP] = (steps * answer[:, NORMAL]).sum(1)
        answer[:, EDGE_STEP] = (steps * answer[:, OUTWARD]).sum(1) + from_edge[rows].clip(max=NEAR_EDGE)
        answer[:, CRACK], answer[:, EDGE] = on_crack[rows], from_edge[rows] < ON_EDGE
        answer[:, TRUST] = from_edge[rows] < NEAR_EDGE
        inputs.append(table.swapaxes(0, 1).astype(np.float16))
        answers.append(answer)
    return np.concatenate(inputs), np.concatenate(answers).astype(np.float32)


def initial_weights() -> Tensors:
    weights = {name: matrix(FEATURES, FEATURES, gain=0.8) for name in ("around", "own", "second")}
    weights |= {name: matrix(FEATURES, POOLED) for name in ("pooled", "centre")}
    weights |= {
        "first": matrix(WIDTH, FEATURES),
        "deep": matrix(POOLED, POOLED),
        "last": matrix(POOLED, OUTPUTS, gain=0.1),
    }
    weights |= {f"{name}_bias": torch.zeros(weights[name].shape[1]) for name in ("first", "second", "pooled", "deep")}
    weights["last_bias"] = torch.eye(OUTPUTS)[2].clone()  # to begin with, the quadric's normal
    return weights


def loss_of(outputs: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    cosine, outward = ((normalize(outputs[:, part]) * truth[:, part]).sum(1) for part in (NORMAL, OUTWARD))
    # Errors are not squared, so that a crease takes one side and no blend.
    misses = ((outputs - truth)[:, [STEP, EDGE_STEP]] ** 2 + 0.002).sqrt()
    surface = (2.002 - 2 * cosine).sqrt() + misses[:, 0]
    edge = truth[:, TRUST] * ((2.01 - 2 * outward).sqrt() + misses[:, 1])
    labels = torch.stack([truth[:, CRACK], truth[:, EDGE], (cosine > RIGHT).float()], 1)
    kinds = binary_cross_entropy_with_logits(outputs[:, [CRACK, EDGE, TRUST]], labels, reduction="none").mean(0)
    return surface.mean() + edge.mean() + 0.5 * kinds[0] + 0.8 * kinds[1] + 0.1 * kinds[2]


def fit_polish(
    examples: Sequence[tuple[np.ndarray, np.ndarray]], steps: int, checkpoint: Path, start: Arrays | None = None
) -> Arrays:
    """With a `start`, that network is fine-tuned."""
    torch.manual_seed(0)
    inputs, answers = (torch.from_numpy(np.concatenate(arrays)) for arrays in zip(*examples))

    def batch_loss(weights: Tensors) -> torch.Tensor:
        rows = torch.randint(len(inputs), (BATCH,))
        return loss_of(forward(weights, inputs[rows].swapaxes(0, 1).contiguous().float()).float(), answers[rows])

    task = TensorTask(start or initial_weights(), batch_loss, decay=0.01)
    return task.fit(steps, checkpoint, pace=0.7 if start else 1.5)
