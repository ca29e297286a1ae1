"""The mating features of a kit's parts: pins, which are dowels, tenons, tongues and studs, and the holes that fit them.

Pins stand out of a part, and are found by themselves. A hole is too faint for that in all but the densest scans, so
each kind of pin is tried as a template. Both lie along an axis of the part's box, and are given in the box's frame.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter, label, maximum_filter, maximum_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation

from ...geometry.rigid import CUBE_ROTATIONS, motion_of
from ...geometry.surface import Surface

MOST_POINTS, SQUARING = 30_000, 2500  # of a part: that are searched, and that correct the axes of its box
FLATNESS = 0.001  # of a part's length: how far a face may be from its plane, for the error of the box's axes
FEWEST = 6  # points on a pin or in a hole
SLACK = 0.13  # of a pin's thickness: the band about its outline that holds a thread, and the play of its hole
SLENDEREST, STOUTEST = 5.0, 0.4  # a pin's length over its thickness
MOST_KINDS, MOST_LEVELS, MOST_HOLES = 6, 3, 40  # of pins in a kit; of faces to search from one side; in one face
# One frame for each side of a box, whose z-axis points into the box.
SIDES = CUBE_ROTATIONS[np.unique(CUBE_ROTATIONS[:, :, 2], axis=0, return_index=True)[1]]
QUARTER = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
REVERSED = np.diag([1.0, -1, -1])


@dataclass(frozen=True, eq=False)
class Section:
    """A kind of pin."""

    half: np.ndarray  # (2,) sides or radii, the longer first
    round: bool
    length: float
    roughness: float = 0.0  # the mean distance of its points from the outline: noise, and a thread

    def offsets(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far (N, 2) points lie outside the outline, and its (N, 2) normals there."""
        if self.round:
            radii = np.linalg.norm(points, axis=1)
            return radii - self.half[0], points / (radii[:, None] + 1e-12)
        outside = np.abs(points) - self.half
        return outside.max(1), np.sign(points) * (outside == outside.max(1, keepdims=True))

    @property
    def wall_area(self) -> float:
        return self.length * self.half.sum() * (np.pi if self.round else 4)

    @property
    def oblong(self) -> bool:
        return self.half[0] > (1 + 2 * SLACK) * self.half[1]

    def is_like(self, other: Section) -> bool:
        """A sparse scan cannot tell a round pin from a square one."""
        return bool((np.abs(self.half - other.half) < SLACK * self.half[1] + 0.02 * self.half).all())


@dataclass(frozen=True, eq=False)
class Feature:
    """The frames of a pin and of its hole coincide, but for a rotation that maps the section onto itself."""

    part: int
    frame: np.ndarray  # (4, 4) at the pin's shoulder or the hole's mouth; z is the direction of insertion
    section: Section
    is_pin: bool


@dataclass(frozen=True, eq=False)
class Scanned:
    """A part's points in its box's frame."""

    box_from_own: np.ndarray  # (3, 3) a slight rotation that lays the faces more exactly along the axes
    points: np.ndarray
    size: np.ndarray
    spacing: float
    tolerance: float  # how far a point may be from its face

    @classmethod
    def of(cls, part: Surface, noise: float) -> Scanned:
        points = part.box.local(part.sample(MOST_POINTS))
        spacing = part.spacing * (len(part) / len(points)) ** 0.5
        tolerance = max(3 * noise, FLATNESS * part.box.size[0])
        rotation = _squared(part.box.local(part.sample(SQUARING)), tolerance) if len(part) > SQUARING else np.eye(3)
        return cls(rotation, points @ rotation, part.box.size, spacing, tolerance)

    @cached_property
    def planes(self) -> list[np.ndarray]:
        """Along each axis, in ascending order, where a face lies across it."""
        return [_planes(column, self.tolerance) for column in self.points.T]

    def levels(self, side: np.ndarray) -> np.ndarray:
        """The planes across a side's z-axis, as depths along it."""
        axis = int(np.abs(side[:, 2]).argmax())
        return np.sort(side[axis, 2] * self.planes[axis])

    @cached_property
    def pins(self) -> list[tuple[np.ndarray, Section]]:
        return [pin for side in SIDES for pin in _pins(self, side)]

    @cached_property
    def core(self) -> np.ndarray:
        """(2, 3) the corners of the box without the pins."""
        corners = np.array([-self.size / 2, self.size / 2])
        for axis, planes in enumerate(self.planes):
            for plane in planes[np.abs(planes) > self.size[axis] / 2 - 3 * self.tolerance]:
                corners[int(plane > 0), axis] = plane
        for frame, _ in self.pins:
            axis = int(np.abs(frame[:3, 2]).argmax())
            corners[int(frame[axis, 2] > 0), axis] = frame[axis, 3]
        return corners

    @cached_property
    def inner(self) -> np.ndarray:
        """(N, 3): whether a point is off the core's two faces across each axis."""
        return np.abs(self.points[:, None] - self.core).min(1) > 1.3 * self.tolerance


def mating_features(parts: Sequence[Scanned]) -> list[Feature]:
    """The pins that fit some hole, and those holes. The features of one kind share one `section`."""
    kinds: list[list[Feature]] = []
    for pin in (Feature(index, *pin, True) for index, part in enumerate(parts) for pin in part.pins):
        if (kind := next((kind for kind in kinds if kind[0].section.is_like(pin.section)), None)) is None:
            kinds.append(kind := [])
        kind.append(pin)
    features = []
    for pins in sorted(kinds, key=len, reverse=True)[:MOST_KINDS]:
        half, roundness, lengths, roughness = zip(*(astuple(pin.section) for pin in pins))
        rough = float(np.median(roughness))  # a threaded hole reaches out beyond its pin's crests
        section = Section(np.median(half, 0) + rough, np.mean(roundness) >= 0.5, min(lengths), rough)
        sides = [*SIDES, *(SIDES @ QUARTER if section.oblong else [])]
        holes = [
            hole
            for (index, part), side in product(enumerate(parts), sides)
            for hole in _holes(index, part, side, section)
        ]
        if holes:
            features += [Feature(pin.part, pin.frame, section, True) for pin in pins] + holes
    return features


def _squared(points: np.ndarray, tolerance: float) -> np.ndarray:
    """The rotation that, applied on the right, brings the points closest to their planes across the axes."""
    rotation = np.eye(3)
    for reach in 3 * tolerance, tolerance:
        rotated, rows, gaps = points @ rotation, [np.eye(3) * reach], [np.zeros(3)]
        for axis, column in zip(np.eye(3), rotated.T):
            for near in (np.abs(column - level) < reach for level in _planes(column, reach)):
                offsets = rotated[near] - rotated[near].mean(0)
                rows.append(np.cross(offsets, axis))
                gaps.append(offsets @ axis)
        rotation = rotation @ Rotation.from_rotvec(np.linalg.lstsq(np.vstack(rows), np.hstack(gaps))[0]).as_matrix()
    return rotation


def _planes(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Where far more of the values lie together than beside them."""
    bins = ((values - values.min()) / tolerance).astype(int)
    counts = np.convolve(np.pad(np.bincount(bins), 8), [1, 1], "same")
    beside = np.max([np.roll(counts, 2 * sign) + np.roll(counts, 4 * sign) for sign in (-1, 1)], 0) / 2
    peaks = np.flatnonzero((counts > beside + 3.5 * np.sqrt(beside) + 3) & (counts == maximum_filter1d(counts, 5)))
    peaks = peaks[np.diff(peaks, prepend=-9) > 2] - 8
    return np.array([np.median(values[(bins == peak) | (bins == peak - 1)]) for peak in peaks])


def _pins(part: Scanned, side: np.ndarray) -> Iterator[tuple[np.ndarray, Section]]:
    """The prisms that stand on the outermost face of one side."""
    points, levels = part.points @ side, part.levels(side)
    tip = points[:, 2].min()
    levels = levels[(levels > tip + 4 * part.tolerance) & (levels < tip + 0.7 * np.ptp(points[:, 2]))]
    above = points[points[:, 2] < levels[0] - 1.6 * part.tolerance] if len(levels) else points
    if not FEWEST <= len(above) < 0.4 * len(points):
        return
    shoulder = points[np.abs(points[:, 2] - levels[0]) < part.tolerance, :2]
    cells = ((above[:, :2] - above[:, :2].min(0)) / (1.3 * part.spacing)).astype(int)
    taken = np.zeros(cells.max(0) + 1, bool)
    taken[*cells.T] = True
    clusters = label(maximum_filter(taken, 2), np.ones((3, 3)))[0][*cells.T]
    for cluster in np.flatnonzero(np.bincount(clusters) >= FEWEST):
        if prism := _prism(above[clusters == cluster], levels[0], part):
            centre, section, spin = prism
            offsets = section.offsets((shoulder - centre) @ spin[:2, :2])[0] - 2 * section.roughness
            if ((offsets > part.tolerance) & (offsets < part.tolerance + 2 * part.spacing)).any():
                yield motion_of(side @ spin @ REVERSED, side @ [*centre, levels[0]]), section


def _prism(points: np.ndarray, shoulder: float, part: Scanned) -> tuple[np.ndarray, Section, np.ndarray] | None:
    """The centre, the section and its rotation about z, if the (N, 3) points are those of a pin."""
    length = shoulder - points[:, 2].min()
    spin = QUARTER if np.ptp(points[:, 1]) > np.ptp(points[:, 0]) else np.eye(3)
    flat = points[:, :2] @ spin[:2, :2]
    wall = flat[points[:, 2] > points[:, 2].min() + 2.2 * part.tolerance]
    if len(wall) < FEWEST:
        return None
    middle, half = (flat.min(0) + flat.max(0)) / 2, np.maximum(np.ptp(flat, axis=0) / 2 - part.tolerance / 3, 1e-9)
    *doubled, rest = np.linalg.lstsq(np.c_[wall - middle, np.ones(len(wall))], ((wall - middle) ** 2).sum(1))[0]
    shift = np.divide(doubled, 2)
    circle = Section(np.full(2, np.sqrt(max(rest + shift @ shift, 0))), True, length)
    fits = [(middle, Section(half, False, length)), (middle + shift, circle)][: 1 + (circle.half[0] < 1.4 * half[0])]
    errors = [np.abs(section.offsets(wall - centre)[0]).mean() for centre, section in fits]
    centre, section = fits[np.argmin(errors)]
    slender = length / (2 * section.half[1])
    if min(errors) > SLACK * section.half[1] + part.tolerance / 3 or not STOUTEST < slender < SLENDEREST:
        return None
    return (
        (spin[:2, :2] @ centre, replace(section, roughness=min(errors)), spin)
        if section.half[1] > part.tolerance
        else None
    )


def _holes(index: int, part: Scanned, side: np.ndarray, section: Section) -> Iterator[Feature]:
    """Where the pin would enter from one side, touch walls all round, and meet nothing."""
    points, band = part.points @ side, 2 * section.roughness + SLACK / 2 * section.half[1] + part.tolerance / 2
    inner = part.inner[:, np.abs(side[:, 2]) < 0.5].all(1)
    fewest = max(FEWEST, 0.4 * section.wall_area / part.spacing**2)
    for level in part.levels(side)[:MOST_LEVELS]:
        depths = points[:, 2] - level
        swept = depths < 0.9 * section.length - part.tolerance
        walls = points[swept & inner & (depths > part.tolerance), :2]
        if len(walls) < 0.7 * fewest or level + section.length > points[:, 2].max() + part.tolerance:
            continue
        if (np.ptp(walls, axis=0) < 1.5 * section.half).any():
            continue
        found: list[np.ndarray] = []
        above = points[swept & (inner | (depths < part.tolerance))] - [0, 0, level]
        for centre in _voted(walls, section, max(band, section.half[1] / 3)):
            reach = section.half + band + 2.5 * part.spacing
            near = above[np.abs(above[:, 1] - centre[1]) < reach[1]]
            near = near[np.abs(near[:, 0] - centre[0]) < reach[0]]
            below = near[near[:, 2] > part.tolerance, :2]
            centre = _centred(below, centre, section, band)
            offsets, normals = section.offsets(near[:, :2] - centre)
            on_wall = (np.abs(offsets) < band) & (near[:, 2] > part.tolerance)
            sides = (normals[on_wall] @ [[0, 0, 1, -1], [1, -1, 0, 0]] > 0.7).sum(0)
            due = on_wall.sum() * section.half[[0, 0, 1, 1]] / (2 * section.half.sum())
            enclosed = (
                on_wall.sum() >= 0.7 * fewest
                and (sides >= 0.5 * due - 1.5).all()
                and sides[due > 0.15 * due.sum()].all()
            )
            mouth = ((np.abs(near[:, 2]) <= part.tolerance) & (offsets > 0)).sum() >= 3
            free = (offsets < -band).sum() <= 0.03 * on_wall.sum()
            if enclosed and mouth and free and all((np.abs(centre - other) > section.half).any() for other in found):
                found.append(centre)
                yield Feature(index, motion_of(side, side @ [*centre, level]), section, False)


def _voted(walls: np.ndarray, section: Section, cell: float) -> np.ndarray:
    """A Hough transform: (K, 2) centres about which the outline meets the (N, 2) points, the best first."""
    low = walls.min(0) - cell
    taken = np.zeros(((walls.max(0) + cell - low) / cell).astype(int) + 2, np.float32)
    taken[*((walls - low) / cell).astype(int).T] = 1
    taken, steps, votes = maximum_filter(taken, 2), np.round(section.half / cell).astype(int), []
    for axis in 0, 1:
        lines = uniform_filter1d(taken, 2 * steps[axis] + 1, axis, mode="constant") * (2 * steps[axis] + 1)
        votes.append([np.roll(lines, sign * steps[1 - axis], 1 - axis) for sign in (-1, 1)])
    sides, ends = np.min(votes, 1)
    # A plane runs on past the ends, and the walls of a hole do not.
    beyond = uniform_filter1d(taken, 4 * steps[0] + 1, 0, mode="constant") * (4 * steps[0] + 1)
    beyond = sum(np.roll(beyond, sign * steps[1], 1) for sign in (-1, 1)) - np.sum(votes[0], 0)
    scores = (
        (sides + ends + 0.1 * np.sum(votes, (0, 1)) - 0.1 * beyond) * (sides > 0.5) * (section.oblong or ends > 0.5)
    )
    scores = gaussian_filter(scores, 0.7)
    peaks = np.argwhere((scores > 0.3 * max(scores.max(), 1)) & (scores == maximum_filter(scores, steps // 2 + 2)))
    return low + cell * peaks[np.argsort(-scores[*peaks.T])[:MOST_HOLES]]


def _centred(points: np.ndarray, centre: np.ndarray, section: Section, band: float) -> np.ndarray:
    """Gauss-Newton steps that lay the outline on the (N, 2) points near it."""
    for scale in section.half[1] / 2 + band, section.half[1] / 4 + band, band, band:
        offsets, normals = section.offsets(points - centre)
        weighted = normals.T * np.exp(-((offsets / scale) ** 2).clip(max=30))
        centre = centre + np.linalg.solve(weighted @ normals + 0.02 * np.eye(2), weighted @ offsets)
    return centre
