"""A plan, and how far the robot has got with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..geometry.rigid import inverse
from ..plan import PartPlan, Plan
from ..preparation.scene import Scene
from ..preparation.views import View
from ..registration.assembly import Assembly
from .arrival import is_empty, is_filled
from .association import Association
from .masks import Mask
from .stillness import KeyFrame
from .track import Track

RECHECK = 8  # frames
NO_PATH = np.empty((0, 4, 4))


@dataclass(frozen=True, eq=False)
class Progress:
    """Each track has its own step. The plan's parts are those that it was made for."""

    plan: Plan
    tracks: dict[int, Track]
    assembly: Assembly | None
    key_frames: dict[int, KeyFrame] = field(default_factory=dict)  # by the labels of the last cloud
    strays: tuple[Mask, ...] = ()  # masks of the last cloud that are none of the parts
    filled: dict[int, str] = field(default_factory=dict)  # parts whose slots are not free, and by what
    withdrawn: str = ""  # why the targets no longer hold
    offered: frozenset[int] = frozenset()  # steps that were there to be done since the robot last spoke
    unacknowledged: int | None = None  # a part that was seen to arrive before the robot said so
    still_frames: int = 0  # since the last one that was worked out

    @cached_property
    def shown(self) -> Plan:
        """The plan as it may be acted on."""
        parts = {label: self.tracks[label].shown() for label in sorted(self.tracks)}
        for label, part in parts.items():
            if self.withdrawn and part.placed:
                parts[label] = unplaced(part, self.withdrawn)
            elif label in self.filled:
                parts[label] = replace(part, path=NO_PATH, flip=False, reason=self.filled[label])
        return replace(self.plan, parts=parts, order=[] if self.withdrawn else self.plan.order)

    @property
    def built(self) -> list[int]:
        """In the plan's order, and then those that it does not have."""
        labels = dict.fromkeys([*self.plan.order, *self.tracks])
        return [label for label in labels if self.tracks[label].done]

    @property
    def begun(self) -> bool:
        """Whether some part has moved since the plan was made, or is built in."""
        return any(track.displaced for track in self.tracks.values())

    @property
    def current(self) -> int | None:
        """The part whose step it is."""
        return next((label for label in self.shown.order if not self.tracks[label].done), None)

    @property
    def world_from_assembly(self) -> np.ndarray | None:
        """Of a CAD assembly."""
        if not (self.assembly and self.plan.order):
            return None
        step = self.tracks[self.plan.order[0]].step
        assert step.slot is not None
        return step.target @ inverse(self.assembly.product.parts[step.slot].assembly_from_cad)

    def unchanged(self, masks: Mapping[int, np.ndarray], viewpoint: np.ndarray) -> dict[int, KeyFrame]:
        """The key frames that these masks repeat, by the masks' labels."""
        left, found = dict(self.key_frames), {}
        for label, points in masks.items():
            nearest_first = sorted(left, key=lambda old: (old != label, abs(len(left[old].points) - len(points))))
            if (old := next((old for old in nearest_first if left[old].shows(points, viewpoint)), None)) is not None:
                found[label] = left.pop(old)
        return found

    def restamped(self, stamp: int, key_frames: dict[int, KeyFrame]) -> Progress:
        """After a cloud in which nothing has changed."""
        tracks = {label: replace(one, stamp=stamp) if one.seen else one for label, one in self.tracks.items()}
        return replace(self, tracks=tracks, key_frames=key_frames, still_frames=self.still_frames + 1)

    def is_repeated(self, masks: int, unchanged: int) -> bool:
        """Whether a cloud needs no closer look. A slot that was only vouched for may have come into view, empty."""
        unconfirmed = self.still_frames % RECHECK == 0 and any(track.vouched for track in self.tracks.values())
        return masks == unchanged == len(self.key_frames) and not unconfirmed

    def after(self, scene: Scene, stamp: int, unchanged: dict[int, KeyFrame], seed: int) -> Progress:
        """Brought up to date with a new cloud, whose labels need not be the plan's."""
        found = Association(scene, stamp, self.tracks, self.assembly, self.world_from_assembly, seed)
        for label, key_frame in unchanged.items():
            found.keep(label, key_frame.parts)
        one_view, ignored = scene.view is View.CAMERA, {label for label, old in unchanged.items() if not old.parts}
        usable = [row for row in scene.usable() if scene.labels[row] in ignored or scene.labels[row] not in unchanged]
        masks = [Mask(scene, scene.labels[row], scene.parts[row], one_view) for row in usable]
        strays = found.run([mask for mask in masks if mask.label not in ignored], one_view)
        strays += [mask for mask in masks if mask.label in ignored]
        order = self.plan.order
        for first, second in found.swaps:
            order = [{first: second, second: first}.get(label, label) for label in order]
        step = self.shown.next_part
        offered = self.offered | ({step.label} if step and not step.hidden else set())
        arrivals = [label for label in offered if found.tracks[label].done and not self.tracks[label].done]
        return replace(
            self,
            plan=replace(self.plan, order=order),
            tracks=found.tracks,
            key_frames=key_frames_of(scene, found.shown, unchanged),
            strays=tuple(strays),
            filled=self.filled_slots(found.tracks, strays),
            withdrawn=self.withdrawn or self.bump(found.tracks),
            still_frames=1,
            offered=offered,
            unacknowledged=arrivals[-1] if arrivals else self.unacknowledged,
        )

    def vouched_for(self, label: int) -> Progress:
        tracks = self.tracks | {
            label: replace(self.tracks[label], done=True, vouched=True, unchallenged=0, displaced=True)
        }
        key_frames = {mask: one for mask, one in self.key_frames.items() if one.parts and label not in one.parts}
        return replace(self, tracks=tracks, key_frames=key_frames, still_frames=0).acknowledged()

    def acknowledged(self) -> Progress:
        return replace(self, offered=frozenset(), unacknowledged=None)

    def bump(self, tracks: dict[int, Track]) -> str:
        """One part that is off has slipped, and can be put back. If none is in its place, the assembly has moved."""
        built = [tracks[label] for label, track in self.tracks.items() if track.done and not track.vouched]
        if any(track.done and track.seen for track in built):
            return ""
        for track in (track for track in built if track.seen and track.step.placed):
            seen, planned = (track.step.box.moved(pose).corners for pose in (track.observed, track.step.target))
            off = 1000 * np.linalg.norm(seen - planned, axis=1).max()
            return f"the assembly was bumped: part {track.step.label} is {off:.0f} mm off; call assemble to resume"
        return ""

    def filled_slots(self, tracks: dict[int, Track], strays: list[Mask]) -> dict[int, str]:
        """The plan has allowed for the parts that have not moved since it was made."""
        things: dict[str, tuple[int | None, np.ndarray]] = {f"mask {one.label}": (None, one.sample) for one in strays}
        for label, track in tracks.items():
            if track.seen and track.displaced and not track.done:
                things[f"part {label}"] = label, track.surface(500).points
        return {
            label: f"{name} is in its place"
            for label, track in tracks.items()
            for name, (other, points) in things.items()
            if track.step.placed and not track.done and other != label and is_filled(track.slot(self.assembly), points)
        }

    def out_of_view(self, scene: Scene) -> list[int]:
        """The placed parts that were not found, and that the camera does not show to have gone."""
        unseen = [self.tracks[label] for label in self.plan.order if not self.tracks[label].seen]
        return [one.step.label for one in unseen if scene.view is not View.CAMERA or not is_empty(scene, one.place)]


def key_frames_of(scene: Scene, parts: Mapping[int, set[int]], unchanged: dict[int, KeyFrame]) -> dict[int, KeyFrame]:
    return {
        label: unchanged.get(label) or KeyFrame.of(scene, row, frozenset(parts.get(label, ())))
        for row, label in enumerate(scene.labels)
    }


def unplaced(part: PartPlan, reason: str) -> PartPlan:
    return replace(part, motion=np.eye(4), path=NO_PATH, placed=False, done=False, reason=reason)
