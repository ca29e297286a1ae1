"""Assemblies packed into rows of equal length for the pose network, made by worker processes while it trains."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context, parent_process
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from ..categories import FURNITURE
from ..learning.pose_model.consensus import radius_of
from ..learning.pose_model.kit import ENCODED_POINTS, GRID, BoxedParts, box_areas

OBJECTS_A_JOB = 128
CATEGORIES = list(FURNITURE)
QUANTUM = 1 / 254  # of a box's side: points are kept in one byte for each axis
SLOT = np.dtype(
    [
        ("object", "i1"),  # its number within the row, from 1; 0 for padding
        ("family", "i1"),  # the first of the object's parts that is like this one
        ("category", "i1"),
        ("one_view", "f4"),
        ("weight", "f4"),  # the part's share of the object's boxes' area
        ("radius", "f4"),  # the object's
        ("size", "f4", 3),
        ("centre", "f4", 3),
        ("rotation", "f4", 4),
        ("shape", "f2", GRID**3),
    ]
)
SLOT_WITH_POINTS = np.dtype([*SLOT.descr, ("cloud", "i1", (ENCODED_POINTS, 3))])


class Source(Protocol):
    def kits(self, rng: np.random.Generator) -> Iterator[tuple[str, BoxedParts]]:
        """Assembled kits and their categories, without end."""


def slots_of(category: str, kit: BoxedParts, slot: np.dtype) -> np.ndarray:
    slots = np.zeros(len(kit.sizes), slot)
    if slot == SLOT_WITH_POINTS:
        slots["cloud"], slots["one_view"] = (kit.clouds.clip(-0.5, 0.5) / QUANTUM).round(), kit.one_view
    slots["family"], slots["category"] = kit.alike().argmax(1), ["", *CATEGORIES].index(category)
    slots["weight"], slots["radius"] = (
        box_areas(kit.sizes) / box_areas(kit.sizes).sum(),
        radius_of(kit.centres, kit.sizes),
    )
    slots["size"], slots["centre"], slots["shape"] = kit.sizes, kit.centres, kit.shapes
    slots["rotation"] = Rotation.from_matrix(kit.axes).as_quat()
    return slots


def packed(objects: Iterable[tuple[str, BoxedParts]], length: int, slot: np.dtype = SLOT) -> np.ndarray:
    """(rows, length) slots: each object goes into the first row that has room for it."""
    found = [slots_of(category, kit, slot) for category, kit in objects if 2 <= len(kit.sizes) <= length]
    rows, used = np.zeros((len(found), length), slot), np.zeros(len(found), int)
    rows["rotation"][..., 3] = 1
    for slots in sorted(found, key=len, reverse=True):
        row = np.argmax(used + len(slots) <= length)
        slots["object"] = rows["object"][row].max() + 1
        rows[row, used[row] : used[row] + len(slots)] = slots
        used[row] += len(slots)
    return rows[used > 0]


class RowSupply:
    def __init__(
        self, source: Source, length: int, workers: int, seeds: np.random.SeedSequence, slot: np.dtype = SLOT
    ) -> None:
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # the workers inherit these
        self.pool = ProcessPoolExecutor(workers, get_context("spawn"), _adopt, (source,))
        self.length, self.seeds, self.slot = length, seeds, slot
        self.jobs = [self.order() for _ in range(3 * workers)]

    def order(self) -> Future[np.ndarray]:
        return self.pool.submit(_make, self.seeds.spawn(1)[0], self.length, self.slot)

    def ready(self, wait: bool) -> Iterator[np.ndarray]:
        """The rows that have been finished since the last call. The workers rest while nobody asks."""
        if wait:
            self.jobs[0].result()
        for index, job in enumerate(self.jobs):
            if job.done():
                self.jobs[index] = self.order()
                yield job.result()

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)


_source: Source  # a worker's own


def _adopt(source: Source) -> None:
    global _source
    _source = source
    follow_parent()


def follow_parent() -> None:
    """End this worker when the training process ends, even by a kill, and leave Ctrl-C to that process."""

    def watch() -> None:
        parent_process().join()  # type: ignore[union-attr]
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _make(seed: np.random.SeedSequence, length: int, slot: np.dtype) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return packed(islice(_source.kits(rng), OBJECTS_A_JOB), length, slot)
