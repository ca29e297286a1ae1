"""A parallel gripper as three boxes, and the antipodal grasps of one part by itself.

The gripper's frame is a Franka hand's: the origin is between the pads, z leads away from the hand, and y closes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..geometry.box_sweep import touching
from ..geometry.contact import Body
from ..geometry.rigid import motion_of
from ..settings import Settings
from .directions import unit

SEEDS, OPPOSITES = 160, 2000  # points at which one finger is tried, and among which the other's is looked for
APPROACHES = 8  # round the closing axis
FRICTION = np.cos(np.arctan(0.4))  # between the two normals, for a coefficient that rubber pads have on most things
GAP, LEAST_GAP = 0.004, 0.002  # metres between an open finger and the part
IN_LINE = 0.002  # metres by which the two contacts may be out of line, or the point spacing if that is more
STATIONS, LEANS = 9, np.radians([0, -30, 30, -45, 45, -60, 60])  # of level grasps: along a part, and from the vertical
SLIDES = np.array([0, -0.6, 0.6])  # of half the pad, by which a level grasp is beside its contacts
SHALLOW = 0.12  # of the pad: how far from the fingertip a low part is held


@dataclass(frozen=True)
class Gripper:
    """Metres. Each size is along z, x and y."""

    opening: float
    finger_size: tuple[float, ...]
    hand_size: tuple[float, ...]

    @classmethod
    def of(cls, settings: Settings) -> Gripper:
        return cls(settings.gripper_opening, settings.finger_size, settings.hand_size)

    @property
    def halves(self) -> np.ndarray:
        """(3, 3) of the hand and the two fingers."""
        return np.array([self.hand_size, self.finger_size, self.finger_size])[:, [1, 2, 0]] / 2

    @property
    def tip(self) -> float:
        """Along z. The pads are square, and at the fingers' ends."""
        return min(self.finger_size[:2]) / 2

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(np.abs(self.centres(np.array([self.opening]))) + self.halves, axis=-1).max())

    def centres(self, openings: np.ndarray) -> np.ndarray:
        """(G, 3, 3) of the hand and the two fingers."""
        length, _, thickness = self.finger_size
        centres = np.zeros((len(openings), 3, 3))
        centres[:, :, 1] = np.outer(openings + thickness, [0, -0.5, 0.5])
        centres[:, :, 2] = self.tip - np.array([length + self.hand_size[0] / 2, length / 2, length / 2])
        return centres


class Candidates:
    """Grasps in the frame of a body's box. Whether the gripper is clear of the body is found out on demand, once."""

    def __init__(
        self, body: Body, gripper: Gripper, poses: np.ndarray, widths: np.ndarray, shallow: np.ndarray
    ) -> None:
        """`widths` are the part's between the pads, and `shallow` is 0 for a contact mid-pad and 1 at its edge."""
        self.body, self.gripper, self.halves = Body(body.solid, np.eye(4)), gripper, gripper.halves
        self.poses, self.widths, self.shallow = poses, widths, shallow
        self.openings = np.minimum(widths + 2 * GAP, gripper.opening)
        self.centres = gripper.centres(self.openings)
        levers = np.linalg.norm(poses[:, :3, 3] - body.solid.points.mean(0), axis=1) / np.linalg.norm(body.solid.half)
        self.weakness = levers + 0.5 * shallow**2  # a grasp is firm near the centre of mass, and with the whole pad
        self.tested, self.fits = np.zeros((2, len(self.poses)), bool)

    @classmethod
    def of(cls, body: Body, gripper: Gripper) -> Candidates:
        """Those that close on opposite faces, however the part lies."""
        middles, closing, widths = antipodal_pairs(body, gripper.opening - 2 * LEAST_GAP)
        ahead = unit(np.cross(closing, np.eye(3)[np.abs(closing).argmin(1)]))
        angles = (2 * np.pi * np.arange(APPROACHES) / APPROACHES)[:, None, None]
        z = np.cos(angles) * ahead + np.sin(angles) * np.cross(closing, ahead)
        rotations = np.stack([np.cross(closing, z), np.broadcast_to(closing, z.shape), z], -1)
        backs = np.array([0, 1 - 2 * SHALLOW])[:, None, None, None] * gripper.tip
        poses = motion_of(rotations, middles - backs * z).reshape(-1, 4, 4)
        return cls(
            body, gripper, poses, np.tile(widths, 2 * APPROACHES), np.repeat([0, 1 - 2 * SHALLOW], len(poses) // 2)
        )

    def with_level_ones(self, up: np.ndarray, floor: float) -> Candidates:
        """For a low part: also those that close level with the table, with the fingertips down at `floor` along `up`.

        Leaning, they hold the part with a corner of each pad. So a pin that lies can be stood up in one move.
        """
        gripper, poses, widths, shallow = self.gripper, [self.poses], [self.widths], [self.shallow]
        half = np.array([gripper.finger_size[1] / 2, gripper.tip])
        leans, slides = (grid.ravel() for grid in np.meshgrid(LEANS, SLIDES * gripper.tip))
        for middle, closing, width in level_pairs(self.body, up, 2 * half[0], gripper.opening - 2 * LEAST_GAP):
            along = np.cross(closing, up)
            z = np.outer(np.sin(leans), along) - np.outer(np.cos(leans), up)
            pad = np.stack([np.cross(closing, z), z], 1)
            offsets = np.outer((floor - middle @ up + np.abs(pad @ up) @ half).clip(min=0), up) + np.outer(
                slides, along
            )
            off_middle = (np.abs(np.einsum("nik,nk->ni", pad, offsets)) / half).max(1)
            shallow.append(off_middle[on_pad := off_middle < 1 - SHALLOW])
            rotations = np.stack([pad[:, 0], np.broadcast_to(closing, z.shape), z], -1)
            poses.append(motion_of(rotations, middle + offsets)[on_pad])
            widths.append(np.full(on_pad.sum(), width))
        more = Candidates(self.body, gripper, *map(np.concatenate, (poses, widths, shallow)))
        more.tested[: len(self.poses)], more.fits[: len(self.poses)] = self.tested, self.fits
        return more

    def fitting(self, rows: np.ndarray) -> np.ndarray:
        new = rows[~self.tested[rows]]
        self.tested[new] = True
        self.fits[new] = ~touching(self.body, np.eye(4)[None], self.poses[new], self.centres[new], self.halves)
        return rows[self.fits[rows]]


def antipodal_pairs(body: Body, widest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The middle, direction and width of each. From each seed there are two: across one wall, and across them all."""
    solid = body.solid
    rows = np.random.default_rng(0).permutation(len(solid.points))[:OPPOSITES]
    points, normals = solid.points[rows].astype("f4"), solid.facing[rows, 3].astype("f4")
    if solid.block:  # its faces are known better than a few neighbours can tell
        axes = (solid.half - np.abs(points)).argmin(1)
        normals = (np.eye(3)[axes] * np.sign(points)).astype("f4")
    seeds, outwards = points[:SEEDS], normals[:SEEDS]
    one, two = np.nonzero(outwards @ normals.T < -FRICTION)
    offsets = seeds[one] - points[two]
    depths = np.einsum("nk,nk->n", offsets, outwards[one])
    in_line = max(IN_LINE, solid.spacing * np.sqrt(len(solid.points) / len(rows)))
    kept = (np.einsum("nk,nk->n", offsets, offsets) - depths**2 < in_line**2) & (depths > 0) & (depths < widest)
    nearest, farthest = np.full(len(seeds), np.inf), np.zeros(len(seeds))
    np.minimum.at(nearest, one[kept], depths[kept])
    np.maximum.at(farthest, one[kept], depths[kept])
    across, walls = np.flatnonzero(farthest), np.flatnonzero(nearest < farthest - 2 * GAP)
    rows, widths = np.r_[across, walls], np.r_[farthest[across], nearest[walls]]
    closing = unit(outwards[rows].astype(float))
    return seeds[rows] - closing * widths[:, None] / 2, closing, widths


def level_pairs(
    body: Body, up: np.ndarray, pad: float, widest: float
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """The middle, direction and width where two upright pads meet the part from opposite sides, on faces or edges."""
    points, axes = body.solid.points, np.eye(3)[np.abs(up) < np.sqrt(0.5)]
    for closing in unit(np.cross(axes, up)):
        along, across = points @ np.cross(closing, up), points @ closing
        for station in np.linspace(along.min(), along.max(), STATIONS + 2)[1:-1]:
            between = np.flatnonzero(np.abs(along - station) < pad / 4)
            if not len(between) or not 0 < (width := np.ptp(across[between])) < widest:
                continue
            ends = across[between].min(), across[between].max()
            one, two = (points[between[np.abs(across[between] - end) < IN_LINE / 4]].mean(0) for end in ends)
            if unit(two - one) @ closing > FRICTION:
                yield (one + two) / 2, closing, float(width)
