"""When a new cloud only updates the plan, and when it calls for another."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ..assembler import Assembler
from ..clouds import checked_parts
from ..errors import InputError
from ..plan import SURE, Plan
from ..preparation.scene import Scene, Setup
from .half_built import half_built
from .masks import Mask
from .progress import Progress, key_frames_of
from .resuming import after_bump, is_outdated, resumed, with_new_grasps
from .track import tracks_of


class Session:
    """Keeps one plan at a time while a robot carries it out. A call that raises leaves it as it was.

    `see` and `replan` take the arguments of `Assembler.assemble`, and the cloud's `stamp` in nanoseconds if it has one.
    """

    def __init__(self, assembler: Assembler, plans: int = 0) -> None:
        self.assembler = assembler  # may be replaced at any time
        self.progress: Progress | None = None
        self.plans = plans  # made so far; it numbers them
        self.newest = 0  # the stamp before which a cloud is out of date
        self.remark = ""  # why the last call did not do what it usually does
        self._reference = assembler.reference  # that the plan was made with
        self._built: list[int] = []  # before the targets were withdrawn
        self._tried: Sequence[Mask] = ()  # strays that were found to have no place

    @property
    def plan(self) -> Plan | None:
        """As it may be acted on."""
        if self.progress is None:
            return None
        plan = self.progress.shown
        return replace(plan, warnings=(*plan.warnings, self.remark)) if self.remark else plan

    def is_out_of_date(self, stamp: int) -> bool:
        return self.progress is not None and 0 < stamp < self.newest

    def see(
        self,
        clouds: Mapping[int, ArrayLike],
        background: ArrayLike | None = None,
        viewpoint: ArrayLike = (0, 0, 0),
        *,
        stamp: int = 0,
        **setup: Unpack[Setup],
    ) -> Plan | None:
        """Take in a new cloud. There is no plan only under `on_request`, until `replan` is called."""
        assembler, before = self.assembler, self.progress
        if self.is_out_of_date(stamp):
            self.remark = f"a cloud was ignored: it is {(self.newest - stamp) / 1e9:.3g} s out of date"
            return self.plan
        masks = checked_parts(clouds)
        if before is None or assembler.reference != self._reference:
            if not assembler.settings.on_request:
                self.start(masks, background, viewpoint, stamp=stamp, **setup)
            elif before:
                self.progress = replace(before, withdrawn="the reference has changed; call assemble")
        else:
            unchanged = before.unchanged(masks, np.asarray(viewpoint, dtype=float))
            if before.is_repeated(len(masks), len(unchanged)) and not self._has_fresh_strays(before, before):
                self.progress = before.restamped(stamp, unchanged)
            else:
                known = {label: key_frame.cleaned for label, key_frame in unchanged.items()}
                scene = Scene.of(masks, background, viewpoint, **setup, known=known)
                scene = scene.with_sensor(next(iter(unchanged.values())).sensor) if unchanged else scene
                self._update(before, before.after(scene, stamp, unchanged, assembler.settings.seed), scene, stamp)
        self.newest, self.remark = max(self.newest, stamp), ""
        return self.plan

    def replan(
        self,
        clouds: Mapping[int, ArrayLike],
        background: ArrayLike | None = None,
        viewpoint: ArrayLike = (0, 0, 0),
        *,
        stamp: int = 0,
        **setup: Unpack[Setup],
    ) -> Plan:
        """Plan again: around the parts that are built if there are any, and else from scratch."""
        assembler, before = self.assembler, self.progress
        scene, remark = Scene.of(clouds, background, viewpoint, **setup), ""
        if before is None or assembler.reference != self._reference:
            self._adopt(started(assembler, scene, stamp), assembler)
        else:
            # A cloud from before the last step says nothing new of the parts, but still shows the surroundings.
            unchanged = before.unchanged(checked_parts(clouds), scene.viewpoint)
            now = (
                before if self.is_out_of_date(stamp) else before.after(scene, stamp, unchanged, assembler.settings.seed)
            )
            built = self._built if before.withdrawn else before.built if now.withdrawn else now.built
            if now.begun and any(now.tracks[label].seen for label in built):
                self._adopt(resumed(after_bump(now, built) if now.withdrawn else now, assembler, scene), assembler)
            elif not loses_parts(now, fresh := started(assembler, scene, stamp), scene, bool(now.begun and built)):
                self._adopt(fresh, assembler)
            else:
                self._keep(before, now, scene)
                remark = "too little of the kit is in view to plan again, so the plan is kept"
        self.newest, self.remark = max(self.newest, stamp), remark
        assert self.plan is not None
        return self.plan

    def start(
        self,
        clouds: Mapping[int, ArrayLike],
        background: ArrayLike | None = None,
        viewpoint: ArrayLike = (0, 0, 0),
        *,
        stamp: int = 0,
        **setup: Unpack[Setup],
    ) -> None:
        """Plan from this cloud alone, whatever was known before."""
        assembler = self.assembler
        self._adopt(started(assembler, Scene.of(clouds, background, viewpoint, **setup), stamp), assembler)
        self.newest, self.remark = stamp, ""

    def step_done(self, stamp: int = 0) -> Plan:
        """The robot has released the current part at its target. Clouds from before `stamp` cannot contradict it."""
        now = self.progress
        if now is None or (now.current is None and now.unacknowledged is None):
            raise InputError("there is no step under way" + (f": {now.withdrawn}" if now and now.withdrawn else ""))
        # The camera may have been quicker. Then the next part still lies where it did, and is not the one meant.
        if now.current is None or (now.unacknowledged is not None and now.tracks[now.current].seen):
            self.progress = now.acknowledged()
        elif (part := now.shown.parts[now.current]).state == "blocked" and not part.flip:
            raise InputError(f"part {part.label} is blocked: {part.reason or 'it has no way in'}")
        else:
            self.progress = now.vouched_for(now.current)
        self.newest = max(self.newest, stamp)
        assert self.plan is not None
        return self.plan

    def _update(self, before: Progress, now: Progress, scene: Scene, stamp: int) -> None:
        assembler = self.assembler
        may_plan, unseen = not assembler.settings.on_request, not any(track.seen for track in now.tracks.values())
        fresh = self._has_fresh_strays(before, now)
        other_scene = len(now.strays) > max(1, len(scene.parts) / 2 - 0.5)
        other_scene &= not any(now.tracks[label].seen for label in now.built)
        if may_plan and is_outdated(now, before):
            self._adopt(resumed(now, assembler, scene), assembler)
        elif may_plan and not now.plan.order and (fresh or unseen or (now.begun and not now.assembly)):
            self._adopt(started(assembler, scene, stamp), assembler)
        elif may_plan and fresh and (other_scene or not (now.begun or now.assembly)):
            other = started(assembler, scene, stamp)
            sure = {label for label in other.plan.order if other.plan.parts[label].confidence >= SURE}
            gains = sure & {stray.label for stray in now.strays}
            if (gains and (other_scene or len(other.plan.order) > len(now.plan.order))) or (
                other_scene and unseen and not now.begun
            ):
                self._adopt(other, assembler)
            else:
                self._keep(before, now, scene)
            self._tried = self.progress.strays if self.progress else ()
        else:
            self._keep(before, now, scene)
            self._tried = now.strays if fresh else self._tried

    def _has_fresh_strays(self, before: Progress, now: Progress) -> bool:
        """Strays that keep changing are an arm at work, and are not worth a solve until they lie still."""
        still = not before.strays or alike(now.strays, before.strays)
        return bool(now.strays) and still and not alike(now.strays, self._tried)

    def _keep(self, before: Progress, now: Progress, scene: Scene) -> None:
        if now.withdrawn and not before.withdrawn:
            self._built = before.built
        self.progress = with_new_grasps(now, self.assembler, scene)

    def _adopt(self, progress: Progress, assembler: Assembler) -> None:
        self.plans, self._reference, self._tried = self.plans + 1, assembler.reference, ()
        self.progress = replace(progress, plan=replace(progress.plan, number=self.plans))


def started(assembler: Assembler, scene: Scene, stamp: int) -> Progress:
    """From this cloud alone."""
    began, settings = time.perf_counter(), assembler.settings
    proposal = assembler.propose(scene)
    plan = assembler.place(scene, proposal)
    tracks = tracks_of(plan, proposal, scene.noise, settings.tolerance, stamp)
    now = Progress(plan, tracks, proposal.assembly, key_frames_of(scene, {label: {label} for label in tracks}, {}))
    if now.assembly and not settings.anchor and (partly := half_built(now, scene, stamp, settings.seed)):
        now = resumed(partly, assembler, scene)
    return replace(now, plan=replace(now.plan, seconds=time.perf_counter() - began))


def loses_parts(now: Progress, fresh: Progress, scene: Scene, is_built: bool) -> bool:
    """Whether a fresh plan is only what is left of the kit while something hides the rest."""
    if len(now.out_of_view(scene)) <= (0 if is_built else len(now.plan.order) / 2):
        return False
    return not {stray.label for stray in now.strays} & set(fresh.plan.order)


def alike(masks: Sequence[Mask], others: Sequence[Mask]) -> bool:
    """Whether each mask lies where one of the others does, and has its size."""

    def same(a: Mask, b: Mask) -> bool:
        return bool(np.abs(np.r_[a.middle - b.middle, a.radius - b.radius]).max() <= 0.2 * a.radius)

    return all(any(same(mask, other) for other in others) for mask in masks)
