"""The methods, which differ only in what they know about the finished object."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import Any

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
# Methods do not import each other. What one needs of another is handed to it.
HANDED_IN = {"pose_diffusion": ["matching.method:Matching", "matching.keypoints:describe_pieces"]}


def create(name: str, settings: Settings) -> Method:
    return _imported(MAKERS[name])(settings, *map(_imported, HANDED_IN.get(name, [])))


def _imported(target: str) -> Any:
    return resolve_name(f"{__name__}.{target}")
