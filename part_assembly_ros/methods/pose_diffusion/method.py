"""The `pose_diffusion` method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...categories import FURNITURE, PIECES, WORDS, category_named
from ...errors import InputError
from ...io.paths import resolve
from ...learning.calibration import Calibrator
from ...learning.devices import device_of
from ...learning.pose_model.assembly import as_seen, assemble, by_size, motions_to
from ...learning.pose_model.confidence import cues_of
from ...learning.pose_model.kit import BoxedParts
from ...learning.pose_model.network import PoseNetwork
from ...learning.pose_model.sampler import Sampler
from ...learning.weights import SHIPPED, Weights
from ...preparation.scene import Scene
from ...preparation.views import View
from ...settings import Settings
from ..protocol import Method, PoseEstimate, Proposal
from .anchored import AnchoredDiffusion
from .contact_diffusion import ContactDiffusion, Describe
from .pieces import NAME, PieceDiffusion
from .snapping import snapped

DRAWN_PARTS, STEPS = 220, 8  # beyond about 24 samples, more steps help and more samples do not


def create(settings: Settings, matching: Callable[[Settings], Method], describe: Describe) -> Method:
    """For the kind of model that the settings name: of furniture, or of pieces."""
    subject = category_named(settings.category, PIECES)
    shipped = SHIPPED / f"{NAME}{'_' * bool(subject)}{subject}.safetensors"
    weights = Weights.read(resolve(settings.weights or shipped), NAME)
    if "contacts" in weights.facts["designs"] or weights.facts.get("anchored"):
        model = (
            AnchoredDiffusion(settings, weights)
            if weights.facts.get("anchored")
            else ContactDiffusion(settings, weights, describe)
        )
        return PieceDiffusion(model, matching(replace(settings, weights="")) if settings.refine else None)
    if settings.weights:
        return PoseDiffusion(settings, weights)
    for_views = Weights.read(SHIPPED / f"{NAME}_view.safetensors", NAME)
    return ByView(PoseDiffusion(settings, weights), PoseDiffusion(settings, for_views))


@dataclass(frozen=True)
class ByView:
    """Learning to read one camera's view costs a network some of its exactness on full scans, so there are two."""

    for_scans: PoseDiffusion
    for_views: PoseDiffusion

    def warm_up(self) -> None:
        self.for_scans.warm_up()

    def propose(self, scene: Scene) -> Proposal:
        one_view = scene.view is View.CAMERA or (scene.view is View.SHEETS and scene.table is not None)
        return (self.for_views if one_view else self.for_scans).propose(scene)


class PoseDiffusion:
    def __init__(self, settings: Settings, weights: Weights) -> None:
        self.settings = settings
        self.confidence = Calibrator(weights.arrays("confidence"))
        self.network = weights.network("poses", PoseNetwork).to(device_of(settings.device))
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
        motions, cues = self.solve(scene)
        return Proposal(NAME, tuple(map(PoseEstimate, motions, self.confidence.chances(cues))), upright=True)

    def solve(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion, and the cues to its confidence."""
        order = by_size(scene, NAME)
        kit = BoxedParts.of([scene.whole(index) for index in order])
        sampler = Sampler(self.network, kit, self.category, self.settings.seed)
        answer = assemble(
            sampler, as_seen(kit, scene) if self.settings.start == "observed" else None, DRAWN_PARTS, STEPS
        )
        layout, flips = sampler.flipped(answer.layout, answer.hint)
        layout = snapped(layout, kit.sizes) if self.settings.refine else layout
        return motions_to(layout, kit)[np.argsort(order)], cues_of(answer, kit, flips)[np.argsort(order)]
