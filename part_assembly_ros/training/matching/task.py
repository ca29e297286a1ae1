"""Matching's networks as a training task. Each is a mapping of tensors, so that numpy can run it without torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from ...learning.weights import Arrays, arrays_of
from ..loop import Effort, Task, train
from ..optimiser import Optimiser

type Tensors = Mapping[str, Tensor]


def matrix(*shape: int, gain: float = 1.0) -> Tensor:
    return torch.randn(shape) * gain / shape[-2] ** 0.5


class TensorTask(Task):
    def __init__(self, tensors: Tensors | Arrays, loss_of: Callable[[Tensors], Tensor], decay: float) -> None:
        """`loss_of` draws a new batch at each call."""
        super().__init__()
        self.network = nn.ParameterDict({name: torch.as_tensor(value).clone() for name, value in tensors.items()})
        self.loss_of, self.decay = loss_of, decay

    def forward(self) -> Tensor:
        return self.loss_of(dict(self.network))

    def optimiser(self) -> Optimiser:
        matrices = [weight for weight in self.network.values() if weight.ndim > 1 and min(weight.shape[-2:]) > 1]
        return Optimiser(self.network, matrices, self.decay)

    def fit(self, steps: int, checkpoint: Path, pace: float) -> Arrays:
        return arrays_of(train(self, Effort(steps), checkpoint, pace)[0])
