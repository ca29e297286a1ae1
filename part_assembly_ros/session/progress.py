"""A plan, and how far the robot has got with it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..geometry.rigid import inverse, moved
from ..geometry.surface import Surface
from ..plan import PartPlan, Plan
from ..preparation.noise import noise_sigma
from ..preparation.scene import Scene
from .locating import FITS, Fix, Observation, Shape

# Shares of the assembly's diagonal, by which a part's farthest point is off its target, beyond the scan's own doubt.
ARRIVED = 0.012
BUMPED = 0.018  # more than ARRIVED, so that noise cannot take a part back and forth between the two

SHOWING = 0.02  # of a fused mask's points, from which a part counts as seen in it


class Shapes:
    """The planned parts by label. They are worked out when a later cloud needs them, so the plan does not wait."""

    def __init__(self, plan: Plan) -> None:
        self.clouds = {label: part.points for label, part in plan.parts.items()}

    @cached_property
    def by_label(self) -> dict[int, Shape]:
        noise = noise_sigma([Surface(points) for points in self.clouds.values()])
        return {label: Shape(points, noise) for label, points in self.clouds.items()}

    def __getitem__(self, label: int) -> Shape:
        return self.by_label[label]


@dataclass(frozen=True, eq=False)
class Progress:
    """Each part of `plan` has its target as first planned, and its `observed` and `motion` as last seen."""

    plan: Plan
    number: int
    stamps: dict[int, int]  # nanoseconds: when each part was last seen
    targets: dict[int, np.ndarray]  # of the placed parts
    shapes: Shapes
    diagonal: float
    hidden: frozenset[int] = frozenset()
    begun: bool = False  # some part has moved since the plan was made
    withdrawn: str = ""  # why the targets no longer hold
    strays: list[Observation] = field(default_factory=list)  # masks of the last cloud that are none of the parts

    @classmethod
    def of(cls, plan: Plan, number: int, stamp: int) -> Progress:
        targets = {label: plan.parts[label].target for label in plan.order}
        points = np.vstack(
            [moved(part.target, part.points) for part in plan.parts.values() if part.placed or not targets]
        )
        diagonal = float(np.linalg.norm([np.ptp(axis) for axis in points.T]))
        return cls(plan, number, dict.fromkeys(plan.parts, stamp), targets, Shapes(plan), diagonal)

    @property
    def shown(self) -> Plan:
        """The plan as it may be acted on."""
        if not self.withdrawn:
            return self.plan
        still = {
            "motion": np.eye(4),
            "path": np.empty((0, 4, 4)),
            "placed": False,
            "done": False,
            "reason": self.withdrawn,
        }
        parts = {label: replace(part, **still) if part.placed else part for label, part in self.plan.parts.items()}  # type: ignore[arg-type]
        return replace(self.plan, parts=parts, order=[])

    @property
    def built(self) -> list[int]:
        return [label for label in self.plan.order if self.plan.parts[label].done]

    def state(self, part: PartPlan) -> str:
        return "hidden" if part.label in self.hidden and part.state in ("pending", "blocked") else part.state

    def after(self, scene: Scene, stamp: int) -> Progress:
        """Brought up to date with a new cloud, whose labels need not be the plan's."""
        noise = scene.noise
        fixes, strays = self.recognise(
            [Observation(label, part, noise) for label, part in zip(scene.labels, scene.parts)]
        )
        parts, withdrawn, begun = dict(self.plan.parts), self.withdrawn, self.begun
        for label, fix in fixes.items():
            part, shape = parts[label], self.shapes[label]
            if fix.pose is part.observed:
                continue
            begun |= shape.distance(fix.pose, part.observed) > ARRIVED * self.diagonal
            moved_back = part.observed @ inverse(fix.pose)
            parts[label] = replace(part, observed=fix.pose, guess=part.guess @ moved_back)
            if part.placed:
                off = shape.distance(fix.pose, self.targets[label])
                beyond_doubt = off - shape.slack_at(noise)
                if part.done and beyond_doubt > BUMPED * self.diagonal and not withdrawn:
                    withdrawn = (
                        f"the assembly was bumped: part {label} is {1000 * off:.0f} mm off; call assemble to resume"
                    )
                done = part.done or (beyond_doubt < ARRIVED * self.diagonal and not withdrawn)
                parts[label] = replace(parts[label], motion=self.targets[label] @ inverse(fix.pose), done=done)
        return replace(
            self,
            plan=replace(self.plan, parts=parts),
            stamps=self.stamps | dict.fromkeys(fixes, stamp),
            hidden=frozenset(parts.keys() - fixes.keys()),
            begun=begun,
            withdrawn=withdrawn,
            strays=strays,
        )

    def recognise(self, observations: list[Observation]) -> tuple[dict[int, Fix], list[Observation]]:
        """Parts that have stayed are found first, then those at their targets, then those that are anywhere else."""
        fixes: dict[int, Fix] = {}
        parts = self.plan.parts

        def stayed(label: int, observation: Observation) -> Fix | None:
            return self.shapes[label].near(observation, parts[label].observed)

        def arrived(label: int, observation: Observation) -> Fix | None:
            return self.shapes[label].near(observation, self.targets[label]) if label in self.targets else None

        def wandered(label: int, observation: Observation) -> Fix | None:
            return self.shapes[label].anywhere(observation, parts[label].observed)

        def likeliest(observation: Observation) -> list[int]:
            """Among like parts: the one with the mask's label, else one that is not yet built in, else the nearest."""
            centre, unseen = observation.points.mean(0), [label for label in parts if label not in fixes]
            away = {
                label: np.linalg.norm(moved(parts[label].observed, parts[label].box.centre[None]) - centre)
                for label in unseen
            }
            in_reach = {label: away[label] < 0.5 * self.shapes[label].length for label in unseen}
            return sorted(unseen, key=lambda n: (n != observation.label, parts[n].done and not in_reach[n], away[n]))

        for test in stayed, arrived, wandered:
            unexplained = []
            for observation in sorted(observations, key=lambda observation: -len(observation.cloud)):
                label, fix = next(
                    ((n, fix) for n in likeliest(observation) if (fix := test(n, observation))), (0, None)
                )
                if fix:
                    fixes[label] = fix
                elif test is arrived and (beneath := self.under(observation, fixes)):
                    fixes |= beneath
                else:
                    unexplained.append(observation)
            observations = unexplained
        return self.with_fused(fixes, observations)

    def with_fused(self, fixes: dict[int, Fix], strays: list[Observation]) -> tuple[dict[int, Fix], list[Observation]]:
        """Look for the built parts as one body, as a segmenter may well see them."""
        poses = {label: self.plan.parts[label].observed for label in self.built}
        if len(poses) < 2 or not strays or poses.keys() & fixes.keys():
            return fixes, strays
        clouds = [moved(pose, self.plan.parts[label].points) for label, pose in poses.items()]
        spacing = max(self.shapes[label].surface.spacing for label in poses)
        even = [
            cloud[: round(len(cloud) * (self.shapes[n].surface.spacing / spacing) ** 2) + 1]
            for n, cloud in zip(poses, clouds)
        ]
        whole = Shape(np.vstack(even), self.shapes[self.built[0]].noise)
        for stray in strays:
            if fix := whole.anywhere(stray, np.eye(4)):
                found = {label: Fix(fix.pose @ pose, fix.share) for label, pose in poses.items()}
                return fixes | found, [other for other in strays if other is not stray]
        return fixes, strays

    def under(self, observation: Observation, fixes: dict[int, Fix]) -> dict[int, Fix]:
        """The parts that explain a mask: a found one that shows in pieces, or built ones whose masks have fused."""
        known = {label: Fix(self.plan.parts[label].observed, 1.0) for label in self.built} | fixes
        borne = {
            label: self.shapes[label].bears(observation, inverse(fix.pose)[None])[0] for label, fix in known.items()
        }
        if not borne or np.any(list(borne.values()), axis=0).mean() < FITS:
            return {}
        return {label: known[label] for label, points in borne.items() if points.mean() > SHOWING}
