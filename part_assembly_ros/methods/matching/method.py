"""The method: prepare the scans, search for joins, and report the largest group that holds together."""

from __future__ import annotations

import numpy as np

from ...errors import InputError
from ...io.paths import resolve
from ...plan import SURE
from ...preparation.scene import Scene
from ...preparation.views import View
from ...settings import Settings
from ..protocol import PoseEstimate, Proposal
from .cracks import Cracks
from .links import groups_of
from .models import FRAGMENTS, NAME, PATCHES, SHIPPED_FILE, Models, read_weights
from .report import proposal_of, sure_links
from .scans import Scans, prepare
from .search import Search

MOST_PIECES = 128  # beyond this, comparing every key with every other takes most of the time
# What is left over is looked at again more closely, which small pieces and narrow rims need.
ZOOMS = (1.0, 1.3)
KEPT = 0.9  # the confidence from which a link is carried into the next look
CRUMB = 0.004  # of the surface
NEARLY_ALL = 0.9  # of the surface: sheets of which less joins up may be views whose outlines fit by chance
MOSTLY = 0.7  # of the surface: if less joins up as patches, they are tried as fragments too
BY_RIMS = 0.6  # the share of edge contact from which the pieces are open patches; thin sherds reach 0.3
# Parts that are too thin for their points pass for rough cracks, so they are joined only if nearly all is certain.
COARSE, CERTAIN = 0.17, 0.95
TOO_COARSE = "the points are too sparse for such thin parts to show a break"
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
            halves[label] = np.c_[x, y, crack * (1 - z) / 2 + side * 0.3 * (1 + z)]
        self.propose(Scene.of(halves))

    def propose(self, scene: Scene) -> Proposal:
        if len(scene.parts) > MOST_PIECES:
            raise InputError(f"there are {len(scene.parts)} parts, and matching takes at most {MOST_PIECES}")
        if len(scene.parts) < 2:
            return Proposal(
                NAME, tuple(PoseEstimate(None, reason="there is no other part to fit it to") for _ in scene.parts)
            )
        clouds, refusal = (
            [part.points for part in scene.parts],
            (PoseEstimate(None, reason=ONE_VIEW),) * len(scene.parts),
        )
        # The outline of a view is no break's edge, and any two such outlines would seem to fit.
        if scene.view is View.CAMERA:
            return Proposal(NAME, refusal)
        one_layer = scene.view is View.SHEETS
        first = start_search(clouds, self.patches if one_layer else self.fragments, ZOOMS[0])
        best = None
        if not one_layer and first[1].edge_share() > BY_RIMS:
            best = self.finish_search(scene, *start_search(clouds, self.patches, ZOOMS[0]))
        if not best or best[0] < MOSTLY:  # sherds whose cracks went unscanned also meet by their edges alone
            found = self.finish_search(scene, *first)
            best = found if not best or found[0] > best[0] + 1 - NEARLY_ALL else best
        if one_layer and best[0] < NEARLY_ALL:
            return Proposal(NAME, refusal)
        certain = np.average(
            [estimate.confidence >= CERTAIN for estimate in best[1].estimates], weights=first[1].layout.sizes
        )
        if certain < NEARLY_ALL and unresolved(scene, first[0]) > COARSE:
            return Proposal(NAME, (PoseEstimate(None, reason=TOO_COARSE),) * len(scene.parts))
        return best[1]

    def finish_search(self, scene: Scene, scans: Scans, search: Search) -> tuple[float, Proposal]:
        """The share of the surface that the search joins surely, and its proposal."""
        search.finish()
        for zoom in ZOOMS[1:]:
            if not worth_another_look(search):
                break
            scans, search = start_search([part.points for part in scene.parts], scans.models, zoom, (scans, search))
            search.finish()
        proposal = proposal_of(scene, scans, search, self.settings.anchored)
        sure = [estimate.confidence >= SURE for estimate in proposal.estimates]
        return float(np.average(sure, weights=search.layout.sizes)), proposal


def unresolved(scene: Scene, scans: Scans) -> float:
    """In spacings, the roughness that is not the scanner's noise: the far side of a thin wall, or a rod's curve."""
    return float(np.sqrt(max(scans.noise**2 - (scene.noise / scans.spacing) ** 2, 0)))


def start_search(
    clouds: list[np.ndarray], models: Models, zoom: float, earlier: tuple[Scans, Search] | None = None
) -> tuple[Scans, Search]:
    """A search that has had its first look at the joins."""
    scans = prepare(clouds, models, zoom)
    search = Search(Cracks(scans))
    if earlier:
        poses = earlier[1].layout.poses.copy()
        poses[:, :3, 3] *= earlier[0].spacing / scans.spacing
        search.resume(sure_links(earlier[1], KEPT), poses)
    search.ask(1)
    return scans, search


def worth_another_look(search: Search) -> bool:
    """Something has been joined, so these are broken pieces; and more than crumbs are left over."""
    links, sizes = sure_links(search), search.layout.sizes
    groups = np.sort(np.bincount(groups_of(links, len(sizes)), sizes))
    return bool(links) and len(groups) > 1 and groups[-2] > CRUMB * sizes.sum()
