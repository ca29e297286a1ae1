"""Run the real launch file from Python, on loopback and in a DDS domain of its own: for the demo and the tests."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


def isolate() -> None:
    """Call before rclpy.init. Keeps this process and its children away from any real robot on the network."""
    local = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    os.environ.update(local, ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(1 + os.getpid() % 100))
    for name in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER":
        os.environ.pop(name, None)


@contextmanager
def launched(*arguments: str, log: IO[str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    command = ["ros2", "launch", "part_assembly_ros", "assemble.launch.py", *arguments]
    process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does: launch does not pass it on to its nodes
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
