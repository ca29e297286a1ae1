"""What follows from the CAD alone. It is worked out once for a product."""

from __future__ import annotations

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..geometry.mesh_solid import MeshSolid
from ..geometry.rigid import moved
from ..product import Product
from .clearance import clearance_shifts
from .mesh_model import MeshModel
from .planner import Planner
from .unassembled import why_unassembled

DRAWINGS: WeakKeyDictionary[Product, dict[tuple[float, float], Drawing]] = WeakKeyDictionary()


class Drawing:
    """The product's parts at their targets, each `shifts` away from where it was drawn, to leave the clearance."""

    def __init__(self, product: Product, clearance: float, approach: float) -> None:
        meshes = [(moved(part.assembly_from_cad, part.vertices), part.faces) for part in product.parts]
        self.as_drawn = model = MeshModel([MeshSolid(*mesh) for mesh in meshes], clearance, approach)
        self.shifts, self.tight = np.zeros((len(meshes), 3)), list[tuple[int, int]]()
        if clearance:
            self.shifts, self.tight = clearance_shifts(model, clearance)
            solids = [MeshSolid(vertices + shift, faces) for (vertices, faces), shift in zip(meshes, self.shifts)]
            model = MeshModel(solids, clearance, approach)
            model.touching |= self.as_drawn.touching
        self.planner = Planner(model)

    @cached_property
    def refusal(self) -> str:
        """Why the file shows no assembled product; empty if it does."""
        return why_unassembled(self.as_drawn)


def drawing_of(product: Product, clearance: float, approach: float) -> Drawing:
    known = DRAWINGS.setdefault(product, {})
    if (clearance, approach) not in known:
        known.clear()
        known[clearance, approach] = Drawing(product, clearance, approach)
    return known[clearance, approach]
