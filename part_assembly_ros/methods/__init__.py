"""The methods, which differ only in what they know about the finished object."""

from __future__ import annotations

from importlib import import_module

from ..settings import Settings
from .protocol import Method

# Imported on demand, so that a method that needs no torch does not wait for it.
MAKERS = {
    "auto": "auto:Auto",
    "matching": "matching.method:Matching",
    "pose_diffusion": "pose_diffusion.method:create",
    "reference": "reference.method:Reference",
    "zero_shot": "zero_shot.method:ZeroShot",
}


def create(name: str, settings: Settings) -> Method:
    module, attribute = MAKERS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), attribute)(settings)
