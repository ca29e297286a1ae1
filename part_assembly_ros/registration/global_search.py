"""Where on a larger surface a part may lie, with no first guess.

A few of the part's points are laid on points all over the target, with their local axes together, and spun about
that axis. A look-up table of distances dismisses most such poses at their second or third point.
"""

from __future__ import annotations

import numpy as np

from ..geometry.jit import kernel
from ..geometry.neighbours import nearest
from ..geometry.rigid import FLIPS, inverse, motion_of, move_xyz, moved, yaw
from ..geometry.surface import Surface
from ..geometry.thinning import spread_out
from ..geometry.workers import in_parallel
from .correspondences import GridTarget, look_up
from .icp import DAMPING, register

CELL = 1 / 140  # of the target's diagonal
LEAST_CELL = 0.5  # spacings: with smaller cells, the band would have holes between the points
BAND = 4  # cells: the table's reach, which is how far off a start may be
ANCHORS = 800  # on the target, at most
KEYPOINTS = 6  # on the part; one that is hidden or at a joint in the target finds nothing
PATCH = 20  # points that give a local axis
SPINS = 36  # half a step off, the end of a part as long as the target is still within the band
PROBES = 24  # points that score a start
FIRST_MISSES, MISSES_A_PROBE = 1.1, 0.35  # how many of them may be off the surface, as they are counted
STARTS = 120  # that are refined
REFINING_POINTS = 80
REFINING_SCALES = 1.5 * np.array([3, 3, 2, 2, 1.5, 1.5, 1, 1])  # cells
ROD = 0.3  # a patch whose second variance is below this share of its first has a direction, and no normal
TAKEN_COST = 0.5  # of a miss: for lying on what another part already explains
MISS = 3.0  # cells from the surface, at which a refined point costs in full
THINNING = 0.7  # the least distance between randomly thinned points, over their spacing


class Field:
    """The nearest point of a surface, tabulated."""

    def __init__(self, surface: Surface, cell: float = CELL) -> None:
        self.surface = surface
        box = surface.box
        self.cell = max(cell * float(np.linalg.norm(box.size)), LEAST_CELL * surface.spacing)
        shape = (box.size / self.cell).astype(int) + 2 * BAND + 5
        self.grid_from_surface = motion_of(None, shape * self.cell / 2) @ inverse(box.pose)
        self.points = moved(self.grid_from_surface, surface.points) / self.cell
        self.normals = surface.normals @ box.axes
        self.rows, self.costs = _tabulate(self.points, *shape)

    def poses(self, part: Surface, taken: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Motions from the part to the surface, best first, and their costs from 0 to 1.

        The part's points are in random order. `taken` marks the surface's points that other parts explain.
        """
        free = Surface(self.points[~taken])
        if len(free) < PATCH:
            return np.empty((0, 4, 4)), np.empty(0)
        centre = part.points.mean(0)
        points = (part.points - centre) / self.cell
        stride = max(1.0, np.sqrt(len(free) / ANCHORS)) * self.surface.spacing / self.cell
        anchors = np.flatnonzero(spread_out(free.points, THINNING * stride))
        anchor_frames, anchor_is_rod = local_frames(free, anchors)
        # Thinned to the target's density, so that a patch covers the same area on both.
        thinned = Surface(points[: max(PATCH, round(len(points) * (part.spacing / self.surface.spacing) ** 2))])
        keypoint_frames, keypoint_is_rod = local_frames(thinned, _keypoints(thinned.points, rng))
        probes = points[_far_apart(points[: 10 * PROBES], PROBES)]
        spins = motion_of((FLIPS[:2, None] @ yaw(np.arange(SPINS) * 2 * np.pi / SPINS)).reshape(-1, 3, 3))

        def best_spins(keypoint: int) -> tuple[np.ndarray, np.ndarray]:
            frames, spun = (
                anchor_frames[anchor_is_rod == keypoint_is_rod[keypoint]],
                spins @ inverse(keypoint_frames[keypoint]),
            )
            best, cost = _spin(self.costs, frames, moved(spun, probes))
            kept = np.argsort(cost)[: 2 * STARTS // KEYPOINTS]
            return frames[kept] @ spun[best[kept]], cost[kept]

        starts, costs = zip(*in_parallel(best_spins, range(len(keypoint_frames))))
        motions = np.concatenate(starts)[np.argsort(np.concatenate(costs))[:STARTS]]
        motions[:, :3, 3] *= self.cell
        return self.aligned(part, inverse(self.grid_from_surface) @ motions @ motion_of(None, -centre), taken)

    def aligned(self, part: Surface, starts: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `poses`, from the given starts."""
        grid, points = (
            GridTarget(self.rows, self.points, self.normals, taken),
            part.points[:REFINING_POINTS] / self.cell,
        )
        motions = register(points, grid, self._in_cells(starts), REFINING_SCALES, 10 * DAMPING).motions
        costs = _mean_costs(grid, points, motions)
        motions[:, :3, 3] *= self.cell
        order = np.argsort(costs)
        return inverse(self.grid_from_surface) @ motions[order], costs[order]

    def mean_costs(self, points: np.ndarray, motions: np.ndarray) -> np.ndarray:
        """From 0 to 1, how far each of the (K, 4, 4) motions leaves the points from the surface."""
        grid = GridTarget(self.rows, self.points, self.normals, np.zeros(len(self.points), bool))
        return _mean_costs(grid, points / self.cell, self._in_cells(motions))

    def _in_cells(self, motions: np.ndarray) -> np.ndarray:
        motions = self.grid_from_surface @ motions
        motions[:, :3, 3] /= self.cell
        return motions


def local_frames(surface: Surface, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A frame at each of these points, whose z is along the patch if that is a rod, and else across it."""
    patches = surface.points[nearest(surface.tree, surface.points[rows], min(PATCH, len(surface)))[1]]
    centres = patches.mean(1)
    patches = patches - centres[:, None]
    variances, axes = np.linalg.eigh(patches.swapaxes(1, 2) @ patches)
    is_rod = variances[:, 1] < ROD * variances[:, 2]
    axes = np.where(is_rod[:, None, None], axes, axes[:, :, ::-1])
    axes[:, :, 0] = np.cross(axes[:, :, 1], axes[:, :, 2])
    return motion_of(axes, centres), is_rod


def _keypoints(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From the part's inner half, where an error in the axis has the shortest lever."""
    inner = np.argsort(np.linalg.norm(points, axis=1))[: max(KEYPOINTS, len(points) // 2)]
    return rng.choice(inner, min(KEYPOINTS, len(inner)), replace=False)


def _far_apart(points: np.ndarray, count: int) -> list[int]:
    """Each is the farthest from those before it, so that a wrong pose shows soonest."""
    gaps, rows = (points**2).sum(1), []
    for _ in range(count):
        rows.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, ((points - points[rows[-1]]) ** 2).sum(1))
    return rows


@kernel
def _tabulate(points: np.ndarray, nx: int, ny: int, nz: int) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the nearest point's row or -1, and its squared distance, 255 being the band's.

    The border cells stay empty. A point outside the grid, such as debris beside a CAD part, is left out.
    """
    rows, costs = np.full((nx, ny, nz), -1, np.int32), np.full((nx, ny, nz), 255, np.uint8)
    for row in range(len(points)):
        x, y, z = points[row, 0] - 0.5, points[row, 1] - 0.5, points[row, 2] - 0.5
        for i in range(max(int(x) - BAND + 1, 1), min(int(x) + BAND + 1, nx - 1)):
            for j in range(max(int(y) - BAND + 1, 1), min(int(y) + BAND + 1, ny - 1)):
                for k in range(max(int(z) - BAND + 1, 1), min(int(z) + BAND + 1, nz - 1)):
                    cost = ((i - x) ** 2 + (j - y) ** 2 + (k - z) ** 2) * (255 / BAND**2)
                    if cost < costs[i, j, k]:
                        rows[i, j, k], costs[i, j, k] = row, int(cost)
    return rows, costs


@kernel
def _spin(costs: np.ndarray, frames: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each frame, the spin whose (S, P, 3) probes lie nearest the surface, and their cost."""
    best, least = np.zeros(len(frames), np.int64), np.full(len(frames), np.inf)
    totals, alive = np.empty(len(probes), np.int64), np.empty(len(probes), np.int64)
    for anchor in range(len(frames)):
        frame, count = frames[anchor], len(probes)
        for spin in range(count):
            totals[spin], alive[spin] = 0, spin
        # One probe at a time for all spins, which are dropped without a branch: that would be mispredicted.
        for k in range(probes.shape[1]):
            kept, allowed = 0, 255 * (FIRST_MISSES + MISSES_A_PROBE * k)
            for slot in range(count):
                spin = alive[slot]
                x, y, z = move_xyz(frame, probes[spin, k, 0], probes[spin, k, 1], probes[spin, k, 2])
                totals[spin] += look_up(costs, x, y, z)
                alive[kept] = spin
                kept += totals[spin] <= allowed
            count = kept
        for spin in alive[:count]:
            if totals[spin] < least[anchor]:
                best[anchor], least[anchor] = spin, totals[spin]
    return best, least


@kernel
def _mean_costs(grid: GridTarget, points: np.ndarray, motions: np.ndarray) -> np.ndarray:
    costs = np.zeros(len(motions))
    for k, motion in enumerate(motions):
        for i in range(len(points)):
            x, y, z = move_xyz(motion, points[i, 0], points[i, 1], points[i, 2])
            j = look_up(grid.rows, x, y, z)
            squared = (x - grid.points[j, 0]) ** 2 + (y - grid.points[j, 1]) ** 2 + (z - grid.points[j, 2]) ** 2
            costs[k] += 1.0 if j < 0 else min(1.0, squared / MISS**2 + TAKEN_COST * grid.taken[j])
    return costs / len(points)
