"""ICP against a CAD part's exact surface, which knows that a camera sees only the first face along each ray."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.jit import kernel
from ..geometry.lean import lean
from ..geometry.mesh import DEEPEST, NORMAL, Mesh, closest, first_hit
from ..geometry.rigid import move_xyz
from .icp import DAMPING, REACH, Registration, add_plane, take_step

LOOK_AHEAD = 3.0  # reaches: a face farther than this in front of a point is an edge that noise has pushed it behind


def align(
    points: np.ndarray, mesh: Mesh, starts: np.ndarray, scales: ArrayLike, camera: np.ndarray | None
) -> Registration:
    """As `register` does, but the residuals are those that the last step started from."""
    motions = np.array(starts, dtype=np.float64, order="C")
    eye = np.empty(0) if camera is None else np.array(camera, dtype=np.float64)
    return Registration(motions, *_align(np.ascontiguousarray(points), mesh, motions, np.array(scales, float), eye))


@lean
def _face_in_front(
    mesh: Mesh, x: float, y: float, z: float, eye: tuple[float, float, float], look: float, stack: np.ndarray
) -> tuple[int, float]:
    """The face that would hide a point from the camera, or -1, and the point's height over that face."""
    u, v, w = x - eye[0], y - eye[1], z - eye[2]
    share = look / np.sqrt(u * u + v * v + w * w)
    u, v, w = u * share, v * share, w * share
    face, along = first_hit(mesh, x - u, y - v, z - w, u, v, w, stack)
    faces = mesh.faces
    return face, (1 - along) * (u * faces[face, NORMAL] + v * faces[face, NORMAL + 1] + w * faces[face, NORMAL + 2])


@kernel
def _align(
    points: np.ndarray, mesh: Mesh, motions: np.ndarray, scales: np.ndarray, camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    residuals, information = np.empty((len(motions), len(points))), np.empty((len(motions), 6, 6))
    system, stack, hints = np.empty((6, 7)), np.empty(DEEPEST, np.int64), np.empty(len(points), np.int64)
    mx, my, mz = points[:, 0].mean(), points[:, 1].mean(), points[:, 2].mean()
    inertia = points[:, 0].var() + points[:, 1].var() + points[:, 2].var() + scales[-1] ** 2
    faces = mesh.faces
    for start in range(len(motions)):
        motion = motions[start]
        hints[:] = -1
        for scale in scales:
            total, reach = 1e-9, REACH * scale
            cx, cy, cz = move_xyz(motion, mx, my, mz)
            eye = move_xyz(motion, camera[0], camera[1], camera[2]) if len(camera) else (0.0, 0.0, 0.0)
            system[:] = 0
            for i in range(len(points)):
                x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
                face, u, v, w = closest(mesh, x, y, z, reach, hints[i], stack)
                hints[i], residual = face, np.sqrt(u * u + v * v + w * w)
                if face < 0:
                    residuals[start, i] = np.inf
                    continue
                on_plane = residual < 1e-6 * scale
                if len(camera):
                    cover, height = _face_in_front(mesh, x, y, z, eye, LOOK_AHEAD * reach, stack)
                    if cover >= 0 and abs(height) > residual:
                        face, residual, on_plane = cover, height, True
                if on_plane:
                    u, v, w = faces[face, NORMAL], faces[face, NORMAL + 1], faces[face, NORMAL + 2]
                else:
                    u, v, w = u / residual, v / residual, w / residual
                weight = 1 / (1 + (residual / scale) ** 2) ** 2
                add_plane(system, x - cx, y - cy, z - cz, u, v, w, residual, weight)
                residuals[start, i], total = abs(residual), total + weight
            for a in range(6):
                for b in range(6):
                    information[start, a, b] = system[min(a, b), max(a, b)]
            take_step(system, motion, cx, cy, cz, DAMPING * total * inertia, DAMPING * total)
    return residuals, information
