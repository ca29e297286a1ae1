"""From a join's evidence to the odds that it is right: the mean of a few small fitted networks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def logits_of(weights: Mapping[str, Any], features: Any) -> Any:
    """(J, F) features to each network's log odds, (networks, J). Runs on numpy's arrays and on torch's."""
    inputs = ((features - weights["mean"]) / weights["spread"]).clip(-5, 5)
    hidden = (inputs @ weights["first"] + weights["first_bias"]).clip(min=0)
    hidden = (hidden @ weights["second"] + weights["second_bias"]).clip(min=0)
    return (hidden @ weights["last"] + inputs @ weights["direct"] + weights["last_bias"])[..., 0]
