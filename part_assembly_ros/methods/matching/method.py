"""The method: prepare the scans, search for joins, and report the largest group that holds together."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...errors import InputError
from ...plan import SURE
from ...scene import Scene
from ...settings import Settings
from ..protocol import Proposal, Seat
from .cracks import Cracks
from .scans import Scans, prepare
from .search import Search

MOST_PIECES = 128
NAME = "matching"


class Matching:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def warm_up(self) -> None:
        pass

    def propose(self, scene: Scene) -> Proposal:
        if len(scene.parts) > MOST_PIECES:
            raise InputError(f"there are {len(scene.parts)} parts, and matching takes at most {MOST_PIECES}")
        if len(scene.parts) < 2:
            return Proposal(NAME, tuple(Seat(None, reason="there is no other part to fit it to") for _ in scene.parts))
        scans = prepare([part.points for part in scene.parts])
        search = Search(Cracks(scans))
        search.run()
        return proposal_of(scene.labels, scans, search)


def proposal_of(labels: tuple[int, ...], scans: Scans, search: Search) -> Proposal:
    layout, bonds = search.layout, search.bonds()
    count, clusters = connected_components(bonds >= SURE, directed=False)
    groups = [members for cluster in range(count) if len(members := np.flatnonzero(clusters == cluster)) > 1]
    groups.sort(key=lambda members: -layout.sizes[members].sum())
    if not groups:
        return Proposal(NAME, tuple(Seat(None, reason="it fits no other part") for _ in labels))
    main, *others = groups
    search.fitter.tighten(layout, main)
    anchor = main[layout.sizes[main].argmax()]
    confidences = bonds[anchor].copy()
    confidences[anchor] = np.delete(bonds[anchor], anchor).max()
    seats = []
    for piece, scan in enumerate(scans.pieces):
        pose = layout.poses[piece].copy()
        pose[:3, 3] *= scans.spacing
        if layout.groups[piece] == layout.groups[anchor]:
            seats.append(Seat(pose @ scan.scan_from_observed, float(confidences[piece])))
        else:
            seats.append(Seat(None, reason="it fits no other part"))
    notes = [
        f"parts {', '.join(str(labels[i]) for i in group)} fit each other, but not the assembly" for group in others
    ]
    return Proposal(NAME, tuple(seats), notes=tuple(notes))
