"""How far simulated parts are from where the CAD has them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import trimesh
from scipy.optimize import linear_sum_assignment

from ..geometry.box import smallest_box
from ..geometry.mesh_solid import MeshSolid
from ..geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved

TOLERANCE, TOLERANCE_SHARE = 0.0015, 0.01  # metres, or of a part's diagonal: the default of the setting `tolerance`
ALIKE = 0.0001  # metres between two surfaces that are the same
PROBES = 500


class Gauge:
    """The largest part is the datum. Like parts may have swapped, and symmetric ones turned, the datum too."""

    def __init__(self, meshes: Sequence[trimesh.Trimesh]) -> None:
        self.solids = [MeshSolid(np.array(mesh.vertices), np.array(mesh.faces)) for mesh in meshes]
        self.tolerances = np.array([max(TOLERANCE, TOLERANCE_SHARE * mesh.scale) for mesh in meshes])
        areas = np.array([mesh.area for mesh in meshes])
        self.alike, self.datum = np.isclose(areas[:, None], areas, 0.01, 0), int(areas.argmax())
        box = smallest_box(self.solids[self.datum].vertices).pose
        turns = box @ motion_of(CUBE_ROTATIONS) @ inverse(box)
        self.symmetries = [turn for turn in turns if self.gap(self.datum, turn, self.datum) < ALIKE]

    def gap(self, part: int, motion: np.ndarray, slot: int) -> float:
        """How far any point of either surface is from the other."""
        one, two = self.solids[part], self.solids[slot]
        there, back = moved(motion, one.probes[:PROBES]), moved(inverse(motion), two.probes[:PROBES])
        return float(max(two.distances(there).max(), one.distances(back).max()))

    def errors(self, poses: np.ndarray) -> np.ndarray:
        """For each part's (4, 4) world from assembly: its distance from a slot of its own, in tolerances."""
        options = []
        for motions in (turn @ inverse(poses[self.datum]) @ poses for turn in self.symmetries):
            gaps = np.full(self.alike.shape, np.inf)
            for part, slot in np.argwhere(self.alike).tolist():
                gaps[part, slot] = self.gap(part, motions[part], slot) / self.tolerances[part]
            options.append(gaps[linear_sum_assignment(np.where(self.alike, np.minimum(gaps, 2), np.inf))])
        return min(options, key=lambda errors: (np.count_nonzero(errors > 1), errors.max()))
