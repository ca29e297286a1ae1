"""Cut a whole shape into the slabs and rods that its geometry suggests, with no labels to go by.

The cloud is covered with small Gaussians. Two pieces of one straight slab or rod merge at no loss of likelihood,
so merging the cheapest pair again and again leaves pieces that are much like parts. Lengths are in RMS radii.
"""

from __future__ import annotations

import numpy as np

from ..geometry.box import UNIT_CORNERS
from ..geometry.rigid import nearest_rotation
from .furniture.members import MIRROR
from .furniture.variation import Boxes

SEEDS = 26
BLURS = 0.045, 0.12  # a finer blur keeps thin members apart, a coarser one keeps the faces of a thick one together
PRICES = 0.008, 0.05  # the loss of log likelihood per point at which merging stops
FUSING = 0.0, 0.45  # the empty volume that two boxes may enclose by becoming one, relative to their own
PADDING = 0.06
FEWEST_POINTS = 8
TRIM = 0.015  # of a piece's points at each end, which may belong to its neighbour
ON_PLANE = 0.05  # a piece that comes this near to the mirror plane goes on beyond it


def cut(cloud: np.ndarray, symmetric: bool, rng: np.random.Generator) -> Boxes:
    """One of the many ways to cut the shape. A shape that is `symmetric` in x is cut alike on both sides."""
    points = np.where(cloud[:, :1] < 0, cloud * MIRROR, cloud) if symmetric else cloud
    blur, price = (np.exp(rng.uniform(*np.log(limits))) for limits in (BLURS, PRICES))
    terms = np.column_stack([(points[:, :, None] * points[:, None]).reshape(-1, 9), points, np.ones(len(points))])
    seeds, nearest = [points[rng.integers(len(points))]], np.full(len(points), np.inf)
    while len(seeds) < SEEDS:
        nearest = np.minimum(nearest, ((points - seeds[-1]) ** 2).sum(1))
        seeds.append(points[nearest.argmax()])
    piece = ((points[:, None] - np.array(seeds)) ** 2).sum(2).argmin(1)
    for step in 0.25, 1.0:
        piece = _reassigned(terms, piece, blur, 6)
        piece = _merged(terms, piece, blur, step * price * len(points))
    piece = _reassigned(terms, piece, blur / 2, 3)
    boxes = []
    for members in (points[piece == index] for index in np.unique(piece)):
        if len(members) < FEWEST_POINTS:
            continue
        if symmetric and np.quantile(members[:, 0], 0.03) < ON_PLANE and not _leans_out(members):
            boxes.append(_box(np.vstack([members, members * MIRROR])))
        else:
            centre, axes, size = _box(members)
            boxes += [(centre, axes, size), (centre * MIRROR, axes * np.outer(MIRROR, MIRROR), size)][: 1 + symmetric]
    centres, axes, sizes = map(np.array, zip(*boxes))
    centres, axes, sizes = _fused(centres, axes, sizes, symmetric, rng)
    scale = 2 / np.linalg.norm(np.ptp(cloud, axis=0))
    return Boxes(scale * centres, axes, scale * sizes)


def _gaussians(sums: np.ndarray, blur: float) -> tuple[np.ndarray, np.ndarray]:
    means = sums[..., 9:12] / sums[..., 12:]
    second = (sums[..., :9] / sums[..., 12:]).reshape(*means.shape, 3)
    return means, second - means[..., None] * means[..., None, :] + blur**2 * np.eye(3)


def _reassigned(terms: np.ndarray, piece: np.ndarray, blur: float, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        sums = (np.unique(piece)[:, None] == piece) @ terms
        means, covariances = _gaussians(sums, blur)
        precisions = np.linalg.inv(covariances)
        pulls = (precisions @ means[..., None])[..., 0]
        constants = 2 * np.log(sums[:, 12]) - np.log(np.linalg.det(covariances)) - (pulls * means).sum(1)
        piece = (terms @ np.column_stack([-precisions.reshape(-1, 9), 2 * pulls, constants]).T).argmax(1)
    return np.unique(piece, return_inverse=True)[1]


def _merged(terms: np.ndarray, piece: np.ndarray, blur: float, price: float) -> np.ndarray:
    def cost(sums: np.ndarray) -> np.ndarray:
        return sums[..., 12] * (np.log(np.linalg.det(_gaussians(sums, blur)[1])) / 2 - np.log(sums[..., 12]))

    sums = (np.unique(piece)[:, None] == piece) @ terms
    while len(sums) > 2:
        own = cost(sums)
        losses = cost(sums[:, None] + sums) - own[:, None] - own + np.diag(np.full(len(sums), np.inf))
        # Small pieces cost little whatever they join, so their loss is reckoned as if they were larger.
        losses /= np.minimum(np.minimum(sums[:, None, 12], sums[:, 12]) / (0.08 * len(terms)), 1) ** 0.7
        kept, gone = sorted(np.unravel_index(losses.argmin(), losses.shape))
        if losses[kept, gone] > price:
            break
        sums[kept] += sums[gone]
        sums, piece = np.delete(sums, gone, 0), np.where(piece == gone, kept, piece - (piece > gone))
    return piece


def _fused(
    centres: np.ndarray, axes: np.ndarray, sizes: np.ndarray, symmetric: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Let a box swallow another if it then holds little more than the two did. The more there are, the more may go."""
    slack = rng.uniform(*FUSING)
    while len(sizes) > 2:
        corners = centres[:, None] + (UNIT_CORNERS * sizes[:, None]) @ axes.swapaxes(1, 2)
        local = np.einsum("jck,ikl->ijcl", corners, axes)
        own = local[np.arange(len(sizes)), np.arange(len(sizes))][:, None]
        low, high = np.minimum(local.min(2), own.min(2)), np.maximum(local.max(2), own.max(2))
        volumes = (sizes + PADDING).prod(1)
        smaller = np.minimum(volumes[:, None], volumes)
        waste = ((high - low + PADDING).prod(2) - volumes[:, None] - volumes) / np.sqrt(
            smaller * (volumes[:, None] + volumes)
        )
        np.fill_diagonal(waste, np.inf)
        kept, gone = np.unravel_index(waste.argmin(), waste.shape)
        if waste[kept, gone] > slack + 0.06 * max(len(sizes) - 10, 0):
            break
        images = (
            np.linalg.norm(centres[:, None] * MIRROR - centres, axis=2).argmin(1)
            if symmetric
            else np.arange(len(sizes))
        )
        if symmetric and images[kept] == kept and images[gone] != gone:  # a box on the plane swallows both of a pair
            low[kept, gone] = np.minimum(low[kept, gone], low[kept, images[gone]])
            high[kept, gone] = np.maximum(high[kept, gone], high[kept, images[gone]])
        centres[kept], sizes[kept] = axes[kept] @ (low + high)[kept, gone] / 2, (high - low)[kept, gone]
        lost = {gone, images[gone]} - {kept}
        if images[kept] != kept and images[gone] == gone:
            lost.add(images[kept])
            centres[kept, 0], sizes[kept, 0] = 0, sizes[kept, 0] + 2 * abs(centres[kept, 0])
        elif images[kept] not in (kept, gone):
            centres[images[kept]], sizes[images[kept]] = centres[kept] * MIRROR, sizes[kept]
        centres, axes, sizes = (np.delete(values, list(lost), 0) for values in (centres, axes, sizes))
    return centres, axes, sizes


def _leans_out(points: np.ndarray) -> bool:
    """Whether a piece runs aslant from the mirror plane, as one foot of a star does."""
    variances, axes = np.linalg.eigh(np.cov(points.T))
    return bool(variances[2] > 6 * variances[1] and 0.25 < abs(axes[0, 2]) < 0.95)


def _box(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tightest of a few boxes: upright, or tilted just enough to follow one principal axis, or all three."""
    principal = np.linalg.eigh(np.cov(points.T))[1]
    options = [np.eye(3)]
    for axis in principal[:, 0], principal[:, 2]:
        nearest, tilted = np.abs(axis).argmax(), np.eye(3)
        tilted[:, nearest] = 1e3 * axis * np.sign(axis[nearest])
        options.append(nearest_rotation(tilted))
    frames = np.array([*options, principal * np.linalg.det(principal)])
    low, high = np.quantile(points @ frames, [TRIM, 1 - TRIM], axis=1)
    best = ((high - low + 0.03).prod(1) * [1, 1.1, 1.1, 1.25]).argmin()
    return frames[best] @ (low + high)[best] / 2, frames[best], (high - low)[best] * (1 + TRIM) + 0.008
