"""The thread on which all slow work is done, so that the executor never waits for it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable


class Worker:
    """Runs jobs in turn. Of the replaceable ones only the newest waits, so a fast camera builds no backlog."""

    def __init__(self) -> None:
        self.jobs: deque[tuple[Callable[[], object], bool]] = deque()
        self.changed = threading.Condition()
        threading.Thread(target=self.work, daemon=True).start()

    def submit(self, job: Callable[[], object], replaceable: bool = False) -> None:
        with self.changed:
            if replaceable:
                self.jobs = deque(waiting for waiting in self.jobs if not waiting[1])
            self.jobs.append((job, replaceable))
            self.changed.notify()

    def work(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.jobs)
                job, _ = self.jobs.popleft()
            job()
            del job  # it holds a whole cloud
