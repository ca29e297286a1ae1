"""What the planner asks of the parts' geometry, whether that is CAD meshes or scans. All is in the assembly's frame."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..geometry.contact import Body
from ..geometry.screw import Screw
from .tolerances import Tolerances


@dataclass(frozen=True, eq=False)
class Outline:
    """A part at its target, as far as stance and order depend on it."""

    points: np.ndarray  # (N, 3) spread by area, in random order
    hull: np.ndarray  # (H, 3) points whose convex hull is the part's
    axes: np.ndarray  # (3, 3) of its box, as rows, the longest first
    area: float

    @property
    def centre(self) -> np.ndarray:
        return self.points.mean(0)


@dataclass(frozen=True, eq=False)
class Contact:
    """Samples of where another part faces this one."""

    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3) the directions in which the other would push this one
    gaps: np.ndarray  # (N,) negative where they overlap

    @classmethod
    def of(cls, contacts: Sequence[Contact]) -> Contact:
        """All of them together."""
        return cls(
            np.vstack([np.empty((0, 3)), *(contact.points for contact in contacts)]),
            np.vstack([np.empty((0, 3)), *(contact.normals for contact in contacts)]),
            np.concatenate([[], *(contact.gaps for contact in contacts)]),
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> Contact:
        return Contact(self.points[rows], self.normals[rows], self.gaps[rows])

    def reversed(self) -> Contact:
        """As the other part feels it."""
        return Contact(self.points, -self.normals, self.gaps)


@dataclass(frozen=True)
class Attempt:
    """One round of the search for a part's way out. Each round asks for less than the one before."""

    leeway: float  # metres by which a moving part may sink into another, beyond their overlap at rest
    right_out: bool = False  # the line is clear beyond the path too, so the path does not begin in a closed room
    through_overlap: bool = False  # a tenon that is drawn without its mortise may leave sideways
    narrow: bool = False  # directions are tried that no face suggests


class CollisionModel(Protocol):
    outlines: list[Outline]
    touching: np.ndarray  # (N, N)
    limits: Tolerances
    attempts: tuple[Attempt, ...]
    exact: bool  # the parts are drawn, not measured
    fractured: bool  # they meet along cracks, not in joints

    def contact(self, part: int, other: int) -> Contact: ...

    def collides(self, part: int, other: int, start: np.ndarray, move: Screw, leeway: float, quick: bool) -> bool:
        """Whether the part, carried from its target by the (4, 4) `start`, runs into the other on the move.

        A `quick` look uses few probes, and may miss a small obstacle.
        """

    def likely_directions(self, part: int, neighbours: tuple[int, ...], up: np.ndarray, attempt: Attempt) -> np.ndarray:
        """(K, 3) in which the part may slide away from those that touch it, the best first."""

    def narrow_directions(self, part: int, others: list[int], up: np.ndarray, rise: float) -> Iterator[np.ndarray]:
        """Further ones, whose component along `up` is at least `rise`."""

    def centred(
        self, part: int, neighbours: tuple[int, ...], direction: np.ndarray, up: np.ndarray, rise: float
    ) -> tuple[np.ndarray, float]:
        """The safest direction near a clear one, and how much the part scrapes even so; 0 if it lifts off freely."""

    def threads(self, part: int, other: int) -> list[Screw]:
        """Estimates of one turn along the thread that joins the two; none if there is no thread."""

    def body(self, part: int) -> Body:
        """The part, to be tested against scans of other things."""
