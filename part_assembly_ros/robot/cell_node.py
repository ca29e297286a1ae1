"""The `cell` node: the simulation behind the topics and actions of a real arm's driver and of a depth camera."""

from __future__ import annotations

import array
import time
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory, GripperCommand
from geometry_msgs.msg import TransformStamped
from rclpy.action import ActionServer
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

from ..geometry.rigid import motion_of
from ..ros.poses import transform_of
from .cell import CAMERA, SITE, Cell
from .panda import ARM_ACTION, BASE, FINGERS, GRIPPER_ACTION, JOINTS, TOOL

OPTICAL, SITE_FRAME = "camera_optical_frame", "site"
STATE_SECONDS, FRAME_SECONDS = 0.05, 0.5  # of the wall's clock
AT_REST = 1.0  # seconds without a goal, after which the camera is worth rendering
LONGEST_GOAL = 600.0  # seconds
FULL_FORCE = 70.0  # newtons


class CellNode(Node):
    """Simulated time passes only while a goal is carried out, and then as fast as it can."""

    def __init__(self, cell: Cell) -> None:
        super().__init__("cell")
        self.cell, self.moved = cell, 0.0
        self.frame_time, self.pixels = -1, b""
        self.states = self.create_publisher(JointState, "joint_states", 10)
        self.depth = self.create_publisher(Image, "camera/depth", 1)
        self.camera_info = self.create_publisher(CameraInfo, "camera/camera_info", 1)
        self.frames, self.fixed_frames = TransformBroadcaster(self), StaticTransformBroadcaster(self)
        self.fixed_frames.sendTransform([self.frame(OPTICAL, CAMERA.pose), self.frame(SITE_FRAME, SITE)])
        self.servers = [
            ActionServer(self, FollowJointTrajectory, ARM_ACTION, self.follow),
            ActionServer(self, GripperCommand, GRIPPER_ACTION, self.grip),
        ]
        self.create_timer(STATE_SECONDS, self.publish_state)
        self.create_timer(FRAME_SECONDS, self.publish_depth)

    def header(self, frame: str = BASE) -> Header:
        return Header(frame_id=frame, stamp=self.get_clock().now().to_msg())

    def frame(self, name: str, pose: np.ndarray) -> TransformStamped:
        return TransformStamped(header=self.header(), child_frame_id=name, transform=transform_of(pose))

    def publish_state(self) -> None:
        positions, tool = [*self.cell.joints().tolist(), *[self.cell.opening() / 2] * 2], self.cell.data.site(TOOL)
        self.states.publish(JointState(header=self.header(), name=JOINTS + FINGERS, position=positions))
        self.frames.sendTransform(self.frame("panda_hand_tcp", motion_of(tool.xmat.reshape(3, 3), tool.xpos)))

    def publish_depth(self) -> None:
        if time.monotonic() - self.moved < AT_REST or not self.depth.get_subscription_count():
            return
        header, (width, height, focal) = self.header(OPTICAL), (CAMERA.width, CAMERA.height, float(CAMERA.focal))
        projection = np.array([[focal, 0, (width - 1) / 2, 0], [0, focal, (height - 1) / 2, 0], [0, 0, 1, 0]])
        size = {"header": header, "width": width, "height": height}
        self.camera_info.publish(CameraInfo(**size, k=projection[:, :3].ravel(), p=projection.ravel()))
        if self.frame_time != (now := round(1000 * self.cell.data.time)):
            # The noise follows from the simulated time, so that a run does not depend on how fast the computer is.
            self.frame_time, self.pixels = now, self.cell.depth(np.random.default_rng(now)).astype("<f4").tobytes()
        data = array.array("B", self.pixels)
        self.depth.publish(Image(**size, encoding="32FC1", step=4 * width, data=data))

    def follow(self, goal: Any) -> FollowJointTrajectory.Result:
        trajectory, result = goal.request.trajectory, FollowJointTrajectory.Result()
        times = np.array([Duration.from_msg(point.time_from_start).nanoseconds / 1e9 for point in trajectory.points])
        rows = [list(point.positions) for point in trajectory.points]
        if sorted(trajectory.joint_names) != JOINTS:
            result.error_code, result.error_string = result.INVALID_JOINTS, f"the joints must be {', '.join(JOINTS)}"
        elif {len(row) for row in rows} != {len(JOINTS)} or not np.isfinite(rows).all():
            result.error_code, result.error_string = result.INVALID_GOAL, "each point needs a position for each joint"
        elif (np.diff(times, prepend=0) <= 0).any() or times[-1] > LONGEST_GOAL:
            result.error_code = result.INVALID_GOAL
            result.error_string = f"the times must rise from above 0, up to {LONGEST_GOAL:g} s"
        else:
            self.cell.follow(times, np.array(rows)[:, np.argsort(trajectory.joint_names)])
        return self.finished(goal, result, not result.error_code)

    def grip(self, goal: Any) -> GripperCommand.Result:
        """As with a Franka hand, the position is one finger's."""
        command = goal.request.command
        if not (np.isfinite(command.position) and command.max_effort >= 0):
            return self.finished(goal, GripperCommand.Result(), False)
        position = self.cell.grip(2 * command.position, min(command.max_effort or FULL_FORCE, FULL_FORCE)) / 2
        reached = bool(abs(position - command.position) < 0.0005)
        return self.finished(goal, GripperCommand.Result(position=position, reached_goal=reached, stalled=not reached))

    def finished(self, goal: Any, result: Any, succeeded: bool = True) -> Any:
        self.moved = time.monotonic()
        self.publish_state()
        goal.succeed() if succeeded else goal.abort()
        return result
