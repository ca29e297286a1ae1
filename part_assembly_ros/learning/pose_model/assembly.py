"""One kit through the network: draw many assemblies, and keep the one that they agree on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...categories import MOST_PARTS
from ...errors import InputError
from ...geometry.rigid import carrying, nearest_rotation, rotation_between, yaw
from ...preparation.scene import Scene
from .consensus import BoxPoses, consensus
from .kit import BoxedParts
from .network import Hint
from .sampler import Sampler

FEWEST_DRAWS, MOST_DRAWS = 8, 64
HEADINGS = yaw(np.radians(np.arange(0, 360, 2)))
ANGLES = Rotation.from_quat(np.random.default_rng(0).normal(size=(4000, 4))).as_matrix()
SCOUT_STEPS = 4
SAME_HEADING = 0.3  # radians


@dataclass(frozen=True, eq=False)
class Answer:
    layout: BoxPoses  # each box's flip is still arbitrary
    distances: np.ndarray  # (K, N) of each sample's parts from the layout, in radii
    samples: BoxPoses
    rough: BoxPoses | None  # the parts as they were seen, rotated to face as the layout does
    hint: Hint | None


def by_size(scene: Scene, method: str) -> np.ndarray:
    """The order in which the parts get their noise. It is not that of the labels, so relabelling changes nothing."""
    if len(scene.parts) > MOST_PARTS:
        raise InputError(f"{method} takes at most {MOST_PARTS} parts, and there are {len(scene.parts)}")
    return np.argsort([-scene.whole(index).box.size.sum() for index in range(len(scene.parts))], kind="stable")


def as_seen(kit: BoxedParts, scene: Scene) -> BoxPoses:
    return BoxPoses(kit.centres, kit.axes).rotated(rotation_between(scene.up, np.eye(3)[2]))


def motions_to(layout: BoxPoses, kit: BoxedParts) -> np.ndarray:
    """(N, 4, 4) assembly from observed."""
    return carrying(
        layout.axes @ kit.axes.swapaxes(1, 2), kit.origin + kit.unit * kit.centres, kit.unit * layout.centres
    )


def assemble(sampler: Sampler, rough: BoxPoses | None, budget: int, steps: int, upright: bool = True) -> Answer:
    """`budget` is samples times parts, which holds the time about constant from a stool to a wardrobe."""
    sizes, hint = sampler.kit.sizes, None
    draws = int(np.clip(budget // len(sizes), FEWEST_DRAWS, MOST_DRAWS))
    if rough is not None:
        scouts = sampler.draw(draws * steps // (3 * SCOUT_STEPS), sampler.hint(rough, facing=False), SCOUT_STEPS)
        rough = rough.rotated(heading_of(rough, scouts, sizes, HEADINGS if upright else ANGLES))
        hint, draws = sampler.hint(rough, facing=True), 2 * draws // 3
    samples = sampler.draw(draws, hint, steps)
    return Answer(*consensus(samples, sizes, free=rough is None), samples, rough, hint)


def heading_of(rough: BoxPoses, samples: BoxPoses, sizes: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """The rotation that lays the rough assembly best over a typical one of the samples."""
    votes = headings[np.einsum("hnc,knc->kh", rough.rotated(headings).codes(sizes), samples.codes(sizes)).argmax(1)]
    near = np.exp((np.einsum("aij,bij->ab", votes, votes) - 3) / SAME_HEADING**2)
    return nearest_rotation(np.tensordot(near[near.sum(1).argmax()], votes, 1))
