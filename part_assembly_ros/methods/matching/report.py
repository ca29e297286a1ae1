"""From a finished search to a pose or a reason for each piece."""

from __future__ import annotations

import numpy as np

from ...plan import SURE, Basis, Match
from ...preparation.scene import Scene
from ...preparation.views import View
from ..protocol import PoseEstimate, Proposal
from .confidence import Assessment
from .links import Link, confidences, groups_of
from .models import NAME
from .scans import Scans
from .search import Search

ALONE = "it fits no other part"
LEAST_CONFIDENCE = 0.6  # near even odds a piece is better left, since a wrong place costs more than none
DOUBTFUL = f"confidence under {LEAST_CONFIDENCE}"


def sure_links(search: Search, least: float = SURE) -> list[Link]:
    chances = confidences(search.links, search.fitter.models.link_confidence)
    return [link for link, chance in zip(search.links, chances) if chance >= least]


def sure_groups(search: Search) -> list[np.ndarray]:
    """The members of each group of two or more that sure links hold together, the one with most surface first."""
    sizes = search.grouping.sizes
    sides = groups_of(sure_links(search), len(sizes))
    groups = [np.flatnonzero(sides == side) for side in np.flatnonzero(np.bincount(sides) > 1)]
    return sorted(groups, key=lambda members: -sizes[members].sum())


def assess(scene: Scene, search: Search, groups: list[np.ndarray]) -> Assessment:
    """Refine the first of the sure groups and assess it; if there is none, the likeliest link."""
    if groups:
        search.fitter.refine(search.grouping, members := groups[0])
    else:
        link = max(search.links, key=lambda link: link.margin)
        members = np.array([link.holder, link.mover])
    return Assessment.of(search, members, scene.view is View.SHEETS)


def proposal_of(scene: Scene, scans: Scans, search: Search, clamped: int | None) -> Proposal:
    """The assembly is the clamped part's group if it has one, and else the group with the most surface."""
    labels = scene.labels
    if not search.links:
        return Proposal(NAME, (PoseEstimate(None, reason=ALONE),) * len(labels))
    groups = sorted(sure_groups(search), key=lambda members: all(labels[i] != clamped for i in members))
    assessment = assess(scene, search, groups)
    chances = assessment.chances(scans.models.link_confidence, scans.models.piece_confidence).tolist()
    estimates = [PoseEstimate(None, reason=ALONE)] * len(labels)
    names = [", ".join(str(labels[i]) for i in members) for members in groups[1:]]
    for name, members in zip(names, groups[1:]):
        for piece in members:
            estimates[piece] = PoseEstimate(None, reason=f"it belongs to another group, {name}")
    motions = scans.motions(search.grouping.poses)
    for piece in search.grouping.members(assessment.anchor):
        smoothed = scans.surface(piece, scene.parts[piece])
        reason = DOUBTFUL * (chances[piece] < LEAST_CONFIDENCE)
        estimates[piece] = PoseEstimate(motions[piece], chances[piece], reason, smoothed=smoothed, basis=Basis.CONTACT)
    notes = tuple(f"parts {name} fit each other, but not the assembly" for name in names)
    links = zip(search.links, confidences(search.links, scans.models.link_confidence).tolist())
    matches = tuple(Match(labels[link.holder], labels[link.mover], chance) for link, chance in links)
    return Proposal(NAME, tuple(estimates), notes=notes, matches=matches)
