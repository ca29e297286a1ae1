"""Assemblies of machine elements. Each is a mesh for each part's name, assembled, in metres, with z up.

`play` is the gap all round a part in its hole, in millimetres.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import trimesh
from manifold3d import Manifold

from .elements import COARSE_PITCH, SIDES, block, bolt, gear, nut, rod, shank

type Mechanism = dict[str, trimesh.Trimesh]

LEAST_PLAY, MOST_PLAY = 0.05, 0.5
PEG_SPACING = 24.0


def meshes_of(solids: dict[str, Manifold]) -> Mechanism:
    meshes = {name: solid.to_mesh64() for name, solid in solids.items()}
    return {
        name: trimesh.Trimesh(np.array(mesh.vert_properties) / 1000, np.array(mesh.tri_verts), process=False)
        for name, mesh in meshes.items()
    }


def write_mechanism(mechanism: Mechanism, path: Path) -> str:
    """As a CAD assembly with a node for each part."""
    scene = trimesh.Scene()
    for name, mesh in mechanism.items():
        scene.add_geometry(mesh, node_name=name, geom_name=name)
    scene.export(path)
    return str(path)


def peg_board(rng: np.random.Generator, play: float, pegs: int = 3) -> Mechanism:
    """Round, square and hexagonal pegs in blind holes, some of which lean."""
    columns = int(np.ceil(np.sqrt(pegs)))
    board = block(PEG_SPACING * (columns + 0.7), PEG_SPACING * (columns + 0.2), 0, 18)
    solids = {}
    for index in range(pegs):
        x, y = PEG_SPACING * (np.array(divmod(index, columns)) - (columns - 1) / 2)
        sides, diameter, length = (int(rng.choice(options)) for options in ([4, 6, 48], [6, 8, 10], [24, 32]))
        lean = (rng.choice([0, rng.uniform(-12, 12)]), 0, rng.uniform(0, 360))
        hole = rod(diameter + 2 * play / np.cos(np.pi / sides), 0, length, sides)
        board -= hole.rotate(lean).translate((x, y, 6))
        solids[f"peg_{index}"] = rod(diameter, 0, length, sides).rotate(lean).translate((x, y, 6))
    return meshes_of({"board": board} | solids)


def pin_plate(rng: np.random.Generator, play: float, parts: int) -> Mechanism:
    """A plate with round, square and hexagonal pins in through holes, and spacers on the round ones: 3 to 8 parts.

    Each part fits a gripper that opens 80 mm, and serves either way up.
    """
    pins = min(int(rng.integers((parts + 1) // 2, parts)), 4)
    thickness, spacing = rng.uniform(12, 16), 38.0
    spots = {2: [(-1, 0), (1, 0)], 3: [(-1, -1), (-1, 1), (1, 0)], 4: [(-1, -1), (-1, 1), (1, -1), (1, 1)]}[pins]
    plate, spacers = block(rng.uniform(62, 70), rng.uniform(*(58, 61) if pins > 2 else (30, 44)), 0, thickness), {}
    # Pins that are each other's mirror image are alike, which keeps the plate symmetric.
    shapes = {x: (int(rng.choice([4, 6, SIDES])), int(rng.choice([8, 10, 12])), rng.uniform(46, 56)) for x in (-1, 1)}
    shapes |= {x: (SIDES, *shapes[x][1:]) for x, _ in spots[: parts - 1 - pins]}
    solids = {}
    for index, (x, y) in enumerate(spots):
        (sides, diameter, length), spot = shapes[x], (x * spacing / 2, y * spacing / 2, 0)
        hole = rod(diameter + 2 * play / np.cos(np.pi / sides), -1, 40, sides).translate(spot)
        plate, solids[f"pin_{index}"] = plate - hole, rod(diameter, 0, length, sides).translate(spot)
        if index < parts - 1 - pins:
            spacers[f"spacer_{index}"] = rod(diameter + 12, thickness, thickness + 12).translate(spot) - hole
    return meshes_of({"plate": plate} | solids | spacers)


def bolted_bracket(rng: np.random.Generator, play: float, bolts: int = 2, threaded: bool = False) -> Mechanism:
    """An angle bracket on a plate, with through bolts and nuts."""
    diameter = int(rng.choice([6, 8, 10]))
    pitch, spacing = COARSE_PITCH[diameter] * threaded, 3.0 * diameter
    under, over, width = rng.uniform(8, 14), rng.uniform(4, 8), spacing * (bolts + 0.3)
    plate = block(rng.uniform(90, 120), width + 30, -under, 0)
    bracket = block(50, width, 0, over) + block(over, width, 0, 40).translate((25, 0, 0))
    solids = {}
    for index in range(bolts):
        spot = (-5, spacing * (index - (bolts - 1) / 2), 0)
        hole = rod(diameter + 2 * play, -under - 1, over + 1).translate(spot)
        plate, bracket = plate - hole, bracket - hole
        solids[f"bolt_{index}"] = bolt(diameter, pitch, -under - 1.2 * diameter, over).translate(spot)
        solids[f"nut_{index}"] = nut(diameter, pitch, play, -under).translate(spot)
    return meshes_of({"plate": plate, "bracket": bracket} | solids)


def screwed_block(diameter: float, pitch: float, play: float) -> Mechanism:
    """A bolt that holds a strap down on a tapped block."""
    depth = 1.2 * diameter
    base = block(5 * diameter, 3.5 * diameter, -depth - 5, 0) - shank(diameter + 2 * play, pitch, -depth - 2, 1)
    strap = block(4 * diameter, 2.5 * diameter, 0, 4).translate((0.6 * diameter, 0, 0)) - rod(diameter + 1, -1, 5)
    return meshes_of({"block": base, "strap": strap, "bolt": bolt(diameter, pitch, -depth, 4)})


def gearbox(play: float = 0.2, teeth: tuple[int, int] = (28, 17), module: float = 2.0) -> Mechanism:
    """Two gears on their shafts in a housing, under a lid that two screws hold."""
    radii = module * np.array(teeth) / 2
    centres = np.array([-radii[1], radii[0]])
    inner = 2 * radii.sum() + 2 * module + 8, 2 * radii.max() + 2 * module + 8
    outer = inner[0] + 32, inner[1] + 10
    housing, lid = block(*outer, 0, 28) - block(*inner, 10, 29), block(*outer, 28, 33)
    solids = {}
    for name, count, x, diameter, top in zip(("wheel", "pinion"), teeth, centres, (10, 8), (31, 45)):
        bore = rod(diameter + 2 * play, 3, top).translate((x, 0, 0))
        housing, lid = housing - bore, lid - bore
        # The wheel points a tooth at the pinion, which must show it a gap.
        heading = 180 + 180 / count if name == "pinion" else 0
        solids[name] = gear(count, module, play, 10, 22).rotate((0, 0, heading)).translate((x, 0, 0)) - bore
        solids[f"{name}_shaft"] = rod(diameter, 3, top).translate((x, 0, 0))
    for index, side in enumerate((-1, 1)):
        spot = (side * (inner[0] / 2 + 8), side * inner[1] / 4, 0)
        housing -= shank(8 + 2 * play, COARSE_PITCH[8], 18, 29).translate(spot)
        lid -= rod(9, 27, 34).translate(spot)
        solids[f"screw_{index}"] = bolt(8, COARSE_PITCH[8], 20, 33).translate(spot)
    return meshes_of({"housing": housing, "lid": lid} | solids)


def keyhole(play: float) -> Mechanism:
    """A slider whose foot drops through an opening, and then slides under two ledges: no straight move puts it in."""
    foot, neck = block(14, 20, 4, 8), block(14, 8, 7, 16)
    slider = foot + neck + block(20, 26, 14, 22)
    channel = block(39 + 2 * play, 20 + 2 * play, 4, 8 + play) + block(39 + 2 * play, 8 + 2 * play, 5, 15)
    opening = block(14 + 2 * play, 20 + 2 * play, 5, 15).translate((25, 0, 0))
    rail = block(70, 40, 0, 13).translate((12, 0, 0)) - channel.translate((12.5, 0, 0)) - opening
    return meshes_of({"rail": rail, "slider": slider})


def bayonet(play: float) -> Mechanism:
    """A plug with two lugs, which goes down two slots and is then twisted by a sixth of a turn."""
    plug = rod(16, 4, 30) + block(24, 4, 6, 10)
    slots = block(24.4 + 2 * play, 4 + 2 * play, 6 - play, 21).rotate((0, 0, 60))
    lugs = block(24.4 + 2 * play, 4 + 2 * play, 6 - play, 10 + play)
    grooves = sum((lugs.rotate((0, 0, angle)) for angle in range(0, 60, 5)), slots)
    return meshes_of({"socket": block(44, 36, 0, 20) - rod(16 + 2 * play, 4, 21) - grooves, "plug": plug})


def random_mechanism(rng: np.random.Generator) -> Mechanism:
    """One of the above, with play from LEAST_PLAY to MOST_PLAY."""
    play = float(np.exp(rng.uniform(np.log(LEAST_PLAY), np.log(MOST_PLAY))))
    match rng.integers(6):
        case 0:
            return peg_board(rng, play, int(rng.integers(1, 6)))
        case 1:
            return bolted_bracket(rng, play, int(rng.integers(1, 3)), threaded=bool(rng.integers(2)))
        case 2:
            diameter = int(rng.choice(list(COARSE_PITCH)))
            pitch = COARSE_PITCH[diameter] * rng.choice([1, 1, -1])
            return screwed_block(diameter, pitch, min(play, 0.15 * abs(pitch)))  # with more, the thread would not hold
        case 3:
            return gearbox(min(play, 0.2), (int(rng.integers(22, 34)), int(rng.integers(14, 20))))
        case 4:
            return keyhole(play)
        case _:
            return bayonet(play)
