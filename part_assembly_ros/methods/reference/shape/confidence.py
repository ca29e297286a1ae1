"""The chance that a part's place in an unlabelled shape is right.

`python -m part_assembly_ros.training.fit_reference` fits the calibrator.
"""

from __future__ import annotations

import numpy as np

from ....geometry.rigid import moved
from ....io.paths import PathLike, resolve
from ....learning.calibration import Calibrator
from ....learning.weights import SHIPPED, Weights
from ....registration.initial_poses import apart
from .cover import HOPELESS, Cover, cost
from .places import FAR, Place

SHIPPED_FILE = SHIPPED / "reference.safetensors"
ELSEWHERE = 0.03  # of the shape's diagonal: a place this far from the chosen one is another answer
CLEAR_LEAD = 0.5  # share of a part's points, beyond which a larger lead says no more


def evidence(cover: Cover, part: int) -> dict[str, float]:
    """What speaks for or against the part's place: the calibrator's cues, by name."""
    place, taken = cover.places[part], cover.taken(part)
    exposed = ~buried(cover, part, place)
    return {
        "gap": float(np.log(max(1.0, place.gaps[exposed].mean() if exposed.any() else FAR))),
        "buried": float(np.mean(~exposed)),
        "shared": float(taken[place.claim].mean()) if len(place.claim) else 1.0,
        "loose ends": float(np.sqrt(min(1.0, cover.loose_ends(part)))),
        "lead": float(np.sqrt(lead(cover, part, taken))),
        "uncovered": float(np.sqrt(np.mean(cover.claims == 0))),
        "points": float(np.log(cover.weights[part] / len(cover.claims))),
    }


def read_calibrator(path: PathLike) -> Calibrator:
    """An empty path means the shipped one."""
    return Calibrator(Weights.read(resolve(path or SHIPPED_FILE), "reference").arrays("confidence"))


def confidence(cover: Cover, part: int, calibrator: Calibrator) -> float:
    return calibrator.chances(np.array([list(evidence(cover, part).values())]))[0]


def buried(cover: Cover, part: int, place: Place) -> np.ndarray:
    """Which of the judged points are missing from the shape where another part's box covers them."""
    points = moved(place.shape_from_observed, place.finder.surface.points[: len(place.gaps)])
    covered = np.zeros(len(points), bool)
    for other, neighbour in cover.places.items():
        if other != part:
            box = neighbour.finder.surface.box.moved(neighbour.shape_from_observed)
            covered |= (np.abs(box.local(points)) < box.size / 2 + neighbour.finder.margin).all(1)
    return covered & (place.gaps > FAR / 2)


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
