"""The calibrator of every method: from cues about an answer to the chance that it is right."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit

from .weights import Arrays

# The tensors' names in a weights file: the linear term, then the hidden layer's input and output.
NAMES = [f"{layer}.{part}" for layer in ("direct", "curved.0", "curved.2") for part in ("weight", "bias")]
MOST_ITERATIONS = 600
BANDS = (0.01, 0.2, 0.5, 0.8, 0.95, 1.0)  # of confidence


@dataclass(frozen=True, eq=False)
class Calibrator:
    """Logistic regression, plus a hidden layer of any width, none included. With one cue, it is Platt scaling."""

    tensors: Arrays

    @classmethod
    def prior(cls, slopes: ArrayLike, offset: float = 0.0, hidden: int = 0) -> Calibrator:
        """One whose log odds are `cues @ slopes + offset` until it is fitted."""
        direct, rng = np.array(slopes, float)[None], np.random.default_rng(0)
        inner = rng.uniform(-1, 1, (hidden, direct.size + 1)) / np.sqrt(direct.size)
        tensors = direct, np.array([offset]), inner[:, :-1], inner[:, -1], np.zeros((1, hidden)), np.zeros(1)
        return cls(dict(zip(NAMES, tensors)))

    def log_odds(self, cues: np.ndarray) -> np.ndarray:
        """(N, C) to (N,)."""
        direct, offset, inner, inner_bias, outer, outer_bias = (self.tensors[name] for name in NAMES)
        hidden = cues @ inner.T + inner_bias
        return cues @ direct[0] + offset + (hidden * expit(hidden)) @ outer[0] + outer_bias

    def chances(self, cues: np.ndarray) -> list[float]:
        return expit(self.log_odds(cues)).tolist()

    def fit(self, cues: np.ndarray, right: np.ndarray, restraint: float) -> Calibrator:
        """The likeliest calibrator near this one: `restraint` weighs the squared change against the summed log loss."""
        shapes = [self.tensors[name].shape for name in NAMES]
        start = np.concatenate([self.tensors[name].ravel() for name in NAMES], dtype=float)

        def unpacked(vector: np.ndarray) -> Calibrator:
            parts = np.split(vector, np.cumsum([np.prod(shape) for shape in shapes[:-1]]).tolist())
            return Calibrator({name: part.reshape(shape) for name, part, shape in zip(NAMES, parts, shapes)})

        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            trial, change = unpacked(vector), vector - start
            odds = trial.log_odds(cues)
            value = np.logaddexp(0, np.where(right, -odds, odds)).sum() + restraint * change @ change
            return value, trial._gradient(cues, expit(odds) - right) + 2 * restraint * change

        return unpacked(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": MOST_ITERATIONS}).x)

    def _gradient(self, cues: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Of `errors @ log_odds(cues)`, in the order of NAMES."""
        _, _, inner, inner_bias, outer, _ = (self.tensors[name] for name in NAMES)
        hidden = cues @ inner.T + inner_bias
        gate = expit(hidden)
        back = errors[:, None] * outer * gate * (1 + hidden * (1 - gate))
        total = errors.sum()
        return np.r_[errors @ cues, total, (back.T @ cues).ravel(), back.sum(0), errors @ (hidden * gate), total]


def reliability(chances: ArrayLike, right: np.ndarray) -> Iterator[str]:
    """For each band of confidence that has any answers, a line that says how many of them were right."""
    for low, high in pairwise(BANDS):
        if (band := np.greater(chances, low) & np.less_equal(chances, high)).any():
            yield f"confidence {low} to {high}: {right[band].sum()} of {band.sum()} right ({right[band].mean():.0%})"
