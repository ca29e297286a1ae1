"""Works out how loose parts fit together. Imports no ROS."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .settings import Settings

if TYPE_CHECKING:
    from .assembler import Assembler
    from .plan import PartPlan, Plan
    from .preparation.clustering import find_parts
    from .session.session import Session

__all__ = ["Assembler", "InputError", "PartPlan", "Plan", "Session", "Settings", "find_parts"]
_HOMES = {
    "Assembler": ".assembler",
    "PartPlan": ".plan",
    "Plan": ".plan",
    "Session": ".session.session",
    "find_parts": ".preparation.clustering",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and the launch file do not wait for numpy and numba.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
