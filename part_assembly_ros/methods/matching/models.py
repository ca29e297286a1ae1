"""Matching's fitted models, which `training/fit_matching.py` writes into one weights file."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from ...errors import InputError
from ...learning.calibration import Calibrator
from ...learning.weights import SHIPPED, Arrays, Weights

NAME = "matching"
SHIPPED_FILE = SHIPPED / f"{NAME}.safetensors"
FRAGMENTS, PATCHES = "fragments", "patches"  # open patches have only their rims to go by, and so a set of their own
INPUTS = 2  # the version of the models' inputs: weights fitted to other inputs would give nonsense, not an error


@dataclass(frozen=True, eq=False)
class Models:
    """One set of a file's models."""

    weights: Weights
    subject: str  # FRAGMENTS or PATCHES

    @cached_property
    def polish(self) -> Arrays:
        return self.weights.arrays(f"{self.subject}.polish")

    @cached_property
    def descriptor(self) -> Arrays:
        return self.weights.arrays(f"{self.subject}.descriptor")

    @cached_property
    def classifier(self) -> Arrays:
        return self.weights.arrays(f"{self.subject}.classifier")

    @cached_property
    def scaling(self) -> Calibrator:
        """From the classifier's mean output to a join's odds."""
        return Calibrator(self.weights.arrays(f"{self.subject}.scaling"))

    @cached_property
    def link_confidence(self) -> Calibrator:
        return Calibrator(self.weights.arrays(f"{self.subject}.link_confidence"))

    @cached_property
    def piece_confidence(self) -> Calibrator:
        return Calibrator(self.weights.arrays(f"{self.subject}.piece_confidence"))


def read_weights(path: Path) -> Weights:
    weights = Weights.read(path, NAME)
    if (version := weights.facts.get("inputs")) != INPUTS:
        raise InputError(
            f"{path} is for inputs of version {version}, and matching gives version {INPUTS}; fit it again"
        )
    return weights


@cache
def shipped(subject: str = FRAGMENTS) -> Models:
    return Models(read_weights(SHIPPED_FILE), subject)
