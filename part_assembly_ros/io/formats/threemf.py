"""3MF, by the 3MF Consortium's lib3mf."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import lib3mf
import numpy as np
import trimesh

from ..node import Node, authors_name, check_size, walk

METRES_PER = {"MicroMeter": 1e-6, "MilliMeter": 1e-3, "CentiMeter": 1e-2, "Inch": 0.0254, "Foot": 0.3048, "Meter": 1.0}
PART_TYPES = (lib3mf.ObjectType.Model, lib3mf.ObjectType.Surface)  # not a slicer's supports and modifiers


class Placement(NamedTuple):
    item: Any
    file_from_item: np.ndarray
    outer_name: str  # of what holds only this; slicers wrap each mesh in a named object


def read(path: Path) -> list[Node]:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    model = lib3mf.get_wrapper().CreateModel()
    try:
        model.QueryReader("3mf").ReadFromFile(str(path))
    except lib3mf.ELib3MFException as error:
        raise ValueError(f"it is no valid 3MF file ({error})") from None
    roots, items = [], model.GetBuildItems()
    while items.MoveNext():
        built = items.GetCurrent()
        roots.append(Placement(built.GetObjectResource(), matrix_of(built.GetObjectTransform()), built.GetPartNumber()))
    nodes, meshes, metres = [], {}, METRES_PER[lib3mf.ModelUnit(model.GetUnit()).name]
    for item, file_from_item, outer_name in walk(roots, components_of):
        if item.IsMeshObject() and item.GetType() in PART_TYPES:
            if (key := item.GetUniqueResourceID()) not in meshes:
                vertices = np.frombuffer(b"".join(item.GetVertices()), np.float32).reshape(-1, 3)
                faces = np.frombuffer(b"".join(item.GetTriangleIndices()), np.uint32).reshape(-1, 3)
                meshes[key] = trimesh.Trimesh(vertices, faces, process=False)
            name = authors_name(item.GetName(), outer_name, str(item.GetModelResourceID()))
            nodes.append(Node(name, meshes[key], file_from_item, metres))
    return nodes


def components_of(placement: Placement) -> list[Placement]:
    item, file_from_item, outer_name = placement
    if not item.IsComponentsObject():
        return []
    components = [item.GetComponent(index) for index in range(item.GetComponentCount())]
    name = authors_name(item.GetName(), outer_name) if len(components) == 1 else ""
    return [Placement(c.GetObjectResource(), file_from_item @ matrix_of(c.GetTransform()), name) for c in components]


def matrix_of(transform: Any) -> np.ndarray:
    return np.vstack([np.array(transform.Fields, float).T, [0, 0, 0, 1]])
