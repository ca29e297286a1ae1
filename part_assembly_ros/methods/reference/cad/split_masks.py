"""A segmenter may paint one part in two pieces, as where something lies across it."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from ....geometry.mesh import closeness
from ....geometry.rigid import inverse, moved
from ....registration.recognition import Recognition
from ....registration.verification import outlier_margin

# Shares of a mask's points on another's part, from which it is a piece of that. A small mask needs the greater one,
# because so much of it may be near a part that it only touches.
PIECE, LARGE_PIECE = 0.85, 0.5
LARGE = 0.15  # of the other's points
POINTS = 200


def pieces_of_others(recognitions: list[Recognition]) -> dict[int, int]:
    """For each mask that shows the same part as a larger one does: the largest of those.

    Either may be the one whose part reaches over the other: the larger piece of a long part can pass for a short one.
    """
    counts = np.array([len(found.observation.dense) / found.observation.share for found in recognitions])
    middles = np.array([found.observation.points.mean(0) for found in recognitions])
    linked = np.zeros((len(counts), len(counts)), bool)
    for whole, found in enumerate(recognitions):
        if not (found.is_supported and found.evidence and (camera := found.observation.camera)):
            continue
        model, pose = found.evidence.model, found.evidence.pose
        margin = outlier_margin(model, found.evidence.sigma)
        near = np.linalg.norm(middles - inverse(pose)[:3, 3], axis=1) < model.size / 2
        # Without a background, nothing shows that the part from a small mask does not reach into empty space.
        for piece in np.flatnonzero(near & ((counts < counts[whole]) | camera.sees_around)).tolist():
            points = moved(pose, recognitions[piece].observation.points[:POINTS])
            is_large = camera.sees_around and counts[piece] > LARGE * counts[whole]
            on_part = np.mean(closeness(model.mesh, points, margin) > 0)
            linked[whole, piece] = on_part > (LARGE_PIECE if is_large else PIECE)
    groups = connected_components(linked, directed=False)[1]
    largest = [int(np.argmax(counts * (groups == group))) for group in groups]
    return {piece: whole for piece, whole in enumerate(largest) if piece != whole}
