"""Scramble an object, have it assembled, and score the answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.rigid import moved
from ..geometry.surface import Surface
from ..plan import SURE, Plan
from .metrics import Scores, mae, rmse, score_parts
from .scrambling import scrambling


@dataclass(frozen=True, eq=False)
class Trial:
    scores: Scores
    sure: np.ndarray  # (N,) placed, with a confidence of SURE or more
    confidences: np.ndarray
    seconds: float
    answer: list[np.ndarray]  # each placed part's points


def trial(
    assemble: Callable[[dict[int, np.ndarray]], Plan],
    clouds: Sequence[np.ndarray],
    level: str,
    rng: np.random.Generator,
    unique: bool = False,
) -> Trial:
    motions, labels = scrambling(clouds, level, rng), (1 + rng.permutation(len(clouds))).tolist()
    question = {label: moved(motion, cloud) for label, motion, cloud in zip(labels, motions, clouds)}
    started = time.perf_counter()
    plan = assemble(question)
    seconds, parts = time.perf_counter() - started, [plan.parts[label] for label in labels]
    placed, confidences = np.array([part.placed for part in parts]), np.array([part.confidence for part in parts])
    errors = np.array([part.motion for part in parts]) @ motions
    answer = [moved(error, cloud) for error, cloud, kept in zip(errors, clouds, placed) if kept]
    scores = score_parts([Surface(cloud) for cloud in clouds], errors, placed, unique)
    return Trial(scores, placed & (confidences >= SURE), confidences, seconds, answer)


def summary(trials: Sequence[Trial]) -> dict[str, float | None]:
    """Accuracies are percentages of all parts. SCD is in thousandths, and translations in hundredths of a radius."""

    def pooled(name: str) -> np.ndarray:
        return np.concatenate([getattr(one.scores, name) for one in trials])

    sure = np.concatenate([one.sure for one in trials])
    return {
        "scd": 1e3 * float(np.mean([one.scores.scd for one in trials])),
        **{name: 100 * float(pooled(name).mean()) for name in ("pa", "fpa", "strict")},
        "solved": 100 * float(np.mean([one.scores.strict.all() for one in trials])),
        "sure": 100 * float(sure.mean()),
        "precision": 100 * float(pooled("strict")[sure].mean()) if sure.any() else None,
        "rmse_rotation": rmse(pooled("turn_errors")),
        "mae_rotation": mae(pooled("turn_errors")),
        "rmse_translation": 100 * rmse(pooled("shift_errors")),
        "mae_translation": 100 * mae(pooled("shift_errors")),
        "seconds": float(np.median([one.seconds for one in trials])),
    }
