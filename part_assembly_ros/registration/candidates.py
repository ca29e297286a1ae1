"""The ways in which an observed part can be one of the catalogue's: many poses on few points, then few on many."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from .correspondences import MeshTarget
from .evidence import UNSEEN_NOISE, residual_sigma
from .free_space import render
from .icp import register
from .initial_poses import LEAST_SEEN, SLACK, box_starts, cropped_starts, distinct, frames_of, rotation_grid, shaken
from .observation import Observation
from .rivals import Catalogue
from .verification import Fit, verify

CLEAN, UNHIDDEN = 0.4, 0.25  # the misfit and the unseen share under which no wider search can do better
BULKY = 0.25  # a part's shortest side over its longest, from which a view's box may not be the part's
SEARCHED_POSES = 12  # of each kind, from each search
SAME_START, SAME_POSE = 0.04, 0.003  # of a part's size
LEAST_SHOWN, LEAKED = 0.35, 1.4  # of a model's size: the least and the most that a cloud of it spans
MOST_KINDS = 24  # that are tried for one part, the nearest in size first
SEEN_THROUGH, GLANCE = 0.2, 100  # the share of so many samples, from which an initial pose is not worth refining

ROUGH_POINTS, ROUGH_SCALES = 40, (0.05, 0.03, 0.02, 0.012, 0.008)  # scales are shares of the part's size
CLOSE_POINTS, CLOSE_SCALES = 128, (0.012, 0.008, 0.005, 0.003)
FINE_POINTS, FINE_SCALES = 400, (5, 3, 3)  # these are standard deviations of the residuals
CLOSE_POSES, FINE_POSES = 12, 5  # of each kind that go on to that stage
ROUGH_LEAD = 0.002  # of the part's size: a pose that ends this much farther off than the best is dropped
LEAD = 0.4  # nats a point: likewise
CLOSE_SAMPLES, FINE_SAMPLES = 200, 1000  # of the model, that are compared with the measurement

type Poses = dict[int, np.ndarray]  # by kind, (K, 4, 4) model from observed


class CandidateSearch:
    """For one observed part. `fits` holds the best so far, the best first."""

    def __init__(
        self, catalogue: Catalogue, observation: Observation, seed: int = 0, kinds: Collection[int] = ()
    ) -> None:
        """Only for these `kinds`, if any are given."""
        self.wanted = np.isin(np.arange(len(catalogue.models)), list(kinds)) | (not kinds)
        self.catalogue, self.models, self.observation, self.seed = catalogue, catalogue.models, observation, seed
        self.fits: list[Fit] = []
        self.sigma = 0.0

    @property
    def is_clean(self) -> bool:
        return bool(self.fits) and self.fits[0].misfit < CLEAN and self.fits[0].unseen < UNHIDDEN

    def search_boxes(self) -> None:
        """The quick way, for a part that is all in view."""
        seen, camera = self.observation, self.observation.camera
        frames, kinds = frames_of(seen, camera is not None), self._kinds_within(LEAST_SHOWN / 2)
        likely = [kind for kind in kinds if self._has_outline(kind)]
        self.try_poses({kind: box_starts(seen, frames, self.models[kind], seen.eye) for kind in likely})
        poses = {}
        for kind in kinds:
            model, starts = self.models[kind], [np.empty((0, 4, 4))]
            if kind not in likely and not self.is_clean:
                starts.append(box_starts(seen, frames, model, seen.eye))
            if camera and camera.sees_around:  # a clean fit may be the visible end of a longer part
                starts.append(self._unrefuted(kind, cropped_starts(seen, frames, model, camera.position)))
            poses[kind] = np.concatenate(starts)
        self.try_poses(poses)

    def search_rotations(self) -> None:
        """For a bulky or round part, whose view has another box than the part. A clean fit may have such a rival."""
        sides = self.models[self.fits[0].kind].sides if self.is_clean else None
        if sides is not None and (not self.observation.camera or sides.min() < BULKY * sides.max()):
            return
        kinds = [self.fits[0].kind] if self.is_clean else self._kinds_within(LEAST_SEEN * 0.8)
        found = {kind: self._unrefuted(kind, rotation_grid(self.observation, self.models[kind])) for kind in kinds}
        self.try_poses({kind: self._distinct(kind, poses) for kind, poses in found.items()})

    def search_everywhere(self) -> None:
        """For a part that nothing else explains, as where a view is cut short or a mask leaks."""
        camera = self.observation.camera
        if self.is_clean and ((camera and camera.sees_around) or not self._is_loose()):
            return
        poses, rng = {}, np.random.default_rng(self.seed)
        for kind in self._kinds_within(LEAST_SHOWN):
            field = self.models[kind].field
            found = field.poses(self.observation.surface, np.zeros(len(field.points), bool), rng)[0]
            poses[kind] = self._distinct(kind, self._unrefuted(kind, found))
        for fit in first_of_each_kind(self.fits, 1):
            nearby = shaken(fit.model_from_observed, self.models[fit.kind], rng)
            poses[fit.kind] = np.concatenate([poses.get(fit.kind, nearby[:0]), nearby])
        self.try_poses(poses)

    def try_guesses(self, guesses: list[Fit]) -> None:
        """Those of kinds that have about the right size."""
        kinds, own = self._kinds_within(LEAST_SHOWN / 2), by_kind(guesses)
        self.try_poses({k: np.array([fit.model_from_observed for fit in own[k]]) for k in own if k in kinds})

    def try_poses(self, poses: Poses) -> None:
        """Refine these initial poses, and keep those that come about as near as the best."""
        size = self.observation.size
        fits = [Fit(kind, motion, np.empty(0)) for kind, motions in poses.items() for motion in motions]
        if not fits:
            return
        fits = self._refined(fits, ROUGH_POINTS, np.multiply(ROUGH_SCALES, size))
        gaps = np.array([np.minimum(fit.residuals / size, ROUGH_SCALES[2]).mean() for fit in [*fits, *self.fits[:1]]])
        fits = [fits[i] for i in np.argsort(gaps[: len(fits)]) if gaps[i] < 1.5 * gaps.min() + ROUGH_LEAD]
        self.try_close(
            self._refined(first_of_each_kind(fits, CLOSE_POSES), CLOSE_POINTS, np.multiply(CLOSE_SCALES, size))
        )

    def try_close(self, fits: list[Fit]) -> None:
        """Likewise for poses that are about right already, and have the residuals of CLOSE_POINTS."""
        if not fits:
            return
        known = self.fits
        self.sigma = min(residual_sigma(self.observation, self.models[fit.kind], fit.residuals) for fit in fits + known)
        fits = self.verified(fits, CLOSE_SAMPLES)
        worst = min(fit.cost for fit in fits[:1] + known[:1]) + LEAD
        fits = [fit for fit in first_of_each_kind(fits, FINE_POSES) if fit.cost < worst]
        if fits := self._refined(fits, FINE_POINTS, np.multiply(FINE_SCALES, self.sigma), known):
            self.fits = self.verified(fits + known, FINE_SAMPLES)

    def verified(self, fits: list[Fit], samples: int) -> list[Fit]:
        """The best first."""
        result = []
        for kind, own in by_kind(fits).items():
            poses, residuals = (
                np.array([fit.model_from_observed for fit in own]),
                np.array([fit.residuals for fit in own]),
            )
            result += verify(self.observation, self.models[kind], kind, poses, residuals, self.sigma, samples)
        return sorted(result, key=lambda fit: fit.cost)

    def _refined(self, fits: list[Fit], count: int, scales: np.ndarray, known: list[Fit] | None = None) -> list[Fit]:
        """Without those that repeat one another, or one that is `known`."""
        seen, result = self.observation, []
        points = seen.points[:count]
        for kind, own in by_kind(fits).items():
            model, earlier = self.models[kind], [fit for fit in known or () if fit.kind == kind]
            poses = np.array([fit.model_from_observed for fit in earlier + own])
            rows = [
                row for row in distinct(poses, seen, model.symmetries, SAME_POSE, len(poses)) if row >= len(earlier)
            ]
            floor = min(UNSEEN_NOISE * np.hypot(seen.noise, model.form_error), ROUGH_SCALES[1] * seen.size)
            found = register(
                points, MeshTarget.of(model.mesh, seen.eye, len(points)), poses[rows], np.maximum(scales, floor)
            )
            result += [Fit(kind, motion, residuals) for motion, residuals in zip(found.motions, found.residuals)]
        return result

    def _kinds_within(self, least_shown: float) -> list[int]:
        """Those that could hold the points, and of which these would span at least this share."""
        sides, sizes, seen = self.catalogue.sides, self.catalogue.sizes, self.observation
        holds = (seen.surface.box.size[:2] < LEAKED * sides[:, :2] + SLACK * sizes[:, None]).all(1)
        kinds = np.flatnonzero(self.wanted & holds & (seen.size > least_shown * sizes))
        return kinds[np.argsort(np.abs(sides[kinds] - seen.surface.box.size).sum(1))[:MOST_KINDS]].tolist()

    def _has_outline(self, kind: int) -> bool:
        """Whether the two longest sides of the points' box are sides of the model's."""
        differences = np.abs(self.observation.surface.box.size[:2, None] - self.catalogue.sides[kind])
        return bool(differences.min(1).max() < SLACK * self.catalogue.sizes[kind])

    def _unrefuted(self, kind: int, poses: np.ndarray) -> np.ndarray:
        seen, model = self.observation, self.models[kind]
        if not seen.camera or not len(poses):
            return poses
        margin = SLACK * model.size / 2 + 3 * seen.noise
        rendering = render(model, poses, seen.camera, seen.table, margin, GLANCE)
        return poses[rendering.contradicted.sum(1) < SEEN_THROUGH * rendering.facing.sum(1)]

    def _distinct(self, kind: int, poses: np.ndarray) -> np.ndarray:
        return poses[distinct(poses, self.observation, self.models[kind].symmetries, SAME_START, SEARCHED_POSES)]

    def _is_loose(self) -> bool:
        explained = np.hypot(UNSEEN_NOISE * self.observation.noise, self.models[self.fits[0].kind].form_error)
        return bool(np.minimum(self.fits[0].residuals, 3 * explained).mean() > explained)


def by_kind(fits: list[Fit]) -> dict[int, list[Fit]]:
    return {kind: [fit for fit in fits if fit.kind == kind] for kind in sorted({fit.kind for fit in fits})}


def first_of_each_kind(fits: list[Fit], count: int) -> list[Fit]:
    ranks: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
    return [fit for fit in fits if next(ranks[fit.kind]) < count]
