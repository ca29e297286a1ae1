"""Every way in which each observed part can be a CAD part: many starts on few points, then few on many."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .align import align
from .evidence import missing_shares
from .model import Model
from .search import Field
from .sighting import Camera, Sighting
from .starts import SLACK, box_starts, distinct, frames_of

FORM_ERROR = 5e-4  # of a part's size: how far a real part strays from its drawing, and a mesh from a curve
OUTLIER = 3.5  # standard deviations
MAD_TO_SIGMA = 1.4826
NOISE_SPREAD = 1.5  # how much noisier one part may be than the scene's median, being farther or darker
CLEAN = 0.03  # share of points unexplained or absent, under which no wider search can do better
SEARCHED_POSES = 12  # for each CAD part, where the boxes give no clean fit
SAME_POSE = 0.01  # of a part's size

ROUGH_POINTS, ROUGH_SCALES = 40, (0.05, 0.03, 0.02, 0.012, 0.008)  # scales are shares of the part's size
CLOSE_POINTS, CLOSE_SCALES = 128, (0.012, 0.008, 0.005, 0.003)
FINE_POINTS = 500
CLOSE_SAMPLES, FINE_SAMPLES = 200, 1000
MISSING_COST = 1.5  # nats for each point that should have been seen; an outlier costs OUTLIER² / 2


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
        return self.scatter + MISSING_COST * self.missing + 0.2 * self.out_of_sight

    @property
    def misfit(self) -> float:
        return self.outliers + self.missing


@dataclass(frozen=True, eq=False)
class Recognition:
    fits: list[Fit]  # best first
    noise: float


@lru_cache(maxsize=8)
def field_of(model: Model) -> Field:
    return Field(model.outside)


class Recogniser:
    def __init__(self, models: Sequence[Model], sightings: list[Sighting], camera: Camera | None, seed: int) -> None:
        self.models, self.sightings, self.camera, self.seed = models, sightings, camera, seed
        self.eye = None if camera is None else camera.position

    def recognise(self) -> list[Recognition]:
        parts = range(len(self.sightings))
        found = [self.converged(part, self.from_boxes(part)) for part in parts]
        scatters = [self.least_scatter(part, fits) for part, fits in zip(parts, found)]
        usual = float(np.sort(scatters)[(len(scatters) - 1) // 2])
        recognitions = []
        for part, fits in zip(parts, found):
            noise = self.noise(part, fits, usual)
            best = self.best(part, fits, noise)
            if not best or best[0].misfit + best[0].out_of_sight > CLEAN:
                fits = best + self.converged(part, self.from_search(part))
                noise = self.noise(part, fits, usual)
                best = self.best(part, fits, noise)
            recognitions.append(Recognition(best, noise))
        return recognitions

    def from_boxes(self, part: int) -> dict[int, np.ndarray]:
        sighting = self.sightings[part]
        frames = frames_of(sighting, self.camera is not None)
        return {kind: box_starts(sighting, frames, model, self.eye) for kind, model in enumerate(self.models)}

    def from_search(self, part: int) -> dict[int, np.ndarray]:
        sighting, starts = self.sightings[part], {}
        sides = sighting.surface.box.size
        for kind, model in enumerate(self.models):
            if 0.35 < sighting.size / model.size < 1.4 and sides[1] < 1.4 * model.sides[1] + SLACK * model.size:
                nothing_taken = np.zeros(len(model.outside), bool)
                poses, _ = field_of(model).poses(sighting.surface, nothing_taken, np.random.default_rng(self.seed))
                starts[kind] = poses[distinct(poses, sighting, model.symmetries, 4 * SAME_POSE, SEARCHED_POSES)]
        return starts

    def converged(self, part: int, starts: dict[int, np.ndarray]) -> list[Fit]:
        """The starts that ICP brings about as near the surface as the best of them."""
        size = self.sightings[part].size
        fits = [Fit(kind, motion, np.empty(0)) for kind, motions in starts.items() for motion in motions]
        fits = self.aligned(part, fits, ROUGH_POINTS, np.multiply(ROUGH_SCALES, size))
        gaps = np.array([np.minimum(fit.residuals / size, 0.02).mean() for fit in fits])
        fits = [fits[i] for i in np.argsort(gaps)[:48] if gaps[i] < 1.5 * gaps.min() + 0.002]
        return self.aligned(part, fits, CLOSE_POINTS, np.multiply(CLOSE_SCALES, size))

    def least_scatter(self, part: int, fits: list[Fit]) -> float:
        """The noise as the best fit shows it, but no more than the points' own roughness allows."""
        medians = [MAD_TO_SIGMA * np.median(fit.residuals) for fit in fits]
        return min([2 * self.sightings[part].roughness, *medians])

    def noise(self, part: int, fits: list[Fit], usual: float) -> float:
        own = np.clip(self.least_scatter(part, fits), usual, NOISE_SPREAD * usual)
        return float(np.hypot(own, FORM_ERROR * self.sightings[part].size))

    def best(self, part: int, fits: list[Fit], noise: float) -> list[Fit]:
        fits = self.judged(part, fits, noise, CLOSE_SAMPLES)
        fits = [fit for fit in fits[:16] if fit.cost < fits[0].cost + 0.4]
        fits = self.aligned(part, fits, FINE_POINTS, np.multiply((5, 3, 3), noise))
        return self.judged(part, fits, noise, FINE_SAMPLES)

    def aligned(self, part: int, fits: list[Fit], count: int, scales: np.ndarray) -> list[Fit]:
        sighting, result = self.sightings[part], []
        scales = np.maximum(scales, min(sighting.roughness * 2, 0.02 * sighting.size))
        for kind in sorted({fit.kind for fit in fits}):
            model, starts = self.models[kind], np.array([fit.model_from_observed for fit in fits if fit.kind == kind])
            starts = starts[distinct(starts, sighting, model.symmetries, 0.3 * SAME_POSE, len(starts))]
            found = align(sighting.points[:count], model.mesh, starts, scales, self.eye)
            result += [Fit(kind, motion, residuals) for motion, residuals in zip(found.motions, found.residuals)]
        return result

    def judged(self, part: int, fits: list[Fit], noise: float, samples: int) -> list[Fit]:
        result = []
        for kind in sorted({fit.kind for fit in fits}):
            own = [fit for fit in fits if fit.kind == kind]
            motions = np.array([fit.model_from_observed for fit in own])
            shares = missing_shares(self.models[kind], motions, self.sightings[part], part, self.camera, noise, samples)
            for fit, missing, out_of_sight in zip(own, *shares):
                deviations = np.minimum(fit.residuals / noise, OUTLIER)
                scatter, outliers = np.mean(deviations**2) / 2, np.mean(deviations == OUTLIER)
                result.append(Fit(kind, fit.model_from_observed, fit.residuals, scatter, outliers, missing, out_of_sight))
        return sorted(result, key=lambda fit: fit.cost)
