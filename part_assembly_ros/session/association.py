"""Which of a new cloud's masks is which part. The masks' labels are at most a hint."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ..geometry.rigid import inverse, moved
from ..geometry.workers import in_parallel
from ..plan import PartPlan
from ..preparation.scene import Scene
from ..registration.assembly import Assembly
from ..registration.compound import Compound
from ..registration.recognition import Hypothesis
from ..registration.rivals import Catalogue
from ..registration.tracking import Belief, followed, located
from .arrival import arrived, is_empty, stays
from .masks import Mask
from .track import Slot, Track

LEAST_SHOWN = 0.6  # of the size of some built parts, that a mask of them spans


class Association:
    """Looks for parts where they were, then at their targets, and then anywhere. It changes only its own fields."""

    def __init__(
        self,
        scene: Scene,
        stamp: int,
        tracks: dict[int, Track],
        assembly: Assembly | None,
        world_from_assembly: np.ndarray | None,
        seed: int,
    ) -> None:
        self.scene, self.stamp, self.assembly, self.seed = scene, stamp, assembly, seed
        self.world_from_assembly = world_from_assembly  # if there is a CAD assembly, and it has a site
        self.tracks = {label: replace(track, seen=False) for label, track in tracks.items()}
        self.built = {label for label, track in tracks.items() if track.done and not track.vouched}
        self.shown: defaultdict[int, set[int]] = defaultdict(set)  # the parts in each mask
        self.swaps: list[tuple[int, int]] = []  # like parts that have exchanged their steps

    def keep(self, mask: int, parts: Iterable[int]) -> None:
        """These parts are as they were."""
        for label in parts:
            self.accept(mask, replace(self.tracks[label], seen=True, stamp=self.stamp))

    def run(self, masks: list[Mask], one_view: bool) -> list[Mask]:
        """Returns the masks that are no part."""
        masks = sorted(masks, key=lambda mask: -len(mask.surface))
        places, slots = self.places(), self.open_slots()
        pieces = {mask: mask.divided(places, slots) for mask in masks}
        left = self.in_place([piece for mask in masks for piece in pieces[mask]])
        # A division that found nothing was by places that the parts have left.
        whole = [mask for mask in masks if not self.shown[mask.label]]
        left = [piece for piece in left if self.shown[piece.label]] + whole
        if one_view:
            self.let_go_of_empty_places()
        left = self.without(self.is_anywhere, left)
        left = self.without(self.is_built_and_moved, left)
        self.trust_the_robot()
        return [mask for mask in left if not self.shown[mask.label]]

    def in_place(self, masks: list[Mask]) -> list[Mask]:
        places = self.places()
        claims = dict[int, Mask]()
        for mask in masks:
            if place := next((one for one in mask.lies_on(places) if one.owner not in claims), None):
                assert place.owner is not None
                claims[place.owner] = mask
        tracks = dict(zip(claims.values(), in_parallel(lambda claim: self.follow(*claim), claims.items()), strict=True))
        for mask, track in tracks.items():
            if track:
                self.accept(mask.label, track)
        masks = self.without(self.has_arrived, [mask for mask in masks if not tracks.get(mask)])
        return self.without(self.is_piece_of_a_part, masks)

    @staticmethod
    def without(test: Callable[[Mask], bool], masks: list[Mask]) -> list[Mask]:
        return [mask for mask in masks if not test(mask)]

    def accept(self, mask: int, track: Track) -> None:
        self.tracks[track.step.label] = track
        self.shown[mask].add(track.step.label)

    def unseen(self) -> list[Track]:
        return [track for track in self.tracks.values() if not track.seen]

    def places(self) -> list[Slot]:
        """Where parts were last seen. A stranger is not followed while it may yet be recognised as a missing part."""
        retried = self.assembly is not None and self.lacks_parts()
        return [track.place for track in self.unseen() if track.drawn or not retried]

    def lacks_parts(self) -> bool:
        assert self.assembly is not None
        return sum(track.drawn for track in self.tracks.values()) < len(self.assembly.kinds)

    def open_slots(self) -> list[Slot]:
        """Those in which no part has been seen."""
        tracks, assembly = self.tracks.values(), self.assembly
        slots = [one.slot(assembly) for one in tracks if one.step.placed and (one.vouched or not one.done)]
        if assembly and self.world_from_assembly is not None:
            owned = {track.step.slot for track in tracks if track.step.placed or track.done}
            poses = inverse(self.world_from_assembly @ assembly.assembly_from_model)
            rows = [row for row in range(len(poses)) if row not in owned]
            slots += [Slot(assembly.catalogue, int(assembly.kinds[row]), poses[row], None, row) for row in rows]
        return slots

    def kinds_left(self, others: Iterable[Track]) -> set[int]:
        """Those of which the CAD assembly has more than there are among the others for sure."""
        assert self.assembly is not None
        sure = [track.belief.kind for track in others if track.drawn and not track.belief.doubt]
        return set(Counter(self.assembly.kinds.tolist()) - Counter(sure))

    def follow(self, label: int, mask: Mask) -> Track | None:
        track = replace(self.tracks[label], seen=True, stamp=self.stamp)
        if track.done and not track.vouched:
            return track if stays(mask, track.belief) else None
        for slot in mask.lies_on([track.slot(self.assembly)] if track.step.placed else []):
            if belief := arrived(mask, slot, track.step, track.vouched):
                return self.at_target(track, belief)
        others = [other for other in self.tracks.values() if other.step.label != label]
        belief = followed(track.belief, mask.observation, self.kinds_left(others) if track.drawn else {0})
        return self.with_belief(replace(track, done=False, vouched=False), belief) if belief else None

    def with_belief(self, track: Track, belief: Belief) -> Track:
        if belief.kind != track.belief.kind and self.assembly:
            row = track.step.slot if track.step.slot is not None else 0
            row = row if self.assembly.kinds[row] == belief.kind else int(np.argmax(self.assembly.kinds == belief.kind))
            track = replace(track, model_from_frame=self.assembly.model_from_cad(row))
        return replace(track, belief=belief)

    def at_target(self, track: Track, belief: Belief) -> Track:
        frame = track.slot(self.assembly).model_from_world @ track.step.target
        return Track(track.step, belief, frame, self.stamp, track.drawn, done=True, displaced=True)

    def has_arrived(self, mask: Mask) -> bool:
        for slot in mask.lies_on(self.open_slots()):
            owner = self.tracks[slot.owner] if slot.owner is not None else None
            track = owner if owner and not owner.seen else self.free_track(mask, slot.kind, slot.catalogue)
            if track is None and not (owner is None and self.lacks_parts()):
                continue
            belief = arrived(mask, slot, owner.step if owner else None, bool(track and track.vouched))
            if belief is None:
                continue
            if owner and track:
                self.accept(mask.label, self.at_target(self.take_over(track, owner), belief))
            else:
                self.accept(mask.label, self.in_unplanned_slot(track or self.new_track(mask, belief), slot, belief))
            return True
        return False

    def take_over(self, track: Track, owner: Track) -> Track:
        """A part that is in its twin's slot exchanges its step for the twin's."""
        if track is owner:
            return track
        assert self.assembly is not None
        first, second = track.step.label, owner.step.label
        frame = self.assembly.model_from_cad(track.step.slot or 0)
        self.tracks[second] = replace(owner, step=replace(track.step, label=second), model_from_frame=frame)
        self.swaps.append((first, second))
        return replace(track, step=replace(owner.step, label=first))

    def in_unplanned_slot(self, track: Track, slot: Slot, belief: Belief) -> Track:
        assert self.assembly is not None and slot.row is not None
        frame, step = self.assembly.model_from_cad(slot.row), replace(track.step, slot=slot.row, placed=False)
        return Track(step, belief, frame, self.stamp, True, done=True, displaced=True)

    def free_track(self, mask: Mask, kind: int, catalogue: Catalogue) -> Track | None:
        """A part that has not been found yet, and may be of this kind. A built one that is hidden stays built."""
        free = [
            track
            for track in self.unseen()
            if track.belief.catalogue is catalogue
            and (track.belief.kind == kind or track.belief.doubt)
            and (track.vouched or not track.done or not mask.one_view)
        ]

        def unlikelihood(track: Track) -> tuple[float, ...]:
            away = float(np.linalg.norm(inverse(track.belief.pose)[:3, 3] - mask.middle))
            built, relabelled = track.done and not track.vouched, track.step.label != mask.label
            return track.belief.kind != kind, built, track.done, track.unchallenged, relabelled, away

        return min(free, key=unlikelihood, default=None)

    def new_track(self, mask: Mask, belief: Belief) -> Track:
        """For a CAD part that is recognised for the first time. It has no step until the next plan."""
        assert self.assembly is not None
        strangers = [track.place for track in self.unseen() if not track.drawn]
        label = next((place.owner for place in mask.lies_on(strangers)), None)
        if label is None:
            label = mask.label if mask.label not in self.tracks else max(*self.tracks, *self.scene.labels) + 1
        frame = self.assembly.model_from_cad(int(np.argmax(self.assembly.kinds == belief.kind)))
        outside = belief.catalogue.models[belief.kind].outside
        box, points = outside.box.moved(inverse(frame)), moved(inverse(frame), outside.points)
        step = PartPlan(label, inverse(belief.pose) @ frame, box, np.eye(4), False, 0.0, np.eye(4), points=points)
        return Track(replace(step, reason="it came after the plan was made"), belief, frame, self.stamp, True)

    def is_piece_of_a_part(self, mask: Mask) -> bool:
        places = mask.lies_on([track.place for track in self.tracks.values() if track.seen])
        self.shown[mask.label] |= {place.owner for place in places[:1] if place.owner is not None}
        return bool(places)

    def let_go_of_empty_places(self) -> None:
        for track in self.unseen():
            if track.done and is_empty(self.scene, track.slot(self.assembly) if track.vouched else track.place):
                self.tracks[track.step.label] = replace(track, done=False, vouched=False, displaced=True)

    def is_anywhere(self, mask: Mask) -> bool:
        def guesses(tracks: list[Track]) -> list[Hypothesis]:
            """Each part as it lay, and slid to the mask."""
            slid = [track.belief.pose.copy() for track in tracks]
            for pose in slid:
                pose[:3, 3] = -pose[:3, :3] @ mask.middle
            poses = [*(track.belief.pose for track in tracks), *slid]
            return [Hypothesis(track.belief.kind, pose) for track, pose in zip(tracks * 2, poses, strict=True)]

        drawn = [track for track in self.unseen() if track.drawn]
        if self.assembly and (drawn or self.lacks_parts()):
            catalogue, kinds = self.assembly.catalogue, self.kinds_left(one for one in self.tracks.values() if one.seen)
            belief = located(catalogue, mask.observation, kinds, guesses(drawn), self.seed)
            built = [track.slot(self.assembly) for track in drawn if track.done and track.step.placed]
            if (belief is None or belief.doubt) and (slots := mask.lies_on(built, 0.5)):
                # Too little of that part shows to deny that it is built in.
                self.shown[mask.label] |= {slot.owner for slot in slots[:1] if slot.owner is not None}
                return True
            if belief:
                if track := self.free_track(mask, belief.kind, catalogue):
                    self.accept(
                        mask.label, self.with_belief(track, belief).found_at(belief, self.stamp, track.observed)
                    )
                    return True
                if self.lacks_parts():
                    self.accept(mask.label, self.new_track(mask, belief))
                    return True
        scanned = [track for track in self.unseen() if not track.drawn]
        for track in sorted(scanned, key=lambda track: (track.step.label != mask.label, track.done)):
            if mask.lies_on([track.place]) and (same := self.follow(track.step.label, mask)):
                self.accept(mask.label, same)
                return True
            if belief := located(track.belief.catalogue, mask.observation, {0}, guesses([track]), self.seed):
                self.accept(mask.label, track.found_at(belief, self.stamp, track.observed))
                return True
        return False

    def is_built_and_moved(self, mask: Mask) -> bool:
        """Look for the parts that were built as one body, as a segmenter may well see them."""
        built = [track for track in self.unseen() if track.step.label in self.built]
        if len(built) < 2 or any(self.tracks[label].seen and self.tracks[label].done for label in self.built):
            return False
        compound = Compound([track.model for track in built], [inverse(track.belief.pose) for track in built])
        if mask.observation.size < LEAST_SHOWN * compound.size:  # a scrap fits somewhere on any assembly
            return False
        motions = compound.locate(mask.observation, self.seed)
        if not len(motions):
            return False
        motion = motions[np.linalg.norm(moved(motions, mask.sample[:50]) - mask.sample[:50], axis=2).mean(1).argmin()]
        for track in built:
            belief = Belief.assumed(track.belief.catalogue, track.belief.kind, track.belief.pose @ motion)
            self.accept(mask.label, track.found_at(belief, self.stamp, inverse(motion) @ track.observed))
        return True

    def trust_the_robot(self) -> None:
        """A part that the robot has vouched for, and that is seen nowhere else, is no longer where it lay."""
        for track in self.unseen():
            if track.vouched:
                slot = track.slot(self.assembly)
                belief = Belief.assumed(slot.catalogue, slot.kind, slot.model_from_world)
                there = replace(self.at_target(track, belief), seen=False, vouched=True, stamp=track.stamp)
                self.tracks[track.step.label] = replace(there, unchallenged=track.unchallenged + 1)
