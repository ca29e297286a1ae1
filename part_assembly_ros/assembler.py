"""The pipeline: clouds, to a method's proposal, to a plan."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from . import methods
from .plan import SURE, PartPlan, Plan
from .scene import Scene
from .settings import Settings


class Assembler:
    def __init__(self, **settings: Any) -> None:
        self.settings = Settings.of(settings)
        name = self.settings.method
        if name == "auto":
            name = "reference" if self.settings.reference else "matching"
        self.method = methods.create(name, self.settings)

    def assemble(self, clouds: Any) -> Plan:
        started = time.perf_counter()
        scene = Scene.of(clouds)
        proposal = self.method.propose(scene)
        parts = {}
        for label, part, seat in zip(scene.labels, scene.parts, proposal.seats):
            placed = seat.assembly_from_observed is not None and seat.confidence >= SURE
            guess = np.eye(4) if seat.assembly_from_observed is None else seat.assembly_from_observed
            motion = guess if placed else np.eye(4)
            parts[label] = PartPlan(label, part.box.pose, part.box, motion, placed, seat.confidence, np.zeros(3), guess)
        return Plan(parts, [], proposal.method, time.perf_counter() - started, proposal.notes)
