"""Loose parts from the user's files, and the same parts written back assembled."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import trimesh

from ..clouds import MOST_PARTS
from ..errors import InputError
from ..geometry.triangles import areas, sample_triangles
from .files import METRES_PER, Geometry, Node, files_in, read_nodes
from .paths import PathLike, resolve

POINTS_AN_OBJECT = 40_000  # enough to show the relief of a break
FEWEST_POINTS_A_PART = 1_000
MESH_OUTPUTS = (".glb", ".ply", ".obj", ".stl", ".3mf")
CLOUD_OUTPUTS = (".glb", ".ply")


@dataclass(frozen=True, eq=False)
class PartFile:
    """One part as it was read from disk."""

    label: int
    name: str
    path: Path
    nodes: tuple[Node, ...]  # the user's own meshes or clouds, in the file's frame and unit
    metres_per_unit: float
    points: np.ndarray  # (N, 3) metres


def read_parts(
    paths: PathLike | Sequence[PathLike],
    *,
    label_field: str = "label",
    ignore_labels: Collection[int] = (0,),
    unit: str | None = None,
) -> list[PartFile]:
    """Several files, or a folder, are a part each. One file is split by its labels, or else by its nodes."""
    if unit is not None and unit not in METRES_PER:
        raise InputError(f"unit must be one of {', '.join(METRES_PER)}, not {unit!r}")
    locations = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    files = [file for location in locations for file in files_in(resolve(location))]
    if not 0 < len(files) <= MOST_PARTS:
        raise InputError(f"there are {len(files)} files; give between 1 and {MOST_PARTS}")
    if len(files) > 1:
        found = [(label, file.stem, file, read_nodes(file)) for label, file in enumerate(files, 1)]
    else:
        nodes = split_file(files[0], label_field, ignore_labels)
        found = [(label, node.name, files[0], [node]) for label, node in nodes.items()]
    parts = []
    for label, name, file, members in found:
        metres = METRES_PER[unit] if unit else members[0].metres_per_unit or 1.0
        parts.append(PartFile(label, name, file, tuple(members), metres, np.empty((0, 3))))
    return with_points(parts)


def split_file(path: Path, label_field: str = "label", ignore_labels: Collection[int] = (0,)) -> dict[int, Node]:
    """A file's parts by label: those that its label field marks if it has one, else its nodes, counted from 1."""
    nodes = read_nodes(path)
    values = nodes[0].fields.get(label_field.lower())
    if values is None and label_field != "label":
        raise InputError(f"{path}: no field {label_field!r}; it has {', '.join(nodes[0].fields) or 'only x, y and z'}")
    labels = list(range(1, len(nodes) + 1)) if values is None else part_labels(values, ignore_labels, path)
    if len(labels) > MOST_PARTS:
        raise InputError(f"{path}: it holds {len(labels)} parts; the limit is {MOST_PARTS}")
    if values is None:
        return dict(zip(labels, nodes))
    return {label: subset(nodes[0], values == label, f"{path.stem}_{label}") for label in labels}


def part_labels(values: np.ndarray, ignore_labels: Collection[int], path: Path) -> list[int]:
    distinct = np.unique(values[np.isfinite(values)])
    if len(broken := distinct[distinct % 1 != 0]):
        raise InputError(f"{path}: labels must be whole numbers, and one is {broken[0]}")
    largest = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else np.finfo(values.dtype).max
    labels = [int(label) for label in distinct if 0 <= label < largest and int(label) not in ignore_labels]
    if not labels:
        raise InputError(f"{path}: every point is background; its labels are {', '.join(f'{v:g}' for v in distinct)}")
    return labels


def subset(node: Node, chosen: np.ndarray, name: str) -> Node:
    whole = node.geometry
    piece: Geometry
    if isinstance(whole, trimesh.Trimesh):
        piece = whole.copy()
        piece.update_faces(chosen)
        piece.remove_unreferenced_vertices()
    else:
        piece = trimesh.PointCloud(whole.vertices[chosen], whole.colors[chosen] if len(whole.colors) else None)
    return replace(node, name=name, geometry=piece, fields={})


def with_points(parts: list[PartFile]) -> list[PartFile]:
    """Clouds keep their points. Meshes are sampled, all at one density but for the smallest."""
    meshes = [
        np.concatenate([np.empty((0, 3, 3)), *(n.vertices[n.faces] for n in part.nodes if n.faces is not None)])
        * part.metres_per_unit
        for part in parts
    ]
    sizes = [areas(mesh).sum() for mesh in meshes]
    sampled = []
    for part, mesh, size in zip(parts, meshes, sizes):
        clouds = [node.vertices * part.metres_per_unit for node in part.nodes if node.faces is None]
        if size > 0:
            count = max(FEWEST_POINTS_A_PART, round(POINTS_AN_OBJECT * size / sum(sizes)))
            clouds.append(sample_triangles(mesh, count)[0])
        if not clouds:
            raise InputError(f"{part.path}: the part {part.name!r} has no area")
        sampled.append(replace(part, points=np.vstack(clouds)))
    return sampled


def check_output(path: PathLike, parts: Sequence[PartFile]) -> Path:
    """Refuse, before any work is done, a file that `write_assembled` could not or must not write."""
    path = Path(path)
    clouds = [node.faces is None for part in parts for node in part.nodes]
    kinds = CLOUD_OUTPUTS if all(clouds) else (".glb",) if any(clouds) else MESH_OUTPUTS
    if path.suffix.lower() not in kinds:
        raise InputError(f"{path}: these parts can be written as {', '.join(kinds)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.exists() and any(part.path.exists() and path.samefile(part.path) for part in parts):
        raise InputError(f"{path}: it is an input; choose another name for the output")
    return path


def write_assembled(path: PathLike, parts: Sequence[PartFile], motions_by_label: Mapping[int, np.ndarray]) -> None:
    """Write the user's own geometry, moved, in the first part's unit. A part with no motion stays where it is."""
    path = check_output(path, parts)
    kind = path.suffix.lower()[1:]
    metres = METRES_PER["mm"] if kind == "3mf" else parts[0].metres_per_unit  # the 3MF writer always states mm
    scene = trimesh.Scene()
    for part in parts:
        motion = motions_by_label.get(part.label, np.eye(4))
        output_from_file = scaling(1 / metres) @ motion @ scaling(part.metres_per_unit)
        for node in part.nodes:
            geometry = node.geometry.copy().apply_transform(output_from_file @ node.file_from_node)
            geometry.metadata = {"units": f"{metres} * meters"} if metres != 1 else {}
            name = trimesh.util.unique_name(part.name, scene.geometry)
            scene.add_geometry(geometry, node_name=name, geom_name=name)
    output = one_cloud(scene) if kind == "ply" and parts[0].nodes[0].faces is None else scene
    try:
        output.export(str(path), file_type=kind)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def scaling(factor: float) -> np.ndarray:
    return np.diag([factor, factor, factor, 1.0])


def one_cloud(scene: trimesh.Scene) -> trimesh.PointCloud:
    clouds = list(scene.geometry.values())
    coloured = all(len(cloud.colors) for cloud in clouds)
    colours = np.vstack([cloud.colors for cloud in clouds]) if coloured else None
    return trimesh.PointCloud(np.vstack([cloud.vertices for cloud in clouds]), colours)
