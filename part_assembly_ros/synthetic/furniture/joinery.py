"""Furniture whose parts are joined by real features: dowels, tenons, tongues in slots, and threaded studs.

Wherever the end of one member butts against another member, the first gets pins and the second their holes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from .members import Drawing, Member, bar, board

TOUCH = 6e-4  # metres within which two faces butt
SHOULDER, THINNEST_PIN = 0.003, 0.006  # metres
KINDS = "dowels", "tenon", "stud"


@dataclass(frozen=True, eq=False)
class Pin:
    owner: int  # the part that has the pin
    host: int  # the part that has its hole
    member: Member  # its third axis points into the hole
    pitch: float = 0.0  # metres, if it is threaded


def pins_of(parts: Sequence[Sequence[Member]], rng: np.random.Generator) -> list[Pin]:
    """A product has one kind of joint for its rails and boards, and perhaps another for its legs."""
    kinds, stoutness = (rng.choice(KINDS[:2]), rng.choice(KINDS)), rng.uniform(0.4, 0.75)
    members = [(index, member) for index, part in enumerate(parts) for member in part if _is_square(member)]
    pins: list[Pin] = []
    for (owner, member), (host, other) in permutations(members, 2):
        if owner == host or not (end := _butting(member, other)):
            continue
        axes, middle, section, depth = end
        kind = kinds[bool(axes[2, 2] > 0.5 and section[0] < 2 * section[1])]
        found = [
            Pin(owner, host, Member(middle + axes @ [offset, 0, size[2] / 2], axes, size, roundness), pitch)
            for offset, size, roundness, pitch in _joint(kind, section, depth, stoutness)
        ]
        if not any(_overlap(new.member, old.member) for new in found for old in pins):
            pins += found
    return pins


def without_dowels(parts: Sequence[Sequence[Member]]) -> list[list[Member]]:
    return [[member for member in part if not member.dowel] for part in parts]


def pinned(parts: Sequence[Sequence[Member]], rng: np.random.Generator) -> list[list[Member]]:
    """The parts with their pins. The holes would get hardly a point of a sparse scan, and are left out."""
    parts = without_dowels(parts)
    pins = pins_of(parts, rng)
    return [[*part, *(pin.member for pin in pins if pin.owner == index)] for index, part in enumerate(parts)]


def _joint(
    kind: str, section: np.ndarray, depth: float, stout: float
) -> Iterator[tuple[float, np.ndarray, float, float]]:
    """Each pin's offset along the section's longer side, its size, its roundness and its pitch."""
    wide, thick = section
    thickness = min(stout * thick, thick - 2 * SHOULDER)
    length = min(0.7 * depth, 1.5 * thickness)
    if thickness < THINNEST_PIN or length < THINNEST_PIN:
        return
    if kind == "tenon":
        yield 0, np.array([wide - max(0.2 * wide, thick - thickness), thickness, length]), 0, 0
    elif kind == "stud" or wide < 3.2 * thickness:
        yield 0, np.array([thickness, thickness, length]), 1, thickness / 4 * (kind == "stud")
    else:
        reach = wide / 2 - max(0.8 * thickness, 0.12 * wide)
        yield from ((offset, np.array([thickness, thickness, length]), 1, 0) for offset in (-reach, reach))


def _is_square(member: Member) -> bool:
    return np.abs(member.axes).max(0).min() > 0.9999 and not member.bow[2]


def _spans(member: Member) -> np.ndarray:
    return np.abs(member.axes) @ member.size


def _overlap(first: Member, second: Member) -> bool:
    return bool((np.abs(first.centre - second.centre) < (_spans(first) + _spans(second)) / 2 + TOUCH).all())


def _butting(member: Member, other: Member) -> tuple[np.ndarray, np.ndarray, np.ndarray, float] | None:
    """If an end of the member lies wholly on the other: its axes, middle and section, and the other's thickness."""
    own, theirs, offset = _spans(member), _spans(other), other.centre - member.centre
    gaps = np.abs(offset) - (own + theirs) / 2
    axis = int(gaps.argmax())
    across = sorted({0, 1, 2} - {axis}, key=lambda k: -own[k])
    covered = (np.abs(offset) + own / 2 < theirs / 2 + TOUCH)[across].all() and own[across].prod() < theirs[
        across
    ].prod()
    flat = not other.roundness or abs(other.axes[axis, 2]) > 0.5
    if abs(gaps[axis]) > TOUCH or not covered or not flat or own[axis] <= own[across[1]]:
        return None
    along, side = np.sign(offset[axis]) * np.eye(3)[axis], np.eye(3)[across[0]]
    axes = np.column_stack([side, np.cross(along, side), along])
    return axes, member.centre + along * own[axis] / 2, own[across], theirs[axis]


def toy_table(rng: np.random.Generator) -> list[list[Member]]:
    """Stout, as printed furniture and children's stools are. The top may be a tray with a block for each leg."""
    plan = Drawing(rng)
    y, leg = plan.size(0.07, 0.2), plan.size(0.02, 0.045)
    x, height, thickness = y * (1 + plan.maybe(0.5, 0.1, 0.8)), y * plan.size(0.6, 2.5), leg * plan.size(0.6, 1.2)
    inset, roundness, wall = leg / 2 + plan.maybe(0.8, 0.002, 0.015), float(plan.chance(0.3)), plan.size(0.003, 0.007)
    tray = plan.chance(0.5)
    plan.add("top", board((-x, -y, height + tray * (thickness - wall)), (x, y, height + thickness)))
    for side in -1, 1:
        foot, head = np.array([x - inset, side * (y - inset), 0]), np.array([0, 0, height])
        plan.pair("leg", bar(foot, foot + head, (leg, leg), roundness))
        if tray:
            plan.pair("top", bar(foot + head, foot + head + [0, 0, thickness], (1.05 * leg,) * 2, 1))
            plan.add("top", board((-x, side * y, height), (x, side * (y - wall), height + thickness)))
    if tray:
        plan.pair("top", board((x, -y, height), (x - wall, y, height + thickness)))
    plan.join("top")
    return plan.parts()
