"""glTF and GLB. trimesh reads the meshes and their materials.

No Python library reads all that optimisers such as gltfpack write, and trimesh and Assimp misread it without
a word. So gltf_buffers.py first restates that as plain data, and the tree of nodes is walked here.
"""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation
from trimesh.exchange.gltf import load_gltf

from ...clouds import FARTHEST
from ..node import MOST_PLACEMENTS, Geometry, Node, authors_name, walk
from .gltf_buffers import DRACO, MESHOPT, Document

POINTS, TRIANGLES, STRIP, FAN = 0, 4, 5, 6  # the modes between are lines, which have no surface
INSTANCING = "EXT_mesh_gpu_instancing"
UNDERSTOOD = (DRACO, *MESHOPT, INSTANCING, "KHR_mesh_quantization")
ONLY_LOOKS = ("texture", "material", "light", "technique")  # words in the names of extensions that move no vertex


class Placement(NamedTuple):
    node: dict[str, Any]
    file_from_node: np.ndarray
    name: str  # its own, or else its parent's: gltfpack moves each mesh into a child without one


def read(path: Path) -> list[Node]:
    document = Document(path)
    tree = document.tree
    for name in tree.get("extensionsRequired", []):
        if name not in UNDERSTOOD and not any(word in name for word in ONLY_LOOKS):
            raise ValueError(f"it requires the extension {name}")
    names = [str(mesh.get("name") or "") for mesh in tree.get("meshes", [])]
    geometries = geometries_of(document)

    def placed(index: int, parent: Placement) -> Placement:
        node = tree["nodes"][index]
        return Placement(node, parent.file_from_node @ matrix_of(node), str(node.get("name") or parent.name))

    scene = tree.get("scenes", [{}])[tree.get("scene", 0)]
    root, nodes = Placement({"children": scene.get("nodes", [])}, np.eye(4), ""), []
    for node, file_from_node, name in walk([root], lambda at: [placed(row, at) for row in at.node.get("children", [])]):
        if "mesh" not in node:
            continue
        name = authors_name(names[node["mesh"]], name) or path.stem
        for node_from_instance in instances_of(document, node):
            for geometry in geometries[node["mesh"]]:
                metres = trimesh.units.unit_conversion(geometry.units, "meters")
                nodes.append(Node(name, geometry, file_from_node @ node_from_instance, metres))
        if len(nodes) > MOST_PLACEMENTS:
            raise ValueError(f"it places more than {MOST_PLACEMENTS:,} meshes")
    return nodes


def geometries_of(document: Document) -> list[list[Geometry]]:
    """For each of the file's meshes, one surface, even if it has several materials, or else its clouds."""
    meshes = document.tree.get("meshes", [])
    for index, mesh in enumerate(meshes):
        drawn = [primitive for primitive in mesh["primitives"] if "POSITION" in primitive["attributes"]]
        surfaces = [primitive for primitive in drawn if primitive.get("mode", TRIANGLES) in (TRIANGLES, STRIP, FAN)]
        mesh["name"] = f"{index}:"  # by which we know it among trimesh's results
        mesh["primitives"] = surfaces or [primitive for primitive in drawn if primitive.get("mode") == POINTS]
        for primitive in mesh["primitives"]:
            restate(document, primitive)
    text = io.BytesIO(json.dumps(document.tree | {"scenes": [{}], "scene": 0}).encode())
    geometries: list[list[Geometry]] = [[] for _ in meshes]
    loaded = load_gltf(text, document, merge_primitives=True)  # type: ignore[arg-type]
    for name, values in loaded["geometry"].items():
        geometry: Geometry
        if "faces" in values:
            geometry = trimesh.Trimesh(**values)
        else:
            valid = (np.abs(values["vertices"]) < FARTHEST).all(1)
            colours = values["vertex_colors"][valid] if "vertex_colors" in values else None
            geometry = trimesh.PointCloud(values["vertices"][valid], colours, values["metadata"])
        geometries[int(name.partition(":")[0])].append(geometry)
    return geometries


def restate(document: Document, primitive: dict[str, Any]) -> None:
    """With coordinates in floating point, and a fan as triangles."""
    attributes = primitive["attributes"]
    if DRACO in primitive.get("extensions", {}):
        document.decode_draco(primitive)
    for name in {"POSITION", "TEXCOORD_0", "COLOR_0"} & set(attributes):
        attributes[name] = document.add(document.values(attributes[name]).astype("<f4"))
    attributes.pop("NORMAL", None)  # they may be quantised too, and follow from the faces
    count = document.tree["accessors"][attributes["POSITION"]]["count"]
    indices = document.values(primitive["indices"]).ravel() if "indices" in primitive else np.arange(count)
    if primitive.get("mode") == FAN:
        indices = np.column_stack([np.full(len(indices) - 2, indices[0]), indices[1:-1], indices[2:]])
        primitive["mode"] = TRIANGLES
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise ValueError(f"a face refers to a vertex that is not among its mesh's {count:,}")
    primitive["indices"] = document.add(indices.reshape(-1, 1).astype("<u4"))


def instances_of(document: Document, node: dict[str, Any]) -> list[np.ndarray]:
    attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
    columns = {name.lower(): document.values(row) for name, row in attributes.items()}
    if any(len(values) > MOST_PLACEMENTS for values in columns.values()):
        raise ValueError(f"it places more than {MOST_PLACEMENTS:,} meshes")
    return [matrix_of(dict(zip(columns, row))) for row in zip(*columns.values(), strict=True)] or [np.eye(4)]


def matrix_of(node: dict[str, Any]) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix() * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
