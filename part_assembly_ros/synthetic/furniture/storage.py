"""Cabinets, bookcases and racks. Metres."""

from __future__ import annotations

import numpy as np

from .members import Drawing, Member, bar, board


def storage(rng: np.random.Generator) -> list[list[Member]]:
    plan = Drawing(rng)
    x, y, z = plan.size(0.15, 0.75), plan.size(0.1, 0.31), plan.size(0.33, 2.0)
    (carcass if plan.chance(0.65) else rack)(plan, x, y, z)
    return plan.parts()


def carcass(plan: Drawing, x: float, y: float, z: float) -> None:
    """Boards around a space that is 2x wide, 2y deep and z high."""
    wall = plan.size(0.014, 0.022) if plan.chance(0.8) else plan.size(0.022, 0.05)
    capped, plinth = plan.chance(0.45), plan.maybe(0.35, 0.04, 0.1)
    seated = capped and not plinth and plan.chance(0.6)
    plan.pair("side", board((x, -y, wall * seated), (x + wall, y, z + wall * (not capped))))
    lid, floor = x + capped * (wall + plan.maybe(0.3, 0, 0.02)), x + seated * wall
    plan.add("top", board((-lid, -y, z), (lid, y, z + wall)))
    plan.add("bottom", board((-floor, -y, plinth), (floor, y, plinth + wall)))
    low, back = plinth + wall, plan.size(0.003, 0.016) * plan.chance(0.7)
    if plinth:
        plan.add("plinth", board((-x, 0.01 - y, 0), (x, 0.01 - y + wall, plinth)))
    elif plan.chance(0.2):
        leg, height = plan.size(0.025, 0.05), plan.size(0.05, 0.2)
        plan.pair("leg", *(bar((x - leg, at, -height), (x - leg, at, 0), (leg, leg)) for at in (leg - y, y - leg)))
    if back:
        outside = plan.chance(0.5)
        edges = np.linspace(-x - outside * wall, x + outside * wall, 2 + plan.chance(0.15))
        for left, right in zip(edges, edges[1:]):
            near = y if outside else y - back
            plan.add("back", board((left, near, low - outside * wall), (right, near + back, z + outside * wall)))
    bays = 1 + (x > 0.3 and plan.chance(0.45)) + (x > 0.55 and plan.chance(0.4))
    walls = np.linspace(-x - wall, x, bays + 1)
    for left in walls[1:-1]:
        plan.add("divider", board((left, -y, low), (left + wall, y - back, z)))
    shelves, setback = min(int((z - low) / plan.size(0.25, 0.6)), 8 // bays), plan.maybe(0.6, 0.003, 0.03)
    for level in np.linspace(low, z, shelves + 2)[1:-1]:
        for left, right in zip(walls, walls[1:]):
            plan.add("shelf", board((left + wall, setback - y, level - wall / 2), (right, y - back, level + wall / 2)))
    if plan.chance(0.35):
        across, up = (1 + (x > 0.25), 1) if plan.chance(0.7) else (1, plan.rng.integers(2, 5))
        columns, rows = np.linspace(-x - wall, x + wall, across + 1), np.linspace(plinth, z + wall, up + 1)
        for left, right in zip(columns, columns[1:]):
            for bottom, top in zip(rows, rows[1:]):
                plan.add("door", board((left + 0.001, -y - wall, bottom + 0.001), (right - 0.001, -y, top - 0.001)))


def rack(plan: Drawing, x: float, y: float, z: float) -> None:
    """Shelves between four posts."""
    post, roundness = plan.size(0.015, 0.045), float(plan.chance(0.25))
    for at in -y, y:
        plan.pair("post", bar((x + post / 2, at, 0), (x + post / 2, at, z), (post, post), roundness))
    count, thickness = int(np.clip(z / plan.size(0.2, 0.5), 2, 6)), plan.size(0.006, 0.035)
    rungs, rails, slats = plan.chance(0.75), plan.chance(0.4), plan.rng.integers(2, 6) if plan.chance(0.3) else 1
    for index, level in enumerate(np.linspace(plan.size(0.06, 0.25), z - plan.maybe(0.4, 0, 0.1), count)):
        under = level - thickness - post / 2
        edges = np.linspace(-y - post / 2, y + post / 2, slats + 1)
        for near, far in zip(edges, edges[1:]):
            plan.add(f"shelf {index}", board((-x, near, level - thickness), (x, far - 0.015 * (slats > 1), level)))
        if rungs:
            plan.pair(
                "rung", bar((x + post / 2, post / 2 - y, under), (x + post / 2, y - post / 2, under), (post, post))
            )
        if rails:
            plan.add(
                f"rail {index}", *(bar((-x, at, under), (x, at, under), (post, post), roundness) for at in (-y, y))
            )
        plan.join(f"shelf {index}", *[f"rail {index}"] * (count > 3))
    if rungs:
        plan.join("post", "rung", sided=True)
