"""The log-likelihood of one pose against its rivals, summed only over the places where they differ.

A keyway is half a percent of a gear's surface. In a mean over the whole surface it is lost in the noise.
"""

from functools import cached_property

import numpy as np

from ..geometry.jit import kernel
from ..geometry.mesh import DEEPEST, offsets
from ..geometry.rigid import inverse, move_xyz, moved
from ..preparation.noise import MAD_TO_SIGMA
from .detail import Detail
from .distance import DistanceIndex, distance_to
from .free_space import apart_from, render
from .model import SAMPLES, Model
from .observation import Observation

DISMISSED = 14.0  # nats behind, from which a rival is looked at no further
DIFFERENT = 0.05, 0.15  # tolerances by which two surfaces differ at a point, for it to count; the noise decides
SMALL_FEATURE = 20  # points: however few differ, they share their error with so many
PATCH = 30  # points of a scanned model that share an error
UNSEEN_NOISE = 2.5  # times what small patches show: noise that neighbours share is not seen there
ALWAYS_PLAUSIBLE = 0.25  # tolerances: a standard deviation so small needs no sensor to explain it
FEWEST_PATCHES = 12  # independent ones that a part is worth, however small: its outline says something too
BLOCKS = 25  # into which the points are gathered, to see how far their residuals are correlated
OUTLIER, MOST_OUTLIER = 3.0, 8.0  # standard deviations at which a cost levels off, for white and for correlated noise
THOROUGH, GLANCE = 6, 200  # rivals, and points
MOST_DETAIL, BLUR = 2000, 2.0  # points that are looked at for fine features; pixels that share the error of one
MOST_RAY_COST = 1.5  # nats for a ray that went through the model


def residual_sigma(observation: Observation, model: Model, residuals: np.ndarray) -> float:
    """As a fit shows it, but no more than the sensor and the part's form explain: a wrong model is no noise."""
    plausible = max(UNSEEN_NOISE * observation.noise, ALWAYS_PLAUSIBLE * model.tolerance)
    return float(np.hypot(min(MAD_TO_SIGMA * np.median(residuals), plausible), model.form_error))


def depth_margin(model: Model, sigma: float) -> float:
    """By which a measurement may miss the surface, and not contradict it."""
    return max(3 * sigma, 0.5 * model.resolution)


class Evidence:
    """One pose of one model, against which others are weighed. Costs are in nats."""

    def __init__(self, observation: Observation, model: Model, model_from_observed: np.ndarray) -> None:
        self.observation, self.model, self.pose = observation, model, model_from_observed
        local = moved(model_from_observed, observation.points)
        misses = offsets(model.mesh, local, 4 * (model.tolerance + UNSEEN_NOISE * observation.noise))
        lengths = np.linalg.norm(misses, axis=1)
        self.sigma = residual_sigma(observation, model, lengths)
        inliers = lengths < OUTLIER * self.sigma
        # Of the dense points, how many share one error.
        shared = block_correlation((local - misses)[inliers], misses[inliers], model.form_error)
        self.correlation = 1 + max(shared - 1, 0) * len(observation.dense) / len(local)
        self.reach = self.sigma * min(OUTLIER * self.correlation**0.25, MOST_OUTLIER)
        if model.spacing:  # its own errors are the same for all the points on a patch of it
            self.correlation = max(self.correlation, PATCH * max(1.0, (model.spacing / observation.spacing) ** 2))
        self.weight = 1 / (2 * self.sigma**2 * self.correlation)
        # A fit takes up much of the error of a small part, which then shows only in the rest of the image.
        sensors = 1 + observation.share * observation.noise_pixels
        self.pose_correlation = max(self.correlation, min(sensors, len(observation.dense) / FEWEST_PATCHES))
        self.margin = depth_margin(model, self.sigma)
        faintest = float(np.clip(0.6 * self.sigma, *np.multiply(DIFFERENT, model.tolerance)))
        self.different = max(faintest, 0.7 * model.scan_error)
        self.reach = max(self.reach, 2 * self.different)

    @cached_property
    def _points(self) -> tuple[np.ndarray, int]:
        """(N, 5) each point, its residual, and the most that it can be; and how many outliers come first."""
        points = self.observation.dense
        ceilings = np.minimum(self.observation.table_distances(points), self.reach)
        residuals = _residuals(self.model.distance_index, moved(self.pose, points), self.reach)
        table = np.c_[points, np.minimum(residuals, ceilings), ceilings]
        inliers = table[:, 3] < min(OUTLIER * self.sigma, 0.99 * self.reach)  # a rival can gain little on these
        return table[np.argsort(inliers, kind="stable")], int(np.count_nonzero(~inliers))

    @cached_property
    def _contradicted(self) -> np.ndarray:
        return self._free_space_costs(self.model, self.pose[None])[0]

    def glance(self, model: Model, poses: np.ndarray, enough: float = np.inf) -> np.ndarray:
        """As `leads`, from the outliers and a few more points, and only until there is `enough`."""
        points, outliers = self._points
        few, index, limit = points[: outliers + GLANCE], model.distance_index, enough / self.weight
        return self.weight * _squared_leads(few, outliers, index, poses, self.different, limit, len(poses))[0]

    def gains(self, model: Model, poses: np.ndarray) -> np.ndarray:
        """By how much each rival pose explains this one's outliers better, whatever it does to the other points."""
        points, outliers = self._points
        few, index = points[: min(outliers, GLANCE)], model.distance_index
        gained = -_squared_leads(few, len(few), index, poses, self.different, np.inf, len(poses))[0]
        return self.weight * gained * outliers / max(len(few), 1)

    def leads(self, model: Model, poses: np.ndarray, everywhere: bool = False) -> np.ndarray:
        """By how much each of (K, 4, 4) rival poses is less likely than this one; from DISMISSED on, at least so much.

        Rivals that are this pose a little displaced differ `everywhere`, and by little. Once several rivals have
        stood all the points, the pose is in doubt anyway, and the less promising ones get only a glance.
        """
        least, excused = self.different / (3 if everywhere else 1), float(self._contradicted.sum())
        leads = self.glance(model, poses, 2 * DISMISSED + excused) if len(poses) > THOROUGH else np.zeros(len(poses))
        order, enough = np.argsort(leads), (DISMISSED + excused) / self.weight
        order = order[leads[order] < 2 * DISMISSED + excused]
        found, counts = _squared_leads(*self._points, model.distance_index, poses[order], least, enough, THOROUGH)
        # A feature that is smaller than the reach of the correlation has its error to itself.
        sharing = np.minimum(np.maximum(counts, np.inf if model.spacing else SMALL_FEATURE), self.correlation)
        leads[order[: len(found)]] = found / (2 * self.sigma**2 * sharing)
        close = np.flatnonzero(leads < DISMISSED + excused)
        if len(close) and (self.observation.camera or self.observation.table):
            rival_from_own = poses[close] @ inverse(self.pose)
            against = self._free_space_costs(model, poses[close])
            if everywhere:
                leads[close] += against.sum(1) - excused
            else:
                leads[close] += apart_from(model, against, self.model.distance_index, inverse(rival_from_own), least)
                leads[close] -= apart_from(self.model, self._contradicted, model.distance_index, rival_from_own, least)
        return leads

    @cached_property
    def _detail(self) -> Detail:
        return Detail(self._points[0][:, :3], self.model.form_error)

    def detail_lead(self, model: Model, pose: np.ndarray) -> float:
        """What the finest features add to a rival's lead."""
        rows, leads = _differing(self._points[0], model.distance_index, np.ascontiguousarray(pose), self.different)
        return float(leads[self._detail.shown_at(rows)].sum() / (2 * self.sigma**2 * BLUR))

    def _free_space_costs(self, model: Model, poses: np.ndarray) -> np.ndarray:
        """(K, N) for each of the model's samples, by the rays that it stands for."""
        seen, camera = self.observation, self.observation.camera
        if camera:
            rays = seen.share * (camera.image.focal / np.linalg.norm(seen.points[0] - camera.position)) ** 2
        else:
            rays = len(seen.dense) / model.area
        count = min(max(int(rays * model.area), SAMPLES[0]), len(model.outside))  # more would share their pixels
        cost = min(self.weight * self.reach**2, MOST_RAY_COST) * rays * model.area / count
        return np.float32(cost) * render(model, poses, camera, seen.table, self.margin, count).contradicted


def block_correlation(points: np.ndarray, misses: np.ndarray, floor: float) -> float:
    """The variance of the residuals' sums over blocks, against that of independent ones of `floor` or more.

    The points are on the surface: blocks of the measured ones would sort them by their noise.
    """
    if len(points) < 4 * BLOCKS:
        return 1.0
    longest, second = np.argsort(-np.ptp(points, axis=0))[:2]
    rows = int(np.clip(np.sqrt(BLOCKS * np.ptp(points[:, second]) / np.ptp(points[:, longest])), 1, 5))
    strips = np.array_split(np.argsort(points[:, second]), rows)
    blocks = [
        block for strip in strips for block in np.array_split(strip[np.argsort(points[strip, longest])], BLOCKS // rows)
    ]
    sums = np.array([misses[block].sum(0) for block in blocks])
    return float((sums**2).sum() / ((misses**2).sum() + len(points) * floor**2))


@kernel
def _residuals(model: DistanceIndex, points: np.ndarray, reach: float) -> np.ndarray:
    found, stack = np.empty(len(points)), np.empty(DEEPEST, np.int64)
    for i in range(len(points)):
        found[i] = distance_to(model, points[i, 0], points[i, 1], points[i, 2], 0.0, 0.03 * reach, reach, stack)
    return found


@kernel
def _differing(
    points: np.ndarray, model: DistanceIndex, pose: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The last rows at which a rival's residual differs by `least`, and by how much more its square is."""
    rows, leads, count, stack = np.empty(MOST_DETAIL, np.int64), np.empty(MOST_DETAIL), 0, np.empty(DEEPEST, np.int64)
    for i in range(len(points) - 1, -1, -1):
        own, ceiling = points[i, 3], points[i, 4]
        x, y, z = move_xyz(pose, points[i, 0], points[i, 1], points[i, 2])
        other = distance_to(model, x, y, z, own - least, own + least, ceiling, stack)
        if abs(other - own) > least:
            rows[count], leads[count] = i, other * other - own * own
            count += 1
            if count == MOST_DETAIL:
                break
    return rows[:count], leads[:count]


@kernel
def _squared_leads(
    points: np.ndarray,
    outliers: int,
    model: DistanceIndex,
    poses: np.ndarray,
    least: float,
    enough: float,
    thorough: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each pose, the squared residuals less those in `points`, where the two differ by `least`; and how many do.

    A sum ends at `enough`, and the list ends once `thorough` sums have stayed well under that.
    A point that tells strongly against one rival is tried first on the next: what dismisses one spin dismisses most.
    """
    leads, order, stack = np.zeros(len(poses)), np.arange(len(points)), np.empty(DEEPEST, np.int64)
    counts, telling = np.zeros(len(poses)), outliers
    for k, pose in enumerate(poses):
        for place in range(len(order)):
            i = order[place]
            own, ceiling = points[i, 3], points[i, 4]
            x, y, z = move_xyz(pose, points[i, 0], points[i, 1], points[i, 2])
            other = distance_to(model, x, y, z, own - least, own + least, ceiling, stack)
            if abs(other - own) > least:
                leads[k] += other * other - own * own
                counts[k] += min(1.0, (other - own) ** 2 / (4 * least) ** 2)
                if place >= telling and other >= ceiling > 3 * own:
                    order[place], order[telling] = order[telling], i
                    telling += 1
                if leads[k] > enough and place >= outliers:
                    break
        thorough -= leads[k] < enough / 2
        if thorough == 0:
            return leads[: k + 1], counts[: k + 1]
    return leads, counts
