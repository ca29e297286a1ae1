"""PLY. The one library that reads mixed faces with their labels, plyfile, is under the GPL, so this is our own."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from ..node import AXES, Node, check_file, cloud_node, colours_in
from .polygons import ranks, textured_mesh, triangulate

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
END_OF_HEADER = re.compile(rb"^end_header[ \t]*\r?\n", re.MULTILINE)
TEXT = np.dtype(float)  # as which every number of a text file is parsed, so that it is then read like a binary one
CAMERA = ("view_px", "view_py", "view_pz")  # as PCL writes it


@dataclass(frozen=True)
class Property:
    name: str
    declared: np.dtype
    stored: np.dtype
    stored_count: np.dtype | None  # of a list


@dataclass(frozen=True, eq=False)
class Element:
    name: str
    length: int
    properties: list[Property] = field(default_factory=list)
    scalars: dict[str, np.ndarray] = field(default_factory=dict)
    lists: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # all values, and each row's count


def read(path: Path) -> list[Node]:
    content = path.read_bytes()
    if not content.startswith(b"ply") or not (end := END_OF_HEADER.search(content)):
        raise ValueError("it has no PLY header")
    header, body = content[: end.start()].decode(errors="replace"), content[end.end() :]
    elements, is_text = parse_header(header)
    if is_text:
        body = np.fromstring(body.strip(), TEXT, sep=" ").tobytes()
    offset = 0
    for element in elements:
        offset = read_element(element, body, offset)
    if body[offset:] if is_text else body[offset:].strip():
        raise ValueError("it holds more than its header promises")

    by_name = {element.name: element for element in elements}
    vertex, face, camera = (by_name.get(name, Element(name, 0)) for name in ("vertex", "face", "camera"))
    if not set(AXES) <= set(vertex.scalars):
        raise ValueError("it has no vertices with the properties x, y and z")
    if face.length:
        return [mesh_node(path, header, vertex, face)]
    viewpoint = np.array([camera.scalars[name][0] for name in CAMERA]) if set(CAMERA) <= set(camera.scalars) else None
    return [cloud_node(path.stem, vertex.scalars, viewpoint)]


def parse_header(header: str) -> tuple[list[Element], bool]:
    elements: list[Element] = []
    order = ""

    def stored(name: str) -> np.dtype:
        return TEXT if order == "=" else np.dtype(order + type_named(name).str[1:])

    for line in header.split("\n"):
        match line.lower().split():
            case ["format", encoding, *_] if encoding in BYTE_ORDERS:
                order = BYTE_ORDERS[encoding]
            case ["element", name, length] if order and length.isdecimal():
                elements.append(Element(name, int(length)))
            case ["property", "list", count, kind, name] if elements:
                elements[-1].properties.append(Property(name, type_named(kind), stored(kind), stored(count)))
            case ["property", kind, *words] if elements and words:
                elements[-1].properties.append(Property(" ".join(words), type_named(kind), stored(kind), None))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the line {line.strip()[:80]!r}")
    return elements, order == "="


def type_named(name: str) -> np.dtype:
    if name not in TYPES and not re.fullmatch(r"double|float(16|32|64)|u?int(8|16|32|64)", name):
        raise ValueError(f"its header has the unknown type {name[:40]!r}")
    return np.dtype(TYPES.get(name, name))


def read_element(element: Element, body: bytes, offset: int) -> int:
    """Fill in the element's values, and return the offset of the next one."""
    if not element.length or not element.properties:
        return offset
    try:
        cursors, end = row_offsets(element, body, offset)
    except IndexError:
        raise ValueError(f"it is cut short: its header promises {element.length:,} of {element.name!r}") from None
    for prop in element.properties:
        if prop.stored_count is None:
            values = at_every_byte(body, prop.stored)[cursors]
            element.scalars[prop.name] = values if prop.name in AXES else values.astype(prop.declared)
            cursors = cursors + prop.stored.itemsize
        else:
            counts = at_every_byte(body, prop.stored_count)[cursors].astype(int)
            cursors = cursors + prop.stored_count.itemsize
            places = np.repeat(cursors, counts) + ranks(counts) * prop.stored.itemsize
            element.lists[prop.name] = at_every_byte(body, prop.stored)[places], counts
            cursors = cursors + counts * prop.stored.itemsize
    return end


def at_every_byte(body: bytes, kind: np.dtype) -> np.ndarray:
    """A view whose index is an offset in bytes."""
    return np.ndarray(max(len(body) - kind.itemsize + 1, 0), kind, body, strides=(1,))


def row_offsets(element: Element, body: bytes, start: int) -> tuple[np.ndarray, int]:
    """Where each row begins, and where the last one ends. Raises IndexError past the end of the body."""
    layout = [
        (prop.stored.itemsize, None if prop.stored_count is None else at_every_byte(body, prop.stored_count))
        for prop in element.properties
    ]

    def skip_row(offset: int, lists: list[tuple[np.ndarray, int]] | None = None) -> int:
        for size, counts in layout:
            if counts is None:
                offset += size
                continue
            if not 0 <= (count := counts.item(offset)) <= len(body):
                raise IndexError
            if lists is not None:
                lists.append((counts, offset))
            offset += counts.itemsize + int(count) * size
        if offset > len(body):
            raise IndexError
        return offset

    # Most files have lists of one length, which need no walk from row to row.
    lists: list[tuple[np.ndarray, int]] = []
    size = skip_row(start, lists) - start
    fits = (end := start + element.length * size) <= len(body)
    if fits and all((counts[offset:end:size] == counts[offset]).all() for counts, offset in lists):
        return np.arange(start, end, size), end
    if not lists or element.length > len(body):
        raise IndexError
    offsets, end = np.empty(element.length, int), start
    for row in range(element.length):
        offsets[row], end = end, skip_row(end)
    return offsets, end


def mesh_node(path: Path, header: str, vertex: Element, face: Element) -> Node:
    """A face takes a vertex's property from its first corner."""
    if not (listed := face.lists.get("vertex_indices") or face.lists.get("vertex_index")):
        raise ValueError("its faces have no list vertex_indices")
    vertices = np.column_stack([vertex.scalars[axis] for axis in AXES]).astype(float)
    indices, counts = listed[0].astype(int), listed[1]
    triangles = triangulate(vertices, indices, counts)
    faces = indices[triangles.corners]
    of_faces = {name: values[triangles.polygons] for name, values in face.scalars.items()}
    of_vertices = {name: values[faces[:, 0]] for name, values in vertex.scalars.items() if name not in AXES}

    uv = corner_uv(vertex, face, indices)
    if uv is not None and (image := texture_of(path, header)):
        mesh = textured_mesh(vertices, faces, uv[triangles.corners], {"image": image})
    else:
        colours = trimesh.visual.ColorVisuals(None, colours_in(of_faces), colours_in(vertex.scalars))
        mesh = trimesh.Trimesh(vertices, faces, visual=colours, process=False)
    return Node(path.stem, mesh, fields=of_vertices | of_faces)


def corner_uv(vertex: Element, face: Element, indices: np.ndarray) -> np.ndarray | None:
    if "texcoord" in face.lists and len(face.lists["texcoord"][0]) == 2 * len(indices):
        return face.lists["texcoord"][0].reshape(-1, 2)
    for names in ("s", "t"), ("texture_u", "texture_v"):
        if set(names) <= set(vertex.scalars):
            return np.column_stack([vertex.scalars[name] for name in names])[indices]
    return None


def texture_of(path: Path, header: str) -> Image.Image | None:
    """A part is planned for just as well without it."""
    names = re.findall(r"^comment TextureFile (.+)$", header, re.MULTILINE | re.IGNORECASE)
    if len(names) == 1:
        with suppress(ValueError, OSError):
            check_file(file := path.parent / names[0].strip())
            with Image.open(file) as image:
                return image.copy()
    return None
