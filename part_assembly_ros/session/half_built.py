"""Recognise from one cloud that some of the parts are assembled already, as after a restart."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..geometry.mesh import closeness
from ..geometry.neighbours import nearest
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..preparation.scene import Scene
from ..preparation.views import View
from ..registration.assembly import Assembly
from ..registration.tracking import Belief, located
from .association import Association
from .masks import Mask
from .progress import Progress
from .track import Slot

ANCHORS, MOST_PLACEMENTS = 3, 96  # parts from which the assembly's pose is derived, and poses tried for each
JOINED = 0.7  # share of a mask's points that lie on the assembly
TOUCHING = 3.0  # tolerances, beyond the points' spacing
POINTS, FEWEST = 400, 12.0  # that are tried of each mask; and that the other parts have to explain


def half_built(now: Progress, scene: Scene, stamp: int, seed: int) -> Progress | None:
    """With the parts that are joined as in the CAD marked as done, if there are two or more."""
    assembly, one_view = now.assembly, scene.view is View.CAMERA
    assert assembly is not None
    masks = [Mask(scene, scene.labels[row], scene.parts[row], one_view) for row in scene.usable()]
    for mask, belief in anchors(now, assembly, masks, seed):
        near = [other for other in masks if other is mask or touch(mask, other, TOUCHING * assembly.whole.tolerance)]
        if (world_from_assembly := placement(assembly, mask, belief, near)) is None:
            continue
        mesh, margin = assembly.whole.mesh, assembly.whole.margin(mask.observation)
        joined = [
            other
            for other in masks
            if np.mean(closeness(mesh, moved(inverse(world_from_assembly), other.sample[:POINTS]), margin) > 0) > JOINED
        ]
        loose = {label: one for label, one in now.tracks.items() if label not in {mask.label for mask in joined}}
        steps = {label: replace(one, step=replace(one.step, placed=False)) for label, one in loose.items()}
        found = Association(scene, stamp, steps, assembly, world_from_assembly, seed)
        found.keep(-1, loose)
        slots = found.open_slots()
        found.in_place([piece for other in joined for piece in other.divided((), slots)])
        if sum(track.done for track in found.tracks.values()) > 1:
            unexplained = {other.label: now.tracks[other.label] for other in joined if not found.shown[other.label]}
            return replace(now, plan=replace(now.plan, order=[]), tracks=unexplained | found.tracks, key_frames={})
    return None


def anchors(now: Progress, assembly: Assembly, masks: list[Mask], seed: int) -> Iterator[tuple[Mask, Belief]]:
    """Large masks, each with the largest part that is found in it."""
    largest = sorted(masks, key=lambda mask: -mask.radius)
    touching = [
        mask
        for mask in largest
        if now.tracks[mask.label].drawn
        and (
            any(other is not mask and touch(mask, other, TOUCHING * assembly.whole.tolerance) for other in masks)
            or np.count_nonzero(mask.closeness(now.tracks[mask.label].place) <= 0) > FEWEST
        )
    ]
    for mask in sorted(touching, key=lambda mask: bool(now.tracks[mask.label].belief.doubt))[:ANCHORS]:
        yield mask, now.tracks[mask.label].belief
    kinds = set(assembly.kinds.tolist())
    for mask in [mask for mask in largest if not now.tracks[mask.label].drawn][:ANCHORS]:
        for assembly_from_world in assembly.whole.locate(mask.observation, seed)[:1]:
            poses = inverse(assembly.assembly_from_model) @ assembly_from_world
            slots = [Slot(assembly.catalogue, kind, pose, None, None) for kind, pose in zip(assembly.kinds, poses)]
            pieces = mask.divided((), slots)
            for piece in sorted(pieces, key=lambda piece: -len(piece.surface))[: len(pieces) > 1]:
                guesses = [slot.hypothesis for slot in piece.lies_on(slots)]
                if belief := located(assembly.catalogue, piece.observation, kinds, guesses, seed):
                    yield mask, belief


def touch(first: Mask, second: Mask, reach: float) -> bool:
    if np.linalg.norm(first.middle - second.middle) > first.radius + second.radius + reach:
        return False
    surface = Surface(first.sample)
    return bool((nearest(surface.tree, second.sample, reach=reach + surface.spacing)[1] >= 0).any())


def placement(assembly: Assembly, mask: Mask, belief: Belief, near: list[Mask]) -> np.ndarray | None:
    """World from assembly, such that the other parts explain most of what the anchor does not."""
    own = Slot(belief.catalogue, belief.kind, belief.pose, None, None)
    samples = [other.sample[other.closeness(own) <= 0][:POINTS] for other in near]
    points, margin = np.vstack(samples), assembly.whole.margin(mask.observation)
    if len(points) < FEWEST:
        return None
    found = []
    rival = belief.verdict.rival
    for hypothesis in [own.hypothesis, *([rival] if belief.doubt and rival else [])]:
        symmetries = assembly.catalogue.models[hypothesis.kind].symmetries
        slots = assembly.assembly_from_model[assembly.kinds == hypothesis.kind]
        poses = (slots[:, None] @ symmetries @ hypothesis.model_from_observed).reshape(-1, 4, 4)[:MOST_PLACEMENTS]
        scores = closeness(assembly.whole.mesh, moved(poses, points), margin).sum(1)
        found.append((scores.max(), poses[scores.argmax()]))
    found.sort(key=lambda option: -option[0])
    # An anchor that is in doubt fixes the assembly only if the other parts decide for one of its poses.
    if found[0][0] < FEWEST or (len(found) > 1 and found[0][0] < found[1][0] + FEWEST):
        return None
    return inverse(found[0][1])
