"""What a cloud says of a slot: its part has arrived, it is empty, or something else fills it."""

import numpy as np

from ..geometry.neighbours import nearest
from ..geometry.rigid import inverse, moved
from ..plan import Joint, PartPlan
from ..preparation.scene import Scene
from ..registration.free_space import render
from ..registration.observation import camera_of
from ..registration.recognition import Hypothesis
from ..registration.tracking import Belief, Refit, is_overtaken, refit
from .masks import Mask
from .track import Slot

IN_VIEW = 0.1  # of the part's surface that faces the camera: so much shows that it is there
MOST_MISSING = 0.25  # of its surface, in a cloud that does not show what hides it
FEWEST_POINTS = 30  # in a mask of its own that lies on the slot, which shows it too
SLIPPED = 1.5  # tolerances; more than 1, so that noise cannot take a part in and out of `done`
EMPTY, FEWEST_RAYS = 0.5, 6.0  # the share of a part's samples in view that rays went through, and their number
FILLED = 0.05  # share of another mask's points that lie in a slot


def arrived(mask: Mask, slot: Slot, step: PartPlan | None, vouched: bool) -> Belief | None:
    """The part in the slot, if the mask shows it there, the right way round and as deep as its joint asks."""
    found = refit(slot.catalogue, mask.observation, slot.hypothesis)
    if found is None or not is_in_place(found, slot, step, vouched):
        return None
    shown = (1 - found.fit.unseen) > IN_VIEW or (not mask.is_piece and len(mask.surface) >= FEWEST_POINTS)
    if not (vouched or (shown and found.fit.missing < MOST_MISSING)) or is_overtaken(slot.catalogue, found):
        return None
    pose = found.precision.model_from_observed if found.offset else slot.model_from_world
    return Belief.assumed(slot.catalogue, slot.kind, pose)


def is_in_place(found: Refit, slot: Slot, step: PartPlan | None, vouched: bool) -> bool:
    if not found.offset or step is None or step.axis is None:
        return found.offset <= 1
    at_target, seen = inverse(slot.model_from_world), inverse(found.precision.model_from_observed)
    shift = (seen - at_target)[:3, 3]
    if -shift @ step.axis > max(step.depth / 2, 3 * found.evidence.sigma):
        return False
    if step.joint is Joint.SCREW and vouched:  # it ends at whatever angle it is tight
        tilt = np.linalg.norm((seen @ slot.model_from_world)[:3, :3] @ step.axis - step.axis)
        return bool(np.linalg.norm(shift) + tilt * slot.model.size / 2 <= slot.model.resolution)
    return found.offset <= 1


def stays(mask: Mask, belief: Belief) -> bool:
    """Whether a mask shows a built part where it was put."""
    found = refit(belief.catalogue, mask.observation, Hypothesis(belief.kind, belief.pose))
    return found is not None and found.offset <= SLIPPED


def is_empty(scene: Scene, slot: Slot) -> bool:
    """Whether the camera looks through the place where the part would be."""
    margin = 2 * max(slot.model.resolution, 2 * scene.noise)
    agreeing, against, _ = render(slot.model, slot.model_from_world[None], camera_of(scene), None, margin)
    return bool(against.sum() > max(EMPTY * (agreeing.sum() + against.sum()), FEWEST_RAYS))


def is_filled(slot: Slot, points: np.ndarray) -> bool:
    """Whether something with these points is in the way, inside the slot or on its surface."""
    model, local = slot.model, moved(slot.model_from_world, points)
    local = local[(np.abs(local) < model.sides / 2 + model.resolution / 2).all(1)]
    if len(local) < FILLED * len(points):
        return False
    rows = nearest(model.outside.tree, local)[1][:, 0]
    heights = ((local - model.outside.points[rows]) * model.outside.normals[rows]).sum(1)
    return bool(np.count_nonzero(heights < model.resolution / 2) > FILLED * len(points))
