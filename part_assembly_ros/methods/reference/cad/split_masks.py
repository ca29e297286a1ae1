"""A segmenter may paint one part in two pieces, as where something lies across it."""

import numpy as np

from ....geometry.mesh import closeness
from ....geometry.rigid import inverse, moved
from ....registration.recognition import Recognition
from ....registration.verification import outlier_margin

PIECE = 0.85  # share of a mask's points on another's part, from which it is a piece of that
POINTS = 200


def pieces_of_others(recognitions: list[Recognition]) -> dict[int, int]:
    """For each mask that lies on the part that was found in another mask: which one that is.

    The larger mask goes first. It may still be the piece, if it passes for a shorter part.
    """
    counts = [len(found.observation.dense) / found.observation.share for found in recognitions]
    middles = np.array([found.observation.points.mean(0) for found in recognitions])
    pieces: dict[int, int] = {}
    for whole in np.argsort(counts)[::-1].tolist():
        found, camera = recognitions[whole], recognitions[whole].observation.camera
        if whole in pieces or not (found.is_supported and found.evidence and camera):
            continue
        model, pose = found.evidence.model, found.evidence.pose
        margin = outlier_margin(model, found.evidence.sigma)
        near = np.linalg.norm(middles - inverse(pose)[:3, 3], axis=1) < model.size / 2
        # Without a background, nothing shows that the part from a small mask does not reach into empty space.
        for piece in np.flatnonzero(near & (np.less(counts, counts[whole]) | camera.sees_around)).tolist():
            points = moved(pose, recognitions[piece].observation.points[:POINTS])
            is_taken = piece in (whole, *pieces, *pieces.values())
            if not is_taken and np.mean(closeness(model.mesh, points, margin) > 0) > PIECE:
                pieces[piece] = whole
    return pieces
