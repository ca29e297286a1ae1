"""The paper's loop: noise the assembly, denoise it with the prior, fit each part rigidly, push and pull, repeat.

H is the hypotheses, N the parts and P the points of them all. Poses are of the parts' boxes, in the kit's unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ...geometry.rigid import CUBE_ROTATIONS, fit, fit_heading, nearest_rotation
from ...geometry.surface import Surface
from ...learning.pose_model.consensus import HEADINGS, BoxPoses
from ...learning.pose_model.kit import BoxedParts, box_areas
from .prior import FINEST, POINTS, Regions, ShapePrior

FEWEST_POINTS = 3  # of a part
DENSE = 1000  # points from which a part's moments are taken
EVENNESS = 0.45  # a part's share of the points goes with this power of its area, as a region's does in training
STIFFNESS = 0.02  # RMS radii: holds a rod from spinning about itself, where the prior has nothing to say
TWIST = 2.5  # radians of noise for each RMS radius, as in training
KEPT = 0.7  # at most, of what the prior finds amiss in a round
OVERLAPPING = 0.35  # share of a part's points inside another's box, above which it is pushed away
STRAY = 0.12  # RMS radii: the gap to every other part, above which it is pulled in


@dataclass(frozen=True, eq=False)
class PartPoints:
    """Each part as the prior sees it, in the frame of its box."""

    points: np.ndarray  # (P, 3)
    part: np.ndarray  # (P,) ascending
    means: np.ndarray  # (N, 3)
    covariances: np.ndarray  # (N, 3, 3)
    sizes: np.ndarray  # (N, 3)
    shares: np.ndarray  # (N,) of the points

    @classmethod
    def of(cls, parts: Sequence[Surface], kit: BoxedParts, total: int = POINTS) -> PartPoints:
        shares = box_areas(kit.sizes) ** EVENNESS / (box_areas(kit.sizes) ** EVENNESS).sum()
        counts = np.maximum(np.round(total * shares).astype(int), FEWEST_POINTS)
        clouds = [part.box.local(part.sample(DENSE)) / kit.unit for part in parts]
        # Points at even steps along each part stand for it better than as many random ones.
        steps = [(len(cloud) * (np.arange(n) + 0.5) / n).astype(int) for cloud, n in zip(clouds, counts)]
        points = np.vstack([cloud[np.argsort(cloud[:, 0])[rows]] for cloud, rows in zip(clouds, steps)])
        moments = np.array([cloud.mean(0) for cloud in clouds]), np.array([np.cov(cloud.T) for cloud in clouds])
        return cls(points, np.repeat(range(len(parts)), counts), *moments, kit.sizes, shares)

    def posed(self, poses: BoxPoses) -> np.ndarray:
        """(H, P, 3)"""
        return np.matvec(poses.axes[:, self.part], self.points) + poses.centres[:, self.part]

    def centroids(self, poses: BoxPoses) -> np.ndarray:
        return np.matvec(poses.axes, self.means) + poses.centres

    def radius(self, poses: BoxPoses) -> np.ndarray:
        """(H, 1, 1) the RMS radius of each assembly."""
        centroids = self.centroids(poses)
        squared = ((centroids - (self.shares @ centroids)[:, None]) ** 2).sum(2) + np.linalg.trace(self.covariances)
        return np.sqrt(squared @ self.shares)[:, None, None]

    def by_part(self, values: np.ndarray) -> np.ndarray:
        """Sums (H, P, ...) to (H, N, ...)."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.part, prepend=-1)), 1)

    def fitted(self, poses: BoxPoses, goals: np.ndarray, weights: np.ndarray) -> BoxPoses:
        """Equation 7: the rigid poses that bring the (H, P, 3) points nearest to their goals, by (H, P) weights."""
        weights = (weights / self.by_part(weights)[:, self.part])[..., None]
        start, end = self.by_part(weights * self.points), self.by_part(weights * goals)
        offsets = self.points - start[:, self.part]
        cross = self.by_part((weights * (goals - end[:, self.part]))[..., None] * offsets[..., None, :])
        axes = nearest_rotation(cross + (STIFFNESS * self.radius(poses)[..., None]) ** 2 * poses.axes)
        return BoxPoses(end - np.matvec(axes, start), axes)


@dataclass(frozen=True, eq=False)
class Denoised:
    poses: BoxPoses  # the assemblies face the front
    deviations: np.ndarray  # (H, N) the prior's own doubt about each part's place, in the kit's unit


class Loop:
    def __init__(self, prior: ShapePrior, cloud: PartPoints, upright: bool, seed: int) -> None:
        self.prior, self.cloud, self.upright, self.rng = prior, cloud, upright, np.random.default_rng(seed)

    @torch.inference_mode()
    def denoised(self, poses: BoxPoses) -> Denoised:
        """Equations 5 to 7. Each part is one region of the noise."""
        cloud, centroids, radius = self.cloud, self.cloud.centroids(poses), self.cloud.radius(poses)
        middle = (cloud.shares @ centroids)[:, None]
        noisy = (cloud.posed(poses) - middle) / radius
        covariances = poses.axes @ cloud.covariances @ poses.axes.mT / radius[..., None] ** 2
        noisy, level, *regions = (
            torch.tensor(values, dtype=torch.float32, device=self.prior.exit.weight.device)
            for values in (
                noisy,
                np.full_like(radius, FINEST),
                np.broadcast_to(cloud.part, noisy.shape[:2]),
                ((centroids - middle) / radius)[:, cloud.part],
                covariances[:, cloud.part],
            )
        )
        goals, deviations = (
            values.double().numpy(force=True) for values in self.prior(noisy, level, Regions(*regions))
        )
        typical = cloud.by_part(deviations) / np.bincount(cloud.part) * radius[..., 0]
        return Denoised(cloud.fitted(poses, goals * radius, deviations**-2), typical)

    def laid_over(self, poses: BoxPoses, model: BoxPoses) -> BoxPoses:
        """Each whole assembly, moved to where its parts lie nearest to the model's."""
        cloud = self.cloud
        points, goals = np.broadcast_arrays(cloud.posed(poses), cloud.posed(model))
        rotations = (
            fit_heading(points, goals, np.ones(len(cloud.part))) if self.upright else fit(points, goals)[:, :3, :3]
        )
        rotated = poses.rotated(rotations)
        shifts = cloud.shares @ cloud.centroids(model) - cloud.shares @ cloud.centroids(rotated)
        return BoxPoses(rotated.centres + shifts[:, None], rotated.axes)

    def facing_front(self, rough: BoxPoses) -> BoxPoses:
        """The rough assembly, rotated as a whole to where the prior is surest of it."""
        axes = np.linalg.eigh(np.cov(self.cloud.posed(rough[None])[0].T))[1][:, ::-1]
        rotations = HEADINGS if self.upright else CUBE_ROTATIONS @ (axes * np.linalg.det(axes)).T
        for _ in range(2):
            scouts = self.denoised(rough.rotated(rotations))
            best = np.log(scouts.deviations).mean(1).argmin()
            rough, rotations = self.laid_over(rough[None], scouts.poses[best, None])[0], HEADINGS
        return rough

    def pure_noise(self, count: int) -> BoxPoses:
        """Starts for parts whose poses say nothing."""
        shape = count, len(self.cloud.sizes)
        return BoxPoses(self.rng.normal(size=(*shape, 3)), Rotation.random(shape=shape, rng=self.rng).as_matrix())

    def anneal(self, poses: BoxPoses, rounds: int, noise: float, push: float) -> BoxPoses:
        """The reverse diffusion. What was amiss at the start falls evenly to nothing, and so does the fresh `noise`."""
        for left in range(rounds, 0, -1):
            poses = self.noised(poses, noise * left / rounds)
            clean = self.denoised(poses).poses
            poses = between(clean, self.laid_over(poses, clean), (left - 1) / left * KEPT)
            if push:
                poses = BoxPoses(poses.centres + push * pushes(poses, self.cloud), poses.axes)
        return poses

    def noised(self, poses: BoxPoses, level: float) -> BoxPoses:
        """Each part shifted by a deviation of `level` RMS radii along each axis, and rotated to match."""
        shifts, twists = level * self.rng.normal(size=(2, *poses.centres.shape))
        rotations = Rotation.from_rotvec(TWIST * twists).as_matrix()
        return BoxPoses(poses.centres + shifts * self.cloud.radius(poses), rotations @ poses.axes)


def between(start: BoxPoses, end: BoxPoses, share: float | np.ndarray) -> BoxPoses:
    twists = Rotation.from_matrix(end.axes @ start.axes.mT, assume_valid=True).as_rotvec()
    axes = Rotation.from_rotvec(share * twists).as_matrix() @ start.axes
    return BoxPoses(start.centres + share * (end.centres - start.centres), axes)


def pushes(poses: BoxPoses, cloud: PartPoints) -> np.ndarray:
    """(H, N, 3): each part away from the middle of its overlaps (section 3.3), or towards its nearest neighbour.

    The paper's inequality pushes where the overlap is below the threshold; its text and its sense say above.
    """
    points, counts = cloud.posed(poses), np.bincount(cloud.part)
    local = np.einsum("hpnk,hnkl->hpnl", points[:, :, None] - poses.centres[:, None], poses.axes)
    beyond = local - local.clip(-cloud.sizes / 2, cloud.sizes / 2)
    distances = np.where(cloud.part[:, None] == np.arange(len(counts)), np.inf, np.linalg.norm(beyond, axis=-1))
    deep = cloud.by_part((distances == 0) * 1.0) > OVERLAPPING * counts[:, None]
    inside = ((distances == 0) & deep[:, cloud.part]).any(2)[..., None] * 1.0
    away = cloud.by_part(inside * (cloud.centroids(poses)[:, cloud.part] - points)) / cloud.by_part(inside).clip(1)
    pulls = np.zeros_like(away)
    for part in range(len(counts)):
        own, rows = cloud.part == part, np.arange(len(points))
        point, other = np.divmod(distances[:, own].reshape(len(rows), -1).argmin(1), len(counts))
        gap = np.minimum(distances[:, own].min((1, 2)), distances[:, :, part].min(1))
        stray = gap > STRAY * cloud.radius(poses)[:, 0, 0]
        pulls[:, part] = -np.matvec(poses.axes[rows, other], beyond[:, own][rows, point, other]) * stray[:, None]
    return away + pulls
