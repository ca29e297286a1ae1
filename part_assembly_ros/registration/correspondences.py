"""The kinds of surface that ICP registers to, and how each finds a point's correspondence."""

from typing import NamedTuple

import numpy as np
from numba.extending import overload

from ..geometry.jit import OPTIONS, inlined
from ..geometry.lean import lean
from ..geometry.mesh import DEEPEST, NORMAL, Mesh, closest, first_hit
from ..geometry.neighbours import Tree, search
from ..geometry.rigid import move_xyz
from ..geometry.surface import Surface

RIM = 1.5  # spacings from the nearest point of a sampled surface, beyond which a place is past its rim
LOOK_AHEAD = 3.0  # reaches: a face farther than this in front of a point is an edge that noise has pushed it behind
TAKEN_WEIGHT = 0.3  # of the pull of a point that another part explains

type Vector = tuple[float, float, float]
type Correspondence = tuple[float, Vector, float]  # a weight, which is 0 if there is none; a normal; a residual


class CloudTarget(NamedTuple):
    """Points with normals, searched through a k-d tree."""

    tree: Tree
    points: np.ndarray
    normals: np.ndarray
    spacing: float
    squared: np.ndarray  # scratch
    rows: np.ndarray

    @classmethod
    def of(cls, surface: Surface) -> "CloudTarget":
        return cls(surface.tree, surface.points, surface.normals, surface.spacing, np.empty(1), np.empty(1, np.int32))


class GridTarget(NamedTuple):
    """Points with normals, whose nearest is looked up in a grid. Lengths are in cells."""

    rows: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    taken: np.ndarray


class MeshTarget(NamedTuple):
    """Exact triangles, of which a camera sees only the first along each ray."""

    mesh: Mesh
    camera: np.ndarray  # (3,) in the source's frame, or empty for a scan from all sides
    hints: np.ndarray  # each source point's last face
    stack: np.ndarray  # scratch

    @classmethod
    def of(cls, mesh: Mesh, camera: np.ndarray | None, points: int) -> "MeshTarget":
        eye = np.empty(0) if camera is None else np.array(camera, dtype=np.float64)
        return cls(mesh, eye, np.full(points, -1), np.empty(DEEPEST, np.int64))


type Target = CloudTarget | GridTarget | MeshTarget


@inlined
def look_up(grid: np.ndarray, x: float, y: float, z: float) -> int:
    """The grid's border cells are out of every point's reach, and so stand for all that lies beyond."""
    nx, ny, nz = grid.shape
    return grid[
        np.uint32(min(max(x, 0.0), nx - 1)), np.uint32(min(max(y, 0.0), ny - 1)), np.uint32(min(max(z, 0.0), nz - 1))
    ]


@lean
def _to_sample(points: np.ndarray, normals: np.ndarray, j: int, point: Vector, rim: float) -> tuple[Vector, float]:
    """To the plane through sample j or, past the surface's rim where no plane pulls it back, to the sample itself."""
    dx, dy, dz = point[0] - points[j, 0], point[1] - points[j, 1], point[2] - points[j, 2]
    distance = np.sqrt(dx * dx + dy * dy + dz * dz)
    residual = dx * normals[j, 0] + dy * normals[j, 1] + dz * normals[j, 2]
    if distance - rim > abs(residual):
        return (dx / distance, dy / distance, dz / distance), distance - rim
    return (normals[j, 0], normals[j, 1], normals[j, 2]), residual


@lean
def _face_in_front(mesh: Mesh, point: Vector, eye: Vector, look: float, stack: np.ndarray) -> tuple[int, float]:
    """The face that would hide a point from the camera, or -1, and the point's height over that face."""
    x, y, z = point
    u, v, w = x - eye[0], y - eye[1], z - eye[2]
    share = look / np.sqrt(u * u + v * v + w * w)
    u, v, w = u * share, v * share, w * share
    face, along = first_hit(mesh, x - u, y - v, z - w, u, v, w, stack)
    faces = mesh.faces
    return face, (1 - along) * (u * faces[face, NORMAL] + v * faces[face, NORMAL + 1] + w * faces[face, NORMAL + 2])


def _in_cloud(target, i, point, motion, reach):  # type: ignore[no-untyped-def]
    search(target.tree, point[0], point[1], point[2], reach + 2 * target.spacing, target.squared, target.rows)
    if target.rows[0] < 0:
        return 0.0, point, 0.0
    normal, residual = _to_sample(target.points, target.normals, target.rows[0] + 0, point, RIM * target.spacing)
    return 1.0, normal, residual


def _in_grid(target, i, point, motion, reach):  # type: ignore[no-untyped-def]
    j = look_up(target.rows, point[0], point[1], point[2]) + 0
    if j < 0:
        return 0.0, point, 0.0
    normal, residual = _to_sample(target.points, target.normals, j, point, RIM)
    return TAKEN_WEIGHT if target.taken[j] else 1.0, normal, residual


def _on_mesh(target, i, point, motion, reach):  # type: ignore[no-untyped-def]
    mesh, camera = target.mesh, target.camera
    face, u, v, w = closest(mesh, point[0], point[1], point[2], reach, target.hints[i], target.stack)
    target.hints[i], residual = face, np.sqrt(u * u + v * v + w * w)
    if face < 0:
        return 0.0, point, 0.0
    on_plane = residual < 1e-6 * reach
    if len(camera):
        eye = move_xyz(motion, camera[0], camera[1], camera[2])
        cover, height = _face_in_front(mesh, point, eye, LOOK_AHEAD * reach, target.stack)
        if cover >= 0 and abs(height) > residual:
            face, residual, on_plane = cover, height, True
    if on_plane:
        return 1.0, (mesh.faces[face, NORMAL], mesh.faces[face, NORMAL + 1], mesh.faces[face, NORMAL + 2]), residual
    return 1.0, (u / residual, v / residual, w / residual), residual


def correspond(target: Target, i: int, point: Vector, motion: np.ndarray, reach: float) -> Correspondence:
    """For kernels: what pulls on source point i, which `motion` has moved to `point`."""
    raise TypeError("correspond can be called only from a kernel")


@overload(correspond, jit_options={**OPTIONS, "_nrt": False})  # type: ignore[typeddict-item]
def _by_target(target, i, point, motion, reach):  # type: ignore[no-untyped-def]
    return {CloudTarget: _in_cloud, GridTarget: _in_grid, MeshTarget: _on_mesh}[target.instance_class]
