#!/usr/bin/env python3
"""A client that carries a whole plan out, through the topics and services alone.

It needs nothing of part_assembly_ros. Give `PlanExecutor` a function that moves your arm; this one only prints.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Pose, PoseArray
from nav_msgs.msg import Path
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray

TOPICS = {
    "observed": Detection3DArray,
    "targets": Detection3DArray,
    "states": DiagnosticArray,
    "next_path": Path,
    "next_grasps": PoseArray,
}


@dataclass(frozen=True)
class Move:
    """Poses are 4x4 matrices in the output frame."""

    label: str
    observed: np.ndarray  # the part's frame where it lies
    grasps: list[np.ndarray]  # the gripper's poses there, the best first
    path: list[np.ndarray]  # of the part's frame, from out in the open to the target
    joint: str  # place, insert or screw


def matrix(pose: Pose) -> np.ndarray:
    rotation, result = pose.orientation, np.eye(4)
    result[:3, :3] = Rotation.from_quat([rotation.x, rotation.y, rotation.z, rotation.w]).as_matrix()
    result[:3, 3] = pose.position.x, pose.position.y, pose.position.z
    return result


class PlanExecutor(Node):
    """It keeps no progress of its own, so it goes on after a dropped part, or after either side has restarted."""

    def __init__(self, move: Callable[[Move], None]) -> None:
        super().__init__("carry_out_plan")
        self.move, self.finished = move, False
        self.latest: dict = {}
        self.step_done = self.create_client(Trigger, "assembly/step_done")
        self.assemble = self.create_client(Trigger, "assembly/assemble")
        self.reply: Future | None = None
        self.released = Time(clock_type=self.get_clock().clock_type)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        for name, kind in TOPICS.items():
            self.create_subscription(kind, f"assembly/{name}", partial(self.hear, name), latched)

    def hear(self, name: str, message: object) -> None:
        self.latest[name] = message
        stamps = [heard.header.stamp for heard in self.latest.values()]
        if len(stamps) == len(TOPICS) and all(stamp == stamps[0] for stamp in stamps):  # one consistent set
            self.act(**self.latest)

    def act(
        self,
        observed: Detection3DArray,
        targets: Detection3DArray,
        states: DiagnosticArray,
        next_path: Path,
        next_grasps: PoseArray,
    ) -> None:
        status = {one.name: one for one in states.status}
        seen = {one.id: one for one in observed.detections}
        # Only a cloud from after the last release shows whether that part has stayed.
        if not any(Time.from_msg(one.header.stamp) > self.released for one in seen.values()):
            return
        waiting = [target.id for target in targets.detections if status[target.id].message != "done"]
        self.finished = bool(status) and all(one.message == "done" for one in status.values())
        values = [{pair.key: pair.value for pair in status[label].values} for label in waiting[:1] or status]
        if any("call assemble" in value["reason"] for value in values):
            self.call(self.assemble)
        elif waiting and status[waiting[0]].message == "pending":
            path = [matrix(waypoint.pose) for waypoint in next_path.poses]
            grasps, pose = list(map(matrix, next_grasps.poses)), matrix(seen[waiting[0]].results[0].pose.pose)
            self.move(Move(waiting[0], pose, grasps, path, values[0]["joint"]))
            self.call(self.step_done)

    def call(self, service: rclpy.client.Client) -> None:
        self.released = self.get_clock().now()
        self.reply = service.call_async(Trigger.Request())


def print_move(move: Move) -> None:
    pick, entry, place = (pose[:3, 3].round(3) for pose in (move.observed, move.path[0], move.path[-1]))
    input(f"part {move.label}: pick it up at {pick}, bring it to {entry}, {move.joint} it at {place}; then press Enter")


if __name__ == "__main__":
    rclpy.init()
    executor = PlanExecutor(print_move)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        while not executor.finished:
            rclpy.spin_once(executor)
