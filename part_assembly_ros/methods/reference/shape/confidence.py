"""The chance that a part's place in an unlabelled shape is right.

`python -m part_assembly_ros.training.fit_reference` fits the calibrator.
"""

from __future__ import annotations

import numpy as np

from ....errors import InputError
from ....geometry.rigid import moved
from ....geometry.workers import in_parallel
from ....io.paths import PathLike, resolve
from ....learning.calibration import Calibrator
from ....learning.weights import SHIPPED, Weights
from ....registration.initial_poses import apart
from .cover import HOPELESS, Cover, cost
from .extent import misfit_of
from .places import FAR, Place

SHIPPED_FILE = SHIPPED / "reference.safetensors"
CUES = 14
PLAINLY_OFF = 0.8  # spacings of the shape: farther from it than uneven sampling explains
ELSEWHERE = 0.03  # of the shape's diagonal: a place this far from the chosen one is another answer
CLEAR_LEAD = 0.5  # share of a part's points, beyond which a larger lead says no more


def evidence(cover: Cover, poses: dict[int, np.ndarray]) -> dict[int, dict[str, float]]:
    """What speaks for or against each part's final pose: the calibrator's cues, by name."""
    free = np.ones(len(cover.claims), bool)
    for place in cover.places.values():
        free[place.enclosed] = False
    return dict(zip(poses, in_parallel(lambda part: own_evidence(cover, part, poses[part], free), poses)))


def own_evidence(cover: Cover, part: int, refined: np.ndarray, free: np.ndarray) -> dict[str, float]:
    place, taken = cover.places[part], cover.taken(part)
    exposed, misfit = ~buried(cover, part, place), misfit_of(cover, part, refined, free)
    inside = [np.isin(place.enclosed, other.enclosed).sum() for other in cover.places.values() if other is not place]
    return {
        "gap": float(np.log(max(1.0, place.gaps[exposed].mean() if exposed.any() else FAR))),
        "buried": float(np.mean(~exposed)),
        "shared": float(taken[place.claim].mean()) if len(place.claim) else 1.0,
        "inside one other": float(max(inside, default=0) / max(1, len(place.enclosed))),
        "loose ends": float(np.sqrt(min(1.0, cover.loose_ends(part)))),
        "lead": float(np.sqrt(lead(cover, part, taken))),
        "uncovered": float(np.sqrt(free.mean())),
        "points": float(np.log(cover.weights[part] / len(cover.claims))),
        "overhang": misfit.overhang,
        "in void": misfit.in_void,
        "far in void": max(0.0, misfit.in_void - PLAINLY_OFF),
        "sunk": misfit.sunk,
        "shortfall": min(1.0, misfit.shortfall),
        "continued": min(1.0, misfit.continued),
    }


def read_calibrator(path: PathLike) -> Calibrator:
    """An empty path means the shipped one."""
    tensors = Weights.read(resolve(path or SHIPPED_FILE), "reference").arrays("confidence")
    if (found := tensors["direct.weight"].size) != CUES:
        raise InputError(f"{path} is for {found} cues, and a pose in one shape has {CUES}; fit it again")
    return Calibrator(tensors)


def confidences(cover: Cover, poses: dict[int, np.ndarray], calibrator: Calibrator) -> dict[int, float]:
    cues = evidence(cover, poses)
    return {part: calibrator.chances(np.array([list(own.values())]))[0] for part, own in cues.items()}


def buried(cover: Cover, part: int, place: Place) -> np.ndarray:
    """Which of the scored points are missing from the shape where another part's box covers them."""
    points = moved(place.shape_from_observed, place.finder.surface.points[: len(place.gaps)])
    return cover.within_others(part, points) & (place.gaps > FAR / 2)


def lead(cover: Cover, part: int, taken: np.ndarray) -> float:
    """The share of its points that the part would lose in the best other place that is known."""
    place = cover.places[part]
    worst = cost(place, taken) + HOPELESS
    hopeful = [other for other in cover.candidates[part] if cost(other, taken) < worst]
    motions = np.array([other.shape_from_observed for other in [place, *hopeful]])
    gaps = apart(motions, place.finder.surface.box, 0)[1:]
    gains = [
        cover.gain(part, other, taken) for other, gap in zip(hopeful, gaps) if gap > ELSEWHERE * cover.shape.diagonal
    ]
    return float(
        np.clip((cover.gain(part, place, taken) - max(gains, default=-np.inf)) / cover.weights[part], 0, CLEAR_LEAD)
    )
