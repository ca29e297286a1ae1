"""Bars and boards, and points on their surfaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

MIRROR = np.array([-1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Member:
    """A box that may be rounded about its third axis, tapered along it, and bowed."""

    centre: np.ndarray
    axes: np.ndarray  # as columns, of either handedness
    size: np.ndarray
    roundness: float = 0.0  # 1 makes the section an ellipse
    taper: float = 1.0  # the section at the third axis's start, relative to that at its end
    bow: tuple[int, int, float] = (0, 1, 0.0)  # along one axis, the middle is this far out along another
    dowel: bool = False  # a pin with no hole to go into

    @property
    def faces(self) -> np.ndarray:
        """The area of a face across each axis."""
        return self.size[[1, 2, 0]] * self.size[[2, 0, 1]]

    def mirrored(self, signs: np.ndarray = MIRROR) -> Member:
        return replace(self, centre=self.centre * signs, axes=self.axes * signs[:, None])

    def points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        unit, draws = rng.random((count, 3)) - 0.5, rng.random(count)
        face = np.searchsorted(np.cumsum(self.faces / self.faces.sum())[:2], draws)
        unit[np.arange(count), face] = np.sign(unit[np.arange(count), face]) / 2
        if self.roundness:
            inscribed = np.abs(unit[:, :2]).max(1) / (np.hypot(unit[:, 0], unit[:, 1]) + 1e-12)
            unit[:, :2] *= (1 + self.roundness * (inscribed - 1))[:, None]
        if self.taper != 1:
            unit[:, :2] *= self.taper + (1 - self.taper) * (unit[:, 2:] + 0.5)
        local, (along, toward, depth) = unit * self.size, self.bow
        local[:, toward] += depth * (1 - 4 * unit[:, along] ** 2)
        return self.centre + local @ self.axes.T


def board(low: ArrayLike, high: ArrayLike, roundness: float = 0.0) -> Member:
    """Along the axes, between two opposite corners."""
    return Member(np.add(low, high) / 2, np.eye(3), np.abs(np.subtract(high, low)) + 1e-4, roundness)


def bar(
    start: ArrayLike,
    end: ArrayLike,
    section: Sequence[float],
    roundness: float = 0.0,
    taper: float = 1.0,
    bow: float = 0.0,
) -> Member:
    """The section's first side lies along x, or along y for a bar that runs across; the bar bows along that side."""
    along = np.subtract(end, start, dtype=float)
    length = float(np.linalg.norm(along)) + 1e-9
    along /= length
    side = np.eye(3)[int(abs(along[0]) > 0.6)]
    side = side - along * (side @ along)
    side /= np.linalg.norm(side)
    third = along[[1, 2, 0]] * side[[2, 0, 1]] - along[[2, 0, 1]] * side[[1, 2, 0]]
    axes = np.column_stack([side, third, along])
    return Member(np.add(start, end) / 2, axes, np.array([*section, length]), roundness, taper, (2, 0, bow))


def surface_points(members: Sequence[Member], count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` points, spread by area over the members."""
    areas = np.array([member.faces.sum() for member in members])
    counts = rng.multinomial(count, areas / areas.sum())
    return np.vstack([member.points(n, rng) for member, n in zip(members, counts) if n])


class Drawing:
    """Collects members by role. Roles that are joined at the factory come out as one part."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.members: list[tuple[str, int, Member]] = []  # the role, and the side: -1, 0 or 1
        self.joined: dict[str, tuple[str, bool]] = {}

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick[T](self, options: Sequence[T], p: Sequence[float] | None = None) -> T:
        return options[self.rng.choice(len(options), p=p)]

    def size(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.rng.random())

    def maybe(self, probability: float, low: float, high: float) -> float:
        return self.rng.uniform(low, high) * self.chance(probability)

    def add(self, role: str, *members: Member) -> None:
        self.members += [(role, 0, member) for member in members]

    def pair(self, role: str, *members: Member) -> None:
        """Members on the right, and their mirror images on the left."""
        self.members += [(role, 1, member) for member in members]
        self.members += [(role, -1, member.mirrored()) for member in members]

    def join(self, *roles: str, sided: bool = False) -> None:
        """Make one part of these roles, or one for each side. A role stays with the first part that claims it."""
        for role in roles:
            self.joined.setdefault(role, (roles[0], sided))

    def parts(self) -> list[list[Member]]:
        found: dict[object, list[Member]] = {}
        for index, (role, side, member) in enumerate(self.members):
            name, sided = self.joined.get(role, (index, False))
            found.setdefault((name, side * sided), []).append(member)
        dowel = self.maybe(0.35, 0.008, 0.025)
        return [part + dowels(part[0], dowel) if dowel and len(part) == 1 else part for part in found.values()]


def dowels(member: Member, length: float) -> list[Member]:
    """The pins at both ends of a rail, which make its box longer than the gap that it fills."""
    if abs(member.axes[2, 2]) > 0.3:
        return []
    reach, size = member.axes[:, 2] * (member.size[2] + length) / 2, np.array([0.008, 0.008, length])
    return [Member(member.centre + end, member.axes, size, 1, dowel=True) for end in (reach, -reach)]
