"""The method: prepare the scans, search for joins, and report the largest group that holds together."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry.scatter import scatter
from ...plan import SURE
from ...preparation.views import layered_share
from ...scene import Scene
from ...settings import Settings
from ..protocol import Proposal, Seat
from . import weights
from .cracks import Cracks
from .links import Link, chances_from, confidences, groups_of
from .scans import Scans, prepare
from .search import Search

MOST_PIECES = 128  # beyond this, comparing every key with every other takes most of the time
# What is left over is looked at again more closely, which small pieces and narrow rims need.
ZOOMS = (1.0, 1.3)
KEPT = 0.9  # the confidence from which a link is carried into the next look
CRUMB = 0.004  # of the surface
LAYERED = 0.3  # the layered share under which the input may be one view: refusing wrongly does less harm
BY_RIMS = 0.6  # the share of edge contact from which the pieces are open patches; thin sherds reach 0.3
NAME = "matching"
ONE_VIEW = "it is seen from one side only, and matching needs scans from all sides"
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
        # The outline of a view is no break's edge, and any two such outlines would seem to fit.
        if layering(scene) < LAYERED:
            return Proposal(NAME, (Seat(None, reason=ONE_VIEW),) * len(scene.parts))
        clouds = [part.points for part in scene.parts]
        scans, search = begun(clouds, weights.FRAGMENTS, ZOOMS[0])
        if search.edge_share() > BY_RIMS:
            scans, search = begun(clouds, weights.PATCHES, ZOOMS[0])
        search.finish()
        for zoom in ZOOMS[1:]:
            if not worth_another_look(search):
                break
            scans, search = begun(clouds, scans.models, zoom, (scans, search))
            search.finish()
        return proposal_of(scene.labels, scans, search, self.settings.anchor)


def layering(scene: Scene) -> float:
    noise, rng = scatter(scene.parts), np.random.default_rng(0)
    shares = [layered_share(rng.permutation(part.sample(2000)), scene.viewpoint, noise) for part in scene.parts]
    return float(np.average(shares, weights=list(map(len, scene.parts))))


def begun(
    clouds: list[np.ndarray], models: Path, zoom: float, earlier: tuple[Scans, Search] | None = None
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


def sure_links(search: Search, least: float = SURE) -> list[Link]:
    return [
        link for link, chance in zip(search.links, confidences(search.links, search.fitter.models)) if chance >= least
    ]


def worth_another_look(search: Search) -> bool:
    """Something has been joined, so these are broken pieces; and more than crumbs are left over."""
    links, sizes = sure_links(search), search.layout.sizes
    groups = np.sort(np.bincount(groups_of(links, len(sizes)), sizes))
    return bool(links) and len(groups) > 1 and groups[-2] > CRUMB * sizes.sum()


def proposal_of(labels: tuple[int, ...], scans: Scans, search: Search, clamped: int) -> Proposal:
    """The assembly is the clamped part's group if it has one, and else the group with the most surface."""
    layout, links = search.layout, search.links
    chances = confidences(links, scans.models)
    sides = groups_of(sure_links(search), len(labels))
    groups = [np.flatnonzero(sides == side) for side in np.flatnonzero(np.bincount(sides) > 1)]
    groups.sort(key=lambda members: (all(labels[i] != clamped for i in members), -layout.sizes[members].sum()))
    if groups:
        search.fitter.tighten(layout, groups[0])
    elif not links:
        return Proposal(NAME, (Seat(None, reason=ALONE),) * len(labels))
    main = groups[0] if groups else layout.members(links[chances.argmax()].holder)
    anchor = int(main[layout.sizes[main].argmax()])
    names = [", ".join(str(labels[i]) for i in members) for members in groups[1:]]
    reasons = {
        int(i): f"it belongs to another group, {name}" for name, members in zip(names, groups[1:]) for i in members
    }
    poses, seats = layout.poses.copy(), []
    poses[:, :3, 3] *= scans.spacing
    for piece, (scan, chance) in enumerate(
        zip(scans.pieces, chances_from(anchor, links, chances, len(labels)).tolist())
    ):
        if layout.groups[piece] == layout.groups[anchor]:
            seats.append(
                Seat(poses[piece] @ scan.scan_from_observed, chance, smoothed=scans.surface(piece), fitted=True)
            )
        else:
            seats.append(Seat(None, reason=reasons.get(piece, ALONE)))
    notes = tuple(f"parts {name} fit each other, but not the assembly" for name in names)
    return Proposal(NAME, tuple(seats), notes=notes)
