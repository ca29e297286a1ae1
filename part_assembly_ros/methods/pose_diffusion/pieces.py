"""Pose diffusion for pieces, which have no up and no front.

With refinement, another method first joins what it can verify. The rest is placed around those pieces.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ...geometry.rigid import moved
from ...learning.pose_model.assembly import by_size
from ...plan import SURE, Basis
from ...preparation.scene import Scene
from ..protocol import Method, PoseEstimate, Proposal

NAME = "pose_diffusion"
PLAUSIBLE = 0.15  # of the diagonal: a doubtful fit is kept if it is this near to the network's guess, or far surer


class PieceModel(Protocol):
    def guess(self, scene: Scene, given: dict[int, np.ndarray]) -> list[PoseEstimate]:
        """A pose for every part, in the frame of the `given` motions."""


@dataclass(frozen=True)
class PieceDiffusion:
    model: PieceModel
    refiner: Method | None

    def warm_up(self) -> None:
        if self.refiner:
            self.refiner.warm_up()
        self.model.guess(Scene.of(dict(enumerate(np.random.default_rng(0).random((2, 300, 3))))), {})

    def propose(self, scene: Scene) -> Proposal:
        by_size(scene, NAME)  # refuses too many parts before any work is done
        fits = self.refiner.propose(scene).estimates if self.refiner else (PoseEstimate(None),) * len(scene.parts)
        found = {i: motion for i, fit in enumerate(fits) if (motion := fit.assembly_from_observed) is not None}
        given = {i: motion for i, motion in found.items() if fits[i].confidence >= SURE}
        if len(given) == len(fits):
            return Proposal(NAME, fits)
        estimates, clouds = self.model.guess(scene, given), [part.sample(100) for part in scene.parts]
        guessed = [moved(np.asarray(guess.assembly_from_observed), cloud) for guess, cloud in zip(estimates, clouds)]
        diagonal = np.linalg.norm(np.ptp(np.vstack(guessed), axis=0))
        for i, motion in found.items():
            apart = np.linalg.norm(moved(motion, clouds[i]).mean(0) - guessed[i].mean(0))
            if i in given:
                estimates[i] = fits[i]
            elif given and (apart < PLAUSIBLE * diagonal or fits[i].confidence > 2 * estimates[i].confidence):
                estimates[i] = replace(fits[i], basis=Basis.PRIOR)
        return Proposal(NAME, tuple(estimates))
