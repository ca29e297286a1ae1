"""The papers' metrics and a strict one.

`truth` is each part's points in the true assembly. `errors[i]` carries part i from there to where the answer has it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ..geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved
from ..geometry.solid import signed_distances, solid_of
from ..geometry.surface import Surface
from ..registration.icp import register

ACCURATE = 0.01  # the papers' bound on a part's chamfer distance, for an object of radius 1
STRICT, STRICT_SHARE = 0.02, 0.9  # of the diagonal, for this share of a part's points
LIKE = 0.05  # the relative difference in size up to which parts are interchangeable
POINTS = 1000


@dataclass(frozen=True, eq=False)
class Scores:
    """Lengths are in radii of the object and angles in degrees. Arrays have an entry for each part."""

    scd: float  # shape chamfer distance
    pa: np.ndarray  # within ACCURATE of its own place
    fpa: np.ndarray  # within ACCURATE of the nearest place of any part
    strict: np.ndarray  # within STRICT of its own place or, one to one, of a like part's
    shift_errors: np.ndarray  # (N, 3) of the centroids
    turn_errors: np.ndarray  # (N, 3) Euler angles


def chamfer(a: np.ndarray, b: np.ndarray) -> float:
    """The mean squared distance to the other cloud, summed over both ways."""
    return float(np.mean(cKDTree(b).query(a)[0] ** 2) + np.mean(cKDTree(a).query(b)[0] ** 2))


def rmse(errors: np.ndarray) -> float:
    """Over the three axes of each part, then averaged over the parts, as the Breaking Bad benchmark does."""
    return float(np.sqrt((errors**2).mean(-1)).mean())


def mae(errors: np.ndarray) -> float:
    return float(np.abs(errors).mean())


def score(truth: Sequence[Surface], errors: np.ndarray, placed: np.ndarray, unique: bool = False) -> Scores:
    """Scores the poses as they are. With `unique`, as for broken pieces, `strict` allows no swap and no symmetry."""
    clouds = [part.sample(POINTS) for part in truth]
    whole = np.vstack(clouds)
    radius = np.linalg.norm(whole - (whole.min(0) + whole.max(0)) / 2, axis=1).max()
    answers = [moved(error, cloud) for error, cloud in zip(errors, clouds)]
    centres, true_centres = (np.array([cloud.mean(0) for cloud in some]) for some in (answers, clouds))
    distances = np.full((len(truth), len(truth)), np.inf)
    for i, j in np.argwhere(np.linalg.norm(centres[:, None] - true_centres, axis=2) < 0.5 * radius):
        distances[i, j] = chamfer(answers[i], clouds[j]) / radius**2
    return Scores(
        scd=chamfer(np.vstack(answers), whole) / radius**2,
        pa=placed & (distances.diagonal() < ACCURATE),
        fpa=placed & (distances.min(1) < ACCURATE),
        strict=strictly_right(truth, errors[None], placed, unique)[0],
        shift_errors=(centres - true_centres) / radius,
        turn_errors=Rotation.from_matrix(errors[:, :3, :3]).as_euler("xyz", degrees=True),
    )


def strictly_right(
    truth: Sequence[Surface], errors: np.ndarray, placed: np.ndarray, unique: bool = False
) -> np.ndarray:
    """(K, N) for (K, N, 4, 4) errors."""
    clouds = [part.sample(150) for part in truth]
    bound = STRICT * np.linalg.norm(np.ptp(np.vstack([part.points for part in truth]), axis=0))
    if unique:
        gaps = [np.linalg.norm(moved(errors[:, i], cloud) - cloud, axis=2) for i, cloud in enumerate(clouds)]
        return placed & np.column_stack([(gap < bound).mean(1) >= STRICT_SHARE for gap in gaps])
    solids, sizes = [solid_of(part, 0.0) for part in truth], np.array([part.box.size for part in truth])
    centres = np.array([cloud.mean(0) for cloud in clouds])

    def lies_on(i: int, motion: np.ndarray, j: int) -> bool:
        points = truth[j].box.local(moved(motion, clouds[i]))
        return bool((signed_distances(solids[j], points) < bound).mean() >= STRICT_SHARE)

    alike = (np.abs(sizes[:, None] - sizes) < LIKE * sizes + bound / 2).all(2) & placed[:, None]
    apart = np.linalg.norm(moved(errors, centres[:, None]) - centres, axis=-1)
    hits = alike & (apart < 3 * bound + 0.1 * sizes[:, 0])
    for k, i, j in np.argwhere(hits):
        hits[k, i, j] = lies_on(i, errors[k, i], j) and lies_on(j, inverse(errors[k, i]), i)
    return np.array([found[linear_sum_assignment(found, maximize=True)] for found in hits])


def alignments(truth: Sequence[Surface], errors: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """An answer may stand anywhere: (K, 4, 4) motions that lay it over the truth, the closest overall first."""
    rows = np.flatnonzero(placed).tolist() or list(range(len(truth)))
    answer = Surface(np.vstack([moved(errors[i], truth[i].sample(300)) for i in rows]))
    target = Surface(np.vstack([part.sample(POINTS) for part in truth]))
    largest = max(rows, key=lambda i: truth[i].box.size[:2].prod())
    frames = [(target.box.pose, answer.box.pose), (truth[largest].box.pose, errors[largest] @ truth[largest].box.pose)]
    starts = np.concatenate(
        [inverse(errors[rows]), *(end @ motion_of(CUBE_ROTATIONS) @ inverse(start) for end, start in frames)]
    )
    points, tree, others = answer.sample(200), cKDTree(answer.points), target.sample(200)
    true_tree = cKDTree(target.points)

    def ranked(motions: np.ndarray) -> np.ndarray:
        there, back = true_tree.query(moved(motions, points))[0], tree.query(moved(inverse(motions), others))[0]
        return motions[np.argsort((there**2).mean(1) + (back**2).mean(1), kind="stable")]

    best = ranked(starts)[:4]
    refined = register(points, target, best, target.box.size[0] * np.geomspace(0.05, 0.01, 8)).motions
    return np.concatenate([ranked(np.concatenate([best, refined])), inverse(errors[rows])])


def score_parts(truth: Sequence[Surface], errors: np.ndarray, placed: np.ndarray, unique: bool = False) -> Scores:
    """`score`, after the alignment of least chamfer distance; `strict` takes the alignment that favours it most."""
    options = alignments(truth, errors, placed)[:, None] @ errors
    strict = max(strictly_right(truth, options, placed, unique), key=np.sum)
    return replace(score(truth, options[0], placed, unique), strict=strict)
