"""Fit the patch descriptor: among an object's keypoints, each one's counterpart must come out nearest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch.nn.functional import binary_cross_entropy_with_logits

from ...geometry.rigid import inverse, moved
from ...learning.weights import Arrays
from ...methods.matching.descriptor import BEARINGS, CONSTANTS, HARMONICS, LAYERS, SIGNATURE, forward
from ...methods.matching.models import Models
from ...methods.matching.patches import CHANNELS, SECTORS, WIDTH, patches, steady_frames
from ...methods.matching.scans import prepare
from ...synthetic.fractures.breaking import Broken
from .task import Tensors, TensorTask, matrix

FEATURES, POOLED = 80, 160  # the network's widths
PAIRS_KEPT, OTHERS_KEPT = 600, 120  # of an object
PAIRS, OTHERS, OBJECTS = 96, 16, 4  # in a batch: of each object, and how many objects
CORRESPONDING = 1.4  # spacings between two keypoints that count as one place
APART = 4.0  # spacings from which two keypoints count as different places
SPIN_ANGLES = torch.arange(12) * (2 * torch.pi / 12)


@dataclass(frozen=True, eq=False)
class KeypointPairs:
    """Corresponding keypoints of one object, and some keypoints from anywhere on it."""

    on_seam: bool  # the keypoints lie side by side, not face to face
    pairs: np.ndarray  # (2, SECTORS, P, WIDTH) float16
    places: np.ndarray  # (P, 3) spacings
    rotations: np.ndarray  # (P,) the angle of one keypoint's first axis in the other's frame
    others: np.ndarray  # (SECTORS, O, WIDTH)
    on_crack: np.ndarray  # (O,)


def pairs_of(broken: Broken, rng: np.random.Generator, models: Models) -> list[KeypointPairs]:
    scans = prepare(broken.points, models)
    frames = [steady_frames(scan, np.arange(len(scan.points))) for scan in scans.pieces]
    backs = [inverse(scan.scan_from_observed) for scan in scans.pieces]
    place = np.vstack([moved(back, s.places * scans.spacing) for back, s in zip(backs, scans.pieces)]) / scans.spacing
    axes = np.concatenate([frame @ back[:3, :3].T for frame, back in zip(frames, backs)])
    owner = np.repeat(np.arange(len(frames)), list(map(len, frames)))

    def inputs(chosen: np.ndarray) -> np.ndarray:
        table = np.empty((SECTORS, len(chosen), WIDTH), np.float16)
        for index, scan in enumerate(scans.pieces):
            rows = chosen[owner[chosen] == index] - np.searchsorted(owner, index)
            table[:, owner[chosen] == index] = patches(scan, rows, frames[index][rows], scans.noise)
        return table

    seams = np.concatenate([scan.on_seam for scan in scans.pieces])
    near = cKDTree(place).query_pairs(CORRESPONDING, output_type="ndarray")
    near = near[owner[near[:, 0]] != owner[near[:, 1]]]
    originals, examples = cKDTree(np.vstack(broken.points) / scans.spacing), []
    for on_seam, hand in (False, 1), (True, -1):
        pairs = near[(seams[near].all(1) | (not on_seam)) & (hand * axes[near, 2].prod(1).sum(1) < -0.6)]
        if len(pairs) < PAIRS:
            continue
        # Small pieces are the hard ones, and have the fewest keypoints.
        favour = 1 / np.sqrt(np.bincount(owner)[owner[pairs]].min(1))
        a, b = pairs[np.argsort(rng.exponential(size=len(pairs)) / favour)[:PAIRS_KEPT]].T
        both = axes[a, :2] @ axes[b, :2].swapaxes(1, 2) * [1, hand]
        rotations = np.arctan2(both[:, 0, 1] + both[:, 1, 0], both[:, 0, 0] - both[:, 1, 1])
        others = rng.choice(len(place), OTHERS_KEPT)
        on_crack = np.concatenate(broken.on_crack)[originals.query(place[others])[1]]
        examples.append(
            KeypointPairs(on_seam, np.stack([inputs(a), inputs(b)]), place[a], rotations, inputs(others), on_crack)
        )
    return examples


def initial_weights() -> Tensors:
    weights = {"pooling": matrix(FEATURES, POOLED), "pooling_bias": torch.zeros(POOLED)}
    weights |= {"signature": matrix(POOLED, SIGNATURE), "bearing": matrix(HARMONICS - 1, FEATURES, BEARINGS)}
    weights |= {"crack": matrix(POOLED, 1, gain=0.1), "crack_bias": torch.zeros(1), "gains": torch.tensor([3.5, 3.0])}
    for layer in range(LAYERS):
        for part in "real", "imaginary":
            weights[f"{part}{layer}"] = matrix(HARMONICS, FEATURES if layer else WIDTH, FEATURES, gain=0.5)
        weights[f"bias{layer}"] = torch.zeros(FEATURES)
    return weights


def mirrored(inputs: np.ndarray) -> np.ndarray:
    """The patches of the object's mirror image."""
    result = np.roll(inputs[::-1], 1, axis=0)
    result[..., 3:-2:CHANNELS] *= -1
    return result


def batch_of(examples: Sequence[KeypointPairs], rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
    inputs, places, rotations, on_crack, hands = [], [], [], [], []
    for example in (examples[i] for i in rng.choice(len(examples), OBJECTS)):
        rows, others = rng.choice(len(example.rotations), PAIRS, replace=False), rng.choice(OTHERS_KEPT, OTHERS)
        table = np.concatenate([*example.pairs[:, :, rows], example.others[:, others]], axis=1)
        mirror = rng.random() < 0.5
        inputs.append(mirrored(table) if mirror else table)
        places.append(example.places[rows])
        rotations.append(example.rotations[rows] * (-1 if mirror else 1))
        on_crack.append(example.on_crack[others])
        hands.append(-1 if example.on_seam else 1)
    return tuple(
        torch.from_numpy(x).float() for x in (np.hstack(inputs), *map(np.array, (places, rotations, on_crack, hands)))
    )


def loss_of(weights: Tensors, outputs: list[torch.Tensor], answers: list[torch.Tensor]) -> torch.Tensor:
    """Three terms: finding the counterpart by signature, finding it with its rotation, and telling crack from skin."""
    (logits, signatures, bearings), (places, rotations, on_crack, hands) = outputs, answers
    signatures = signatures.reshape(OBJECTS, -1, SIGNATURE)
    bearings = bearings.reshape(HARMONICS - 1, 2, OBJECTS, -1, BEARINGS)
    one, two = slice(PAIRS), slice(PAIRS, 2 * PAIRS)
    alike = signatures[:, one] @ (signatures[:, two] * weights["signature_signs"]).mT
    (c, s), (d, t) = bearings[:, :, :, one].unbind(1), (bearings[:, :, :, two] * weights["bearing_signs"]).unbind(1)
    t = t * hands[:, None, None]
    parts = torch.cat([c @ d.mT - s @ t.mT, c @ t.mT + s @ d.mT]).permute(1, 2, 3, 0)

    def waves(angles: torch.Tensor) -> torch.Tensor:
        phases = angles[..., None] * torch.arange(1, HARMONICS)
        return torch.cat([phases.cos(), phases.sin()], -1)

    own = alike.diagonal(dim1=1, dim2=2)
    own_rotated = own + (parts.diagonal(dim1=1, dim2=2).mT * waves(rotations)).sum(-1)
    rivals = alike.masked_fill(torch.cdist(places, places) < APART, -50)
    rivals_rotated = rivals + (parts @ waves(SPIN_ANGLES).T).logsumexp(-1)

    def contrast(right: torch.Tensor, wrong: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.softplus(torch.stack([wrong.logsumexp(1), wrong.logsumexp(2)]) - right).mean()

    crack = binary_cross_entropy_with_logits(logits.reshape(OBJECTS, -1)[:, 2 * PAIRS :], on_crack)
    return contrast(own, rivals) + contrast(own_rotated, rivals_rotated) + crack


def fit_descriptor(
    examples: Sequence[KeypointPairs], steps: int, checkpoint: Path, start: Arrays | None = None
) -> Arrays:
    """With a `start`, that network is fine-tuned."""
    torch.manual_seed(0)
    rng, constants = np.random.default_rng(0), {name: torch.tensor(value).float() for name, value in CONSTANTS.items()}

    def batch_loss(learnt: Tensors) -> torch.Tensor:
        weights, (inputs, *answers) = {**learnt, **constants}, batch_of(examples, rng)
        outputs = [output.float() for output in forward(weights, inputs)]
        with torch.autocast("cpu", enabled=False):  # rivals differ by less than bfloat16 resolves
            return loss_of(weights, outputs, answers)

    task = TensorTask(start or initial_weights(), batch_loss, decay=0.04)
    return task.fit(steps, checkpoint, pace=0.7 if start else 1.2)
