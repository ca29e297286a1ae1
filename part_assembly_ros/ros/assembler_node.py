"""The `assembler` node. It converts, calls and publishes; what to plan, and when, is the Session's business."""

from __future__ import annotations

import threading
import time
import traceback
from dataclasses import replace
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.task import Future
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_ros import TransformBroadcaster

from ..assembler import Assembler
from ..errors import InputError
from ..io.params import NODE
from ..session.session import Session
from . import messages
from .diagnostics import Health
from .frames import Frames
from .inbox import LATCHED, Inbox
from .intake import observe
from .meshes import MeshPublisher
from .parameters import declare_settings, values_of
from .spin import spin
from .worker import Worker


class AssemblerNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE, automatically_declare_parameters_from_overrides=True)
        self.values, self.frames = declare_settings(self), Frames(self)
        self.assembler = Assembler(**self.values)
        self.add_on_set_parameters_callback(self.on_parameters)

        self.lock = threading.RLock()  # guards what follows, which the executor and the worker share
        self.session, self.health, self.frame = Session(), Health(), ""
        self.cloud: bytes | None = None
        self.received, self.said = 0.0, ""
        self.transforms: list[Any] = []

        self.outputs = {
            name: self.create_publisher(kind, f"assembly/{name}", LATCHED) for name, kind in messages.TOPICS.items()
        }
        self.diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.broadcaster, steady = TransformBroadcaster(self), Clock(clock_type=ClockType.STEADY_TIME)
        self.meshes = MeshPublisher(self, steady)
        self.create_timer(0.1, self.broadcast, clock=steady)
        self.create_timer(1.0, self.report, clock=steady)
        self.create_service(Trigger, "assembly/assemble", self.on_assemble, callback_group=ReentrantCallbackGroup())
        self.create_service(Trigger, "assembly/clear", self.on_clear)
        self.wake, self.worker = self.create_guard_condition(lambda: None), Worker()
        self.worker.submit(partial(self.attempt, self.session, "warming up", self.assembler.warm_up))
        self.inbox = Inbox(self, PointCloud2, "assembly/parts", self.on_cloud, steady)

    def on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = self.values | values_of(parameters)
        try:
            if values != self.values:
                self.assembler, self.values = Assembler(**values), values
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        except Exception as error:  # such as a GPU with no room for the weights
            return SetParametersResult(successful=False, reason=f"loading failed: {type(error).__name__}: {error}")
        return SetParametersResult(successful=True)

    def on_cloud(self, data: bytes) -> None:
        self.received = time.monotonic()
        job = partial(self.answer, self.session, data, replan=False)
        self.worker.submit(partial(self.attempt, self.session, "", job), replaceable=True)

    async def on_assemble(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        done: Any = Future()
        session = self.session

        def replan() -> None:
            if self.cloud is None:
                done.set_result((False, f"there is no usable cloud to plan from; publish one on {self.inbox.topic}"))
            else:
                refusal = self.attempt(session, "solving", partial(self.answer, session, self.cloud, replan=True))
                placed = not refusal and session is self.session and bool(session.progress and session.progress.targets)
                done.set_result((placed, refusal or self.said))
            self.wake.trigger()

        self.worker.submit(replan)
        response.success, response.message = await done
        return response

    def on_clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self.lock:  # a solve that is under way finds that its session is no longer the node's, and is dropped
            self.session, self.cloud, self.received = Session(self.session.plans), None, 0.0
            self.publish(Header(frame_id=self.frame, stamp=self.get_clock().now().to_msg()))
            self.report(refusal="")
        response.success, response.message = True, "cleared"
        return response

    def attempt(self, session: Session, activity: str, job: Any) -> str:
        """Run a job on the worker. Whatever goes wrong, the node keeps its plan and names the cause."""
        refusal = ""
        if activity:
            self.report(activity=activity)
        try:
            job()
        except InputError as error:
            refusal = str(error)
        except Exception as error:  # such as a GPU that is out of memory; the next cloud may well work
            refusal = f"the solve failed: {type(error).__name__}: {error}"
            self.get_logger().debug(traceback.format_exc())
        with self.lock:
            changes = {"activity": "", "refusal": refusal if session is self.session else ""}
            if replace(self.health, **changes, progress=self.session.progress) != self.health:  # type: ignore[arg-type]
                self.report(**changes)
        return refusal

    def answer(self, session: Session, data: bytes, replan: bool) -> None:
        assembler, under_way = self.assembler, session.progress is not None and session.progress.begun
        if session is not self.session:
            return
        seen = observe(data, assembler.settings, self.frames, self.frame if under_way else "")
        with self.lock:
            self.cloud = data if session is self.session else None
        if session.progress is None and not assembler.settings.on_request:
            self.report(activity="solving")
        # A plan in another frame says nothing about this cloud: the transform has come, or the camera is another.
        moved_frame = session.progress is not None and seen.header.frame_id != self.frame
        if moved_frame and assembler.settings.on_request and not replan:
            raise InputError(
                f"the plan is in frame {self.frame!r} and the cloud in {seen.header.frame_id!r}; call assemble"
            )
        act = session.start if moved_frame else session.replan if replan else session.see
        act(assembler, seen.scene, seen.stamp)
        with self.lock:
            if session is self.session and session.progress is not None:
                self.publish(seen.header)

    def publish(self, header: Header) -> None:
        self.frame, prefix = header.frame_id, f"{self.get_namespace().strip('/')}/".lstrip("/")
        self.transforms = messages.frames(self.session.progress, self.frame, prefix)
        self.broadcast()
        for name, message in messages.outputs(self.session.progress, header).items():
            self.outputs[name].publish(message)
        self.meshes.show(self.session.progress.plan if self.session.progress else None, prefix)

    def broadcast(self) -> None:
        with self.lock:
            now = self.get_clock().now().to_msg()
            for transform in self.transforms:
                transform.header.stamp = now
            if self.transforms:
                self.broadcaster.sendTransform(self.transforms)

    def report(self, **changes: Any) -> None:
        with self.lock:
            self.health = replace(self.health, **changes, progress=self.session.progress)
            age = time.monotonic() - self.received if self.received else None
            status = self.health.status(
                self.get_fully_qualified_name().lstrip("/"), self.assembler.settings.method, age
            )
            header = Header(stamp=self.get_clock().now().to_msg())
            self.diagnostics.publish(DiagnosticArray(header=header, status=[status]))
            if status.message != self.said:
                self.said = status.message
                if status.level == DiagnosticStatus.OK:
                    self.get_logger().info(status.message)
                elif status.level == DiagnosticStatus.WARN:
                    self.get_logger().warning(status.message)
                else:
                    self.get_logger().error(status.message)


def main() -> None:
    spin(NODE, AssemblerNode)
