"""The weights file of every method: safetensors, whose metadata says what it holds.

Loading it runs no code, and needs torch only for a torch network.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..errors import InputError

FORMAT = 1
SHIPPED = Path(__file__).resolve().parents[1] / "weights"

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Weights:
    """Named tensors, and facts about them. A model's tensors are under its name, and its design among the facts."""

    kind: str
    tensors: Arrays
    facts: dict[str, Any]

    @classmethod
    def of(cls, kind: str, models: Mapping[str, Any], **facts: Any) -> Weights:
        """At half precision. A model is a mapping of tensors, or has a `state_dict` and a `design`."""
        tensors = {
            f"{name}.{key}": value.astype(np.float16)
            for name, model in models.items()
            for key, value in arrays_of(model if isinstance(model, Mapping) else model.state_dict()).items()
        }
        designs = {name: model.design for name, model in models.items() if not isinstance(model, Mapping)}
        return cls(kind, tensors, {"designs": designs, **facts})

    @classmethod
    def read(cls, path: Path, *kinds: str) -> Weights:
        try:
            with safe_open(str(path), "numpy") as file:
                facts = json.loads((file.metadata() or {}).get("part_assembly", "{}"))
                if facts.get("kind") not in kinds:
                    found = facts.get("kind", "another program")
                    raise InputError(f"{path} holds weights for {found}, not for {' or '.join(kinds)}")
                if (found := facts["format"]) > FORMAT:
                    raise InputError(f"{path} has format {found}, and this release reads up to {FORMAT}; upgrade it")
                return cls(facts["kind"], {name: file.get_tensor(name) for name in file.keys()}, facts)  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot read the weights {path}: {error}") from None

    def write(self, path: Path) -> None:
        """A kill at any moment leaves either the old file or the new one."""
        metadata = {"part_assembly": json.dumps({**self.facts, "format": FORMAT, "kind": self.kind})}
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(save({name: np.asarray(v, order="C") for name, v in self.tensors.items()}, metadata))
        partial.replace(path)

    def arrays(self, name: str) -> Arrays:
        """One model's tensors under their own names, at single precision."""
        own = {key.removeprefix(f"{name}."): v for key, v in self.tensors.items() if key.startswith(f"{name}.")}
        if not own:
            raise InputError(f"these weights for {self.kind} hold no model named {name!r}")
        return {key: value.astype(np.float32) for key, value in own.items()}

    def load_into(self, name: str, network: Any) -> None:
        import torch

        network.load_state_dict({key: torch.tensor(self.tensors[f"{name}.{key}"]) for key in network.state_dict()})

    def network(self, name: str, network_class: Any) -> Any:
        network = network_class(**self.facts["designs"][name])
        self.load_into(name, network)
        return network.eval()


def arrays_of(tensors: Mapping[str, Any]) -> Arrays:
    """Numpy's arrays, from numpy's or from torch's on any device."""
    return {name: v if isinstance(v, np.ndarray) else v.numpy(force=True) for name, v in tensors.items()}
