"""The fitted numbers, one small file for each model. `training/fit_matching.py` writes them."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save as serialised

from ...errors import InputError

# Each is the start of the paths of one set of models.
FRAGMENTS = Path(__file__).resolve().parents[2] / "weights" / "matching"
PATCHES = FRAGMENTS.with_name("matching_patch")  # open surfaces, which have only their rims to go by
VERSION = "1"  # of the models' inputs: weights fitted to other inputs would give nonsense, not an error


def path_of(model: str, models: Path) -> Path:
    return models.with_name(f"{models.name}_{model}.safetensors")


@cache
def load(model: str, models: Path) -> dict[str, np.ndarray]:
    path = path_of(model, models)
    if not path.is_file():
        raise InputError(f"the weights {path} are missing; install the package again")
    with safe_open(path, "numpy") as file:
        if (version := (file.metadata() or {}).get("version")) != VERSION:
            raise InputError(f"{path} has version {version}, and matching needs version {VERSION}; fit it again")
        return {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118


def save(model: str, weights: dict[str, np.ndarray], models: Path) -> None:
    halves = {name: np.ascontiguousarray(value, dtype=np.float16) for name, value in weights.items()}
    path_of(model, models).write_bytes(serialised(halves, {"version": VERSION}))
    load.cache_clear()
