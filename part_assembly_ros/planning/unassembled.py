"""Tell a file whose parts are not in their assembled poses."""

from __future__ import annotations

import numpy as np

from .mesh_model import MeshModel
from .tolerances import WIDEST_PLAY

# Of a part's inside: if so much lies in another part, the two do not merely meet. Careless drawings do sink a tube
# into a cushion, so it takes more unless the parts are all at the file's origin.
BURIED_AT_ORIGIN, BURIED = 0.1, 0.6
CORE_SAMPLES = 300
LEVEL = 1e-3  # of the diagonal: parts whose bottoms are this near lie on one plate
REFUSAL = "the reference is not assembled"
REMEDY = "export the product with every part in its assembled pose"


def why_unassembled(model: MeshModel) -> str:
    """Empty if the parts may well be assembled."""
    if in_own_frames(model):
        return f"{REFUSAL}: its parts lie inside each other, as if each were in its own frame; {REMEDY}"
    if laid_out_flat(model):
        return f"{REFUSAL}: its parts lie apart on one plane, as if for printing; {REMEDY}"
    return ""


def in_own_frames(model: MeshModel) -> bool:
    """Whether all the parts' bounds share a point, and most parts share much of their inside with another."""
    solids, touch = model.solids, model.limits.touch
    low, high = np.max([solid.low for solid in solids], 0), np.min([solid.high for solid in solids], 0)
    if (low > high + touch).any():
        return False
    least = CORE_SAMPLES * (BURIED_AT_ORIGIN if (low < touch).all() and (high > -touch).all() else BURIED)
    buried = np.zeros(len(solids), bool)
    for row, solid in enumerate(solids):
        points, inwards = solid.samples[:CORE_SAMPLES], -solid.normals[:CORE_SAMPLES]
        lengths = solid.cast(points + model.limits.slack * inwards, inwards)[0]
        through = np.isfinite(lengths)
        core = points[through] + inwards[through] * lengths[through, None] / 2
        for other in np.flatnonzero(model.touching[row]).tolist():
            if other != row and not buried[row] and solids[other].contains(core).sum() > least:
                buried[[row, other]] = True
    return bool(buried.mean() > 0.5)


def laid_out_flat(model: MeshModel) -> bool:
    """Whether no part touches another, and all stand on one plane square to an axis of the file."""
    lows, highs = np.array([solid.low for solid in model.solids]), np.array([solid.high for solid in model.solids])
    level = min(np.ptp(lows, axis=0).min(), np.ptp(highs, axis=0).min()) < LEVEL * model.limits.diagonal
    return bool(level and model.gaps.min() > min(WIDEST_PLAY, model.limits.touch))
