"""Grow groups by their surest join first. Each merge brings more evidence to bear on the joins that remain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from ...geometry.rigid import inverse, moved
from .layout import Fitter, Join, Layout, ends

SAME_POSE, SAME_TURN = 2.5, 0.06  # two joins are one within these spacings, plus this share of the mover's radius
KEPT_A_PAIR = 5  # joins between two groups
HOPELESS = -9.0  # log odds
# Each round proposes afresh with some effort, then merges down to some chance. It is repeated while it merges.
ROUNDS = ((1, 0.9), (2, 0.8), (3, 0.5), (3, 0.05))
GROWTH = 1.2  # a group is refined jointly when it has this many times the pieces that it had the last time
CERTAIN = 0.99  # a merge made at this chance is not looked at again
BULK = 1.4  # a piece's reach, against that of its landmarks


@dataclass(frozen=True)
class Link:
    """A merge that was made, by the two pieces that touched most."""

    mover: int
    holder: int
    odds: float
    rivalry: float  # the log of the summed odds of the alternatives, of which one is that the two groups never touch

    @property
    def chance(self) -> float:
        return float(expit(self.odds - self.rivalry))


class Search:
    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self.layout = fitter, Layout.loose(fitter.sizes)
        self.pool: dict[tuple[int, int], list[Join]] = {}  # by the two groups, best first
        self.offers: dict[tuple[int, int], Link] = {}  # of the best
        self.links: list[Link] = []
        self.refined_at = np.ones(len(fitter.sizes))  # by group, its number of pieces then

    def run(self) -> None:
        asked = None
        for effort, least in ROUNDS:
            while len(self.links) < len(self.layout.groups) - 1:
                if asked != (effort, len(self.links)):
                    asked = effort, len(self.links)
                    self.admit(self.fitter.judge(self.layout, self.fitter.propose(self.layout, effort)))
                while self.offers and self.offers[pair := self.best()].chance >= least:
                    self.merge(self.pool[pair][0], self.offers[pair])
                if asked == (effort, len(self.links)):
                    break

    def best(self) -> tuple[int, int]:
        return max(self.offers, key=lambda pair: self.offers[pair].odds - self.offers[pair].rivalry)

    def admit(self, joins: list[Join]) -> None:
        """Put judged joins into the pool, where two groups keep their few best distinct ones."""
        for pair, found in self.by_pair([join for join in joins if join.odds > HOPELESS]).items():
            best, *rivals = self.pool[pair] = self.distinct(found + self.pool.get(pair, []))[:KEPT_A_PAIR]
            # Two groups fit in one way or in none, so rivals share the chance: a flat face is sure of nothing.
            rivalry = np.logaddexp.reduce([0.0, *(join.odds for join in rivals)])
            self.offers[pair] = Link(best.mover, best.holder, best.odds, rivalry)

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
        same = ((places[:, None] - places) ** 2).sum(3).mean(2) < (
            SAME_POSE + SAME_TURN * np.sqrt(marks.var(0).sum())
        ) ** 2
        return [join for join, repeated in zip(joins, np.tril(same, -1).any(1)) if not repeated]

    def merge(self, join: Join, link: Link) -> None:
        layout = self.layout
        self.links.append(link)
        halves = {layout.groups[piece]: layout.members(piece) for piece in (join.mover, join.holder)}
        stale = [pair for pair in self.pool if pair[0] in halves or pair[1] in halves]
        joins = [join for pair in stale for join in self.pool.pop(pair)]
        for pair in stale:
            del self.offers[pair]
        earlier = layout.groups.copy()
        layout.merge(join)
        members, group = layout.members(join.holder), layout.groups[join.holder]
        if len(members) >= GROWTH * self.refined_at[group]:
            self.fitter.tighten(layout, members)
            self.refined_at[group] = len(members)
        unchanged, changed = [], []
        for found in self.by_pair(joins).values():
            found = self.distinct(found)
            for kept, meets in zip(found, self.meet_other_half(found, earlier)):
                (changed if meets else unchanged).append(kept)
        self.admit(unchanged + self.fitter.judge(layout, changed))

    def meet_other_half(self, joins: list[Join], earlier: np.ndarray) -> np.ndarray:
        """Of joins of the same two groups, those that bring pieces near each other that they were not judged with."""
        layout, reach = self.layout, BULK * self.fitter.landmarks.max((1, 2))
        movers, holders = layout.members(joins[0].mover), layout.members(joins[0].holder)
        centres = moved(layout.motions(joins), layout.poses[movers, :3, 3])
        near = (
            np.linalg.norm(centres[:, :, None] - layout.poses[holders, :3, 3], axis=3)
            < reach[movers, None] + reach[holders]
        )
        mover, holder = (earlier[pieces][:, None, None] for pieces in ends(joins))
        return (near & ((earlier[movers, None] != mover) | (earlier[holders] != holder))).any((1, 2))

    def review(self) -> None:
        """Judge each doubtful link again, now with all that has since come to lie on its two sides."""
        for index, link in enumerate(self.links):
            if link.chance < CERTAIN:
                sides = self.sides([other for other in self.links if other is not link])
                apart = Layout(self.layout.sizes, sides, self.layout.poses)
                mover, holder = sorted((link.mover, link.holder), key=apart.group_sizes().__getitem__)
                join = Join(mover, holder, inverse(apart.poses[holder]) @ apart.poses[mover])
                for judged in self.fitter.judge(apart, [join]):
                    self.links[index] = replace(link, odds=judged.odds)

    def sides(self, links: list[Link]) -> np.ndarray:
        """For each piece, the number of the group that these links alone would put it in."""
        linked = np.zeros((len(self.layout.groups),) * 2, bool)
        linked[[link.mover for link in links], [link.holder for link in links]] = True
        return connected_components(linked, directed=False)[1]

    def chances_from(self, anchor: int) -> np.ndarray:
        """For each piece, the chance that it lies rightly to the anchor: that of the weakest link between them."""
        chances = np.zeros(len(self.layout.groups))
        neighbours: list[list[tuple[int, float]]] = [[] for _ in chances]
        for link in self.links:
            neighbours[link.mover].append((link.holder, link.chance))
            neighbours[link.holder].append((link.mover, link.chance))
        reached, chances[anchor] = [anchor], 1
        for piece in reached:
            for other, chance in neighbours[piece]:
                if other not in reached:
                    chances[other] = min(chances[piece], chance)
                    reached.append(other)
        chances[anchor] = max(chance for _, chance in neighbours[anchor])
        return chances
