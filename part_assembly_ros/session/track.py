"""One part of a plan, as it is followed from cloud to cloud."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ..geometry.contact import Body
from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..methods.protocol import Proposal
from ..plan import DeferredHandling, PartPlan, Plan
from ..registration.assembly import Assembly
from ..registration.model import Model, ScannedModel
from ..registration.precision import frame_covariance
from ..registration.recognition import Hypothesis
from ..registration.rivals import Catalogue, ScannedCatalogue, surface_gaps
from ..registration.tracking import Belief

SCAN_TOLERANCE = 0.012  # of the assembly's diagonal: the tolerance of a part that has no drawing
BODY_POINTS = 4000

BODIES: WeakKeyDictionary[Model, Body] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Slot:
    """A place in the assembly, as it stands in the world."""

    catalogue: Catalogue
    kind: int
    model_from_world: np.ndarray
    owner: int | None  # the label of the part that the plan sends there
    row: int | None  # in the CAD assembly

    @property
    def model(self) -> Model:
        return self.catalogue.models[self.kind]

    @property
    def hypothesis(self) -> Hypothesis:
        return Hypothesis(self.kind, self.model_from_world)


@dataclass(frozen=True, eq=False)
class Track:
    step: PartPlan  # as planned: its target and its path hold, and where the part lies is in `belief`
    belief: Belief
    model_from_frame: np.ndarray  # the part's frame, which `step` speaks of
    stamp: int  # nanoseconds: when it was last seen
    drawn: bool  # it is a part of the CAD assembly; else its model is its first scan
    seen: bool = True  # in the last cloud
    done: bool = False
    vouched: bool = False  # it is done by the robot's word alone
    unchallenged: int = 0  # frames since then, none of which has shown it elsewhere
    displaced: bool = False  # it has moved since the plan was made

    @property
    def model(self) -> Model:
        return self.belief.catalogue.models[self.belief.kind]

    @property
    def observed(self) -> np.ndarray:
        return inverse(self.belief.pose) @ self.model_from_frame

    @cached_property
    def place(self) -> Slot:
        """Where it was last seen."""
        return Slot(self.belief.catalogue, self.belief.kind, self.belief.pose, self.step.label, self.step.slot)

    def slot(self, assembly: Assembly | None) -> Slot:
        """Where the plan sends it."""
        step, kind, model_from_frame = self.step, self.belief.kind, self.model_from_frame
        if assembly and step.slot is not None:
            kind, model_from_frame = int(assembly.kinds[step.slot]), assembly.model_from_cad(step.slot)
        return Slot(self.belief.catalogue, kind, model_from_frame @ inverse(step.target), step.label, step.slot)

    def offset_from(self, slot: Slot) -> float:
        """In tolerances, up to 2."""
        return float(surface_gaps(self.model, slot.model, (slot.model_from_world @ inverse(self.belief.pose))[None])[0])

    def surface(self, count: int) -> Surface:
        """All of it, where it was last seen."""
        return self.model.posed(inverse(self.belief.pose), count)

    def body(self, noise: float) -> Body:
        """As a solid, where it was last seen."""
        if self.model not in BODIES:
            BODIES[self.model] = Body.of(self.model.posed(np.eye(4), BODY_POINTS), 0.0 if self.drawn else noise)
        return BODIES[self.model].moved(inverse(self.belief.pose))

    def found_at(self, belief: Belief, stamp: int, last: np.ndarray) -> "Track":
        """Somewhere else than before. A symmetric part's frame turns as little as it can from its `last` pose."""
        frames = belief.catalogue.models[belief.kind].symmetries @ self.model_from_frame
        alignments = np.einsum("sij,ij->s", (inverse(belief.pose) @ frames)[:, :3, :3], last[:3, :3])
        step = replace(self.step, handling=DeferredHandling())  # they were for where it lay
        return Track(step, belief, frames[alignments.argmax()], stamp, self.drawn, displaced=True)

    def shown(self) -> PartPlan:
        """The step, with the part where it now lies."""
        step, belief = self.step, self.belief
        observed = step.target if self.vouched else self.observed
        to_planned = step.observed @ inverse(observed)
        part = replace(step, observed=observed, guess=step.guess @ to_planned, done=self.done, hidden=not self.seen)
        if step.placed:
            part = replace(part, motion=step.motion @ to_planned, hidden=not self.seen or bool(belief.doubt))
        if self.drawn and not self.done:
            covariance = frame_covariance(belief.verdict.precision, self.model_from_frame)
            part = replace(part, confidence=belief.verdict.confidence, covariance=covariance)
        return replace(part, reason=belief.doubt or step.reason)


def tracks_of(plan: Plan, proposal: Proposal, noise: float, tolerance: float, stamp: int) -> dict[int, Track]:
    """`tolerance` is the setting."""
    placed = [moved(part.target, part.points) for part in plan.parts.values() if part.placed or not plan.order]
    tolerance = tolerance or SCAN_TOLERANCE * float(np.linalg.norm(np.ptp(np.vstack(placed), axis=0)))
    tracks = {}
    for (label, part), estimate in zip(plan.parts.items(), proposal.estimates, strict=True):
        belief = estimate.belief
        if belief is None:
            model = ScannedModel(Surface(part.points), noise, tolerance)
            belief = Belief.assumed(ScannedCatalogue(model), 0, inverse(part.observed @ model.source_from_model))
        tracks[label] = Track(part, belief, belief.pose @ part.observed, stamp, bool(estimate.belief), done=part.done)
    return tracks
