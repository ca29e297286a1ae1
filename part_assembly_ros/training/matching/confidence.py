"""Fit the confidence of links, and then of pieces, to what the search makes of scenes when it is left to itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...geometry.rigid import inverse, moved
from ...geometry.surface import Surface
from ...learning.calibration import Calibrator, reliability
from ...methods.matching.confidence import TOLERANCE, Assessment
from ...methods.matching.grouping import Join
from ...methods.matching.method import finish_search, start_search
from ...methods.matching.models import Models
from ...methods.matching.report import assess, sure_groups
from ...preparation.scene import Scene
from .classifier import RIGHT, WRONG, Oracle
from .scenes import KnownScene

RESTRAINT, FINE_RESTRAINT = 0.3, 3.0  # how firmly a confidence is held to its start: a guess, or an earlier fit
# Slopes for `Assessment.cues`: the weakest link's odds, less for a loose piece and for sheets that leave much over.
PIECE_PRIOR = (1.0, -0.5, -0.5, 0.0, 0.0, -3.0, -3.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Outcome:
    assessment: Assessment
    link_errors: np.ndarray  # spacings
    right: np.ndarray  # (P,) whether 90% of each piece lies within the tolerance

    @property
    def posed(self) -> np.ndarray:
        """The pieces that have a pose, but for the anchor, which cannot be wrong."""
        return np.isfinite(self.assessment.deviations) & (np.arange(len(self.right)) != self.assessment.anchor)


def outcome_of(known: KnownScene, models: Models) -> Outcome | None:
    """None where the search links nothing."""
    scene = Scene.of(dict(enumerate(known.clouds)))
    scans, search = finish_search(scene, *start_search(scene, models))
    if not search.links:
        return None
    assessment, poses = assess(scene, search, sure_groups(search)), search.grouping.poses
    oracle, anchor = Oracle(search.fitter, scans, known.objects, np.random.default_rng(0)), assessment.anchor
    joins = [Join(link.mover, link.holder, inverse(poses[link.holder]) @ poses[link.mover]) for link in search.links]
    motions, own = scans.motions(poses), known.objects == known.objects[anchor]
    probes = [Surface(cloud).sample(500) for cloud in known.clouds]
    misses = [moved(error, probe) - probe for error, probe in zip(inverse(motions[anchor]) @ motions, probes)]
    errors = np.array([np.quantile(np.linalg.norm(miss, axis=1), 0.9) for miss in misses])
    diagonal = np.linalg.norm(np.ptp(np.vstack([probes[piece] for piece in np.flatnonzero(own)]), axis=0))
    return Outcome(assessment, oracle.errors(joins), own & (errors < TOLERANCE * diagonal))


def fit_link_confidence(outcomes: Sequence[Outcome], start: Calibrator | None = None) -> Calibrator:
    """Without a `start` to fine-tune, it starts from the link's margin, whether that is by faces or by edges."""
    cues = np.array([link.cues for outcome in outcomes for link in outcome.assessment.links])
    errors = np.concatenate([outcome.link_errors for outcome in outcomes])
    plain, prior = (errors < RIGHT) | (errors > WRONG), Calibrator.prior(np.tile(np.eye(cues.shape[1] // 2)[1], 2))
    return (start or prior).fit(cues[plain], errors[plain] < RIGHT, FINE_RESTRAINT if start else RESTRAINT)


def fit_piece_confidence(outcomes: Sequence[Outcome], of_links: Calibrator) -> Calibrator:
    """Pieces of one object fail together, so there are few independent examples, and the prior is held firmly."""
    posed = np.concatenate([outcome.posed for outcome in outcomes])
    cues = np.vstack([outcome.assessment.cues(of_links) for outcome in outcomes])[posed]
    right = np.concatenate([outcome.right for outcome in outcomes])[posed]
    calibrator = Calibrator.prior(PIECE_PRIOR).fit(cues, right, FINE_RESTRAINT)
    print(*reliability(calibrator.chances(cues), right), sep="\n")
    return calibrator
