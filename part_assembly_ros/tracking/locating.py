"""Find a known part in a new cloud of it, which may show only some of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.icp import register
from ..geometry.neighbours import nearest
from ..geometry.normals import VIEWS
from ..geometry.rigid import QUARTER_TURNS, inverse, motion_of, moved
from ..geometry.solid import scatter_of
from ..geometry.surface import Surface

FINE_POINTS, COARSE_POINTS = 400, 48
FINALISTS = 6
FITS = 0.9  # share of a cloud's points that must lie on the part
TIE = 0.03  # of that share: poses this close fit alike, as a symmetric part's do, and the least turn is taken
FILLS = 0.6  # of the part's length and width that a cloud must span before it can say that the part has moved


class Sighting:
    """One mask of a new cloud."""

    def __init__(self, label: int, part: Surface) -> None:
        self.label = label
        self.cloud = Surface(np.random.default_rng(0).permutation(part.sample(2000)))
        self.points = self.cloud.points[:FINE_POINTS]

    @cached_property
    def noise(self) -> float:
        return scatter_of(self.cloud)


@dataclass(frozen=True, eq=False)
class Fix:
    pose: np.ndarray  # (4, 4) of the part's frame
    share: float  # of the sighting's points that lie on the part there


class Shape:
    """A planned part's surface, in its own frame."""

    def __init__(self, points: np.ndarray) -> None:
        self.surface = Surface(points)
        self.length = float(self.surface.box.size[0])

    @cached_property
    def noise(self) -> float:
        return scatter_of(self.surface)

    def slack(self, sighting: Sighting) -> float:
        """How far off the surface a point of this part may seem."""
        return 2.5 * float(np.hypot(self.noise, sighting.noise)) + 0.3 * self.surface.spacing

    def bears(self, sighting: Sighting, part_from_world: np.ndarray) -> np.ndarray:
        """(K, N): which of the sighting's points each of (K, 4, 4) motions lays on the surface."""
        slack, surface = self.slack(sighting), self.surface
        points = moved(part_from_world, sighting.points).reshape(-1, 3)
        # The rim of a thin part has few points, but its box says exactly where it ends.
        near = (np.abs(surface.box.local(points)) < surface.box.size / 2 + slack).all(1)
        distances, rows = nearest(surface.tree, points[near], 3, slack + 2 * surface.spacing)
        heights = np.abs(((points[near, None] - surface.points[rows]) * surface.normals[rows]).sum(2))
        near[near] = ((rows >= 0) & (np.minimum(heights, distances) < slack)).any(1)
        return near.reshape(len(part_from_world), -1)

    def shares(self, sighting: Sighting, part_from_world: np.ndarray) -> np.ndarray:
        return self.bears(sighting, part_from_world).mean(1)

    def near(self, sighting: Sighting, pose: np.ndarray) -> Fix | None:
        """The part at `pose`, or nudged from there by what the sighting shows; None if it is not there."""
        start, box, slack = inverse(pose), self.surface.box, self.slack(sighting)
        local = box.local(moved(start, sighting.cloud.points))
        if (np.abs(local) > box.size / 2 + slack + 0.05 * self.length).any(1).mean() > 1 - FITS:
            return None
        share = float(self.shares(sighting, start[None])[0])
        if share > 1 - TIE and (np.abs(local) > box.size / 2 + slack).any(1).mean() < 0.004:
            return Fix(pose, share)
        starts = start[None]
        if self.filled_by(sighting):
            starts = self.box_starts(sighting)
            starts = np.stack([start, starts[np.einsum("kij,ji->k", starts[:, :3, :3], pose[:3, :3]).argmax()]])
        fix = self.best(sighting, starts, pose)
        if fix is None or self.distance(fix.pose, pose) < slack:
            return Fix(pose, share) if share >= FITS else fix
        return fix if self.distance(fix.pose, pose) < 0.1 * self.length else None

    def anywhere(self, sighting: Sighting, last: np.ndarray) -> Fix | None:
        """The part wherever the sighting is; of poses that fit alike, the one that is least turned from `last`."""
        if not self.filled_by(sighting):
            return None
        scales = self.length * np.geomspace(0.06, 0.01, 6)
        for starts in self.box_starts, self.blind_starts:
            rough = register(sighting.points[:COARSE_POINTS], self.surface, starts(sighting), scales)
            misses = np.minimum(rough.residuals, 0.03 * self.length).mean(1) / self.slack(sighting)
            turns = np.einsum("kij,ji->k", rough.motions[:, :3, :3], last[:3, :3])
            if fix := self.best(sighting, rough.motions[np.argsort(misses - 0.02 * turns)[:FINALISTS]], last):
                return fix
        return None

    def best(self, sighting: Sighting, starts: np.ndarray, last: np.ndarray) -> Fix | None:
        scales = self.slack(sighting) * np.array([3, 2, 1.5, 1, 0.7, 0.5])
        motions = self.boxed_in(sighting, register(sighting.points, self.surface, starts, scales).motions)
        shares = self.shares(sighting, motions)
        turns = np.einsum("kij,ji->k", motions[:, :3, :3], last[:3, :3])
        chosen = np.where(shares > shares.max() - TIE, turns.round(1) + shares, -np.inf).argmax()
        return Fix(inverse(motions[chosen]), float(shares[chosen])) if shares[chosen] >= FITS else None

    def boxed_in(self, sighting: Sighting, motions: np.ndarray) -> np.ndarray:
        """Centre the sighting along each side of the box that it spans: ICP leaves flat faces free to slide."""
        box = self.surface.box
        ends = np.quantile(moved(inverse(box.pose) @ motions, sighting.cloud.points), [0.002, 0.998], axis=1)
        spanned = (np.abs(ends[1] - ends[0] - box.size) < 2 * self.slack(sighting)) & (
            box.size > 8 * self.slack(sighting)
        )
        nudged = motion_of(translation=-(ends.mean(0) * spanned) @ box.axes.T) @ motions
        return np.where(
            (self.shares(sighting, nudged) >= self.shares(sighting, motions))[:, None, None], nudged, motions
        )

    def filled_by(self, sighting: Sighting) -> bool:
        seen, own, slack = sighting.cloud.box.size, self.surface.box.size, 2 * self.slack(sighting)
        return bool(
            (seen[:2] > FILLS * own[:2] - slack).all() and (seen < 1.1 * own + 0.05 * self.length + slack).all()
        )

    def box_starts(self, sighting: Sighting) -> np.ndarray:
        """Box on box, each way round that fits, with a sighting that is thinner laid against either face."""
        own, seen = self.surface.box, sighting.cloud.box
        room = own.size - np.abs(QUARTER_TURNS) @ seen.size
        starts = []
        for turn, spare in zip(QUARTER_TURNS, room):
            if (spare > -0.12 * own.size - 0.05 * self.length - 2 * self.slack(sighting)).all():
                shift = spare * (spare == spare.max()) / 2
                sides = (0,) if spare.max() < 2 * self.slack(sighting) else (0, 1, -1)
                starts += [own.pose @ motion_of(turn, side * shift) @ inverse(seen.pose) for side in sides]
        return np.array(starts)

    def blind_starts(self, sighting: Sighting) -> np.ndarray:
        """For a view of a bulky part, whose box is not the part's."""
        return self.surface.box.pose @ motion_of(VIEWS) @ inverse(sighting.cloud.box.pose)

    def distance(self, pose: np.ndarray, other: np.ndarray) -> float:
        """How far the part's points move between two poses, at most."""
        points = self.surface.points[:100]
        return float(np.linalg.norm(moved(pose, points) - moved(other, points), axis=1).max())
