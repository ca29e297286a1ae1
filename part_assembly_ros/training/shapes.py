"""Whole shapes to learn from: read from the user's files, stripped of any parts, and divided by geometry alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.box import signed
from ..learning.pose_model.kit import BoxedParts
from ..synthetic.cuboids import cuboids
from ..synthetic.cuts import FEWEST_POINTS, cut
from ..synthetic.furniture.members import MIRROR, surface_points
from ..synthetic.furniture.variation import Boxes, skinned, split, varied
from .assemblies import box_examples, facing_front
from .sources import objects_in, read_clouds, read_point_arrays

POINTS = 4096
DENSE = 768  # points of a cloud with regions
MOST_REGIONS = 32
COVERED = 0.9  # share of a shape's points that cuboids must cover to stand for it
CUTS = 6  # of a shape that they do not cover
ROUNDED = 0.4  # share of the cuboids' variants that are rounded, tapered and bowed, as real shapes are
SYMMETRIC = 1.25  # times the distance between a shape's own points, within which its mirror image must lie


def read_shapes(paths: Sequence[Path], upright: bool, rng: np.random.Generator) -> np.ndarray:
    """(M, POINTS, 3) clouds, centred, of RMS radius 1, and mirror-symmetric in x as far as they can be."""
    clouds = [cloud for file in objects_in(paths) for cloud in _read(file, upright, rng)]
    if not clouds:
        raise InputError(f"no shapes in {', '.join(map(str, paths))}")
    shapes = np.array([cloud[np.resize(rng.permutation(len(cloud)), POINTS)] - cloud.mean(0) for cloud in clouds], "f4")
    shapes -= shapes.mean(1, keepdims=True)
    return shapes / np.sqrt((shapes**2).sum(2).mean(1))[:, None, None]


def _read(path: Path, upright: bool, rng: np.random.Generator) -> list[np.ndarray]:
    if path.suffix.lower() != ".npz":
        clouds = np.vstack(read_clouds(path))[None]
    elif "part_count" in (arrays := read_point_arrays(path)):
        members = (skinned(boxes, False, rng) for boxes in box_examples(arrays))
        return [surface_points(whole, POINTS, rng) for whole in members]
    else:
        clouds = arrays["points"].reshape(-1, *arrays["points"].shape[-2:]).astype(float)
    return [facing_front([cloud])[0] if upright else squared_up(cloud) for cloud in clouds]


def squared_up(cloud: np.ndarray) -> np.ndarray:
    """For a shape at any angle: on its principal axes, with x across its best mirror plane and z the thinnest left."""
    cloud = cloud - cloud.mean(0)
    local = cloud @ np.linalg.eigh(np.cov(cloud.T))[1][:, ::-1]
    tree = cKDTree(local)
    across = int(np.argmin([(tree.query(local[::4] * signs)[0] ** 2).mean() for signs in 1 - 2 * np.eye(3)]))
    axes = signed(np.eye(3)[:, [*(axis for axis in range(3) if axis != across), across]], local)
    return local @ axes[:, [2, 0, 1]]


def mirror_plane(cloud: np.ndarray) -> float | None:
    """The x about which a shape is symmetric, if it is. The mean of its points misses that by more than a box may."""
    tree, some = cKDTree(cloud), cloud[:: max(1, len(cloud) // 200)]
    middles = np.quantile(cloud[:, 0], [0.002, 0.998]).mean() + np.linspace(-0.012, 0.012, 7)
    gaps = tree.query(some * MIRROR + 2 * middles[:, None, None] * [1, 0, 0])[0].mean(1)
    return float(middles[gaps.argmin()]) if gaps.min() < SYMMETRIC * tree.query(some, 2)[0][:, 1].mean() else None


@dataclass(frozen=True, eq=False)
class Shape:
    """A whole shape, and the ways in which its geometry divides it into boxes. Its diagonal is 2."""

    divisions: list[Boxes]
    cloud: np.ndarray | None  # None if the boxes' surfaces are the shape

    @classmethod
    def of(cls, cloud: np.ndarray, rng: np.random.Generator) -> Shape:
        cloud = rng.permutation(np.unique(cloud.astype(float), axis=0))
        plane, scale = mirror_plane(cloud), 2 / np.linalg.norm(np.ptp(cloud, axis=0))
        cloud = cloud - [plane or 0, 0, 0]
        boxes, covered = cuboids(cloud, plane is not None, rng)
        if covered >= COVERED and len(boxes.sizes) > 1:
            return cls([Boxes(scale * boxes.centres, boxes.axes, scale * boxes.sizes)], None)
        return cls([cut(cloud, plane is not None, rng) for _ in range(CUTS)], (scale * cloud).astype(np.float16))

    def division(self, rng: np.random.Generator) -> Boxes:
        return self.divisions[rng.integers(len(self.divisions))]


class Divisions:
    """An endless supply of objects in parts that nobody labelled: the shapes' divisions, varied anew each time."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.shapes = shapes

    def shape(self, rng: np.random.Generator) -> Shape:
        return self.shapes[int(rng.integers(len(self.shapes)))]

    def variant(self, shape: Shape, rng: np.random.Generator) -> Boxes:
        boxes = shape.division(rng)
        boxes = varied(split(boxes, rng) if rng.random() < 0.5 else boxes, self.shape(rng).division(rng), rng)
        sizes = boxes.sizes * np.exp(rng.normal(0, 0.02, boxes.sizes.shape))[boxes.families()]
        return Boxes(boxes.centres, boxes.axes, sizes)

    def kits(self, rng: np.random.Generator) -> Iterator[tuple[str, BoxedParts]]:
        while True:
            boxes = self.variant(self.shape(rng), rng)
            order = np.argsort(-boxes.sizes, 1)
            axes = np.take_along_axis(boxes.axes, order[:, None], 2)
            axes[:, :, 2] *= np.sign(np.linalg.det(axes))[:, None]
            yield "", BoxedParts.of_boxes(boxes.centres, axes, np.take_along_axis(boxes.sizes, order, 1))

    def clouds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, DENSE, 5): each point, its region, and the area that it stands for. The regions are in order."""
        return np.array([_in_regions(self.regions(self.shape(rng), rng), rng) for _ in range(count)], np.float16)

    def regions(
        self, shape: Shape, rng: np.random.Generator, points: int = DENSE // 3
    ) -> list[tuple[np.ndarray, float]]:
        """The points of each region, and its area."""
        if shape.cloud is None:
            members = skinned(self.variant(shape, rng), rng.random() < ROUNDED, rng)
            return [(member.points(points, rng), member.faces.sum()) for member in members]
        boxes = shape.division(rng)
        beyond = np.abs((shape.cloud - boxes.centres[:, None]) @ boxes.axes) - boxes.sizes[:, None] / 2
        nearest = (np.linalg.norm(beyond.clip(0), axis=2) + 0.2 * np.abs(beyond.max(2))).argmin(0)
        counts = np.bincount(nearest).tolist()
        return [(shape.cloud[nearest == box], count) for box, count in enumerate(counts) if count >= FEWEST_POINTS]


def _in_regions(regions: list[tuple[np.ndarray, float]], rng: np.random.Generator) -> np.ndarray:
    """Small regions get more than their share of the points, so that each one's form is known."""
    shares = np.array([area for _, area in regions[:MOST_REGIONS]], float)
    shares /= shares.sum()
    counts = np.diff(np.round(DENSE * np.r_[0, np.cumsum(shares**0.4)] / (shares**0.4).sum()).astype(int))
    points = np.vstack([np.resize(rng.permutation(own), (count, 3)) for (own, _), count in zip(regions, counts)])
    areas = np.repeat(shares / counts.clip(1), counts)
    points = points - [0, 1, 1] * (areas @ points)
    return np.c_[points / np.sqrt((areas @ points**2).sum()), np.repeat(range(len(counts)), counts), DENSE * areas]
