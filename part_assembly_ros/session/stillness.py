"""Whether a mask shows what an earlier one did. Most frames of a camera do, and need no estimator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.jit import kernel
from ..geometry.rigid import move_xyz, moved
from ..geometry.surface import Surface
from ..preparation.depth_image import SAMPLED, DepthImage, project
from ..preparation.scene import Scene, Sensor
from ..preparation.views import View

MOST_POINTS = 20_000  # of a mask, that are compared
BORDER = 8  # pixels around a mask
MARGIN, DRIFT = 5.0, 1.5  # standard deviations of the noise: for a point, and for the mean of all
LEAST_NOISE = 1e-4  # metres
FEWEST_CHANGED, CHANGED = (
    (8, 16),
    (0.001, 0.008),
)  # points, and shares of all, that a sensor's outliers and edges stay under
SHRUNK = 0.97  # a mask of several parts that keeps less of its points may have lost one


@dataclass(frozen=True, eq=False)
class KeyFrame:
    """One mask as it was when it was last worked out, and the parts that it showed."""

    parts: frozenset[int]
    points: np.ndarray
    cleaned: Surface
    sensor: Sensor
    viewpoint: np.ndarray
    image: DepthImage | None  # around the mask, if a camera took it
    has_background: bool
    noise: float

    @classmethod
    def of(cls, scene: Scene, row: int, parts: frozenset[int]) -> "KeyFrame":
        mask, sensor, has_background = scene.masks[row], scene.sensor, len(scene.background) >= SAMPLED
        noise = max(scene.noise, scene.table.noise if scene.table else 0.0, LEAST_NOISE)
        image = cropped(scene.depth_image, thinned(mask.points)) if scene.view is View.CAMERA else None
        return cls(parts, mask.points.copy(), scene.parts[row], sensor, scene.viewpoint, image, has_background, noise)

    @cached_property
    def own(self) -> tuple[int, int, float]:
        """The differences of its own points: a pixel keeps only the least depth of those that fall in it."""
        assert self.image is not None
        return _differences(self.image, thinned(self.points), MARGIN * self.noise, self.has_background)

    def shows(self, points: np.ndarray, viewpoint: np.ndarray) -> bool:
        if self.image is None:
            return np.array_equal(points, self.points)
        if np.abs(viewpoint - self.viewpoint).max() > self.noise:
            return False
        if len(points) < SHRUNK * len(self.points) and len(self.parts) > 1:
            return False
        margin, some = MARGIN * self.noise, thinned(points)
        if _differences(self.image, some[:: 1 + len(some) // 8].copy(), margin, self.has_background)[0] > 3:
            return False
        changed, at_edges, offset = np.subtract(_differences(self.image, some, margin, self.has_background), self.own)
        few = np.maximum(FEWEST_CHANGED, np.multiply(CHANGED, len(some)))
        return bool(changed <= few[0] and at_edges <= few[1] and abs(offset) < DRIFT * self.noise)


def thinned(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points[:: 1 + len(points) // MOST_POINTS])


def cropped(image: DepthImage, points: np.ndarray) -> DepthImage:
    local = moved(image.camera_from_world, points)
    pixels = image.centre + image.focal * local[:, :2] / local[:, 2:].clip(min=1e-9)
    low, high = np.clip([pixels.min(0) - BORDER, pixels.max(0) + BORDER], 0, image.depths.shape).astype(int)
    centre = float(image.centre[0] - low[0]), float(image.centre[1] - low[1])
    return image._replace(centre=centre, depths=image.depths[low[0] : high[0], low[1] : high[1]].copy())


@kernel
def _differences(image: DepthImage, points: np.ndarray, margin: float, has_background: bool) -> tuple[int, int, float]:
    """How many points have another depth than all the pixels around theirs, and how many than their own pixel.

    Also the mean offset in depth of the others.
    """
    changed, at_edges, total, count = 0, 0, 0.0, 0
    for i in range(len(points)):
        x, y, z = move_xyz(image.camera_from_world, points[i, 0], points[i, 1], points[i, 2])
        u, v = project(image, x, y, z)
        if not u:
            changed += 1
            continue
        low, high, complete = np.inf, -np.inf, True
        for a in range(u - 1, u + 2):
            for b in range(v - 1, v + 2):
                complete &= image.depths[a, b] < np.inf
                if image.depths[a, b] < np.inf:
                    low, high = min(low, image.depths[a, b]), max(high, image.depths[a, b])
        if low == np.inf:
            changed += not has_background
        elif z < low - margin or (complete and z > high + margin):
            changed += 1
        elif abs(z - image.depths[u, v]) < margin:
            total, count = total + z - image.depths[u, v], count + 1
        else:
            at_edges += image.depths[u, v] < np.inf
    return changed, at_edges, total / max(count, 1)
