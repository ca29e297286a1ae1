"""From the meshes of a file to a CAD assembly, in which copies of a part are of one kind."""

from collections import defaultdict

import numpy as np

from ....geometry.rigid import fit, inverse, motion_of, moved, nearest_rotation
from ....io.node import Node
from ....product import CadPart, Product
from ....registration.assembly import Assembly
from ....registration.model import EXACT, Model
from ....registration.rivals import Catalogue

ROUNDING = 1e-5  # of a part's size: the error of coordinates stored in single precision
SIZE_BIN = 0.003  # of the logarithm of a part's size: copies lie in one bin, or in neighbouring ones


def assembly_of(nodes: list[Node], metres: float, tolerance: float) -> Assembly:
    """Copies of one part share a model, whether the file instances them, repeats them or meshes each anew."""
    models: list[Model] = []
    kinds_by_size: dict[int, list[int]] = defaultdict(list)
    copies: dict[tuple[bytes, int], list[tuple[int, np.ndarray]]] = defaultdict(list)  # kinds, and their vertices
    parts, poses = [], []
    for node in nodes:
        vertices, faces = node.vertices * metres, np.asarray(node.faces)
        same_faces = copies[faces.tobytes(), size_bin(np.sqrt(vertices.var(0).sum()))]
        if not (found := repeated(vertices, same_faces)):
            model = Model(vertices[faces], tolerance)
            near = [kind for step in (-1, 0, 1) for kind in kinds_by_size[size_bin(model.size) + step]]
            if not (found := congruent(model, {kind: models[kind] for kind in near})):
                found = len(models), model.source_from_model
                kinds_by_size[size_bin(model.size)].append(len(models))
                models.append(model)
            same_faces.append((found[0], moved(inverse(found[1]), vertices)))
        frame = motion_of(nearest_rotation(node.file_from_node[:3, :3]), node.file_from_node[:3, 3] * metres)
        parts.append(CadPart(node.name, found[0], moved(inverse(frame), vertices), faces, frame))
        poses.append(found[1])
    return Assembly(Catalogue(models), Product(tuple(parts)), np.array(poses))


def size_bin(size: float) -> int:
    return int(np.log(size) // SIZE_BIN)


def repeated(vertices: np.ndarray, originals: list[tuple[int, np.ndarray]]) -> tuple[int, np.ndarray] | None:
    """The kind and pose of the original whose very vertices these are."""
    for kind, original in originals:
        if original.shape == vertices.shape:
            motion = fit(original, vertices)
            if np.abs(moved(motion, original) - vertices).max() < ROUNDING * np.ptp(original):
                return kind, motion
    return None


def congruent(model: Model, originals: dict[int, Model]) -> tuple[int, np.ndarray] | None:
    """The kind and pose of the original that has the same surface."""
    sides = np.sort(model.sides)
    for kind, original in originals.items():
        if np.abs(sides - np.sort(original.sides)).max() <= EXACT * model.size:
            rotations = original.rotations_onto(model)
            if len(rotations) and len(model.rotations_onto(original)):
                return kind, model.source_from_model @ rotations[0]
    return None
