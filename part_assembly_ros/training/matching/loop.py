"""The descent that every one of matching's small networks is fitted by."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from ..optimiser import MOMENTUM, orthogonalised

Weights = dict[str, torch.Tensor]
MUON_GAIN = 3.0  # of Adam's rate, for the matrices
REPORTS = 6  # lines of progress


def matrix(*shape: int, gain: float = 1.0) -> torch.Tensor:
    return torch.randn(shape) * gain / shape[-2] ** 0.5


def descend(
    name: str, weights: Weights, losses_of: Callable[[], torch.Tensor], steps: int, rate: float, decay: float
) -> dict[str, np.ndarray]:
    """Change `weights` in place to lower the sum of the losses, which are of a new batch at each call."""
    learnt = [value.requires_grad_() for value in weights.values()]
    momenta = {value: torch.zeros_like(value) for value in learnt if value.ndim > 1 and min(value.shape[-2:]) > 1}
    adam = torch.optim.AdamW([v for v in learnt if v not in momenta], betas=(0.9, 0.98), weight_decay=0, fused=True)
    recent = []
    for step in range(1, steps + 1):
        losses, pace = losses_of(), rate * min(step / 50, 1, 1.5 * (1 - step / steps))
        for value, gradient in zip(learnt, torch.autograd.grad(losses.sum(), learnt)):
            value.grad = gradient.contiguous()
        adam.param_groups[0]["lr"] = pace
        adam.step()
        with torch.no_grad():
            for value, momentum in momenta.items():
                assert value.grad is not None
                ahead = value.grad.lerp(momentum.lerp_(value.grad, 1 - MOMENTUM), MOMENTUM)
                update = orthogonalised(ahead.reshape(-1, *value.shape[-2:])).reshape(value.shape)
                value -= MUON_GAIN * pace * (update + decay * value)
        recent.append(losses.detach().numpy())
        if step % max(steps // REPORTS, 1) == 0:
            print(f"{name}, step {step}: losses {np.mean(recent, axis=0).round(3)}", flush=True)
            recent.clear()
    return {keypoint: value.detach().numpy() for keypoint, value in weights.items()}
