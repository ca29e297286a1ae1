"""Muon for the hidden matrices and AdamW for the rest, with a state that is plain named tensors."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..learning.devices import has_bfloat16
from ..learning.weights import Arrays

MUON_RATE, ADAM_RATE, MOMENTUM, DECAY = 0.008, 0.002, 0.95, 0.03


class Optimiser:
    def __init__(self, network: nn.Module, matrices: list[Tensor], decay: float = DECAY) -> None:
        """`matrices` are those of the network's weights that Muon takes; each may be a batch of matrices."""
        self.decay, self.rest = decay, [weight for weight in network.parameters() if weight not in set(matrices)]
        self.stacks: dict[str, list[Tensor]] = {}  # matrices of one shape are orthogonalised in one batch
        for weight in matrices:
            self.stacks.setdefault("x".join(map(str, weight.shape)), []).append(weight)
        self.momenta = {shape: torch.zeros_like(torch.stack(weights)) for shape, weights in self.stacks.items()}
        self.adam = torch.optim.AdamW(self.rest, betas=(0.9, 0.98), weight_decay=0.01, fused=True)

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """`pace` is the share of the full learning rates."""
        self.adam.param_groups[0]["lr"] = pace * ADAM_RATE
        self.adam.step()
        for shape, weights in self.stacks.items():
            gradients = torch.stack([weight.grad for weight in weights])  # type: ignore[misc]
            self.momenta[shape].lerp_(gradients, 1 - MOMENTUM)
            ahead = gradients.lerp_(self.momenta[shape], MOMENTUM)
            updates = orthogonalised(ahead.flatten(end_dim=-3)).view_as(ahead)
            torch._foreach_mul_(weights, 1 - pace * MUON_RATE * self.decay)
            torch._foreach_add_(weights, list(updates), alpha=-pace * MUON_RATE)

    def state(self) -> dict[str, Tensor]:
        adam = self.adam.state_dict()["state"]
        moments = {f"adam.{index}.{name}": value for index, own in adam.items() for name, value in own.items()}
        return moments | {f"muon.{shape}": momentum for shape, momentum in self.momenta.items()}

    def restore(self, tensors: Arrays) -> None:
        for shape, momentum in self.momenta.items():
            momentum.copy_(torch.tensor(tensors[f"muon.{shape}"]))
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            if key.startswith("adam."):
                _, index, name = key.split(".")
                state.setdefault(int(index), {})[name] = torch.tensor(value)
        self.adam.load_state_dict({"state": state, "param_groups": self.adam.state_dict()["param_groups"]})


def orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration, with the coefficients that Muon's authors tuned: singular values end near 1."""
    rows, columns = matrices.shape[1:]
    work = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    work = (work.mT if rows > columns else work).to(torch.bfloat16 if has_bfloat16(work.device) else torch.float32)
    for _ in range(5):
        gram = work @ work.mT
        work = torch.baddbmm(work, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), work, beta=3.4445)
    return (work.mT * (rows / columns) ** 0.5 if rows > columns else work).float().contiguous()
