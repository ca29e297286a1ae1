"""The `parts_publisher` node: files or generated parts, as one latched cloud."""

from __future__ import annotations

import numpy as np
from geometry_msgs.msg import TransformStamped
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster

from ..geometry.rigid import motion_of
from ..synthetic.bench import demo_parts
from .clouds import cloud_message
from .images import NO_PART
from .inbox import LATCHED
from .poses import transform_of
from .spin import spin

NAME = "parts_publisher"


class PartsPublisher(Node):
    def __init__(self) -> None:
        super().__init__(NAME)
        files = self.declare_parameter("files", descriptor=ParameterDescriptor(dynamic_typing=True)).value
        unit, frame = self.declare_parameter("unit", "").value, self.declare_parameter("frame", "world").value
        field = self.declare_parameter("label_field", "label").value
        ignored = self.declare_parameter("ignore_labels", [0]).value
        if files:
            from ..io.parts import read_capture

            capture = read_capture(files, label_field=field, ignore_labels=ignored, unit=unit or None)
            parts, background, viewpoint = capture.clouds, capture.background, capture.viewpoint
        else:
            parts = demo_parts(self.declare_parameter("object", "table").value)
            background, viewpoint = np.empty((0, 3)), np.zeros(3)
        header = Header(frame_id=frame, stamp=self.get_clock().now().to_msg())
        if viewpoint.any():
            header = self.camera_frame(header, viewpoint)
        clouds = parts | {NO_PART: background}
        labels = np.repeat(list(clouds), [len(points) for points in clouds.values()])
        points = np.vstack(list(clouds.values())) - viewpoint
        self.publisher = self.create_publisher(PointCloud2, "assembly/parts", LATCHED)
        self.publisher.publish(cloud_message(header, points, labels, label_field=field))
        self.get_logger().info(f"published {len(parts)} parts, {len(labels):,} points, in frame {header.frame_id!r}")

    def camera_frame(self, header: Header, viewpoint: np.ndarray) -> Header:
        """A frame at the viewpoint, since a cloud's frame is what tells where its camera was."""
        name = f"{self.get_fully_qualified_name().lstrip('/')}/camera"
        transform = transform_of(motion_of(translation=viewpoint))
        self.broadcaster = StaticTransformBroadcaster(self)
        self.broadcaster.sendTransform(TransformStamped(header=header, child_frame_id=name, transform=transform))
        return Header(frame_id=name, stamp=header.stamp)


def main() -> None:
    spin(NAME, PartsPublisher)
