"""The `zero_shot` method. Both of its networks learn from whole, unlabelled shapes alone.

The prior's loop starts from the observed poses or, with `warm_start`, from those that a second network draws: one that
has learnt to put back together the boxes into which whole shapes were divided by their geometry.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...categories import PRIORS, category_named
from ...errors import InputError
from ...geometry.rigid import FLIPS
from ...geometry.surface import Surface
from ...io.paths import resolve
from ...learning.calibration import Calibrator
from ...learning.devices import device_of
from ...learning.pose_model.assembly import Answer, as_seen, assemble, by_size, motions_to
from ...learning.pose_model.consensus import BoxPoses, consensus
from ...learning.pose_model.kit import FLIPPED_NODES, LIKE_SHAPE, BoxedParts
from ...learning.pose_model.network import PoseNetwork
from ...learning.pose_model.sampler import Sampler
from ...learning.weights import SHIPPED, Weights
from ...preparation.scene import Scene
from ...settings import Settings
from ..protocol import PoseEstimate, Proposal
from . import latent_prior
from .confidence import cues_of, prior_cues
from .latent_prior import LatentPrior
from .loop import Loop, PartPoints
from .observed import fused, least_moved
from .prior import ShapePrior

NAME = "zero_shot"
PRIOR, INITIAL_POSES = "shape_prior", "initial_poses"  # the networks' names in a weights file
DRAWN_PARTS = 900
STEPS = {"observed": 4, "scratch": 10}  # of the initial pose network, whose path bends more with no rough poses
HYPOTHESES = 16  # that go through the loop in one batch
WARM_SHARE = 3  # a warm start is so near that it needs only one round in so many, and as much less noise


class ZeroShot:
    def __init__(self, settings: Settings, weights: Weights | None = None) -> None:
        category = category_named(settings.category, PRIORS)
        if not (weights or settings.weights or category):
            raise InputError(
                f"{NAME} needs a category that it has a prior for ({', '.join(PRIORS)}), or weights of your own; "
                f"the category is {settings.category!r}"
            )
        weights = weights or Weights.read(resolve(settings.weights or SHIPPED / f"{NAME}_{category}.safetensors"), NAME)
        self.settings, self.upright, device = settings, weights.facts["upright"], device_of(settings.device)
        is_latent = PRIOR not in weights.facts["designs"]
        if is_latent and not settings.warm_start:
            raise InputError("these weights hold a latent prior, which cannot assemble alone; set warm_start to true")
        prior_name, poses_name = latent_prior.NAMES if is_latent else (PRIOR, INITIAL_POSES)
        self.prior = weights.network(prior_name, LatentPrior if is_latent else ShapePrior).to(device)
        self.initial_poses = weights.network(poses_name, PoseNetwork).to(device)
        self.confidence = Calibrator(weights.arrays("confidence"))

    def warm_up(self) -> None:
        self.propose(Scene.of(dict(enumerate(np.random.default_rng(0).random((2, 30, 3))))))

    def propose(self, scene: Scene) -> Proposal:
        motions, cues = self.solve(scene)
        return Proposal(NAME, tuple(map(PoseEstimate, motions, self.confidence.chances(cues))), upright=self.upright)

    def solve(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion, and the cues to its confidence."""
        order = by_size(scene, NAME)
        parts = [scene.whole(index) for index in order]
        kit = BoxedParts.of(parts)
        rough = as_seen(kit, scene) if self.settings.start == "observed" else None
        layout, cues = (self.polish if isinstance(self.prior, LatentPrior) else self.search)(parts, kit, rough)
        return motions_to(layout, kit)[np.argsort(order)], cues[np.argsort(order)]

    def search(self, parts: list[Surface], kit: BoxedParts, rough: BoxPoses | None) -> tuple[BoxPoses, np.ndarray]:
        settings = self.settings
        loop = Loop(self.prior, PartPoints.of(parts, kit), self.upright, settings.seed)
        if settings.warm_start:
            answer = self.draw_initial_poses(kit, rough)
            layout = choose_flips(answer, kit, loop) if settings.rounds else answer.layout
            poses, _ = self.run(
                loop, layout[None], -(-settings.rounds // WARM_SHARE), settings.noise_level / WARM_SHARE
            )
        else:
            rough = rough and loop.facing_front(rough)
            starts = loop.pure_noise(HYPOTHESES) if rough is None else rough[None]
            poses, samples = self.run(loop, starts, settings.rounds, settings.noise_level)
            if rough is not None:
                poses = least_moved(poses, rough := loop.laid_over(rough[None], poses[None])[0], kit)
            answer = Answer(poses, consensus(samples, kit.sizes, True)[1], samples, rough, None)
        deviations = loop.denoised(poses[None]).deviations[0]
        if answer.rough is not None:
            answer = replace(answer, rough=loop.laid_over(answer.rough[None], poses[None])[0])
        result = fused(poses, answer.rough, loop.cloud, self.upright)
        cues = cues_of(answer, kit, result), prior_cues(answer, kit, deviations, settings.warm_start)
        return result.layout, np.hstack(cues)

    def run(self, loop: Loop, starts: BoxPoses, rounds: int, noise: float) -> tuple[BoxPoses, BoxPoses]:
        """The assembly on which the loop's hypotheses agree, like parts swapped as need be, and those hypotheses."""
        if not rounds:
            return starts[0], starts
        samples = starts[np.arange(HYPOTHESES) % len(starts.centres)]
        samples = loop.anneal(samples, rounds, noise, self.settings.push)
        return consensus(samples, loop.cloud.sizes, free=True)[0], samples

    def polish(self, parts: list[Surface], kit: BoxedParts, rough: BoxPoses | None) -> tuple[BoxPoses, np.ndarray]:
        answer, cloud = self.draw_initial_poses(kit, rough), PartPoints.of(parts, kit, latent_prior.POINTS)
        layout = self.prior.polish(answer.layout, cloud, self.settings.seed) if self.settings.rounds else answer.layout
        result = fused(layout, answer.rough, cloud, self.upright)
        # A file that version 0.1 calibrated knows only the first of the cues.
        return result.layout, cues_of(answer, kit, result)[:, : self.confidence.tensors["direct.weight"].shape[1]]

    def draw_initial_poses(self, kit: BoxedParts, rough: BoxPoses | None) -> Answer:
        boxes = BoxedParts.of_boxes(kit.centres, kit.axes, kit.sizes)
        sampler = Sampler(self.initial_poses, boxes, 0, self.settings.seed)
        answer = assemble(sampler, rough, DRAWN_PARTS, STEPS[self.settings.start], self.upright)
        return answer if answer.rough is None else replace(answer, layout=least_moved(answer.layout, answer.rough, kit))


def choose_flips(answer: Answer, kit: BoxedParts, loop: Loop) -> BoxPoses:
    """Initial poses are of boxes. Where the observed ones cannot tell, take the flip that the prior doubts least."""
    layout = answer.layout
    lopsided = np.linalg.norm(kit.shapes[:, FLIPPED_NODES] - kit.shapes[:, None], axis=2).max(1) > LIKE_SHAPE
    told = answer.rough is not None and np.einsum("nij,nij->n", answer.rough.axes, layout.axes).mean() > 1 + 2**0.5
    if told or not lopsided.any():
        return layout
    options = BoxPoses(layout.centres[None].repeat(len(FLIPS), 0), layout.axes @ FLIPS[:, None])
    return options[np.where(lopsided, loop.denoised(options).deviations.argmin(0), 0), np.arange(len(lopsided))]
