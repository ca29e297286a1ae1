"""The chance that a piece's place is right, from the contacts that tie it to the rest."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ..calibration import Calibrator
from .contacts import ContactGraph
from .network import SUREST, closedness
from .pose_graph import conductances
from .sampler import Denoised

CUES = 6


def untrained_contact_confidence() -> Calibrator:
    """Until it has been fitted, it trusts nothing."""
    return Calibrator.prior(np.eye(CUES)[0], offset=-3.5)


def contact_cues(graph: ContactGraph, estimate: Denoised, held: Tensor) -> np.ndarray:
    """(P, CUES), each of a size near 1, and all at least -3."""
    closed = closedness(graph, estimate.poses)
    direct, total = conductances(graph.pieces, estimate.logits.exp() * closed, held)
    rivals = conductances(graph.pieces, estimate.logits.exp() * (1 - closed) ** 4, held)[0]
    tied = total / (1 + total)
    # Right means right against the main body, which the largest piece need not be part of.
    main = (tied @ graph.radii.double().square() * (held if held.sum() > 1 else 1)).argmax()
    to_main = total[main].clone()
    to_main[main] = direct[main].max()
    odds = torch.stack([to_main, direct.amax(1), direct.topk(2).values[:, 1], rivals.amax(1)], 1)
    context = [(graph.radii + 1).log() - 2.5, (2 * tied[main].mean() - 1).expand(len(held))]
    return torch.column_stack([odds.log().clamp(-SUREST, SUREST) / 3, *context]).cpu().numpy()
