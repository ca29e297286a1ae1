"""Every way in which each observed part can be a CAD part: many starts on few points, then few on many."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ..geometry.mesh import blocked
from ..geometry.rigid import moved
from ..geometry.workers import in_parallel
from ..preparation.views import rays_to
from .align import align
from .global_search import Field
from .initial_poses import SLACK, box_starts, distinct, frames_of, shaken
from .model import Model
from .observation import Camera, Observation
from .verification import missing_shares

FORM_ERROR = 5e-4  # of a part's size: how far a real part strays from its drawing, and a mesh from a curve
OUTLIER = 3.5  # standard deviations
MAD_TO_SIGMA = 1.4826
NOISE_SPREAD = 1.5  # how much noisier one part may be than the scene's median, being farther or darker
CLEAN = 0.03  # share of points unexplained or absent, under which no wider search can do better
LOOSE = 0.01  # nats a point beyond the other parts' scatter, from which a fit may be that of a near twin
HIDDEN = 0.25  # share of points behind the part's own surface: half of a full scan, and a few noisy ones of a view
SEARCHED_POSES = 12  # for each CAD part, where the boxes give no clean fit
SAME_START, SAME_POSE = 0.04, 0.003  # of a part's size
LEAST_SHOWN, LEAKED = 0.35, 1.4  # of a CAD part's size: the least and the most that a cloud of it spans

ROUGH_POINTS, ROUGH_SCALES = 40, (0.05, 0.03, 0.02, 0.012, 0.008)  # scales are shares of the part's size
CLOSE_POINTS, CLOSE_SCALES = 128, (0.012, 0.008, 0.005, 0.003)
FINE_POINTS, FINE_SCALES = 400, (5, 3, 3)  # these are standard deviations of the noise
CLOSE_POSES, FINE_POSES = 12, 5  # of each kind that go on to that stage
ROUGH_LEAD = 0.002  # of the part's size: a start that ends this much farther off than the best is dropped
LEAD = 0.4  # nats a point: likewise for a pose
PLAUSIBLE_MISFIT = 0.06  # share of points unexplained or absent
CLOSE_SAMPLES, FINE_SAMPLES = 200, 1000  # of the CAD part, that are looked for among the points
MISSING_COST = 1.5  # nats for each point that should have been seen; an outlier costs OUTLIER² / 2
UNSEEN_COST = 0.2  # likewise for one that was out of sight: of two poses, the one that needs no excuse is likelier


@dataclass(frozen=True, eq=False)
class Fit:
    """One way in which an observed part lies on a CAD part."""

    kind: int
    model_from_observed: np.ndarray
    residuals: np.ndarray
    scatter: float = 0.0  # mean cost of a point's distance from the surface, in nats
    outliers: float = 0.0  # share of the points that are off the surface
    missing: float = 0.0  # share of the expected points that are absent
    out_of_sight: float = 0.0  # share of the expected points that were hidden, or not scanned

    @property
    def cost(self) -> float:
        """Nats a point."""
        return self.scatter + MISSING_COST * self.missing + UNSEEN_COST * self.out_of_sight

    @property
    def misfit(self) -> float:
        return self.outliers + self.missing


@dataclass(frozen=True, eq=False)
class Recognition:
    fits: list[Fit]  # best first
    noise: float

    @property
    def unexplained(self) -> float:
        return min(1.0, self.fits[0].misfit + self.fits[0].out_of_sight) if self.fits else 1.0


def first_of_each_kind(fits: list[Fit], count: int) -> list[Fit]:
    ranks: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
    return [fit for fit in fits if next(ranks[fit.kind]) < count]


@lru_cache(maxsize=32)  # a table takes some megabytes, and most parts never need one
def field_of(model: Model) -> Field:
    return Field(model.outside)


class Recogniser:
    """`found` holds what the quick starts give for each part, until `search_wider` improves on it."""

    def __init__(
        self, models: Sequence[Model], observations: list[Observation], camera: Camera | None, seed: int
    ) -> None:
        self.models, self.observations, self.camera, self.seed = models, observations, camera, seed
        self.eye = None if camera is None else camera.position
        parts = range(len(observations))
        rough = in_parallel(lambda part: self.converged(part, self.from_boxes(part)), parts)
        self.usual_noise = statistics.median_low(self.least_scatter(part, fits) for part, fits in zip(parts, rough))
        self.found = in_parallel(lambda part: self.best(part, rough[part]), parts)

    def is_explained(self, part: int) -> bool:
        """Whether the part has a clean fit, on which the camera, if there is one, could have seen its points."""
        found = self.found[part]
        if found.unexplained > CLEAN or self.eye is None:
            return found.unexplained <= CLEAN
        model, motion = self.models[found.fits[0].kind], found.fits[0].model_from_observed
        points = moved(motion, self.observations[part].points[:CLOSE_POINTS])
        rays = -rays_to(points, moved(motion, self.eye[None]))[0]
        return bool(blocked(model.mesh, points + 2 * OUTLIER * found.noise * rays, model.size * rays).mean() < HIDDEN)

    def search_wider(self) -> None:
        """For the parts that their boxes do not explain, as where a view is cut short or a mask leaks."""
        scatters = [found.fits[0].scatter if found.fits else np.inf for found in self.found]
        loose = NOISE_SPREAD * statistics.median_low(scatters) + LOOSE
        parts = [part for part, found in enumerate(self.found) if found.unexplained > CLEAN or scatters[part] > loose]
        wider = in_parallel(lambda part: self.converged(part, self.from_search(part)), parts)
        for part, fits in zip(parts, wider):
            self.found[part] = self.best(part, self.found[part].fits + fits)

    def from_boxes(self, part: int) -> dict[int, np.ndarray]:
        observation = self.observations[part]
        frames = frames_of(observation, self.camera is not None)
        return {kind: box_starts(observation, frames, model, self.eye) for kind, model in enumerate(self.models)}

    def from_search(self, part: int) -> dict[int, np.ndarray]:
        observation, starts = self.observations[part], {}
        sides = observation.surface.box.size
        for kind, model in enumerate(self.models):
            fits = (sides[:2] < LEAKED * model.sides[:2] + SLACK * model.size).all()
            if fits and observation.size > LEAST_SHOWN * model.size:
                nothing_taken = np.zeros(len(model.outside), bool)
                poses, _ = field_of(model).poses(observation.surface, nothing_taken, np.random.default_rng(self.seed))
                starts[kind] = poses[distinct(poses, observation, model.symmetries, SAME_START, SEARCHED_POSES)]
        for fit in first_of_each_kind(self.found[part].fits, 1):
            nearby = shaken(fit.model_from_observed, self.models[fit.kind], np.random.default_rng(self.seed))
            starts[fit.kind] = np.concatenate([starts.get(fit.kind, nearby[:0]), nearby])
        return starts

    def converged(self, part: int, starts: dict[int, np.ndarray]) -> list[Fit]:
        """The starts that ICP brings about as near the surface as the best of them."""
        size = self.observations[part].size
        fits = [Fit(kind, motion, np.empty(0)) for kind, motions in starts.items() for motion in motions]
        fits = self.aligned(part, fits, ROUGH_POINTS, np.multiply(ROUGH_SCALES, size))
        gaps = np.array([np.minimum(fit.residuals / size, ROUGH_SCALES[2]).mean() for fit in fits])
        fits = [fits[i] for i in np.argsort(gaps) if gaps[i] < 1.5 * gaps.min() + ROUGH_LEAD]
        return self.aligned(part, first_of_each_kind(fits, CLOSE_POSES), CLOSE_POINTS, np.multiply(CLOSE_SCALES, size))

    def least_scatter(self, part: int, fits: list[Fit]) -> float:
        """The noise as the best fit shows it, but no more than the points' own roughness allows."""
        medians = [MAD_TO_SIGMA * np.median(fit.residuals) for fit in fits]
        return min([2 * self.observations[part].roughness, *medians])

    def best(self, part: int, fits: list[Fit]) -> Recognition:
        own = np.clip(self.least_scatter(part, fits), self.usual_noise, NOISE_SPREAD * self.usual_noise)
        noise = float(np.hypot(own, FORM_ERROR * self.observations[part].size))
        fits = self.judged(part, fits, noise, CLOSE_SAMPLES)
        # Each kind keeps a pose while it is plausible, for the case that a better part takes the best kind's slots.
        leaders = [fit for fit in first_of_each_kind(fits, 1) if fit.misfit < PLAUSIBLE_MISFIT]
        fits = [fit for fit in first_of_each_kind(fits, FINE_POSES) if fit.cost < fits[0].cost + LEAD or fit in leaders]
        fits = self.aligned(part, fits, FINE_POINTS, np.multiply(FINE_SCALES, noise))
        return Recognition(self.judged(part, fits, noise, FINE_SAMPLES), noise)

    def aligned(self, part: int, fits: list[Fit], count: int, scales: np.ndarray) -> list[Fit]:
        observation, result = self.observations[part], []
        scales = np.maximum(scales, min(2 * observation.roughness, ROUGH_SCALES[2] * observation.size))
        for kind in sorted({fit.kind for fit in fits}):
            model, starts = self.models[kind], np.array([fit.model_from_observed for fit in fits if fit.kind == kind])
            starts = starts[distinct(starts, observation, model.symmetries, SAME_POSE, len(starts))]
            found = align(observation.points[:count], model.mesh, starts, scales, self.eye)
            result += [Fit(kind, motion, residuals) for motion, residuals in zip(found.motions, found.residuals)]
        return result

    def judged(self, part: int, fits: list[Fit], noise: float, samples: int) -> list[Fit]:
        observation, result = self.observations[part], []
        for kind in sorted({fit.kind for fit in fits}):
            own = [fit for fit in fits if fit.kind == kind]
            motions = np.array([fit.model_from_observed for fit in own])
            shares = missing_shares(self.models[kind], motions, observation, part, self.camera, noise, samples)
            for fit, missing, out_of_sight in zip(own, *shares):
                deviations = np.minimum(fit.residuals / noise, OUTLIER)
                off = np.flatnonzero(deviations == OUTLIER)
                outliers = np.count_nonzero(~observation.sparse[off]) / len(deviations) if len(off) else 0.0
                scatter = np.mean(deviations**2) / 2
                result.append(
                    replace(fit, scatter=scatter, outliers=outliers, missing=missing, out_of_sight=out_of_sight)
                )
        return sorted(result, key=lambda fit: fit.cost)
