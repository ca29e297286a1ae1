"""What an Assembler answers. Poses and motions are 4x4 matrices in the frame of the input points."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from .geometry.box import Box

SURE = 0.5  # the confidence from which a place is more likely right than wrong


class Basis(Enum):
    """What a part's place rests on, and so how exact it is."""

    CAD = auto()  # a slot of a CAD assembly, whose overlaps and gaps the designer meant
    SHAPE = auto()  # registration to one shape of the whole, in which parts can slide a little into each other
    CONTACT = auto()  # registration to its neighbours along a crack, which any shift would open
    PRIOR = auto()  # a learned guess, which may overlap or float


@dataclass(frozen=True, eq=False)
class PartPlan:
    """Where one part is, and where it belongs."""

    label: int
    observed: np.ndarray  # the part's frame where it was seen: its CAD frame if there is one, else its box's
    box: Box  # around the part, in the part's frame
    motion: np.ndarray  # carries the observed points to their place; the identity for a part that is not placed
    placed: bool
    confidence: float  # the chance that the place is right
    approach: np.ndarray  # (3,) from the target to where the last straight move begins; zero if there is none
    guess: np.ndarray  # the motion to the method's best guess, placed or not
    reason: str = ""  # why the part is not placed
    name: str = ""  # the CAD part's
    covariance: np.ndarray | None = None  # (6, 6) of `observed`: position, then rotation about the fixed axes
    points: np.ndarray = field(
        default_factory=lambda: np.empty((0, 3))
    )  # a sample in random order, in the part's frame
    basis: Basis = Basis.PRIOR
    slot: int | None = None  # the CAD part's row in the product
    done: bool = False  # it is at its target already
    second_hand: bool = False  # the stage that this part completes does not stand by itself
    flip: bool = False  # the assembly has to be turned over before this part can go in

    @property
    def target(self) -> np.ndarray:
        return self.motion @ self.observed

    @property
    def approach_pose(self) -> np.ndarray:
        pose = self.target
        pose[:3, 3] += self.approach
        return pose

    @property
    def state(self) -> str:
        """`pending`, `done`, `blocked` (placed, but with no clear approach) or `unplaced`."""
        if not self.placed:
            return "unplaced"
        if self.done:
            return "done"
        return "pending" if self.approach.any() else "blocked"


@dataclass(frozen=True, eq=False)
class Plan:
    """Every part by ascending label, and the placed ones in the order in which to assemble them."""

    parts: dict[int, PartPlan]
    order: list[int]
    method: str
    seconds: float
    notes: tuple[str, ...] = ()  # what the method wants the user to know
    warnings: tuple[str, ...] = ()  # doubts about the plan as a whole

    @property
    def doubts(self) -> list[str]:
        """A sentence for each reason not to trust the plan blindly; empty if there is none."""
        groups: dict[str, list[int]] = {}
        for label, part in self.parts.items():
            if not part.placed:
                groups.setdefault(f"not placed ({part.reason})", []).append(label)
            elif part.confidence < SURE:
                groups.setdefault(f"best guess only (confidence under {SURE})", []).append(label)
            if part.state == "blocked":
                groups.setdefault("no clear approach", []).append(label)
        return [f"{doubt}: {', '.join(map(str, labels))}" for doubt, labels in groups.items()] + [*self.warnings]
