"""What the sensor saw: each part thinned and cleaned, and the camera if the scene is one view."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...geometry.neighbours import nearest
from ...geometry.normals import plane_normals
from ...geometry.surface import NEIGHBOURS, Surface
from ...preparation.views import layered_share, rays_to
from ...scene import FEWEST_POINTS, Scene

MOST_POINTS = 2000  # of a part: enough to average a depth camera's noise down thirtyfold
STRAY = 4.5  # times the usual distance to the fourth neighbour: a flying pixel, or a speck of the mask
SCATTERED = 2.0  # likewise: too doubtful to drop, and too doubtful to count against a fit
CLUMP, FAR_OUTSIDE = 0.015, 0.15  # a share of the points, and of the size of the rest
PATCHES = 128  # on which a part's noise is measured
LAYERED = 0.12  # the layered share under which one view is the likelier
BACKGROUND_POINTS = 30_000
SAME_RAY = 1.5  # spacings of the image: nearer than this, two points lie on one ray


@dataclass(frozen=True, eq=False)
class Sighting:
    """One part's points in random order, so that the first few are a fair sample."""

    surface: Surface
    roughness: float  # the scatter about small planes: the noise, or more where the part is thin or curved
    normals: np.ndarray  # of those planes, of either sign

    @property
    def points(self) -> np.ndarray:
        return self.surface.points

    @cached_property
    def scattered(self) -> np.ndarray:
        """Which points are too thinly spread to be a surface, as are those that a sensor makes up at edges."""
        gaps = neighbour_gaps(self.surface)
        return gaps > SCATTERED * np.median(gaps)

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.surface.box.size))


def sight(part: Surface, scale: float) -> Sighting:
    points = part.sample(MOST_POINTS) * scale
    surface = without_strays(Surface(points[np.random.default_rng(0).permutation(len(points))]))
    distances, rows = nearest(surface.tree, surface.points[:PATCHES], min(NEIGHBOURS, len(surface)))
    normals = plane_normals(surface.points, distances, rows)
    heights = np.einsum("nkj,nj->nk", surface.points[rows], normals)
    return Sighting(surface, float(np.median(heights.std(1))), normals)


def neighbour_gaps(surface: Surface) -> np.ndarray:
    return nearest(surface.tree, surface.points, min(5, len(surface)))[0][:, -1]


def without_strays(surface: Surface) -> Surface:
    """Without points that lie far from all others, and without small clumps far outside the rest."""
    gaps = neighbour_gaps(surface)
    centred = surface.points - surface.points.mean(0)
    local = centred @ np.linalg.eigh(np.cov(centred[gaps <= np.quantile(gaps, 0.95)].T))[1]
    low, high = np.quantile(local, [CLUMP, 1 - CLUMP], axis=0)
    margin = FAR_OUTSIDE * np.linalg.norm(high - low)
    kept = ((local >= low - margin) & (local <= high + margin)).all(1) & (gaps <= (STRAY * np.median(gaps) or np.inf))
    return surface if kept.all() or kept.sum() < FEWEST_POINTS else Surface(surface.points[kept])


def is_one_view(sightings: list[Sighting], viewpoint: np.ndarray) -> bool:
    noise = min(sighting.roughness for sighting in sightings)
    return bool(np.mean([layered_share(sighting.points, viewpoint, noise) for sighting in sightings]) < LAYERED)


class Camera:
    """Everything that one view shows, by direction, to tell what it could not have seen."""

    def __init__(self, scene: Scene, sightings: list[Sighting], scale: float) -> None:
        self.position = scene.viewpoint * scale
        clouds = [sighting.points for sighting in sightings]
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
