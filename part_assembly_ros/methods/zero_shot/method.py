"""The `zero_shot` method. Both of its networks learn from whole, unlabelled shapes alone.

The prior's loop is local. So it starts from initial poses that a second network draws, one that has learnt to put back
together the slabs and rods into which whole shapes were cut by their geometry.
"""

from __future__ import annotations

import numpy as np

from ...categories import PRIORS, category_named
from ...errors import InputError
from ...geometry.rigid import CUBE_ROTATIONS, FLIPS, motion_of
from ...geometry.surface import Surface
from ...io.paths import resolve
from ...learning.calibration import Calibrator
from ...learning.devices import device_of
from ...learning.pose_model.assembly import Answer, as_seen, assemble, by_size, motions_to
from ...learning.pose_model.confidence import cues_of
from ...learning.pose_model.consensus import BoxPoses, radius_of
from ...learning.pose_model.kit import FLIPPED_NODES, LIKE_SHAPE, BoxedParts, box_areas
from ...learning.pose_model.network import PoseNetwork
from ...learning.pose_model.sampler import Sampler
from ...learning.weights import SHIPPED, Weights
from ...preparation.scene import Scene
from ...settings import Settings
from ..protocol import PoseEstimate, Proposal
from .loop import Loop, PartPoints
from .prior import ShapePrior

NAME = "zero_shot"
INITIAL_POSES = "seater"  # the initial pose network's name in a weights file of format 1
DRAWN_PARTS = 600
POINTS = 480  # of the whole assembly in the loop
FEWEST_POINTS = 16  # of a part
STEPS = {"observed": 4, "scratch": 10}  # of the initial pose network, whose path bends more with no rough poses
RIVALS = 2  # single samples that go through the loop beside the consensus
RIVAL_MARGIN = 0.6  # a rival wins only with this share of the consensus's error: the prior scores noisily
ASSEMBLED_ANGLE, ASSEMBLED_SHIFT = np.radians(7), 0.08  # radians and radii: median corrections that are mere error
TRUST, TRUSTED_OFFSET = 0.9, 0.12  # the most that the seen centres weigh, and the offset that halves it
SAME_SIDE = 0.08  # relative difference within which two sides of a box may swap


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
        self.prior = weights.network("prior", ShapePrior).to(device)
        self.initial_poses = weights.network(INITIAL_POSES, PoseNetwork).to(device)
        self.confidence = Calibrator(weights.arrays("confidence"))

    def warm_up(self) -> None:
        self.propose(Scene.of(dict(enumerate(np.random.default_rng(0).random((2, 30, 3))))))

    def propose(self, scene: Scene) -> Proposal:
        motions, cues = self.solve(scene)
        return Proposal(NAME, tuple(map(PoseEstimate, motions, self.confidence.chances(cues))), upright=self.upright)

    def solve(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion, and the cues to its confidence."""
        order, settings = by_size(scene, NAME), self.settings
        parts = [scene.whole(index) for index in order]
        kit = BoxedParts.of(parts)
        sampler = Sampler(self.initial_poses, BoxedParts.of_boxes(kit.centres, kit.axes, kit.sizes), 0, settings.seed)
        rough = as_seen(kit, scene) if settings.start == "observed" else None
        answer = assemble(sampler, rough, DRAWN_PARTS, STEPS[settings.start], self.upright)
        if answer.rough is not None and is_assembled(answer.rough, answer.layout, kit):
            layout = answer.rough
        else:
            layout = self.refine(answer, kit, parts)
        cues = cues_of(answer, kit, np.full((len(parts), 4), 0.25))
        return motions_to(layout, kit)[np.argsort(order)], cues[np.argsort(order)]

    def refine(self, answer: Answer, kit: BoxedParts, parts: list[Surface]) -> BoxPoses:
        shares, each = box_areas(kit.sizes) / box_areas(kit.sizes).sum(), max(FEWEST_POINTS, POINTS // len(parts))
        unit = np.sqrt(shares @ (answer.layout.codes(kit.sizes) ** 2).sum(1))
        points = np.array([part.box.local(np.resize(part.sample(each), (each, 3))) for part in parts]) / kit.unit / unit
        loop = Loop(
            self.prior, PartPoints(points, kit.sizes / unit, shares), self.settings.noise_level, self.settings.seed
        )
        rivals = answer.samples[np.argsort(answer.distances[: len(answer.samples.centres)].mean(1))[:RIVALS]]
        centres = np.concatenate([answer.layout.centres[None], rivals.centres]) / unit
        axes = np.concatenate([answer.layout.axes[None], rivals.axes])
        if answer.rough is not None:
            axes = nearest_equivalent(axes, answer.rough.axes, kit.sizes)
            # Where little was amiss, what was seen is about as good a witness as the initial pose network.
            off = np.median(np.linalg.norm(answer.rough.centres / unit - centres[0], axis=1))
            centres += TRUST / (1 + (off / TRUSTED_OFFSET) ** 2) * (answer.rough.centres / unit - centres)
        estimates = motion_of(axes, centres)
        if answer.rough is None or angles_between(answer.rough, BoxPoses(centres[0], axes[0])).mean() > np.pi / 4:
            estimates = choose_flips(estimates, kit, loop)
        poses = loop.run(estimates, self.settings.rounds, self.settings.push)
        best = poses[(loop.errors(poses).mean(1) * np.r_[RIVAL_MARGIN, np.ones(RIVALS)]).argmin()]
        return BoxPoses(unit * best[:, :3, 3], best[:, :3, :3])


def nearest_equivalent(axes: np.ndarray, seen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of the rotations that give the same boxes as the (..., N, 3, 3) axes, those nearest to the ones `seen`."""
    swapped = np.abs(CUBE_ROTATIONS) @ sizes.T
    allowed = (np.abs(swapped - sizes.T) < SAME_SIDE * np.maximum(swapped, sizes.T)).all(1).T
    closeness = np.einsum("...nij,nik,qjk->...nq", axes, seen, CUBE_ROTATIONS, optimize=True)
    return axes @ CUBE_ROTATIONS[np.where(allowed, closeness, -np.inf).argmax(-1)]


def angles_between(seen: BoxPoses, layout: BoxPoses) -> np.ndarray:
    return np.arccos(((np.einsum("nij,nij->n", seen.axes, layout.axes) - 1) / 2).clip(-1, 1))


def is_assembled(seen: BoxPoses, layout: BoxPoses, kit: BoxedParts) -> bool:
    """Whether the assembly is already as good as the initial pose network could make it, and so is best left alone."""
    shifts = np.linalg.norm(layout.centres - seen.centres, axis=1) / radius_of(layout.centres, kit.sizes)
    angles = angles_between(seen, BoxPoses(layout.centres, nearest_equivalent(layout.axes, seen.axes, kit.sizes)))
    typical = np.median(angles) < ASSEMBLED_ANGLE and np.median(shifts) < ASSEMBLED_SHIFT
    return bool(typical and shifts.max() < 2.5 * ASSEMBLED_SHIFT and np.sort(angles)[-1] < 6 * ASSEMBLED_ANGLE)


def choose_flips(estimates: np.ndarray, kit: BoxedParts, loop: Loop) -> np.ndarray:
    """The initial poses are of boxes. Of a part's flips in its box, take the one that the prior changes least."""
    lopsided = np.linalg.norm(kit.shapes[:, FLIPPED_NODES] - kit.shapes[:, None], axis=2).max(1) > LIKE_SHAPE
    if not lopsided.any():
        return estimates
    flips = motion_of(FLIPS)
    return estimates @ flips[np.where(lopsided, loop.errors(estimates[0] @ flips[:, None]).argmin(0), 0)]
