"""From a finished search to a seat or a reason for each piece."""

from __future__ import annotations

import numpy as np

from ...plan import SURE, Basis
from ...preparation.scene import Scene
from ..protocol import PoseEstimate, Proposal
from .links import Link, chances_from, confidences, groups_of
from .models import NAME
from .scans import Scans
from .search import Search

ALONE = "it fits no other part"


def sure_links(search: Search, least: float = SURE) -> list[Link]:
    return [
        link for link, chance in zip(search.links, confidences(search.links, search.fitter.models)) if chance >= least
    ]


def proposal_of(scene: Scene, scans: Scans, search: Search, clamped: int | None) -> Proposal:
    """The assembly is the clamped part's group if it has one, and else the group with the most surface."""
    labels, layout, links = scene.labels, search.layout, search.links
    chances = confidences(links, scans.models)
    sides = groups_of(sure_links(search), len(labels))
    groups = [np.flatnonzero(sides == side) for side in np.flatnonzero(np.bincount(sides) > 1)]
    groups.sort(key=lambda members: (all(labels[i] != clamped for i in members), -layout.sizes[members].sum()))
    if groups:
        search.fitter.tighten(layout, groups[0])
    elif not links:
        return Proposal(NAME, (PoseEstimate(None, reason=ALONE),) * len(labels))
    main = groups[0] if groups else layout.members(links[chances.argmax()].holder)
    anchor = int(main[layout.sizes[main].argmax()])
    names = [", ".join(str(labels[i]) for i in members) for members in groups[1:]]
    reasons = {
        int(i): f"it belongs to another group, {name}" for name, members in zip(names, groups[1:]) for i in members
    }
    poses, estimates = layout.poses.copy(), []
    poses[:, :3, 3] *= scans.spacing
    for piece, (scan, chance) in enumerate(
        zip(scans.pieces, chances_from(anchor, links, chances, len(labels)).tolist())
    ):
        if layout.groups[piece] == layout.groups[anchor]:
            estimates.append(
                PoseEstimate(
                    poses[piece] @ scan.scan_from_observed,
                    chance,
                    smoothed=scans.surface(piece, scene.parts[piece]),
                    basis=Basis.CONTACT,
                )
            )
        else:
            estimates.append(PoseEstimate(None, reason=reasons.get(piece, ALONE)))
    notes = tuple(f"parts {name} fit each other, but not the assembly" for name in names)
    return Proposal(NAME, tuple(estimates), notes=notes)
