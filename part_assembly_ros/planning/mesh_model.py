"""Contact and collision of the CAD's own meshes. Each pair may overlap as far as it does in the drawing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ..geometry.box import smallest_box
from ..geometry.contact import Body
from ..geometry.mesh_solid import INSET, MeshSolid
from ..geometry.rigid import inverse, moved
from ..geometry.screw import Screw
from ..geometry.surface import Surface
from .collision import Attempt, Contact, Outline
from .connection import DESIGNED_GAP, connected
from .directions import FINE, drawn_axes, drawn_directions, least_resisted
from .threads import threads_between
from .tolerances import Tolerances

BATCHES = (slice(0, 400), slice(400, None))  # of probes: most moves that collide do so with the first few
CONTACT_SAMPLES = 1000  # on each side
GAP_PROBES = 2500
OPPOSED = -0.7  # the cosine between the normals of two faces that face each other
UNEVEN, SHALLOW = (
    1.3,
    0.004,
)  # on a path, a surface may sink so many times its drawn depth, or this share of the diagonal
NARROW_TRIES = 20
COARSE_LEEWAY = (
    0.0009  # of the diagonal: large products are faceted and drawn more coarsely, so this is the last resort
)


class MeshModel:
    """A CollisionModel of solids that are at their targets."""

    exact, fractured = True, False

    def __init__(self, solids: Sequence[MeshSolid], clearance: float = 0.0, approach: float = 0.0) -> None:
        self.solids, self.outlines = solids, [outline_of(solid) for solid in solids]
        points = np.vstack([np.vstack([outline.points[:300], outline.hull]) for outline in self.outlines])
        self.limits = limits = Tolerances.of_drawing(points, clearance, approach)
        most = max(limits.slack, COARSE_LEEWAY * limits.diagonal)
        self.attempts: tuple[Attempt, ...] = (
            Attempt(limits.slack, right_out=True),
            Attempt(most, right_out=True),
            Attempt(most, through_overlap=True),
            Attempt(most + INSET, narrow=True),
        )
        self.overlaps = np.zeros((len(solids), len(solids)))
        self.depths = np.zeros(self.overlaps.shape)  # of the row's surface in the column's part
        self.gaps = np.full(self.overlaps.shape, np.inf)  # as far as they were needed to connect the parts
        self.touching = self._touching()
        self.contacts: dict[tuple[int, int], Contact] = {}
        self.known_threads: dict[tuple[int, int], list[Screw]] = {}
        self.known_axes: dict[tuple[int, tuple[int, ...]], np.ndarray] = {}
        self.bodies: dict[int, Body] = {}

    def body(self, part: int) -> Body:
        if part not in self.bodies:
            self.bodies[part] = Body.of(Surface(self.solids[part].samples, self.solids[part].normals), 0.0)
        return self.bodies[part]

    def contact(self, part: int, other: int) -> Contact:
        if (part, other) not in self.contacts:
            a, b, reach = self.solids[part], self.solids[other], self.limits.touch
            sunk = self.overlaps[part, other]
            contact = Contact.of([facing(a, b, reach, sunk), facing(b, a, reach, sunk).reversed()])
            self.contacts[part, other], self.contacts[other, part] = contact, contact.reversed()
        return self.contacts[part, other]

    def threads(self, part: int, other: int) -> list[Screw]:
        if (pair := (min(part, other), max(part, other))) not in self.known_threads:
            self.known_threads[pair] = threads_between(self.solids[pair[0]], self.solids[pair[1]], self.contact(*pair))
        return self.known_threads[pair]

    def collides(self, part: int, other: int, start: np.ndarray, move: Screw, leeway: float, quick: bool) -> bool:
        a, b, allowed = self.solids[part], self.solids[other], np.full(2, self.overlaps[part, other])
        if not move.angle and leeway < self.attempts[-1].leeway:
            # Where a corner is drawn deep in a leg, the leg's end is not to be dragged through that corner as deeply.
            own = self.depths[[part, other], [other, part]]
            allowed = np.minimum(allowed, np.maximum(UNEVEN * own, SHALLOW * self.limits.diagonal))
        there, here = allowed + leeway - 2 * INSET
        back = move.scaled(-1).moved(inverse(start))  # how the other moves, as the part sees it
        return any(
            b.is_penetrated(moved(start, a.probes[batch]), move, there)
            or a.is_penetrated(moved(inverse(start), b.probes[batch]), back, here)
            for batch in BATCHES[: 1 if quick else None]
        )

    def likely_directions(self, part: int, neighbours: tuple[int, ...], up: np.ndarray, attempt: Attempt) -> np.ndarray:
        contact = Contact.of([self.contact(part, other) for other in neighbours])
        firm = contact.normals[contact.gaps > -self.limits.slack] if attempt.through_overlap else contact.normals
        return drawn_directions(self.axes(part, neighbours, contact.normals), firm[:: 1 + len(firm) // 1000], up)

    def narrow_directions(self, part: int, others: list[int], up: np.ndarray, rise: float) -> Iterator[np.ndarray]:
        """First every axis, even those that the contacts seem to stop: an open mesh shows faces that are not there."""
        neighbours = tuple(sorted(other for other in others if self.touching[part, other]))
        normals = Contact.of([self.contact(part, other) for other in neighbours]).normals
        directions = np.vstack([self.axes(part, neighbours, normals), FINE[least_resisted(normals, NARROW_TRIES)]])
        return iter(directions[directions @ up >= rise])

    def axes(self, part: int, neighbours: tuple[int, ...], normals: np.ndarray) -> np.ndarray:
        if (part, neighbours) not in self.known_axes:
            axes = np.vstack([self.outlines[i].axes for i in (part, *neighbours[:2])])
            self.known_axes[part, neighbours] = drawn_axes(normals, axes)
        return self.known_axes[part, neighbours]

    def centred(
        self, part: int, neighbours: tuple[int, ...], direction: np.ndarray, up: np.ndarray, rise: float
    ) -> tuple[np.ndarray, float]:
        """A drawing has no unseen hooks."""
        return direction, 0.0

    def _touching(self) -> np.ndarray:
        """The pairs in contact, and as few of the nearest others as it takes to connect the parts."""
        low, high = np.array([solid.low for solid in self.solids]), np.array([solid.high for solid in self.solids])
        bounds, touch = (low[:, None] - high).max(2), self.limits.touch
        bounds, group = np.maximum(bounds, bounds.T), np.arange(len(low))
        for reach in touch, touch + DESIGNED_GAP * self.limits.diagonal:
            for i, j in np.argwhere(np.triu((bounds < reach) & (group[:, None] != group), 1)):
                self.depths[i, j], self.depths[j, i], gap = separation(self.solids[i], self.solids[j], reach)
                self.overlaps[i, j] = self.overlaps[j, i] = max(self.depths[i, j], self.depths[j, i])
                self.gaps[i, j] = self.gaps[j, i] = gap
            touching, group = connected(self.gaps, touch, reach)
        return touching


def outline_of(solid: MeshSolid) -> Outline:
    corners = solid.vertices[np.unique(solid.faces)]
    with suppress(QhullError):  # a flat sheet
        corners = corners[ConvexHull(corners - solid.origin).vertices]
    return Outline(solid.samples, corners, smallest_box(corners).axes.T, solid.area)


def separation(a: MeshSolid, b: MeshSolid, reach: float) -> tuple[float, float, float]:
    """How deep each lies in the other, and the gap between them; that is infinite where it is plainly over `reach`."""
    there, here = float(b.depths(a.probes).max()), float(a.depths(b.probes).max())
    if there or here:
        return there, here, 0.0
    gaps = (two.distances(one.probes[two.near(one.probes, reach)][:GAP_PROBES]) for one, two in ((a, b), (b, a)))
    return 0.0, 0.0, float(min(found.min(initial=np.inf) for found in gaps))


def facing(a: MeshSolid, b: MeshSolid, reach: float, overlap: float) -> Contact:
    """The samples of `a` that look at a face of `b` within `reach`, or lie inside it."""
    near = b.near(a.samples, reach)
    points, normals = a.samples[near], a.normals[near]
    lengths, cosines = b.cast(points - INSET * normals, normals)
    depths = b.depths(points - INSET * normals) if overlap else np.zeros(len(points))
    found = Contact(points, -normals, np.where(depths > 0, -depths, lengths - INSET))
    return found[(depths > 0) | ((lengths < reach) & (cosines < OPPOSED))][:CONTACT_SAMPLES]
