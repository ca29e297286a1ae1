"""Shift parts as little as possible, until none sinks into another and none floats."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from ..geometry.contact import Body, facing, gap, point_gap, slide_clear
from .connection import groups
from .tolerances import Tolerances

ROUNDS = 12
PULLS = 10  # for each part: the gap is a lower bound, so closing it may take several
SPARE = 0.15  # of a step: how far past clear a slide goes, so that it stays clear
STRIDE = 0.03  # of a step: the first stride of a slide; they grow
FARTHEST_UNSEEN = 0.035  # of the diagonal: no solid reaches this far beyond its points
GIVE = 1e-3  # lets contradictory demands reach a compromise


def gaps(bodies: Sequence[Body], reach: float, fitted: np.ndarray | None = None) -> np.ndarray:
    """(N, N) gaps, capped at `reach`. Two bodies that are both `fitted` are taken to be just that far apart."""
    corners = np.array([body.corners for body in bodies])
    low, high = corners.min(1), corners.max(1)
    found = np.full((len(bodies), len(bodies)), reach)
    near = (low[:, None] < high + reach).all(2) & (high[:, None] + reach > low).all(2)
    for i, j in np.argwhere(np.triu(near if fitted is None else near & ~np.outer(fitted, fitted), 1)):
        found[i, j] = found[j, i] = gap(bodies[i], bodies[j], reach)[0]
    return found


def separated(bodies: Sequence[Body], limits: Tolerances, fitted: np.ndarray) -> list[Body]:
    """Each overlap demands the shortest slide that would end it; all demands are then met by the least motion.

    The bodies that are `fitted` stay as they are.
    """
    lightness = np.array([body.area for body in bodies]) ** -0.25 * ~fitted
    shifts, current = np.zeros((len(bodies), 3)), list(bodies)
    demands: dict[tuple[int, int], list[tuple[np.ndarray, float]]] = {}
    for _ in range(ROUNDS):
        overlaps = np.argwhere(np.triu(gaps(current, limits.keep, fitted) < limits.keep, 1))
        if not len(overlaps):
            return current
        for i, j in overlaps:
            length, direction = _slide_apart(current[i], current[j], limits)
            row = np.zeros_like(shifts)
            row[i], row[j] = direction, -direction
            earlier = [demand for demand in demands.get((i, j), []) if demand[0][i] @ direction > 0]
            demands[i, j] = [*earlier, (row, (row * shifts).sum() + length)]
        rows, lengths = (np.array(column) for column in zip(*(one for pair in demands.values() for one in pair)))
        scaled = (rows * (lightness / lightness.mean())[:, None]).reshape(len(rows), -1)
        # The dual of least distance under inequalities is a non-negative least-squares problem.
        root = np.linalg.cholesky(scaled @ scaled.T + GIVE * np.eye(len(rows)))
        forces = nnls(root.T, np.linalg.solve(root, lengths / limits.diagonal), maxiter=50 * len(rows))[0]
        shifts = (forces @ scaled).reshape(-1, 3) * (lightness / lightness.mean())[:, None] * limits.diagonal
        current = [body.shifted(shift) for body, shift in zip(bodies, shifts)]
    return _evicted(current, limits, fitted)


def slide_directions(a: Body, b: Body, limits: Tolerances) -> np.ndarray:
    """(K, 3) in which `a` may get off `b`."""
    axes = np.vstack([a.pose[:3, :3].T, b.pose[:3, :3].T])
    pressure = facing(a, b, limits.touch)[1].sum(0) - facing(b, a, limits.touch)[1].sum(0)
    deepest = gap(a, b, limits.keep)[1]
    directions = np.vstack([pressure + 1e-6 * deepest, deepest, axes, -axes])
    return directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300)


def _slide_apart(a: Body, b: Body, limits: Tolerances) -> tuple[float, np.ndarray]:
    directions = slide_directions(a, b, limits)
    length, direction = slide_clear(a, b, directions, limits.keep + SPARE * limits.step, STRIDE * limits.step)
    return min(length, limits.diagonal), direction


def _evicted(bodies: list[Body], limits: Tolerances, fitted: np.ndarray) -> list[Body]:
    """The last resort for a part that does not fit: largest first, each takes the nearest free place in line."""
    order = sorted(range(len(bodies)), key=lambda i: (not fitted[i], -bodies[i].area))
    for count, i in list(enumerate(order))[fitted.sum() :]:
        options = []
        for direction in np.vstack([bodies[i].pose[:3, :3].T, -bodies[i].pose[:3, :3].T]):
            body, length = bodies[i], 0.0
            while blocker := next(
                (bodies[j] for j in order[:count] if gap(body, bodies[j], limits.keep)[0] < limits.keep), None
            ):
                slide = slide_clear(
                    body, blocker, direction[None], limits.keep + SPARE * limits.step, STRIDE * limits.step
                )[0]
                length += min(slide, limits.diagonal) + 1e-3 * limits.step
                body = bodies[i].shifted(length * direction)
            options.append((length, body))
            if not length:
                break
        bodies[i] = min(options, key=lambda option: option[0])[1]
    return bodies


def pulled_in(bodies: Sequence[Body], limits: Tolerances, farthest: float, fitted: np.ndarray) -> list[Body]:
    """Join the groups, the nearest two first, by moving the smaller; none moves that is beyond `farthest`.

    No move is longer than the narrowest gap between groups, so none runs into a third.
    """
    bodies, rest = list(bodies), max(limits.keep, 0) + limits.touch / 8
    group = groups((gaps(bodies, 2 * limits.touch, fitted) <= limits.touch) | np.outer(fitted, fitted))
    areas, centres = np.array([body.area for body in bodies]), np.array([body.pose[:3, 3] for body in bodies])
    radii = np.array([np.linalg.norm(body.solid.half) for body in bodies])
    for _ in range(PULLS * len(bodies)):
        weight = np.bincount(group, areas + fitted * areas.sum())[group] + 1e-12 * group
        bounds = np.linalg.norm(centres[:, None] - centres, axis=2) - radii[:, None] - radii
        nearest, pair, direction = farthest, None, np.zeros(3)
        for i, j in sorted(np.argwhere(weight[:, None] < weight), key=lambda pair: bounds[pair[0], pair[1]]):
            if bounds[i, j] < nearest and (found := gap(bodies[i], bodies[j], nearest))[0] < nearest:
                (nearest, direction), pair = found, (i, j)
        if pair is None:
            break
        members = np.flatnonzero(group == group[pair[0]])
        mover, met, move = bodies[pair[0]], bodies[pair[1]], -max(nearest - rest, 0) * direction
        # At a rim the estimated gap can jump; then go only as far as is clear.
        share = next(
            s for s in np.linspace(1, 0, 9) if not s or gap(mover.shifted(s * move), met, limits.keep)[0] >= limits.keep
        )
        for i in members:
            bodies[i] = bodies[i].shifted(share * move)
            centres[i] = bodies[i].pose[:3, 3]
        if not share or gap(bodies[pair[0]], met, limits.touch)[0] < (rest + limits.touch) / 2:
            group[members] = group[pair[1]]
    return bodies


def closed_up(bodies: Sequence[Body], found: np.ndarray, limits: Tolerances) -> np.ndarray:
    """(N, 3) shifts that close the joints at which only the solids touch, and the points are still far apart.

    A solid errs on the large side, so at a sparse rim or in a nook its contact may be with thin air.
    """
    shifts, reach, links = np.zeros((len(bodies), 3)), limits.seen_touch + FARTHEST_UNSEEN * limits.diagonal, []
    joined = np.zeros(found.shape, bool)
    for i, j in np.argwhere(np.triu(found < found.max(), 1)):
        exact = bodies[i].solid.block and bodies[j].solid.block and found[i, j] <= 1.5 * limits.touch
        apart = 0.0 if exact or found[i, j] < -limits.touch else point_gap(bodies[i], bodies[j], reach)[0]
        links.append((apart, i, j))
    areas = np.array([body.area for body in bodies])
    for apart, i, j in sorted(links):
        if limits.seen_touch < apart < reach and (group := groups(joined))[i] != group[j]:
            i, j = sorted((i, j), key=lambda k: areas[group == group[k]].sum())
            apart, direction = point_gap(bodies[i].shifted(shifts[i]), bodies[j].shifted(shifts[j]), reach)
            shifts[group == group[i]] += max(apart - 0.9 * limits.seen_touch, 0) * direction
        joined[i, j] = apart < reach
    return shifts
