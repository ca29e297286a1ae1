"""Assembled objects to learn from: read from the user's files, or generated, and varied anew each time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from tqdm import tqdm

from ..categories import MOST_PARTS
from ..errors import InputError
from ..geometry.rigid import yaw
from ..geometry.surface import Surface
from ..learning.pose_model.kit import BoxedParts
from ..synthetic.furniture.chairs import chair
from ..synthetic.furniture.joinery import pinned, toy_table
from ..synthetic.furniture.members import surface_points
from ..synthetic.furniture.part_library import PartLibrary
from ..synthetic.furniture.storage import storage
from ..synthetic.furniture.tables import table
from ..synthetic.furniture.variation import Boxes, merged, random_warp, skinned, varied
from ..synthetic.views import seen_lying
from .sources import POINTS_A_PART, category_of, is_data_set, objects_in, read_clouds, read_point_arrays

GENERATORS = ("chair", chair, 0.44), ("table", table, 0.32), ("storage", storage, 0.2), ("table", toy_table, 0.04)
PINNED = 0.2, 0.85  # shares of the generated objects that get mating features: in general, and of the toys
TWIN = 0.12  # the mean summed difference of two parts' sides
LENT_SHAPES = 0.4  # share of the box objects that get real parts' shapes, if there are any
REAL_WORTH = 3  # box objects that one with real shapes counts for
LENDERS = 1000  # objects, at most


@dataclass(frozen=True, eq=False)
class Example:
    """Either boxes or clouds, in their assembled poses with z up."""

    category: str
    boxes: Boxes | None = None
    clouds: Sequence[np.ndarray] = ()

    @property
    def parts(self) -> int:
        return len(self.boxes.sizes if self.boxes else self.clouds)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Of the parts' boxes, longest first, in the unit that the network sees."""
        sizes = self.boxes.sizes if self.boxes else np.array([Surface(cloud[:500]).box.size for cloud in self.clouds])
        return BoxedParts.of_boxes(0 * sizes, np.empty(0), -np.sort(-sizes)).sizes


def read_examples(paths: Sequence[Path], most: int, pieces: bool = False) -> list[Example]:
    """The objects in these files and folders; of more than `most` files, an even selection.

    Furniture is rotated to face the front. `pieces` stay as they are, with all their points.
    """
    found = objects_in(paths)
    found = [found[row] for row in np.linspace(0, len(found) - 1, min(most, len(found))).round().astype(int)]
    examples = [example for path in tqdm(found, "reading", disable=None) for example in _read(path, pieces)]
    if paths and not examples:
        raise InputError(f"no assembly of 2 to {MOST_PARTS} parts in {', '.join(map(str, paths))}")
    return examples


def has_twin(example: Example, others: Sequence[Example]) -> bool:
    """Whether one of the others has parts of nearly the same sizes. Catalogues repeat a product under many names."""
    own = example.sizes
    for other in (other.sizes for other in others if other.parts == example.parts):
        apart = np.abs(own[:, None] - other).sum(2)
        if (apart.min(0).mean() + apart.min(1).mean()) / 2 < TWIN:
            return True
    return False


def box_examples(arrays: dict[str, np.ndarray]) -> list[Boxes]:
    columns = arrays["centre"], arrays["axes"].swapaxes(1, 2), np.maximum(arrays["extents"], 0.004)
    split = (np.split(column.astype(float), np.cumsum(arrays["part_count"])[:-1]) for column in columns)
    return [Boxes(*boxes) for boxes in zip(*split)]


def _read(path: Path, pieces: bool) -> list[Example]:
    if path.suffix.lower() != ".npz":
        clouds = read_clouds(path)
    elif "part_count" in (arrays := read_point_arrays(path)):
        if pieces:
            raise InputError(f"{path} holds boxes, which show no broken faces; pieces need points or meshes")
        return [Example(category_of(path), boxes) for boxes in box_examples(arrays)]
    else:
        clouds = [arrays["points"][arrays["labels"] == label] for label in np.unique(arrays.get("labels", []))]
    if not 2 <= len(clouds) <= MOST_PARTS:
        if is_data_set(path):
            return []
        raise InputError(f"{path} has {len(clouds)} parts, and an assembly to learn from has 2 to {MOST_PARTS}")
    if not pieces:
        clouds = facing_front([Surface(cloud).sample(POINTS_A_PART) for cloud in clouds])
    return [Example(category_of(path), clouds=[cloud.astype(np.float32) for cloud in clouds])]


def facing_front(clouds: list[np.ndarray]) -> list[np.ndarray]:
    """Rotated about z so that the mirror plane is x = 0 and the back is towards +y, with a diagonal of 2."""
    points = np.vstack(clouds)
    headings = yaw(np.radians(np.arange(90)))
    footprints = np.ptp(points[::10] @ headings.swapaxes(1, 2), axis=1)[:, :2].prod(1)
    heading = headings[footprints.argmin() if footprints.min() < 0.9 * footprints[0] else 0]
    points = points @ heading.T
    middle, span = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0)
    points = (points - middle) * 2 / np.linalg.norm(span)
    tree = cKDTree(points)
    lopsided = [tree.query(points[::10] * signs)[0].mean() for signs in ([-1, 1, 1], [1, -1, 1])]
    if lopsided[0] > 1.5 * lopsided[1] or (lopsided[1] < 1.5 * lopsided[0] and span[1] > span[0]):
        points = points @ yaw(np.pi / 2).T
    if points[points[:, 2] > 0, 1].mean() < 0:
        points = points @ yaw(np.pi).T
    return np.split(points, np.cumsum([len(cloud) for cloud in clouds])[:-1])


class Assemblies:
    """An endless supply. Each source's share grows with the root of its size, so that small ones are heard."""

    def __init__(
        self, examples: Sequence[Example], generated_share: float, view_share: float = 0.0, varied_share: float = 0.75
    ) -> None:
        self.view_share, self.varied_share = view_share, varied_share
        lenders = [example.clouds for example in examples if not example.boxes]
        wanted = 0 < len(lenders) < len(examples)
        self.library = PartLibrary(lenders[:: 1 + len(lenders) // LENDERS]) if wanted else None
        sources: dict[tuple[str, bool], list[Example]] = {}
        for example in examples:
            sources.setdefault((example.category * bool(example.boxes), bool(example.boxes)), []).append(example)
        self.sources = list(sources.values())
        shares = np.sqrt([(len(own) + 80.0) * (1 if own[0].boxes else REAL_WORTH) for own in self.sources])
        self.shares = np.r_[shares / shares.sum() * (1 - generated_share), generated_share] if examples else np.ones(1)

    def kits(self, rng: np.random.Generator) -> Iterator[tuple[str, BoxedParts]]:
        while True:
            one_view = rng.random() < self.view_share
            category, clouds = self.draw(rng, one_view)
            yield category, BoxedParts.of([Surface(cloud) for cloud in clouds], one_view)

    def draw(self, rng: np.random.Generator, one_view: bool = False) -> tuple[str, list[np.ndarray]]:
        """A category, and each part's points as a scanner might give them."""
        index, count = rng.choice(len(self.shares), p=self.shares), int(rng.choice([500, 700, 1000]))
        if index == len(self.sources):
            category, generate, _ = GENERATORS[rng.choice(len(GENERATORS), p=[share for *_, share in GENERATORS])]
            parts = pinned(generate(rng), rng) if rng.random() < PINNED[generate is toy_table] else generate(rng)
            clouds = [surface_points(members, count, rng) for members in parts]
            clouds = _warped(clouds, rng.uniform(0, 0.6), rng) if rng.random() < 0.5 else clouds
        else:
            example, donor = (self.sources[index][i] for i in rng.integers(len(self.sources[index]), size=2))
            category, as_it_is = example.category, rng.random() > self.varied_share
            if self.library and example.boxes and donor.boxes and rng.random() < LENT_SHAPES:
                boxes = example.boxes if as_it_is else varied(example.boxes, donor.boxes, rng)
                clouds = self.library.fill(boxes, count, rng)
            else:
                clouds = plain(example, rng, count) if as_it_is else _variant(example, donor, count, rng)
        if len(clouds) > 4 and rng.random() < 0.04:
            del clouds[rng.integers(len(clouds))]
        if one_view:
            filled_out = rng.random() < 0.6
            clouds = [seen_lying(cloud, filled_out, rng) for cloud in clouds]
        if rng.random() < 0.2:
            noise = rng.uniform(0, 0.003) * np.linalg.norm(np.ptp(np.vstack(clouds), axis=0))
            clouds = [cloud + rng.normal(0, noise, cloud.shape) for cloud in clouds]
        return category, clouds


def plain(example: Example, rng: np.random.Generator, count: int = 1000) -> list[np.ndarray]:
    """A fresh scan of the object as it is."""
    if example.boxes:
        return [member.points(count, rng) for member in skinned(example.boxes, False, rng)]
    return [cloud[rng.permutation(len(cloud))[:count]] for cloud in example.clouds]


def _variant(example: Example, donor: Example, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    if example.boxes and donor.boxes:
        boxes, style = varied(example.boxes, donor.boxes, rng), rng.random()
        members = skinned(boxes, style > 0.62, rng)
        groups = merged(boxes.centres, boxes.spans, rng) if style > 0.86 else np.arange(len(members))
        return [
            surface_points([m for m, g in zip(members, groups) if g == group], count, rng)
            for group in np.unique(groups)
        ]
    clouds = _warped(plain(example, rng, count), rng.uniform(0, 1.8), rng)
    if rng.random() < 0.25:
        low, high = np.array([cloud.min(0) for cloud in clouds]), np.array([cloud.max(0) for cloud in clouds])
        groups = merged((low + high) / 2, high - low, rng)
        clouds = [np.vstack([c for c, g in zip(clouds, groups) if g == group]) for group in np.unique(groups)]
    return clouds


def _warped(clouds: list[np.ndarray], strength: float, rng: np.random.Generator) -> list[np.ndarray]:
    points = np.vstack(clouds)
    return list(map(random_warp(points.min(0), points.max(0), strength, rng), clouds))
