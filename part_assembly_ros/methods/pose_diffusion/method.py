"""The `pose_diffusion` method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ...categories import PIECES, category_named
from ...io.paths import resolve
from ...learning.weights import SHIPPED, Weights
from ...preparation.scene import Scene
from ...settings import Settings
from ..protocol import Method, Proposal
from .anchored import AnchoredDiffusion
from .contact_diffusion import ContactDiffusion, Describe
from .furniture import PoseDiffusion, is_one_view
from .pieces import NAME, PieceDiffusion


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
        return (self.for_views if is_one_view(scene) else self.for_scans).propose(scene)
