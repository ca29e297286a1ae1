"""From many sampled assemblies to the one that most of them agree with."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...geometry.rigid import CUBE_ROTATIONS, nearest_rotation, yaw

AGREEMENT = 0.14  # of the assembly's radius: the distance at which two placements of a part stop counting as one
SAME_SIZE = 0.06  # relative: boxes this similar can swap without changing how the assembly looks
FAR = 1e3
MIRROR = np.diag([-1.0, 1, 1])
HEADINGS = yaw(np.arange(4) * np.pi / 2).round()


@dataclass(frozen=True, eq=False)
class BoxPoses:
    """Boxes in the assembly's frame, with or without a leading axis of samples."""

    centres: np.ndarray  # (..., N, 3)
    axes: np.ndarray  # (..., N, 3, 3)

    def __getitem__(self, index: object) -> BoxPoses:
        return BoxPoses(self.centres[index], self.axes[index])  # type: ignore[call-overload]

    def rotated(self, rotation: np.ndarray) -> BoxPoses:
        return BoxPoses(self.centres @ rotation.swapaxes(-1, -2), rotation[..., None, :, :] @ self.axes)

    def scaled(self, factor: float) -> BoxPoses:
        return BoxPoses(factor * self.centres, self.axes)

    def codes(self, sizes: np.ndarray) -> np.ndarray:
        """(..., N, 12) whose Euclidean distance is about the RMS distance that a box's points would have to move."""
        spread = (self.axes * sizes[:, None] / 12**0.5) @ self.axes.swapaxes(-1, -2)
        return np.concatenate([self.centres, spread.reshape(*spread.shape[:-2], 9)], -1)


def radius_of(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """About the radius of an assembly of (..., N, 3) boxes."""
    return (np.linalg.norm(centres, axis=-1) + 0.3 * np.linalg.norm(sizes, axis=-1)).max(-1)


def swappable(sizes: np.ndarray) -> np.ndarray:
    difference = np.abs(sizes[:, None] - sizes)
    return (difference < SAME_SIZE * (np.maximum(sizes[:, None], sizes) + sizes.max() / 6)).all(-1)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ((a * a).sum(-1)[..., None] + (b * b).sum(-1)[..., None, :] - 2 * a @ b.swapaxes(-1, -2)).clip(0)


def nearest_axes(axes: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The same (..., 3, 3) axes, renamed by the cube rotations that bring them nearest to the model's."""
    relative = (axes.swapaxes(-1, -2) @ model).reshape(*axes.shape[:-2], 9)
    return axes @ CUBE_ROTATIONS[(relative @ CUBE_ROTATIONS.reshape(-1, 9).T).argmax(-1)]


def aligned(samples: BoxPoses, model: BoxPoses, sizes: np.ndarray, free: bool) -> tuple[BoxPoses, np.ndarray]:
    """Each sample laid over the model, and each part's (K, N) distance from it in radii.

    If `free`, a sample may rotate by right angles about the vertical, and its like parts may swap.
    """
    count, radius = len(sizes), radius_of(model.centres, sizes)
    rotated = samples.rotated((HEADINGS if free else HEADINGS[:1])[:, None])
    barred = FAR * ~(swappable(sizes) if free else np.eye(count, dtype=bool))
    costs = squared_distances(model.codes(sizes), rotated.codes(sizes)) / radius**2
    gains = np.exp(-costs / AGREEMENT**2) - 0.01 * costs - barred
    sample, part = np.arange(len(samples.centres)), np.arange(count)
    heading = gains.max(-1).sum(-1).argmax(0)
    partner = np.array([linear_sum_assignment(gain, maximize=True)[1] for gain in gains[heading, sample]])
    distances = np.sqrt(costs[heading[:, None], sample[:, None], part, partner])
    return rotated[heading[:, None], sample[:, None], partner], distances


def consensus(samples: BoxPoses, sizes: np.ndarray, free: bool) -> tuple[BoxPoses, np.ndarray]:
    """The most typical sample, each part averaged with those that agree; and every sample's (K, N) distances."""
    if free:  # the networks learn from mirror images too, so each sample's is as good a sample
        drawn, images = len(samples.centres), samples.rotated(MIRROR)
        samples = BoxPoses(
            np.concatenate([samples.centres, images.centres]), np.concatenate([samples.axes, images.axes @ MIRROR])
        )
    (draws, count), radius = samples.centres.shape[:2], np.median(radius_of(samples.centres, sizes))
    codes = samples.rotated((HEADINGS if free else HEADINGS[:1])[:, None]).codes(sizes).astype(np.float32)
    barred = FAR * ~(swappable(sizes) if free else np.eye(count, dtype=bool))
    support = np.zeros((len(codes), draws, draws))
    for part in range(count):
        partners = codes[:, :, barred[part] == 0]
        costs = squared_distances(codes[0, :, part], partners.reshape(-1, 12)).reshape(draws, *partners.shape[:3])
        support += np.exp(-costs.min(-1) / (AGREEMENT * radius) ** 2).swapaxes(0, 1)
    # Not an image, in which a part would sit where only its mirror image fits.
    model = samples[support.max(0).sum(1)[: drawn if free else draws].argmax()]
    for _ in range(2):
        others, distances = aligned(samples, model, sizes, free)
        weights = np.exp(-((distances / AGREEMENT) ** 2)) + 1e-12
        weights /= weights.sum(0)
        axes = nearest_rotation((weights[..., None, None] * nearest_axes(others.axes, model.axes)).sum(0))
        model = BoxPoses((weights[..., None] * others.centres).sum(0), axes)
    return model, distances
