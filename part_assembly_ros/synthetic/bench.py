"""Generated parts, lying loose on a bench: for the demo, the tests and the benchmarks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..geometry.box import smallest_box
from ..geometry.rigid import FLIPS, inverse, motion_of, moved, yaw
from ..geometry.triangles import sample_triangles
from .furniture.members import Member, bar, board, surface_points

DEMO_OBJECTS = ("pot", "table", "gearbox")


def plain_table(length: float = 0.9, width: float = 0.55, height: float = 0.45, leg: float = 0.05) -> list[Member]:
    """A top and four legs, flush with its corners."""
    x, y = length / 2, width / 2
    corners = [(a * (x - leg / 2), b * (y - leg / 2)) for a in (-1, 1) for b in (-1, 1)]
    legs = [bar((*corner, 0), (*corner, height), (leg, leg)) for corner in corners]
    return [board((-x, -y, height), (x, y, height + 0.04)), *legs]


def laid_out(clouds: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """For each part, the motion that lays it flat on z = 0, either side up and at any heading, clear of the others."""
    boxes = [smallest_box(cloud) for cloud in clouds]
    widths = [1.05 * float(np.linalg.norm(box.size[:2])) for box in boxes]
    row_length, motions, x, y, depth = 1.2 * np.linalg.norm(widths), [], 0.0, 0.0, 0.0
    for box, width in zip(boxes, widths):
        if x + width > row_length:
            x, y, depth = 0.0, y + depth, 0.0
        place = np.array([x + width / 2, y + width / 2, box.size[2] / 2])
        motions.append(motion_of(yaw(rng.uniform(0, 2 * np.pi)) @ FLIPS[rng.integers(2)], place) @ inverse(box.pose))
        x, depth = x + width, max(depth, width)
    return motions


def demo_parts(name: str) -> dict[int, np.ndarray]:
    rng = np.random.default_rng(0)
    if name == "table":
        clouds = [surface_points([member], 4000, rng) for member in plain_table()]
    elif name == "pot":
        from .fractures.breaking import broken_object

        clouds = broken_object(0, "pot", 8, points=40_000, roughness=0.14, fineness=0.7)  # rougher sherds interlock
    elif name == "gearbox":
        from .mechanisms.products import gearbox

        clouds = [sample_triangles(mesh.triangles, 8000)[0] for mesh in gearbox().values()]
    else:
        raise InputError(f"the demo's object must be one of {', '.join(DEMO_OBJECTS)}, not {name!r}")
    return {label: moved(motion, cloud) for label, (motion, cloud) in enumerate(zip(laid_out(clouds, rng), clouds), 1)}
