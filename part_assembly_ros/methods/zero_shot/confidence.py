"""The chance that a part's place is right: the pose model's cues, and the prior's own doubt."""

from __future__ import annotations

import numpy as np

from ...learning.calibration import Calibrator
from ...learning.pose_model import confidence as pose_model
from ...learning.pose_model.assembly import Answer
from ...learning.pose_model.consensus import radius_of
from ...learning.pose_model.kit import BoxedParts

CUES = pose_model.CUES + 3


def untrained_confidence() -> Calibrator:
    """Until it has been fitted, it trusts nothing."""
    return Calibrator.prior(np.zeros(CUES), offset=-3, hidden=24)


def agreement_cues(answer: Answer, kit: BoxedParts) -> np.ndarray:
    """No network here chooses among a box's flips, so all four are equally likely."""
    return pose_model.cues_of(answer, kit, np.full((len(kit.sizes), 4), 0.25))


def cues_of(answer: Answer, kit: BoxedParts, deviations: np.ndarray, warm_start: bool) -> np.ndarray:
    """(N, CUES), from the prior's (N,) deviations at the answer."""
    doubt = np.log(deviations / radius_of(answer.layout.centres, kit.sizes)) + 3.5
    return np.column_stack([agreement_cues(answer, kit), doubt, np.tile([doubt.mean(), warm_start], (len(doubt), 1))])
