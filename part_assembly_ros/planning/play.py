"""Separate parts whose poses were measured in one shape of the whole, with that shape as the evidence.

The solid of a sparse scan fills recesses, so right poses seem to overlap. The shape is denser, and shows whether two
surfaces truly pass through each other. It also shows each part's play: how far the part can go and still hold the
shape's points that lie on it. True overlaps are ended by the least shifts, within the play where that suffices.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.optimize import linprog

from ..geometry.contact import Body, slide_clear
from ..geometry.rigid import moved
from ..geometry.solid import signed_distances
from ..methods.protocol import Support
from .separation import ROUNDS, SPARE, STRIDE, gaps, slide_directions
from .tolerances import Tolerances

SHIFTS = np.array([0.002, 0.004, 0.006, 0.009, 0.012, 0.016])  # of the diagonal, at which the play is tested
BEYOND = 0.011  # of the diagonal, about 1.5 spacings of the shape: the most by which a part may exceed its play
LET_GO = 4  # of the shape's points, which a right pose loses by chance
PAST_PLAY, LEFT_OVER = 4.0, 30.0  # the costs of a shift past the play, and of an overlap, where one within it costs 1


def distances(body: Body, points: np.ndarray) -> np.ndarray:
    return signed_distances(body.solid, moved(body.inverse, points))


def play_of(body: Body, points: np.ndarray, limits: Tolerances) -> np.ndarray:
    """(6,) how far the body can go along each of its axes, and then against each, and still hold these points."""
    play, at_rest = np.zeros(6), np.count_nonzero(distances(body, points) > limits.slack)
    for row, axis in enumerate(axes_of(body)):
        fewest = at_rest
        for length in SHIFTS * limits.diagonal:
            if (lost := np.count_nonzero(distances(body, points - length * axis) > limits.slack)) > fewest + LET_GO:
                break
            play[row], fewest = length, min(fewest, lost)
    return play


def axes_of(body: Body) -> np.ndarray:
    return np.vstack([body.pose[:3, :3].T, -body.pose[:3, :3].T])


def passes_through(one: Body, other: Body, shape: np.ndarray, limits: Tolerances) -> bool:
    """Whether the first's surface is seen inside the other. `shape` are the shape's points around the first."""

    def inside(points: np.ndarray) -> np.ndarray:
        points = points[(np.abs(moved(other.inverse, points)) < other.solid.half).all(1)]
        return points[distances(other, points) < -limits.slack]

    on_surface = np.abs(distances(one, inside(shape))) < limits.slack
    return bool(on_surface.any() or len(inside(moved(one.pose, one.solid.points))))


def separated_in_shape(
    bodies: Sequence[Body], supports: Sequence[Support], limits: Tolerances
) -> tuple[list[Body], list[list[int]]]:
    """The shifted bodies, and the pairs that truly overlap even so."""
    axes, size = np.array([axes_of(body) for body in bodies]), len(bodies)
    play = cache(lambda part: play_of(bodies[part], supports[part].points[~supports[part].shared], limits))
    travel, plays, current = np.zeros((size, 6)), np.zeros((size, 6)), list(bodies)
    rows, lengths = list[np.ndarray](), list[float]()
    keep, stride, beyond = limits.keep + SPARE * limits.step, STRIDE * limits.step, BEYOND * limits.diagonal

    def overlaps(depth: float) -> list[list[int]]:
        shapes = [support.points + own @ along for support, own, along in zip(supports, travel, axes)]
        pairs = np.argwhere(np.triu(gaps(current, depth) < depth, 1)).tolist()
        return [
            [i, j]
            for i, j in pairs
            if all(passes_through(current[a], current[b], shapes[a], limits) for a, b in ((i, j), (j, i)))
        ]

    for _ in range(ROUNDS):
        known = len(rows)
        for i, j in overlaps(limits.keep):
            plays[i], plays[j], options = play(i), play(j), []
            for direction in slide_directions(current[i], current[j], limits):
                row = np.zeros_like(travel)
                row[i], row[j] = axes[i] @ direction, -axes[j] @ direction
                slide = slide_clear(current[i], current[j], direction[None], keep, stride)[0]
                length = (row * travel).sum() + slide
                if (excess := max(length - (row.clip(0) * plays).sum(), 0)) <= 2 * beyond:
                    options.append((slide + PAST_PLAY * excess, length, row.ravel()))
            if options:
                _, length, cheapest = min(options, key=lambda option: option[0])
                rows.append(cheapest)
                lengths.append(length)
        if len(rows) == known:
            break
        before, travel = travel, beyond * least_travel(np.array(rows), np.array(lengths) / beyond, plays / beyond)
        current = [body.shifted(own @ along) for body, own, along in zip(bodies, travel, axes)]
        if np.abs(travel - before).max() < stride:
            break
    return current, overlaps(limits.keep - limits.slack / 2)


def least_travel(rows: np.ndarray, lengths: np.ndarray, plays: np.ndarray) -> np.ndarray:
    """Such that `rows` @ travel falls least short of `lengths`. None exceeds its play by more than 1."""
    play, lightness = plays.ravel(), 1 - 0.5 * plays.ravel() / max(plays.max(), 1)
    costs = np.r_[lightness, PAST_PLAY * lightness, np.full(len(rows), LEFT_OVER)]
    upper = np.r_[play, np.ones(len(play)), np.full(len(rows), np.inf)]
    answer = linprog(costs, -np.c_[rows, rows, np.eye(len(rows))], -lengths, bounds=np.c_[np.zeros(len(upper)), upper])
    return answer.x[: 2 * len(play)].reshape(2, *plays.shape).sum(0)
