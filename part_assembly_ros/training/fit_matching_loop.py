"""The descent that every one of matching's small networks is fitted by."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

Weights = dict[str, torch.Tensor]
REPORTS = 6  # lines of progress


def matrix(*shape: int, gain: float = 1.0) -> torch.Tensor:
    return torch.randn(shape) * gain / shape[-2] ** 0.5


def descend(
    name: str, weights: Weights, losses_of: Callable[[], torch.Tensor], steps: int, rate: float, decay: float
) -> dict[str, np.ndarray]:
    """Change `weights` in place to lower the sum of the losses, which are of a new batch at each call."""
    learnt = [value.requires_grad_() for value in weights.values()]
    optimiser = torch.optim.AdamW(learnt, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps + 1, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    recent = []
    for step in range(1, steps + 1):
        losses = losses_of()
        optimiser.zero_grad()
        losses.sum().backward()
        torch.nn.utils.clip_grad_norm_(learnt, 3.0)
        optimiser.step()
        schedule.step()
        recent.append(losses.detach().numpy())
        if step % max(steps // REPORTS, 1) == 0:
            print(f"{name}, step {step}: losses {np.mean(recent, axis=0).round(3)}", flush=True)
            recent.clear()
    return {key: value.detach().numpy() for key, value in weights.items()}
