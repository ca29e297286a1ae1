"""How numba kernels are compiled.

The cache lies beside the sources or, where that folder is read-only, in the user's cache folder. Kernels release
the GIL, so the node's executor keeps running and threads can share the work. numba does not notice that a kernel
calls a changed one in another file: after such an edit, delete the `__pycache__` folders.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

# Every fast-math flag but those that assume away infinities and NaN.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    try:
        return njit(cache=True, **OPTIONS, **options)(function)
    except RuntimeError:  # no folder can be written, so each start compiles anew
        return njit(**OPTIONS, **options)(function)


inlined = njit(inline="always", **OPTIONS)
