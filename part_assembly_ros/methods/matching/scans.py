"""From raw clouds of any size, density and noise to even, smooth, oriented samples at one common spacing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry.box import signed
from ...geometry.neighbours import nearest, tree_of
from ...geometry.normals import turned_outward
from ...geometry.quadrics import local_quadrics
from ...geometry.rigid import carrying
from ...geometry.surface import Surface
from ...geometry.thinning import cell_means, spread_out
from .workers import in_parallel

POINTS_IN_ALL = 42_000  # the spacing is widened until there are no more than this,
POINTS_A_PIECE = 2200  # or than this for each piece: finer detail costs time and seldom decides a match
GLANCE = 8000  # points of a piece from which its area is judged
CELL = 0.6  # spacings: points closer than this are averaged
SITE_GAP = 0.72  # spacings between the samples that are kept
KEY_GAP = 2.0  # spacings between keys, the samples that get a descriptor
STRAY = 4.5  # spacings: a point with fewer than five others this near is not on the surface
NEIGHBOURS = 12


@dataclass(frozen=True, eq=False)
class Scan:
    """One piece about its centre, its longest axis along x, in spacings. The first `keys` samples are the keys."""

    scan_from_observed: np.ndarray  # (4, 4) rigid, in metres
    cloud: np.ndarray  # (M, 3) every point, not smoothed
    points: np.ndarray  # (N, 3)
    normals: np.ndarray  # (N, 3) outward
    bends: np.ndarray  # (N,) mean curvature, positive in a hollow
    roughness: np.ndarray  # (N,) what a quadric cannot explain, noise included
    neighbours: np.ndarray  # (N, NEIGHBOURS) rows, itself first
    keys: int


@dataclass(frozen=True, eq=False)
class Scans:
    pieces: list[Scan]
    spacing: float  # metres
    noise: float  # spacings


def prepare(clouds: Sequence[np.ndarray]) -> Scans:
    frames = [principal_frame(cloud) for cloud in clouds]
    local = [(cloud - cloud.mean(0)) @ frame[:3, :3].T for cloud, frame in zip(clouds, frames)]
    spacing = common_spacing(local)
    surfaces = in_parallel(lambda cloud: evened(cloud / spacing), local)
    noise = noise_of(surfaces)
    return Scans(in_parallel(lambda i: scan_of(surfaces[i], frames[i], noise), range(len(clouds))), spacing, noise)


def principal_frame(cloud: np.ndarray) -> np.ndarray:
    centre = cloud.mean(0)
    centred = cloud[:: 1 + len(cloud) // POINTS_IN_ALL] - centre
    axes = signed(np.linalg.eigh(centred.T @ centred)[1][:, ::-1], centred)
    return carrying(axes.T, centre, np.zeros(3))


def common_spacing(clouds: Sequence[np.ndarray]) -> float:
    """The spacing at which most of the surface was scanned, or a wider one that keeps the work bounded."""
    areas, counts = np.array(in_parallel(area_and_count, clouds)).T
    order = np.argsort(areas / counts)
    shares = np.cumsum(areas[order]) / areas.sum()
    typical = np.interp([0.3, 0.5, 0.7], shares, (areas / counts)[order]).mean()
    return float(np.sqrt(max(typical, areas.sum() / max(POINTS_IN_ALL, POINTS_A_PIECE * len(clouds)))))


def area_and_count(cloud: np.ndarray) -> tuple[float, float]:
    """A piece's area, and how many distinct points it has."""
    drawn = Surface(cloud).sample(GLANCE)
    glance = Surface(cell_means(drawn, 1e-6 * np.ptp(drawn[:, 0])))
    k = min(NEIGHBOURS + 1, len(glance))
    squares = nearest(glance.tree, glance.sample(600), k)[0][:, -1] ** 2
    each = np.pi * np.minimum(squares, 4 * np.median(squares)).mean() / (k - 1)
    return each * len(glance), len(cloud) * len(glance) / len(drawn)


def evened(cloud: np.ndarray) -> Surface:
    """Without excess density, and without stray points, which would stretch every grid."""
    points = cell_means(cloud, CELL)
    points = points[np.argsort(points @ [1e3, 1e3 * np.pi, 1e3 * np.e] % 1)]  # shuffled, whatever the order given
    surface = Surface(points)
    lonely = nearest(surface.tree, surface.tree.points, 6, STRAY)[1][:, -1] < 0
    if not lonely.any() or (~lonely).sum() < NEIGHBOURS:
        return surface
    return Surface(np.delete(points, surface.tree.index[lonely], axis=0))


def noise_of(surfaces: Sequence[Surface]) -> float:
    """The smoothest places show the scanner's noise and nothing else."""
    fits = [local_quadrics(s.points, s.tree, s.points[: 1 + len(s) // 20], 28).residuals for s in surfaces]
    return float(1.2 * np.quantile(np.concatenate(fits), 0.15))


def scan_of(surface: Surface, frame: np.ndarray, noise: float) -> Scan:
    sites = surface.points[spread_out(surface.points, SITE_GAP)]
    is_key = spread_out(sites, KEY_GAP)
    sites = sites[np.lexsort((*(sites // 6).T, ~is_key))]  # near in space is near in memory
    fit = local_quadrics(surface.points, surface.tree, sites, int(13 + 60 * min(noise, 0.6)))
    # What exceeds the noise is a crease or true roughness, and is not to be smoothed away.
    share = np.minimum(1, (1.6 * noise / (fit.residuals + 1e-9)) ** 2)
    points = sites + fit.normals * (share * fit.offsets)[:, None]
    rows = nearest(tree_of(points), points, min(NEIGHBOURS, len(points)))[1]
    rows = rows[:, np.arange(NEIGHBOURS) % rows.shape[1]]
    normals = turned_outward(points, fit.normals, rows, 1.15)
    bends = fit.bends * np.einsum("ij,ij->i", normals, fit.normals)
    return Scan(frame, surface.points, points, normals, bends, fit.residuals, rows, int(is_key.sum()))


def landmarks_of(scans: Scans) -> np.ndarray:
    """(P, 6, 3) points with each piece's centre and inertia: they move, on the mean, as far as the piece does."""
    reach = np.sqrt(3) * np.array([np.diag(scan.points.std(0)) for scan in scans.pieces])
    return np.concatenate([reach, -reach], axis=1)
