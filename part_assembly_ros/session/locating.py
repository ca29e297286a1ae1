"""Find a known part in a new cloud of it, which may show only some of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.box import Box
from ..geometry.neighbours import nearest
from ..geometry.normals import VIEWS, plane_normals
from ..geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved, rotation_between
from ..geometry.solid import Solid, signed_distances, solid_of
from ..geometry.surface import Surface
from ..registration.icp import register

FINE_POINTS, COARSE_POINTS = 400, 48
FINALISTS = 2  # of the best fits, and as many of the least turned
FITS = 0.9  # share of a cloud's points that must lie on the part
TIE = 0.03  # of that share: poses this close fit alike, as a symmetric part's do, and the least turn is taken
FLAT, BROAD = np.radians(10), 0.35  # normals this close are of one face, and a broad one has this share of them
NUDGE = 0.05  # of the part's length: the farthest that it is looked for around a pose
FILLS = 0.6  # of the part's length and width that a cloud must span before it can say that the part has moved


class Observation:
    """One mask of a new cloud."""

    def __init__(self, label: int, part: Surface, noise: float) -> None:
        self.label, self.noise = label, noise
        self.cloud = Surface(np.random.default_rng(0).permutation(part.sample(2000)))
        self.points = self.cloud.points[:FINE_POINTS]

    @cached_property
    def box(self) -> Box:
        """Square to the broadest flat face: the smallest box around a board's top and one side is askew."""
        box, points = self.cloud.box, self.cloud.points
        normals = plane_normals(points, *nearest(self.cloud.tree, self.points, min(30, len(points))))
        alike = np.abs(normals @ normals.T) > np.cos(FLAT)
        if alike.mean(1).max() < BROAD:
            return box
        flat = normals[alike[alike.sum(1).argmax()]]
        normal = np.linalg.eigh(flat.T @ flat)[1][:, 2]
        axis = box.axes[:, np.abs(normal @ box.axes).argmax()]
        axes = rotation_between(axis, normal * np.sign(normal @ axis)) @ box.axes
        low, high = np.quantile(points @ axes, [0.002, 0.998], axis=0)
        return Box(motion_of(axes, axes @ (low + high) / 2), high - low)


@dataclass(frozen=True, eq=False)
class Fix:
    pose: np.ndarray  # (4, 4) of the part's frame
    share: float  # of the sighting's points that lie on the part there


class Shape:
    """A planned part's surface, in its own frame."""

    def __init__(self, points: np.ndarray, noise: float) -> None:
        self.surface, self.noise = Surface(points), noise
        self.length = float(self.surface.box.size[0])

    @cached_property
    def solid(self) -> Solid:
        return solid_of(self.surface, self.noise)

    def slack(self, observation: Observation) -> float:
        return self.slack_at(observation.noise)

    def slack_at(self, noise: float) -> float:
        """How far off the surface a point of this part may seem."""
        return 2.5 * float(np.hypot(self.noise, noise)) + 0.4 * self.surface.spacing

    def bears(self, observation: Observation, part_from_world: np.ndarray) -> np.ndarray:
        """(K, N): which of the sighting's points each of (K, 4, 4) motions lays on the surface."""
        slack, solid = self.slack(observation), self.solid
        points = moved(inverse(self.surface.box.pose) @ part_from_world, observation.points).reshape(-1, 3)
        near = (np.abs(points) < solid.half + slack).all(1)
        distances = signed_distances(solid, points[near])
        near[near] = (distances < slack) & (distances > -slack - solid.spacing)
        return near.reshape(len(part_from_world), -1)

    def shares(self, observation: Observation, part_from_world: np.ndarray) -> np.ndarray:
        return self.bears(observation, part_from_world).mean(1)

    def near(self, observation: Observation, pose: np.ndarray) -> Fix | None:
        """The part at `pose`, or nudged from there by what the sighting shows; None if it is not there."""
        start, box, slack = inverse(pose), self.surface.box, self.slack(observation)
        local = box.local(moved(start, observation.cloud.points))
        if (np.abs(local) > box.size / 2 + slack + NUDGE * self.length).any(1).mean() > 1 - FITS:
            return None
        share = float(self.shares(observation, start[None])[0])
        if share > 1 - TIE and (np.abs(local) > box.size / 2 + slack).any(1).mean() < 0.004:
            return Fix(pose, share)
        boxed = self.box_starts(observation) if self.filled_by(observation) else np.empty((0, 4, 4))
        turned = np.einsum("kij,ji->k", boxed[:, :3, :3], pose[:3, :3]) < 2.8
        fix = self.best(observation, np.concatenate([start[None], boxed[~turned]]), pose)
        if turned.any() and self.shares(observation, boxed[turned]).max() > max(share, fix.share if fix else 0) + TIE:
            return None  # a nearly square board nearly fits where it lay before a quarter turn
        shift = self.distance(fix.pose, pose) if fix else np.inf
        if share >= FITS and (not fix or shift < slack or fix.share < share + 0.004):
            return Fix(pose, share)
        return fix if shift < 2 * NUDGE * self.length else None

    def anywhere(self, observation: Observation, last: np.ndarray) -> Fix | None:
        """The part wherever the sighting is; of poses that fit alike, the one that is least turned from `last`."""
        if not self.filled_by(observation):
            return None
        scales = self.length * np.geomspace(0.06, 0.01, 6)
        for propose in self.box_starts, self.blind_starts:
            starts = propose(observation)
            if not len(starts):
                continue
            rough = register(observation.points[:COARSE_POINTS], self.surface, starts, scales)
            misses = np.minimum(rough.residuals, 0.03 * self.length).mean(1) / self.slack(observation)
            turns = np.einsum("kij,ji->k", rough.motions[:, :3, :3], last[:3, :3])
            least_turned = np.argsort(np.where(misses < misses.min() + 0.5, -turns, np.inf))
            # The few points of the rough fit may all miss the strip by which a board's length exceeds its width.
            shares = self.shares(observation, starts)
            fullest = np.where(shares > shares.max() - TIE, turns, -np.inf).argmax()
            finalists = np.unique([*np.argsort(misses)[:FINALISTS], *least_turned[:FINALISTS], fullest])
            if fix := self.best(observation, np.concatenate([rough.motions[finalists], starts[finalists]]), last):
                return fix
        return None

    def best(self, observation: Observation, starts: np.ndarray, last: np.ndarray) -> Fix | None:
        scales = self.slack(observation) * np.array([3, 2, 1.5, 1, 0.7, 0.5])
        motions = self.boxed_in(
            observation, np.concatenate([starts, register(observation.points, self.surface, starts, scales).motions])
        )
        shares = self.shares(observation, motions)
        turns = np.einsum("kij,ji->k", motions[:, :3, :3], last[:3, :3])
        tied = shares > shares.max() - TIE
        refined = np.arange(len(motions)) >= len(starts)
        chosen = np.where(tied & (turns > turns[tied].max() - 0.3), shares + 0.004 * refined, -1).argmax()
        return Fix(inverse(motions[chosen]), float(shares[chosen])) if shares[chosen] >= FITS else None

    def boxed_in(self, observation: Observation, motions: np.ndarray) -> np.ndarray:
        """Centre the sighting along each side of the box that it spans: ICP leaves flat faces free to slide."""
        box = self.surface.box
        ends = np.quantile(moved(inverse(box.pose) @ motions, observation.cloud.points), [0.002, 0.998], axis=1)
        spanned = (np.abs(ends[1] - ends[0] - box.size) < 2 * self.slack(observation)) & (
            box.size > 8 * self.slack(observation)
        )
        nudged = motion_of(translation=-(ends.mean(0) * spanned) @ box.axes.T) @ motions
        return np.where(
            (self.shares(observation, nudged) >= self.shares(observation, motions))[:, None, None], nudged, motions
        )

    def filled_by(self, observation: Observation) -> bool:
        seen, own, slack = observation.cloud.box.size, self.surface.box.size, 2 * self.slack(observation)
        return bool(
            (seen[:2] > FILLS * own[:2] - slack).all() and (seen < 1.1 * own + 0.05 * self.length + slack).all()
        )

    def box_starts(self, observation: Observation) -> np.ndarray:
        """Box on box, each way round that fits, with a sighting that is thinner laid against either face."""
        own, seen = self.surface.box, observation.box
        room = own.size - np.abs(CUBE_ROTATIONS) @ seen.size
        starts = []
        for turn, spare in zip(CUBE_ROTATIONS, room):
            if (spare > -0.12 * own.size - 0.05 * self.length - 2 * self.slack(observation)).all():
                shift = spare * (spare == spare.max()) / 2
                sides = (0,) if spare.max() < self.slack(observation) else (0, 1, -1)
                starts += [own.pose @ motion_of(turn, side * shift) @ inverse(seen.pose) for side in sides]
        return np.reshape(starts, (-1, 4, 4))

    def blind_starts(self, observation: Observation) -> np.ndarray:
        """For a view of a bulky part, whose box is not the part's."""
        return self.surface.box.pose @ motion_of(VIEWS) @ inverse(observation.cloud.box.pose)

    def distance(self, pose: np.ndarray, other: np.ndarray) -> float:
        """How far the part's points move between two poses, at most."""
        points = self.surface.points[:100]
        return float(np.linalg.norm(moved(pose, points) - moved(other, points), axis=1).max())
