"""Whole shapes to learn a prior from: read from the user's files, stripped of any parts, and brought to one size."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from ..errors import InputError
from ..geometry.box import signed
from .assemblies import box_examples, facing_front, files_in, read_arrays
from .furniture.members import surface_points
from .furniture.variation import skinned

POINTS = 2048


def read_shapes(paths: Sequence[Path], upright: bool, rng: np.random.Generator) -> np.ndarray:
    """(M, POINTS, 3) clouds, centred, of RMS radius 1, and mirror-symmetric in x as far as they can be."""
    clouds = [cloud for file in files_in(paths) for cloud in _read(file, upright, rng)]
    if not clouds:
        raise InputError(f"no shapes in {', '.join(map(str, paths))}")
    shapes = np.array([cloud[rng.choice(len(cloud), POINTS, replace=len(cloud) < POINTS)] for cloud in clouds], float)
    shapes -= shapes.mean(1, keepdims=True)
    return shapes / np.sqrt((shapes**2).sum(2).mean(1))[:, None, None]


def _read(path: Path, upright: bool, rng: np.random.Generator) -> list[np.ndarray]:
    if path.suffix.lower() != ".npz":
        from ..io.parts import read_parts

        clouds = np.vstack([part.points for part in read_parts([path])])[None]
    elif "part_count" in (arrays := read_arrays(path)):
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
