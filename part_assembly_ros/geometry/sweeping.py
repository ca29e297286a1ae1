"""Whether a body runs into anything on a straight move."""

from __future__ import annotations

import numpy as np

from .contact import Body
from .jit import kernel
from .rigid import move_xyz
from .solid import CONSULTED, Solid, confirmed, signed_distance

# A closed surface is known only to a fraction of its spacing, so this many probes may graze it by this many spacings.
FORGIVEN, GRAZE = 2, 0.3
WITNESSES = 5


class Passage:
    """Moves of `a` past `b`. The probes that blocked one move are tried first for the next."""

    def __init__(self, a: Body, b: Body) -> None:
        self.sides = [
            (one.points, np.arange(len(one.points), dtype=np.int32), two, sign * two.pose[:3, :3])
            for one, two, sign in ((a, b, 1), (b, a, -1))
        ]

    def blocked(self, move: np.ndarray, keep: float, step: float, probes: int | None = None) -> bool:
        """Whether the gap falls below `keep` anywhere on the (3,) `move`.

        On a closed surface, a probe that starts deeper than that counts only if it sinks further.
        """
        for side, (points, order, body, rotation) in enumerate(self.sides):
            if _hits(points, order[:probes], body.inverse, move @ rotation, body.solid, keep, step):
                self.sides.insert(0, self.sides.pop(side))
                return True
        return False

    def again(self, moves: np.ndarray, keep: float, step: float) -> np.ndarray:
        """Which of (K, 3) moves are blocked by the probes that blocked the last few. The rest may be blocked too."""
        points, order, body, rotation = self.sides[0]
        return _each_hits(points, order[:WITNESSES].copy(), body.inverse, moves @ rotation, body.solid, keep, step)


def collides(a: Body, b: Body, move: np.ndarray, keep: float, step: float) -> bool:
    return Passage(a, b).blocked(move, keep, step)


def sweeps(body: Body, points: np.ndarray, move: np.ndarray, keep: float, step: float) -> bool:
    """Whether the body comes within `keep` of any of the points while it makes the straight `move`."""
    order = np.arange(len(points), dtype=np.int32)
    return _hits(points, order, body.inverse, -move @ body.pose[:3, :3], body.solid, keep, step)


@kernel
def _each_hits(
    probes: np.ndarray, order: np.ndarray, motion: np.ndarray, moves: np.ndarray, solid: Solid, keep: float, step: float
) -> np.ndarray:
    found = np.empty(len(moves), np.bool_)
    for i in range(len(moves)):
        found[i] = _hits(probes, order, motion, moves[i], solid, keep, step)
    return found


@kernel
def _hits(
    probes: np.ndarray, order: np.ndarray, motion: np.ndarray, move: np.ndarray, solid: Solid, keep: float, step: float
) -> bool:
    """March each probe along the stretch of its move that lies within the solid's box. One that hits moves up."""
    squared, rows, closed = np.empty(CONSULTED), np.empty(CONSULTED, np.int32), solid.dipoles.shape[1] > 0
    length, strikes = np.sqrt(move[0] ** 2 + move[1] ** 2 + move[2] ** 2), 0
    for place in range(len(order)):
        i = order[place]
        start = move_xyz(motion, probes[i, 0], probes[i, 1], probes[i, 2])
        share, last, least = 0.0, 1.0, keep
        for k in range(3):
            side, pace = max(solid.half[k] + keep, 0.0), move[k] if abs(move[k]) > 1e-12 * length else 1e-12 * length
            enter, leave = (-side - start[k]) / pace, (side - start[k]) / pace
            share, last = max(share, min(enter, leave)), min(last, max(enter, leave))
        if share >= last:
            continue
        if share > 0:  # on the box's very face nothing is yet too deep
            share += min(0.5 * step / length, (last - share) / 2)
        while True:
            x, y, z = start[0] + share * move[0], start[1] + share * move[1], start[2] + share * move[2]
            distance = signed_distance(solid, x, y, z, squared, rows)[0]
            if distance < keep:
                distance = confirmed(solid, x, y, z, distance)
            if share == 0 and closed:
                least = min(keep, 1.2 * distance)
            if distance < least:
                for k in range(place, 0, -1):
                    order[k] = order[k - 1]
                order[0], strikes = i, strikes + 1
                if strikes > FORGIVEN or not closed or distance < least - GRAZE * solid.spacing:
                    return True
            if share + (distance - keep) / length >= last or share == last:
                break
            share = min(last, share + max(step, distance - keep) / length)
    return False
