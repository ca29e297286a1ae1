"""The method: prepare the scans, search for joins, and report the largest group that holds together."""

from __future__ import annotations

import numpy as np

from ...errors import InputError
from ...plan import SURE
from ...scene import Scene
from ...settings import Settings
from ..protocol import Proposal, Seat
from . import weights
from .cracks import Cracks
from .links import chances_from, confidences, groups_of
from .scans import Scans, prepare
from .search import Search

MOST_PIECES = 128  # beyond this, comparing every key with every other takes most of the time
NAME = "matching"
ALONE = "it fits no other part"


class Matching:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def warm_up(self) -> None:
        """Mend a small tile, which calls on every kernel."""
        rng, halves = np.random.default_rng(0), {}
        for label, side in (1, 1), (2, -1):
            x, y, z = rng.uniform(-1, 1, (3, 2400))
            x[:400], y[400:800], z[800:] = np.sign(x[:400]), np.sign(y[400:800]), np.sign(z[800:])
            crack = 0.1 * np.sin(5 * x + 2 * y * y) + 0.1 * np.sin(7 * y * x + 3 * y)
            halves[label] = np.c_[x, y, crack * (1 - z) / 2 + side * 0.3 * (1 + z)]
        self.propose(Scene.of(halves))

    def propose(self, scene: Scene) -> Proposal:
        if len(scene.parts) > MOST_PIECES:
            raise InputError(f"there are {len(scene.parts)} parts, and matching takes at most {MOST_PIECES}")
        if len(scene.parts) < 2:
            return Proposal(NAME, tuple(Seat(None, reason="there is no other part to fit it to") for _ in scene.parts))
        scans = prepare([part.points for part in scene.parts])
        search = Search(Cracks(scans))
        search.run()
        search.review()
        return proposal_of(scene.labels, scans, search, self.settings.anchor)


def proposal_of(labels: tuple[int, ...], scans: Scans, search: Search, clamped: int) -> Proposal:
    """The assembly is the clamped part's group if it has one, and else the group with the most surface."""
    layout, links = search.layout, search.links
    chances = confidences(links, weights.load("confidence")["cues"])
    sides = groups_of([link for link, chance in zip(links, chances) if chance >= SURE], len(labels))
    groups = [np.flatnonzero(sides == side) for side in np.flatnonzero(np.bincount(sides) > 1)]
    groups.sort(key=lambda members: (all(labels[i] != clamped for i in members), -layout.sizes[members].sum()))
    if groups:
        search.fitter.tighten(layout, groups[0])
    elif not links:
        return Proposal(NAME, (Seat(None, reason=ALONE),) * len(labels))
    main = groups[0] if groups else layout.members(links[chances.argmax()].holder)
    anchor = int(main[layout.sizes[main].argmax()])
    names = [", ".join(str(labels[i]) for i in members) for members in groups[1:]]
    reasons = {i: f"it belongs to another group, {name}" for name, members in zip(names, groups[1:]) for i in members}
    poses, seats = layout.poses.copy(), []
    poses[:, :3, 3] *= scans.spacing
    for piece, (scan, chance) in enumerate(
        zip(scans.pieces, chances_from(anchor, links, chances, len(labels)).tolist())
    ):
        if layout.groups[piece] == layout.groups[anchor]:
            seats.append(Seat(poses[piece] @ scan.scan_from_observed, chance))
        else:
            seats.append(Seat(None, reason=reasons.get(piece, ALONE)))
    notes = tuple(f"parts {name} fit each other, but not the assembly" for name in names)
    return Proposal(NAME, tuple(seats), notes=notes)
