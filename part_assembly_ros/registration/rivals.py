"""From the models alone: the motions that nearly map a part onto itself, or onto another part.

These are the poses that a right one can be mistaken for: a spin by a tooth or a hole, a flip, a mirror twin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.rigid import CUBE_ROTATIONS, carrying, inverse, motion_of, moved
from .correspondences import MeshTarget
from .distance import farthest, mean_misses
from .icp import register
from .model import Model

# Tolerances between two surfaces: they are one; either is surely right if the other is; they are plainly two.
SAME, ALIKE, FAR = 0.2, 0.85, 2.0
POINTS = 64, 200  # that are registered roughly, and finely
ROUGH_SCALES, FINE_SCALES = (0.05, 0.03, 0.015, 0.008), (0.5, 0.3, 0.15, 0.15)  # of the size, and of the tolerance
MOST_MISSED = 0.55  # the mean miss, in tolerances up to 1, beyond which an alignment deceives nobody
ROUND_MISSED = 0.15  # likewise, under which every angle about an axis is a rival, and not only those that fit best
SPIN_STEP, SPINS = 0.7, (24, 360)  # tolerances at the rim; the fewest and the most steps
AXIS_ANGLE = np.radians(120)  # by which a part is spun, to find an axis
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)  # no pattern of teeth or holes repeats after it
SAME_AXIS = np.cos(np.radians(3))
TWIN_SIDES, MOST_TWINS = 0.12, 8  # of the size, by which the boxes of near twins differ; the nearest are kept


@dataclass(frozen=True, eq=False)
class Rivals:
    """The poses of one kind that a pose of another, or of the same, can be mistaken for."""

    kind: int
    motions: np.ndarray  # (K, 4, 4) the rival's model frame from the part's
    distinct: np.ndarray  # (K,) whether the two surfaces may differ by the tolerance; else it hardly matters which


class Catalogue:
    """The kinds of part that are looked for. Each one's rivals are found once."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.models, self.sides = tuple(models), np.array([model.sides for model in models])
        self.sizes = np.linalg.norm(self.sides, axis=1)
        self._symmetries: dict[int, Rivals] = {}
        self._rivals: dict[int, list[Rivals]] = {}

    def rivals(self, kind: int) -> list[Rivals]:
        if kind not in self._rivals:
            model, found = self.models[kind], [self.near_symmetries(kind)]
            unlike = np.abs(np.sort(self.sides) - np.sort(model.sides)).max(1) / model.size
            for twin in np.argsort(unlike, kind="stable")[: MOST_TWINS + 1].tolist():
                other = self.models[twin]
                if twin != kind and unlike[twin] < TWIN_SIDES and len(best := alignments(model, other)[:1]):
                    found.append(self._twin(model, twin, best))
            self._rivals[kind] = found
        return self._rivals[kind]

    def _twin(self, model: Model, twin: int, alignment: np.ndarray) -> Rivals:
        """If the two are alike, the twin's other poses are no other places than the part's own are."""
        other = self.models[twin]
        motions = np.concatenate([alignment, self.near_symmetries(twin).motions @ alignment])
        misses = mean_misses(other.distance_index, model.landmarks[: POINTS[1]], motions, model.tolerance)
        closest = _refined(model, other, motions[misses.argmin(), None])
        if not is_distinct(model, other, closest)[0]:
            return Rivals(twin, closest, np.zeros(1, bool))
        motions = np.concatenate([closest, self.near_symmetries(twin).motions @ closest])
        return Rivals(twin, motions, np.ones(len(motions), bool))

    def near_symmetries(self, kind: int) -> Rivals:
        if kind not in self._symmetries:
            model = self.models[kind]
            motions = near_symmetries(model)
            self._symmetries[kind] = Rivals(kind, motions, is_distinct(model, model, motions))
        return self._symmetries[kind]


class ScannedCatalogue(Catalogue):
    """One part that has no drawing. A scan is too rough to show more near symmetries than its box has."""

    def __init__(self, model: Model) -> None:
        super().__init__([model])
        fitting = (np.abs(np.abs(CUBE_ROTATIONS) @ model.sides - model.sides) < TWIN_SIDES * model.size).all(1)
        flips = motion_of(CUBE_ROTATIONS[fitting & (np.trace(CUBE_ROTATIONS, axis1=1, axis2=2) < 3)])
        self._rivals[0] = [Rivals(0, flips, np.ones(len(flips), bool))]


def surface_gaps(
    model: Model,
    other: Model,
    other_from_model: np.ndarray,
    least: float = ALIKE,
    most: float = FAR,
    count: int | None = None,
) -> np.ndarray:
    """For each (K, 4, 4) motion, the Hausdorff distance of the two surfaces in tolerances, clipped to these bounds.

    It is measured at `count` landmarks, or at all.
    """
    motions, bounds = np.ascontiguousarray(other_from_model), (least * model.resolution, most * model.resolution)
    gaps, left = np.full(len(motions), bounds[0]), np.ones(len(motions), bool)
    if other is model:  # most are the pose itself, found once more
        corners = model.outside.box.corners
        shifts = moved(motions, corners)[:, None] - moved(model.symmetries, corners)
        left = np.linalg.norm(shifts, axis=3).max(2).min(1) > bounds[0]
    gaps[left] = farthest(other.distance_index, model.landmarks[:count], motions[left], *bounds)
    left &= gaps < bounds[1]
    back = farthest(model.distance_index, other.landmarks[:count], inverse(motions[left]), *bounds)
    gaps[left] = np.maximum(gaps[left], back)
    return gaps / model.resolution


def is_distinct(model: Model, other: Model, other_from_model: np.ndarray) -> np.ndarray:
    return surface_gaps(model, other, other_from_model, ALIKE, 1.01 * ALIKE) > 1.005 * ALIKE


def near_symmetries(model: Model) -> np.ndarray:
    """(K, 4, 4) without the true symmetries, which cost no confidence."""
    flips = inexact(model, alignments(model, model))
    found = [flips]
    for direction, pivot in axes_of(model):
        any_spin = carrying(Rotation.from_rotvec([GOLDEN_ANGLE * direction]).as_matrix(), pivot, pivot)
        if len(inexact(model, any_spin)):
            reversing = flips[flips[:, :3, :3] @ direction @ direction < -SAME_AXIS]
            found += [inexact(model, spins_about(model, direction, pivot, one)) for one in (np.eye(4), *reversing[:1])]
    return np.concatenate(found)


def inexact(model: Model, motions: np.ndarray) -> np.ndarray:
    same = SAME * model.resolution
    return motions[farthest(model.distance_index, model.landmarks, motions, same, 1.01 * same) > same]


def alignments(model: Model, other: Model) -> np.ndarray:
    """(K, 4, 4) other from model, the closest first: box on box, and inertia on inertia."""
    rotations = other.distinct_rotations
    fitting = (np.abs(np.abs(rotations) @ model.sides - other.sides) < 2 * TWIN_SIDES * model.size).all(1)
    initial = [carrying(rotations[fitting], np.zeros(3), np.zeros(3))]
    (centroid, axes, spreads), (other_centroid, other_axes, other_spreads) = inertia_of(model), inertia_of(other)
    if np.abs(axes).max(0).min() < SAME_AXIS or np.linalg.norm(centroid) > 3 * model.tolerance:
        alike = (np.abs(np.abs(CUBE_ROTATIONS) @ spreads - other_spreads) < 0.03 * model.size).all(1)
        initial.append(carrying(other_axes @ CUBE_ROTATIONS[alike] @ axes.T, centroid, other_centroid))
    motions, misses = _aligned(model, other, np.concatenate(initial))
    motions = motions[np.argsort(misses)[: np.count_nonzero(misses < MOST_MISSED)]]
    corners = moved(motions, model.outside.box.corners)
    repeated = np.tril(np.abs(corners[:, None] - corners).max((2, 3)) < SAME * model.tolerance, -1).any(1)
    return motions[~repeated]


def axes_of(model: Model) -> list[tuple[np.ndarray, np.ndarray]]:
    """The direction of each line about which much of the part is round or repeats, and a point on it."""
    centroid, inertia_axes, _ = inertia_of(model)
    directions = np.vstack(
        [np.eye(3), [axis for axis in inertia_axes.T if np.abs(axis).max() < SAME_AXIS] or np.eye(0, 3)]
    )
    rotations = Rotation.from_rotvec(AXIS_ANGLE * directions).as_matrix()
    initial = np.concatenate([carrying(rotations, pivot, pivot) for pivot in (centroid, np.zeros(3))])
    motions, missed = _aligned(model, model, initial)
    found: list[tuple[np.ndarray, np.ndarray]] = []
    for motion in motions[np.argsort(missed)[: np.count_nonzero(missed < MOST_MISSED)]]:
        vector = Rotation.from_matrix(motion[:3, :3]).as_rotvec()
        direction = vector / (np.linalg.norm(vector) + 1e-12)
        if np.linalg.norm(vector) > 0.5 and all(abs(direction @ known) < SAME_AXIS for known, _ in found):
            fixed = np.linalg.lstsq(np.eye(3) - motion[:3, :3], motion[:3, 3], rcond=1e-3)[0]
            # Holes that are out of phase pull ICP off the axis.
            pivots = np.array([fixed, centroid, np.zeros(3)])
            misses = [spun(model, direction, pivot, np.eye(4), 2 * SPINS[0])[1].mean() for pivot in pivots]
            found.append((direction, pivots[np.argmin(misses)]))
    return found[:3]


def spun(
    model: Model, direction: np.ndarray, pivot: np.ndarray, first: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced spins after a `first` motion, and by how much the part misses itself after each."""
    rotations = Rotation.from_rotvec(np.outer(np.arange(count) * 2 * np.pi / count, direction)).as_matrix()
    spins = carrying(rotations, pivot, pivot) @ first
    return spins, mean_misses(model.distance_index, model.outside.points[: POINTS[1]], spins, model.tolerance)


def spins_about(model: Model, direction: np.ndarray, pivot: np.ndarray, first: np.ndarray) -> np.ndarray:
    """After a `first` motion, the angles at which teeth or holes fall into phase and, for a round part, all others."""
    radius = np.linalg.norm(np.cross(model.landmarks - pivot, direction), axis=1).max()
    count = int(np.clip(2 * np.pi * radius / (SPIN_STEP * model.tolerance), *SPINS))
    spins, misses = spun(model, direction, pivot, first, count)
    before, after = np.roll(misses, 1), np.roll(misses, -1)
    in_phase = (
        (misses < np.minimum(before, after)) & (np.maximum(before, after) > misses + 0.01) & (misses < MOST_MISSED)
    )
    in_phase[0] = False
    exact = _refined(model, model, spins[in_phase])
    return np.concatenate([exact, spins[misses < max(ROUND_MISSED, min(1.5 * np.median(misses), 2 * ROUND_MISSED))]])


def inertia_of(model: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The surface's centroid, its principal axes as right-handed columns, and its spread along each."""
    variances, axes = np.linalg.eigh(np.cov(model.outside.points.T))
    return model.outside.points.mean(0), axes * np.linalg.det(axes), np.sqrt(variances.clip(min=0))


def _aligned(model: Model, other: Model, initial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = model.outside.points[: POINTS[0]]
    rough = register(
        points, MeshTarget.of(other.mesh, None, len(points)), initial, np.multiply(ROUGH_SCALES, model.size)
    )
    motions = _refined(
        model, other, rough.motions[np.minimum(rough.residuals / model.tolerance, 1).mean(1) < 1.3 * MOST_MISSED]
    )
    return motions, mean_misses(other.distance_index, model.outside.points[: POINTS[1]], motions, model.tolerance)


def _refined(model: Model, other: Model, initial: np.ndarray) -> np.ndarray:
    points, scales = (
        model.outside.points[: POINTS[1]],
        np.maximum(np.multiply(FINE_SCALES, model.tolerance), model.form_error),
    )
    return register(points, MeshTarget.of(other.mesh, None, len(points)), initial, scales).motions
