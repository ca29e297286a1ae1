"""Fit the match classifier to the joins that the search really meets, on objects whose true poses are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from ...geometry.rigid import inverse, moved
from ...learning.calibration import Calibrator
from ...learning.weights import Arrays, arrays_of
from ...methods.matching.classifier import logits_of
from ...methods.matching.cracks import Cracks
from ...methods.matching.evidence import CONTACT
from ...methods.matching.grouping import Fitter, Grouping, Join, ends
from ...methods.matching.models import Models
from ...methods.matching.scans import Scans, prepare
from ...methods.matching.search import CERTAIN, Search
from .scenes import KnownScene
from .task import Tensors, TensorTask, matrix

RIGHT, WRONG = 2.0, 4.0  # spacings of error; a join between the two teaches nothing
SNUG = CONTACT + 1  # the feature that counts the samples in snug contact
NETWORKS, HIDDEN = 4, (48, 24)
BATCH = 512
JITTER = 0.2  # of each feature's spread
RESTRAINT = 0.3  # how firmly the scaling is held to the networks' own odds
ROUNDS = ((1, 0.9), (2, 0.01))  # of the search: wider ones would add little but easy wrong joins
HELD_OUT = 7  # one object in so many is kept for the calibration


@dataclass(frozen=True, eq=False)
class LabelledJoins:
    """The joins of one object."""

    evidence: np.ndarray  # (J, F)
    errors: np.ndarray  # (J,) spacings


class Oracle:
    """A `Fitter` that knows the truth: it notes every join's error, and steers the search clear of the wrong ones."""

    def __init__(self, fitter: Fitter, scans: Scans, objects: np.ndarray, rng: np.random.Generator) -> None:
        """The scans are of pieces in their true poses; `objects` tells for each which object it is from."""
        self.models, self.sizes, self.landmarks = fitter.models, fitter.sizes, fitter.landmarks
        self.propose, self.refine, self.deviations = fitter.propose, fitter.refine, fitter.deviations
        self.fitter, self.objects, self.rng = fitter, objects, rng
        self.truth = inverse(np.array([scan.scan_from_observed for scan in scans.pieces]))
        self.truth[:, :3, 3] /= scans.spacing
        self.seen: list[tuple[np.ndarray | None, float]] = []

    def errors(self, joins: list[Join]) -> np.ndarray:
        """Spacings, by which each join's mover is off."""
        movers, holders = ends(joins)
        found, marks = np.reshape([join.holder_from_mover for join in joins], (-1, 4, 4)), self.landmarks[movers]
        misses = moved(self.truth[holders] @ found, marks) - moved(self.truth[movers], marks)
        return np.where(self.objects[movers] == self.objects[holders], np.sqrt((misses**2).sum(2).mean(1)), np.inf)

    def score_joins(self, grouping: Grouping, joins: list[Join]) -> list[Join]:
        joins = self.fitter.score_joins(grouping, joins)
        self.seen += zip((join.evidence for join in joins), self.errors(joins))
        return self.steer(joins)

    def steer(self, joins: list[Join]) -> list[Join]:
        odds = [self.rng.normal(6) if error < RIGHT else self.rng.normal(-7, 1.2) for error in self.errors(joins)]
        return [replace(join, odds=own) for join, own in zip(joins, odds)]


class Gullible(Oracle):
    """Lets the search make the snuggest joins of unrelated parts, or the classifier would trust any join of groups."""

    def steer(self, joins: list[Join]) -> list[Join]:
        contact = np.array([join.evidence[SNUG] for join in joins if join.evidence is not None])
        odds = 2 * CERTAIN * (contact == contact.max(initial=0)) + contact - contact.max(initial=0) - CERTAIN
        return [replace(join, odds=own) for join, own in zip(joins, odds.tolist())]


class Unscored(Cracks):
    """For gathering what the classifier is fitted to, when there is none yet."""

    def odds(self, evidence: np.ndarray) -> np.ndarray:
        return np.zeros(len(evidence))


def joins_of(scene: KnownScene, models: Models) -> LabelledJoins:
    scans = prepare(scene.clouds, models)
    seen = []
    for kind in (Oracle, Gullible) if len(set(scene.objects)) == len(scene.objects) else (Oracle,):
        oracle = kind(Unscored(scans), scans, scene.objects, np.random.default_rng(0))
        Search(oracle).run(ROUNDS)
        seen += oracle.seen
    return LabelledJoins(np.array([row for row, _ in seen]), np.array([error for _, error in seen]))


def table_of(joins: Sequence[LabelledJoins]) -> tuple[np.ndarray, np.ndarray]:
    evidence = np.concatenate([v.evidence for v in joins if len(v.errors)])
    errors = np.concatenate([v.errors for v in joins])
    plain = (errors < RIGHT) | (errors > WRONG)
    return evidence[plain], errors[plain] < RIGHT


def untrained(evidence: torch.Tensor) -> dict[str, torch.Tensor]:
    tensors = {"mean": evidence.mean(0).half().float(), "spread": (evidence.std(0) + 0.01).half().float()}
    for name, inputs, outputs in zip(("first", "second", "last"), (evidence.shape[1], *HIDDEN), (*HIDDEN, 1)):
        tensors |= {name: matrix(NETWORKS, inputs, outputs), f"{name}_bias": torch.zeros(NETWORKS, 1, outputs)}
    return tensors | {"direct": torch.zeros(NETWORKS, evidence.shape[1], 1)}


def fit_classifier(joins: Sequence[LabelledJoins], steps: int, checkpoint: Path, start: Arrays | None = None) -> Arrays:
    """With a `start`, those networks are fine-tuned, and then averaged with it."""
    torch.manual_seed(0)
    evidence, right = map(torch.from_numpy, table_of([v for i, v in enumerate(joins) if i % HELD_OUT]))
    learnt = {name: torch.tensor(value) for name, value in start.items()} if start else untrained(evidence)
    weights = {name: learnt.pop(name) for name in ("mean", "spread")}

    def loss_of(learnt: Tensors) -> torch.Tensor:
        rows = torch.randint(len(right), (NETWORKS, BATCH))
        # Jitter keeps the classifier off fine distinctions that only the generator makes.
        jittered = evidence[rows] + JITTER * weights["spread"] * torch.randn(NETWORKS, BATCH, evidence.shape[1])
        return binary_cross_entropy_with_logits(logits_of({**weights, **learnt}, jittered), right[rows].float())

    fitted = TensorTask(learnt, loss_of, decay=0.4).fit(steps, checkpoint, pace=0.25 if start else 0.8)
    if start:  # a few new scenes would else undo what many earlier ones taught
        fitted = {name: (value + start[name]) / 2 for name, value in fitted.items()}
    return fitted | arrays_of(weights)


def fit_scaling(classifier: Arrays, joins: Sequence[LabelledJoins]) -> Calibrator:
    """Platt scaling, on the objects that `fit_classifier` held out."""
    evidence, right = table_of(joins[::HELD_OUT])
    return Calibrator.prior([1.0]).fit(logits_of(classifier, evidence).mean(0)[:, None], right, RESTRAINT)
