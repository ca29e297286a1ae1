"""What every reader gives: the meshes and clouds of a file, in its own frame and unit."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import trimesh

from ..clouds import FARTHEST
from ..geometry.rigid import moved

LARGEST_FILE = 512 * 2**20  # bytes; parsing takes several times a file's size in memory
MOST_PLACEMENTS = 50_000  # in a file's tree; nested instances multiply, and a damaged tree may hold a loop
AXES = ("x", "y", "z")
CHANNELS = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
MADE_UP_NAME = re.compile(r"(?i:geometry|gltf|mesh|node|object|body|solid)?[\d._]*|(Cube|Cylinder|Plane|Sphere)[\d.]*")

Geometry = trimesh.Trimesh | trimesh.PointCloud


@dataclass(frozen=True, eq=False)
class Node:
    """One mesh or cloud of a file. Instances of one part share their `geometry`."""

    name: str
    geometry: Geometry
    file_from_node: np.ndarray = field(default_factory=lambda: np.eye(4))  # it may also scale or mirror
    metres_per_unit: float | None = None  # where the file states its unit
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)  # further values of a cloud's points or mesh's faces
    viewpoint: np.ndarray | None = None  # (3,) where the file says that the camera was

    @property
    def vertices(self) -> np.ndarray:
        """In the file's frame."""
        return moved(self.file_from_node, np.asarray(self.geometry.vertices))

    @property
    def faces(self) -> np.ndarray | None:
        """Wound so that they face outwards in the file's frame, even under a mirror."""
        if not isinstance(self.geometry, trimesh.Trimesh):
            return None
        faces = np.asarray(self.geometry.faces)
        return faces[:, ::-1].copy() if np.linalg.det(self.file_from_node) < 0 else faces


def cloud_node(name: str, columns: Mapping[str, np.ndarray], viewpoint: np.ndarray | None = None) -> Node:
    """The valid points of a table with named columns. A viewpoint at the origin says nothing."""
    fields = {key.lower(): values for key, values in columns.items()}
    if not set(AXES) <= set(fields):
        raise ValueError(f"its columns are {', '.join(columns)}; three of them must be x, y and z")
    points = np.column_stack([fields.pop(axis) for axis in AXES]).astype(float)
    valid = (np.abs(points) < FARTHEST).all(1)
    fields = {key: values[valid].ravel() for key, values in fields.items() if values.size == len(valid)}
    cloud = trimesh.PointCloud(points[valid], colours_in(fields) if valid.any() else None)
    is_known = viewpoint is not None and viewpoint.any() and (np.abs(viewpoint) < FARTHEST).all()
    return Node(name, cloud, fields=fields, viewpoint=viewpoint if is_known else None)


def colours_in(columns: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """(N, 3) bytes."""
    for names in CHANNELS:
        if set(names) <= set(columns):
            return as_bytes(np.column_stack([columns[name] for name in names]))
    return None


def as_bytes(colours: np.ndarray) -> np.ndarray:
    colours = np.nan_to_num(colours)
    are_fractions = colours.dtype.kind == "f" and colours.max(initial=0) <= 1
    return (colours * 255 if are_fractions else colours).clip(0, 255).round().astype(np.uint8)


def joined(meshes: Sequence[trimesh.Trimesh]) -> trimesh.Trimesh:
    """Without their colours."""
    vertices, faces = trimesh.util.append_faces([mesh.vertices for mesh in meshes], [mesh.faces for mesh in meshes])
    return trimesh.Trimesh(vertices, faces, process=False)


def authors_name(*names: str) -> str:
    """The first that no exporter made up, such as Cube.003; failing that, the first that is not empty."""
    return next((name for name in names if not MADE_UP_NAME.fullmatch(name)), next(filter(None, names), ""))


def walk[Item](roots: Iterable[Item], children: Callable[[Item], Iterable[Item]]) -> Iterator[Item]:
    """Every item of a file's tree, depth first."""
    waiting = list(roots)[::-1]
    count = len(waiting)
    while waiting:
        yield (item := waiting.pop())
        below = list(children(item))
        if (count := count + len(below)) > MOST_PLACEMENTS:
            raise ValueError(f"its tree places more than {MOST_PLACEMENTS:,} things, or holds a loop")
        waiting += below[::-1]


def check_file(path: Path) -> None:
    if not path.is_file():
        raise ValueError(f"{path.name} is missing, or is not a regular file")
    if not (size := path.stat().st_size):
        raise ValueError(f"{path.name} is empty")
    check_size(size)


def check_size(size: int) -> None:
    """Of a file, or of what it unpacks to."""
    if size > LARGEST_FILE:
        raise ValueError(f"it holds {size / 2**20:,.0f} MiB; the limit is {LARGEST_FILE // 2**20} MiB")
