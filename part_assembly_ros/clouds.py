"""What counts as a valid cloud, wherever it comes from."""

import numbers
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError

MOST_PARTS = 256
MOST_POINTS = 20_000_000
BACKGROUND_POINTS = 60_000  # that are kept
FARTHEST = 1e9  # metres; beyond this a coordinate is garbage, and its square soon overflows
FEWEST_POINTS = 12  # fewer say nothing of a part's shape


def checked_parts(clouds: Mapping[int, ArrayLike]) -> dict[int, np.ndarray]:
    """Each part's finite points, by ascending label."""
    if not isinstance(clouds, Mapping):
        raise InputError(f"the parts must be a mapping from label to (N, 3) points, not a {type(clouds).__name__}")
    if not 0 < len(clouds) <= MOST_PARTS:
        raise InputError(f"there are {len(clouds)} parts; give between 1 and {MOST_PARTS}")
    for label in clouds:
        if not isinstance(label, numbers.Integral):
            raise InputError(f"a part's label must be a whole number, not {label!r}")
    parts = {int(label): finite_points(clouds[label], f"part {label}") for label in sorted(clouds)}
    if empty := [str(label) for label, points in parts.items() if not len(points)]:
        raise InputError(f"no valid point in part {', '.join(empty)}")
    if (count := sum(map(len, parts.values()))) > MOST_POINTS:
        raise InputError(f"the parts have {count:,} points; the limit is {MOST_POINTS:,}")
    return parts


def background_sample(points: np.ndarray) -> np.ndarray:
    return points.take(np.random.default_rng(0).choice(len(points), min(len(points), BACKGROUND_POINTS), False), 0)


def finite_points(values: ArrayLike, name: str) -> np.ndarray:
    try:
        points = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not an array of numbers") from None
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"{name} has the shape {points.shape}; it must be (N, 3)")
    valid = np.abs(points) < FARTHEST
    return points if valid.all() else points[valid.all(1)]
