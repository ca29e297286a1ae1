"""A whole build in one process, without ROS, and its score."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..assembler import Assembler
from ..errors import InputError
from ..io.files import read_nodes
from ..preparation.clustering import find_parts
from ..session.session import Session
from .building import build
from .cell import CAMERA, SITE, Cell
from .executor import Executor, Step, StepError
from .panda import FINGER_SIZE

SETTINGS: dict[str, Any] = {"reach": 0.7, "finger_size": list(FINGER_SIZE)}


def parts_of(reference: Path) -> dict[str, trimesh.Trimesh]:
    """A CAD assembly's meshes in metres. A file that states no unit is taken to be in metres."""
    nodes = [node for node in read_nodes(reference) if node.faces is not None]
    if len(nodes) < 2:
        raise InputError(f"{reference} is no CAD assembly: the cell needs a mesh for each part")
    return {
        f"{node.name} ({row})": trimesh.Trimesh(node.vertices * (node.metres_per_unit or 1), node.faces)
        for row, node in enumerate(nodes, 1)
    }


class DirectGuide:
    """A Guide that hands the camera's frames to a Session."""

    def __init__(self, reference: Path, depth: Callable[[], np.ndarray]) -> None:
        self.session, self.depth = Session(Assembler(reference=reference, **SETTINGS)), depth

    def next_step(self) -> Step | None:
        eye = CAMERA.pose[:3, 3]
        try:
            view = (*find_parts((eye + self.depth()[..., None] * CAMERA.rays).reshape(-1, 3), eye), eye)
            plan = self.session.see(*view, site=SITE)
            if plan and any("call assemble" in part.reason for part in plan.parts.values()):
                plan = self.session.replan(*view, site=SITE)
        except InputError as error:
            raise StepError("perception", str(error)) from None
        assert plan is not None
        if all(part.done for part in plan.parts.values()):
            return None
        if (part := plan.next_part) is None or part.state != "pending":
            raise StepError("perception", "; ".join(plan.doubts) or "the next part is hidden")
        grasps = [(part.observed @ grasp.pose, grasp.opening) for grasp in part.grasps if grasp.works_now]
        step = Step(part.label, part.observed, part.box.moved(part.observed).centre, grasps, part.path, part.joint)
        if part.lay_down and (carry := part.lay_down.grasp):
            return step.laid_down(part.lay_down.resting_pose, [(part.observed @ carry.pose, carry.opening)])
        return step

    def step_done(self) -> None:
        self.session.step_done()


def trial(
    reference: Path, seed: int, say: Callable[[str], None] = lambda _: None
) -> tuple[np.ndarray, StepError | None]:
    """Each part's error at the end, in tolerances, and what stopped the build if anything did."""
    cell = Cell(parts_of(reference), seed)
    stopped = build(Executor(cell), DirectGuide(reference, cell.depth), say)
    return cell.errors(), stopped
