"""Which pieces have been joined so far, and the joins that might come next."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ...geometry.rigid import inverse, moved
from .models import Models


@dataclass(frozen=True, eq=False)
class Join:
    """A pose that puts two groups together, told by one piece of each, so that it outlives the groups' growth."""

    mover: int
    holder: int
    holder_from_mover: np.ndarray  # (4, 4)
    odds: float = -np.inf  # the logarithm of the odds that it is right, scored by itself
    evidence: np.ndarray | None = None  # what the odds were scored from
    site: np.ndarray = field(default_factory=lambda: np.zeros((1, 3)))  # the contact's centre, in the holder's frame
    by_edges: float = 0.0  # the share of the contact that is edge to edge

    def reversed(self) -> Join:
        back = inverse(self.holder_from_mover)
        return replace(self, mover=self.holder, holder=self.mover, holder_from_mover=back, site=moved(back, self.site))


@dataclass(eq=False)
class Grouping:
    """Every piece belongs to one rigid group, whose number is below that of the pieces."""

    sizes: np.ndarray  # (P,) each piece's area
    groups: np.ndarray  # (P,)
    poses: np.ndarray  # (P, 4, 4) its group's frame from the piece's

    @classmethod
    def loose(cls, sizes: np.ndarray) -> Grouping:
        return cls(sizes, np.arange(len(sizes)), np.tile(np.eye(4), (len(sizes), 1, 1)))

    def members(self, piece: int) -> np.ndarray:
        return np.flatnonzero(self.groups == self.groups[piece])

    def group_sizes(self) -> np.ndarray:
        """(P,) the area of each piece's group."""
        return np.bincount(self.groups, self.sizes)[self.groups]

    def motions(self, joins: list[Join]) -> np.ndarray:
        """(J, 4, 4) the holder's group's frame from the mover's group's."""
        movers, holders = ends(joins)
        relative = np.array([join.holder_from_mover for join in joins]).reshape(-1, 4, 4)
        return self.poses[holders] @ relative @ inverse(self.poses[movers])

    def relative(self, pairs: np.ndarray, motions: np.ndarray) -> np.ndarray:
        """The converse of `motions`, for (J, 2) movers and holders."""
        return inverse(self.poses[pairs[:, 1]]) @ motions @ self.poses[pairs[:, 0]]

    def by_pair(self, joins: list[Join]) -> dict[tuple[int, int], list[Join]]:
        """The joins between different groups, each reversed if need be, so that the smaller group moves."""
        groups, sizes = self.groups.tolist(), self.group_sizes().tolist()
        pairs: dict[tuple[int, int], list[Join]] = {}
        for join in joins:
            if (sizes[join.mover], groups[join.mover]) > (sizes[join.holder], groups[join.holder]):
                join = join.reversed()
            if groups[join.mover] != groups[join.holder]:
                pairs.setdefault((groups[join.mover], groups[join.holder]), []).append(join)
        return pairs

    def merge(self, join: Join) -> None:
        moving = self.members(join.mover)
        self.poses[moving] = self.motions([join]) @ self.poses[moving]
        self.groups[moving] = self.groups[join.holder]


def ends(joins: list[Join]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([j.mover for j in joins], np.int64), np.array([j.holder for j in joins], np.int64)


class Fitter(Protocol):
    """What the search needs to know about one kind of piece."""

    models: Models
    sizes: np.ndarray  # (P,) areas
    landmarks: np.ndarray  # (P, 6, 3) points that span each piece, by which poses are compared

    def propose(self, grouping: Grouping, effort: int) -> list[Join]:
        """Rough joins between what is still free of the groups; more of them with more effort."""

    def score_joins(self, grouping: Grouping, joins: list[Join]) -> list[Join]:
        """Each join aligned by ICP and given its odds, without those that are plainly impossible."""

    def refine(self, grouping: Grouping, members: np.ndarray) -> None:
        """Refine these pieces' poses all at once."""

    def deviations(self, grouping: Grouping, members: np.ndarray) -> np.ndarray:
        """(N, N) spacings by which their contacts let each of these pieces stray from each other."""
