"""Several parts as one rigid body, as a segmenter sees them once they are joined."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..geometry.mesh import Mesh, mesh_of, triangles_of
from ..geometry.rigid import moved
from ..geometry.surface import Surface
from ..geometry.triangles import sample_triangles
from .correspondences import MeshTarget
from .evidence import UNSEEN_NOISE
from .global_search import Field
from .icp import register
from .model import Model
from .observation import Observation

SAMPLES = 20_000
STARTS, POINTS = 24, 300  # that are refined, and on how many points
SCALES = (0.04, 0.02, 0.01, 0.006, 0.004, 0.002, 0.002)  # of the mask's size
EXPLAINED, TIE = 0.9, 0.02  # shares of the points


class Compound:
    def __init__(self, models: Sequence[Model], compound_from_model: Sequence[np.ndarray] | np.ndarray) -> None:
        self.models, self.poses = models, compound_from_model
        self.tolerance = float(np.median([model.tolerance for model in models]))

    @cached_property
    def mesh(self) -> Mesh:
        placed = zip(self.models, self.poses, strict=True)
        return mesh_of(np.concatenate([moved(pose, triangles_of(model.mesh)) for model, pose in placed]))

    @cached_property
    def field(self) -> Field:
        return Field(Surface(sample_triangles(triangles_of(self.mesh), SAMPLES)[0]))

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.field.surface.box.size))

    def margin(self, observation: Observation) -> float:
        return max(self.tolerance, 1.5 * UNSEEN_NOISE * observation.noise)

    def locate(self, observation: Observation, seed: int = 0) -> np.ndarray:
        """(K, 4, 4) compound from observed, for a mask of some of the parts: the poses that explain it best."""
        if observation.size > 1.2 * self.size:
            return np.empty((0, 4, 4))
        points, margin = observation.points[:POINTS], self.margin(observation)
        starts = self.field.poses(observation.surface, np.zeros(SAMPLES, bool), np.random.default_rng(seed))[0]
        starts = np.concatenate([np.eye(4)[None], starts[:STARTS]])
        scales = np.maximum(np.multiply(SCALES, observation.size), margin / 2)
        found = register(points, MeshTarget.of(self.mesh, None, len(points)), starts, scales)
        shares = (found.residuals < margin).mean(1)
        best = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > max(EXPLAINED, shares.max() - TIE))]
        return found.motions[best]
