"""Chairs, stools and benches. Metres."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .members import Drawing, Member, bar, board


@dataclass(frozen=True)
class Seat:
    x: float  # half the width
    y: float  # half the depth
    z: float  # the underside's height
    thickness: float
    back: float  # the backrest's height above the underside; 0 for a stool
    rake: float  # how far the backrest leans for each metre that it rises


def chair(rng: np.random.Generator) -> list[list[Member]]:
    plan = Drawing(rng)
    bench, low = plan.chance(0.14), plan.chance(0.12)
    height = plan.size(0.58, 0.76) if plan.chance(0.17) else plan.size(0.25, 0.38) if low else plan.size(0.40, 0.46)
    seat = Seat(
        x=plan.size(0.35, 0.8) if bench else plan.size(0.17, 0.3),
        y=plan.size(0.16, 0.27),
        z=height,
        thickness=plan.size(0.04, 0.09) if plan.chance(0.25) else plan.size(0.012, 0.035),
        back=plan.size(0.26, 0.6) * (height < 0.5 or 0.7) * plan.chance(0.55 if bench else 0.86),
        rake=plan.maybe(0.85, 0.04, 0.45 if low else 0.26),
    )
    style = plan.pick([framed, shell, windsor], p=[0.88, 0, 0.12] if bench else [0.62, 0.27, 0.11])
    style(plan, seat)
    return plan.parts()


def seat_board(plan: Drawing, seat: Seat, x: float, front: float, rear: float, roundness: float = 0.0) -> None:
    top = seat.z + seat.thickness
    if not roundness and plan.chance(0.25):
        edges = np.linspace(front, rear, plan.rng.integers(4, 9))
        plan.add("seat", *(board((-x, a, seat.z), (x, b - 0.01, top)) for a, b in zip(edges, edges[1:])))
    else:
        dished = (0, 2, -plan.maybe(0.3, 0.003, 0.025))
        plan.add("seat", replace(board((-x, front, seat.z), (x, rear, top), roundness), bow=dished))


def backrest(plan: Drawing, seat: Seat, x: float, y: float) -> None:
    """Between posts that are `x` from the middle, and at `y` at the seat's height."""
    thickness, bow = plan.size(0.01, 0.03), plan.maybe(0.6, 0.01, 0.05)

    def at(across: float, rise: float) -> np.ndarray:
        return np.array([across, y + seat.rake * rise, seat.z + rise])

    def rail(role: str, low: float, high: float, depth: float = thickness) -> None:
        plan.add(role, replace(bar(at(0, low), at(0, high), (2 * x, depth)), bow=(0, 1, bow)))

    kind, top, bottom = plan.rng.integers(5), seat.back - plan.size(0.04, 0.11), plan.size(0.06, 0.16)
    if kind == 0:
        rail("back", seat.back * plan.rng.uniform(0.1, 0.7), seat.back, plan.size(0.01, 0.07))
    elif kind == 1:
        count = plan.rng.integers(1, 5)
        for high in np.linspace(seat.back, bottom + 0.05, count + 1)[:count]:
            rail("back", high - min(seat.back - top, 0.7 * seat.back / (count + 1)), high)
    else:
        rail("back", top, seat.back)
        rail("back", bottom - 0.035, bottom)
        count = plan.rng.integers(1, 7) if x < 0.3 else plan.rng.integers(5, 12)
        section = (plan.rng.uniform(0.2, 0.7) * 2 * x / (count + 1), 0.6 * thickness)
        if kind == 2 and plan.chance(0.5):
            plan.pair("slats", bar(at(-x, bottom), at(x, top), (0.02, 0.02)))
        else:
            for across in np.linspace(-x, x, count + 2)[1:-1]:
                out = np.array([0, bow * (1 - (across / x) ** 2), 0])
                plan.add("slats", bar(at(across, bottom) + out, at(across, top) + out, section))


def framed(plan: Drawing, seat: Seat) -> None:
    """Four legs, of which the rear two rise to carry the backrest, joined by rails."""
    wide, roundness = plan.size(0.02, 0.05), plan.chance(0.25) * 1.0
    deep = wide if roundness or plan.chance(0.5) else plan.size(0.028, 0.06)
    x, y, z = seat.x - wide / 2, seat.y - deep / 2, seat.z
    spread = np.array([plan.maybe(0.25, 0.02, 0.12), plan.maybe(0.35, 0.02, 0.14)])
    kick, taper = max(spread[1], plan.maybe(0.7 * bool(seat.back), 0.04, 0.22)), 1 - plan.maybe(0.4, 0.15, 0.4)
    rear_x = x - plan.maybe(0.35 * bool(seat.back), 0.01, 0.035)
    arm = plan.size(0.17, 0.25) * (seat.back > 0.26 and plan.chance(0.3))

    def front(height: float) -> np.ndarray:
        return np.array([x + spread[0] * (z - height), -y - spread[1] * (z - height), height])

    def rear(height: float) -> np.ndarray:
        return np.array([rear_x + spread[0] * (z - height), y + kick * (z - height), height])

    def rails(role: str, height: float, section: tuple[float, float], where: str, rounded: float) -> None:
        if "s" in where:
            plan.pair(
                f"side {role}", bar(front(height) + [0, deep / 2, 0], rear(height) - [0, deep / 2, 0], section, rounded)
            )
        ends = {"f": front(height), "r": rear(height), "m": (front(height) + rear(height)) / 2}
        for name, end in ends.items():
            if name in where:
                inner = end - [(section[0] if name == "m" else wide) / 2, 0, 0]
                plan.add(f"{name} {role}", bar(inner * [-1, 1, 1], inner, section, rounded))

    plan.pair("front leg", bar(front(0), front(z) + [0, 0, arm], (wide, deep), roundness, taper))
    plan.pair("post", bar(rear(0), rear(z), (wide, deep), roundness, taper))
    if seat.back:
        head = rear(z) + [0, seat.rake * seat.back, seat.back]
        plan.pair("post", bar(head, rear(z), (wide, deep), roundness, taper))
        backrest(plan, seat, rear_x + wide / 2 * (1 if plan.chance(0.2) else -1), y)
    if arm:
        ends = front(z) + [0, -deep, arm + 0.01], rear(z) + [0, seat.rake * arm - deep / 2, arm + 0.01]
        plan.pair("arm", bar(*ends, (plan.size(wide, 0.07), 0.02), roundness))
    apron = (plan.size(0.015, 0.025), plan.size(0.025, 0.075))
    rails("apron", z - apron[1] / 2, apron, plan.pick(["sfr", "sfr", "sfr", "sf", "s"]), 0)
    if plan.chance(0.9 if z > 0.5 else 0.55):
        section = (0.018, 0.018) if roundness else (plan.size(0.014, 0.022), plan.size(0.018, 0.04))
        height, where = z * plan.rng.uniform(0.2, 0.5), plan.pick(["s", "sm", "sf", "sfr", "sfr", "sr"])
        rails("stretcher", height, section, where[0] + "m" * ("m" in where), roundness)
        rails("stretcher", height + plan.maybe(0.5, -0.06, 0.1), section, where[1:].strip("m"), roundness)
    between = arm or plan.chance(0.25)
    overhang = plan.maybe(0.6, 0, 0.02)
    seat_rear = y - deep / 2 if seat.back and not between else seat.y
    seat_board(plan, seat, x - wide / 2 if between else seat.x + overhang, -seat.y - overhang, seat_rear)

    scheme = plan.pick(["sides", "ends", "loose"], p=[0.42, 0.4, 0.18])
    if scheme == "sides":
        plan.join("post", "front leg", "side apron", "side stretcher", *["arm"] * plan.chance(0.8), sided=True)
    elif scheme == "ends":
        plan.join("post", "back", "slats", "r apron", "r stretcher")
        if plan.chance(0.55):
            plan.join("front leg", "f apron", "f stretcher")
    plan.join("post", sided=True)
    if plan.chance(0.35):
        plan.join("seat", "side apron", "f apron", "r apron")
    if plan.chance(0.7):
        plan.join("back", "slats")
    plan.join("seat")


def shell(plan: Drawing, seat: Seat) -> None:
    """A moulded or padded seat and back on a base of tube."""
    seat_board(plan, seat, seat.x, -seat.y, seat.y, plan.rng.uniform(0.1, 0.8 if seat.back else 1))
    if seat.back:
        start = plan.maybe(0.3, 0.2, 0.55) * seat.back
        ends = [(0, seat.y - 0.02 + seat.rake * rise, seat.z + rise) for rise in (seat.back, start)]
        panel = bar(ends[0], ends[1], (2 * seat.x, seat.thickness), 0, 1 - plan.maybe(0.5, 0, 0.3))
        plan.add("back", replace(panel, bow=(0, 1, -plan.maybe(0.8, 0.01, 0.08))))
        if start:
            x = 0.75 * seat.x
            plan.pair("stay", bar((x, seat.y, seat.z), np.add(ends[0], [x, 0.02, -0.05]), (0.02, 0.02), 1))
        elif plan.chance(0.75):
            plan.join("seat", "back")
    tube = plan.size(0.012, 0.035)
    x, y, z = seat.x * plan.rng.uniform(0.6, 1), seat.y * plan.rng.uniform(0.6, 0.95), seat.z - tube / 2
    foot = np.array([x + z * plan.rng.uniform(0, 0.2), y + z * plan.rng.uniform(0, 0.22), tube / 2])
    section, kind = (
        (tube, tube),
        plan.pick(["sides", "ends", "hub", "column", "spring"], p=[0.3, 0.2, 0.25, 0.13, 0.12]),
    )
    if kind == "column":
        plan.add("column", bar((0, 0, 0.06), (0, 0, z), (0.05, 0.05), 1, plan.rng.uniform(0.8, 1.3)))
        plan.add("plate", board((-0.09, -0.1, z - 0.02), (0.09, 0.1, seat.z)))
        if plan.chance(0.4):
            plan.add("star", board((-0.22, -0.22, 0.03), (0.22, 0.22, 0.06), 1))
        else:
            for angle in np.linspace(0, 2 * np.pi, plan.rng.integers(4, 6), endpoint=False):
                plan.add("star", bar((0.3 * np.sin(angle), 0.3 * np.cos(angle), 0.02), (0, 0, 0.08), (0.035, 0.03)))
        plan.join("star")
    else:
        plan.pair("front leg", bar(foot * [1, -1, 1], (x, -y, z), section, 1))
        if kind != "spring":
            plan.pair("rear leg", bar(foot, (x, y, z), section, 1))
        if kind == "spring" or (kind == "sides" and plan.chance(0.4)):
            plan.pair("runner", bar(foot * [1, -1, 1], foot, section, 1))
        if kind != "ends" or plan.chance(0.5):
            plan.pair("side", bar((x, -y, z), (x, y, z), section, 1))
        if kind != "sides" or plan.chance(0.7):
            plan.add("front", bar((-x, -y, z), (x, -y, z), section, 1))
            plan.add("rear", bar((-x, y, z), (x, y, z), section, 1))
        if z > 0.5:
            rest = (foot * [1, -1, 1] * 0.6 + np.array([x, -y, z]) * 0.4).tolist()
            plan.add("footrest", bar((-rest[0], *rest[1:]), rest, section, 1))
    if kind == "ends":
        plan.join("front leg", "front", "footrest")
        plan.join("rear leg", "rear", "stay")
    elif kind == "hub":
        plan.join("side", "front", "rear", *["front leg", "rear leg", "footrest"] * plan.chance(0.4))
    plan.join("front leg", *["rear leg", "runner", "side", "stay"] * (kind in ("sides", "spring")), sided=True)


def windsor(plan: Drawing, seat: Seat) -> None:
    """Legs and spindles let into a solid seat."""
    seat_board(plan, seat, seat.x, -seat.y, seat.y, plan.rng.uniform(0.05, 0.6 if seat.back else 1))
    section, splay = (plan.size(0.025, 0.045),) * 2, plan.rng.uniform(0.03, 0.22) * seat.z
    top = np.array([seat.x - 0.06, seat.y - 0.06, seat.z])
    foot, taper = top + [splay, splay, -seat.z], plan.rng.uniform(0.55, 1)
    for sign in np.array([1, 1, 1]), np.array([1, -1, 1]):
        plan.pair("leg", bar(foot * sign, top * sign, section, 1, taper))
    if plan.chance(0.6):
        knee = foot + (top - foot) * plan.rng.uniform(0.3, 0.5)
        plan.pair("stretcher", bar(knee * [1, -1, 1], knee, (0.02, 0.02), 1))
        plan.add("cross", bar(knee * [-1, 0, 1], knee * [1, 0, 1], (0.02, 0.02), 1))
        if plan.chance(0.4):
            plan.join("leg", "stretcher", sided=True)
    if seat.back:
        base = np.array([seat.x - 0.04, seat.y - 0.04, seat.z + seat.thickness])
        plan.pair("back", bar(base, base + [0, seat.rake * seat.back, seat.back], (0.025, 0.025), 1))
        backrest(plan, replace(seat, z=base[2]), base[0], base[1])
        plan.join("back", "slats")
