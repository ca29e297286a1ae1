"""What else is in the way of a path, where the site was not chosen to be clear."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..geometry.contact import Body
from ..geometry.rigid import inverse, moved
from ..geometry.sweeping import collides, sweeps
from ..preparation.scene import Scene
from .collision import CollisionModel
from .exits import Exit
from .tolerances import NOISE_REACH, SINKING

CLUTTER_POINTS = 20_000


def clutter_of(scene: Scene, height: float) -> np.ndarray:
    """The background points that are above the work surface by more than the height, and than its own roughness."""
    points = scene.background[:CLUTTER_POINTS]
    return points[scene.surface.heights(points) > max(2 * scene.surface.thickness, height)]


class Surroundings:
    """In the assembly's frame: the background above the work surface, and the loose parts where they lie.

    `waiting` gives the scene's index for each of the model's parts that lies there only until its own step, and
    `absent` lists the scene's parts that are not in the way at all.
    """

    def __init__(
        self,
        scene: Scene,
        model: CollisionModel,
        world_from_assembly: np.ndarray,
        waiting: dict[int, int],
        absent: list[int],
    ) -> None:
        self.scene, self.model, self.assembly_from_world = scene, model, inverse(world_from_assembly)
        self.waiting, self.bodies = waiting, dict[int, Body]()
        self.keep = -max(model.limits.slack, SINKING * model.limits.diagonal, NOISE_REACH * scene.noise)
        self.corners = {
            index: moved(self.assembly_from_world, scene.whole(index).box.corners)
            for index in scene.usable()
            if index not in absent
        }
        self.clutter = moved(self.assembly_from_world, clutter_of(scene, 2 * model.limits.touch))

    def allow(self, part: int, earlier: list[int], exit: Exit) -> bool:
        """Each stretch between two waypoints is taken to be straight."""
        motions, step = exit.motions(), self.model.limits.step
        outline = self.model.outlines[part]
        swept = moved(motions, outline.hull).reshape(-1, 3)
        low, high = swept.min(0), swept.max(0)
        gone = {self.waiting.get(row) for row in (part, *earlier)}
        near = [
            index
            for index, corners in self.corners.items()
            if index not in gone and (corners.min(0) < high).all() and (corners.max(0) > low).all()
        ]
        clutter = self.clutter[((self.clutter > low) & (self.clutter < high)).all(1)]
        for start, end in pairwise(motions) if near or len(clutter) else ():
            body = self.model.body(part).moved(start)
            shift = ((end - start) @ self.model.body(part).pose)[:3, 3]
            if any(collides(body, self.body(index), shift, self.keep, step) for index in near):
                return False
            if sweeps(body, clutter, shift, self.keep, step):
                return False
        return True

    def body(self, index: int) -> Body:
        if index not in self.bodies:
            self.bodies[index] = Body.of(self.scene.whole(index), self.scene.noise).moved(self.assembly_from_world)
        return self.bodies[index]
