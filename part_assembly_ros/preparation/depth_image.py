"""One camera's points as an image again, so that a place's pixel, and the depth measured there, are found at once.

A cloud does not say where its pixels were. So this is the image of a virtual pinhole at the same place, with pixels
of about the same size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..geometry.jit import inlined, kernel
from ..geometry.rigid import carrying, move_xyz, moved, rotation_between
from ..geometry.surface import Surface

PIXEL = 1.1  # of the camera's own: with any smaller, a tilted grid would leave some empty
SAMPLED, SIZED_BY = 1000, 3  # points of each cloud, and the largest masks, from which the pixel's size is read
WIDEST, MOST_PIXELS = 2.0, 2000  # the tangent of half the field of view; along a side of the image
MOST_SPLAT = 4  # pixels around a point of a thinned background, that it stands for


class DepthImage(NamedTuple):
    camera_from_world: np.ndarray  # (4, 4); z looks at the parts
    focal: float  # pixels
    centre: tuple[float, float]
    depths: np.ndarray  # (W, H) the least z in each pixel; infinite where nothing was measured


def depth_image(masks: Sequence[Surface], background: np.ndarray, viewpoint: np.ndarray) -> DepthImage:
    """`background` may be a sample, in random order."""
    samples = [mask.sample(SAMPLED) for mask in masks]
    ahead = np.mean([sample.mean(0) for sample in samples], 0) - viewpoint
    rotation = rotation_between(ahead / np.linalg.norm(ahead), np.eye(3)[2])
    camera_from_world = carrying(rotation, viewpoint, np.zeros(3))

    def on_film(points: np.ndarray) -> np.ndarray:
        local = moved(camera_from_world, points)
        return np.c_[(local[:, :2] / local[:, 2:].clip(min=1e-9)).clip(-WIDEST, WIDEST), np.zeros(len(points))]

    def spacing(sample: np.ndarray, count: int) -> float:
        return Surface(on_film(sample)).spacing * np.sqrt(len(sample) / count)

    largest = np.argsort([len(mask) for mask in masks])[-SIZED_BY:]
    film = on_film(np.vstack([*samples, background[:SAMPLED]]))[:, :2]
    pixel = PIXEL * np.median([spacing(samples[i], len(masks[i])) for i in largest])
    margin = 0.05 * np.ptp(film, axis=0).max()
    low, high = film.min(0) - margin, film.max(0) + margin
    focal = 1 / max(pixel, (high - low).max() / MOST_PIXELS, 1e-9)
    depths = np.full(((high - low) * focal + 3).astype(int), np.inf, np.float32)
    image = DepthImage(camera_from_world, float(focal), (float(1 - low[0] * focal), float(1 - low[1] * focal)), depths)
    for mask in masks:
        _splat(image, mask.points, 0)
    if len(background) >= SAMPLED:  # too few are no image of the surroundings
        radius = round(0.55 * focal * spacing(background[:SAMPLED], len(background)) - 0.2)
        rest = image._replace(depths=np.full_like(depths, np.inf))
        _splat(rest, np.ascontiguousarray(background), min(radius, MOST_SPLAT))
        np.copyto(depths, rest.depths, where=np.isinf(depths))
    return image


@inlined
def project(image: DepthImage, x: float, y: float, z: float) -> tuple[int, int]:
    """For kernels: the pixel of a place in the camera's frame. Its column is 0 if it is not well inside the image."""
    u, v = image.centre[0] + image.focal * x / z, image.centre[1] + image.focal * y / z
    if z > 0 and 1 <= u < image.depths.shape[0] - 1 and 1 <= v < image.depths.shape[1] - 1:
        return int(u), int(v)
    return 0, 0


@inlined
def least_depth(depths: np.ndarray, u: int, v: int) -> float:
    """For kernels: the least depth that was measured in a pixel and the eight around it."""
    nearest = np.inf
    for i in range(u - 1, u + 2):
        for j in range(v - 1, v + 2):
            nearest = min(nearest, depths[i, j])
    return nearest


@kernel
def at_depth_edge(image: DepthImage, points: np.ndarray, slope: float, noise: float) -> np.ndarray:
    """Which points lie just behind a step in depth, where a sensor blends the near surface with the far one."""
    found = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = move_xyz(image.camera_from_world, points[i, 0], points[i, 1], points[i, 2])
        u, v = project(image, x, y, z)
        if u:
            found[i] = z - least_depth(image.depths, u, v) > slope * z / image.focal + noise
    return found


@kernel
def _splat(image: DepthImage, points: np.ndarray, radius: int) -> None:
    depths = image.depths
    for i in range(len(points)):
        x, y, z = move_xyz(image.camera_from_world, points[i, 0], points[i, 1], points[i, 2])
        u, v = project(image, x, y, z)
        if u:
            for a in range(max(u - radius, 0), min(u + radius + 1, depths.shape[0])):
                for b in range(max(v - radius, 0), min(v + radius + 1, depths.shape[1])):
                    depths[a, b] = min(depths[a, b], z)
