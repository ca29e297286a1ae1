"""Any mesh, scene or cloud file, read as it stands: in its own frame and unit."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ..clouds import FARTHEST
from ..errors import InputError
from ..geometry.rigid import moved
from .clouds import Cloud, cloud_of_columns, read_npy, read_pcd, read_text
from .paths import natural_order

LARGEST_FILE = 512 * 2**20  # bytes; parsing takes several times a file's size in memory
METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
CLOUD_READERS = {".pcd": read_pcd, ".npy": read_npy, ".xyz": read_text, ".csv": read_text}
STEP = (".step", ".stp")
SUFFIXES = (".ply", ".obj", ".stl", ".glb", ".gltf", ".3mf", *STEP, *CLOUD_READERS)
STEP_CHORD = 0.1  # millimetres by which a facet may stray from a STEP file's curved surface
MADE_UP_NAME = re.compile(r"(?i:geometry|gltf|mesh|node|object)?[\d._]*|(Cube|Cylinder|Plane|Sphere)[\d.]*")

Geometry = trimesh.Trimesh | trimesh.PointCloud


@dataclass(frozen=True, eq=False)
class Node:
    """One mesh or cloud of a file. Instances of one part share their `geometry`."""

    name: str
    geometry: Geometry
    file_from_node: np.ndarray  # (4, 4); it may also scale or mirror
    metres_per_unit: float | None = None  # where the file states its unit
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)  # further values of a cloud's points or mesh's faces

    @property
    def vertices(self) -> np.ndarray:
        """In the file's frame."""
        return moved(self.file_from_node, np.asarray(self.geometry.vertices))

    @property
    def faces(self) -> np.ndarray | None:
        return np.asarray(self.geometry.faces) if isinstance(self.geometry, trimesh.Trimesh) else None


def files_in(path: Path) -> list[Path]:
    """The file itself, or the readable kinds of file in a folder, by name."""
    if not path.is_dir():
        return [path]
    try:
        files = [file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if not files:
        raise InputError(f"{path}: the folder holds no file that ends in {', '.join(SUFFIXES)}")
    return sorted(files, key=lambda file: natural_order(file.name))


def read_nodes(path: Path) -> list[Node]:
    """At least one node, each with valid points only, by name."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: unknown kind of file; the name must end in {', '.join(SUFFIXES)}")
    if suffix in STEP and not find_spec("cascadio"):
        raise InputError(f"{path}: reading STEP needs an extra: pip install 'part_assembly_ros[step]'")
    try:
        check_size(path)
        nodes = [cloud_node(path.stem, CLOUD_READERS[suffix](path))] if suffix in CLOUD_READERS else scene_nodes(path)
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None
    except ImportError as error:  # Open3D's wheel, for one, links libGL and libusb
        raise InputError(f"{path}: a library that reads {suffix} files is missing: {error}") from None
    except Exception as error:  # the parsers raise every kind of error on a damaged file
        raise InputError(f"{path}: cannot be read: it is no valid {suffix} file ({error!r})") from None
    if not (nodes := [node for node in nodes if len(node.geometry.vertices)]):
        raise InputError(f"{path}: it holds no surface and no valid point")
    return sorted(nodes, key=lambda node: natural_order(node.name))


def check_size(path: Path) -> None:
    if not path.is_file():
        raise ValueError("it is not a regular file")
    if not (size := path.stat().st_size):
        raise ValueError("the file is empty")
    if path.suffix.lower() == ".3mf":
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > LARGEST_FILE:
        raise ValueError(f"it holds {size / 2**20:,.0f} MiB; the limit is {LARGEST_FILE // 2**20} MiB")


def scene_nodes(path: Path) -> list[Node]:
    suffix = path.suffix.lower()
    options: dict[str, Any] = {"merge_primitives": True}  # a part of two materials is still one part
    if suffix == ".obj":
        options = {"split_objects": True, "split_groups": True, "group_material": False}
    elif suffix in STEP:
        options = {"tol_linear": STEP_CHORD}
    scene = trimesh.load_scene(str(path), file_type=suffix[1:], process=False, **options)
    nodes = []
    for key in scene.graph.nodes_geometry:
        file_from_node, geometry_name = scene.graph[key]
        geometry = scene.geometry[geometry_name]
        name = part_name(str(geometry_name), str(key), path)
        unit = trimesh.units.unit_conversion(geometry.units, "meters") if geometry.units else None
        if isinstance(geometry, trimesh.PointCloud):
            columns = ply_columns(geometry, "vertex")
            colours = geometry.colors[:, :3] if np.ndim(geometry.colors) == 2 and len(geometry.colors) else None
            cloud = cloud_of_columns(columns) if columns else Cloud(geometry.vertices, colours, {})
            node = cloud_node(name, cloud)
            nodes.append(Node(name, node.geometry, np.array(file_from_node), unit, node.fields))
        elif isinstance(geometry, trimesh.Trimesh) and len(geometry.faces):
            if not (np.abs(geometry.triangles) < FARTHEST).all() or not np.isfinite(file_from_node).all():
                raise ValueError(f"the mesh {name!r} has a coordinate that is not a finite number")
            if geometry.area > 0:
                nodes.append(Node(name, geometry, np.array(file_from_node), unit, face_fields(geometry)))
    return nodes


def part_name(of_mesh: str, of_node: str, path: Path) -> str:
    """The mesh's name, which instances share, unless an exporter made that up and the node has a real one."""
    if of_mesh == path.name:
        return path.stem
    return of_node if MADE_UP_NAME.fullmatch(of_mesh) and not MADE_UP_NAME.fullmatch(of_node) else of_mesh


def cloud_node(name: str, cloud: Cloud) -> Node:
    valid = (np.abs(cloud.points) < FARTHEST).all(1)
    colours = None if cloud.colours is None or not valid.any() else cloud.colours[valid]
    fields = {key: values[valid].ravel() for key, values in cloud.fields.items() if values.size == len(valid)}
    return Node(name, trimesh.PointCloud(cloud.points[valid].astype(float), colours), np.eye(4), None, fields)


def ply_columns(geometry: Geometry, element: str) -> dict[str, np.ndarray]:
    """A PLY element's scalar properties, which trimesh keeps aside; none for other formats."""
    raw = geometry.metadata.get("_ply_raw", {}).get(element)
    if raw is None:
        return {}
    scalars = [name for name, kind in raw["properties"].items() if "," not in kind]
    columns = {name.lower(): np.ravel(raw["data"][name]).astype(raw["properties"][name]) for name in scalars}
    if any(len(values) != raw["length"] for values in columns.values()):
        raise ValueError(f"it is cut short: its header promises {raw['length']} of {element!r}")
    return columns


def face_fields(mesh: trimesh.Trimesh) -> dict[str, np.ndarray]:
    """A face takes a vertex property from its first corner."""
    vertices, faces = ply_columns(mesh, "vertex"), ply_columns(mesh, "face")
    by_corner = {
        name: values[mesh.faces[:, 0]] for name, values in vertices.items() if len(values) == len(mesh.vertices)
    }
    return by_corner | {name: values for name, values in faces.items() if len(values) == len(mesh.faces)}
