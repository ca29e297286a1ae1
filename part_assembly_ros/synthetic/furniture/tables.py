"""Tables and desks. Metres."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .members import Drawing, Member, bar, board


@dataclass(frozen=True)
class Top:
    x: float  # half the length
    y: float  # half the width
    z: float  # the underside's height


def table(rng: np.random.Generator) -> list[list[Member]]:
    plan = Drawing(rng)
    y = plan.size(0.17, 0.48)
    height = plan.size(0.68, 0.76) if plan.chance(0.5) else plan.size(0.3, 1.0)
    top = Top(y if plan.chance(0.2) else min(y * plan.size(1.15, 3.2), 1.1), y, height)
    style = plan.pick([legged, panelled, trestle, pedestal], p=[0.72, 0.12, 0.09, 0.07])
    rounded = plan.chance(0.6 if style is pedestal else 0.06 * (style is legged))
    thickness, grow = plan.size(0.012, 0.055), 1.35 if rounded and style is legged else 1
    edges = np.linspace(-top.y * grow, top.y * grow, 2 if rounded or plan.chance(0.85) else rng.integers(3, 9))
    for near, far in zip(edges, edges[1:]):
        plan.add("top", board((-top.x * grow, near, top.z), (top.x * grow, far, top.z + thickness), float(rounded)))
    style(plan, top)
    if len(edges) > 4:
        plan.join("top")
    return plan.parts()


def legged(plan: Drawing, top: Top) -> None:
    wide, roundness = plan.size(0.02, 0.075), plan.chance(0.22) * 1.0
    deep = wide if roundness or plan.chance(0.75) else plan.size(0.02, 0.075)
    inset = plan.maybe(0.55, 0.005, 0.06)
    x, y = top.x - wide / 2 - inset - plan.maybe(0.2, 0, 0.2 * top.x), top.y - deep / 2 - inset
    splay, taper = plan.maybe(0.13, 0.03, 0.16), 1 - plan.maybe(0.25, 0.15, 0.45)

    def corner(height: float, side: int = 1) -> np.ndarray:
        return np.array([x + splay * (top.z - height), side * (y + splay * (top.z - height)), height])

    def rails(role: str, height: float, section: tuple[float, float], where: str) -> None:
        if "e" in where:
            plan.pair(
                f"end {role}", bar(corner(height, -1) + [0, deep / 2, 0], corner(height) - [0, deep / 2, 0], section)
            )
        for name, side in ("f", -1), ("m", 0), ("r", 1):
            if name in where:
                end = corner(height, side) - [(wide if side else section[0]) / 2, 0, 0]
                plan.add(f"{name} {role}", bar(end * [-1, 1, 1], end, section))

    for role, side in ("front leg", -1), ("rear leg", 1):
        plan.pair(role, bar(corner(0, side), corner(top.z, side), (wide, deep), roundness, taper))
    apron = (min(wide, plan.size(0.015, 0.03)), plan.size(0.02, 0.11))
    has_apron = plan.chance(0.75)
    if has_apron:
        rails("apron", top.z - apron[1] / 2, apron, plan.pick(["efr"] * 6 + ["er", "em"]))
        if plan.chance(0.15):
            plan.add(
                "brace", bar((0, apron[0] / 2 - y, top.z - 0.02), (0, y - apron[0] / 2, top.z - 0.02), (0.03, 0.04))
            )
    level, section = top.z * plan.rng.uniform(0.05, 0.55), (min(wide, plan.size(0.015, 0.04)), plan.size(0.02, 0.05))
    if plan.chance(0.35):
        for height in [level, (level + top.z) / 2][: 1 + (top.z > 0.6 and plan.chance(0.4))]:
            reach = corner(height) + [plan.rng.choice([-wide / 2, 0]), plan.rng.choice([-deep / 2, 0, deep / 2]), 0]
            plan.add("shelf", board(reach * [-1, -1, 1], reach + [0, 0, plan.size(0.008, 0.025)]))
            if has_apron and plan.chance(0.6):
                rails("stretcher", height - section[1] / 2, section, plan.pick(["e", "efr"]))
    elif has_apron and plan.chance(0.35):
        rails("stretcher", level, section, plan.pick(["e", "em", "er", "efr"]))

    scheme = plan.pick(["loose", "ends", "lengths", "frame", "top"], p=[0.4, 0.3, 0.05, 0.1, 0.15])
    if scheme == "ends" and has_apron:
        plan.join("front leg", "rear leg", "end apron", "end stretcher", sided=True)
    elif scheme == "lengths" and has_apron:
        plan.join("front leg", "f apron", "f stretcher")
        plan.join("rear leg", "r apron", "r stretcher")
    elif scheme != "loose":
        plan.join(*["top"] * (scheme == "top"), "end apron", "f apron", "r apron", "m apron", "brace")


def panelled(plan: Drawing, top: Top) -> None:
    thickness = plan.size(0.016, 0.05)
    x, y = top.x - plan.maybe(0.4, 0, 0.06) - thickness, top.y - plan.maybe(0.4, 0, 0.04)
    plan.pair("end", board((x, -y, 0), (x + thickness, y, top.z)))
    if plan.chance(0.65):
        at = y * plan.rng.choice([0, 0.8, 0.95])
        plan.add("screen", board((-x, at - 0.016, top.z * plan.rng.uniform(0.3, 0.85)), (x, at, top.z)))
    for level in np.linspace(plan.rng.uniform(0.03, 0.4) * top.z, top.z, plan.rng.integers(3) + 1)[:-1]:
        plan.add("shelf", board((-x, -y, level), (x, y, level + thickness)))


def trestle(plan: Drawing, top: Top) -> None:
    x, y, side = top.x * plan.rng.uniform(0.65, 0.95), top.y * plan.rng.uniform(0.75, 0.98), plan.size(0.03, 0.07)
    plan.pair("end", bar((x, -y, top.z - side / 2), (x, y, top.z - side / 2), (side, side)))
    kind = plan.rng.integers(3)
    if kind == 0:
        plan.pair("end", bar((x, -y, side / 2), (x, y, side / 2), (side, side)))
        plan.pair("end", bar((x, 0, side), (x, 0, top.z - side), (side, plan.size(0.05, 0.15))))
    else:
        lean = -0.8 if kind == 1 else 0.4  # an X, or an A
        plan.pair("end", *(bar((x, s * y, 0), (x, s * lean * y, top.z - side), (side, side)) for s in (-1, 1)))
    level = top.z * plan.rng.uniform(0.45, 0.9)
    plan.add("beam", bar((side / 2 - x, 0, level), (x - side / 2, 0, level), (0.025, plan.size(0.04, 0.12))))
    if plan.chance(0.75):
        plan.join("end", sided=True)


def pedestal(plan: Drawing, top: Top) -> None:
    column, foot, base = plan.size(0.04, 0.14), top.y * plan.rng.uniform(0.5, 0.9), plan.size(0.015, 0.06)
    plate = 0.015 * plan.chance(0.5)
    plan.add("column", bar((0, 0, base), (0, 0, top.z - plate), (column, column), float(plan.chance(0.7))))
    if plate:
        plan.add("plate", board((-0.4 * top.y, -0.4 * top.y, top.z - plate), (0.4 * top.y, 0.4 * top.y, top.z)))
    if plan.chance(0.6):
        plan.add("foot", board((-foot, -foot, 0), (foot, foot, base), float(plan.chance(0.7))))
    else:
        plan.add("foot", board((-foot, -0.03, 0), (foot, 0.03, base)), board((-0.03, -foot, 0), (0.03, foot, base)))
        plan.join("foot")
