"""Proposing, aligning and scoring the joins between groups of pieces."""

from __future__ import annotations

import numpy as np

from ...geometry.rigid import inverse, motion_of, moved
from ...geometry.workers import in_batches, in_parallel
from .classifier import logits_of
from .correspondences import SHORTLIST, Correspondences, find_correspondences
from .descriptor import CONSTANTS, describe
from .evidence import SUMS, contact_centres, edge_shares, examine, features
from .fracture_icp import fracture_icp
from .fragments import CRACK, OWN_EDGE, fragments_of, trim_edges
from .grouping import Grouping, Join
from .joint import cover, joint_step, near_pairs, pair_systems, relative_deviations
from .scans import Scans, landmarks_of
from .voting import vote_for_poses

LEAST_CRACK = 0.15  # chance: a keypoint that is more plainly skin than this takes no part in the search
CORRESPONDENCES_A_PIECE = 1000  # pairs of keypoints that vote
POSES_A_PAIR = 5  # of groups, at the least effort
JOINS_A_GROUP = 14  # that are tried, at the least effort: a piece has about six neighbours, however many there are
JOINT_SCALES = (1.5, 0.8, 0.5, 0.4)  # spacings, one for each step
MOST_INSET = 0.5  # spacings by which the edges may be drawn back, or let out


class Cracks:
    """The `Fitter` for fragments."""

    def __init__(self, scans: Scans) -> None:
        network = scans.models.descriptor | {k: v.astype(np.float32) for k, v in CONSTANTS.items()}
        described = in_parallel(lambda scan: describe(scan, scans.noise, network), scans.pieces)
        pieces = fragments_of(scans.pieces, described)
        self.models, self.noise, self.pieces, self.inset = scans.models, scans.noise, pieces, 0.0
        self.sizes, self.landmarks = np.diff(pieces.first).astype(float), landmarks_of(scans)
        self.owners = np.repeat(np.arange(len(described)), np.diff(pieces.first_keypoint))
        self.places = np.concatenate([scan.places[: scan.keypoints] for scan in scans.pieces])
        self.crack = np.concatenate([piece.crack for piece in described])
        self.on_seam = np.concatenate([scan.on_seam[: scan.keypoints] for scan in scans.pieces])
        self.extents = self.sizes, *(np.add.reduceat(pieces.samples[:, [CRACK, OWN_EDGE]], pieces.first[:-1]).T + 10)
        self.clipped = np.array([scan.clipped for scan in scans.pieces])
        self.roughness = np.log([np.quantile(scan.roughness, [0.15, 0.5]) + 0.03 for scan in scans.pieces])
        self.proportions = np.log(np.c_[self.landmarks.max(1) + 1, np.sqrt(self.sizes)])

    def propose(self, grouping: Grouping, effort: int) -> list[Join]:
        on_face = self.crack > np.where(self.on_seam, 2, 1) * LEAST_CRACK / effort
        free = on_face | self.on_seam
        cover(self.pieces, grouping.poses, near_pairs(grouping, self.pieces.balls, both_ways=True), free)
        groups, found = grouping.groups[self.owners], []
        asking = free & (groups != grouping.groups[grouping.group_sizes().argmax()])
        each = int(
            np.clip(effort * CORRESPONDENCES_A_PIECE * len(set(grouping.groups)) / (asking.sum() + 1), 2, SHORTLIST)
        )
        for on_seam, kind in (False, on_face), (True, self.on_seam):
            queries, targets = (np.flatnonzero(mask & kind) for mask in (asking, free))
            if len(queries):
                descriptors = self.pieces.signatures, self.pieces.bearings
                found.append(find_correspondences(*descriptors, groups, queries, targets, each, on_seam))
        if not any(len(correspondences.keypoints) for correspondences in found):
            return []
        return self.best_supported(grouping, Correspondences(*map(np.concatenate, zip(*found))), effort)

    def best_supported(self, grouping: Grouping, correspondences: Correspondences, effort: int) -> list[Join]:
        """The best supported poses of each group against any other."""
        rank = np.lexsort((grouping.groups, grouping.group_sizes())).argsort()[self.owners]
        swapped = rank[correspondences.keypoints[:, 0]] > rank[correspondences.keypoints[:, 1]]
        keypoints = np.where(swapped[:, None], correspondences.keypoints[:, ::-1], correspondences.keypoints)
        rotations = np.where(
            swapped[:, None, None], correspondences.rotations.swapaxes(1, 2), correspondences.rotations
        )
        pair_of = grouping.groups[self.owners[keypoints]] @ [len(grouping.groups), 1]
        order = np.lexsort((-correspondences.weights, pair_of))
        keypoints, poses = keypoints[order], grouping.poses[self.owners]
        places = moved(poses, self.places[:, None])[:, 0]
        frames = self.pieces.frames @ poses[:, :3, :3].swapaxes(1, 2)
        rotations = frames[keypoints[:, 1]].swapaxes(1, 2) @ rotations[order] @ frames[keypoints[:, 0]]
        votes = np.c_[places[keypoints].reshape(-1, 6), correspondences.weights[order], rotations.reshape(-1, 9)]
        starts = np.r_[np.unique(pair_of[order], return_index=True)[1], len(votes)]
        shape = len(starts) - 1, POSES_A_PAIR * effort**2
        motions, support, seeds = motion_of(translation=np.zeros((*shape, 3))), np.zeros(shape), np.zeros(shape, int)
        in_batches(
            lambda i: vote_for_poses(votes[starts[i] : starts[i + 1]], motions[i], support[i], seeds[i]), shape[0]
        )
        pieces = self.owners[keypoints[(seeds + starts[:-1, None]).ravel()]]
        room, chosen = np.full(len(grouping.groups), JOINS_A_GROUP * effort**2), []
        for i in np.argsort(-support.ravel(), kind="stable")[: np.count_nonzero(support)]:
            both = grouping.groups[pieces[i]]
            if room[both].max() > 0:
                chosen.append(i)
            room[both] -= 1
        relative = grouping.relative(pieces[chosen], motions.reshape(-1, 4, 4)[chosen])
        return [Join(a, b, motion) for (a, b), motion in zip(pieces[chosen].tolist(), relative)]

    def score_joins(self, grouping: Grouping, joins: list[Join]) -> list[Join]:
        motions, sums, touching = grouping.motions(joins), np.zeros((len(joins), SUMS)), np.full((len(joins), 2), -1)
        members = [grouping.members(piece) for piece in range(len(grouping.groups))]

        def work(i: int) -> None:
            arguments = self.pieces, grouping.poses, members[joins[i].mover], members[joins[i].holder], motions[i]
            if fracture_icp(*arguments):
                touching[i] = examine(*arguments, sums[i])

        in_batches(work, len(joins))
        kept = touching[:, 0] >= 0
        pairs = touching[kept]
        evidence = features(sums[kept], self.context(grouping, pairs))
        odds = self.odds(evidence)
        relative = grouping.relative(pairs, motions[kept])
        sites = moved(inverse(grouping.poses[pairs[:, 1]]), contact_centres(sums[kept])[:, None])
        columns = relative, odds.tolist(), evidence, sites, edge_shares(sums[kept]).tolist()
        return [Join(a, b, *rest) for (a, b), *rest in zip(pairs.tolist(), *columns)]

    def context(self, grouping: Grouping, pairs: np.ndarray) -> np.ndarray:
        """Facts about the (J, 2) pieces that touch most, and about their groups.

        Pieces of a break are seldom of one size and shape, as the parts in a bag are. And where even the smoothest
        places are rough beyond the noise, the points are too sparse for the part, and any face looks like a crack.
        """
        totals = [np.bincount(grouping.groups, area)[grouping.groups][pairs] for area in self.extents]
        unlike = np.abs(self.proportions[pairs[:, 0]] - self.proportions[pairs[:, 1]]).max(1)
        own = self.clipped[pairs], self.roughness[pairs, 0], self.roughness[pairs, 1], np.log(unlike.clip(0.02, 0.3))
        return np.column_stack([np.log(np.hstack(totals)), np.full(len(pairs), self.noise), *own])

    def odds(self, evidence: np.ndarray) -> np.ndarray:
        return self.models.scaling.log_odds(logits_of(self.models.classifier, evidence).mean(0)[:, None])

    def pairs_among(self, grouping: Grouping, members: np.ndarray) -> np.ndarray:
        pairs = near_pairs(grouping, self.pieces.balls)
        return pairs[np.isin(pairs, members).all(1)]

    def deviations(self, grouping: Grouping, members: np.ndarray) -> np.ndarray:
        pairs = self.pairs_among(grouping, members)
        systems = pair_systems(self.pieces, grouping.poses, pairs, JOINT_SCALES[-1])[0]
        marks = moved(grouping.poses[members], self.landmarks[members])
        return relative_deviations(np.searchsorted(members, pairs), systems, marks)

    def refine(self, grouping: Grouping, members: np.ndarray) -> None:
        pairs = self.pairs_among(grouping, members)
        for scale in JOINT_SCALES:
            systems, overlap = pair_systems(self.pieces, grouping.poses, pairs, scale)
            touching = systems[:, 3, 3] + systems[:, 4, 4] + systems[:, 5, 5] > 0
            pairs = pairs[touching]
            joint_step(grouping, members, pairs, systems[touching], self.pieces.balls)
            if scale < 1:
                # A mesh has points on its very edges, and a worn edge has lost some: either way, all are off alike.
                inset = float(np.clip(self.inset + overlap / 2, -MOST_INSET, MOST_INSET))
                trim_edges(self.pieces.samples, inset - self.inset)
                self.inset = inset
