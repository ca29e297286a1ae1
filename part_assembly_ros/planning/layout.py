"""Where in the world the assembly goes, and which way up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.rigid import carrying, fit, fit_heading, inverse, motion_of, moved, rotation_between
from ..preparation.scene import Scene
from ..settings import Settings
from .joining import Member
from .order import Step
from .planner import Planner, Task
from .reach import Reach
from .site import free_site
from .stance import Stance
from .surroundings import Surroundings
from .tolerances import NOISE_REACH

ELBOW_ROOM = 0.03  # of the diagonal, kept free beyond the paths
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Layout:
    world_from_assembly: np.ndarray
    steps: list[Step]
    warnings: tuple[str, ...] = ()


def on_surface(
    scene: Scene, settings: Settings, planner: Planner, members: dict[int, Member], task: Task, upright: bool
) -> Layout:
    """Stand the assembly at the surface's origin if that is a given site, and else at the nearest free place."""
    model, surface = planner.model, scene.surface
    points = np.vstack([model.outlines[part].hull for part in task.parts])
    if surface.is_site:
        waiting = {member.row: index for index, member in members.items()}

        def around(stance: Stance) -> Surroundings:
            return Surroundings(scene, model, surface.pose @ stand_at_origin(points, stance.up), waiting, [])

        order = planner.any_way_up(task, upright, around)
        return Layout(surface.pose @ stand_at_origin(points, order.stance.up), order.steps)
    order = planner.any_way_up(task, upright)
    site_from_assembly = stand_at_origin(points, order.stance.up)
    paths = [moved(step.exit.motions(), model.outlines[step.part].hull) for step in order.steps if step.exit]
    swept = moved(site_from_assembly, np.vstack([points, *(path.reshape(-1, 3) for path in paths)]))
    radii = np.linalg.norm(swept[:, :2], axis=1)
    radius = float(radii[: len(points)].max())
    margin = float(radii.max()) - radius + ELBOW_ROOM * model.limits.diagonal
    centres = [moved(step.exit.motions(), model.outlines[step.part].centre[None]) for step in order.steps if step.exit]
    waypoints = moved(site_from_assembly, np.concatenate([np.empty((0, 1, 3)), *centres])[:, 0])
    finger_room = settings.gripper_opening and settings.gripper_opening / 2 + settings.finger_size[2]
    reach = Reach.of(scene, settings)
    site, supported = free_site(scene, radius, margin, float(swept[:, 2].max()), finger_room, reach, waypoints)
    warnings = () if supported else ("the cloud shows no free table under all of the assembly; set site_frame",)
    return Layout(site @ site_from_assembly, order.steps, warnings)


def stand_at_origin(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The motion that stands the points on the origin with `up` as z."""
    rotation = rotation_between(up, UP)
    low, high = (points @ rotation.T).min(0), (points @ rotation.T).max(0)
    return motion_of(rotation, -np.r_[(low + high)[:2] / 2, low[2]])


def in_place(scene: Scene, planner: Planner, members: dict[int, Member], task: Task, upright: bool) -> Layout:
    """Leave the parts that are built where they are or, with none, the assembly as a whole."""
    model, surface = planner.model, scene.surface
    waiting = {member.row: index for index, member in members.items()}
    if task.built:
        world_from_assembly = inverse(members[waiting[task.built[0]]].assembly_from_observed)
    else:
        world_from_assembly = least_motion(scene, planner, members, upright)
        lowest = min(surface.heights(moved(world_from_assembly, model.outlines[row].hull)).min() for row in waiting)
        if lowest < -model.limits.slack:
            world_from_assembly = motion_of(translation=-lowest * surface.normal) @ world_from_assembly
    up = world_from_assembly[:3, :3].T @ surface.normal
    # Parts that are roughly in place hover wherever they are held; only a surface that is seen can be in their way.
    seen = bool(task.built) or surface.is_site or surface.thickness > 0
    floor = float(moved(inverse(world_from_assembly), surface.pose[None, :3, 3])[0] @ up) if seen else None
    around = Surroundings(scene, model, world_from_assembly, waiting, [] if task.built else list(members))
    sag = max(surface.thickness, NOISE_REACH * scene.noise)
    stance = Stance(model, task.parts, up, floor, sag)
    return Layout(world_from_assembly, planner.as_it_stands(task, stance, sag, around).steps)


def least_motion(scene: Scene, planner: Planner, members: dict[int, Member], upright: bool) -> np.ndarray:
    """World from assembly, such that the parts move least."""
    clouds = [scene.parts[index].sample(100) for index in members]
    counts = np.array([len(cloud) for cloud in clouds])
    weights = np.repeat([planner.model.outlines[member.row].area for member in members.values()] / counts, counts)
    seen = np.vstack(clouds)
    assembled = np.vstack(
        [moved(member.assembly_from_observed, cloud) for member, cloud in zip(members.values(), clouds)]
    )
    if not upright:
        return fit(assembled, seen, weights)
    level = rotation_between(scene.up, UP)
    heading = level.T @ fit_heading(assembled, seen @ level.T, weights)
    return carrying(heading, np.average(assembled, 0, weights), np.average(seen, 0, weights))
