"""Evidence from features that are only a few pixels wide, such as a groove or a stamped number.

A depth camera's error is mostly shared by neighbouring pixels, so a step against the surface around it says more than
its depth does. Only detail that was measured counts: a sensor that smooths may miss a groove, but makes none up.
"""

import numpy as np

from ..geometry.neighbours import nearest
from ..geometry.normals import plane_normals
from ..geometry.surface import Surface
from ..preparation.noise import MAD_TO_SIGMA

NEIGHBOURS = 40  # a patch that is wider than such a feature
STEP = 3.0  # standard deviations from its patch, from which a point shows detail
FLAT = 0.7  # share of a patch that is within two of them; on an edge, which a sensor rounds, it is less
SITES = 100  # from which the noise about a patch is read


class Detail:
    def __init__(self, points: np.ndarray, least_noise: float) -> None:
        """The points of one camera's view."""
        self.surface = Surface(points)
        heights = self._heights(self.surface.sample_rows(SITES))
        self.noise = max(MAD_TO_SIGMA * float(np.median(np.abs(heights))), least_noise)
        self._known, self._shown = np.zeros((2, len(points)), bool)

    def shown_at(self, rows: np.ndarray) -> np.ndarray:
        """Which of these points stand out from a flat patch."""
        if len(new := rows[~self._known[rows]]):
            heights = np.abs(self._heights(new)) / self.noise
            self._known[new], self._shown[new] = True, (heights[:, 0] > STEP) & ((heights < 2).mean(1) > FLAT)
        return self._shown[rows]

    def _heights(self, rows: np.ndarray) -> np.ndarray:
        """(N, K) of each point's neighbours, itself first, over the plane that most of them lie in."""
        points = self.surface.points
        distances, patches = nearest(self.surface.tree, points[rows], min(NEIGHBOURS, len(points)))
        distances[:, :-1] = distances[:, -1:]  # all weigh alike, so that the feature does not tilt the plane
        heights = np.einsum("nkj,nj->nk", points[patches], plane_normals(points, distances, patches))
        return heights - np.median(heights, axis=1, keepdims=True)
