"""Loose parts from the user's files, and the same parts written back assembled."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import trimesh

from ..clouds import MOST_PARTS
from ..errors import InputError
from ..geometry.triangles import areas, sample_triangles
from .export import CLOUD_OUTPUTS, MESH_OUTPUTS, write_geometries
from .files import METRES_PER, files_in, read_nodes
from .node import Geometry, Node
from .paths import PathLike, resolve

POINTS_AN_OBJECT = 40_000  # enough to show the relief of a break
FEWEST_POINTS_A_PART = 1_000
LONGEST_PART = 3.0  # metres that a robot cell holds; a file without a unit whose part is longer is not in metres
LONGEST_STATED = 10.0  # where the file says so; many a GLB file claims metres, as it must, and holds millimetres
LABEL_PREFIXES = ("", "scalar_")  # CloudCompare puts the latter before each field's name


@dataclass(frozen=True, eq=False)
class PartFile:
    """One part as it was read from disk."""

    label: int
    name: str
    path: Path
    nodes: tuple[Node, ...]  # the user's own meshes or clouds, in the file's frame and unit
    metres_per_unit: float
    points: np.ndarray  # (N, 3) metres


@dataclass(frozen=True, eq=False)
class Capture:
    """All that files tell of a scene, in metres."""

    parts: list[PartFile]
    background: np.ndarray  # (N, 3) the points of a labelled cloud that belong to no part
    viewpoint: np.ndarray  # (3,) where the files say that the camera was, else the origin

    @property
    def clouds(self) -> dict[int, np.ndarray]:
        return {part.label: part.points for part in self.parts}


def read_parts(
    paths: PathLike | Sequence[PathLike],
    *,
    label_field: str = "label",
    ignore_labels: Collection[int] = (0,),
    unit: str | None = None,
) -> list[PartFile]:
    """The parts of `read_capture`. Files that state no unit, and can only be in millimetres, get a warning."""
    try:
        return read_capture(paths, label_field=label_field, ignore_labels=ignore_labels, unit=unit).parts
    except OnlyMillimetres:
        warnings.warn(f"{paths}: no unit is given, and only millimetres make parts that a cell holds", stacklevel=2)
        return read_capture(paths, label_field=label_field, ignore_labels=ignore_labels, unit="mm").parts


def read_capture(
    paths: PathLike | Sequence[PathLike],
    *,
    label_field: str = "label",
    ignore_labels: Collection[int] = (0,),
    unit: str | None = None,
) -> Capture:
    """Several files, or a folder, are a part each. One file is split by its labels, or else by its nodes."""
    if unit is not None and unit not in METRES_PER:
        raise InputError(f"unit must be one of {', '.join(METRES_PER)}, not {unit!r}")
    locations = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    files = [file for location in locations for file in files_in(resolve(location))]
    if not 0 < len(files) <= MOST_PARTS:
        raise InputError(f"there are {len(files)} files; give between 1 and {MOST_PARTS}")
    if len(files) > 1:
        found = [(label, file.stem, file, read_nodes(file)) for label, file in enumerate(files, 1)]
        background = np.empty((0, 3))
    else:
        nodes, background = split_file(files[0], label_field, ignore_labels)
        found = [(label, node.name, files[0], [node]) for label, node in nodes.items()]
    parts = []
    for label, name, file, members in found:
        metres = METRES_PER[unit] if unit else members[0].metres_per_unit or 1.0
        parts.append(PartFile(label, name, file, tuple(members), metres, np.empty((0, 3))))
    parts = with_points(parts)
    if not unit:
        check_scale(parts)
    return Capture(parts, background * parts[0].metres_per_unit, shared_viewpoint(parts))


class OnlyMillimetres(InputError):
    """The files state no unit, and in any but millimetres a part would be too long."""


def check_scale(parts: list[PartFile]) -> None:
    lengths = [np.ptp(np.quantile(part.points, [0.05, 0.95], axis=0), axis=0).max() for part in parts]  # without strays
    stated = [part.nodes[0].metres_per_unit is not None for part in parts]
    for length, is_stated, part in sorted(zip(lengths, stated, parts), key=lambda row: -row[0]):
        if length > (LONGEST_STATED if is_stated else LONGEST_PART):
            fitting = [unit for unit, metres in METRES_PER.items() if length * metres <= LONGEST_PART]
            claim = "by the unit that it states" if is_stated else "it states no unit, and in metres"
            raise (OnlyMillimetres if fitting == ["mm"] and not any(stated) else InputError)(
                f"{part.path}: {claim} the part {part.name!r} is about {length:,.0f} m long, which no robot cell "
                f"holds. Give the unit with --unit (unit:= for the launch file): {', '.join(METRES_PER)}"
            )


def shared_viewpoint(parts: list[PartFile]) -> np.ndarray:
    """Parts that were each saved from one view have the same."""
    stated = [np.zeros(3) if (at := part.nodes[0].viewpoint) is None else at * part.metres_per_unit for part in parts]
    return stated[0] if np.allclose(stated, stated[0]) else np.zeros(3)


def split_file(path: Path, label_field: str, ignore_labels: Collection[int]) -> tuple[dict[int, Node], np.ndarray]:
    """A file's parts and background. The parts are those that its labels mark, or else its nodes, counted from 1."""
    nodes = read_nodes(path)
    whole, names = nodes[0], [prefix + label_field.lower() for prefix in LABEL_PREFIXES]
    values = next((whole.fields[name] for name in names if name in whole.fields), None)
    if values is None and label_field != "label":
        raise InputError(f"{path}: no field {label_field!r}; it has {', '.join(whole.fields) or 'only x, y and z'}")
    labels = list(range(1, len(nodes) + 1)) if values is None else part_labels(values, ignore_labels, path)
    if len(labels) > MOST_PARTS:
        raise InputError(f"{path}: it holds {len(labels)} parts; the limit is {MOST_PARTS}")
    if values is None:
        return dict(zip(labels, nodes)), np.empty((0, 3))
    background = whole.vertices[~np.isin(values, labels)] if whole.faces is None else np.empty((0, 3))
    return {label: subset(whole, values == label, f"{path.stem}_{label}") for label in labels}, background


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
    is_3mf = path.suffix.lower() == ".3mf"  # whose writer always states millimetres
    metres, named = METRES_PER["mm"] if is_3mf else parts[0].metres_per_unit, []
    for part in parts:
        motion = motions_by_label.get(part.label, np.eye(4))
        output_from_file = scaling(1 / metres) @ motion @ scaling(part.metres_per_unit)
        for node in part.nodes:
            named.append((part.name, node.geometry.copy().apply_transform(output_from_file @ node.file_from_node)))
    write_geometries(path, named, metres)


def scaling(factor: float) -> np.ndarray:
    return np.diag([factor, factor, factor, 1.0])
