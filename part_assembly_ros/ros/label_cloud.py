"""The `label_cloud` node: a segmenter's label image, with depth or an organised cloud, becomes `assembly/parts`.

With `segmenter` false the cloud goes out without labels, and the assembler clusters it.
"""

from __future__ import annotations

import time
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header

from ..errors import InputError
from .clouds import cloud_message, columns, measured, positions
from .images import labels_of, points_of
from .inbox import Inbox
from .spin import spin

NAME = "label_cloud"
KEPT_FRAMES = 90  # of depth: three seconds at 30 Hz, for a slow segmenter to answer
KEPT_BYTES = 400_000_000
SILENCE = 3.0  # seconds without a result, after which the diagnostics say what is missing


class LabelCloud(Node):
    def __init__(self) -> None:
        super().__init__(NAME)
        self.slop = self.declare_parameter("slop", 0.05, ParameterDescriptor(dynamic_typing=True)).value
        if isinstance(self.slop, bool) or not isinstance(self.slop, (int, float)) or self.slop < 0:
            raise InputError(f"slop must be a number of seconds from 0 up, not {self.slop!r}")
        self.field = self.declare_parameter("label_field", "label").value
        self.segmenter = self.declare_parameter("segmenter", True).value
        self.frames: deque[Image | PointCloud2] = deque(maxlen=KEPT_FRAMES)
        self.masks: deque[Image] = deque(maxlen=8)
        self.camera: CameraInfo | None = None
        self.refusal, self.answered = "", time.monotonic()
        self.publisher = self.create_publisher(PointCloud2, "assembly/parts", 1)
        self.diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        inputs = {"labels": Image, "depth": Image, "camera_info": CameraInfo, "points": PointCloud2}
        self.inboxes = {
            topic: Inbox(self, kind, topic, partial(self.receive, topic, kind), steady)
            for topic, kind in inputs.items()
        }
        self.create_timer(1.0, self.report, clock=steady)

    def receive(self, topic: str, kind: Any, data: bytes) -> None:
        message, is_first = deserialize_message(data, kind), self.camera is None
        if topic == "camera_info":
            self.camera = message
        elif topic == "labels":
            self.masks.append(message)
        else:
            while self.frames and seconds(self.frames[-1]) >= seconds(message):  # simulated time has jumped back
                self.frames.pop()
            self.frames.append(message)
            while len(self.frames) > 1 and len(self.frames) * len(data) > KEPT_BYTES:
                self.frames.popleft()
        if self.segmenter:
            self.pair()
        elif topic == "points" or (self.camera and (topic == "depth" or (is_first and self.frames))):
            self.answer(self.frames[-1], None)

    def pair(self) -> None:
        """Publish the newest mask that has a frame close enough in time, and forget the older masks."""
        usable = [frame for frame in self.frames if self.camera or isinstance(frame, PointCloud2)]
        for age, mask in enumerate(reversed(self.masks) if usable else ()):
            frame = min(usable, key=lambda frame: abs(seconds(frame) - seconds(mask)))
            if abs(seconds(frame) - seconds(mask)) <= self.slop:
                self.masks = deque(list(self.masks)[len(self.masks) - age :], self.masks.maxlen)
                self.answer(frame, mask)
                return

    def answer(self, frame: Image | PointCloud2, mask: Image | None) -> None:
        try:
            if mask is not None:
                self.publisher.publish(self.labelled(frame, mask))
            elif isinstance(frame, Image):
                self.publisher.publish(cloud_message(frame.header, points_of(frame, self.camera), None))
            else:
                self.publisher.publish(frame)
            self.refusal, self.answered = "", time.monotonic()
        except InputError as error:
            self.refusal = str(error)
            self.report()

    def labelled(self, frame: Image | PointCloud2, mask: Image) -> PointCloud2:
        of_mask, of_depth = mask.header.frame_id.lstrip("/"), frame.header.frame_id.lstrip("/")
        if of_mask and of_mask != of_depth:
            raise InputError(
                f"the label image is in frame {of_mask!r} and the depth in {of_depth!r}, so their pixels do not "
                "correspond; align the depth to the image that was segmented"
            )
        if isinstance(frame, Image):
            points = points_of(frame, self.camera)
        elif frame.height < 2:
            raise InputError("the cloud is not organised, so a label image cannot be laid over it; use the depth image")
        else:
            table = columns(frame, "xyz")
            points = np.where(measured(table)[..., None], positions(table), np.nan)
        return cloud_message(frame.header, points, labels_of(mask, points.shape[:2]), label_field=self.field)

    def lack(self) -> str:
        topics = {name: inbox.topic for name, inbox in self.inboxes.items()}
        if not self.frames:
            return f"nothing has come on {topics['depth']} or {topics['points']}"
        if isinstance(self.frames[-1], Image) and not self.camera:
            return f"nothing has come on {topics['camera_info']}"
        if not self.segmenter:
            return "no new depth has come"
        if not self.masks:
            return f"no new label image on {topics['labels']}"
        gap = min(abs(seconds(frame) - seconds(self.masks[-1])) for frame in self.frames)
        return f"the label image's stamp is {gap:.2f} s from any depth's; copy the image's header to it, or raise slop"

    def report(self) -> None:
        level, message = DiagnosticStatus.OK, "running"
        if self.refusal:
            level, message = DiagnosticStatus.ERROR, self.refusal
        elif time.monotonic() - self.answered > SILENCE:
            level, message = DiagnosticStatus.WARN, self.lack()
        if level != DiagnosticStatus.OK:
            self.get_logger().warning(message, throttle_duration_sec=10)
        status = DiagnosticStatus(level=level, name=self.get_fully_qualified_name().lstrip("/"), message=message)
        self.diagnostics.publish(DiagnosticArray(header=Header(stamp=self.get_clock().now().to_msg()), status=[status]))


def seconds(message: Any) -> float:
    return Time.from_msg(message.header.stamp).nanoseconds / 1e9


def main() -> None:
    spin(NAME, LabelCloud)
