"""The reference file, as slots for CAD parts or as one shape. Lengths stay in the file's unit."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...clouds import FEWEST_POINTS
from ...errors import InputError
from ...geometry.rigid import fit, inverse, motion_of, moved, nearest_rotation
from ...geometry.surface import Surface
from ...geometry.triangles import areas, sample_triangles
from ...io.files import Node, files_in, read_nodes
from ...io.paths import resolve
from ...product import CadPart, Product
from ...registration.covariance import in_metres
from ...registration.model import EXACT, Model

MOST_SLOTS = 2000
SAMPLES = 30_000  # on the whole product: what stands in for its parts in collision checks
SAMPLES_A_PART = (1500, 6000)
SHAPE_POINTS = 24_000  # of one shape: a spacing of about 1% of its diagonal
ROUNDING = 1e-5  # of a part's size: the error of coordinates stored in single precision


@dataclass(frozen=True, eq=False)
class Slot:
    """One place in the CAD assembly."""

    name: str
    kind: int  # its row among the models
    assembly_from_model: np.ndarray
    assembly_from_cad: np.ndarray  # the frame that the designer gave this part
    vertices: np.ndarray  # in that frame
    faces: np.ndarray


@dataclass(frozen=True, eq=False)
class Assembly:
    models: tuple[Model, ...]
    slots: tuple[Slot, ...]
    diagonal: float
    _products: dict[float, Product] = field(default_factory=dict, repr=False)

    def product(self, metres: float) -> Product:
        """In metres, given the length of the file's unit; the same object each time."""
        if metres not in self._products:
            parts = (
                CadPart(
                    slot.name, slot.kind, slot.vertices * metres, slot.faces, in_metres(slot.assembly_from_cad, metres)
                )
                for slot in self.slots
            )
            self._products[metres] = Product(tuple(parts))
        return self._products[metres]


@dataclass(frozen=True, eq=False)
class Design:
    content: Assembly | Surface
    metres_per_unit: float | None  # None where the file does not state it


def read_design(location: str) -> Design:
    nodes = [node for file in files_in(resolve(location)) for node in read_nodes(file)]
    units = {node.metres_per_unit for node in nodes}
    if len(units) > 1:
        raise InputError(f"{location}: its files are in different units, or only some of them state one")
    meshes = [node for node in nodes if node.faces is not None]
    if len(meshes) > MOST_SLOTS:
        raise InputError(f"{location}: it holds {len(meshes):,} parts; the limit is {MOST_SLOTS:,}")
    if flattened := [node.name for node in meshes if not areas(node.vertices[node.faces]).any()]:
        raise InputError(f"{location}: the transform of {flattened[0]!r} scales it to nothing")
    if len(meshes) > 1:
        return Design(assembly_of(meshes), units.pop())
    if meshes:
        points = sample_triangles(meshes[0].vertices[meshes[0].faces], SHAPE_POINTS)[0]
    else:
        points = np.unique(Surface(np.vstack([node.vertices for node in nodes])).sample(SHAPE_POINTS), axis=0)
    shape = Surface(points)
    if len(shape) < FEWEST_POINTS or shape.box.size[1] <= 1e-9 * shape.box.size[0]:
        raise InputError(f"{location}: its {len(shape)} distinct points describe no surface")
    return Design(shape, units.pop())


def assembly_of(nodes: list[Node]) -> Assembly:
    """Copies of one part share a model, whether the file instances them, repeats them or meshes each anew."""
    placed = [node.vertices for node in nodes]
    sizes = [areas(vertices[node.faces]).sum() for node, vertices in zip(nodes, placed)]
    models: list[Model] = []
    seen: dict[bytes, list[tuple[int, np.ndarray]]] = {}  # by their faces: kinds, and vertices in the model's frame
    slots = []
    for node, vertices, area in zip(nodes, placed, sizes):
        same_faces = seen.setdefault(np.asarray(node.faces).tobytes(), [])
        if not (found := repeated(vertices, same_faces)):
            model = Model(vertices[node.faces], int(np.clip(SAMPLES * area / sum(sizes), *SAMPLES_A_PART)))
            if not (found := congruent(model, models)):
                found = len(models), model.source_from_model
                models.append(model)
            same_faces.append((found[0], moved(inverse(found[1]), vertices)))
        frame = motion_of(nearest_rotation(node.file_from_node[:3, :3]), node.file_from_node[:3, 3])
        slots.append(Slot(node.name, *found, frame, moved(inverse(frame), vertices), np.asarray(node.faces)))
    return Assembly(tuple(models), tuple(slots), float(np.linalg.norm(np.ptp(np.vstack(placed), axis=0))))


def repeated(vertices: np.ndarray, originals: list[tuple[int, np.ndarray]]) -> tuple[int, np.ndarray] | None:
    """The kind and pose of the original whose very vertices these are."""
    for kind, original in originals:
        if original.shape == vertices.shape:
            motion = fit(original, vertices)
            if np.abs(moved(motion, original) - vertices).max() < ROUNDING * np.ptp(original):
                return kind, motion
    return None


def congruent(model: Model, originals: list[Model]) -> tuple[int, np.ndarray] | None:
    """The kind and pose of the original that has the same surface."""
    for kind, original in enumerate(originals):
        if np.allclose(np.sort(model.sides), np.sort(original.sides), rtol=0, atol=EXACT * model.size):
            turns = original.turns_onto(model)
            if len(turns) and len(model.turns_onto(original)):
                return kind, model.source_from_model @ turns[0]
    return None
