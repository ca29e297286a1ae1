"""Exits of several legs, for a part that no single move frees: out of a keyhole, a hook or a bayonet.

As in Assemble-Them-All (Tian et al. 2022), the part is pushed in each direction until something stops it, and the
search goes on breadth first from where it comes to rest.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..geometry.rigid import moved
from ..geometry.screw import Screw
from .collision import Contact
from .directions import PARALLEL, distinct, drawn_axes
from .exits import Exit, Exits, Legs
from .threads import FEWEST_SAMPLES, rotation_axis

MOST_LEGS = 4
MOST_DIRECTIONS = 12
MOST_RESTS = 16  # poses from which one search goes on
MOST_CHECKS = 6000  # of one pair, for a whole product: this bounds the time that an interlocked one takes
LEAST_TWIST = np.radians(5)
BACK_OFF = 1.25  # leeways by which a part is drawn back from where it was stopped


class Detours:
    def __init__(self, exits: Exits) -> None:
        self.exits, self.model, self.checks = exits, exits.model, 0
        self.attempt = replace(self.model.attempts[0], right_out=False)
        # For each part: the others that a search had to do with, and what it found.
        self.known: dict[int, list[tuple[set[int], Legs, np.ndarray | None]]] = {}

    def find(self, part: int, others: list[int]) -> Exit | None:
        for present, legs, direction in self.known.setdefault(part, []):
            if direction is None and present <= set(others):
                return None
            if direction is not None and present >= set(others):
                return self.exits.to_the_open(part, others, legs, direction)
        blockers: set[int] = set()
        if (exit := self.search(part, list(others), blockers)) is None:
            self.known[part].append((blockers, (), None))
        else:
            self.known[part].append((set(others), exit.legs[:-1], exit.legs[-1].direction))
        return exit

    def search(self, part: int, others: list[int], blockers: set[int]) -> Exit | None:
        neighbours = [other for other in others if self.model.touching[part, other]]
        contact = Contact.of([self.model.contact(part, other) for other in neighbours])
        axes = np.vstack([self.model.outlines[i].axes for i in (part, *neighbours[:1])])
        directions = distinct(drawn_axes(contact.normals, axes), 10 * PARALLEL)[:MOST_DIRECTIONS]
        hull = self.model.outlines[part].hull
        queue, rests = deque[Legs]([()]), [hull]
        while queue and self.checks < MOST_CHECKS:
            legs = queue.popleft()
            start = Exit(legs).motions()[-1]
            for move, least in self.moves(directions, contact, start, legs):
                if (stop := self.stop(part, others, start, move, least, blockers)) is None:
                    continue
                rest = moved(stop.motion() @ start, hull)
                if any(np.abs(rest - earlier).max() < self.model.limits.touch for earlier in rests):
                    continue
                for direction in directions[np.abs(directions @ stop.shift) <= 0.99 * stop.advance]:
                    exit = self.exits.to_the_open(part, others, (*legs, stop), direction)
                    self.checks += 1
                    if self.exits.ends_clear(part, others, exit, self.attempt):
                        return exit
                    blockers.add(others[0])
                if len(legs) + 2 < MOST_LEGS and len(rests) < MOST_RESTS:
                    queue.append((*legs, stop))
                rests.append(rest)
        return None

    def moves(
        self, directions: np.ndarray, contact: Contact, start: np.ndarray, legs: Legs
    ) -> Iterator[tuple[Screw, float]]:
        """Each as far as it is worth trying, with the share of it under which it only takes up the play."""
        limits, before = self.model.limits, legs[-1] if legs else Screw(np.zeros(3), 0.0)
        for direction in directions[np.abs(directions @ before.shift) <= 0.99 * before.advance]:
            yield Screw(direction, limits.diagonal / 2), 3 * limits.touch / limits.diagonal
        if self.model.exact and not before.angle and len(contact) >= FEWEST_SAMPLES:
            axis = rotation_axis(contact)
            if np.abs(cosines := directions @ axis.direction).max() > np.cos(10 * PARALLEL):
                twist = Screw(directions[np.abs(cosines).argmax()], 0.0, np.pi, axis.pivot).moved(start)
                yield from ((twist.scaled(sign), LEAST_TWIST / np.pi) for sign in (1, -1))

    def stop(
        self, part: int, others: list[int], start: np.ndarray, move: Screw, least: float, blockers: set[int]
    ) -> Screw | None:
        """As much of the move as is clear, by bisection; None if that is under the share `least`, or all of it."""
        leeway, radius = self.attempt.leeway, move.cylindrical(moved(start, self.model.outlines[part].hull))[0].max()
        travel = move.advance + abs(move.angle) * radius

        def is_clear(since: float, until: float) -> bool:
            poses = move.motion(np.array([since, until])) @ start
            near = self.exits.hulls.near(part, poses, radius * abs(move.angle) * (until - since))
            for other in (other for other in others if near[other]):
                self.checks += 1
                if self.model.collides(part, other, poses[0], move.scaled(until - since), leeway, False):
                    blockers.add(other)
                    others.insert(0, others.pop(others.index(other)))
                    return False
            return True

        clear, blocked = least, 1.0
        if least >= 1 or not is_clear(0, least) or is_clear(least, 1):
            return None
        while (blocked - clear) * travel > leeway / 2:
            middle = (clear + blocked) / 2
            clear, blocked = (middle, blocked) if is_clear(clear, middle) else (clear, middle)
        return move.scaled(clear - BACK_OFF * leeway / travel)
