"""When a new cloud only updates the plan, and when it calls for another."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..assembler import Assembler
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..methods.protocol import PoseEstimate, Proposal
from ..plan import SURE, Basis, Plan
from ..planning.place import place
from ..preparation.scene import Scene
from .locating import Observation
from .progress import BUMPED, Progress


class Session:
    """Holds one plan at a time. A call that raises leaves it as it was."""

    def __init__(self, plans: int = 0) -> None:
        self.progress: Progress | None = None
        self.plans = plans  # made so far; it numbers them
        self.tried: list[Observation] = []  # strays that were found to have no place

    def see(self, assembler: Assembler, scene: Scene, stamp: int) -> None:
        may_plan = not assembler.settings.on_request
        if self.progress is None:
            if may_plan:
                self.start(assembler, scene, stamp)
            return
        before, now = self.progress, self.progress.after(scene, stamp)
        # Strays that keep changing are an arm at work, and are not worth a solve until they lie still.
        fresh = (
            now.strays and not alike(now.strays, self.tried) and (not before.strays or alike(now.strays, before.strays))
        )
        unseen = len(now.hidden) == len(now.stamps)
        other_scene = len(now.strays) > 1 and len(now.strays) >= len(scene.parts) / 2 and now.hidden >= set(now.built)
        if may_plan and not now.targets and (now.begun or fresh or unseen):
            self.start(assembler, scene, stamp)
        elif may_plan and fresh and (other_scene or not now.begun):
            plan, self.tried = assembler.plan(scene), now.strays
            sure = {label for label in plan.order if plan.parts[label].confidence >= SURE}
            gains = sure & {stray.label for stray in now.strays} and (other_scene or len(plan.order) > len(now.targets))
            if gains or (other_scene and unseen and not now.begun):
                self.adopt(plan, stamp)
            else:
                self.progress = now
        else:
            self.progress = now

    def replan(self, assembler: Assembler, scene: Scene, stamp: int) -> None:
        """From scratch, unless part of the assembly is built and in view: then on from where that stands."""
        now = self.progress and self.progress.after(scene, stamp)
        if now and now.begun and set(now.built) - now.hidden:
            self.adopt(resumed(now, assembler, scene), stamp)
            self.progress = replace(self.progress, stamps=now.stamps, hidden=now.hidden, begun=True)  # type: ignore[type-var]
        else:
            self.start(assembler, scene, stamp)

    def start(self, assembler: Assembler, scene: Scene, stamp: int) -> None:
        """From scratch, whatever was known before."""
        self.adopt(assembler.plan(scene), stamp)

    def adopt(self, plan: Plan, stamp: int) -> None:
        self.progress, self.plans, self.tried = Progress.of(plan, self.plans + 1, stamp), self.plans + 1, []


def alike(masks: list[Observation], others: list[Observation]) -> bool:
    """Whether each mask lies where one of the others does, and has its size."""

    def same(a: Observation, b: Observation) -> bool:
        first, second = a.cloud.box, b.cloud.box
        return bool(np.abs(np.r_[first.centre - second.centre, first.size - second.size]).max() <= 0.1 * first.size[0])

    return all(any(same(mask, other) for other in others) for mask in masks)


def resumed(now: Progress, assembler: Assembler, scene: Scene) -> Plan:
    """The same assembly, around the largest built part that is in view, with a new order for what is left."""
    parts = dict(now.plan.parts)
    base = max(set(now.built) - now.hidden, key=lambda label: parts[label].box.size[:2].prod())
    bump, built = inverse(parts[base].motion), [base]
    for label in now.built:
        carried = bump @ now.targets[label]
        if label in now.hidden:  # it is fastened to the rest, and went along
            parts[label] = replace(parts[label], observed=carried, motion=parts[base].motion)
        if label != base and now.shapes[label].distance(parts[label].observed, carried) < BUMPED * now.diagonal:
            built.append(label)
    clouds = tuple(Surface(moved(part.observed, part.points)) for part in parts.values())
    # The targets have been made to fit already, and are as exact as a drawing.
    basis = Basis.CONTACT if parts[base].basis is Basis.CONTACT else Basis.CAD
    estimates = tuple(
        PoseEstimate(
            part.motion if part.placed else None, part.confidence, part.reason, part.name, part.observed, basis=basis
        )
        for part in parts.values()
    )
    scene = replace(scene, labels=tuple(parts), parts=clouds, table=None)
    settings = replace(assembler.settings, clearance=0.0)  # the targets have theirs already
    placed = place(scene, Proposal(now.plan.method, estimates), settings, 0.0, built)
    return replace(now.plan, parts=placed.parts, order=placed.order, warnings=placed.warnings)
