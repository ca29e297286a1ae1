"""Grow groups by their surest join first. Each merge brings more evidence to bear on the joins that remain."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import logit

from ...geometry.rigid import inverse, moved
from .grouping import Fitter, Grouping, Join, ends
from .links import Link, groups_of

SAME_POSE, SAME_ROTATION = 2.5, 0.06  # two joins are one within these spacings, plus this share of the mover's radius
KEPT_A_PAIR = 5  # joins between two groups
HOPELESS = -9.0  # log odds
# Each round proposes afresh with some effort, then merges down to some chance. It is repeated while it merges.
ROUNDS = ((1, 0.9), (2, 0.8), (3, 0.5), (5, 0.3), (5, 0.005))
PATIENT = 3  # more effort than this is spent only where something has been joined: not on furniture
REPEATS = 2  # of such a costly round
GROWTH = 1.2  # a group is refined jointly when it has this many times the pieces that it had the last time
SAME_SITE = 4.0  # spacings between the centres of two contacts that compete for one place
CERTAIN = 5.0  # log odds: a merge with this margin is not looked at again
BULK = 1.4  # a piece's reach, against that of its landmarks


class Search:
    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self.grouping = fitter, Grouping.loose(fitter.sizes)
        self.pool: dict[tuple[int, int], list[Join]] = {}  # by the two groups, best first
        self.offers: dict[tuple[int, int], Link] = {}  # of the best
        self.links: list[Link] = []
        self.inherited = 0  # links
        self.asked = 0, 0  # the effort, and the number of links, when joins were last proposed
        self.refined_at = np.ones(len(fitter.sizes))  # by group, its number of pieces then

    def resume(self, links: list[Link], poses: np.ndarray) -> None:
        """Start from another search's links, and its poses in this one's spacings."""
        self.links, self.inherited = list(links), len(links)
        self.grouping = Grouping(self.grouping.sizes, groups_of(links, len(poses)), poses)
        for group in np.flatnonzero(np.bincount(self.grouping.groups) > 1):
            self.fitter.refine(self.grouping, np.flatnonzero(self.grouping.groups == group))

    def ask(self, effort: int) -> None:
        """Propose and score joins, unless nothing has changed since the last time."""
        if self.asked != (effort, len(self.links)) and len(self.links) < len(self.grouping.groups) - 1:
            self.asked = effort, len(self.links)
            self.admit(self.fitter.score_joins(self.grouping, self.fitter.propose(self.grouping, effort)))

    def edge_share(self) -> float:
        """How much of the best joins' contact is edge to edge, and not face to face."""
        best = sorted(self.offers.values(), key=lambda link: -link.odds)[: max(1, len(self.grouping.groups) // 2)]
        return float(np.median([link.by_edges for link in best])) if best else 0.0

    def run(self) -> None:
        for effort, least in ROUNDS:
            if effort > PATIENT and not self.links:
                return
            for _ in range(REPEATS if effort > PATIENT else len(self.grouping.groups)):
                self.ask(effort)
                while self.offers and self.offers[pair := self.best()].margin >= logit(least):
                    self.merge(self.pool[pair][0], self.offers[pair])
                if self.asked == (effort, len(self.links)) or len(self.links) == len(self.grouping.groups) - 1:
                    break

    def finish(self) -> None:
        self.run()
        self.review()

    def best(self) -> tuple[int, int]:
        return max(self.offers, key=lambda pair: self.offers[pair].margin)

    def admit(self, joins: list[Join]) -> None:
        """Put scored joins into the pool, where two groups keep their few best distinct ones."""
        for pair, found in self.by_pair([join for join in joins if join.odds > HOPELESS]).items():
            best, *rivals = self.pool[pair] = self.distinct(found + self.pool.get(pair, []))[:KEPT_A_PAIR]
            rival = np.logaddexp.reduce([-np.inf, *(join.odds for join in rivals)])
            self.offers[pair] = Link(best.mover, best.holder, best.odds, rival, best.by_edges)

    def by_pair(self, joins: list[Join]) -> dict[tuple[int, int], list[Join]]:
        """The joins between different groups, each reversed if need be, so that the smaller group moves."""
        groups, sizes = self.grouping.groups.tolist(), self.grouping.group_sizes().tolist()
        pairs: dict[tuple[int, int], list[Join]] = {}
        for join in joins:
            if (sizes[join.mover], groups[join.mover]) > (sizes[join.holder], groups[join.holder]):
                join = join.reversed()
            if groups[join.mover] != groups[join.holder]:
                pairs.setdefault((groups[join.mover], groups[join.holder]), []).append(join)
        return pairs

    def distinct(self, joins: list[Join]) -> list[Join]:
        """Of joins of the same two groups, best first, those that differ from every better one."""
        if len(joins) == 1:
            return joins
        joins, members = sorted(joins, key=lambda join: -join.odds), self.grouping.members(joins[0].mover)
        marks = moved(self.grouping.poses[members], self.fitter.landmarks[members]).reshape(-1, 3)
        places = moved(self.grouping.motions(joins), marks)
        same = ((places[:, None] - places) ** 2).sum(3).mean(2) < (
            SAME_POSE + SAME_ROTATION * np.sqrt(marks.var(0).sum())
        ) ** 2
        return [join for join, repeated in zip(joins, np.tril(same, -1).any(1)) if not repeated]

    def merge(self, join: Join, link: Link) -> None:
        grouping = self.grouping
        halves = {grouping.groups[piece]: grouping.members(piece) for piece in (join.mover, join.holder)}
        stale = [pair for pair in self.pool if pair[0] in halves or pair[1] in halves]
        joins = [join for pair in stale for join in self.pool.pop(pair)]
        self.links.append(replace(link, claimant=self.best_claimant(join, joins)))
        for pair in stale:
            del self.offers[pair]
        earlier = grouping.groups.copy()
        grouping.merge(join)
        members, group = grouping.members(join.holder), grouping.groups[join.holder]
        if len(members) >= GROWTH * self.refined_at[group]:
            self.fitter.refine(grouping, members)
            self.refined_at[group] = len(members)
        unchanged: list[Join] = []
        changed: list[Join] = []
        for found in self.by_pair(joins).values():
            found = self.distinct(found)
            for kept, meets in zip(found, self.meet_other_half(found, earlier)):
                (changed if meets else unchanged).append(kept)
        self.admit(unchanged + self.fitter.score_joins(grouping, changed))

    def best_claimant(self, join: Join, others: list[Join]) -> float:
        """The best odds at which a third group would take the place that this join uses, on either side."""
        groups, poses, best = self.grouping.groups, self.grouping.poses, -np.inf
        sites = {groups[side.holder]: moved(poses[side.holder], side.site) for side in (join, join.reversed())}
        for other in others:
            if (groups[other.mover] in sites) != (groups[other.holder] in sites) and other.odds > best:
                side = other if groups[other.holder] in sites else other.reversed()
                if np.linalg.norm(moved(poses[side.holder], side.site) - sites[groups[side.holder]]) < SAME_SITE:
                    best = other.odds
        return best

    def meet_other_half(self, joins: list[Join], earlier: np.ndarray) -> np.ndarray:
        """Of joins of the same two groups, those that bring pieces near each other that they were not scored with."""
        grouping, reach = self.grouping, BULK * self.fitter.landmarks.max((1, 2))
        movers, holders = grouping.members(joins[0].mover), grouping.members(joins[0].holder)
        centres = moved(grouping.motions(joins), grouping.poses[movers, :3, 3])
        near = (
            np.linalg.norm(centres[:, :, None] - grouping.poses[holders, :3, 3], axis=3)
            < reach[movers, None] + reach[holders]
        )
        mover, holder = (earlier[pieces][:, None, None] for pieces in ends(joins))
        return (near & ((earlier[movers, None] != mover) | (earlier[holders] != holder))).any((1, 2))

    def review(self) -> None:
        """Score each doubtful link again, now with all that has since come to lie on its two sides."""
        for index, link in enumerate(self.links):
            if index >= self.inherited and link.margin < CERTAIN:
                sides = groups_of([other for other in self.links if other is not link], len(self.grouping.groups))
                apart = Grouping(self.grouping.sizes, sides, self.grouping.poses)
                mover, holder = sorted((link.mover, link.holder), key=apart.group_sizes().__getitem__)
                join = Join(mover, holder, inverse(apart.poses[holder]) @ apart.poses[mover])
                for scored in self.fitter.score_joins(apart, [join]):
                    self.links[index] = replace(link, odds=scored.odds)
