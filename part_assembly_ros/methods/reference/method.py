"""`reference`: the parts are located in a file of the finished product."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...geometry.box import smallest_box
from ...geometry.surface import Surface
from ...io.files import METRES_PER
from ...io.node import Node
from ...plan import SURE
from ...preparation.scene import Scene
from ...product import Product
from ...registration.assembly import Assembly
from ...settings import Settings
from ..protocol import PoseEstimate, Proposal
from .cad.estimates import locate_in_assembly
from .cad.kinds import assembly_of
from .design import read_design, version_of
from .shape.estimates import locate_in_shape
from .shape.places import Shape

UNIT_NAMES = {"m": "metres", "cm": "centimetres", "mm": "millimetres", "in": "inches"}
PLAUSIBLE = 2.2  # ratio of sizes beyond which a unit is not worth trying; inches and centimetres differ by 2.54
PART_SHARE, SHARE_SPREAD = 0.35, 3.5  # some part spans this share of one shape, to within this factor
WARM_UP_POINTS = 600


@lru_cache(maxsize=1)
def loaded(location: str, *_: Hashable) -> tuple[Shape | list[Node], float | None, dict[float, Assembly]]:
    """The content, its unit, and room for its assembly in each unit. A change of some other setting finds them here."""
    design = read_design(location)
    return Shape(design.content) if isinstance(design.content, Surface) else design.content, design.metres_per_unit, {}


class Reference:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.content, self.metres_per_unit, self._assemblies = loaded(
            settings.reference, version_of(settings.reference), settings.tolerance
        )
        if not isinstance(self.content, Shape) and self.metres_per_unit is not None:
            self.assembly(self.metres_per_unit).prepare()

    def assembly(self, metres: float) -> Assembly:
        """Given the length of the file's unit."""
        assert not isinstance(self.content, Shape)
        if metres not in self._assemblies:
            self._assemblies[metres] = assembly_of(self.content, metres, self.settings.tolerance)
        return self._assemblies[metres]

    @property
    def product(self) -> Product | None:
        """Of a CAD assembly that states its unit; otherwise the parts have to be seen first."""
        if isinstance(self.content, Shape) or self.metres_per_unit is None:
            return None
        return self.assembly(self.metres_per_unit).product

    @property
    def diagonal(self) -> float:
        if isinstance(self.content, Shape):
            return self.content.diagonal
        return float(np.linalg.norm(np.ptp(np.vstack([node.vertices for node in self.content]), axis=0)))

    def warm_up(self) -> None:
        """Locate half of a part or of the shape: too little for the quick path, so that every kernel runs."""
        metres, content = self.metres_per_unit or 1.0, self.content
        surface = content.surface if isinstance(content, Shape) else self.assembly(metres).catalogue.models[0].outside
        half = Surface(surface.points[surface.box.local(surface.points)[:, 0] > 0])
        self._locate(Scene.of({1: half.sample(WARM_UP_POINTS)}), 1.0 if isinstance(content, Shape) else metres)

    def propose(self, scene: Scene) -> Proposal:
        if self.metres_per_unit is not None:
            return self._in_stated_unit(scene, self.metres_per_unit)
        proposals = {}
        for unit in self._likely_units(scene):
            proposals[unit] = self._locate(scene, METRES_PER[unit])
            if recognised(proposals[unit]) > len(scene.parts) / 2:
                break
        unit = max(proposals, key=lambda unit: recognised(proposals[unit]), default="")
        if not unit or not recognised(proposals[unit]):
            note = f"The reference states no unit, and the parts fit it in none of {', '.join(UNIT_NAMES.values())}."
            estimates = (PoseEstimate(None, reason="fits the reference in no unit"),) * len(scene.parts)
            return Proposal("reference", estimates, notes=(note,))
        return noted(proposals[unit], f"The reference states no unit; the parts fit it in {UNIT_NAMES[unit]}.")

    def _in_stated_unit(self, scene: Scene, metres: float) -> Proposal:
        proposal = self._locate(scene, metres)
        if recognised(proposal):
            return proposal
        note = f"No part fits the reference, which is {self.diagonal * metres:.3g} m across in the unit it states."
        return noted(proposal, note)

    def _locate(self, scene: Scene, metres: float) -> Proposal:
        if isinstance(self.content, Shape):
            return locate_in_shape(self.content, scene, metres, self.settings)
        return locate_in_assembly(self.assembly(metres), scene, self.settings)

    def _likely_units(self, scene: Scene) -> list[str]:
        """Those in which the parts are about the right size, the likeliest first."""
        sizes = np.array([np.linalg.norm(part.box.size) for part in scene.parts])
        area = sum(len(part) * part.spacing**2 for part in scene.parts)
        nodes = [] if isinstance(self.content, Shape) else self.content
        own, errors = np.array([np.linalg.norm(smallest_box(node.vertices).size) for node in nodes]), {}
        for unit, metres in METRES_PER.items():
            if not isinstance(self.content, Shape):
                ratios = np.log(sizes[:, None] / (own * metres))
                if np.abs(ratios).min() < np.log(PLAUSIBLE):
                    errors[unit] = np.minimum(np.abs(ratios).min(1), np.log(PLAUSIBLE)).mean()
            elif (np.abs(np.log(sizes / (PART_SHARE * self.diagonal * metres))) < np.log(SHARE_SPREAD)).any():
                errors[unit] = abs(np.log(area / (self.content.area * metres**2) + 1e-300))
        return sorted(errors, key=errors.__getitem__)


def recognised(proposal: Proposal) -> int:
    """Parts that are surely in the reference, even if their pose is in doubt."""
    return sum(bool(estimate.name) or estimate.confidence >= SURE for estimate in proposal.estimates)


def noted(proposal: Proposal, note: str) -> Proposal:
    return replace(proposal, notes=(note, *proposal.notes))
