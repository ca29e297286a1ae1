"""The `parts_publisher` node: files or generated parts, as one latched cloud."""

from __future__ import annotations

import numpy as np
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from ..synthetic.bench import demo_parts
from .clouds import cloud_message
from .inbox import LATCHED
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
            from ..io.parts import read_parts

            found = read_parts(files, label_field=field, ignore_labels=ignored, unit=unit or None)
            parts = {part.label: part.points for part in found}
        else:
            parts = demo_parts(self.declare_parameter("object", "table").value)
        labels = np.repeat(list(parts), [len(points) for points in parts.values()])
        header = Header(frame_id=frame, stamp=self.get_clock().now().to_msg())
        self.publisher = self.create_publisher(PointCloud2, "assembly/parts", LATCHED)
        self.publisher.publish(cloud_message(header, np.vstack(list(parts.values())), labels, label_field=field))
        self.get_logger().info(f"published {len(parts)} parts, {len(labels):,} points, in frame {frame!r}")


def main() -> None:
    spin(NAME, PartsPublisher)
