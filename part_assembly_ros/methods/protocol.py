"""What every method is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..geometry.surface import Surface
from ..scene import Scene


@dataclass(frozen=True, eq=False)
class Seat:
    """One part's proposed place."""

    assembly_from_observed: np.ndarray | None  # (4, 4), or None where the method has not even a guess
    confidence: float = 0.0  # the chance that the place is right
    reason: str = ""  # why there is no guess
    name: str = ""  # the CAD part's
    observed_from_cad: np.ndarray | None = None  # (4, 4) the CAD part's frame, where the part was seen
    whole: Surface | None = None  # the entire part where it was seen, if more is known of it than the cloud shows
    covariance: np.ndarray | None = None  # (6, 6) of the observed frame: position, then rotation about fixed axes
    smoothed: Surface | None = None  # the part where it was seen, rid of noise and with normals, if that is at hand
    fitted: bool = False  # to its contacts with the other fitted parts: pushing those apart would only open the cracks


@dataclass(frozen=True, eq=False)
class Proposal:
    """A seat for each of the scene's parts. Placement decides where in the world the assembly's frame goes."""

    method: str
    seats: tuple[Seat, ...]
    upright: bool = False  # the assembly frame's z is the finished object's up
    designed: bool = False  # the seats are a designer's: their overlaps and gaps are meant, and stay
    slides: bool = False  # though designed, the seats may have slid a little into each other
    least: float = 0.0  # a confidence below which its seats are not to be used, beside the user's own
    notes: tuple[str, ...] = ()  # for the user, one sentence each


class Method(Protocol):
    """Built from Settings, which is when it refuses a missing file or device with an InputError."""

    def warm_up(self) -> None:
        """Load and compile what the first proposal would otherwise wait for."""

    def propose(self, scene: Scene) -> Proposal: ...
