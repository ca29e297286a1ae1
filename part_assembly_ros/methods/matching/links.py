"""The merges that were made, as a forest over the pieces, and the chance that each is right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from ...learning.calibration import Calibrator
from .grouping import Join

FAINT, PLAIN = -7.0, 8.0  # log odds beyond which more makes no difference


@dataclass(frozen=True)
class Link:
    """A merge, by the two pieces that touched most. All odds are logarithms."""

    mover: int
    holder: int
    odds: float
    rivals: tuple[Join, ...]  # the other poses that join the same two groups
    by_edges: float  # the share of the contact that is edge to edge, not face to face
    claimant: float = -np.inf  # the best odds of any third group for the same place

    @cached_property
    def rival(self) -> float:
        """The rivals' summed odds."""
        return float(np.logaddexp.reduce([-np.inf, *(join.odds for join in self.rivals)]))

    @property
    def share(self) -> float:
        """Its chance if the two groups were known to belong together, which no other evidence can exceed."""
        return float(expit(self.odds - self.rival))

    @cached_property
    def margin(self) -> float:
        """Two groups fit in one pose or in none, so rivals share the chance: a flat face is sure of nothing."""
        return self.odds - float(np.logaddexp(0, self.rival))

    @property
    def cues(self) -> np.ndarray:
        """What the confidence is fitted on."""
        margin, rival, claimant = np.clip([self.margin, self.rival, self.claimant], FAINT, PLAIN)
        plain = np.array([1, margin, min(rival, 0), min(claimant, 0), max(claimant, 0)])
        return np.r_[plain * (1 - self.by_edges), plain * self.by_edges]


def confidences(links: Sequence[Link], calibrator: Calibrator) -> np.ndarray:
    """Each link's chance to be right. A modest fit counts for more where nothing else came near it."""
    chances = calibrator.chances(np.array([link.cues for link in links])) if links else []
    return np.minimum(chances, [link.share for link in links])


def groups_of(links: Sequence[Link], pieces: int) -> np.ndarray:
    """For each piece, the number of the group that these links alone would put it in."""
    linked = np.zeros((pieces, pieces), bool)
    for link in links:
        linked[link.mover, link.holder] = True
    return connected_components(linked, directed=False)[1]


def chances_from(anchor: int, links: Sequence[Link], chances: np.ndarray, pieces: int) -> np.ndarray:
    """For each piece, the chance that it lies rightly to the anchor: that of the weakest link between them."""
    neighbours: list[dict[int, float]] = [{} for _ in range(pieces)]
    for link, chance in zip(links, chances):
        neighbours[link.mover][link.holder] = neighbours[link.holder][link.mover] = chance
    weakest, reached = np.zeros(pieces), [anchor]
    weakest[anchor] = max(neighbours[anchor].values())
    for piece in reached:
        for other, chance in neighbours[piece].items():
            if other not in reached:
                weakest[other] = min(weakest[piece], chance)
                reached.append(other)
    return weakest
