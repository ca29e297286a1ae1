"""How every node here starts and ends."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ..errors import InputError


def spin(name: str, create: Callable[[], Node]) -> NoReturn:
    """Run until Ctrl-C or SIGTERM, and leave without waiting for a solve. A refused start exits with 1."""
    stops: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda received, _: stops.append(received))
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = create()
    except (InputError, rclpy_implementation.RCLError, rclpy_implementation.RCLInvalidROSArgsError) as error:
        get_logger(name).fatal(str(error))
        sys.exit(1)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not stops:
        executor.spin_once(timeout_sec=0.2)
    node.destroy_node()
    rclpy.shutdown()
    sys.stdout.flush()
    os._exit(0)  # the interpreter's own exit would abort under a thread that is inside torch or a kernel
