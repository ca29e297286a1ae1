"""Transforms from TF, waited for off the executor's thread."""

from __future__ import annotations

import time

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.time import Time
from tf2_ros import Buffer, TransformException, TransformListener

from ..errors import InputError
from .poses import matrix_of

PATIENCE = 2.0  # seconds that a transform may be late
DISCOVERY = 1.0  # seconds after the start by which the static transforms have arrived
HISTORY = 120  # seconds: a cloud may wait for the first compilation, and still needs the transform at its stamp
JUMP_BACK = JumpThreshold(min_forward=None, min_backward=Duration(seconds=-0.5), on_clock_change=False)


class Tree(Buffer):
    """Knows each frame's parent, also after a jump back in time has emptied the buffer."""

    def __init__(self) -> None:
        super().__init__(Duration(seconds=HISTORY))
        self.parents: dict[str, str] = {}

    def set_transform(self, transform: TransformStamped, authority: str) -> None:
        super().set_transform(transform, authority)
        self.note(transform)

    def set_transform_static(self, transform: TransformStamped, authority: str) -> None:
        super().set_transform_static(transform, authority)
        self.note(transform)

    def note(self, transform: TransformStamped) -> None:
        if parent := transform.header.frame_id.lstrip("/"):
            self.parents[transform.child_frame_id.lstrip("/")] = parent


class Frames:
    def __init__(self, node: Node) -> None:
        self.buffer, self.started = Tree(), time.monotonic()
        self.listener = TransformListener(self.buffer, node)
        self.jump = node.get_clock().create_jump_callback(JUMP_BACK, post_callback=lambda _: self.buffer.clear())

    def root_of(self, frame: str) -> str:
        """A frame that TF does not know is its own root."""
        time.sleep(max(0.0, self.started + DISCOVERY - time.monotonic()))
        parents = self.buffer.parents.copy()
        while frame in parents:
            frame = parents.pop(frame)  # so that a loop ends
        return frame

    def lookup(self, target: str, source: str, stamp: int) -> np.ndarray:
        """`target` from `source` at `stamp`, in nanoseconds; 0 means the latest."""
        deadline = time.monotonic() + PATIENCE
        while target != source:
            try:
                return matrix_of(self.buffer.lookup_transform(target, source, Time(nanoseconds=stamp)).transform)
            except TransformException as error:
                if time.monotonic() > deadline:
                    raise InputError(
                        f"no transform from frame {source!r} to {target!r} at the cloud's stamp: {error}"
                    ) from None
                time.sleep(0.01)
        return np.eye(4)
