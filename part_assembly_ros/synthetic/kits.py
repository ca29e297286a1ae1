"""Products as meshes with known answers, and what a scanner or a depth camera makes of their loose parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from ..geometry.mesh import blocked, distances, mesh_of
from ..geometry.rigid import FLIPS, carrying, inverse, moved, yaw
from ..geometry.triangles import sample_triangles
from ..io.files import read_nodes
from ..registration.model import Model, one_sided
from .furniture.chairs import chair
from .furniture.members import Member
from .furniture.storage import storage
from .furniture.tables import table

MOST_PARTS = 16
RIGHT = 0.02  # metres: a part is in its place if 90% of it is this near
TABLE = ((1.0, -0.7, -1.5), (2.0, 0.7, -1.5))  # metres from the camera: the corners of where parts lie


@dataclass(frozen=True, eq=False)
class Kit:
    """(T, 3, 3) triangles for each part, assembled, with a diagonal of 1 m."""

    parts: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, parts: Sequence[np.ndarray]) -> Kit:
        diagonal = np.linalg.norm(np.ptp(np.concatenate(parts).reshape(-1, 3), axis=0))
        return cls(tuple(one_sided(part / diagonal) for part in parts))

    def write_cad(self, path: Path) -> str:
        scene = trimesh.Scene()
        for row, triangles in enumerate(self.parts):
            scene.add_geometry(trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles)), geom_name=f"part_{row}")
        scene.export(path)
        return str(path)

    def shape(self, count: int, hidden_faces: bool) -> np.ndarray:
        """One cloud of the finished product: as sampled from its CAD, or only what a scanner can see of it."""
        triangles = np.concatenate(self.parts)
        return sample_triangles(triangles, count)[0] if hidden_faces else scan(triangles, count)

    def errors(self, placed: dict[int, np.ndarray], share: float = 0.9) -> dict[int, float]:
        """For each part's motion from its true place: how far a share of it is from the like place that it takes."""
        meshes = [mesh_of(part) for part in self.parts]
        probes = [sample_triangles(part, 300)[0] for part in self.parts]
        gaps = np.ones((len(placed), len(self.parts)))
        for row, (part, motion) in enumerate(placed.items()):
            for slot in range(len(self.parts)):
                there = distances(meshes[slot], moved(motion, probes[part]), 2 * RIGHT)
                back = distances(meshes[part], moved(inverse(motion), probes[slot]), 2 * RIGHT)
                gaps[row, slot] = np.quantile([there, back], share, axis=1).max()
        return dict(zip(placed, gaps[linear_sum_assignment(gaps)]))


def generated_kit(rng: np.random.Generator) -> Kit:
    while len(parts := (chair, table, storage)[rng.integers(3)](rng)) > MOST_PARTS:
        pass
    return Kit.of([np.concatenate([member_triangles(member) for member in part]) for part in parts])


def read_kit(path: Path) -> Kit:
    return Kit.of([node.vertices[node.faces] for node in read_nodes(path)])


def member_triangles(member: Member) -> np.ndarray:
    """As a straight box or cylinder."""
    unit = trimesh.creation.cylinder(0.5, 1, sections=20) if member.roundness > 0.5 else trimesh.creation.box()
    return member.centre + (unit.triangles * member.size) @ member.axes.T


def scan(triangles: np.ndarray, count: int) -> np.ndarray:
    """Points on the outside, from all round."""
    model = Model(triangles, samples=2 * count + 1)
    return moved(model.source_from_model, model.outside.points[:count])


def observe(
    triangles: np.ndarray, rng: np.random.Generator, one_view: bool, noise: float, count: int = 1000
) -> tuple[np.ndarray, np.ndarray]:
    """A loose part's points, and the motion that took it from its place in the product to where it lies.

    For one view it lies flat on a table, before a camera at the origin.
    """
    points = scan(triangles, count)
    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    if one_view:
        axes = np.linalg.eigh(np.cov(points.T))[1][:, ::-1]
        turn = yaw(rng.uniform(0, 2 * np.pi)) @ FLIPS[rng.integers(2)] @ axes.T * np.linalg.det(axes)
    motion = carrying(turn, points.mean(0), rng.uniform(*TABLE))
    points = view(moved(motion, triangles), rng, 8 * count)[:count] if one_view else moved(motion, points)
    return points + rng.normal(0, noise, points.shape), motion


def view(triangles: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """Those of `count` points that a camera at the origin sees, thinned as its pixels are on a slanted face."""
    points, rows = sample_triangles(triangles, count)
    normals = trimesh.triangles.normals(triangles[rows])[0]
    facing = np.abs((normals * points).sum(1)) / np.linalg.norm(points, axis=1)
    return points[(rng.random(count) < facing) & ~blocked(mesh_of(triangles), points * (1 - 1e-6), -points)]
