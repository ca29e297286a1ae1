"""STL, by trimesh."""

from pathlib import Path

import trimesh

from ..node import Node


def read(path: Path) -> list[Node]:
    meshes = trimesh.load_scene(str(path), file_type="stl", process=False).geometry
    return [Node(path.stem if name == path.name else name, mesh) for name, mesh in meshes.items()]
