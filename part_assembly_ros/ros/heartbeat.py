"""Periodic output that goes on while the executor is busy, as when a new setting makes it load a large file."""

import threading
from collections.abc import Callable


class Heartbeat:
    def __init__(self, periods: dict[Callable[[], None], float]) -> None:
        """Each function is called again after its seconds, on a thread of its own."""
        self.stopped = threading.Event()
        self.threads = [threading.Thread(target=self.beat, args=pair, daemon=True) for pair in periods.items()]
        for thread in self.threads:
            thread.start()

    def beat(self, function: Callable[[], None], seconds: float) -> None:
        while not self.stopped.wait(seconds):
            function()

    def stop(self) -> None:
        self.stopped.set()
        for thread in self.threads:
            thread.join()
