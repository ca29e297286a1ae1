"""Pose diffusion for the pieces of a broken object or of a figure, which have no up and no front.

The assembly's frame is that of one piece's box, the anchor. Pieces that `matching` can join are given to the
network as a condition, and it places the others around them.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...geometry.rigid import inverse, moved
from ...learning.calibration import Calibrator
from ...learning.devices import device_of
from ...learning.pose_model.assembly import Answer, by_size, motions_to
from ...learning.pose_model.confidence import cues_of
from ...learning.pose_model.consensus import Layout, consensus
from ...learning.pose_model.flow import Path
from ...learning.pose_model.kit import Kit
from ...learning.pose_model.network import PoseNetwork
from ...learning.pose_model.sampler import Sampler
from ...learning.weights import Weights
from ...plan import SURE, Basis
from ...preparation.scene import Scene
from ...settings import Settings
from ..matching.method import Matching
from ..protocol import PoseEstimate, Proposal

NAME = "pose_diffusion"
DRAWS, STEPS = 32, 6
PLAUSIBLE = 0.15  # of the diagonal: a doubtful fit is kept if it is this near to the network's guess, or far surer


class AnchoredDiffusion:
    def __init__(self, settings: Settings, weights: Weights, path: Path | None = None) -> None:
        self.settings, self.matching, self.path = settings, Matching(replace(settings, weights="")), path
        self.confidence = Calibrator(weights.arrays("confidence"))
        self.network = weights.network("poses", PoseNetwork).to(device_of(settings.device))

    def warm_up(self) -> None:
        self.matching.warm_up()
        self.solve(Scene.of(dict(enumerate(np.random.default_rng(0).random((2, 30, 3))))))

    def propose(self, scene: Scene) -> Proposal:
        by_size(scene, NAME)  # refuses too many parts before any work is done
        fits = (
            self.matching.propose(scene).estimates if self.settings.refine else (PoseEstimate(None),) * len(scene.parts)
        )
        found = {
            i: motion for i, estimate in enumerate(fits) if (motion := estimate.assembly_from_observed) is not None
        }
        given = {i: motion for i, motion in found.items() if fits[i].confidence >= SURE}
        if len(given) == len(fits):
            return Proposal(NAME, fits)
        motions, cues = self.solve(scene, given)
        estimates, clouds = (
            list(map(PoseEstimate, motions, self.confidence.chances(cues))),
            [p.sample(100) for p in scene.parts],
        )
        diagonal = np.linalg.norm(np.ptp(np.vstack([moved(*pair) for pair in zip(motions, clouds)]), axis=0))
        for i, motion in found.items():
            apart = np.linalg.norm(moved(motion, clouds[i]).mean(0) - moved(motions[i], clouds[i]).mean(0))
            if i in given or (
                given and (apart < PLAUSIBLE * diagonal or fits[i].confidence > 2 * estimates[i].confidence)
            ):
                estimates[i] = fits[i] if i in given else replace(fits[i], basis=Basis.PRIOR)
        return Proposal(NAME, tuple(estimates))

    def solve(self, scene: Scene, given: dict[int, np.ndarray] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion into the frame of the `given` motions, and the cues to its confidence."""
        order = by_size(scene, NAME)
        given = given or {int(order[0]): np.eye(4)}
        order = np.array(sorted(order, key=lambda index: index not in given))
        kit = Kit.of([scene.whole(index) for index in order])
        boxes = np.array([given.get(index, np.eye(4)) @ scene.whole(index).box.pose for index in order])
        known, local = np.isin(order, list(given)), inverse(boxes[0]) @ boxes
        rough = Layout(local[:, :3, 3] / kit.unit * known[:, None], local[:, :3, :3])
        sampler = Sampler(self.network, kit, 0, self.settings.seed, self.path)
        hint = replace(sampler.hint(rough, facing=True), given=sampler.tensor(known[None, :, None]))
        samples = sampler.draw(DRAWS, hint, STEPS)
        layout, distances = consensus(samples, kit.sizes, free=False)
        turned, flips = sampler.flipped(layout, hint)
        motions = boxes[0] @ motions_to(turned, kit)
        motions[known] = [given[index] for index in order[known]]
        back = np.argsort(order)
        return motions[back], cues_of(Answer(layout, distances, samples, None, hint), kit, flips)[back]
