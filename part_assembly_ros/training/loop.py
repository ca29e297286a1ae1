"""The training loop of every network: a budget of time or steps, a moving average of the weights, and checkpoints."""

from __future__ import annotations

import atexit
import copy
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn
from tqdm import tqdm

from ..learning.devices import has_bfloat16
from ..learning.weights import Weights, arrays_of
from .optimiser import Optimiser

WARM_UP_STEPS = 60
COOL_DOWN = 0.6  # of the budget, over which the learning rate falls to nothing
CHECKPOINTS = 12  # in a run, within the bounds below
SHORTEST_UNSAVED, LONGEST_UNSAVED = 3.0, 120.0  # seconds


class Task(nn.Module):
    """Calling it gives the loss of one fresh batch."""

    network: Any

    def validate(self, network: Any) -> dict[str, float]:
        """Losses on objects that were held out, under the same noise each time."""
        return {}

    def compile_parts(self) -> None:
        """Beside the network's `blocks`, whatever gains from being compiled on a GPU."""

    def optimiser(self) -> Optimiser:
        """Muon takes the matrices of the network's `blocks`."""
        named = self.network.named_parameters()
        return Optimiser(
            self.network, [weight for name, weight in named if name.startswith("blocks") and weight.ndim == 2]
        )


@dataclass(frozen=True)
class Effort:
    steps: int = 0
    seconds: float = 0.0

    def share_of(self, budget: Effort) -> float:
        """A budget is counted in steps if it has any, and else in seconds."""
        if budget.steps:
            return self.steps / budget.steps
        return self.seconds / budget.seconds if budget.seconds else 1.0


def rank() -> int:
    """This process's number under torchrun."""
    return int(os.environ.get("RANK", 0))


def train(task: Task, budget: Effort, checkpoint: Path, pace: float = 1.0) -> tuple[Any, Effort]:
    """The averaged network, once the budget is spent, counting what the checkpoint has had."""
    network, device = task.network, next(task.parameters()).device
    average, optimiser = copy.deepcopy(network).eval().requires_grad_(False), task.optimiser()
    effort = restore(checkpoint, task, average, optimiser) if checkpoint.exists() else Effort()
    if device.type == "cuda":
        for block in network.blocks:
            block.compile(dynamic=False)
        task.compile_parts()
    else:  # a CPU never gets through enough batches to overfit, and dropout would cost a tenth of them
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
    stepper: nn.Module = task
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        stepper = nn.parallel.DistributedDataParallel(task, broadcast_buffers=False)

    weights, averaged = list(network.parameters()), list(average.parameters())
    bar = tqdm(total=100, initial=int(100 * effort.share_of(budget)), unit="%", disable=rank() > 0 or None)
    saved, losses, clock = effort, [], None
    while (spent := effort.share_of(budget)) < 1:
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            loss = stepper()
        task.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        left = (1 - spent) / COOL_DOWN
        optimiser.step(pace * min(1, (effort.steps + 1) / WARM_UP_STEPS, left + 0.01))
        with torch.no_grad():
            torch._foreach_lerp_(averaged, weights, max(0.002, 20 / (effort.steps + 20)))
        losses.append(loss.detach())
        now = time.monotonic()  # the first step compiles, and does not count
        effort, clock = Effort(effort.steps + 1, agreed(effort.seconds + now - (clock or now), device)), now
        bar.update(min(100, int(100 * effort.share_of(budget))) - bar.n)
        if checkpoint_due(effort, saved, budget) and rank() == 0:
            with torch.no_grad():
                figures = {"loss": torch.stack(losses).mean().item(), **task.validate(average)}
            save(checkpoint, task, average, optimiser, effort)
            bar.write(
                f"{effort.seconds:.0f} s, step {effort.steps}: " + ", ".join(f"{k} {v:.4f}" for k, v in figures.items())
            )
            saved, losses = effort, []
    bar.close()
    return average, effort


def checkpoint_due(effort: Effort, saved: Effort, budget: Effort) -> bool:
    unsaved, spent = effort.seconds - saved.seconds, effort.share_of(budget)
    in_turn = spent - saved.share_of(budget) >= 1 / CHECKPOINTS and unsaved >= SHORTEST_UNSAVED
    return in_turn or unsaved >= LONGEST_UNSAVED or spent >= 1


def agreed(seconds: float, device: torch.device) -> float:
    """The first process's clock, so that all of them stop at the same step."""
    if not distributed.is_initialized():
        return seconds
    shared = torch.tensor([seconds], device=device)
    distributed.broadcast(shared, 0)
    return shared.item()


def save(path: Path, task: Task, average: nn.Module, optimiser: Optimiser, effort: Effort) -> None:
    tensors: dict[str, Tensor] = optimiser.state()
    for prefix, network in ("network", task.network), ("average", average):
        tensors |= {f"{prefix}.{name}": value for name, value in network.state_dict().items()}
    Weights("checkpoint", arrays_of(tensors), {"effort": vars(effort)}).write(path)


def restore(path: Path, task: Task, average: nn.Module, optimiser: Optimiser) -> Effort:
    saved = Weights.read(path, "checkpoint")
    saved.load_into("network", task.network)
    saved.load_into("average", average)
    optimiser.restore(saved.tensors)
    effort = Effort(**saved.facts["effort"])
    print(f"resuming {path} at step {effort.steps}, after {effort.seconds:.0f} s")
    return effort
