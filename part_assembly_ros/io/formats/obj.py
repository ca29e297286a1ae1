"""Wavefront OBJ. The libraries fill in concave faces, or cannot tell an object from a group, so this is our own."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from trimesh.exchange.obj import parse_mtl
from trimesh.visual import ColorVisuals

from ..node import AXES, CHANNELS, MOST_PLACEMENTS, Node, as_bytes, authors_name, check_file, cloud_node
from .polygons import textured_mesh, triangulate

GREY = (0.4, 0.4, 0.4)  # of a face whose material has no colour


@dataclass(frozen=True, eq=False)
class Runs:
    """The names that a statement such as `o` gives, each of which holds until the next."""

    names: list[str] = field(default_factory=lambda: [""])
    first_faces: list[int] = field(default_factory=lambda: [0])

    def of(self, faces: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first_faces, faces, "right") - 1


@dataclass(frozen=True, eq=False)
class Statements:
    vertices: list[str] = field(default_factory=list)
    uv: list[str] = field(default_factory=list)
    faces: list[str] = field(default_factory=list)
    known: list[tuple[int, int]] = field(default_factory=list)  # vertices and uv before each face
    runs: dict[str, Runs] = field(default_factory=lambda: {key: Runs() for key in ("o", "g", "usemtl", "mtllib")})


def read(path: Path) -> list[Node]:
    statements = parse(trimesh.util.decode_text(path.read_bytes()))
    if not statements.vertices:
        raise ValueError("it has no vertices")
    table = numbers(statements.vertices, 3, 6)
    if not statements.faces:
        return [cloud_node(path.stem, dict(zip([*AXES, *CHANNELS[0]], table.T)))]
    vertices, colours = table[:, :3], as_bytes(table[:, 3:]) if table.shape[1] == 6 else None
    indices, uv_indices, counts = corners_of(statements)
    triangles = triangulate(vertices, indices, counts)
    faces, uv = indices[triangles.corners], numbers(statements.uv, 1, 2)
    runs, library = statements.runs, material_library(path, statements.runs["mtllib"].names[1:])
    materials, material_rows = (
        [library.get(name, {}) for name in runs["usemtl"].names],
        runs["usemtl"].of(triangles.polygons),
    )

    def mesh_of(rows: np.ndarray) -> trimesh.Trimesh:
        used, painted = np.unique(material_rows[rows], return_inverse=True)
        material, of_corners = materials[used[0]], uv_indices[triangles.corners[rows]]
        has_uv = uv.shape[1] == 2 and 0 <= of_corners.min() <= of_corners.max() < len(uv)
        if has_uv and "image" in material and all(materials[row] is material for row in used):
            return textured_mesh(vertices, faces[rows], uv[of_corners], material)
        own, local = np.unique(faces[rows], return_inverse=True)
        visual = None
        if colours is not None:
            visual = ColorVisuals(vertex_colors=colours[own])
        elif any(materials[row] for row in used):
            diffuse = np.array([np.resize(materials[row].get("diffuse", GREY), 3) for row in used])
            visual = ColorVisuals(face_colors=as_bytes(diffuse)[painted])
        return trimesh.Trimesh(vertices[own], local.reshape(-1, 3), visual=visual, process=False)

    parts = parts_of(vertices, faces, triangles.polygons, runs["o"], runs["g"])
    return [Node(name or path.stem, mesh_of(rows)) for name, rows in parts]


def parse(text: str) -> Statements:
    found = Statements()
    for line in re.sub(r"\\\r?\n", " ", text.lstrip("\ufeff")).replace("\r", "\n").split("\n"):
        key, rest, *_ = *line.split(None, 1), "", ""
        if key == "v":
            found.vertices.append(rest.partition("#")[0])
        elif key == "f":
            found.faces.append(rest.partition("#")[0])
            found.known.append((len(found.vertices), len(found.uv)))
        elif key == "vt":
            found.uv.append(rest.partition("#")[0])
        elif key in found.runs:
            found.runs[key].names.append(" ".join(rest.split()))
            found.runs[key].first_faces.append(len(found.faces))
        elif key == "surf":
            raise ValueError("it has free-form surfaces; export them as a mesh")
    return found


def numbers(lines: list[str], needed: int, wanted: int) -> np.ndarray:
    """A table of `wanted` columns if every line has so many, else of those that are `needed`."""
    fewest = min((len(line.split()) for line in lines), default=needed)
    if fewest < needed:
        raise ValueError(f"a vertex has only {fewest} numbers")
    width = wanted if fewest >= wanted else needed
    return np.loadtxt(lines, usecols=range(width), ndmin=2) if lines else np.empty((0, width))


def corners_of(statements: Statements) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each corner's vertex and uv, from 0 and with -1 for no uv, and the number of each face's corners."""
    counts, text = np.array([len(face.split()) for face in statements.faces]), " ".join(statements.faces)
    written = np.zeros((counts.sum(), 2), int)
    written[:, 0] = np.array(re.sub(r"(?<=\S)/\S*", "", text).split(), int)
    if statements.uv:
        written[:, 1] = np.array([index or "0" for index in re.findall(r"[^\s/]+(?:/([^\s/]*)\S*)?", text)], int)
    indices = np.where(written < 0, written + np.repeat(statements.known, counts, axis=0), written - 1)
    return indices[:, 0], indices[:, 1], counts


def material_library(path: Path, names: list[str]) -> dict[str, dict[str, Any]]:
    """A part is planned for just as well without its colours."""
    materials: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(names):
        with suppress(ValueError, OSError):
            check_file(file := path.parent / name)
            materials |= parse_mtl(file.read_bytes(), trimesh.resolvers.FilePathResolver(str(file)))
    return materials


def parts_of(
    vertices: np.ndarray, faces: np.ndarray, polygons: np.ndarray, objects: Runs, groups: Runs
) -> list[tuple[str, np.ndarray]]:
    """Each part's name and faces. The parts are the objects, or the groups if there is at most one object."""
    of_object, of_group = objects.of(polygons), groups.of(polygons)
    by_object = len(np.unique(of_object)) > 1
    part_of_face = of_object if by_object else joined_groups(vertices, faces, of_group, groups.names)[of_group]
    order = np.argsort(part_of_face, kind="stable")
    starts = np.flatnonzero(np.diff(part_of_face[order], prepend=-1))
    if len(starts) > MOST_PLACEMENTS:
        raise ValueError(f"it holds more than {MOST_PLACEMENTS:,} objects")
    parts = []
    for rows in np.split(order, starts)[1:]:
        names = list({groups.names[row]: None for row in np.unique(of_group[rows])})
        shared = names[0] if len(names) == 1 else re.sub(r"[ _.-]*[^ _.-]*$", "", os.path.commonprefix(names))
        own = objects.names[of_object[rows[0]]]
        parts.append((authors_name(own, shared) if by_object or len(starts) == 1 else shared or names[0], rows))
    return parts


def joined_groups(vertices: np.ndarray, faces: np.ndarray, of_group: np.ndarray, names: list[str]) -> np.ndarray:
    """The part of each `g` statement.

    Exporters begin a group for each material, and may come back to one. So groups that share a border are one part
    if they have one name, or if together they make a closed surface.
    """
    if len(np.unique(of_group)) < 2:
        return np.zeros(len(names), int)
    welded = np.unique(vertices, axis=0, return_inverse=True)[1][faces]
    ends = np.sort(trimesh.geometry.faces_to_edges(welded))
    edges = np.column_stack([ends[:, 0] * len(vertices) + ends[:, 1], np.repeat(of_group, 3)])[ends[:, 0] != ends[:, 1]]
    distinct, uses = np.unique(edges, axis=0, return_counts=True)
    border, owners = distinct[uses % 2 == 1].T
    _, firsts, meeting = np.unique(border, return_index=True, return_counts=True)
    left, right = owners[firsts[meeting == 2]], owners[firsts[meeting == 2] + 1]

    def components(linked: np.ndarray) -> np.ndarray:
        links = coo_array((np.ones(linked.sum()), (left[linked], right[linked])), (len(names), len(names)))
        return connected_components(links, directed=False)[1]

    surfaces, kinds = components(np.ones(len(left), bool)), np.unique(names, return_inverse=True)[1]
    is_closed = ~np.isin(surfaces, surfaces[owners[firsts[meeting == 1]]])
    return components(is_closed[left] | (kinds[left] == kinds[right]))
