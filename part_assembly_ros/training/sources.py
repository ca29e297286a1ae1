"""Find the objects in what the user names, and read each one's parts: own files, Breaking Bad or PartNet."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import load_npz

from ..categories import category_named
from ..errors import InputError
from ..geometry.triangles import areas, sample_triangles
from ..io.arrays import read_arrays

POINTS_A_PART = 3000
# The files by which the folders of PartNet, and of Breaking Bad before and after decompression, are known.
PARTNET, FRACTURE, PIECE = "result.json", "compressed_fracture.npy", "piece_0.obj"
MERGED = "result_after_merging.json"  # PartNet's hierarchy as its benchmarks use it; result.json is the raw annotation
WELD_DIGITS = 10  # as Breaking Bad's own decompression joins vertices
Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # from PartNet's y up


def objects_in(paths: Sequence[Path]) -> list[Path]:
    """Each is a file, or a folder of parts. Folders that hold further objects are searched all the way down."""
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
    return [found for path in paths for found in _objects_under(path, top=True)]


def _objects_under(path: Path, top: bool) -> Iterator[Path]:
    if not path.is_dir() or is_data_set(path):
        yield path
        return
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    folders = [entry for entry in entries if entry.is_dir()]
    if entries and not folders and not top:
        yield path
    else:
        for entry in folders if not top or (path / "compressed_mesh.obj").exists() else entries:
            yield from _objects_under(entry, top=False)


def read_point_arrays(path: Path) -> dict[str, np.ndarray]:
    arrays = read_arrays(path)
    if "points" not in arrays and not {"part_count", "centre", "axes", "extents"} <= set(arrays):
        raise InputError(f"{path} has neither points, nor part_count, centre, axes and extents")
    return arrays


def category_of(path: Path) -> str:
    """PartNet states it. Elsewhere it is the first word of the name, if that names one."""
    if (path / "meta.json").is_file():
        return category_named(_json(path / "meta.json").get("model_cat", "").removesuffix("Furniture"))
    return category_named(re.split("[^a-z]", path.name.lower())[0])


def is_data_set(path: Path) -> bool:
    """Whether this is one of a public set's objects, some of which are rightly in one piece."""
    return any((path / name).exists() for name in (PARTNET, MERGED, FRACTURE, PIECE))


def read_clouds(path: Path) -> list[np.ndarray]:
    """The points of each of an object's parts."""
    try:
        if tree := next((path / name for name in (MERGED, PARTNET) if (path / name).is_file()), None):
            leaves = _leaves(_json(tree))
            meshes = [[_triangles(path / "objs" / f"{name}.obj") @ Z_UP.T for name in names] for names in leaves]
            return _sampled([np.concatenate(mesh) for mesh in meshes if mesh])
        if (path / FRACTURE).is_file():
            vertices, faces = _mesh(path.parent / "compressed_mesh.obj")
            pieces = (load_npz(path.parent / "compressed_data.npz") @ np.load(path / FRACTURE))[faces[:, 0]]
            return _sampled([_outside(vertices[faces[pieces == piece]]) for piece in np.unique(pieces)])
        if (path / PIECE).is_file():
            return _sampled([_outside(_triangles(file)) for file in sorted(path.glob("piece_*.obj"))])
    except (OSError, ValueError, KeyError, IndexError) as error:
        raise InputError(f"cannot read the object in {path}: {error}") from None
    from ..io.parts import read_parts

    return [part.points for part in read_parts([path], unit="m")]  # any will do: training scales each object


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _leaves(nodes: list[dict[str, Any]]) -> list[list[str]]:
    """The names of the meshes of each of the finest parts in PartNet's tree."""
    return [leaf for node in nodes for leaf in (_leaves(node["children"]) if node.get("children") else [node["objs"]])]


def _mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import trimesh

    mesh = trimesh.load_mesh(path, process=False, maintain_order=True)
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)


def _triangles(path: Path) -> np.ndarray:
    vertices, faces = _mesh(path)
    return vertices[faces]


def _outside(triangles: np.ndarray) -> np.ndarray:
    """A piece of Breaking Bad is a union of cells. Each wall between two of them is there twice, and is left out."""
    corners = np.unique(triangles.reshape(-1, 3).round(WELD_DIGITS), axis=0, return_inverse=True)[1].reshape(-1, 3)
    _, firsts, counts = np.unique(np.sort(corners), axis=0, return_index=True, return_counts=True)
    return triangles[firsts[counts % 2 == 1]]


def _sampled(meshes: list[np.ndarray]) -> list[np.ndarray]:
    """Nearly at one density, as the parts may be thrown together into a whole shape."""
    sizes = np.array([areas(mesh).sum() for mesh in meshes])
    counts = np.maximum(2 * POINTS_A_PART * sizes / sizes.max(), 600).astype(int)
    return [sample_triangles(mesh, count)[0] for mesh, count, size in zip(meshes, counts, sizes) if size > 0]
