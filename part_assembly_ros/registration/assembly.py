"""A CAD assembly in metres: the kinds of part to look for, and the slots that they go in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.rigid import inverse
from ..geometry.workers import in_parallel
from ..product import Product
from .compound import Compound
from .rivals import Catalogue

PREPARED_KINDS = 40  # of a larger assembly, a kind is prepared only when a part of its size is seen


@dataclass(frozen=True, eq=False)
class Assembly:
    catalogue: Catalogue
    product: Product
    assembly_from_model: np.ndarray  # (S, 4, 4) for each slot, which is a row of the product's parts

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([part.kind for part in self.product.parts])

    @cached_property
    def whole(self) -> Compound:
        return Compound([self.catalogue.models[kind] for kind in self.kinds], self.assembly_from_model)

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
