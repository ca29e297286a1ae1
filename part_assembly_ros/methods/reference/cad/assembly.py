"""A CAD assembly in metres: the kinds of part to look for, and the slots that they go in."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ....geometry.rigid import fit, inverse, motion_of, moved, nearest_rotation
from ....geometry.workers import in_parallel
from ....io.node import Node
from ....product import CadPart, Product
from ....registration.model import EXACT, Model
from ....registration.rivals import Catalogue

ROUNDING = 1e-5  # of a part's size: the error of coordinates stored in single precision
SIZE_BIN = 0.003  # of the logarithm of a part's size: copies lie in one bin, or in neighbouring ones
PREPARED_KINDS = 40  # of a larger assembly, a kind is prepared only when a part of its size is seen


@dataclass(frozen=True, eq=False)
class Assembly:
    catalogue: Catalogue
    product: Product
    assembly_from_model: np.ndarray  # (S, 4, 4) for each slot, which is a row of the product's parts

    @property
    def kinds(self) -> np.ndarray:
        return np.array([part.kind for part in self.product.parts])

    def name_of(self, kind: int) -> str:
        return next(part.name for part in self.product.parts if part.kind == kind)

    def model_from_cad(self, slot: int) -> np.ndarray:
        return inverse(self.assembly_from_model[slot]) @ self.product.parts[slot].assembly_from_cad

    def prepare(self) -> None:
        """Do now what the first plan would wait for."""
        if len(models := self.catalogue.models) <= PREPARED_KINDS:
            in_parallel(lambda model: (model.distance_index, model.coarse_field, model.view_centroids), models)
            in_parallel(self.catalogue.near_symmetries, range(len(models)))
            in_parallel(self.catalogue.rivals, range(len(models)))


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
