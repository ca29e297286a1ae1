"""Where in the world the assembly goes, which way up, and in what order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body
from ..geometry.rigid import carrying, fit, fit_heading, inverse, motion_of, moved, rotation_between
from ..preparation.scene import Scene
from ..preparation.work_surface import WorkSurface
from .joining import Joined
from .order import Disassembly, Step, Surroundings
from .site import free_site
from .stance import Stance, stances

STANCES_TRIED = 8  # while some part could go in only from below
ELBOW_ROOM = 0.03  # of the diagonal, kept free beyond the approaches
CLUTTER_POINTS = 20_000
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Layout:
    world_from_assembly: np.ndarray
    steps: list[Step]  # their parts are rows of the Joined, and their approaches are in the assembly's frame
    warnings: tuple[str, ...] = ()


def on_surface(scene: Scene, joined: Joined, surface: WorkSurface, upright: bool) -> Layout:
    """Stand the assembly at the surface's origin if that is a given site, and else at the nearest free place."""
    limits, options = joined.limits, []
    points = np.vstack([body.points for body in joined.bodies])
    planner = Disassembly(joined)
    for stance in stances(joined.bodies, joined.touching, limits, upright)[:STANCES_TRIED]:
        site_from_assembly, radius, height = stood(points, stance.up)
        around = Surroundings()
        if surface.is_site:
            around = surroundings(scene, joined, surface, surface.pose @ site_from_assembly)
        steps = planner.steps(stance, around)
        options.append((sum(not step.approach.any() for step in steps), steps, site_from_assembly, radius, height))
        if not options[-1][0] or options[0][0] > sum(step.flip for step in options[0][1]):  # done, or they interlock
            break
    _, steps, site_from_assembly, radius, height = min(options, key=lambda option: option[0])
    if surface.is_site:
        return Layout(surface.pose @ site_from_assembly, steps)
    sideways = max(np.linalg.norm((site_from_assembly[:3, :3] @ step.approach)[:2]) for step in steps)
    margin = float(sideways) + ELBOW_ROOM * limits.diagonal
    site, supported = free_site(scene, surface, radius, margin, height + limits.approach)
    warnings = () if supported else ("the cloud shows no free table under all of the assembly; set site_frame",)
    return Layout(site @ site_from_assembly, steps, warnings)


def stood(points: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The motion that stands the points on the origin with `up` as z, and their radius and height there."""
    turn = rotation_between(up, UP)
    turned = points @ turn.T
    low, high = turned.min(0), turned.max(0)
    foot = np.r_[(low + high)[:2] / 2, low[2]]
    return motion_of(turn, -foot), float(np.linalg.norm((turned - foot)[:, :2], axis=1).max()), float(high[2] - low[2])


def in_place(scene: Scene, joined: Joined, surface: WorkSurface, built: list[int], upright: bool) -> Layout:
    """Leave the rows that are `built` already where they are or, with none, the assembly as a whole."""
    if built:
        world_from_assembly = inverse(joined.motions[built[0]])
    else:
        world_from_assembly = _least_motion(scene, joined, upright)
        lowest = min(surface.heights(moved(world_from_assembly, body.points)).min() for body in joined.bodies)
        if lowest < -joined.limits.slack:
            world_from_assembly = motion_of(translation=-lowest * surface.normal) @ world_from_assembly
    up = world_from_assembly[:3, :3].T @ surface.normal
    # Parts that are roughly in place hover wherever they are held; only a surface that is seen can be in their way.
    seen = bool(built) or surface.is_site or surface.thickness > 0
    floor = float(moved(inverse(world_from_assembly), surface.pose[None, :3, 3])[0] @ up) if seen else None
    around = surroundings(scene, joined, surface, world_from_assembly, waiting=bool(built))
    planner = Disassembly(joined)
    return Layout(world_from_assembly, planner.steps(Stance(joined.bodies, up, joined.limits, floor), around, built))


def _least_motion(scene: Scene, joined: Joined, upright: bool) -> np.ndarray:
    clouds = [scene.parts[member].sample(100) for member in joined.members]
    weights = np.repeat([body.area / len(cloud) for body, cloud in zip(joined.bodies, clouds)], list(map(len, clouds)))
    seen, assembled = np.vstack(clouds), np.vstack([moved(*pair) for pair in zip(joined.motions, clouds)])
    if not upright:
        return fit(assembled, seen, weights)
    level = rotation_between(scene.up, UP)
    heading = level.T @ fit_heading(assembled, seen @ level.T, weights)
    return carrying(heading, np.average(assembled, 0, weights), np.average(seen, 0, weights))


def surroundings(
    scene: Scene, joined: Joined, surface: WorkSurface, world_from_assembly: np.ndarray, waiting: bool = True
) -> Surroundings:
    back = inverse(world_from_assembly)
    usable = [index for index in scene.usable() if index not in joined.members]
    clutter = scene.background[:CLUTTER_POINTS]
    clutter = clutter[surface.heights(clutter) > max(2 * surface.thickness, 2 * joined.limits.touch)]
    return Surroundings(
        [body.moved(back @ inverse(motion)) for body, motion in zip(joined.bodies, joined.motions) if waiting],
        [Body.of(scene.whole(index), joined.limits.noise).moved(back) for index in usable],
        moved(back, clutter),
    )
