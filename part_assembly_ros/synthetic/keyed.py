"""Parts that are nearly symmetric, or nearly each other: what tells their poses apart is small, and on one side."""

import numpy as np
from manifold3d import Manifold

from .mechanisms.elements import block, gear, rod
from .mechanisms.products import Mechanism, meshes_of


def keyed_gear(teeth: int, holes: int) -> Manifold:
    """With lightening holes and a keyway. Lengths are millimetres, here and below."""
    wheel = gear(teeth, 2.0, 0.2, 0, 10) - rod(10, -1, 11) - block(6, 4, -1, 11).translate((5, 0, 0))
    for hole in range(holes):
        wheel -= rod(0.3 * teeth, -1, 11).translate((0.58 * teeth, 0, 0)).rotate((0, 0, 360 * hole / holes))
    return wheel


def panel(length: float, width: float, dowels: np.ndarray, hand: int = 1) -> Manifold:
    """With blind holes in its top at these (N, 2) shares of its sides; a `hand` of -1 gives the mirror image."""
    board = block(length, width, 0, 12)
    for x, y in dowels:
        board -= rod(6, 4, 13).translate((x * length, hand * y * width, 0))
    return board


def shaft(diameter: float, length: float, flat: bool) -> Manifold:
    """With a flat, or a cross hole, near one end."""
    cut = block(diameter, 2 * diameter, -1, 0.25 * length).translate((0.75 * diameter, 0, 0))
    hole = rod(0.45 * diameter, -diameter, diameter).rotate((90, 0, 0)).translate((0, 0, 0.15 * length))
    return rod(diameter, 0, length) - (cut if flat else hole)


def keyed_kit(rng: np.random.Generator) -> Mechanism:
    """A left and a right panel, a gear, a shaft and two rails of nearly one length, stacked on each other."""
    length, width, dowels = rng.uniform(70, 130), rng.uniform(40, 65), rng.uniform(-0.38, 0.38, (3, 2))
    rail, diameter = rng.uniform(50, 100), rng.uniform(9, 16)
    solids = {
        "left": panel(length, width, dowels),
        "right": panel(length, width, dowels, -1).translate((0, 0, 12)),
        "gear": keyed_gear(int(rng.integers(20, 38)), int(rng.integers(0, 7))).translate((0, 0, 24)),
        "short rail": block(rail, 12, 34, 42),
        "long rail": block(rail * rng.uniform(1.06, 1.3), 12, 42, 50),
        "shaft": shaft(diameter, rng.uniform(40, 80), bool(rng.integers(2))).translate((0, 0, 50)),
    }
    return meshes_of(solids)
