"""Every setting, declared once: the source of the node's parameters, the flags, the keywords and the docs' table."""

from __future__ import annotations

import difflib
import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import Field, dataclass, field, fields
from typing import Any

from .errors import InputError

METHODS = ("auto", "pose_diffusion", "zero_shot", "matching", "reference")
GUESSING = ("pose_diffusion", "zero_shot")  # asking for one of these by name asks for its best guess
KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
LIST_NAMES = {int: "a list of labels", str: "a list of names", float: "a list of numbers"}


def setting(
    default: Any,
    meaning: str,
    choices: tuple[str, ...] = (),
    limits: tuple[float, float] | None = None,
    item: type | None = None,
) -> Any:
    """`item` is the type of a list's entries."""
    return field(default=default, metadata={"meaning": meaning, "choices": choices, "limits": limits, "item": item})


@dataclass(frozen=True)
class Settings:
    """Lengths are metres."""

    method: str = setting("auto", "How to find the poses; auto decides from the input and says what it chose.", METHODS)
    category: str = setting("", "What is being built, such as chair or table, where you know.")
    reference: str = setting("", "A file of the finished object: a CAD assembly, or one mesh or cloud.")
    start: str = setting(
        "scratch",
        "With observed, the parts are already roughly in place and are corrected where they stand.",
        ("scratch", "observed"),
    )
    collision_free: bool = setting(True, "False skips the separation of overlapping parts.")
    min_confidence: float = setting(0.0, "Parts below this confidence count as not placed.", limits=(0, 1))
    tolerance: float = setting(
        0.0,
        "With CAD, confidence is the chance that no point of a part is further off than this; "
        "0 means 1.5 mm or 1% of the part's diagonal, whichever is more.",
        limits=(0, 1),
    )
    seed: int = setting(0, "The same input, settings and device give the same plan.", limits=(0, 2**32 - 1))
    device: str = setting("auto", "Where networks run: cpu, cuda, cuda:N, or auto for cuda where there is one.")
    weights: str = setting("", "A model that you trained for the chosen method; empty means the shipped one.")
    refine: bool = setting(True, "pose_diffusion: finish by geometry; snap and join furniture, and fit pieces.")
    noise_level: float = setting(0.06, "zero_shot: the first round's noise, in RMS radii; it falls.", limits=(0.015, 1))
    warm_start: bool = setting(True, "zero_shot: false runs the paper's loop alone, from the observed poses.")
    rounds: int = setting(6, "zero_shot: how often the assembly is noised, denoised and fitted.", limits=(0, 1000))
    push: float = setting(0.0, "zero_shot: the strength of the push-away and pull-in; 0 is off.", limits=(0, 1))
    anchor: int = setting(
        0, "The label of a clamped part, which then stays where it is; 0 means none.", limits=(0, 2**63 - 1)
    )
    approach_distance: float = setting(
        0.0, "The least length of a path; 0 means a tenth of the assembly's diagonal.", limits=(0, 10)
    )
    clearance: float = setting(
        0.0, "The gap to leave between parts, wherever a joint has room for it.", limits=(0, 0.1)
    )
    order: tuple[str, ...] = setting((), "CAD names that are to go in first, in this order.", item=str)
    gripper_opening: float = setting(
        0.08, "The widest opening of the parallel gripper; 0 means that no grasps are wanted.", limits=(0, 2)
    )
    finger_size: tuple[float, ...] = setting(
        (0.046, 0.021, 0.014), "A finger's length, width, and thickness in the closing direction.", item=float
    )
    hand_size: tuple[float, ...] = setting(
        (0.12, 0.064, 0.21), "The same for the gripper's body behind the fingers, with the wrist.", item=float
    )
    reach: float = setting(0.0, "How far from reach_frame the site and the paths may be; 0 is any.", limits=(0, 100))
    reach_frame: str = setting("", "The TF frame of the arm's base; empty means the frame of the outputs.")
    fixed_frame: str = setting("", "The frame of every output; empty means the root of the cloud's TF tree.")
    site_frame: str = setting("", "A TF frame on whose xy-plane, at whose origin, the assembly is built.")
    label_field: str = setting("label", "The cloud's field that tells the parts apart.")
    ignore_labels: tuple[int, ...] = setting(
        (0,), "Background labels, beside negative ones and the largest value of the field's type.", item=int
    )
    on_request: bool = setting(False, "True plans only when the assemble service is called.")

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, checked(spec, getattr(self, spec.name)))
        kind, _, index = self.device.partition(":")
        if self.device not in ("auto", "cpu", "cuda") and not (kind == "cuda" and index.isdigit()):
            raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}")
        if self.method == "reference" and not self.reference:
            raise InputError("method 'reference' needs the setting reference, a file of the finished object")
        for name in "finger_size", "hand_size":
            if len(size := getattr(self, name)) != 3 or not all(0 < side <= 2 for side in size):
                raise InputError(f"{name} must be three lengths above 0 and up to 2 metres, not {list(size)}")
        if not self.label_field:
            raise InputError("label_field must name a field of the cloud, and is empty")

    @property
    def anchored(self) -> int | None:
        """The anchor's label. The setting's 0 means none, even where a part has that label."""
        return self.anchor or None

    @classmethod
    def of(cls, values: dict[str, Any]) -> Settings:
        """Like the constructor, but an unknown key is an InputError that suggests the right one."""
        names = [spec.name for spec in fields(cls)]
        for key in values:
            if key not in names:
                close = difflib.get_close_matches(str(key), names, 1)
                advice = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(names)}"
                raise InputError(f"unknown setting {key!r}; {advice}")
        return cls(**values)


def converted(value: Any, kind: type) -> Any:
    """The value as that type, or None if it is of another kind."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if kind is str and isinstance(value, (str, os.PathLike)):
        return os.fspath(value)
    if (kind in (int, float) and whole) or (kind in (float, bool) and isinstance(value, kind)):
        return kind(value)
    return None


def checked(spec: Field[Any], value: Any) -> Any:
    """The value as the setting's own type, or an InputError."""
    choices, limits, item = (spec.metadata[key] for key in ("choices", "limits", "item"))
    if item:
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        if not is_list or None in (items := tuple(converted(entry, item) for entry in value)):
            raise InputError(f"{spec.name} must be {LIST_NAMES[item]}, not {value!r}")
        return items
    if converted(value, kind := type(spec.default)) is None:
        raise InputError(f"{spec.name} must be {KIND_NAMES[kind]}, not {value!r}")
    value = converted(value, kind)
    if choices and value not in choices:
        raise InputError(f"{spec.name} must be one of {', '.join(choices)}, not {value!r}")
    if limits and not (math.isfinite(value) and limits[0] <= value <= limits[1]):
        raise InputError(f"{spec.name} must lie between {limits[0]} and {limits[1]}, not {value!r}")
    return value
