"""Along which straight line a part can leave the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..geometry.contact import facing, overlap
from ..geometry.sweeping import Passage
from .joining import Joined
from .ways import FINE, likely_ways, narrow_ways

SCOUTS = 80  # probes that look along the whole way out, beyond the approach


@dataclass(frozen=True)
class Attempt:
    leeway: float  # of the tolerance for sinking: what a sliding part may scrape beyond its overlap at rest
    right_out: bool = False  # the way is clear beyond the approach too
    narrow: bool = False  # a hundred ways are tried


ATTEMPTS = Attempt(1.2, right_out=True), Attempt(1.2), Attempt(1.2, narrow=True)
# A sherd scrapes a little whichever way it goes, so it gets more leeway only where it needs that.
ROUGH_ATTEMPTS = Attempt(0.5, right_out=True), Attempt(0.8, narrow=True), Attempt(1.5, narrow=True)


class Exits:
    """It remembers what blocked what, as taking the assembly apart asks the same again and again."""

    def __init__(self, joined: Joined) -> None:
        bodies, gaps, limits, fitted = joined.bodies, joined.gaps, joined.limits, joined.fitted
        self.bodies, self.touching, self.limits, self.fitted = bodies, joined.touching, limits, fitted
        self.attempts, self.keep = ROUGH_ATTEMPTS if fitted else ATTEMPTS, np.minimum(gaps, limits.keep)
        for i, j in np.argwhere(np.triu(gaps < -limits.slack, 1)):
            if fitted and bodies[i].solid.closed and bodies[j].solid.closed:
                self.keep[i, j] = self.keep[j, i] = min(-overlap(bodies[i], bodies[j], limits.slack), limits.keep)
        corners = np.array([body.corners for body in bodies])
        self.low, self.high = corners.min(1), corners.max(1)
        self.known: dict[tuple[int, int, bytes, float, bool], bool] = {}
        self.known_ways: dict[tuple[int, tuple[int, ...], bytes | None], np.ndarray] = {}
        self.passages: dict[tuple[int, int], Passage] = {}
        self.contacts: dict[tuple[int, int], np.ndarray] = {}
        # For a part, and each other part: the FINE ways that it bars even at the most leeway.
        self.barred: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((len(bodies), len(FINE)), bool))

    def clear_ways(
        self, part: int, left: list[int], up: np.ndarray, lowest: float, attempt: Attempt
    ) -> Iterator[np.ndarray]:
        """Unit directions, the best first, that rise along `up` by at least `lowest`."""
        others = sorted((other for other in left if other != part), key=lambda other: not self.touching[part, other])
        if not others:
            yield up
        elif attempt.narrow:
            yield from self.narrow(part, others, up, lowest, attempt.leeway)
        else:
            ways = self.ways(part, others, up)
            for way in ways[ways @ up >= lowest]:
                looks = (True, False) if attempt.right_out else (False,)
                if all(self.blocker(part, others, way, attempt.leeway, far) is None for far in looks):
                    yield way

    def narrow(
        self, part: int, others: list[int], up: np.ndarray, lowest: float, leeway: float
    ) -> Iterator[np.ndarray]:
        """What blocks one way is at once tried on all the ways that are left."""
        rows, barred, most = self.ways(part, others, None), self.barred[part], self.attempts[-1].leeway
        rows = rows[(FINE[rows] @ up >= lowest) & ~barred[others][:, rows].any(0)]
        while len(rows):
            way, other = FINE[rows[0]], self.blocker(part, others, FINE[rows[0]], most, False)
            if other is not None:
                keep = self.keep[part, other] - most * self.limits.slack
                found = self.passages[part, other].again(self.limits.approach * FINE[rows], keep, self.limits.step)
                barred[other, rows[found]] = barred[other, rows[0]] = True
                rows = rows[~barred[other, rows]]
                continue
            if self.blocker(part, others, way, leeway, False) is None:
                yield way
            rows = rows[1:]

    def ways(self, part: int, others: list[int], up: np.ndarray | None) -> np.ndarray:
        """The likely directions or, with no `up`, the rows of the narrow ones."""
        mates = sorted(other for other in others if self.touching[part, other])
        if (key := (part, tuple(mates), None if up is None else up.tobytes())) not in self.known_ways:
            normals = np.vstack([np.empty((0, 3)), *(self.contact(part, other) for other in mates)])
            frames = [] if self.fitted else [*(self.bodies[i].pose[:3, :3].T for i in (part, *mates[:2])), np.eye(3)]
            self.known_ways[key] = narrow_ways(normals) if up is None else likely_ways(normals, frames, up)
        return self.known_ways[key]

    def contact(self, part: int, other: int) -> np.ndarray:
        """The ways in which `other` pushes on `part`."""
        if (part, other) not in self.contacts:
            a, b, reach = self.bodies[part], self.bodies[other], self.limits.touch
            self.contacts[part, other] = np.vstack([facing(a, b, reach), -facing(b, a, reach)])
            self.contacts[other, part] = -self.contacts[part, other]
        return self.contacts[part, other]

    def blocker(self, part: int, others: list[int], way: np.ndarray, leeway: float, right_out: bool) -> int | None:
        """One of the others that is in the way. It moves to their front, as it will most likely block the next too."""
        move, margin = way * (self.limits.diagonal if right_out else self.limits.approach), self.limits.touch
        low, high = self.low[part] + np.minimum(move, 0), self.high[part] + np.maximum(move, 0)
        near = ((low < self.high + margin) & (high + margin > self.low)).all(1).tolist()
        step, probes = (4 * self.limits.step, SCOUTS) if right_out else (self.limits.step, None)
        for other in (other for other in others if near[other]):
            if (key := (part, other, way.tobytes(), leeway, right_out)) not in self.known:
                if (part, other) not in self.passages:
                    self.passages[part, other] = Passage(self.bodies[part], self.bodies[other])
                keep = self.keep[part, other] - leeway * self.limits.slack
                self.known[key] = self.passages[part, other].blocked(move, keep, step, probes)
            if self.known[key]:
                others.insert(0, others.pop(others.index(other)))
                return other
        return None
