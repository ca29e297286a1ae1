"""From plausible to exact: put pins into holes, with the sampled layouts as a prior.

A beam search chooses the correspondences, with every part square to the others. The pose graph then solves for all
the poses at once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.distance import pdist
from scipy.special import expit

from ...geometry.rigid import CUBE_ROTATIONS, inverse, motion_of, moved
from ...learning.contact_model.pose_graph import OUTLIER_SHIFT, optimised_poses
from ...learning.pose_model.consensus import BoxPoses, radius_of, squared_distances, swappable
from .features import QUARTER, Feature, Scanned

BEAM, CHILDREN = 24, 6
PRIOR_REACH, PRIOR_WORTH = 0.2, 1.5  # radii; what agreeing with the samples is worth, in closed correspondences
LEFT_OPEN, COLLIDING = 0.4, 12.0  # the cost of an unused pin, and of a part that is wholly inside another
SPRAWLING = 4.0  # the cost of the log of a group's volume: an end that is joined upside down sticks out
TEMPERATURE = 0.4  # the difference of scores that makes one group e times as likely as another
SOLID = 0.8  # share of a part's points on its core's faces, from which the core stands for the part
FEWEST_CLOSED = 0.6  # share of a group's pins that must be in holes for the fit to be no coincidence
FEWEST_USED = 0.35  # share of all features: a sparse scan shows many false holes, one of which fits any pin
ASKEW = 0.2  # radians: a part that the layout slants by more cannot set the axes of a group
SPINS = motion_of(np.array([np.linalg.matrix_power(QUARTER, power) for power in range(4)]))


@dataclass(frozen=True, eq=False)
class Group:
    """Parts that are joined so far."""

    poses: dict[int, np.ndarray]  # (4, 4) the assembly from each part's box
    waiting: tuple[int, ...]  # features that are neither used nor given up, the oldest first
    closed: tuple[tuple[int, int], ...] = ()  # correspondences
    score: float = 0.0


class Search:
    """Lengths are in metres."""

    def __init__(self, parts: Sequence[Scanned], features: Sequence[Feature], samples: BoxPoses) -> None:
        """`samples` (K, N) lie over each other, and are square to the axes where they nearly are."""
        self.sizes = np.array([part.size for part in parts])
        self.radius = float(np.median(radius_of(samples.centres, self.sizes)))
        self.codes, self.alike = samples.codes(self.sizes), swappable(self.sizes)
        self.cores = np.array([part.core for part in parts])
        self.solid = np.array([1 - part.inner.all(1).mean() > SOLID for part in parts])
        self.owners, self.frames = np.array([f.part for f in features]), np.array([f.frame for f in features])
        self.pins, self.oblong = np.array([f.is_pin for f in features]), np.array([f.section.oblong for f in features])
        kinds = np.array([id(feature.section) for feature in features])
        self.fits = (
            (kinds[:, None] == kinds) & (self.pins[:, None] != self.pins) & (self.owners[:, None] != self.owners)
        )
        self.reach = np.array([0.6 * f.section.half[1] + parts[f.part].tolerance for f in features])
        self.waves = np.random.default_rng(0).normal(size=(3, 6)) * 3 / self.radius

    def grown(self, root: int, centre: np.ndarray, free: np.ndarray) -> tuple[Group, float]:
        """The best group about one part, of the (N,) `free` parts, and its chance against the unlike ones."""
        own = tuple(np.flatnonzero(self.owners == root).tolist())
        poses = motion_of(CUBE_ROTATIONS, centre)
        priors = self.prior(np.full(len(poses), root), poses)
        beam = [Group({root: pose}, own, (), prior) for pose, prior in zip(poses, priors) if prior > 0.6 * priors.max()]
        while any(group.waiting for group in beam):
            beam = self.distinct([child for group in beam for child in self.children(group, free)])
        groups = [group for group in beam if len(group.poses) == len(beam[0].poses)]
        scores, shapes = [], []
        for group in groups:
            corners = self.posed_cores(np.array(list(group.poses)), np.array(list(group.poses.values())))
            scores.append(group.score - SPRAWLING * np.log(np.ptp(corners, axis=(0, 1)) + 1e-9).sum())
            shapes.append(np.sort(pdist(corners.mean(1))))
        best = int(np.argmax(scores))
        same = (np.abs(np.array(shapes) - shapes[best]) < 2 * self.reach.max()).all(1)
        rival = max(np.array(scores)[~same], default=-np.inf)
        return groups[best], float(expit((scores[best] - rival) / TEMPERATURE))

    def posed_cores(self, parts: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(N, 2, 3) the low and the high corners."""
        return np.sort(moved(poses, self.cores[parts]), 1)

    def children(self, group: Group, free: np.ndarray) -> Iterator[Group]:
        """The best choices for the oldest waiting feature that a part can join, and leaving it open."""
        loose = free[self.owners] & ~np.isin(self.owners, list(group.poses))
        while group.waiting and not (self.fits[group.waiting[0]] & loose).any():
            group = self.skipped(group)
        if not group.waiting:
            yield group
            return
        yield self.skipped(group)
        waiting = np.array(group.waiting)
        targets = np.array([group.poses[owner] for owner in self.owners[waiting]]) @ self.frames[waiting]
        partners, spins = np.flatnonzero(self.fits[waiting[0]] & loose), SPINS[:: 1 + self.oblong[waiting[0]]]
        poses = (targets[0] @ spins @ inverse(self.frames[partners])[:, None]).reshape(-1, 4, 4)
        parts = np.repeat(self.owners[partners], len(spins))
        scores, options = self.prior(parts, poses) - COLLIDING * self.collisions(parts, poses, group), []
        for part in np.unique(parts):
            own, rows = np.flatnonzero(self.owners == part), np.flatnonzero(parts == part)
            frames = poses[rows, None] @ self.frames[own]
            gaps = np.linalg.norm(frames[:, :, None, :3, 3] - targets[:, :3, 3], axis=-1) / self.reach[waiting]
            closed = (gaps < 1) & (frames[..., :3, 2] @ targets[:, :3, 2].T > 0.5) & self.fits[own][:, waiting]
            scores[rows] += (closed * (1 - 0.5 * gaps**2)).max(2).sum(1)
            options += [(row, own, pairs) for row, pairs in zip(rows, closed)]
        children = []
        for row, own, pairs in sorted(options, key=lambda option: -scores[option[0]])[: 4 * CHILDREN]:
            rest = (*waiting[~pairs.any(0)], *own[~pairs.any(1)])
            joined = (*group.closed, *((own[new], waiting[old]) for new, old in np.argwhere(pairs)))
            children.append(Group(group.poses | {parts[row]: poses[row]}, rest, joined, group.score + scores[row]))
        yield from self.distinct(children)[:CHILDREN]

    def skipped(self, group: Group) -> Group:
        return replace(group, waiting=group.waiting[1:], score=group.score - LEFT_OPEN * self.pins[group.waiting[0]])

    def prior(self, parts: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """How many of the samples have a like part in each of these places."""
        codes = BoxPoses(poses[:, :3, 3], poses[:, :3, :3]).codes(self.sizes[parts])
        costs = np.where(self.alike[parts], squared_distances(codes, self.codes), np.inf).min(2)
        return PRIOR_WORTH * (1 / (1 + costs / (PRIOR_REACH * self.radius) ** 2)).mean(0)

    def collisions(self, parts: np.ndarray, poses: np.ndarray, group: Group) -> np.ndarray:
        """The share of the smaller core that two solid parts have in common, summed over the group."""
        placed = np.array(list(group.poses))
        new, old = self.posed_cores(parts, poses), self.posed_cores(placed, np.array(list(group.poses.values())))
        common = (np.minimum(new[:, None, 1], old[:, 1]) - np.maximum(new[:, None, 0], old[:, 0])).clip(0).prod(2)
        volumes = np.diff(self.cores, axis=1)[:, 0].prod(1) + 1e-18
        return (common / np.minimum(volumes[parts, None], volumes[placed]) * self.solid[placed]).sum(1) * self.solid[
            parts
        ]

    def distinct(self, groups: list[Group]) -> list[Group]:
        """The best few that differ by more than an exchange of like parts or a symmetry of one."""
        kept: list[Group] = []
        marks = np.zeros((0, self.waves.shape[1]))
        for group in sorted(groups, key=lambda group: -group.score):
            places = [(group.poses[self.owners[row]] @ self.frames[row, :, 3])[:3] for row in group.waiting]
            mark = np.sin(np.array([*places, *(pose[:3, 3] for pose in group.poses.values())]) @ self.waves + 1).sum(0)
            if not (np.abs(marks - mark).max(1) < 0.05).any():
                kept, marks = [*kept, group], np.vstack([marks, mark])
            if len(kept) == BEAM:
                break
        return kept

    def solved(self, group: Group) -> dict[int, np.ndarray]:
        """The poses that close all of the group's correspondences best."""
        members, pairs = list(group.poses), np.array(group.closed)
        poses, unit = np.array(list(group.poses.values())), self.reach[pairs].max() / OUTLIER_SHIFT
        ends, frames = np.vectorize(members.index)(self.owners[pairs]), self.frames[pairs]
        frames[:, 1, :3, :3] = (inverse(poses[ends[:, 1]]) @ poses[ends[:, 0]] @ frames[:, 0])[:, :3, :3]
        frames[..., :3, 3], poses[:, :3, 3] = frames[..., :3, 3] / unit, poses[:, :3, 3] / unit
        # A box's axes come from a whole part, and so are surer than the line through two features.
        stiffness = np.tile(np.repeat([(2 * self.radius / unit) ** 2, 1], 3), (len(pairs), 1))
        problem = ends, frames, stiffness, poses, np.arange(len(members)) == 0
        poses = optimised_poses(*map(torch.tensor, problem)).numpy()
        poses[:, :3, 3] *= unit
        return dict(zip(members, poses))


def mated(
    parts: Sequence[Scanned], features: Sequence[Feature], layout: BoxPoses, samples: BoxPoses
) -> tuple[BoxPoses, np.ndarray]:
    """The layout with the joined parts at their exact places, and how far each can be trusted. Lengths are in metres.

    The trust is 0 for a part that is joined to none. It falls with unused features and with rival groups.
    """
    centres, axes, trust = layout.centres.copy(), layout.axes.copy(), np.zeros(len(parts))
    search = Search(parts, features, samples)
    counts = np.bincount(search.owners, minlength=len(parts))
    free, used = counts > 0, np.zeros(len(features), bool)
    for root in np.argsort(-counts * search.sizes[:, :2].prod(1), kind="stable"):
        if not free[root] or np.abs(layout.axes[root]).max(0).min() < np.cos(ASKEW):
            continue
        group, chance = search.grown(root, layout.centres[root], free)
        members = list(group.poses)
        closed = np.isin(range(len(features)), group.closed)
        if group.closed and closed[search.pins & np.isin(search.owners, members)].mean() >= FEWEST_CLOSED:
            used |= closed
            poses = np.array(list(search.solved(group).values()))
            centres[members], trust[members] = poses[:, :3, 3], chance
            axes[members] = poses[:, :3, :3] @ np.array([parts[member].box_from_own.T for member in members])
        free[members] = False
    if used[search.pins].mean() < FEWEST_CLOSED or used.mean() < FEWEST_USED:
        return layout, np.zeros(len(parts))
    return BoxPoses(centres, axes), trust * used.mean()
