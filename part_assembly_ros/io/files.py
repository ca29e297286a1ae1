"""Any mesh, scene or cloud file, read as it stands: in its own frame and unit."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

import numpy as np
import trimesh

from ..clouds import FARTHEST, MOST_POINTS
from ..errors import InputError
from .node import Node, check_file
from .paths import natural_order

METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
# The module of formats/ that reads each kind of file. It is imported when needed, with the library behind it.
READERS = {
    ".ply": "ply",
    ".obj": "obj",
    ".stl": "stl",
    ".glb": "gltf",
    ".gltf": "gltf",
    ".3mf": "threemf",
    ".step": "step",
    ".stp": "step",
    ".pcd": "pcd",
    ".npy": "tables",
    ".xyz": "tables",
    ".csv": "tables",
}
SUFFIXES = tuple(READERS)
REMEDIES = {
    "OCP": "reading STEP needs an extra: pip install 'part_assembly_ros[step]'",
    "lib3mf": "reading 3MF needs lib3mf, which has a build for x86-64 only; convert the file to GLB",
}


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
    try:
        check_file(path)
        with np.errstate(all="ignore"):  # what is not finite is dropped or refused
            nodes = usable(import_module(f".formats.{READERS[suffix]}", __package__).read(path))
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: cannot be read: {' '.join(str(error).split())}") from None
    except ImportError as error:
        remedy = REMEDIES.get(str(error.name), f"a library that reads {suffix} files is missing: {error}")
        raise InputError(f"{path}: {remedy}") from None
    except Exception as error:  # the parsers raise every kind of error on a damaged file
        raise InputError(f"{path}: cannot be read: it is no valid {suffix} file ({error!r})") from error
    if not nodes:
        raise InputError(f"{path}: it holds no surface and no valid point")
    return sorted(nodes, key=lambda node: natural_order(node.name))


def usable(nodes: list[Node]) -> list[Node]:
    """Without those that are empty."""
    if (count := sum(len(node.geometry.vertices) for node in nodes)) > 2 * MOST_POINTS:
        raise ValueError(f"with every instance it has {count:,} vertices; the limit is {2 * MOST_POINTS:,}")
    kept = []
    for node in nodes:
        valid, faces = (np.abs(node.vertices) < FARTHEST).all(1), node.faces
        if not (used := valid if faces is None else valid[faces]).all():
            raise ValueError(f"{node.name!r} has a coordinate that is not a finite number")
        if used.size and (not isinstance(node.geometry, trimesh.Trimesh) or node.geometry.area > 0):
            kept.append(node)
    return kept
