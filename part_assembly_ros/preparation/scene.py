"""What the robot sees. Each fact about it is worked out here, once, when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ..clouds import FEWEST_POINTS, background_sample, checked_parts, finite_points
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from .cleaning import cleaned
from .completion import completed
from .depth_image import PIXEL, DepthImage, depth_image
from .noise import correlation_area, noise_sigma
from .views import Rays, View, kind_of_view
from .work_surface import WorkSurface, lowest_level, plane_under

NOISE_CELL = 20  # pixels: more than a stereo camera's matching window
THINNEST = 3e-7  # metres, in the mean square: points that are nearer to a line show no surface
DENSEST = 200_000  # points a part; more add nothing but time


class Setup(TypedDict, total=False):
    """The arguments of `Scene.of` that describe the robot's cell, and not the view."""

    site: np.ndarray | None
    z_is_up: bool
    arm_base: ArrayLike


class Sensor(NamedTuple):
    """The facts of a scene that its next frame shares."""

    noise: float
    view: View
    noise_pixels: float


@dataclass(frozen=True, eq=False)
class Scene:
    """The cleaned parts by ascending label, and what else is known, all in one frame."""

    labels: tuple[int, ...]
    parts: tuple[Surface, ...]
    masks: tuple[Surface, ...]  # as they came, with those that `only` has left out
    background: np.ndarray  # (N, 3) in random order, so that its first rows are a fair sample; perhaps none
    viewpoint: np.ndarray  # (3,) the origin of the frame in which the cloud came: a camera, if it is one view
    table: WorkSurface | None  # the plane on which the parts lie, if the background shows one
    surface: WorkSurface  # on which to build
    arm_base: np.ndarray  # (3,) from which the setting `reach` counts
    _completed: dict[Surface, Surface] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        clouds: Mapping[int, ArrayLike],
        background: ArrayLike | None = None,
        viewpoint: ArrayLike = (0, 0, 0),
        site: np.ndarray | None = None,
        z_is_up: bool = True,
        arm_base: ArrayLike = (0, 0, 0),
        known: Mapping[int, Surface] | None = None,
    ) -> Scene:
        """From the arguments of `Assembler.assemble`. The parts that are `known` have been cleaned before."""
        masks = {label: Surface(points) for label, points in checked_parts(clouds).items()}
        rest = finite_points(np.empty((0, 3)) if background is None else background, "the background")
        rest = background_sample(rest)
        table = plane_under(list(masks.values()), rest, z_is_up)
        known = known or {}
        parts = tuple(
            known.get(label) or Surface(cleaned(mask.sample(DENSEST), table)) for label, mask in masks.items()
        )
        if site is None:
            surface = table or lowest_level(parts, z_is_up)
        else:
            surface = WorkSurface(np.array(site, dtype=float), table.thickness if table else 0.0, is_site=True)
        eye, base = np.array(viewpoint, dtype=float), np.array(arm_base, dtype=float)
        return cls(tuple(masks), parts, tuple(masks.values()), rest, eye, table, surface, base)

    @property
    def up(self) -> np.ndarray:
        return self.surface.normal

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the points from their surfaces."""
        return noise_sigma(self.parts, one_layer=True) if self.view is View.CAMERA else self._two_sided_noise

    @cached_property
    def _two_sided_noise(self) -> float:
        return noise_sigma(self.parts)

    @cached_property
    def view(self) -> View:
        return kind_of_view(self.parts, self.viewpoint, self._two_sided_noise, self.table is not None)

    @cached_property
    def depth_image(self) -> DepthImage:
        """Of everything in view, taking the cloud for one camera's."""
        return depth_image(self.masks, self.background, self.viewpoint)

    @cached_property
    def noise_pixels(self) -> float:
        """How many of a camera's pixels share an error, as the table shows it; 0 where none does."""
        if self.table is None:
            return 0.0
        local = moved(inverse(self.table.pose), self.background)
        distance = np.linalg.norm(self.table.pose[:3, 3] - self.viewpoint)
        on_table = local[np.abs(local[:, 2]) < self.table.thickness]
        pixel = distance / self.depth_image.focal
        return correlation_area(on_table, NOISE_CELL * pixel) * (PIXEL / pixel) ** 2 if len(on_table) else 0.0

    @cached_property
    def rays(self) -> Rays:
        """To the parts, and then to the background."""
        return Rays.of([*self.parts, Surface(self.background)], self.viewpoint)

    def whole(self, index: int) -> Surface:
        """As much of a part as is known or must be assumed: seen from above, it is solid down to the table."""
        part = self.parts[index]
        if self.table and part not in self._completed:
            self._completed[part] = completed(part, self.table) or part
        return self._completed.get(part, part)

    def usable(self) -> list[int]:
        """The parts that have a shape to speak of."""
        return [i for i, part in enumerate(self.parts) if len(part) >= FEWEST_POINTS and not is_line(part.points)]

    def with_parts(self, labels: tuple[int, ...], parts: tuple[Surface, ...]) -> Scene:
        """The same surroundings and sensor, with parts of which all is known."""
        scene = replace(self, labels=labels, parts=parts, _completed={part: part for part in parts})
        return scene.with_sensor(self.sensor)

    @property
    def sensor(self) -> Sensor:
        return Sensor(self.noise, self.view, self.noise_pixels if self.view is View.CAMERA else 0.0)

    def with_sensor(self, sensor: Sensor) -> Scene:
        """For a cloud of a sensor that an earlier one has shown."""
        self.__dict__.update(sensor._asdict())
        return self

    def only(self, indices: list[int]) -> Scene:
        if len(indices) == len(self.parts):
            return self
        labels, parts = tuple(self.labels[i] for i in indices), tuple(self.parts[i] for i in indices)
        return replace(self, labels=labels, parts=parts)


def is_line(points: np.ndarray) -> bool:
    return bool(np.linalg.svd(points - points[0], compute_uv=False)[1] < THINNEST * np.sqrt(len(points)))
