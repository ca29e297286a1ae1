"""Named arrays from an .npz file."""

import zipfile
from pathlib import Path

import numpy as np

from ..errors import InputError


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return dict(np.load(path))
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None
