"""Whether one part guides another along an axis, and over what length."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree

from ..geometry.screw import Screw
from ..plan import Joint
from .collision import CollisionModel, Contact

WALL, FLANK = 0.1, 0.95  # the most that the normal of a guiding face, or of a thread's, leans towards the axis
SECTORS = 12  # round the axis
FEWEST_SAMPLES, STRAYS = 8, 0.02  # of a guide in all, and the share that a sector must exceed to count
GUIDED = 1.05 * np.pi  # the widest opening of a guide that holds a part from opposite sides


@dataclass(frozen=True, eq=False)
class Mating:
    """How a part goes in, as a PartPlan gives it."""

    joint: Joint = Joint.PLACE
    axis: np.ndarray | None = None
    depth: float = 0.0
    pitch: float = 0.0


def mating_of(model: CollisionModel, part: int, earlier: list[int], legs: tuple[Screw, ...]) -> Mating:
    """From the legs of the part's exit, the first of which is the last of its path."""
    neighbours = [other for other in earlier if model.touching[part, other]]
    leg = next(leg for leg in legs if leg.advance)
    if leg.angle:
        threaded = [other for other in neighbours if model.threads(part, other)]
        depth = max(engagement(model, part, other, leg.direction, threaded=True) for other in threaded)
        return Mating(Joint.SCREW, -leg.direction, depth, 2 * np.pi * leg.advance / leg.angle)
    guides = {other: walls(model.contact(part, other), leg.direction) for other in neighbours}
    if model.fractured or widest_opening(Contact.of(list(guides.values())), leg.direction) > GUIDED:
        return Mating()
    depth = max(engagement(model, part, other, leg.direction) for other in guides)
    return Mating(Joint.INSERT, -leg.direction, min(depth, leg.advance))


def walls(contact: Contact, axis: np.ndarray, threaded: bool = False) -> Contact:
    """Where the contact guides a move along the axis."""
    return contact[np.abs(contact.normals @ axis) < (FLANK if threaded else WALL)]


def widest_opening(guide: Contact, axis: np.ndarray) -> float:
    """The widest angle round the axis from which nothing pushes: pi between two faces, and less in a hole."""
    if len(guide) < FEWEST_SAMPLES:
        return 2 * np.pi
    x, y = (guide.normals @ null_space(axis[None])).T
    angles = np.arctan2(y, x)
    sectors = np.round(angles * SECTORS / (2 * np.pi)).astype(int) % SECTORS
    angles = np.sort(angles[np.bincount(sectors)[sectors] > max(STRAYS * len(guide), 1)])
    return float(np.diff(angles, append=angles[0] + 2 * np.pi).max()) if len(angles) else 2 * np.pi


def engagement(model: CollisionModel, part: int, other: int, direction: np.ndarray, threaded: bool = False) -> float:
    """How far the part must go in this direction until its tip is past the other's mouth."""
    contact = walls(model.contact(part, other), direction, threaded)
    if not len(contact):
        return 0.0
    # A sample may lie on either part, so it tells of both only where they are level with each other.
    steps = np.abs(contact.gaps * (contact.normals @ direction))
    guide = contact.points[steps <= np.median(steps) + model.limits.slack]
    across = null_space(direction[None])
    tree = KDTree(guide @ across)

    def heights(points: np.ndarray) -> np.ndarray:
        in_line = np.isfinite(tree.query(points @ across, distance_upper_bound=model.limits.touch / 2)[0])
        return np.vstack([guide, points[in_line]]) @ direction

    return float(heights(model.outlines[other].points).max() - heights(model.outlines[part].points).min())
