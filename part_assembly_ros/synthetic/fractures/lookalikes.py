"""What else matching meets: figures cut into open patches, and kits whose parts never broke from anything."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .breaking import Broken, scanned_pieces
from .cracks import DEPTH, MARGIN, NUDGE, PIECE, SLOPE, surface_points, uncracked
from .shapes import SHAPES, X, Y, Z, closed, random_axes


@dataclass(frozen=True, eq=False)
class Limb:
    """A tapered rod of elliptic section with rounded ends, from `root` along the first of its axes."""

    root: np.ndarray
    axes: np.ndarray  # as rows
    length: float
    radii: np.ndarray  # (2,) at the root
    taper: float

    def along(self, x: np.ndarray, y: np.ndarray, z: np.ndarray, axis: int = 0) -> np.ndarray:
        u, v, w = self.axes[axis].tolist()
        return x * u + y * v + (z * w - float(self.root @ self.axes[axis]))

    def distance(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Approximate, and exact in sign."""
        along, (wide, thin) = self.along(x, y, z), self.radii.tolist()
        within = along.clip(0, self.length)
        u, v, w = (along - within) / thin, self.along(x, y, z, 1) / wide, self.along(x, y, z, 2) / thin
        radius = np.sqrt(u * u + v * v + w * w) + 1e-6
        slope = np.sqrt(v * v / wide**2 + (u * u + w * w) / thin**2) / radius + 1e-6
        return (radius - 1 + self.taper * within / self.length) / slope


def limbs_of(rng: np.random.Generator) -> list[Limb]:
    """A trunk, then legs and fins in pairs that nearly mirror each other, as on most bodies."""
    trunk = Limb(np.array([-0.55, 0, 0]), np.eye(3), 1.1, rng.uniform(0.14, 0.3, 2), rng.uniform(0, 0.4))
    limbs = [trunk]
    for place in (-0.4, 0.35) if rng.random() < 0.8 else (0.0,):
        ahead = np.array([place * rng.uniform(0, 2), 1, rng.uniform(-0.5, 0.5)])
        axes = np.linalg.qr(np.c_[ahead, [1, 0, 0], [0, 0, 1]])[0].T
        axes[0] *= np.sign(axes[0] @ ahead)
        fin = rng.random() < 0.45
        radii = rng.uniform([0.15, 0.03], [0.36, 0.08]) if fin else rng.uniform(0.08, 0.17) * rng.uniform(0.75, 1.25, 2)
        length, taper = rng.uniform(0.55, 0.8), rng.uniform(0, 0.45)
        for side in 1, -1:
            root = np.array([place, 0, 0]) + rng.normal(0, 0.01, 3)
            limbs.append(Limb(root, axes * [1, side, 1], length, radii * rng.uniform(0.96, 1.04, 2), taper))
    return limbs


def cut_object(rng: np.random.Generator, points: int = 20_000, noise: float = 0.0, diagonal: float = 0.4) -> Broken:
    """A figure's skin, cut along ragged lines where the limbs leave the trunk, and across them."""
    limbs, fillet = limbs_of(rng), rng.uniform(0.01, 0.05)
    distances = np.array([limb.distance(X, Y, Z) for limb in limbs])
    least = distances.min(0)
    solid = uncracked(closed(least - fillet * np.log(np.exp((least - distances) / fillet).sum(0))), rng)
    rows, area = surface_points(solid._replace(texture=rng.uniform(0, 0.008)), points, rng)
    spacing = np.sqrt(area / points)
    waves = rng.normal(size=(3, 9)) / (spacing * np.repeat([rng.uniform(0.7, 1.5), 3, 10], 3))
    raggedness = (
        np.repeat(np.exp(rng.uniform(np.log(0.03), np.log([0.3, 0.3, 0.7]))), 3)[:, None]
        * rng.normal(size=(9, 3))
        * spacing
    )
    joints = [rng.uniform(0.55, 0.9) * limb.length if rng.random() < 0.75 else 9.0 for limb in limbs]
    handicaps = rng.uniform(-0.01, 0.06, len(limbs)) * (np.arange(len(limbs)) > 0)

    def owners(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        warped = (places + np.arcsin(np.sin(places @ waves)) @ raggedness).T
        near = np.array([limb.distance(*warped) for limb in limbs]) + handicaps[:, None]
        beyond = np.array([limb.along(*warped) - joint for limb, joint in zip(limbs, joints)])
        limb, ranked = near.argmin(0), np.sort(near, axis=0)
        past = beyond[limb, np.arange(len(limb))]
        return 2 * limb + (past > 0), np.minimum(ranked[1] - ranked[0], abs(past))

    rows[:, PIECE], rows[:, MARGIN] = owners(rows[:, :3])
    rows[:, DEPTH] = 0
    for axis, step in enumerate(NUDGE * np.eye(3)):
        piece, margin = owners(rows[:, :3] + step)
        rows[:, SLOPE + axis] = (np.where(piece == rows[:, PIECE], margin, -margin) - rows[:, MARGIN]) / NUDGE
    pieces = [rows[rows[:, PIECE] == piece] for piece in range(2 * len(limbs))]
    return scanned_pieces(pieces, spacing, noise, diagonal / np.linalg.norm(np.ptp(rows[:, :3], axis=0)), rng)


def kit(rng: np.random.Generator, points: int = 1000) -> list[np.ndarray]:
    """Boards, bars and rods, some alike, each with the same number of points whatever its size."""
    parts = []
    for _ in range(rng.integers(2, 6)):
        size = np.exp(rng.uniform(np.log([0.3, 0.03, 0.01]), np.log([1.0, 0.6, 0.08])))
        rounding, bow = rng.choice([0.0, 0.0, 0.5, 1.0]), rng.choice([0.0, 0.0, 0.4])
        for _ in range(rng.integers(1, 4)):
            cloud = rng.uniform(-0.5, 0.5, (points, 3))
            faces = rng.choice(3, points, p=(1 / size) / (1 / size).sum())
            cloud[np.arange(points), faces] = rng.choice([-0.5, 0.5], points)
            across = cloud[:, 1:]
            across *= (abs(across).max(1) / np.linalg.norm(across, axis=1))[:, None] ** rounding
            cloud *= size
            cloud[:, 2] += bow * cloud[:, 0] ** 2
            parts.append(cloud @ random_axes(rng))
    return parts


def bag(rng: np.random.Generator, noise: float = 0.0) -> list[np.ndarray]:
    """Several each of one or two made parts, many of which nest or mesh. `noise` is in spacings."""
    parts, kinds = [], rng.choice([1, 2], p=[0.6, 0.4])
    for _ in range(kinds):
        maker = (bracket, gear, SHAPES[str(rng.choice(list(SHAPES)))])[rng.choice(3, p=[0.65, 0.15, 0.2])]
        copies, points = int(rng.integers(3 - kinds, 7 - kinds)), int(np.exp(rng.uniform(np.log(700), np.log(5000))))
        rows, area = surface_points(uncracked(closed(maker(rng)), rng), copies * points, rng)
        spacing = np.sqrt(area / points)
        parts += [rng.normal(cloud / spacing, noise) @ random_axes(rng) for cloud in np.split(rows[:, :3], copies)]
    return parts


def bracket(rng: np.random.Generator) -> np.ndarray:
    """A strip that is bent one to three times, mostly at right angles, and perhaps drilled."""
    legs, wall, width = rng.choice([2, 2, 3, 4]), rng.uniform(0.04, 0.2), rng.uniform(0.2, 0.8)
    bends = rng.choice([-1, 1], legs) * (np.pi / 2 if rng.random() < 0.75 else rng.uniform(0.5, 1.8, legs))
    headings, lengths = np.exp(1j * np.cumsum(bends)), rng.uniform(0.4, 1, legs)
    corners = np.r_[0, np.cumsum(lengths * headings)]
    corners -= complex(corners.real.max() + corners.real.min(), corners.imag.max() + corners.imag.min()) / 2
    scale = (0.9 - 1.5 * wall) / np.abs([corners.real, corners.imag]).max()
    hole, solid = rng.choice([-1, rng.uniform(0.2, 0.5) * width]), np.inf
    for middle, heading, length in zip(scale * (corners[1:] + corners[:-1]) / 2, headings, scale * lengths):
        local = (X + 1j * Y - middle) / heading
        leg = np.maximum(np.maximum(abs(local.real) - length / 2, abs(local.imag)) - wall, abs(Z) - width)
        solid = np.minimum(solid, np.maximum(leg, min(hole, length / 3) - np.hypot(local.real, Z)))
    return np.asarray(solid)


def gear(rng: np.random.Generator) -> np.ndarray:
    radius, teeth = np.hypot(X, Y), rng.integers(5, 30)
    rim = 0.7 + min(0.2, 1.5 / teeth) * np.clip(1.6 * np.sin(teeth * np.arctan2(Y, X)), -1, 1)
    return np.maximum(np.maximum((radius - rim) / 2, rng.uniform(0, 0.4) - radius), abs(Z) - rng.uniform(0.08, 0.4))
