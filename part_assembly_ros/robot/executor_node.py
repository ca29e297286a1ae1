"""The `executor` node builds the assembler's plan. It uses our topics and a driver's actions, and no simulator."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import rclpy
from control_msgs.action import FollowJointTrajectory, GripperCommand
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from tf2_ros import Buffer, TransformListener
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from ..errors import InputError
from ..ros.inbox import LATCHED
from ..ros.messages import TOPICS, frame_of
from ..ros.poses import matrix_of
from .building import build
from .executor import Executor, Step, StepError
from .panda import ARM_ACTION, BASE, GRIPPER_ACTION, JOINTS

HEARD = ("observed", "targets", "states", "next_path", "next_grasps")
PATIENCE = 600.0  # seconds; the assembler's first run compiles its kernels


class ExecutorNode(Node):
    """An `Arm` and a `Guide`. Each call spins the node until it has its answer."""

    def __init__(self, arm_action: str, gripper_action: str) -> None:
        super().__init__("executor")
        self.latest: dict[str, Any] = {}
        self.spinner, self.frames = SingleThreadedExecutor(), Buffer()
        self.spinner.add_node(self)
        self.listener = TransformListener(self.frames, self)
        for name in HEARD:
            self.create_subscription(TOPICS[name], f"assembly/{name}", partial(self.latest.__setitem__, name), LATCHED)
        self.create_subscription(JointState, "joint_states", self.hear_joints, qos_profile_sensor_data)
        self.arm = ActionClient(self, FollowJointTrajectory, arm_action)
        self.gripper = ActionClient(self, GripperCommand, gripper_action)
        self.triggers = {name: self.create_client(Trigger, f"assembly/{name}") for name in ("step_done", "assemble")}
        self.sent = self.now()  # the last goal

    def now(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def hear_joints(self, state: JointState) -> None:
        if set(JOINTS) <= set(state.name):  # a gripper's driver may publish here too
            self.latest["joints"] = state

    def wait(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise InputError(f"waited {PATIENCE:g} s for {what}")
            self.spinner.spin_once(timeout_sec=0.05)

    def answer(self, future: Any, what: str) -> Any:
        self.wait(future.done, what)
        return future.result()

    def achieve(self, client: ActionClient, goal: Any, name: str) -> Any:
        self.wait(client.server_is_ready, f"{name}'s action server")
        if not (handle := self.answer(client.send_goal_async(goal), name)).accepted:
            raise InputError(f"{name} refused a goal")
        result = self.answer(handle.get_result_async(), name).result
        self.sent = self.now()
        return result

    def joints(self) -> np.ndarray:
        """As they are after the last goal."""
        self.wait(lambda: "joints" in self.latest and stamp_of(self.latest["joints"]) >= self.sent, "joint_states")
        state = self.latest["joints"]
        return np.array([state.position[state.name.index(name)] for name in JOINTS])

    def follow(self, times: np.ndarray, positions: np.ndarray) -> None:
        points = [
            JointTrajectoryPoint(positions=row, time_from_start=Duration(nanoseconds=round(1e9 * seconds)).to_msg())
            for seconds, row in zip(times.tolist(), positions.tolist())
        ]
        goal = FollowJointTrajectory.Goal(trajectory=JointTrajectory(joint_names=JOINTS, points=points))
        if (result := self.achieve(self.arm, goal, "the arm")).error_code:
            raise InputError(f"the arm stopped with the error {result.error_code}: {result.error_string}")

    def grip(self, opening: float, force: float) -> float:
        goal = GripperCommand.Goal()
        goal.command.position, goal.command.max_effort = float(opening / 2), float(force)
        return float(2 * self.achieve(self.gripper, goal, "the gripper").position)

    def step_done(self) -> None:
        self.call("step_done")

    def call(self, name: str) -> None:
        self.wait(self.triggers[name].service_is_ready, f"the service {name}")
        self.answer(self.triggers[name].call_async(Trigger.Request()), name)

    def next_step(self) -> Step | None:
        asked = self.now()

        def is_fresh() -> bool:
            """One consistent set, from a frame that was taken after the question."""
            stamps = {stamp_of(self.latest[name]) if name in self.latest else 0 for name in HEARD}
            return len(stamps) == 1 and any(stamp_of(one) > asked for one in self.latest["observed"].detections)

        self.wait(lambda: "observed" in self.latest and is_fresh(), "the assembler to see the parts")
        observed, targets, states, path, grasps = (self.latest[name] for name in HEARD)
        status = {one.name: one.message for one in states.status}
        values = {one.name: {pair.key: pair.value for pair in one.values} for one in states.status}
        if set(status.values()) == {"done"}:
            return None
        label = next((target.id for target in targets.detections if status[target.id] != "done"), None)
        if label is None or status[label] != "pending":
            reasons = [
                f"part {name} is {status[name]} ({own['reason']})" for name, own in values.items() if own["reason"]
            ]
            if any("call assemble" in reason for reason in reasons):
                self.call("assemble")
            raise StepError("perception", "; ".join(reasons) or "the next part is hidden")
        base_from_output = self.pose_of(observed.header.frame_id, 0)
        seen = next(one for one in observed.detections if one.id == label)
        pose, box = (base_from_output @ matrix_of(one) for one in (seen.results[0].pose.pose, seen.bbox.center))
        openings = map(float, values[label]["openings"].split())
        holds = [(base_from_output @ matrix_of(grasp), opening) for grasp, opening in zip(grasps.poses, openings)]
        waypoints = base_from_output @ np.array([matrix_of(waypoint.pose) for waypoint in path.poses])
        step = Step(int(label), pose, box[:3, 3], holds, waypoints, values[label]["joint"])
        if carry := values[label]["regrasp_opening"]:
            prefix = f"{self.get_namespace().strip('/')}/".lstrip("/")
            rest, grasp = (self.pose_of(frame_of(step.label, kind, prefix), self.now()) for kind in ("rest", "regrasp"))
            return step.laid_down(rest, [(grasp, float(carry))])
        return step

    def pose_of(self, frame: str, stamp: int) -> np.ndarray:
        """In the base's frame. The stamp 0 means the latest."""
        question = BASE, frame, Time(nanoseconds=stamp)
        self.wait(lambda: frame == BASE or self.frames.can_transform(*question), f"a transform from {frame} to {BASE}")
        return np.eye(4) if frame == BASE else matrix_of(self.frames.lookup_transform(*question).transform)


def stamp_of(message: Any) -> int:
    return int(Time.from_msg(message.header.stamp).nanoseconds)


def main() -> int:
    """Exits with 0 once every part is done."""
    parser = argparse.ArgumentParser(description="Build the assembler's plan with a Franka arm.")
    parser.add_argument("--arm", default=ARM_ACTION, help="the FollowJointTrajectory action")
    parser.add_argument("--gripper", default=GRIPPER_ACTION, help="the GripperCommand action")
    arguments = parser.parse_args(remove_ros_args()[1:])
    rclpy.init()
    node = ExecutorNode(arguments.arm, arguments.gripper)
    try:
        stopped = build(Executor(node), node, partial(print, flush=True))
    except InputError as error:
        print(f"executor: {error}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, ExternalShutdownException):
        return 130
    print(f"stopped by {stopped.cause}: {stopped}" if stopped else "every part is done")
    return 1 if stopped else 0


if __name__ == "__main__":
    sys.exit(main())
