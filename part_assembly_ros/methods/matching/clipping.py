"""The plane below which a piece was not scanned: a scanner's cut-off above its table, or the sand that it lies in.

The rim that such a plane leaves looks like a break's edge, and any two flat rims would seem to fit.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import ConvexHull

from ...geometry.triangles import areas
from ...geometry.workers import in_parallel
from .polish import Draft

LOPSIDED = 0.27  # of a neighbourhood's radius: how far aside its centroid is on a rim; a half disc's is at 0.42
FEWEST_ON_RIM = 10  # samples
FACETS = 12  # the largest of the convex hull, which are tried as the plane
SLAB, LOWEST = 0.8, 0.25  # spacings above the plane, without noise: where its rim lies, and where a flat face would
PLANAR = 0.14  # of the whole rim: how much more of it must lie in the slab than in the next one above
MOSTLY_RIM = 0.35  # of the lowest samples; less is a flat face


def clipping_planes(drafts: list[Draft]) -> list[np.ndarray | None]:
    """Each piece's plane, if most plainly have one: a scanner cuts off all pieces or none."""
    planes, plain = zip(*in_parallel(clipping_plane, drafts))
    share = np.average(plain, weights=[len(draft.table) for draft in drafts])
    return list(planes) if share > 0.5 else [None] * len(drafts)


def on_rim(points: np.ndarray, normals: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Which samples have their (N, K) neighbours to one side, in their own tangent plane."""
    offsets = points[neighbours].mean(1) - points
    aside = np.linalg.norm(np.cross(offsets, normals), axis=1)
    return aside > LOPSIDED * np.linalg.norm(points[neighbours[:, -1]] - points, axis=1)


def clipping_plane(draft: Draft) -> tuple[np.ndarray | None, bool]:
    """The likeliest plane, with heights as `plane[:3] @ point + plane[3]`; and whether much of the rim lies on it."""
    points = draft.smooth
    rim = on_rim(points, draft.normals, draft.neighbours)
    if rim.sum() < FEWEST_ON_RIM:
        return None, False
    hull = ConvexHull(points, qhull_options="QJ")
    planes = -hull.equations[np.argsort(-areas(points[hull.simplices]))[:FACETS]]
    heights, blur = planes[:, :3] @ points.T + planes[:, 3:], 2 * draft.noise
    lowest, slabs = heights < LOWEST + blur, heights[:, rim] // (SLAB + blur)
    support = (slabs < 1).sum(1) - (slabs == 1).sum(1)
    support *= (rim & lowest).sum(1) >= MOSTLY_RIM * lowest.sum(1)
    if support.max() < FEWEST_ON_RIM:
        return None, False
    return planes[support.argmax()], bool(support.max() >= PLANAR * rim.sum())
