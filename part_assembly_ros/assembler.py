"""The pipeline: clouds, to a scene, to a method's proposal, to a plan that a robot can build."""

from __future__ import annotations

import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import methods
from .errors import InputError
from .methods.auto import required_confidence
from .methods.protocol import PoseEstimate, Proposal
from .plan import Plan
from .planning.place import place
from .planning.warm_up import compile_placement, prepare_product
from .preparation.clustering import find_parts
from .preparation.scene import Scene
from .settings import Settings


class Assembler:
    """Takes the settings as keywords. Refuses a bad one, a missing file or an absent device with an InputError."""

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings.of(settings)
        if self.settings.device.startswith("cuda"):  # refused even by a method that would not use it
            from .learning.devices import device_of

            device_of(self.settings.device)
        self.method = methods.create(self.settings.method, self.settings)
        self.reference: Hashable = None  # changes with the reference file
        if self.settings.reference:
            from .methods.reference.design import version_of
            from .methods.reference.method import Reference

            self.reference = version_of(self.settings.reference)
            if self.settings.method in ("auto", "reference") and (product := Reference(self.settings).product):
                prepare_product(product, self.settings)

    def warm_up(self) -> None:
        """Load and compile now what the first plan would otherwise wait for."""
        self.method.warm_up()
        compile_placement()

    def assemble(
        self,
        clouds: Mapping[int, ArrayLike] | np.ndarray,
        background: ArrayLike | None = None,
        viewpoint: ArrayLike = (0, 0, 0),
        site: np.ndarray | None = None,
        z_is_up: bool = True,
        arm_base: ArrayLike = (0, 0, 0),
    ) -> Plan:
        """Plan for each label's (N, 3) points, in metres.

        `background` is whatever else is in view, the table included, and `viewpoint` where the camera is. The
        assembly is built on the xy-plane of the 4x4 pose `site`, if one is given. The setting `reach` counts from
        `arm_base`. One (N, 3) array, with no background, is a view without labels of parts that lie apart on a table.
        """
        started = time.perf_counter()
        if isinstance(clouds, np.ndarray):
            if background is not None:
                raise InputError("a background needs labelled parts: give a mapping from label to (N, 3) points")
            clouds, background = find_parts(clouds, viewpoint)
        plan = self.plan(Scene.of(clouds, background, viewpoint, site, z_is_up, arm_base))
        return replace(plan, seconds=time.perf_counter() - started)

    def plan(self, scene: Scene) -> Plan:
        started = time.perf_counter()
        return replace(self.place(scene, self.propose(scene)), seconds=time.perf_counter() - started)

    def place(self, scene: Scene, proposal: Proposal, built: Sequence[int] = ()) -> Plan:
        """Around the parts that are `built`, or else around the anchor."""
        settings = self.settings
        least, built = required_confidence(settings, proposal), built or [settings.anchor] * bool(settings.anchor)
        placed = place(scene, proposal, settings, least, built)
        plan = Plan(placed.parts, placed.order, proposal.method, 0.0, proposal.notes, placed.warnings)
        return replace(plan, matches=proposal.matches)

    def propose(self, scene: Scene) -> Proposal:
        """The method's estimates for the parts that have a shape, and a reason for each of the others."""
        if (anchor := self.settings.anchor) and anchor not in scene.labels:
            raise InputError(f"anchor is {anchor}, but the parts are {', '.join(map(str, scene.labels))}")
        usable = scene.usable()
        if len(usable) > 1 or (usable and self.settings.reference):
            proposal = self.method.propose(scene.only(usable))
        else:
            proposal = Proposal(self.settings.method, (PoseEstimate(None, reason="it is the only part"),) * len(usable))
        estimates, shapeless = (
            dict(zip(usable, proposal.estimates)),
            PoseEstimate(None, reason="too few points to show a shape"),
        )
        return replace(proposal, estimates=tuple(estimates.get(index, shapeless) for index in range(len(scene.parts))))
