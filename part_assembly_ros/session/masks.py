"""The masks of a cloud, and how one that covers several parts is divided among them."""

from collections.abc import Sequence

import numpy as np

from ..clouds import FEWEST_POINTS
from ..geometry.mesh import closeness
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..preparation.cleaning import RAISED
from ..preparation.scene import Scene
from ..registration.evidence import UNSEEN_NOISE
from ..registration.observation import Observation, observe
from .track import Slot

SAMPLE = 1500  # points by which a mask is compared with a place
FITS = 0.75  # share of them near a place, from which the estimator is worth starting there
BUILT_FIRST = 1.05  # where two surfaces coincide, the points belong to the part that is known to be there
LEAST_GAIN, LEAST_PIECE = 8.0, 0.004  # points that only one more part explains, and their share of the mask
SLIP = 8.0  # tolerances
LEFT_OVER = 0.1  # a greater share of the points that no part explains is a mask of its own


class Mask:
    """One of the cloud's, or a piece of it."""

    def __init__(self, scene: Scene, label: int, surface: Surface, one_view: bool, is_piece: bool = False) -> None:
        self.scene, self.label, self.surface, self.one_view, self.is_piece = scene, label, surface, one_view, is_piece
        self.observation: Observation = observe(scene, surface, one_view)
        self.sample = self.observation.points[:SAMPLE]  # without flying pixels, and without what a loose mask took in
        if scene.table and (raised := scene.table.heights(self.sample) > scene.table.thickness).mean() > RAISED:
            self.sample = self.sample[raised]
        self.middle = self.sample.mean(0)
        self.radius = float(np.linalg.norm(self.sample - self.middle, axis=1).max())

    def closeness(self, slot: Slot, points: np.ndarray | None = None, margins: float = 1.5) -> np.ndarray:
        """For each point of the sample: 1 on the surface of the part there, falling to 0 well beyond its tolerance."""
        points, model = self.sample if points is None else points, slot.model
        margin = margins * max(model.resolution, UNSEEN_NOISE * self.scene.noise)
        if np.linalg.norm(inverse(slot.model_from_world)[:3, 3] - self.middle) > self.radius + model.size / 2 + margin:
            return np.zeros(len(points))
        return closeness(model.mesh, moved(slot.model_from_world, points), margin)

    def lies_on(self, slots: Sequence[Slot], share: float = FITS) -> list[Slot]:
        """Those that explain nearly all of it, the closest first."""
        scores = [self.closeness(slot, self.sample[:300]) for slot in slots]
        order = np.argsort([-score.mean() for score in scores], kind="stable")
        return [slots[row] for row in order if (scores[row] > 0).mean() > share]

    def divided(self, known: Sequence[Slot], expected: Sequence[Slot] = ()) -> list["Mask"]:
        """Among parts that are `known` to be in these places, and those that may be; itself, if it is of one part."""
        slots = [*known, *expected]
        bias = np.repeat([BUILT_FIRST, 1.0], [len(known), len(expected)])[:, None]
        scores = bias * np.reshape([self.closeness(slot) for slot in slots], (len(slots), len(self.sample)))
        best, chosen = np.zeros(len(self.sample)), list[int]()
        while len(chosen) < len(slots):
            # Noise makes either of two surfaces that coincide seem a little nearer, so only a clear gain counts.
            gains = np.where(scores > best + 0.4, scores - best, 0).sum(1)
            if gains.max() < max(LEAST_GAIN, LEAST_PIECE * len(best)):
                break
            chosen.append(int(gains.argmax()))
            best = np.maximum(best, scores[chosen[-1]])
        left_over = np.mean(best <= 0) > LEFT_OVER
        if len(chosen) + left_over < 2:
            return [self]
        points = self.surface.points
        scores = bias[chosen] * np.array([self.closeness(slots[row], points) for row in chosen])
        owners, rest = scores.argmax(0), scores.max(0) <= 0
        # What a part that has slipped shows beside its place has to count against that place.
        scores = np.array([self.closeness(slots[row], points[rest], SLIP) for row in chosen])
        far = len(chosen) if left_over else np.argmin([reach(slots[row], points[rest]) for row in chosen], axis=0)
        owners[rest] = np.where(scores.max(0) > 0, scores.argmax(0), far)
        pieces = [self.surface.points[owners == owner] for owner in range(len(chosen) + 1)]
        return [
            Mask(self.scene, self.label, Surface(points), self.one_view, True)
            for points in pieces
            if len(points) >= 2 * FEWEST_POINTS
        ]


def reach(slot: Slot, points: np.ndarray) -> np.ndarray:
    """How far each point is from the box of the part there."""
    beyond = np.abs(moved(slot.model_from_world, points)) - slot.model.sides / 2
    return np.linalg.norm(beyond.clip(min=0), axis=1)
