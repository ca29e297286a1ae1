"""What the user and the scene demand of the order, beyond what the geometry does."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product as pairs_of

from ..errors import InputError
from ..methods.protocol import Proposal
from ..preparation.scene import Scene
from ..product import Product
from ..settings import Settings
from .joining import Member
from .piles import piles
from .planner import Planner, Task


@dataclass(frozen=True, eq=False)
class Demands:
    """Parts go by their rows in the planner's model."""

    task: Task
    asked: set[tuple[int, int]]  # by the setting `order`
    covers: dict[int, list[int]]  # for a part, those that lie on it, by their index in the scene
    held_back: dict[int, str] = field(default_factory=dict)  # the parts that must wait for an unplaced one, and why
    warnings: tuple[str, ...] = ()


def demands_of(
    scene: Scene, proposal: Proposal, settings: Settings, planner: Planner, members: dict[int, Member], built: list[int]
) -> Demands:
    """`built` are indices in the scene."""
    rows, done = {index: member.row for index, member in members.items()}, tuple(members[i].row for i in built)
    covers: dict[int, list[int]] = {}
    if settings.start != "observed":
        loose = [index for index in scene.usable() if index not in built]
        for upper, lower in piles(scene, {i: proposal.estimates[i].whole or scene.parts[i] for i in loose}):
            if lower in rows:
                covers.setdefault(rows[lower], []).append(upper)
    piled = {(rows[upper], lower) for lower, uppers in covers.items() for upper in uppers if upper in rows}
    present = sorted(rows.values())
    if (product := proposal.product) is None:
        ignored = ("the setting order is ignored: it needs a CAD assembly as the reference",) * bool(settings.order)
        return Demands(Task(tuple(present), frozenset(piled), built=done), set(), covers, warnings=ignored)

    asked = asked_order(product, settings.order, [row for row in present if row not in done])
    absent = [row for row in range(len(product.parts)) if row not in present]
    in_the_way = planner.in_the_way(absent, present, done) if absent else []
    names = ", ".join(sorted({product.parts[row].name for row in planner.stuck(absent, present)}))
    if any(index not in members for index in scene.usable()):  # any of the empty slots may be one of these parts'
        task = Task(tuple(sorted(present + absent)), frozenset(asked | piled), frozenset(absent + in_the_way), done)
        return Demands(task, asked, covers, dict.fromkeys(in_the_way, f"it would wall in {names}, not yet placed"))
    warnings = (f"this plan walls in {names}, which the kit lacks",) * bool(in_the_way)
    return Demands(Task(tuple(present), frozenset(asked | piled), built=done), asked, covers, warnings=warnings)


def check_order(product: Product, names: Sequence[str]) -> None:
    """Refuses a name in the setting `order` that no CAD part has."""
    known = sorted({part.name for part in product.parts})
    for name in names:
        if name not in known:
            close = ", ".join(map(repr, difflib.get_close_matches(name, known, 5, 0)))
            raise InputError(f"order names {name!r}, which the reference has not; the nearest names are {close}")


def asked_order(product: Product, names: Sequence[str], rows: list[int]) -> set[tuple[int, int]]:
    """Pairs of rows, of which the first is to go in before the second."""
    pairs: set[tuple[int, int]] = set()
    for name in names:
        named = [row for row in rows if product.parts[row].name == name]
        rows = [row for row in rows if row not in named]
        pairs.update(pairs_of(named, rows))
    return pairs
