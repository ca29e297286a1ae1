"""From raw clouds of any size, density and noise to even, smooth, oriented samples at one common spacing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...geometry.box import signed
from ...geometry.neighbours import nearest, tree_of
from ...geometry.normals import turned_outward
from ...geometry.quadrics import local_quadrics
from ...geometry.rigid import carrying, inverse, motion_of, moved
from ...geometry.surface import Surface
from ...geometry.thinning import cell_means, spread_out
from ...geometry.workers import in_parallel
from ...learning.weights import Arrays
from ...preparation.noise import noise_sigma
from .clipping import SLAB, clipping_planes
from .models import FRAGMENTS, Models
from .polish import SIGNED, Draft, Polished, polished

POINTS_IN_ALL = 42_000  # the spacing is widened until there are no more than this,
POINTS_A_PIECE = 2200  # or than this for each piece: finer detail costs time and seldom decides a match
GLANCE = 8000  # points of a piece from which its area is estimated
VOXEL = 0.6  # spacings: points closer than this are averaged
SITE_GAP = 0.72  # spacings between the samples that are kept
KEYPOINT_GAP = 2.0  # spacings between keypoints, the samples that get a descriptor
SEAM_KEYPOINT_GAP = 1.6  # closer along an edge, which has few
NEIGHBOURS, NEAREST = 20, 12  # samples that the polisher sees, and that later stages do
ON_SEAM = 0.4  # the chance from which a sample counts as on the skin's edge


@dataclass(frozen=True, eq=False)
class Scan:
    """One piece about its centre, its longest axis along x, in spacings. Its first samples are the keypoints."""

    scan_from_observed: np.ndarray  # (4, 4) rigid, in metres
    samples: Polished
    bends: np.ndarray  # (N,) mean curvature, positive in a hollow
    roughness: np.ndarray  # (N,) what a quadric cannot explain, noise included
    neighbours: np.ndarray  # (N, NEAREST) rows, itself first
    keypoints: int
    clipped: bool  # its underside is cut off by a plane

    @property
    def points(self) -> np.ndarray:
        return self.samples.points

    @cached_property
    def on_seam(self) -> np.ndarray:
        return self.samples.edge > ON_SEAM

    @cached_property
    def places(self) -> np.ndarray:
        """Where each sample would meet its counterpart: one on a seam does so at the edge itself."""
        return np.where(self.on_seam[:, None], self.samples.edge_points, self.points)


@dataclass(frozen=True, eq=False)
class Scans:
    pieces: list[Scan]
    spacing: float  # metres
    noise: float  # spacings
    models: Models  # the set that polished them, and is to score them

    def motions(self, poses: np.ndarray) -> np.ndarray:
        """From (P, 4, 4) poses of the scans, in spacings, to motions of the observed points, in metres."""
        frames = np.array([scan.scan_from_observed for scan in self.pieces])
        return motion_of(poses[:, :3, :3], poses[:, :3, 3] * self.spacing) @ frames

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


def prepare(clouds: Sequence[np.ndarray], models: Models, noise: float | None = None, zoom: float = 1.0) -> Scans:
    """`noise` is the scene's, in metres; it is estimated for clouds that come without a scene.

    With a zoom above 1, the spacing is taken as that much finer than it is, and fewer points are merged.
    """
    surfaces = surfaces_of(clouds, noise, zoom)
    drafts = drafts_of(surfaces, may_be_clipped=models.subject == FRAGMENTS)  # a patch may well have a flat rim
    scans = in_parallel(lambda i: scan_of(drafts[i], surfaces.frames[i], models.polish), range(len(clouds)))
    return Scans(scans, surfaces.spacing, surfaces.noise, models)


def surfaces_of(clouds: Sequence[np.ndarray], noise: float | None = None, zoom: float = 1.0) -> Surfaces:
    frames = [principal_frame(cloud) for cloud in clouds]
    local = [moved(frame, cloud) for cloud, frame in zip(clouds, frames)]
    spacing = common_spacing(local) / zoom
    surfaces = in_parallel(lambda cloud: downsampled(cloud / spacing), local)
    noise = noise_sigma(list(map(Surface, local))) if noise is None else noise
    return Surfaces(surfaces, frames, spacing, noise / spacing)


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


def downsampled(cloud: np.ndarray) -> Surface:
    """Averaged in voxels, and shuffled, whatever the order given."""
    points = cell_means(cloud, VOXEL)
    return Surface(points[np.argsort(points @ [1e3, 1e3 * np.pi, 1e3 * np.e] % 1)])


def drafts_of(surfaces: Surfaces, may_be_clipped: bool = False) -> list[Draft]:
    drafts = in_parallel(lambda surface: draft_of(surface, surfaces.noise), surfaces.pieces)
    planes = clipping_planes(drafts) if may_be_clipped else [None] * len(drafts)
    return in_parallel(lambda i: oriented(drafts[i], planes[i]), range(len(drafts)))


def draft_of(surface: Surface, noise: float) -> Draft:
    """With normals of either sign."""
    sites = surface.points[spread_out(surface.points, SITE_GAP)]
    sites = sites[np.lexsort((sites // 6).T)]  # near in space is near in memory
    fit = local_quadrics(surface.points, surface.tree, sites, int(12 + 36 * min(noise, 0.6)))
    rows = nearest(tree_of(sites), sites, min(NEIGHBOURS, len(sites)))[1]
    rows = np.ascontiguousarray(rows[:, np.arange(NEIGHBOURS) % rows.shape[1]])
    return Draft(np.c_[sites, fit.normals, fit.offsets, fit.bends, fit.residuals], rows, noise)


def oriented(draft: Draft, plane: np.ndarray | None) -> Draft:
    nearest_rows, up = np.ascontiguousarray(draft.neighbours[:, :NEAREST]), None if plane is None else plane[:3]
    outward, table = turned_outward(draft.smooth, draft.normals, nearest_rows, 1.15, up), draft.table.copy()
    table[:, SIGNED] *= np.einsum("ij,ij->i", outward, draft.normals)[:, None]
    return replace(draft, table=table, clipping_plane=plane)


def scan_of(draft: Draft, frame: np.ndarray, polisher: Arrays) -> Scan:
    samples, plane = polished(draft, polisher), draft.clipping_plane
    if plane is not None:
        samples.edge[samples.edge_points @ plane[:3] + plane[3] < SLAB + draft.noise] = 0
    on_seam, is_keypoint = samples.edge > ON_SEAM, np.zeros(len(draft.table), bool)
    for kind, merit, gap in (on_seam, samples.edge, SEAM_KEYPOINT_GAP), (~on_seam, samples.trust, KEYPOINT_GAP):
        rows = np.flatnonzero(kind)[np.argsort(-merit[kind])]
        is_keypoint[rows[spread_out(samples.points[rows], gap)]] = True
    order = np.argsort(~is_keypoint, kind="stable")
    samples = Polished(*(column[order] for column in samples))
    neighbours = order.argsort()[draft.neighbours[order, :NEAREST]]
    bends, roughness = draft.table[order, 7:9].T
    return Scan(frame, samples, bends, roughness, neighbours, int(is_keypoint.sum()), plane is not None)


def landmarks_of(scans: Scans) -> np.ndarray:
    """(P, 6, 3) points with each piece's centre and inertia: they move, on the mean, as far as the piece does."""
    reach = np.sqrt(3) * np.array([np.diag(scan.points.std(0)) for scan in scans.pieces])
    return np.concatenate([reach, -reach], axis=1)
