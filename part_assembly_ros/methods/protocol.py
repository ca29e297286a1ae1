"""What every method is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..geometry.surface import Surface
from ..plan import Basis, Match
from ..preparation.scene import Scene
from ..product import Product
from ..registration.assembly import Assembly
from ..registration.tracking import Belief


@dataclass(frozen=True, eq=False)
class Support:
    """The points of the finished shape around one part's place, in the assembly's frame."""

    points: np.ndarray  # (N, 3)
    shared: np.ndarray  # (N,) those that lie on another part


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """One part's proposed place."""

    assembly_from_observed: np.ndarray | None  # (4, 4), or None where the method has not even a guess
    confidence: float = 0.0  # the chance that the place is right
    reason: str = ""  # why there is no guess, or why it is not to be acted on
    name: str = ""  # the CAD part's
    observed_from_cad: np.ndarray | None = None  # (4, 4) the CAD part's frame, where the part was seen
    whole: Surface | None = None  # the entire part where it was seen, if more is known of it than the cloud shows
    covariance: np.ndarray | None = None  # (6, 6) of the observed frame: position, then rotation about fixed axes
    smoothed: Surface | None = None  # the part where it was seen, rid of noise and with normals, if that is at hand
    basis: Basis = Basis.PRIOR
    slot: int | None = None  # the CAD part's row in the proposal's product
    support: Support | None = None  # of a place in one shape of the whole
    belief: Belief | None = None  # of a CAD part: the evidence so far, to which later frames add

    def refused(self, reason: str) -> PoseEstimate:
        """The same guess, to be shown and not acted on. A reason that it has already is kept."""
        return replace(self, reason=self.reason or reason)


@dataclass(frozen=True, eq=False)
class Proposal:
    """An estimate for each of the scene's parts. Planning decides where in the world the assembly's frame goes."""

    method: str
    estimates: tuple[PoseEstimate, ...]
    upright: bool = False  # the assembly frame's z is the finished object's up
    product: Product | None = None  # the CAD assembly, whose frame is the assembly's
    notes: tuple[str, ...] = ()  # for the user, one sentence each
    assembly: Assembly | None = None  # the product, made ready for finding its parts in later frames
    matches: tuple[Match, ...] = ()


class Method(Protocol):
    """Built from Settings, which is when it refuses a missing file or device with an InputError."""

    def warm_up(self) -> None:
        """Load and compile what the first proposal would otherwise wait for."""

    def propose(self, scene: Scene) -> Proposal: ...
