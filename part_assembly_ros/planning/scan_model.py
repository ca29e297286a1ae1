"""Contact and collision of parts that are known only by their scans, with a leeway that follows from the noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..geometry.contact import Body, facing, overlap
from ..geometry.scraping import Scrape, least_scraping
from ..geometry.screw import Screw
from ..geometry.sweeping import Passage
from .collision import Attempt, Contact, Outline
from .directions import FINE, least_resisted, scanned_directions
from .tolerances import Tolerances

QUICK_PROBES, QUICK_STEPS = 80, 4
NARROW_TRIES = 130


class ScanModel:
    """A CollisionModel. `gaps` are (N, N), negative where two bodies overlap."""

    exact = False

    def __init__(
        self, bodies: list[Body], gaps: np.ndarray, touching: np.ndarray, limits: Tolerances, fractured: bool
    ) -> None:
        self.bodies, self.touching, self.limits, self.fractured = bodies, touching, limits, fractured
        self.outlines = [Outline(body.points, body.points, body.pose[:3, :3].T, body.area) for body in bodies]
        # A sherd scrapes a little whichever way it goes, so it gets more leeway only where it needs that.
        least, more, most = limits.slack * np.array((0.5, 0.8, 1.5) if fractured else (1.2, 1.2, 1.2))
        self.attempts: tuple[Attempt, ...] = (
            Attempt(least, right_out=True),
            Attempt(more, narrow=fractured),
            Attempt(most, narrow=True),
        )
        self.keep = np.minimum(gaps, limits.keep)
        for i, j in np.argwhere(np.triu(gaps < -limits.slack, 1)):
            if fractured and bodies[i].solid.closed and bodies[j].solid.closed:
                self.keep[i, j] = self.keep[j, i] = min(-overlap(bodies[i], bodies[j], limits.slack), limits.keep)
        self.passages: dict[tuple[int, int], Passage] = {}
        self.contacts: dict[tuple[int, int], Contact] = {}
        self.scrapes: dict[tuple[int, int], Scrape] = {}
        self.safest: dict[tuple[int, tuple[int, ...], bytes, bytes, float], tuple[np.ndarray, float]] = {}
        self.narrow_rows: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}
        # For a part, and each other part: the FINE directions that it bars even at the most leeway.
        self.barred: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((len(bodies), len(FINE)), bool))

    def body(self, part: int) -> Body:
        return self.bodies[part]

    def threads(self, part: int, other: int) -> list[Screw]:
        """A scan does not resolve them."""
        return []

    def contact(self, part: int, other: int) -> Contact:
        if (part, other) not in self.contacts:
            a, b, reach = self.bodies[part], self.bodies[other], self.limits.touch
            contact = Contact.of([Contact(*facing(a, b, reach)), Contact(*facing(b, a, reach)).reversed()])
            self.contacts[part, other], self.contacts[other, part] = contact, contact.reversed()
        return self.contacts[part, other]

    def collides(self, part: int, other: int, start: np.ndarray, move: Screw, leeway: float, quick: bool) -> bool:
        """The move is straight, as no scan suggests another."""
        if (start == np.eye(4)).all():
            passage = self.passage(part, other)
        else:
            passage = Passage(self.bodies[part].moved(start), self.bodies[other])
        step, probes = (QUICK_STEPS * self.limits.step, QUICK_PROBES) if quick else (self.limits.step, None)
        return passage.blocked(move.shift, self.keep[part, other] - leeway, step, probes)

    def likely_directions(self, part: int, neighbours: tuple[int, ...], up: np.ndarray, attempt: Attempt) -> np.ndarray:
        frames = [] if self.fractured else [*(self.outlines[i].axes for i in (part, *neighbours[:2])), np.eye(3)]
        return scanned_directions(self.normals(part, neighbours), np.reshape(frames, (-1, 3)), up)

    def narrow_directions(self, part: int, others: list[int], up: np.ndarray, rise: float) -> Iterator[np.ndarray]:
        """What a neighbour does to one direction is at once tried on all that are left."""
        neighbours = tuple(sorted(other for other in others if self.touching[part, other]))
        if (part, neighbours) not in self.narrow_rows:
            self.narrow_rows[part, neighbours] = least_resisted(self.normals(part, neighbours), NARROW_TRIES)
        rows, barred, suspects = self.narrow_rows[part, neighbours], self.barred[part], list(neighbours)
        rows = rows[(FINE[rows] @ up >= rise) & ~barred[others][:, rows].any(0)]
        length, step, keep = self.limits.approach, self.limits.step, self.keep[part] - self.attempts[-1].leeway
        while len(rows):
            moves = length * FINE[rows]
            other = next((i for i in suspects if self.passage(part, i).blocked(moves[0], keep[i], step)), None)
            if other is None:
                yield FINE[rows[0]]
                rows = rows[1:]
            else:
                found = self.passage(part, other).again(moves, keep[other], step)
                barred[other, rows[found]] = barred[other, rows[0]] = True
                rows = rows[~barred[other, rows]]
                suspects.insert(0, suspects.pop(suspects.index(other)))

    def centred(
        self, part: int, neighbours: tuple[int, ...], direction: np.ndarray, up: np.ndarray, rise: float
    ) -> tuple[np.ndarray, float]:
        """Only along a crack: in a joint, faces are meant to slide on each other."""
        if not self.fractured:
            return direction, 0.0
        if (key := (part, neighbours, direction.tobytes(), up.tobytes(), rise)) not in self.safest:
            for other in neighbours:
                if (part, other) not in self.scrapes:
                    self.scrapes[part, other] = Scrape(self.bodies[part], self.bodies[other])
            self.safest[key] = least_scraping([self.scrapes[part, other] for other in neighbours], direction, up, rise)
        return self.safest[key]

    def normals(self, part: int, neighbours: tuple[int, ...]) -> np.ndarray:
        return Contact.of([self.contact(part, other) for other in neighbours]).normals

    def passage(self, part: int, other: int) -> Passage:
        if (part, other) not in self.passages:
            self.passages[part, other] = Passage(self.bodies[part], self.bodies[other])
        return self.passages[part, other]
