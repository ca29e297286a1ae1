#!/usr/bin/env python3
"""A downstream node: prints the pick, approach and place of each part that is still to be moved.

It needs nothing of part_assembly_ros, only standard messages.
"""

import contextlib
from functools import partial

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Pose, PoseArray
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from vision_msgs.msg import Detection3DArray

TOPICS = {
    "observed": Detection3DArray,
    "targets": Detection3DArray,
    "approach_poses": PoseArray,
    "states": DiagnosticArray,
}


def matrix(pose: Pose) -> np.ndarray:
    turn, result = pose.orientation, np.eye(4)
    result[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    result[:3, 3] = pose.position.x, pose.position.y, pose.position.z
    return result


class MovePrinter(Node):
    def __init__(self) -> None:
        super().__init__("print_moves")
        self.latest: dict = {}
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        for name, kind in TOPICS.items():
            self.create_subscription(kind, f"assembly/{name}", partial(self.hear, name), latched)

    def hear(self, name: str, message: object) -> None:
        self.latest[name] = message
        stamps = [heard.header.stamp for heard in self.latest.values()]
        if len(stamps) == len(TOPICS) and all(stamp == stamps[0] for stamp in stamps):  # all answer one cloud
            self.print_moves(**self.latest)
            self.latest = {}

    def print_moves(
        self, observed: Detection3DArray, targets: Detection3DArray, approach_poses: PoseArray, states: DiagnosticArray
    ) -> None:
        rows = {seen.id: row for row, seen in enumerate(observed.detections)}
        for target in targets.detections:
            row = rows[target.id]
            if (state := states.status[row].message) != "pending":
                print(f"part {target.id}: {state}", flush=True)
                continue
            seen = observed.detections[row]
            grasp = matrix(seen.bbox.center)  # a grasp planner would choose this
            part_from_grasp = np.linalg.inv(matrix(seen.results[0].pose.pose)) @ grasp
            approach = matrix(approach_poses.poses[row]) @ part_from_grasp
            place = matrix(target.results[0].pose.pose) @ part_from_grasp
            pick_at, from_at, place_at = (pose[:3, 3].round(3) for pose in (grasp, approach, place))
            print(f"part {target.id}: pick at {pick_at}, approach from {from_at}, place at {place_at}", flush=True)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(MovePrinter())
