"""The weights file: safetensors, whose metadata says which network it holds. Loading it runs no code."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ..errors import InputError

FORMAT = 1
SHIPPED = Path(__file__).resolve().parents[1] / "weights"


def device_of(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"device {name!r} is absent: torch sees {count} CUDA devices; set device to cpu or auto")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself; emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True, eq=False)
class Weights:
    """Named tensors, and facts about them. A network's tensors are under its name, and its design among the facts."""

    kind: str
    tensors: dict[str, torch.Tensor]
    facts: dict[str, Any]

    @classmethod
    def of(cls, kind: str, networks: dict[str, Any], **facts: Any) -> Weights:
        tensors = {
            f"{name}.{k}": v.half() for name, network in networks.items() for k, v in network.state_dict().items()
        }
        return cls(kind, tensors, {"designs": {name: network.design for name, network in networks.items()}, **facts})

    @classmethod
    def read(cls, path: Path, *kinds: str) -> Weights:
        try:
            with safe_open(str(path), "pt") as file:
                facts = json.loads((file.metadata() or {}).get("part_assembly", "{}"))
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot read the weights {path}: {error}") from None
        if facts.get("kind") not in kinds:
            raise InputError(
                f"{path} holds weights for {facts.get('kind', 'another program')}, not for {' or '.join(kinds)}"
            )
        if facts["format"] > FORMAT:
            raise InputError(f"{path} has format {facts['format']}, and this release reads up to {FORMAT}; upgrade it")
        return cls(facts["kind"], tensors, facts)

    def write(self, path: Path) -> None:
        """A kill at any moment leaves either the old file or the new one."""
        metadata = {"part_assembly": json.dumps({**self.facts, "format": FORMAT, "kind": self.kind})}
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(save({name: v.detach().cpu().contiguous() for name, v in self.tensors.items()}, metadata))
        partial.replace(path)

    def load_into(self, name: str, network: torch.nn.Module) -> None:
        network.load_state_dict({key: self.tensors[f"{name}.{key}"] for key in network.state_dict()})

    def network(self, name: str, network_class: Any) -> Any:
        network = network_class(**self.facts["designs"][name])
        self.load_into(name, network)
        return network.eval()
