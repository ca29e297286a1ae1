"""Share independent work among threads. Results keep their order, so the answer does not depend on timing."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 4  # more would only wait for the interpreter's lock


def in_parallel[Task, Result](work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ThreadPoolExecutor(min(cores, MOST_THREADS)) as pool:
        return list(pool.map(work, tasks))


def in_batches(work: Callable[[int], None], count: int) -> None:
    """For many small jobs, which are not worth a task each."""
    if count < 2 * MOST_THREADS:
        for index in range(count):
            work(index)
    else:
        in_parallel(lambda start: list(map(work, range(start, count, MOST_THREADS))), range(MOST_THREADS))
