"""A part's smallest oriented box: a frame that moves with the part, and so the root of all equivariance here."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from .jit import kernel
from .rigid import inverse, motion_of, moved

FACETS_TRIED = 24  # the largest of the hull's facets; the best box lies flat on one of them, or nearly so
PADDING = 0.004  # of the longest side, added to each, so that a flat part's box is still chosen by its outline
UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class Box:
    pose: np.ndarray  # (4, 4); its axes run from the longest side to the shortest
    size: np.ndarray  # (3,) full side lengths

    @property
    def centre(self) -> np.ndarray:
        return self.pose[:3, 3]

    @property
    def axes(self) -> np.ndarray:
        """As columns."""
        return self.pose[:3, :3]

    @property
    def corners(self) -> np.ndarray:
        return moved(self.pose, UNIT_CORNERS * self.size)

    def local(self, points: np.ndarray) -> np.ndarray:
        return moved(inverse(self.pose), points)

    def moved(self, motion: np.ndarray) -> Box:
        return Box(motion @ self.pose, self.size)


def smallest_box(points: np.ndarray) -> Box:
    """Moving the points moves the box with them: even the axes' signs follow from the points."""
    mean = points.mean(0)
    centred = points - mean
    principal = signed(np.linalg.eigh(centred.T @ centred)[1], centred)
    local = centred @ principal
    outline, normals = local, np.eye(3)
    try:
        hull = ConvexHull(local)
    except QhullError:  # a point, a line or a plane: the principal axes already hold its normal
        pass
    else:
        a, b, c = local[hull.simplices].swapaxes(0, 1)
        largest = np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1))[:FACETS_TRIED]
        outline, normals = local[hull.vertices], np.vstack([normals, hull.equations[largest, :3]])
    axes = principal @ _best_axes(np.ascontiguousarray(outline.T), normals, PADDING * np.ptp(local[:, 2]))
    spans = np.ptp(outline @ (principal.T @ axes), axis=0)
    axes = signed(axes[:, np.argsort(-spans)], centred)
    local = centred @ axes
    low, high = local.min(0), local.max(0)
    return Box(motion_of(axes, mean + axes @ (low + high) / 2), high - low)


def signed(axes: np.ndarray, centred: np.ndarray) -> np.ndarray:
    """Right-handed axes, the first two pointing the way in which the points are skewed."""
    along = centred @ axes[:, :2]
    first, second = (axes[:, :2] * np.where((along * along * along).sum(0) < 0, -1, 1)).T
    axes = np.column_stack([first, second, axes[:, 2]])
    axes[:, 2] *= np.sign(np.linalg.det(axes))
    return axes


@kernel
def _best_axes(outline: np.ndarray, normals: np.ndarray, padding: float) -> np.ndarray:
    """Stand the (3, N) outline on each normal and search the turn about it; then let the best box settle."""
    best, least = np.eye(3), np.inf
    for normal in normals:
        axes, volume = _turn_about(outline, normal.copy(), padding, np.int64(3))
        if volume < least * (1 - 1e-9):
            best, least = axes, volume
    for axis in (0, 1, 0, 1):
        axes, volume = _turn_about(outline, best[:, axis].copy(), padding, np.int64(6))
        if volume < least * (1 - 1e-9):
            best, least = axes, volume
    return best


@kernel
def _turn_about(outline: np.ndarray, normal: np.ndarray, padding: float, levels: int) -> tuple[np.ndarray, float]:
    x, y, z = normal[0], normal[1], normal[2]
    ux, uy, uz = (0.0, z, -y) if abs(x) < 0.7 else (-z, 0.0, x)
    length = np.sqrt(ux * ux + uy * uy + uz * uz)
    ux, uy, uz = ux / length, uy / length, uz / length
    vx, vy, vz = y * uz - z * uy, z * ux - x * uz, x * uy - y * ux
    count = outline.shape[1]
    flat = np.empty((2, count))
    bottom, top = np.inf, -np.inf
    for i in range(count):
        a, b, c = outline[0, i], outline[1, i], outline[2, i]
        flat[0, i], flat[1, i] = a * ux + b * uy + c * uz, a * vx + b * vy + c * vz
        bottom, top = min(bottom, a * x + b * y + c * z), max(top, a * x + b * y + c * z)
    angle, least, stride, reach = 0.0, np.inf, np.pi / 30, 7
    for _ in range(levels):
        middle = angle
        for k in range(-reach, reach + 1):
            cos, sin = np.cos(middle + k * stride), np.sin(middle + k * stride)
            left, right, near, far = np.inf, -np.inf, np.inf, -np.inf
            for i in range(count):
                p, q = cos * flat[0, i] + sin * flat[1, i], cos * flat[1, i] - sin * flat[0, i]
                left, right, near, far = min(left, p), max(right, p), min(near, q), max(far, q)
            area = (right - left + padding) * (far - near + padding)
            if area < least * (1 - 1e-9):
                angle, least = middle + k * stride, area
        stride, reach = stride / 4, 2
    cos, sin = np.cos(angle), np.sin(angle)
    axes = np.empty((3, 3))
    axes[0, 0], axes[1, 0], axes[2, 0] = cos * ux + sin * vx, cos * uy + sin * vy, cos * uz + sin * vz
    axes[0, 1], axes[1, 1], axes[2, 1] = cos * vx - sin * ux, cos * vy - sin * uy, cos * vz - sin * uz
    axes[0, 2], axes[1, 2], axes[2, 2] = x, y, z
    return axes, least * (top - bottom + padding)
