"""Which parts count as joined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

DESIGNED_GAP = 0.03  # of the diagonal: drawings leave out fasteners, so parts may be this far apart and still joined


def groups(touching: np.ndarray) -> np.ndarray:
    """The number of each part's group of touching parts."""
    return connected_components(touching, directed=False)[1]


def main_group(touching: np.ndarray, areas: Sequence[float]) -> np.ndarray:
    """A mask of the group of several parts that has the most surface; of none, if no two touch."""
    group = groups(touching)
    several = np.bincount(group) > 1
    return (group == (np.bincount(group, areas) * several).argmax()) & several[group]


def connected(gaps: np.ndarray, touch: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs within `touch`, and as few of the nearest within `reach` as connect the parts; and their groups."""
    touching = gaps <= touch
    while True:
        group = groups(touching)
        across = np.where((group[:, None] != group) & (gaps <= reach), gaps, np.inf)
        if np.isinf(across.min()):
            return touching, group
        touching |= across <= across.min() + touch / 4
