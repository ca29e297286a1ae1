"""New objects from known ones: stretched, grafted, thinned out, split, re-skinned and merged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...geometry.rigid import nearest_rotation
from .members import MIRROR, Member

Warp = Callable[[np.ndarray], np.ndarray]
KNOTS = 6


@dataclass(frozen=True, eq=False)
class Boxes:
    """An object as one oriented box a part, with a diagonal of about 2."""

    centres: np.ndarray  # (N, 3)
    axes: np.ndarray  # (N, 3, 3) as columns
    sizes: np.ndarray  # (N, 3)

    @property
    def spans(self) -> np.ndarray:
        return (np.abs(self.axes) * self.sizes[:, None]).sum(2)

    def only(self, kept: np.ndarray) -> Boxes:
        return Boxes(self.centres[kept], self.axes[kept], self.sizes[kept])

    def plus(self, other: Boxes) -> Boxes:
        return Boxes(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values())))

    def families(self) -> np.ndarray:
        """For each box, the first one of its size."""
        sides = np.sort(self.sizes)
        return (np.abs(sides[:, None] - sides) < 0.04 * sides + 0.006).all(2).argmax(1)

    def warped(self, warp: Warp) -> Boxes:
        reach = (self.axes * self.sizes[:, None] / 2).swapaxes(1, 2)
        ahead, behind = warp(self.centres[:, None] + reach), warp(self.centres[:, None] - reach)
        sides = (ahead - behind).swapaxes(1, 2)
        sizes, middles = np.linalg.norm(sides, axis=1), (ahead + behind) / 2
        sides = sides * sizes[:, None]  # long sides keep their direction best
        sides[:, :, 0] *= np.sign(np.linalg.det(sides))[:, None]
        axes = nearest_rotation(sides)
        return Boxes(np.einsum("nik,nk->ni", axes, np.einsum("nki,nik->nk", middles, axes)), axes, sizes)


def random_warp(low: np.ndarray, high: np.ndarray, strength: float, rng: np.random.Generator) -> Warp:
    """Stretch slabs of each axis by different amounts, alike on both sides. What was flush stays flush."""
    rates = np.exp(strength * (0.1 * rng.normal(size=(3, 1)) + 0.16 * rng.normal(size=(3, KNOTS))))
    rates[0] = np.sqrt(rates[0] * rates[0, ::-1])
    rates[1] = np.sqrt(rates[1] * rates[1, ::-1])
    margin, side = 0.05 * (high - low), rng.choice([-1, 1])
    knots = np.linspace(low - margin, high + margin, KNOTS + 1).T
    images = np.c_[np.zeros(3), np.cumsum(rates * np.diff(knots), 1)]
    images = (images - images[:, -1:] / 2) * np.array([[side], [1], [1]])
    return lambda points: np.stack([np.interp(points[..., k], knots[k], images[k]) for k in range(3)], -1)


def varied(boxes: Boxes, donor: Boxes, rng: np.random.Generator) -> Boxes:
    if rng.random() < 0.4:
        boxes = grafted(boxes, donor)
    family = boxes.families()
    if rng.random() < 0.15 and len(family) > 6:
        minor = np.flatnonzero(np.sort(boxes.sizes)[:, 1] < 0.15)
        kept = family != family[rng.choice(minor)] if len(minor) else family >= 0
        if kept.sum() > 3 and boxes.only(kept).centres[:, 2].min() == boxes.centres[:, 2].min():
            boxes, family = boxes.only(kept), family[kept]
    strength = rng.uniform(0.3, 1.3)
    thinning = np.exp(strength * (0.14 * rng.normal(size=family.max() + 1)[family] + 0.14 * rng.normal()))
    boxes = replace(boxes, sizes=boxes.sizes * np.where(boxes.sizes < 0.15, thinning[:, None], 1))
    low, high = (boxes.centres - boxes.spans / 2).min(0), (boxes.centres + boxes.spans / 2).max(0)
    return boxes.warped(random_warp(low, high, strength, rng))


def split(boxes: Boxes, rng: np.random.Generator) -> Boxes:
    """Perhaps with one board made into slats, or one family of rods cut in two."""
    family = boxes.families()
    chosen = family == rng.choice(family)
    sides = np.sort(boxes.sizes[chosen][0])
    rod = sides[1] < 0.25 * sides[2]
    count = 2 if rod else rng.integers(2, 7)
    if rng.random() < 0.55 or sides[2] < 0.5 or sides[0] > 0.15 or len(family) + chosen.sum() * (count - 1) > 20:
        return boxes
    rank, filled = (2, 1.0) if rod else (rng.integers(1, 3), rng.uniform(0.35, 1))
    edges = np.array([0, rng.uniform(0.35, 0.65), 1]) if rod else np.linspace(0, 1, count + 1)
    whole, result = boxes.only(chosen), boxes.only(~chosen)
    rows, across = np.arange(chosen.sum()), np.argsort(whole.sizes, 1)[:, rank]
    span = whole.axes[rows, :, across] * whole.sizes[rows, across, None]
    span *= np.where(span @ [1e-3, 1e-2, 1] < 0, -1, 1)[:, None]
    for start, end in zip(edges, edges[1:]):
        sizes = whole.sizes.copy()
        sizes[rows, across] *= filled * (end - start)
        result = result.plus(Boxes(whole.centres + span * (start + end - 1) / 2, whole.axes, sizes))
    return result


def grafted(boxes: Boxes, donor: Boxes) -> Boxes:
    """The seat or top of one object and all above it, on what stands below the other's, if both part cleanly."""
    ours, theirs = _deck(boxes), _deck(donor)
    if ours is None or theirs is None:
        return boxes
    (deck, below), (donor_deck, donor_below) = ours, theirs
    scale = boxes.spans[deck] / donor.spans[donor_deck]
    if np.abs(np.log(scale[:2])).max() > 0.5:
        return boxes
    scale[2] = np.sqrt(scale[0] * scale[1])
    underside = [b.centres[i] - [0, 0, b.spans[i, 2] / 2] for b, i in ((boxes, deck), (donor, donor_deck))]
    return boxes.only(~below).plus(donor.only(donor_below).warped(lambda p: (p - underside[1]) * scale + underside[0]))


def _deck(boxes: Boxes) -> tuple[int, np.ndarray] | None:
    spans, heights = boxes.spans, boxes.centres[:, 2]
    deck = int((spans[:, 0] * spans[:, 1] * (spans[:, 2] < 0.5 * spans[:, :2].min(1))).argmax())
    below = heights < heights[deck] - spans[deck, 2] / 2
    rises = heights + spans[:, 2] / 2 > heights[deck] + spans[deck, 2] / 2 + 0.08
    hangs = heights - spans[:, 2] / 2 < heights[deck] - spans[deck, 2] / 2 - 0.15
    return None if not below.any() or np.where(below, rises, hangs).any() else (deck, below)


def skinned(boxes: Boxes, shaped: bool, rng: np.random.Generator) -> list[Member]:
    """A member for each box; if `shaped`, rounded, tapered or bowed as real parts are, and alike on both sides."""
    if not shaped:
        return [Member(*box) for box in zip(boxes.centres, boxes.axes, boxes.sizes)]
    draws, members = rng.random((len(boxes.sizes), 6))[boxes.families()], []
    for centre, axes, size, draw in zip(boxes.centres, boxes.axes, boxes.sizes, draws):
        side = MIRROR if centre[0] < -0.02 else np.ones(3)
        axes = axes * side[:, None]
        longest, middle, thinnest = np.argsort(-size)
        rod, level = size[middle] < 0.35 * size[longest], abs(axes[2, thinnest]) > 0.8
        third = longest if rod else thinnest if level else np.abs(axes[2]).argmax()
        rest = sorted({0, 1, 2} - {third}, key=lambda k: -abs(axes[0, k]))
        axes, size = axes[:, [*rest, third]], size[[*rest, third]]
        axes = axes * np.sign(axes[np.abs(axes).argmax(0), [0, 1, 2]])
        upright = axes[2, 2] > 0.7
        roundness = float(np.clip(3 * draw[0] - 1.4, 0, 1)) * (rod or level)
        taper = 1 - 0.5 * draw[1] * (draw[2] < 0.4 and rod and upright and centre[2] < 0)
        member = Member(centre * side, axes, size, roundness, taper)
        if draw[3] < 0.55 and not level:
            along, toward = (2, int(size[1] > size[0])) if rod else (0, 1) if size[0] > size[1] else (1, 0)
            if size[toward] > 0.07:  # the box of a curved part is thicker than the part
                depth = size[toward] * (0.3 + 0.5 * draw[4])
                sense = -1 if rod and upright and draw[5] < 0.8 else 1  # posts hollow backwards, and backs forwards
                slim = size - depth * np.eye(3)[toward]
                start = member.centre - sense * depth / 2 * axes[:, toward]
                member = replace(member, centre=start, size=slim, bow=(along, toward, sense * depth))
        members.append(member.mirrored(side))
    return members


def merged(centres: np.ndarray, spans: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A group for each part, such that touching parts in one outer plane are joined, as in a flat pack."""
    centres = centres - ((centres - spans / 2).min(0) + (centres + spans / 2).max(0)) / 2
    whole = 2 * (np.abs(centres) + spans / 2).max(0)
    flat = spans < 0.35 * whole
    zones = {
        "sides": np.sign(centres[:, 0]) * (flat[:, 0] & (np.abs(centres[:, 0]) > 0.28 * whole[0])),
        "back": 1.0 * (flat[:, 1] & (centres[:, 1] > 0.15 * whole[1])),
        "front": 1.0 * (flat[:, 1] & (centres[:, 1] < -0.25 * whole[1])),
        "deck": 1.0 * (spans[:, 2] < 0.16 * whole[2]),
        "upper": 1.0 * (centres[:, 2] > 0.12 * whole[2]),
    }
    touching = (np.abs(centres[:, None] - centres) < (spans[:, None] + spans) / 2 + 0.015 * whole.max()).all(2)
    zone = np.zeros(len(centres))
    for rank, name in enumerate(rng.permutation(list(zones))[: rng.integers(1, 4)], 1):
        zone = np.where(zone == 0, rank * zones[name], zone)
    return connected_components(touching & (zone[:, None] == zone) & (zone != 0), directed=False)[1]
