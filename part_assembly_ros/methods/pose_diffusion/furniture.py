"""Pose diffusion for furniture, which has an up and a front."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...categories import FURNITURE, PIECES, WORDS, category_named
from ...errors import InputError
from ...learning.calibration import Calibrator
from ...learning.devices import device_of
from ...learning.pose_model.assembly import as_seen, assemble, by_size, motions_to
from ...learning.pose_model.confidence import cues_of
from ...learning.pose_model.consensus import BoxPoses, aligned
from ...learning.pose_model.furniture import network_class
from ...learning.pose_model.kit import BoxedParts
from ...learning.pose_model.sampler import Sampler
from ...learning.weights import Weights
from ...plan import Basis
from ...preparation.scene import Scene
from ...preparation.views import View
from ...settings import Settings
from ..protocol import PoseEstimate, Proposal
from .features import Scanned, mating_features
from .mating import mated
from .pieces import NAME
from .snapping import snapped

DRAWN_PARTS, STEPS = 220, 8  # beyond about 24 samples, more steps help and more samples do not
SUREST_JOINT = 0.95  # the confidence of parts all of whose pins and holes are used
UNMOVED = 0.15  # units: a part that its joints move no farther bears the network's layout out


def is_one_view(scene: Scene) -> bool:
    return scene.view is View.CAMERA or (scene.view is View.SHEETS and scene.table is not None)


@dataclass(frozen=True, eq=False)
class Guess:
    """The network's answer. All but `order` is by falling size, and lengths are in the kit's unit."""

    order: np.ndarray  # the rows of the scene's parts
    kit: BoxedParts
    layout: BoxPoses
    samples: BoxPoses
    cues: np.ndarray


class PoseDiffusion:
    def __init__(self, settings: Settings, weights: Weights) -> None:
        self.settings = settings
        self.confidence = Calibrator(weights.arrays("confidence"))
        self.network = weights.network("poses", network_class(weights)).to(device_of(settings.device))
        category = category_named(settings.category)
        if settings.category and not category:
            known = ", ".join(word for name in FURNITURE + PIECES for word in WORDS[name])
            if category_named(settings.category, PIECES):
                raise InputError(f"{settings.weights} is a model of furniture, and not of {settings.category}")
            raise InputError(f"{NAME} knows no category {settings.category!r}; leave it empty, or use one of {known}")
        self.category = ["", *self.network.categories].index(category)

    def warm_up(self) -> None:
        self.propose(Scene.of(dict(enumerate(np.random.default_rng(0).random((2, 30, 3))))))

    def propose(self, scene: Scene) -> Proposal:
        guess = self.guess(scene)
        layout, trust = self.joined(scene, guess)
        chances, joined = np.array(self.confidence.chances(guess.cues)), trust > 0
        if joined.any():
            moves = np.linalg.norm(layout.centres[joined, None] - guess.layout.centres, axis=2).min(1)
            chances = np.where(joined, SUREST_JOINT * trust, chances * np.mean(moves < UNMOVED))
        estimates = [
            PoseEstimate(motion, float(chance), basis=Basis.CONTACT if exact else Basis.PRIOR)
            for motion, chance, exact in zip(motions_to(layout, guess.kit), chances, joined)
        ]
        return Proposal(NAME, tuple(estimates[row] for row in np.argsort(guess.order)), upright=True)

    def solve(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion by the network, and the cues to its confidence."""
        guess = self.guess(scene)
        return motions_to(guess.layout, guess.kit)[np.argsort(guess.order)], guess.cues[np.argsort(guess.order)]

    def guess(self, scene: Scene) -> Guess:
        order = by_size(scene, NAME)
        kit = BoxedParts.of([scene.whole(index) for index in order], is_one_view(scene))
        sampler = Sampler(self.network, kit, self.category, self.settings.seed)
        rough = as_seen(kit, scene) if self.settings.start == "observed" else None
        answer = assemble(sampler, rough, DRAWN_PARTS, STEPS)
        layout, flips = sampler.flipped(answer.layout, answer.hint)
        layout = snapped(layout, kit.sizes) if self.settings.refine else layout
        samples = aligned(answer.samples, layout, kit.sizes, free=rough is None)[0]
        return Guess(order, kit, layout, samples, cues_of(answer, kit, flips))

    def joined(self, scene: Scene, guess: Guess) -> tuple[BoxPoses, np.ndarray]:
        """The layout with pins in their holes, and `mated`'s trust. One view shows too little of either."""
        if self.settings.refine and not guess.kit.one_view:
            parts, unit = [Scanned.of(scene.parts[index], scene.noise) for index in guess.order], guess.kit.unit
            if features := mating_features(parts):
                layout, trust = mated(parts, features, guess.layout.scaled(unit), guess.samples.scaled(unit))
                return layout.scaled(1 / unit), trust
        return guess.layout, np.zeros(len(guess.order))
