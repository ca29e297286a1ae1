"""A CAD assembly as planning needs it: each part's mesh and its designed pose, in metres."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class CadPart:
    name: str
    kind: int  # parts of one kind have the same surface, and may swap
    vertices: np.ndarray  # (V, 3) in the frame that the designer gave the part
    faces: np.ndarray  # (F, 3) as the file has them: perhaps open, double-sided or wound either way
    assembly_from_cad: np.ndarray  # (4, 4)


@dataclass(frozen=True, eq=False)
class Product:
    """One object stands for one loaded file, so what follows from the CAD alone can be cached by its identity."""

    parts: tuple[CadPart, ...]
