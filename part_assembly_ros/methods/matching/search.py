"""Grow groups by their surest join first. Each merge brings more evidence to bear on the joins that remain."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import logit

from ...geometry.rigid import inverse, moved
from .grouping import Fitter, Grouping, Join, ends
from .links import Link, groups_of

SAME_POSE, SAME_ROTATION = 2.5, 0.06  # two joins are one within these spacings, plus this share of the mover's radius
KEPT_A_PAIR = 5  # joins between two groups
HOPELESS = -9.0  # log odds
# Each round proposes afresh with some effort, then merges down to some chance. It is repeated while it merges.
ROUNDS = ((1, 0.9), (2, 0.5), (5, 0.3))
PATIENT = 2  # more effort than this is spent only where something has been joined: not on furniture
REPEATS = 2  # of such a costly round
ALLOWANCE = 3.5  # a round tries at most this many times the poses that the first did
GUESS = 0.005  # the chance down to which joins are made in the end, in case they bear each other out
LOOKED_AHEAD = 8  # doubtful joins that are made on trial, to see whether a third group then fits better
WORTH_A_LOOK = -6.0  # log odds of that group's join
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

    def run(self, rounds: Sequence[tuple[int, float]] = ROUNDS) -> None:
        for effort, least in rounds:
            if effort > PATIENT and not self.links:
                break
            for _ in range(REPEATS if effort > PATIENT else len(self.grouping.groups)):
                made, pieces = len(self.links), len(self.grouping.groups)
                self.ask(min(effort, int(np.sqrt(ALLOWANCE * pieces / max(pieces - made - 1, 1)))))
                self.merge_down_to(least, look_ahead=effort > 1)
                if len(self.links) == made:
                    break

    def merge_down_to(self, chance: float, look_ahead: bool = False) -> None:
        while self.offers:
            pair, margin = max(((pair, link.margin) for pair, link in self.offers.items()), key=lambda offer: offer[1])
            if margin < logit(chance) and look_ahead:
                likeliest = sorted(self.offers, key=lambda pair: -self.offers[pair].margin)[:LOOKED_AHEAD]
                margin, pair = max((self.offers[pair].margin + self.support(pair), pair) for pair in likeliest)
            if margin < logit(chance):
                return
            self.merge(self.pool[pair][0], self.offers[pair])

    def support(self, pair: tuple[int, int]) -> float:
        """What third groups add to the log odds of a pair's best join, by fitting better once it is made."""
        groups, trial = self.grouping.groups, deepcopy(self.grouping)
        trial.merge(self.pool[pair][0])
        beside = [joins[0] for other, joins in self.pool.items() if len({*other} & {*pair}) == 1]
        thirds = trial.by_pair([join for join in beside if join.odds > WORTH_A_LOOK]).values()
        before = [join for joins in thirds for join in compress(joins, self.meet_other_half(trial, joins, groups))]
        alone, together = (
            {third: np.logaddexp(0, max(join.odds for join in found)) for third, found in trial.by_pair(joins).items()}
            for joins in (before, self.fitter.score_joins(trial, before))
        )
        return sum(odds - alone[third] for third, odds in together.items())

    def finish(self) -> None:
        self.run()
        self.merge_down_to(GUESS)
        self.review()

    def admit(self, joins: list[Join]) -> None:
        """Put scored joins into the pool, where two groups keep their few best distinct ones."""
        for pair, found in self.grouping.by_pair([join for join in joins if join.odds > HOPELESS]).items():
            found = self.distinct(self.grouping, found + self.pool.get(pair, []))
            best, *rivals = self.pool[pair] = found[:KEPT_A_PAIR]
            self.offers[pair] = Link(best.mover, best.holder, best.odds, tuple(rivals), best.by_edges)

    def distinct(self, grouping: Grouping, joins: list[Join]) -> list[Join]:
        """Of joins of the same two groups, best first, those that differ from every better one."""
        if len(joins) == 1:
            return joins
        joins, members = sorted(joins, key=lambda join: -join.odds), grouping.members(joins[0].mover)
        marks = moved(grouping.poses[members], self.fitter.landmarks[members]).reshape(-1, 3)
        places = moved(grouping.motions(joins), marks)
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
        for found in self.grouping.by_pair(joins).values():
            found = self.distinct(grouping, found)
            for kept, meets in zip(found, self.meet_other_half(grouping, found, earlier)):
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

    def meet_other_half(self, grouping: Grouping, joins: list[Join], earlier: np.ndarray) -> np.ndarray:
        """Of joins of the same two groups, those that bring pieces near each other that they were not scored with."""
        reach = BULK * self.fitter.landmarks.max((1, 2))
        movers, holders = grouping.members(joins[0].mover), grouping.members(joins[0].holder)
        centres = moved(grouping.motions(joins), grouping.poses[movers, :3, 3])
        near = (
            np.linalg.norm(centres[:, :, None] - grouping.poses[holders, :3, 3], axis=3)
            < reach[movers, None] + reach[holders]
        )
        mover, holder = (earlier[pieces][:, None, None] for pieces in ends(joins))
        return (near & ((earlier[movers, None] != mover) | (earlier[holders] != holder))).any((1, 2))

    def review(self) -> None:
        """Score each doubtful link and its rivals again, now with all that has since come to lie on its two sides."""
        for index, link in enumerate(self.links):
            if index >= self.inherited and link.margin < CERTAIN:
                sides = groups_of([other for other in self.links if other is not link], len(self.grouping.groups))
                apart = Grouping(self.grouping.sizes, sides, self.grouping.poses)
                made = Join(link.mover, link.holder, inverse(apart.poses[link.holder]) @ apart.poses[link.mover])
                (joins,) = apart.by_pair([made, *link.rivals]).values()
                for scored in self.fitter.score_joins(apart, joins[:1]):
                    best, *rivals = self.distinct(apart, [scored, *self.fitter.score_joins(apart, joins[1:])])
                    self.links[index] = replace(link, odds=best.odds, rivals=tuple(rivals))
                    if scored in rivals:
                        apart.merge(best)  # which moves that side in the search's own poses
                        self.links[index] = replace(self.links[index], mover=best.mover, holder=best.holder)
