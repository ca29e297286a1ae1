"""Broken objects with known answers: solids and shells, rough and smooth breaks, chips, wear, noise and holes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from ...errors import InputError
from ...geometry.rigid import carrying, moved
from ...geometry.thinning import cell_means, spread_out
from .cracks import DEPTH, MARGIN, NORMAL, OCTAVES, OTHER, PIECE, SLOPE, surface_points, uncracked
from .shapes import AXIS, SHAPES, closed, random_axes

SKIN_DEPTH = 0.002  # deeper than this, a surface point lies on a crack
CRUMB = 40  # points; a piece with fewer is swept away
WEAR = ("bevel", "erosion", "loss", "rounding")
SAMPLINGS = ("random", "even", "cells", "uneven", "vertices")


@dataclass(frozen=True)
class Recipe:
    """What to break, and how to scan it. Wear, noise and distortion are in point spacings."""

    shape: str = "pot"  # one of SHAPES
    pieces: int = 8  # about: a cell may be empty
    points: int = 30_000  # in all
    diagonal: float = 0.4  # metres
    roughness: float = 0.28  # the slope of the cracks' facets
    fineness: float = 0.85  # each octave's slope against the next coarser one's; low gives smooth, wavy breaks
    inequality: float = 0.2  # 0 to 1: how much the pieces differ in size
    texture: float = 0.0  # the skin's own relief, as a share of the object's width
    chips: int = 0  # small pieces lost from the edges
    missing: int = 0  # whole pieces lost
    bevel: float = 0.0  # crumbled edges
    erosion: float = 0.0  # pitted faces
    loss: float = 0.0  # wide hollows between faces
    unscanned: float = 0.0  # the share of cracks of which the scanner saw only one face
    noise: float = 0.0
    distortion: float = 0.0  # a scanner's smooth error over a piece
    dropout: float = 0.0  # the share of points that the scanner loses
    sampling: str = "random"  # one of SAMPLINGS
    rounding: float = 0.0  # how far from a piece's edges it is worn round
    faceless: float = 0.0  # the share of cracks of which the scanner saw neither face


@dataclass(frozen=True, eq=False)
class Broken:
    """The pieces, largest first, in their assembled poses."""

    points: list[np.ndarray]  # each (N, 3), metres
    exact: list[np.ndarray]  # the same without noise
    normals: list[np.ndarray]  # unit, outward
    on_crack: list[np.ndarray]  # each (N,) bool
    to_edge: list[np.ndarray]  # from the skin near a break's edge, along the skin to that edge
    spacing: float  # metres


def broken_object(seed: int, shape: str = "pot", pieces: int = 8, **recipe: object) -> list[np.ndarray]:
    """Each piece's (N, 3) points in its assembled pose, in metres. The keywords are `Recipe`'s."""
    return break_object(Recipe(shape, pieces, **recipe), np.random.default_rng(seed)).points  # type: ignore[arg-type]


def break_object(recipe: Recipe, rng: np.random.Generator) -> Broken:
    if recipe.shape not in SHAPES or recipe.sampling not in SAMPLINGS:
        raise InputError(f"the shapes are {', '.join(SHAPES)} and the samplings {', '.join(SAMPLINGS)}; got {recipe}")
    solid = uncracked(closed(SHAPES[recipe.shape](rng)), rng)
    solid = solid._replace(
        seeds=cell_seeds(solid.distance, recipe, rng),
        amplitudes=recipe.roughness * OCTAVES * recipe.fineness ** np.arange(len(OCTAVES)),
        texture=2.0 * recipe.texture,
    )
    glance, area = surface_points(solid, 2000, rng)
    spacing = np.sqrt(area / recipe.points)
    solid = solid._replace(**{wear: getattr(recipe, wear) * spacing for wear in WEAR})
    rows = surface_points(solid, recipe.points * (1 if recipe.sampling == "random" else 3), rng)[0]
    edges = glance[glance[:, DEPTH] > SKIN_DEPTH]
    for centre in edges[np.argsort(edges[:, DEPTH])[: recipe.chips]]:
        chip(rows, centre, rng.uniform(2, 5) * spacing)
    draws = rng.random((recipe.pieces, recipe.pieces))
    unseen = (draws < draws.T) & (recipe.unscanned > draws.T**2)
    unseen |= np.maximum(draws, draws.T) ** 2 > 1 - recipe.faceless
    rows = rows[~unseen[rows[:, PIECE].astype(int), rows[:, OTHER].astype(int)] | (rows[:, DEPTH] < SKIN_DEPTH)]
    pieces = sorted((rows[rows[:, PIECE] == piece] for piece in range(recipe.pieces)), key=len, reverse=True)
    for _ in range(min(recipe.missing, len(pieces) - 2)):
        del pieces[rng.integers(1, len(pieces))]
    metres = recipe.diagonal / np.linalg.norm(np.ptp(glance[:, :3], axis=0))
    return scanned_pieces([sampled(rows, recipe, spacing, rng) for rows in pieces], spacing, recipe.noise, metres, rng)


def scanned_pieces(
    pieces: list[np.ndarray], spacing: float, noise: float, metres: float, rng: np.random.Generator
) -> Broken:
    """From each piece's rows, without crumbs and without the islands that a cell may have."""
    broken = Broken([], [], [], [], [], metres * spacing)
    for rows in sorted((mainland(rows, 3 * spacing) for rows in pieces if len(rows)), key=len, reverse=True):
        if len(rows) >= CRUMB:
            normals = rows[:, NORMAL:SLOPE] / (np.linalg.norm(rows[:, NORMAL:SLOPE], axis=1, keepdims=True) + 1e-12)
            slopes = rows[:, SLOPE:] - normals * (normals * rows[:, SLOPE:]).sum(1, keepdims=True) + 1e-6
            broken.exact.append(metres * rows[:, :3])
            broken.points.append(metres * rng.normal(rows[:, :3], noise * spacing))
            broken.normals.append(normals)
            broken.on_crack.append(rows[:, DEPTH] > SKIN_DEPTH)
            broken.to_edge.append(-metres * slopes * (rows[:, MARGIN] / (slopes**2).sum(1))[:, None])
    return broken


def mainland(rows: np.ndarray, gap: float) -> np.ndarray:
    pairs = cKDTree(rows[:, :3]).query_pairs(gap, output_type="ndarray")
    islands = connected_components(coo_matrix((np.ones(len(pairs)), pairs.T), (len(rows),) * 2), directed=False)[1]
    return rows[islands == np.bincount(islands).argmax()]


def cell_seeds(distance: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    """Seeds inside the solid: each the farthest of a few tries from the others, or for unequal pieces the first."""
    inside = AXIS[np.argwhere(distance < 0)].astype(float)
    seeds = inside[rng.integers(len(inside), size=1)]
    while len(seeds) < recipe.pieces:
        tries = inside[rng.integers(len(inside), size=8)]
        gaps = cKDTree(seeds).query(tries)[0]
        seeds = np.r_[seeds, tries[[gaps.argsort()[1] if rng.random() < recipe.inequality else gaps.argmax()]]]
    gaps = cKDTree(seeds).query(seeds, 2)[0][:, 1].clip(max=1)
    seeds += (
        rng.normal(size=seeds.shape) * rng.uniform(0.05, 0.35) * gaps[:, None]
    )  # off the wall, so that cracks run obliquely
    return np.c_[seeds, recipe.inequality * gaps**2 * rng.uniform(-0.8, 0.8, len(seeds))]


def chip(rows: np.ndarray, centre: np.ndarray, radius: float) -> None:
    """Dent the piece at `centre`: its points within the ball sink toward the surrounding material."""
    offsets = np.linalg.norm(rows[:, :3] - centre[:3], axis=1)
    own = rows[:, PIECE] == centre[PIECE]
    hit, around = own & (offsets < radius), own & (offsets < 2 * radius)
    if hit.any():
        inward = rows[around, :3].mean(0) - centre[:3]
        rows[hit, DEPTH] = radius
        rows[hit, :3] += np.outer(1 - (offsets[hit] / radius) ** 2, inward)


def sampled(rows: np.ndarray, recipe: Recipe, spacing: float, rng: np.random.Generator) -> np.ndarray:
    """One piece's rows as a scanner would give them."""
    if len(rows) < CRUMB:
        return rows[:0]
    if recipe.sampling == "even":
        rows = rows[spread_out(rows[:, :3], 0.68 * spacing)]
    elif recipe.sampling == "cells":
        rows = cell_means(rows, 1.05 * spacing)
    elif recipe.sampling == "uneven":
        density = 0.33 + 0.17 * np.sin(rows[:, :3] @ rng.normal(0, 4, 3)) + rng.uniform(-0.06, 0.06)
        rows = rows[rng.random(len(rows)) < density]
    elif recipe.sampling == "vertices":  # of a mesh: a row along every break's edge, and few on its face
        on_crack = rows[:, DEPTH] > SKIN_DEPTH
        edge = ~on_crack & (rows[:, MARGIN] < 0.3 * spacing)
        kinds = (edge, 0.5), (~on_crack & ~edge, rng.uniform(0.55, 0.8)), (on_crack, rng.uniform(0.7, 1.3))
        rows = np.vstack([rows[kind][spread_out(rows[kind, :3], gap * spacing)] for kind, gap in kinds])
    rows = rows[rng.random(len(rows)) >= recipe.dropout]
    waves = np.sin(rows[:, :3] @ rng.normal(0, 3, (3, 3)) + rng.uniform(0, 7, 3))
    rows[:, :3] += spacing * recipe.distortion * waves
    return rows


def tumbled(pieces: list[np.ndarray], rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """The pieces tumbled apart, and the (P, 4, 4) motions that took them there."""
    size = np.ptp(np.vstack(pieces), axis=0).max()
    motions = np.array([carrying(random_axes(rng), p.mean(0), rng.uniform(-3, 3, 3) * size) for p in pieces])
    return [moved(motion, piece) for motion, piece in zip(motions, pieces)], motions
