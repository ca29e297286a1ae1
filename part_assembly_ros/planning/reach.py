"""Where the arm can get to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..preparation.scene import Scene
from ..settings import Settings


@dataclass(frozen=True, eq=False)
class Reach:
    """A ball round the arm's base."""

    centre: np.ndarray
    radius: float

    @classmethod
    def of(cls, scene: Scene, settings: Settings) -> Reach:
        return cls(scene.arm_base, settings.reach or np.inf)

    def includes(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.centre) ** 2).sum(-1) <= self.radius**2
