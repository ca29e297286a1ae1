"""The method: prepare the scans, search for joins, and report the largest group that holds together."""

from __future__ import annotations

import numpy as np

from ...errors import InputError
from ...io.paths import resolve
from ...preparation.scene import Scene
from ...preparation.views import View
from ...settings import Settings
from ..protocol import PoseEstimate, Proposal
from .cracks import Cracks
from .links import groups_of
from .models import FRAGMENTS, NAME, PATCHES, SHIPPED_FILE, Models, read_weights
from .report import proposal_of, sure_groups, sure_links
from .scans import Scans, prepare
from .search import Search

MOST_PIECES = 128  # beyond this, comparing every keypoint with every other takes most of the time
# What is left over is looked at again more closely, which small pieces and narrow rims need.
ZOOM = 1.3
KEPT = 0.9  # the confidence from which a link is carried into the next look
CRUMB = 0.004  # of the surface
MOSTLY = 0.7  # of the surface: if less joins up as patches, they are tried as fragments too
LEAD = 0.1  # of the surface: how much more must then join up as fragments
BY_RIMS = 0.6  # the share of edge contact from which the pieces are open patches; thin sherds reach 0.3
ONE_VIEW = "it is seen from one side only, and matching needs scans from all sides"


class Matching:
    def __init__(self, settings: Settings) -> None:
        self.settings, weights = settings, read_weights(resolve(settings.weights or SHIPPED_FILE))
        self.fragments, self.patches = Models(weights, FRAGMENTS), Models(weights, PATCHES)

    def warm_up(self) -> None:
        """Mend a small tile, which calls on every kernel."""
        rng, halves = np.random.default_rng(0), {}
        for label, side in (1, 1), (2, -1):
            x, y, z = rng.uniform(-1, 1, (3, 2400))
            x[:400], y[400:800], z[800:] = np.sign(x[:400]), np.sign(y[400:800]), np.sign(z[800:])
            crack = 0.1 * np.sin(5 * x + 2 * y * y) + 0.1 * np.sin(7 * y * x + 3 * y)
            crack += 0.03 * np.sin(14 * x + 4 * y * y) * np.sin(14 * y + 5 * x * x)  # smooth faces might only nest
            halves[label] = np.c_[x, y, crack * (1 - z) / 2 + side * 0.3 * (1 + z)]
        self.propose(Scene.of(halves))

    def propose(self, scene: Scene) -> Proposal:
        if len(scene.parts) > MOST_PIECES:
            raise InputError(f"there are {len(scene.parts)} parts, and matching takes at most {MOST_PIECES}")
        if len(scene.parts) < 2:
            return Proposal(
                NAME, tuple(PoseEstimate(None, reason="there is no other part to fit it to") for _ in scene.parts)
            )
        # The outline of a view is no break's edge, and the side that would show the break is hidden.
        if scene.view is View.CAMERA:
            return Proposal(NAME, (PoseEstimate(None, reason=ONE_VIEW),) * len(scene.parts))
        return proposal_of(scene, *self.reassemble(scene), self.settings.anchored)

    def reassemble(self, scene: Scene) -> tuple[Scans, Search]:
        """As fragments or as open patches, whichever they are."""
        if scene.view is View.SHEETS:
            return finish_search(scene, *start_search(scene, self.patches))
        first = start_search(scene, self.fragments)
        if first[1].edge_share() <= BY_RIMS:
            return finish_search(scene, *first)
        as_patches = finish_search(scene, *start_search(scene, self.patches))
        if (joined := joined_share(as_patches[1])) >= MOSTLY:
            return as_patches
        as_fragments = finish_search(scene, *first)  # sherds whose cracks went unscanned also meet by their edges alone
        return as_fragments if joined_share(as_fragments[1]) > joined + LEAD else as_patches


def joined_share(search: Search) -> float:
    sizes = search.grouping.sizes
    return max((sizes[members].sum() / sizes.sum() for members in sure_groups(search)), default=0.0)


def finish_search(scene: Scene, scans: Scans, search: Search) -> tuple[Scans, Search]:
    search.finish()
    if worth_another_look(search):
        scans, search = start_search(scene, scans.models, ZOOM, (scans, search))
        search.finish()
    return scans, search


def start_search(
    scene: Scene, models: Models, zoom: float = 1.0, earlier: tuple[Scans, Search] | None = None
) -> tuple[Scans, Search]:
    """A search that has had its first look at the joins."""
    scans = prepare([part.points for part in scene.parts], models, scene.noise, zoom)
    search = Search(Cracks(scans))
    if earlier:
        poses = earlier[1].grouping.poses.copy()
        poses[:, :3, 3] *= earlier[0].spacing / scans.spacing
        search.resume(sure_links(earlier[1], KEPT), poses)
    search.ask(1)
    return scans, search


def worth_another_look(search: Search) -> bool:
    """Something has been joined, so these are broken pieces; and more than crumbs are left over."""
    links, sizes = sure_links(search), search.grouping.sizes
    groups = np.sort(np.bincount(groups_of(links, len(sizes)), sizes))
    return bool(links) and len(groups) > 1 and groups[-2] > CRUMB * sizes.sum()
