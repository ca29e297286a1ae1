"""What an Assembler answers. Poses and motions are 4x4 matrices in the frame of the input points."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .geometry.box import Box
from .geometry.screw import Screw
from .geometry.wrapping import wrapped

SURE = 0.5  # the confidence from which a place is more likely right than wrong


class Basis(Enum):
    """What a part's place rests on, and so how exact it is."""

    CAD = auto()  # a slot of a CAD assembly, whose overlaps and gaps the designer meant
    SHAPE = auto()  # registration to one shape of the whole, in which parts can slide a little into each other
    CONTACT = auto()  # registration to its neighbours along a crack, which any shift would open
    PRIOR = auto()  # a learned guess, which may overlap or float


class Joint(StrEnum):
    """How a part meets those before it, and so how the arm must move at the end of its path."""

    PLACE = auto()  # it is set against them
    INSERT = auto()  # they guide it along an axis
    SCREW = auto()  # it turns about that axis as it advances


class Grasp(NamedTuple):
    """A way to hold a part between two parallel fingers."""

    pose: np.ndarray  # (4, 4) in the part's frame. The origin is between the pads, z leads away from the hand, y closes
    opening: float  # between the fingers as they come and go; the part is a little narrower
    works_now: bool = False  # the part can be picked up so from where it lies


class Match(NamedTuple):
    """Two pieces that were joined along a crack or a rim, by their labels."""

    first: int
    second: int
    confidence: float  # the chance that they broke from each other there


@dataclass(frozen=True, eq=False)
class Regrasp:
    """How to lay a part down so that a grasp for its path works."""

    resting_pose: np.ndarray  # (4, 4) of the part's frame
    grasp: Grasp | None = None  # one that works both where the part lies now and at the resting pose, if any does


class Handling(NamedTuple):
    grasps: tuple[Grasp, ...] = ()
    lay_down: Regrasp | None = None


class DeferredHandling:
    """The search runs when its result is first asked for, so a caller who has a gripper's own planner pays nothing."""

    def __init__(self, search: Callable[[], Handling] = Handling) -> None:
        self._search = search

    @cached_property
    def found(self) -> Handling:
        return self._search()

    def __getstate__(self) -> dict[str, Handling]:
        return {"found": self.found}


@dataclass(frozen=True, eq=False)
class PartPlan:
    """Where one part is, and where it belongs."""

    label: int
    observed: np.ndarray  # the part's frame where it was seen: its CAD frame if there is one, else its box's
    box: Box  # around the part, in the part's frame
    motion: np.ndarray  # carries the observed points to their place; the identity for a part that is not placed
    placed: bool
    confidence: float  # the chance that the place is right
    guess: np.ndarray  # the motion to the method's best guess, placed or not
    reason: str = ""  # why the part is not placed, or has to wait
    name: str = ""  # the CAD part's
    covariance: np.ndarray | None = None  # (6, 6) of `observed`: position, then rotation about the fixed axes
    points: np.ndarray = field(
        default_factory=lambda: np.empty((0, 3))
    )  # a sample in random order, in the part's frame
    basis: Basis = Basis.PRIOR
    slot: int | None = None  # the CAD part's row in the product
    # (K, 4, 4) poses of the part's frame, from out in the open to the target; empty if there is no way in. Between
    # two, the part moves along the screw motion that joins them, of less than half a turn.
    path: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 4)))
    joint: Joint = Joint.PLACE
    axis: np.ndarray | None = None  # (3,) the unit direction in which an insert or a screw advances
    depth: float = 0.0  # the length over which an insert or a screw is engaged
    pitch: float = 0.0  # a screw's advance in one turn; negative for a left-hand thread
    done: bool = False  # it is at its target already
    hidden: bool = False  # it was not seen in the last cloud
    second_hand: bool = False  # the stage that this part completes does not stand by itself
    flip: bool = False  # the assembly has to be turned over before this part can go in
    handling: DeferredHandling = field(default_factory=DeferredHandling, repr=False)
    drawn: tuple[np.ndarray, np.ndarray] | None = None  # the CAD part's vertices and faces

    @property
    def mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """Vertices in the part's frame, and triangles: the CAD part's, or else made from its scan on each call."""
        return self.drawn or wrapped(self.points)

    @property
    def grasps(self) -> tuple[Grasp, ...]:
        """Each is clear along the whole path; the best first."""
        return self.handling.found.grasps

    @property
    def lay_down(self) -> Regrasp | None:
        """What to do first if `regrasp`, where a way was found."""
        return self.handling.found.lay_down

    @property
    def regrasp(self) -> bool:
        """Whether the part can be held along its path, but not picked up that way from where it lies."""
        return bool(self.grasps) and not any(grasp.works_now for grasp in self.grasps)

    @property
    def target(self) -> np.ndarray:
        return self.motion @ self.observed

    @property
    def approach_pose(self) -> np.ndarray:
        """Where `path` begins; the target if there is none."""
        return self.path[0] if len(self.path) else self.target

    @property
    def approach(self) -> np.ndarray:
        """(3,) from the target to where `path` begins; zero if there is none."""
        return self.path[0, :3, 3] - self.path[-1, :3, 3] if len(self.path) else np.zeros(3)

    def along_path(self, count: int) -> np.ndarray:
        """`path`, with each of its moves cut into so many."""
        moves = zip(self.path, self.path[1:])
        shares = np.arange(1, count + 1) / count
        return np.concatenate(
            [self.path[:1], *(Screw.between(start, end).motion(shares) @ start for start, end in moves)]
        )

    @property
    def state(self) -> str:
        """`pending`, `done`, `hidden`, `blocked` (placed, but with no way in as the assembly stands) or `unplaced`."""
        if not self.placed:
            return "unplaced"
        if self.done:
            return "done"
        if self.hidden:
            return "hidden"
        return "pending" if len(self.path) and not self.flip else "blocked"


@dataclass(frozen=True, eq=False)
class Plan:
    """Every part by ascending label, and the placed ones in the order in which to assemble them."""

    parts: dict[int, PartPlan]
    order: list[int]
    method: str
    seconds: float
    notes: tuple[str, ...] = ()  # what the method wants the user to know
    warnings: tuple[str, ...] = ()  # doubts about the plan as a whole
    number: int = 0  # counts the plans of a session
    matches: tuple[Match, ...] = ()  # the joins that `matching` made

    @property
    def next_part(self) -> PartPlan | None:
        """The first in the order that is not done, unless it has no way in as the assembly stands."""
        part = next((self.parts[label] for label in self.order if not self.parts[label].done), None)
        return part if part and len(part.path) and not part.flip else None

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
                groups.setdefault(f"blocked ({part.reason})" if part.reason else "no clear approach", []).append(label)
        return [f"{doubt}: {', '.join(map(str, labels))}" for doubt, labels in groups.items()] + [*self.warnings]
