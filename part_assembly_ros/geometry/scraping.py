"""How much two scans scrape as they slide apart, and the direction in which they scrape least.

A crack's hooks are about as fine as the scan's points, so the deepest single probe says little, and some hooks show in
none. So every probe is asked to lift off at an angle, and the shortfalls are summed. The least sum lies in the middle
of the cone of free directions, which is where an unseen hook is least likely to catch.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from .contact import Body
from .jit import kernel
from .rigid import moved
from .solid import CONSULTED, Solid, confirmed, signed_distance, signed_distances

# Point spacings.
NEAR = 2.0  # from the other body, within which a probe may come to scrape
STOPS = np.array([0.7, 1.6, 3.0, 5.0])  # of travel
LIFTS = np.minimum(0.2 * STOPS, 0.4)  # the gap that is wanted at each

ITERATIONS = 6
LONGEST_STEP, SHORTEST_STEP = 0.3, 0.03  # radians
OVERSHOOT = 1.5  # a Gauss-Newton step falls short, as probes drop out of the sum on the way


class Scrape:
    """Of `a` as it slides off `b`."""

    def __init__(self, a: Body, b: Body) -> None:
        self.spacing, self.sides = min(a.solid.spacing, b.solid.spacing), []
        for one, two, sign in (a, b, 1), (b, a, -1):
            points = moved(two.inverse, one.points)
            points = points[(np.abs(points) < two.solid.half + NEAR * self.spacing).all(1)]
            gaps = signed_distances(two.solid, points)
            near = gaps < NEAR * self.spacing
            self.sides.append((points[near], gaps[near], two.solid, sign * two.pose[:3, :3]))

    def shortfalls(self, direction: np.ndarray) -> np.ndarray:
        """(N, 4) for each probe that lifts off too little: by how many spacings, and the gradient of that."""
        found = []
        for points, gaps, solid, rotation in self.sides:
            rows = _shortfalls(points, gaps, direction @ rotation, self.spacing, solid)
            rows[:, 1:] = rows[:, 1:] @ rotation.T
            found.append(rows)
        return np.vstack(found)


def least_scraping(
    scrapes: Sequence[Scrape], direction: np.ndarray, up: np.ndarray, rise: float
) -> tuple[np.ndarray, float]:
    """The nearby direction whose shortfalls have the least 3-norm, and that. Along `up` it keeps at least `rise`."""

    def measured(direction: np.ndarray) -> tuple[np.ndarray, float]:
        rows = np.vstack([np.empty((0, 4)), *(scrape.shortfalls(direction) for scrape in scrapes)])
        return rows, float(np.linalg.norm(rows[:, 0], 3))

    (rows, norm), longest = measured(direction), LONGEST_STEP
    for _ in range(ITERATIONS if norm else 0):
        across, weights = null_space(direction[None]), np.sqrt(rows[:, :1])
        step = OVERSHOOT * np.linalg.lstsq(weights * rows[:, 1:] @ across, -weights * rows[:, :1], rcond=0.05)[0][:, 0]
        if (length := min(float(np.linalg.norm(step)), longest)) < SHORTEST_STEP:
            break
        trial = direction + across @ step * length / np.linalg.norm(step)
        trial += max(rise - trial @ up, 0) * up
        found = measured(trial := trial / np.linalg.norm(trial))
        if found[1] < norm:
            direction, (rows, norm) = trial, found
        else:
            longest = length / 2.5
    return direction, norm


@kernel
def _shortfalls(
    points: np.ndarray, gaps: np.ndarray, direction: np.ndarray, spacing: float, solid: Solid
) -> np.ndarray:
    found = np.zeros((len(points), 4))
    squared, rows = np.empty(CONSULTED), np.empty(CONSULTED, np.int32)
    for i in range(len(points)):
        clear = gaps[i]  # the probe cannot touch before it has gone this far
        for k in range(len(STOPS)):
            stop, wanted = STOPS[k] * spacing, min(gaps[i], 0.0) + LIFTS[k] * spacing
            if stop + wanted > clear:
                x, y, z = (
                    points[i, 0] + stop * direction[0],
                    points[i, 1] + stop * direction[1],
                    points[i, 2] + stop * direction[2],
                )
                distance, u, v, w = signed_distance(solid, x, y, z, squared, rows)
                clear = stop + distance
                if wanted - distance > found[i, 0] * spacing:
                    distance = confirmed(solid, x, y, z, distance)
                if wanted - distance > found[i, 0] * spacing:
                    scale = -STOPS[k] / (np.sqrt(u * u + v * v + w * w) + 1e-300)
                    found[i, 0] = (wanted - distance) / spacing
                    found[i, 1], found[i, 2], found[i, 3] = scale * u, scale * v, scale * w
    return found[found[:, 0] > 0]
