"""The chance that a part's place is right: the pose model's cues, the observed poses', and the prior's own doubt."""

from __future__ import annotations

import numpy as np

from ...learning.calibration import Calibrator
from ...learning.pose_model import confidence as pose_model
from ...learning.pose_model.assembly import Answer
from ...learning.pose_model.consensus import radius_of
from ...learning.pose_model.kit import BoxedParts
from .observed import Fused, log_length

CUES = pose_model.CUES + 4 + 3


def untrained_confidence() -> Calibrator:
    """Until it has been fitted, it trusts nothing."""
    return Calibrator.prior(np.zeros(CUES), offset=-3, hidden=24)


def cues_of(answer: Answer, kit: BoxedParts, result: Fused) -> np.ndarray:
    """(N, CUES - 3). Where the observed poses were kept, their asymmetry tells more than the samples' agreement."""
    flips = np.full((len(kit.sizes), 4), 0.25)  # the pose network does not choose among a box's flips
    own, typical = log_length(result.misses) + 0.5, log_length(np.median(result.misses)) + 0.5
    observed = result.trust, result.trust * own, 2 * result.trust * typical, (answer.rough is not None) * own
    return np.column_stack([pose_model.cues_of(answer, kit, flips), *observed])


def prior_cues(answer: Answer, kit: BoxedParts, deviations: np.ndarray, warm_start: bool) -> np.ndarray:
    """(N, 3), from the prior's (N,) deviations at the answer."""
    doubt = np.log(deviations / radius_of(answer.layout.centres, kit.sizes)) + 3.5
    return np.column_stack([doubt, np.tile([doubt.mean(), warm_start], (len(doubt), 1))])
