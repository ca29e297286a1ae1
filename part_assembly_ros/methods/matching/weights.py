"""The fitted numbers, one small file for each model. `training/fit_matching.py` writes them."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from ...errors import InputError

FOLDER = Path(__file__).resolve().parents[2] / "weights"
VERSION = "1"  # of the models' inputs: weights fitted to other inputs would give nonsense, not an error


def path_of(model: str, folder: Path) -> Path:
    return folder / f"matching_{model}.safetensors"


@cache
def load(model: str, folder: Path = FOLDER) -> dict[str, np.ndarray]:
    path = path_of(model, folder)
    if not path.is_file():
        raise InputError(f"the weights {path} are missing; install the package again")
    with safe_open(path, "numpy") as file:
        if (version := (file.metadata() or {}).get("version")) != VERSION:
            raise InputError(f"{path} has version {version}, and matching needs version {VERSION}; fit it again")
        return {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118


def save(model: str, weights: dict[str, np.ndarray], folder: Path = FOLDER) -> None:
    halves = {name: np.ascontiguousarray(value, dtype=np.float16) for name, value in weights.items()}
    save_file(halves, path_of(model, folder), {"version": VERSION})
    load.cache_clear()
