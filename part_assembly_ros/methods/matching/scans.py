"""From raw clouds of any size, density and noise to even, smooth, oriented samples at one common spacing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...geometry.box import signed
from ...geometry.neighbours import nearest, tree_of
from ...geometry.normals import turned_outward
from ...geometry.quadrics import local_quadrics
from ...geometry.rigid import carrying, inverse, moved
from ...geometry.surface import Surface
from ...geometry.thinning import cell_means, spread_out
from ...geometry.workers import in_parallel
from .models import Models
from .polish import Draft, Polished, polished

POINTS_IN_ALL = 42_000  # the spacing is widened until there are no more than this,
POINTS_A_PIECE = 2200  # or than this for each piece: finer detail costs time and seldom decides a match
GLANCE = 8000  # points of a piece from which its area is judged
CELL = 0.6  # spacings: points closer than this are averaged
SITE_GAP = 0.72  # spacings between the samples that are kept
KEYPOINT_GAP = 2.0  # spacings between keys, the samples that get a descriptor
SEAM_KEYPOINT_GAP = 1.6  # closer along an edge, which has few
STRAY = 4.5  # spacings: a point with fewer than five others this near is not on the surface
NEIGHBOURS, NEAREST = 20, 12  # samples that the polisher sees, and that later stages do
ON_SEAM = 0.4  # the chance from which a sample counts as on the skin's edge


@dataclass(frozen=True, eq=False)
class Scan:
    """One piece about its centre, its longest axis along x, in spacings. The first `keys` samples are the keys."""

    scan_from_observed: np.ndarray  # (4, 4) rigid, in metres
    samples: Polished
    bends: np.ndarray  # (N,) mean curvature, positive in a hollow
    roughness: np.ndarray  # (N,) what a quadric cannot explain, noise included
    neighbours: np.ndarray  # (N, NEAREST) rows, itself first
    keypoints: int

    @property
    def points(self) -> np.ndarray:
        return self.samples.points

    @cached_property
    def on_seam(self) -> np.ndarray:
        return self.samples.edge > ON_SEAM

    @cached_property
    def places(self) -> np.ndarray:
        """Where each sample would meet its mate: one on a seam does so at the edge itself."""
        return np.where(self.on_seam[:, None], self.samples.edge_points, self.points)


@dataclass(frozen=True, eq=False)
class Scans:
    pieces: list[Scan]
    spacing: float  # metres
    noise: float  # spacings
    models: Models  # the set that polished them, and is to judge them

    def surface(self, piece: int, seen: Surface) -> Surface:
        """The polished samples in the box of the piece as it was `seen`, in metres."""
        scan = self.pieces[piece]
        back = inverse(scan.scan_from_observed)
        surface = Surface(moved(back, scan.points * self.spacing), scan.samples.normals @ back[:3, :3].T)
        surface.box = seen.box
        return surface


@dataclass(frozen=True, eq=False)
class Surfaces:
    """The stage before `Scans`: evened, but not yet smoothed."""

    pieces: list[Surface]
    frames: list[np.ndarray]
    spacing: float
    noise: float


def prepare(clouds: Sequence[np.ndarray], models: Models, zoom: float = 1.0) -> Scans:
    """With a zoom above 1, the spacing is taken as that much finer than it is, and fewer points are merged."""
    surfaces = surfaces_of(clouds, zoom)

    def work(i: int) -> Scan:
        return scan_of(surfaces.pieces[i], surfaces.frames[i], surfaces.noise, models.polish)

    return Scans(in_parallel(work, range(len(clouds))), surfaces.spacing, surfaces.noise, models)


def surfaces_of(clouds: Sequence[np.ndarray], zoom: float = 1.0) -> Surfaces:
    frames = [principal_frame(cloud) for cloud in clouds]
    local = [moved(frame, cloud) for cloud, frame in zip(clouds, frames)]
    spacing = common_spacing(local) / zoom
    surfaces = in_parallel(lambda cloud: evened(cloud / spacing), local)
    return Surfaces(surfaces, frames, spacing, noise_of(surfaces))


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
    k = min(NEAREST + 1, len(glance))
    squares = nearest(glance.tree, glance.sample(600), k)[0][:, -1] ** 2
    each = np.pi * np.minimum(squares, 4 * np.median(squares)).mean() / (k - 1)
    return each * len(glance), len(cloud) * len(glance) / len(drawn)


def evened(cloud: np.ndarray) -> Surface:
    """Without excess density, and without stray points, which would stretch every grid."""
    points = cell_means(cloud, CELL)
    points = points[np.argsort(points @ [1e3, 1e3 * np.pi, 1e3 * np.e] % 1)]  # shuffled, whatever the order given
    surface = Surface(points)
    lonely = nearest(surface.tree, surface.tree.points, 6, STRAY)[1][:, -1] < 0
    if not lonely.any() or lonely.mean() > 0.5:
        return surface
    return Surface(np.delete(points, surface.tree.index[lonely], axis=0))


def noise_of(surfaces: Sequence[Surface]) -> float:
    """The smoothest places show the scanner's noise and nothing else."""
    fits = [local_quadrics(s.points, s.tree, s.points[: 1 + len(s) // 20], 28).residuals for s in surfaces]
    return float(1.2 * np.quantile(np.concatenate(fits), 0.15))


def draft_of(surface: Surface, noise: float) -> Draft:
    sites = surface.points[spread_out(surface.points, SITE_GAP)]
    sites = sites[np.lexsort((sites // 6).T)]  # near in space is near in memory
    fit = local_quadrics(surface.points, surface.tree, sites, int(12 + 36 * min(noise, 0.6)))
    rows = nearest(tree_of(sites), sites, min(NEIGHBOURS, len(sites)))[1]
    rows = np.ascontiguousarray(rows[:, np.arange(NEIGHBOURS) % rows.shape[1]])
    smooth = sites + fit.normals * fit.offsets[:, None]
    normals = turned_outward(smooth, fit.normals, np.ascontiguousarray(rows[:, :NEAREST]), 1.15)
    signs = np.einsum("ij,ij->i", normals, fit.normals)
    return Draft(np.c_[sites, normals, signs * fit.offsets, signs * fit.bends, fit.residuals], rows, noise)


def scan_of(surface: Surface, frame: np.ndarray, noise: float, polisher: dict[str, np.ndarray]) -> Scan:
    draft = draft_of(surface, noise)
    samples = polished(draft, polisher)
    on_seam, is_keypoint = samples.edge > ON_SEAM, np.zeros(len(draft.table), bool)
    for kind, merit, gap in (on_seam, samples.edge, SEAM_KEYPOINT_GAP), (~on_seam, samples.trust, KEYPOINT_GAP):
        rows = np.flatnonzero(kind)[np.argsort(-merit[kind])]
        is_keypoint[rows[spread_out(samples.points[rows], gap)]] = True
    order = np.argsort(~is_keypoint, kind="stable")
    samples = Polished(*(column[order] for column in samples))
    neighbours = order.argsort()[draft.neighbours[order, :NEAREST]]
    return Scan(frame, samples, draft.table[order, 7], draft.table[order, 8], neighbours, int(is_keypoint.sum()))


def landmarks_of(scans: Scans) -> np.ndarray:
    """(P, 6, 3) points with each piece's centre and inertia: they move, on the mean, as far as the piece does."""
    reach = np.sqrt(3) * np.array([np.diag(scan.points.std(0)) for scan in scans.pieces])
    return np.concatenate([reach, -reach], axis=1)
