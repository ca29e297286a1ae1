"""Kits with mating features as exact meshes, among them families that no model is trained on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from manifold3d import Manifold, OpType
from scipy.optimize import linear_sum_assignment

from ...geometry.mesh import distances, mesh_of
from ...geometry.rigid import CUBE_ROTATIONS, carrying, moved
from ..mechanisms.elements import SIDES, block, shank
from .joinery import Pin, pins_of, without_dowels
from .members import Drawing, Member, bar, board

PLAY, HEADROOM = 0.2, 1.0  # millimetres about a pin, and beyond its tip
FAR = 0.01  # metres: errors are measured up to this


def joined_kit(parts: Sequence[Sequence[Member]], rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """Each part's (T, 3, 3) triangles, assembled, in metres; and which parts have a pin or a hole."""
    parts = without_dowels(parts)
    pins, meshes = pins_of(parts, rng), []
    for index, part in enumerate(parts):
        own = [*map(_solid, part), *(_pin(pin, 0, 0) for pin in pins if pin.owner == index)]
        holes = [_pin(pin, PLAY, HEADROOM) for pin in pins if pin.host == index]
        mesh = Manifold.batch_boolean([Manifold.batch_boolean(own, OpType.Add), *holes], OpType.Subtract).to_mesh64()
        meshes.append(np.array(mesh.vert_properties)[np.array(mesh.tri_verts)] / 1000)
    return meshes, np.isin(range(len(parts)), [(pin.owner, pin.host) for pin in pins])


def worst_errors(meshes: Sequence[np.ndarray], answer_from_truth: np.ndarray) -> np.ndarray:
    """For each part, how far a vertex lies at most from the surface of the true part whose place it takes.

    The answer is first laid over the truth as one body, by whichever part and symmetry suits it best.
    """
    solids = [mesh_of(mesh) for mesh in meshes]
    vertices = [np.unique(mesh.reshape(-1, 3), axis=0) for mesh in meshes]
    placed = [moved(motion, own[:: 1 + len(own) // 300]) for motion, own in zip(answer_from_truth, vertices)]
    centres = np.array([(own.min(0) + own.max(0)) / 2 for own in vertices])
    answers, best = moved(answer_from_truth, centres[:, None])[:, 0], np.full(len(meshes), FAR)
    largest = int(np.argmax([np.ptp(own, axis=0).sum() for own in vertices]))
    for rotation, centre in product(CUBE_ROTATIONS @ answer_from_truth[largest, :3, :3].T, centres):
        apart = np.linalg.norm(((answers - answers[largest]) @ rotation.T + centre)[:, None] - centres, axis=2)
        rows, slots = linear_sum_assignment(np.minimum(apart, FAR))
        if (near := apart[rows, slots] < FAR).sum() > max(1, (best < FAR).sum() - 1):
            motion = carrying(rotation, answers[near].mean(0), centres[slots[near]].mean(0))
            errors = np.array([distances(solids[j], moved(motion, placed[i]), FAR).max() for i, j in zip(rows, slots)])
            best = min(best, np.where(near, np.maximum(errors, apart[rows, slots] / 2), FAR), key=np.sum)
    return best


def _placed(solid: Manifold, member: Member) -> Manifold:
    return solid.transform(np.c_[member.axes, 1000 * member.centre])


def _solid(member: Member) -> Manifold:
    unit = Manifold.cylinder(1, 0.5, 0.5, SIDES, True) if member.roundness > 0.5 else Manifold.cube((1, 1, 1), True)
    return _placed(unit.scale(1000 * member.size), member)


def _pin(pin: Pin, play: float, headroom: float) -> Manifold:
    """It starts a little behind its shoulder, so that it fuses with its owner and opens its host."""
    wide, thick, length = 1000 * pin.member.size + [2 * play, 2 * play, 0]
    ends = -length / 2 - 0.7, length / 2 + headroom
    solid = shank(wide, 1000 * pin.pitch, *ends) if pin.member.roundness else block(wide, thick, *ends)
    return _placed(solid, pin.member)


def ladder(rng: np.random.Generator) -> list[list[Member]]:
    plan = Drawing(rng)
    x, z, stile = plan.size(0.15, 0.3), plan.size(0.6, 1.4), (plan.size(0.022, 0.035), plan.size(0.05, 0.08))
    plan.pair("stile", bar((x + stile[0] / 2, 0, 0), (x + stile[0] / 2, 0, z), stile))
    section = stile[1] * plan.size(0.7, 1), plan.size(0.018, 0.028)
    for level in np.linspace(plan.size(0.1, 0.25), z - plan.size(0.04, 0.1), rng.integers(3, 6)):
        plan.add("rung", bar((-x, 0, level), (x, 0, level), section))
    return plan.parts()


def bed(rng: np.random.Generator) -> list[list[Member]]:
    """A doll's or a child's: four posts, rails, and a board at each end."""
    plan = Drawing(rng)
    x, y, post, level = plan.size(0.17, 0.35), plan.size(0.4, 0.7), plan.size(0.04, 0.06), plan.size(0.1, 0.2)
    rail, outer = (plan.size(0.018, 0.026), plan.size(0.05, 0.09)), x + post / 2
    plan.pair("rail", bar((outer, -y, level), (outer, y, level), rail))
    for side, height in (-1, level + plan.size(0.17, 0.25)), (1, level + plan.size(0.3, 0.45)):
        at = side * (y + post / 2)
        plan.pair("post", bar((outer, at, 0), (outer, at, height), (post, post)))
        plan.add("end", board((-x, at - rail[0] / 2, level + rail[1] / 2), (x, at + rail[0] / 2, height - 0.02)))
    return plan.parts()


def tool_box(rng: np.random.Generator) -> list[list[Member]]:
    """Two tall ends, with a bottom, two sides and a handle between them."""
    plan = Drawing(rng)
    x, y, z, wall = plan.size(0.15, 0.3), plan.size(0.08, 0.14), plan.size(0.2, 0.3), plan.size(0.015, 0.02)
    plan.pair("end", board((x, -y, 0), (x + wall, y, z)))
    plan.add("bottom", board((-x, wall - y, 0), (x, y - wall, wall)))
    height = z * plan.size(0.35, 0.6)
    plan.add("side", *(board((-x, side * y, 0), (x, side * (y - wall), height)) for side in (-1, 1)))
    plan.add("handle", bar((-x, 0, z - 0.03), (x, 0, z - 0.03), (0.025, 0.025), 1))
    return plan.parts()


UNSEEN: dict[str, Callable[[np.random.Generator], list[list[Member]]]] = {
    "ladder": ladder,
    "bed": bed,
    "tool box": tool_box,
}
