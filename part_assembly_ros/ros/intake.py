"""From a serialised cloud to the arguments of `Session.see`, in the output frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from ..errors import InputError
from ..geometry.rigid import moved
from ..preparation.scene import Setup
from ..settings import Settings
from .clouds import read_cloud
from .frames import Frames


@dataclass(frozen=True, eq=False)
class Intake:
    header: Header  # the output frame, and the cloud's stamp
    stamp: int  # nanoseconds
    view: tuple[dict[int, np.ndarray], np.ndarray, np.ndarray]  # the parts, the background and the viewpoint
    setup: Setup


def take_in(data: bytes, settings: Settings, frames: Frames, held_frame: str = "") -> Intake:
    """`held_frame` is that of a plan that is under way, which keeps it."""
    message = deserialize_message(data, PointCloud2)
    source, stamp = message.header.frame_id.lstrip("/"), Time.from_msg(message.header.stamp).nanoseconds
    if not source:
        raise InputError("the cloud has no frame: its header's frame_id is empty")
    cloud = read_cloud(message, settings.label_field, settings.ignore_labels)
    output = held_frame or settings.fixed_frame.lstrip("/") or frames.root_of(source)
    output_from_cloud = frames.lookup(output, source, stamp)
    site = frames.lookup(output, settings.site_frame.lstrip("/"), stamp) if settings.site_frame else None

    def in_output(points: np.ndarray) -> np.ndarray:
        return points if output == source else moved(output_from_cloud, points)

    parts = {label: in_output(points) for label, points in cloud.parts.items()}
    setup = Setup(site=site, z_is_up="optical" not in output)
    if settings.reach and settings.reach_frame:
        setup["arm_base"] = frames.lookup(output, settings.reach_frame.lstrip("/"), stamp)[:3, 3]
    view = parts, in_output(cloud.background), in_output(cloud.viewpoint[None])[0]
    return Intake(Header(frame_id=output, stamp=message.header.stamp), stamp, view, setup)
