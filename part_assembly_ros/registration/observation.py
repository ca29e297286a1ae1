"""What the sensor saw of one part, and around it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..clouds import FEWEST_POINTS
from ..geometry.neighbours import nearest
from ..geometry.normals import plane_normals
from ..geometry.surface import NEIGHBOURS, Surface
from ..preparation.depth_image import SAMPLED, DepthImage, at_depth_edge, depth_image
from ..preparation.outliers import without_outliers
from ..preparation.scene import Scene
from ..preparation.work_surface import WorkSurface

MOST_POINTS = 2000  # that are registered: enough to average a depth camera's noise down thirtyfold
MOST_DENSE = 30_000  # that are searched for a small feature
SPARSE = 2.0  # times the usual distance to the fourth neighbour: such a point does not count against a fit
PATCHES = 128  # whose normals are found
PATCH_SHARE = 0.6  # of a sensor's noise, that shows within a small patch; a table shows all of it
STEEPEST = 3.0  # pixels in depth for one across: a point that is further behind its neighbour is a flying pixel


@dataclass(frozen=True, eq=False)
class Camera:
    position: np.ndarray
    image: DepthImage
    sees_around: bool  # the image has the background, so an empty pixel means no data and not an empty place
    scene: Scene | None = None  # else, whatever is in view there and may hide the part
    own: int = -1  # the part's row in that scene


@dataclass(frozen=True, eq=False)
class Observation:
    """Points are in random order, so that the first few are a fair sample."""

    surface: Surface  # thinned, and without outliers
    normals: np.ndarray  # of small planes about the first points, of either sign
    dense: np.ndarray  # (N, 3) all the points, up to MOST_DENSE
    noise: float = 0.0  # the sensor's standard deviation within a small patch
    noise_pixels: float = 0.0  # that share an error
    share: float = 1.0  # of the mask's points, that `dense` holds
    camera: Camera | None = None  # None for a scan from all sides
    table: WorkSurface | None = None
    is_partial: bool = False  # some of the part is known to be left out, so what is absent is no evidence

    @property
    def points(self) -> np.ndarray:
        return self.surface.points

    @cached_property
    def size(self) -> float:
        return float(np.linalg.norm(self.surface.box.size))

    @property
    def spacing(self) -> float:
        """Of all the mask's points."""
        return self.surface.spacing * float(np.sqrt(self.share * len(self.surface) / len(self.dense)))

    @property
    def eye(self) -> np.ndarray | None:
        return self.camera.position if self.camera else None

    @cached_property
    def sparse(self) -> np.ndarray:
        """Which points are too thinly spread to be a surface, as are those that a sensor makes up at edges."""
        return self.surface.gaps > SPARSE * np.median(self.surface.gaps)

    def table_distances(self, points: np.ndarray) -> np.ndarray:
        """A loose mask takes in some of the table, which explains those points whatever the part's pose."""
        return np.abs(self.table.heights(points)) if self.table else np.full(len(points), np.inf)


def observe_part(part: Surface) -> Observation:
    dense = part.points[np.random.default_rng(0).choice(len(part), min(len(part), MOST_DENSE), replace=False)]
    surface = without_outliers(Surface(dense[:MOST_POINTS]))
    if len(surface) == len(part):
        surface.box = part.box
    distances, rows = nearest(surface.tree, surface.points[:PATCHES], min(NEIGHBOURS, len(surface)))
    normals = plane_normals(surface.points, distances, rows)
    return Observation(surface, normals, dense, share=len(dense) / len(part))


def observe(scene: Scene, part: Surface, one_view: bool) -> Observation:
    """Of some of the scene's points, taken as one camera's view or as a scan."""
    camera = camera_of(scene, part) if one_view else None
    if camera and camera.sees_around:
        kept = ~at_depth_edge(camera.image, part.points, STEEPEST, 4 * scene.noise)
        part = Surface(part.points[kept]) if kept.sum() >= max(FEWEST_POINTS, len(part) / 4) else part
    noise = max(scene.noise, PATCH_SHARE * scene.table.noise if scene.table else 0.0)
    pixels = scene.noise_pixels if camera else 0.0
    return replace(observe_part(part), noise=noise, noise_pixels=pixels, camera=camera, table=scene.table)


def camera_of(scene: Scene, part: Surface | None = None) -> Camera:
    """Masks with no background may each have been thinned or taken apart, so they say nothing about each other."""
    if part is None or len(scene.background) >= SAMPLED:
        return Camera(scene.viewpoint, scene.depth_image, len(scene.background) >= SAMPLED)
    own = next((row for row, other in enumerate(scene.parts) if other is part), -1)
    return Camera(scene.viewpoint, depth_image([part], scene.background[:0], scene.viewpoint), False, scene, own)
