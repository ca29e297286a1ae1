"""What the sensor saw: each part thinned and cleaned, and the camera if the scene is one view."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.neighbours import nearest
from ..geometry.normals import plane_normals
from ..geometry.surface import NEIGHBOURS, Surface
from ..preparation.outliers import neighbour_gaps, without_outliers
from ..preparation.scene import Scene
from ..preparation.views import rays_to

MOST_POINTS = 2000  # of a part: enough to average a depth camera's noise down thirtyfold
SPARSE = 2.0  # times the usual distance to the fourth neighbour: such a point does not count against a fit
PATCHES = 128  # on which a part's noise is measured
BACKGROUND_POINTS = 30_000
SAME_RAY = 1.5  # spacings of the image: nearer than this, two points lie on one ray


@dataclass(frozen=True, eq=False)
class Observation:
    """One part's points in random order, so that the first few are a fair sample."""

    surface: Surface
    roughness: float  # the scatter about small planes: the noise, or more where the part is thin or curved
    normals: np.ndarray  # of those planes, of either sign

    @property
    def points(self) -> np.ndarray:
        return self.surface.points

    @cached_property
    def sparse(self) -> np.ndarray:
        """Which points are too thinly spread to be a surface, as are those that a sensor makes up at edges."""
        gaps = neighbour_gaps(self.surface)
        return gaps > SPARSE * np.median(gaps)

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.surface.box.size))


def observe_part(part: Surface, scale: float) -> Observation:
    points = part.sample(MOST_POINTS) * scale
    surface = without_outliers(Surface(points[np.random.default_rng(0).permutation(len(points))]))
    distances, rows = nearest(surface.tree, surface.points[:PATCHES], min(NEIGHBOURS, len(surface)))
    normals = plane_normals(surface.points, distances, rows)
    heights = np.einsum("nkj,nj->nk", surface.points[rows], normals)
    return Observation(surface, float(np.median(heights.std(1))), normals)


class Camera:
    """Everything that one view shows, by direction, to tell what it could not have seen."""

    def __init__(self, scene: Scene, observations: list[Observation], scale: float) -> None:
        self.position = scene.viewpoint * scale
        clouds = [observation.points for observation in observations]
        self.has_background = len(scene.background) > NEIGHBOURS
        if self.has_background:
            clouds.append(Surface(scene.background).sample(BACKGROUND_POINTS) * scale)
        self.owners = np.repeat(np.arange(len(clouds)), [len(cloud) for cloud in clouds])
        directions, self.ranges = rays_to(np.vstack(clouds), self.position)
        self.image = Surface(directions)
        self.spacings = np.array([Surface(directions[self.owners == i]).spacing for i in range(len(clouds))])

    def could_not_see(self, points: np.ndarray, part: int, margin: float) -> np.ndarray:
        """Whether something else stands in front of each point, or the image has no data there."""
        directions, ranges = rays_to(points, self.position)
        angles, rows = (column[:, 0] for column in nearest(self.image.tree, directions))
        owners = self.owners[rows]
        covered = (owners != part) & (self.ranges[rows] < ranges - margin)
        return np.where(angles < SAME_RAY * self.spacings[owners], covered, self.has_background)
