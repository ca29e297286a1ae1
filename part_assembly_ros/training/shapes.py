"""Whole shapes to learn a prior from: read from the user's files, stripped of any parts, and brought to one size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.box import signed
from ..learning.pose_model.kit import BoxedParts
from ..synthetic.cuts import cut
from ..synthetic.furniture.members import MIRROR, surface_points
from ..synthetic.furniture.variation import skinned, split, varied
from .assemblies import box_examples, facing_front
from .sources import objects_in, read_clouds, read_point_arrays

POINTS = 4096
SYMMETRIC = 1.5  # times the distance between a shape's own points, within which its mirror image must lie
VARIANTS = 8  # of each cut, which takes far longer to make than they do


def read_shapes(paths: Sequence[Path], upright: bool, rng: np.random.Generator) -> np.ndarray:
    """(M, POINTS, 3) clouds, centred, of RMS radius 1, and mirror-symmetric in x as far as they can be."""
    clouds = [cloud for file in objects_in(paths) for cloud in _read(file, upright, rng)]
    if not clouds:
        raise InputError(f"no shapes in {', '.join(map(str, paths))}")
    shapes = np.array([cloud[np.resize(rng.permutation(len(cloud)), POINTS)] for cloud in clouds], float)
    shapes -= shapes.mean(1, keepdims=True)
    return shapes / np.sqrt((shapes**2).sum(2).mean(1))[:, None, None]


def _read(path: Path, upright: bool, rng: np.random.Generator) -> list[np.ndarray]:
    if path.suffix.lower() != ".npz":
        clouds = np.vstack(read_clouds(path))[None]
    elif "part_count" in (arrays := read_point_arrays(path)):
        return [surface_points(skinned(boxes, False, rng), POINTS, rng) for boxes in box_examples(arrays)]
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


class Cuts:
    """An endless supply of kits, cut from whole shapes by their geometry alone."""

    def __init__(self, shapes: np.ndarray) -> None:
        self.shapes = shapes.astype(np.float16)  # each worker gets a copy

    def kits(self, rng: np.random.Generator) -> Iterator[tuple[str, BoxedParts]]:
        donor = None
        while True:
            cloud = np.unique(self.shapes[rng.integers(len(self.shapes))].astype(float), axis=0)
            tree, some = cKDTree(cloud), cloud[rng.integers(len(cloud), size=150)]
            boxes = cut(
                cloud, tree.query(some * MIRROR)[0].mean() < SYMMETRIC * tree.query(some, 2)[0][:, 1].mean(), rng
            )
            for _ in range(VARIANTS):
                variant = varied(split(boxes, rng), donor or boxes, rng)
                # Real parts are thinner than the pieces of a cut, and overlap at their joints.
                sizes = variant.sizes * np.exp(rng.normal(0, 0.05, variant.sizes.shape))[variant.families()]
                sizes = sizes + rng.uniform(-0.02, 0.04) * (sizes > 0.06)
                order = np.argsort(-sizes, 1)
                axes = np.take_along_axis(variant.axes, order[:, None], 2)
                axes[:, :, 2] *= np.sign(np.linalg.det(axes))[:, None]
                yield "", BoxedParts.of_boxes(variant.centres, axes, np.take_along_axis(sizes, order, 1))
            donor = boxes
