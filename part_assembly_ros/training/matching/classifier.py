"""Fit a judge to the joins that the search really meets, on objects whose true poses are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from ...geometry.rigid import inverse, moved
from ...learning.calibration import Calibrator, reliability
from ...learning.weights import Arrays, arrays_of
from ...methods.matching.classifier import opinions
from ...methods.matching.layout import Fitter, Join, Layout
from ...methods.matching.scans import Scans
from ...methods.matching.search import Search
from .task import Tensors, TensorTask, matrix

RIGHT, WRONG = 2.0, 4.0  # spacings of error; a join between the two teaches nothing
NETWORKS, HIDDEN = 4, (48, 24)
BATCH = 512
JITTER = 0.2  # of each feature's spread
RESTRAINT = 0.3  # in links: how firmly the confidence is held to the judge's margin
HELD_OUT = 7  # one object in so many is kept for the calibration


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The joins of one object."""

    evidence: np.ndarray  # (J, F)
    errors: np.ndarray  # (J,) spacings


class Examiner:
    """A `Fitter` that knows the truth: it notes every join's error, and steers the search clear of the wrong ones."""

    def __init__(self, fitter: Fitter, scans: Scans, objects: np.ndarray, rng: np.random.Generator) -> None:
        """The scans are of pieces in their true poses; `objects` tells for each which object it is from."""
        self.models, self.sizes, self.landmarks = fitter.models, fitter.sizes, fitter.landmarks
        self.propose, self.tighten = fitter.propose, fitter.tighten
        self.fitter, self.objects, self.rng = fitter, objects, rng
        self.truth = inverse(np.array([scan.scan_from_observed for scan in scans.pieces]))
        self.truth[:, :3, 3] /= scans.spacing
        self.seen: list[tuple[np.ndarray | None, float]] = []

    def error(self, join: Join) -> float:
        if self.objects[join.mover] != self.objects[join.holder]:
            return np.inf
        true = inverse(self.truth[join.holder]) @ self.truth[join.mover]
        marks = self.landmarks[join.mover]
        return float(np.sqrt(((moved(join.holder_from_mover, marks) - moved(true, marks)) ** 2).sum(1).mean()))

    def score_joins(self, layout: Layout, joins: list[Join]) -> list[Join]:
        steered = []
        for join in self.fitter.score_joins(layout, joins):
            error = self.error(join)
            self.seen.append((join.evidence, error))
            odds = self.rng.normal(6) if error < RIGHT else self.rng.normal(-7, 1.2)
            steered.append(replace(join, odds=odds))
        return steered


def verdicts_of(fitter: Fitter, scans: Scans, objects: np.ndarray, rng: np.random.Generator) -> Verdicts:
    examiner = Examiner(fitter, scans, objects, rng)
    Search(examiner).run()
    return Verdicts(np.array([row for row, _ in examiner.seen]), np.array([error for _, error in examiner.seen]))


def table_of(verdicts: Sequence[Verdicts]) -> tuple[np.ndarray, np.ndarray]:
    evidence = np.concatenate([v.evidence for v in verdicts if len(v.errors)])
    errors = np.concatenate([v.errors for v in verdicts])
    plain = (errors < RIGHT) | (errors > WRONG)
    return evidence[plain], errors[plain] < RIGHT


def fit_classifier(verdicts: Sequence[Verdicts], steps: int, checkpoint: Path) -> Arrays:
    torch.manual_seed(0)
    evidence, right = map(torch.from_numpy, table_of([v for i, v in enumerate(verdicts) if i % HELD_OUT]))
    learnt = {"direct": torch.zeros(NETWORKS, evidence.shape[1], 1)}
    for name, inputs, outputs in zip(("first", "second", "last"), (evidence.shape[1], *HIDDEN), (*HIDDEN, 1)):
        learnt[name] = matrix(NETWORKS, inputs, outputs)
        learnt[f"{name}_bias"] = torch.zeros(NETWORKS, 1, outputs)
    weights = {"mean": evidence.mean(0).half().float(), "spread": (evidence.std(0) + 0.01).half().float()}

    def loss_of(learnt: Tensors) -> torch.Tensor:
        rows = torch.randint(len(right), (NETWORKS, BATCH))
        # Jitter keeps the judge off fine distinctions that only the generator makes.
        jittered = evidence[rows] + JITTER * weights["spread"] * torch.randn(NETWORKS, BATCH, evidence.shape[1])
        return binary_cross_entropy_with_logits(opinions({**weights, **learnt}, jittered), right[rows].float())

    return TensorTask(learnt, loss_of, decay=0.4).fit(steps, checkpoint, pace=0.8) | arrays_of(weights)


def fit_scaling(classifier: Arrays, verdicts: Sequence[Verdicts]) -> Calibrator:
    """Platt scaling, on the objects that `fit_classifier` held out."""
    evidence, right = table_of(verdicts[::HELD_OUT])
    return fitted(Calibrator.prior([1.0]), opinions(classifier, evidence).mean(0)[:, None], right)


def outcomes_of(fitter: Fitter, scans: Scans, objects: np.ndarray, rng: np.random.Generator) -> Verdicts:
    """The cues and the errors of the links that the search makes when it is left to itself."""
    examiner, search = Examiner(fitter, scans, objects, rng), Search(fitter)
    search.finish()
    poses = search.layout.poses
    joins = [Join(link.mover, link.holder, inverse(poses[link.holder]) @ poses[link.mover]) for link in search.links]
    return Verdicts(np.array([link.cues for link in search.links]), np.array([examiner.error(join) for join in joins]))


def fit_confidence(outcomes: Sequence[Verdicts]) -> Calibrator:
    """Held loosely to the link's margin."""
    cues, right = table_of(outcomes)
    return fitted(Calibrator.prior(np.tile(np.eye(cues.shape[1] // 2)[1], 2)), cues, right)


def fitted(prior: Calibrator, cues: np.ndarray, right: np.ndarray) -> Calibrator:
    calibrator = prior.fit(cues, right, RESTRAINT)
    print(*reliability(calibrator.chances(cues), right), sep="\n")
    return calibrator
