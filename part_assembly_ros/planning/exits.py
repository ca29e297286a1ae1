"""How a part can leave the others: straight, or along its thread. A path is an exit, backwards."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..geometry.rigid import moved
from ..geometry.screw import Screw
from .collision import Attempt, CollisionModel
from .hulls import Hulls
from .joints import engagement

WAYPOINT_ANGLE = np.pi / 2
CHECKED_ANGLE = np.pi / 12  # between the poses at which a rotating part is checked against the table
RUN_OUT = 0.1  # of a turn: how far a screw is at least past the end of its thread when it stops turning

type Legs = tuple[Screw, ...]


@dataclass(frozen=True, eq=False)
class Exit:
    """Moves from the target outwards, in the assembly's frame. The last is straight, and ends in the open."""

    legs: Legs
    scraping: float = 0.0  # point spacings by which the faces of a crack fail to lift off each other

    @property
    def is_detour(self) -> bool:
        """Whether it changes direction, other than by coming off a thread."""
        return any(not (leg.angle and leg.advance) for leg in self.legs[:-1])

    def motions(self, angle: float = WAYPOINT_ANGLE) -> np.ndarray:
        """(K, 4, 4) from the target to each waypoint, the identity first; no two differ by more than the angle."""
        motions = [np.eye(4)]
        for leg in self.legs:
            count = max(int(np.ceil(abs(leg.angle) / angle - 1e-9)), 1)
            motions.extend(leg.motion(np.arange(1, count + 1) / count) @ motions[-1])
        return np.array(motions)


@dataclass(frozen=True, eq=False)
class Ground:
    up: np.ndarray
    floor: float = -np.inf  # along `up`: no part goes below this

    def allows(self, hull: np.ndarray, exit: Exit) -> bool:
        """A part whose target is lower may stay as low."""
        if np.isinf(self.floor):
            return True
        heights = moved(exit.motions(CHECKED_ANGLE), hull) @ self.up
        return bool(heights.min() >= min(self.floor, heights[0].min() - 1e-6))


@dataclass(eq=False)
class Line:
    """What is known of one part's straight move in one direction, after some earlier legs."""

    start: np.ndarray
    enters: np.ndarray  # (N,) where it comes near each other part's hull
    leaves: np.ndarray
    # By other part, leeway and quickness: the longest move found clear, and the shortest found blocked.
    known: dict[tuple[int, float, bool], tuple[float, float]] = field(default_factory=dict)


class Exits:
    """It remembers what blocked what, as taking the assembly apart asks the same again and again."""

    def __init__(self, model: CollisionModel) -> None:
        self.model, self.limits, self.hulls = model, model.limits, Hulls(model.outlines, model.limits.open_gap)
        self.lines: dict[tuple[int, Legs, bytes], Line] = {}
        self.directions: dict[tuple[int, tuple[int, ...], bytes, bool], np.ndarray] = {}
        self.unscrewings: dict[tuple[int, int], list[Screw]] = {}
        self.known: dict[tuple[int, int, Screw, float], bool] = {}

    def find(self, part: int, others: list[int], ground: Ground, attempt: Attempt) -> Iterator[Exit]:
        """The clear ones, the best first."""
        hull, up = self.model.outlines[part].hull, ground.up
        if not others:
            yield Exit((Screw(up, self.limits.approach),))
            return
        neighbours = tuple(sorted(other for other in others if self.model.touching[part, other]))
        suspects = [*neighbours, *(other for other in others if other not in neighbours)]
        rise = min(ground.floor - (hull @ up).min(), -1e-9) / self.limits.approach
        if attempt.narrow:
            directions = self.model.narrow_directions(part, others, up, rise)
        else:
            for screw in (screw for other in neighbours for screw in self.unscrewing(part, other)):
                exit = self.to_the_open(part, others, (screw,), screw.direction)
                unscrews = ground.allows(hull, exit) and self.can_unscrew(part, suspects, screw, attempt.leeway)
                if unscrews and self.ends_clear(part, suspects, exit, attempt):
                    yield exit
            likely = self.likely_directions(part, neighbours, up, attempt)
            directions = iter(likely[likely @ up >= rise])
        for direction in directions:
            exit = self.to_the_open(part, others, (), direction)
            if self.ends_clear(part, suspects, exit, attempt) and ground.allows(hull, exit):
                centred, scraping = self.model.centred(part, neighbours, direction, up, rise)
                if centred is not direction:
                    safer = self.to_the_open(part, others, (), centred)
                    if self.ends_clear(part, suspects, safer, attempt) and ground.allows(hull, safer):
                        yield replace(safer, scraping=scraping)
                        continue
                yield replace(exit, scraping=scraping)

    def likely_directions(self, part: int, neighbours: tuple[int, ...], up: np.ndarray, attempt: Attempt) -> np.ndarray:
        if (key := (part, neighbours, up.tobytes(), attempt.through_overlap)) not in self.directions:
            self.directions[key] = self.model.likely_directions(part, neighbours, up, attempt)
        return self.directions[key]

    def unscrewing(self, part: int, other: int) -> list[Screw]:
        """Off the other's thread at either end, in whole turns, so that a path begins and ends the same way round."""
        if (part, other) not in self.unscrewings:
            turns = [turn.scaled(sign) for turn in self.model.threads(part, other) for sign in (1, -1)]
            depths = [engagement(self.model, part, other, turn.direction, threaded=True) for turn in turns]
            screws = [turn.scaled(np.ceil(depth / turn.advance + RUN_OUT)) for turn, depth in zip(turns, depths)]
            self.unscrewings[part, other] = sorted(screws, key=lambda screw: abs(screw.angle))
        return self.unscrewings[part, other]

    def can_unscrew(self, part: int, others: list[int], screw: Screw, leeway: float) -> bool:
        hull = self.model.outlines[part].hull
        near = self.hulls.near(part, screw.motion(np.array([0.0, 1.0])), 2 * screw.cylindrical(hull)[0].max())
        for other in (other for other in others if near[other]):
            if (key := (part, other, screw, leeway)) not in self.known:
                self.known[key] = self.model.collides(part, other, np.eye(4), screw, leeway, False)
            if self.known[key]:
                return False
        return True

    def line(self, part: int, legs: Legs, direction: np.ndarray) -> Line:
        if (key := (part, legs, direction.tobytes())) not in self.lines:
            start = Exit(legs).motions()[-1]
            self.lines[key] = Line(start, *self.hulls.stretches(part, start, direction))
        return self.lines[key]

    def to_the_open(self, part: int, others: list[int], legs: Legs, direction: np.ndarray) -> Exit:
        """These legs, and then straight on until the part is clear of every hull and the path is long enough."""
        line = self.line(part, legs, direction)
        enters, leaves = line.enters[others], line.leaves[others]
        gone = sum(leg.shift for leg in legs) @ direction if legs else 0.0
        length = max(self.limits.approach - gone, self.limits.open_gap)
        while (within := (enters < length) & (length < leaves)).any():
            length = leaves[within].max()
        return Exit((*legs, Screw(direction, float(length))))

    def ends_clear(self, part: int, others: list[int], exit: Exit, attempt: Attempt) -> bool:
        """Whether the last leg is. What blocks it moves to the front of `others`: it will likely block the next too."""
        last = exit.legs[-1]
        line, far = self.line(part, exit.legs[:-1], last.direction), max(last.advance, self.limits.diagonal)
        looks = [(far, not self.model.exact)] * attempt.right_out + [(last.advance, False)]
        for length, quick in looks:
            near = (np.maximum(line.enters, 0) < np.minimum(line.leaves, length)).tolist()
            for other in (other for other in others if near[other]):
                clear, blocked = line.known.get(key := (other, attempt.leeway, quick), (0.0, np.inf))
                if clear < length < blocked:
                    move = Screw(last.direction, length)
                    collides = self.model.collides(part, other, line.start, move, attempt.leeway, quick)
                    line.known[key] = clear, blocked = (clear, length) if collides else (length, blocked)
                if length >= blocked:
                    others.insert(0, others.pop(others.index(other)))
                    return False
        return True
