"""Parts from a cloud without labels: the table is removed, and what stands on it is clustered."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree

from ..clouds import MOST_PARTS, MOST_POINTS, finite_points
from ..errors import InputError
from ..geometry.rigid import carrying, inverse, moved, rotation_between
from .work_surface import BAND, WorkSurface

PLANE_POINTS, PLANE_TRIES = 4000, 200
FLATNESS = (
    0.004  # of the median distance of the points from their middle: the band in which a plane's votes are counted
)
TABLE_SHARE = 0.15  # of the points: a table has at least so many
LEVEL = 0.7  # the least upward component of a table's normal, where z is up
RAISED = 1.5  # times the table's thickness: over five deviations, which noise reaches at about one pixel in a frame
CELL = 2.0  # point spacings: the side of a cell on the table
LINK = 3.7  # cells: a wider gap parts two clusters. A patch without depth is seldom as wide.
FEWEST_IN_CELL = 2  # the flying pixels behind an edge are sparser
FEWEST_POINTS = 40
COVERED = 0.4  # of a plane's points: with so many under others, it is the underside of scanned parts, and no table
RIM = 2.0  # cells: what comes this near to the edge of the table, or of the view, may go on past it


def find_parts(points: ArrayLike, viewpoint: ArrayLike = (0, 0, 0)) -> tuple[dict[int, np.ndarray], np.ndarray]:
    """The parts among (N, 3) points that show a table, labelled from 1, and the background.

    The camera at `viewpoint` is above the table. If it is in the table's plane, z is up.
    """
    cloud = finite_points(points, "the cloud")
    if len(cloud) > MOST_POINTS:
        raise InputError(f"the cloud has {len(cloud):,} points; the limit is {MOST_POINTS:,}")
    for table in planes(cloud, np.asarray(viewpoint, dtype=float)):
        if (labels := clusters_on(table, cloud)).any():
            break
    else:
        raise InputError("the cloud shows no table with parts on it")
    if labels.max() > MOST_PARTS:
        raise InputError(f"there are {labels.max()} things on the table; the limit is {MOST_PARTS} parts")
    rows = np.flatnonzero(labels)
    return {label: cloud[rows[labels[rows] == label]] for label in range(1, labels.max() + 1)}, cloud[labels == 0]


def planes(cloud: np.ndarray, viewpoint: np.ndarray) -> list[WorkSurface]:
    """The large ones by RANSAC, facing the viewpoint. Of a bench and the floor round it, the bench comes first."""
    rng, found = np.random.default_rng(0), []
    points = cloud[rng.integers(len(cloud), size=PLANE_POINTS)] if len(cloud) >= 2 * FEWEST_POINTS else cloud[:0]
    reach = FLATNESS * np.median(np.linalg.norm(points - np.median(points, 0), axis=1)) if len(points) else 0.0
    while reach and len(points) >= TABLE_SHARE * PLANE_POINTS:
        a, b, c = points[rng.integers(len(points), size=(3, PLANE_TRIES))]
        normals = np.cross(b - a, c - a)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        best = ((np.abs(points @ normals.T - (a * normals).sum(1)) < reach).sum(0) * normals.any(1)).argmax()
        origin, normal, band = a[best], normals[best], reach
        for _ in range(6):  # the band grows or shrinks to the noise
            near = points[np.abs((points - origin) @ normal) <= band]
            origin, normal = near.mean(0), np.linalg.eigh(np.cov(near.T))[1][:, 0]
            band = max(BAND * float(((near - origin) @ normal).std()), reach / 4)
        if len(near) < TABLE_SHARE * PLANE_POINTS:
            break
        height = (viewpoint - origin) @ normal
        normal = normal * np.copysign(1, height if abs(height) > 10 * band else normal[2])
        found.append(WorkSurface(carrying(rotation_between(np.eye(3)[2], normal), np.zeros(3), origin), band))
        points = points[np.abs(found[-1].heights(points)) > band]

    def is_under_another(plane: WorkSurface) -> bool:
        others = (other for other in found if other is not plane and other.normal @ plane.normal > LEVEL)
        return any(plane.heights(other.pose[:3, 3]) > 0 for other in others)

    return sorted(found, key=is_under_another)


def clusters_on(table: WorkSurface, cloud: np.ndarray) -> np.ndarray:
    """A label for each point, 0 for the background. Shadows on the table are clustered: they join a part's faces."""
    local, labels = moved(inverse(table.pose), cloud), np.zeros(len(cloud), int)
    raised = np.flatnonzero(local[:, 2] > RAISED * table.thickness)
    level = local[np.abs(local[:, 2]) <= table.thickness, :2]
    if len(raised) < FEWEST_POINTS or np.linalg.matrix_rank(level - level[0]) < 2:
        return labels
    spacing = min(spacing_of(local[raised]), spacing_of(level))  # a distant wall is sparser than the parts
    above = local[raised[:: 1 + len(raised) // (10 * PLANE_POINTS)], :2]
    gaps = KDTree(above).query(level[:: 1 + len(level) // PLANE_POINTS])[0]
    if np.mean(gaps < CELL * spacing) > COVERED:
        return labels
    grid = np.floor(local[raised, :2] / (cell := CELL * max(spacing, 1e-9)))
    _, firsts, cells, counts = np.unique(grid @ [1, 1j], return_index=True, return_inverse=True, return_counts=True)
    full = np.flatnonzero(counts >= FEWEST_IN_CELL)
    pairs = full[KDTree(grid[firsts[full]]).query_pairs(LINK, output_type="ndarray")]
    groups = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(firsts),) * 2), directed=False)[1]
    edges = ConvexHull(level[:: 1 + len(level) // (10 * PLANE_POINTS)], qhull_options="QJ").equations
    at_rim = (local[raised[firsts], :2] @ edges[:, :2].T + edges[:, 2]).max(1) > -RIM * cell
    is_part = (np.bincount(groups, counts) >= FEWEST_POINTS) & (np.bincount(groups, at_rim) == 0)
    labels[raised] = (np.cumsum(is_part) * is_part)[groups[cells]]
    return labels


def spacing_of(points: np.ndarray) -> float:
    """The side of the square that each point stands for, from a sample. Twelve neighbours fill a radius of two."""
    some = points[np.random.default_rng(0).choice(len(points), min(len(points), 10 * PLANE_POINTS), replace=False)]
    radii = KDTree(some).query(some[:PLANE_POINTS], 13)[0][:, -1]
    return float(np.median(radii) / 2 * np.sqrt(len(some) / len(points)))
