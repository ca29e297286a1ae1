"""What the robot sees, checked and made ready for a method."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .geometry.surface import Surface

MOST_PARTS = 256
MOST_POINTS = 20_000_000
BACKGROUND_POINTS = 60_000  # that are kept
FARTHEST = 1e9  # metres; beyond this a coordinate is garbage, and its square soon overflows
FEWEST_POINTS = 12  # fewer say nothing of a part's shape


@dataclass(frozen=True, eq=False)
class Scene:
    """The parts by ascending label, and what else is known, all in one frame."""

    labels: tuple[int, ...]
    parts: tuple[Surface, ...]
    background: np.ndarray  # (N, 3) in random order, so that its first rows are a fair sample; perhaps none
    viewpoint: np.ndarray  # (3,) the origin of the frame in which the cloud came: a camera, if it is one view
    up: np.ndarray = field(default_factory=lambda: np.eye(3)[2])  # the work surface's normal
    filled_out: Callable[[Surface], Surface | None] | None = None  # adds what the view from above hides of a part

    @classmethod
    def of(
        cls, clouds: Mapping[int, ArrayLike], background: ArrayLike | None = None, viewpoint: ArrayLike = (0, 0, 0)
    ) -> Scene:
        if not isinstance(clouds, Mapping):
            raise InputError(f"the parts must be a mapping from label to (N, 3) points, not a {type(clouds).__name__}")
        if not 0 < len(clouds) <= MOST_PARTS:
            raise InputError(f"there are {len(clouds)} parts; give between 1 and {MOST_PARTS}")
        for label in clouds:
            if not isinstance(label, numbers.Integral):
                raise InputError(f"a part's label must be a whole number, not {label!r}")
        labels = sorted(clouds)
        parts = tuple(Surface(finite_points(clouds[label], f"part {label}")) for label in labels)
        if empty := [str(label) for label, part in zip(labels, parts) if not len(part)]:
            raise InputError(f"no valid point in part {', '.join(empty)}")
        if (count := sum(map(len, parts))) > MOST_POINTS:
            raise InputError(f"the parts have {count:,} points; the limit is {MOST_POINTS:,}")
        rest = background_sample(
            finite_points(np.empty((0, 3)) if background is None else background, "the background")
        )
        return cls(tuple(map(int, labels)), parts, rest, np.array(viewpoint, dtype=float))

    def only(self, indices: list[int]) -> Scene:
        labels, parts = tuple(self.labels[i] for i in indices), tuple(self.parts[i] for i in indices)
        return replace(self, labels=labels, parts=parts)

    def whole(self, index: int) -> Surface:
        """As much of a part as is known or must be assumed."""
        return (self.filled_out and self.filled_out(self.parts[index])) or self.parts[index]

    def usable(self) -> list[int]:
        """The parts that have a shape to speak of."""
        return [i for i, part in enumerate(self.parts) if len(part) >= FEWEST_POINTS and part.box.size[1] > 1e-6]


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
