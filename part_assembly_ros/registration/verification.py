"""The absolute test of a pose: whatever its rivals do, does the measurement bear it out?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .absence import missing_shares, visibility
from .evidence import depth_margin
from .free_space import render
from .model import Model
from .observation import Observation

OUTLIER = 3.5  # standard deviations
# The shares at which each kind of misfit alone makes another part as likely as this one.
MOST_UNEXPLAINED, MOST_CONTRADICTED, MOST_MISSING = 0.07, 0.02, 0.05
RIM = 0.5  # pixels, along one side of a mask
SHARPNESS = 8.0  # the log-odds that a part without misfit is this one
LEAST_SEEN, FEWEST_SEEN = 0.15, 60  # of what faces the sensor, and points: with less, anything fits somewhere
# Nats for each point of such a share. Of two poses, the one that needs no excuse is a little likelier.
CONTRADICTED_COST, MISSING_COST, UNSEEN_COST = 4.0, 1.5, 0.2


@dataclass(frozen=True, eq=False)
class Fit:
    """One pose of one kind of part, and how well it agrees with what was measured."""

    kind: int
    model_from_observed: np.ndarray
    residuals: np.ndarray
    residual_cost: float = 0.0  # the mean for a point, in nats
    unexplained: float = 0.0  # share of the points that are off the surface
    contradicted: float = 0.0  # share of the surface that the camera saw through, or that is under the table
    missing: float = 0.0  # share that should have been seen, and of which there is no sign
    unseen: float = 0.0  # share that was hidden, outside the image or not scanned
    rim: float = 0.0  # share that a sensor's blur at the outline may contradict

    @property
    def absence_cost(self) -> float:
        return MISSING_COST * self.missing + UNSEEN_COST * self.unseen

    @property
    def cost(self) -> float:
        """Nats a point, by which poses are ranked before they are compared closely."""
        return self.residual_cost + CONTRADICTED_COST * self.contradicted + self.absence_cost

    @property
    def misfit(self) -> float:
        """From 1 on, the measurement is more likely of something else."""
        contradicted = self.contradicted / (MOST_CONTRADICTED + self.rim)
        shares = self.unexplained / MOST_UNEXPLAINED, contradicted, self.missing / MOST_MISSING
        return float(np.linalg.norm(shares))

    @property
    def support(self) -> float:
        """The chance that the measurement is of this part at all."""
        enough = min(1.0, (1 - self.unseen) / (2 * LEAST_SEEN), len(self.residuals) / (2 * FEWEST_SEEN))
        return float(expit(SHARPNESS * (1 - self.misfit)) * enough)


def outlier_margin(model: Model, sigma: float) -> float:
    """Beyond which a point is not of the model."""
    return max(OUTLIER * sigma, depth_margin(model, sigma))


def verify(
    observation: Observation,
    model: Model,
    kind: int,
    poses: np.ndarray,
    residuals: np.ndarray,
    sigma: float,
    samples: int,
) -> list[Fit]:
    """For (K, 4, 4) poses, with the (K, N) residuals of the observation's first points, on so many of the samples."""
    count, camera = residuals.shape[1], observation.camera
    beyond = model.resolution + 3 * sigma  # a sensor rounds edges off, and a part within the tolerance is right
    nearest = np.minimum(residuals, observation.table_distances(observation.points[:count]))
    costs = (np.minimum(nearest / sigma, OUTLIER) ** 2).mean(1) / 2
    off = nearest > outlier_margin(model, sigma)
    unexplained = (off & ~observation.sparse[:count]).mean(1) if off.any() else np.zeros(len(poses))

    agreeing, against, facing = (
        shares.sum(1) for shares in render(model, poses, camera, observation.table, beyond, samples)
    )
    if camera and camera.sees_around:
        contradicted, missing = against / (agreeing + against + 1e-9), np.zeros(len(poses))
        unseen = 1 - np.minimum((agreeing + against) / (visibility(model, poses, camera, samples).sum(1) + 1e-9), 1)
    else:
        contradicted = against / (facing + 1e-9 if camera else min(samples, len(model.outside)) / 2)
        missing, unseen = missing_shares(model, poses, observation, sigma, samples)
    rim = RIM / np.sqrt(len(observation.dense) / observation.share) if camera and camera.sees_around else 0.0
    rows = zip(poses, residuals, costs, unexplained, contradicted, missing, unseen, np.full(len(poses), rim))
    return [Fit(kind, *row) for row in rows]
