"""Grow groups by their surest join first. Each merge brings more evidence to bear on the joins that remain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...geometry.rigid import inverse, moved
from .layout import Fitter, Join, Layout

SAME_POSE = 2.5  # spacings, root mean square, within which two joins are one
KEPT_A_PAIR = 5  # joins between two groups
HOPELESS = -9.0  # log odds
# Each round proposes afresh with some effort, then merges down to some chance. It is repeated while it merges.
ROUNDS = ((1, 0.9), (2, 0.5), (3, 0.1))
GROWTH = 1.2  # a group is refined jointly when it has this many times the pieces that it had the last time


@dataclass(frozen=True, eq=False)
class Merge:
    movers: np.ndarray
    holders: np.ndarray
    chance: float


class Search:
    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self.layout = fitter, Layout.loose(fitter.sizes)
        self.pool: dict[tuple[int, int], list[Join]] = {}  # by the two groups, best first
        self.chances: dict[tuple[int, int], float] = {}  # of the best
        self.merges: list[Merge] = []
        self.refined_at = np.ones(len(fitter.sizes))  # by group, its number of pieces then

    def run(self) -> None:
        for effort, least in ROUNDS:
            progress = True
            while progress and len(self.merges) < len(self.layout.groups) - 1:
                self.admit(self.fitter.judge(self.layout, self.fitter.propose(self.layout, effort)))
                progress = False
                while best := self.best(least):
                    self.merge(*best)
                    progress = True

    def best(self, least: float) -> tuple[Join, float] | None:
        pair = max(self.chances, key=self.chances.__getitem__, default=None)
        return (self.pool[pair][0], self.chances[pair]) if pair and self.chances[pair] >= least else None

    def admit(self, joins: list[Join]) -> None:
        """Put judged joins into the pool, where two groups keep their few best distinct ones."""
        for pair, found in self.by_pair([join for join in joins if join.odds > HOPELESS]).items():
            kept = self.distinct(found + self.pool.get(pair, []))[:KEPT_A_PAIR]
            odds = np.array([join.odds for join in kept])
            # Two groups fit in one way or in none, so rivals share the chance: a flat face is sure of nothing.
            self.pool[pair], self.chances[pair] = kept, float(np.exp(odds[0] - np.logaddexp.reduce([0, *odds])))

    def by_pair(self, joins: list[Join]) -> dict[tuple[int, int], list[Join]]:
        """The joins between different groups, each turned so that the smaller group moves."""
        groups, sizes = self.layout.groups.tolist(), self.layout.group_sizes().tolist()
        pairs: dict[tuple[int, int], list[Join]] = {}
        for join in joins:
            if (sizes[join.mover], groups[join.mover]) > (sizes[join.holder], groups[join.holder]):
                back = inverse(join.holder_from_mover)
                join = replace(join, mover=join.holder, holder=join.mover, holder_from_mover=back)
            if groups[join.mover] != groups[join.holder]:
                pairs.setdefault((groups[join.mover], groups[join.holder]), []).append(join)
        return pairs

    def distinct(self, joins: list[Join]) -> list[Join]:
        """Of joins of the same two groups, best first, those that differ from every better one."""
        if len(joins) == 1:
            return joins
        joins, members = sorted(joins, key=lambda join: -join.odds), self.layout.members(joins[0].mover)
        marks = moved(self.layout.poses[members], self.fitter.landmarks[members]).reshape(-1, 3)
        places = moved(self.layout.motions(joins), marks)
        same = ((places[:, None] - places) ** 2).sum(3).mean(2) < SAME_POSE**2
        return [join for join, repeated in zip(joins, np.tril(same, -1).any(1)) if not repeated]

    def merge(self, join: Join, chance: float) -> None:
        layout = self.layout
        self.merges.append(Merge(layout.members(join.mover), layout.members(join.holder), chance))
        both = {layout.groups[join.mover], layout.groups[join.holder]}
        layout.merge(join)
        members, group = layout.members(join.holder), layout.groups[join.holder]
        if len(members) >= GROWTH * self.refined_at[group]:
            self.fitter.tighten(layout, members)
            self.refined_at[group] = len(members)
        stale = [pair for pair in self.pool if not both.isdisjoint(pair)]
        joins = [join for pair in stale for join in self.pool.pop(pair)]
        for pair in stale:
            del self.chances[pair]
        joins = [join for found in self.by_pair(joins).values() for join in self.distinct(found)]
        self.admit(self.fitter.judge(layout, joins))

    def bonds(self) -> np.ndarray:
        """(P, P) the chance that two pieces lie rightly to each other: that of the weakest merge between them."""
        bonds = np.eye(len(self.layout.groups))
        for merge in self.merges:
            bonds[np.ix_(merge.movers, merge.holders)] = merge.chance
            bonds[np.ix_(merge.holders, merge.movers)] = merge.chance
        return bonds
