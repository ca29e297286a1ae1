"""Like parts are interchangeable, and symmetric ones may flip: of the equal choices, the one of least motion."""

from __future__ import annotations

import numpy as np

from ....geometry.box import UNIT_CORNERS
from ....geometry.rigid import inverse, moved
from ....registration.assembly import Assembly
from ....registration.recognition import Hypothesis
from .assignment import solve

MOST_HOLDS = 24  # ways of placing the part that is held still, which are tried


def least_motion(assembly: Assembly, fits: dict[int, Hypothesis], held: int) -> dict[int, tuple[int, np.ndarray]]:
    """Each part's slot, and its model from observed.

    Motion is measured with the part `held` standing still, so that whatever is already assembled on it stays.
    """
    slots, poses, motions, corners = {}, {}, {}, {}
    for part, fit in fits.items():
        model = assembly.catalogue.models[fit.kind]
        slots[part] = np.flatnonzero(assembly.kinds == fit.kind)
        poses[part] = model.symmetries @ fit.model_from_observed
        motions[part] = assembly.assembly_from_model[slots[part]][:, None] @ poses[part]
        corners[part] = moved(inverse(fit.model_from_observed), UNIT_CORNERS * model.sides)
    targets = {part: moved(motions[part], corners[part]) for part in fits}  # (slots, poses, 8, 3)

    best, least = {}, np.inf
    for assembly_from_observed in motions[held].reshape(-1, 4, 4)[:MOST_HOLDS]:
        table = np.full((len(fits), len(assembly.product.parts)), np.inf)
        rotations = np.zeros(table.shape, int)
        for row, part in enumerate(fits):
            # The root favours leaving one part where it is over moving two a little.
            shifts = targets[part] - moved(assembly_from_observed, corners[part])
            travel = np.sqrt(np.linalg.norm(shifts, axis=3).mean(2))
            table[row, slots[part]], rotations[row, slots[part]] = travel.min(1), travel.argmin(1)
        columns, total = solve(table)
        if total < least:
            least = total
            best = {
                part: (int(slot), poses[part][rotations[row, slot]])
                for row, (part, slot) in enumerate(zip(fits, columns))
            }
    return best
