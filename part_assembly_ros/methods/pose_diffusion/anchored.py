"""Pieces placed by their boxes alone, for the weights files that have the fact `anchored`.

The assembly's frame is that of one piece's box, the anchor. Pieces whose poses are given are the network's condition.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...geometry.rigid import inverse
from ...learning.calibration import Calibrator
from ...learning.devices import device_of
from ...learning.pose_model.assembly import Answer, by_size, motions_to
from ...learning.pose_model.confidence import cues_of
from ...learning.pose_model.consensus import BoxPoses, consensus
from ...learning.pose_model.flow import FlowPath
from ...learning.pose_model.kit import BoxedParts
from ...learning.pose_model.network import PoseNetwork
from ...learning.pose_model.sampler import Sampler
from ...learning.weights import Weights
from ...preparation.scene import Scene
from ...settings import Settings
from ..protocol import PoseEstimate
from .pieces import NAME

DRAWS, STEPS = 32, 6


class AnchoredDiffusion:
    def __init__(self, settings: Settings, weights: Weights, path: FlowPath | None = None) -> None:
        self.settings, self.path = settings, path
        self.confidence = Calibrator(weights.arrays("confidence"))
        self.network = weights.network("poses", PoseNetwork).to(device_of(settings.device))

    def guess(self, scene: Scene, given: dict[int, np.ndarray]) -> list[PoseEstimate]:
        motions, cues = self.solve(scene, given)
        return list(map(PoseEstimate, motions, self.confidence.chances(cues)))

    def solve(self, scene: Scene, given: dict[int, np.ndarray] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion into the frame of the `given` motions, and the cues to its confidence."""
        order = by_size(scene, NAME)
        given = given or {int(order[0]): np.eye(4)}
        order = np.array(sorted(order, key=lambda index: index not in given))
        kit = BoxedParts.of([scene.whole(index) for index in order])
        boxes = np.array([given.get(index, np.eye(4)) @ scene.whole(index).box.pose for index in order])
        known, local = np.isin(order, list(given)), inverse(boxes[0]) @ boxes
        rough = BoxPoses(local[:, :3, 3] / kit.unit * known[:, None], local[:, :3, :3])
        sampler = Sampler(self.network, kit, 0, self.settings.seed, self.path)
        hint = replace(sampler.hint(rough, facing=True), given=sampler.tensor(known[None, :, None]))
        samples = sampler.draw(DRAWS, hint, STEPS)
        layout, distances = consensus(samples, kit.sizes, free=False)
        flipped, flips = sampler.flipped(layout, hint)
        motions = boxes[0] @ motions_to(flipped, kit)
        motions[known] = [given[index] for index in order[known]]
        back = np.argsort(order)
        return motions[back], cues_of(Answer(layout, distances, samples, None, hint), kit, flips)[back]
