"""The `assembler` node. It converts, calls and publishes; what to plan, and when, is the Session's business."""

from __future__ import annotations

import threading
import time
import traceback
from collections.abc import Callable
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
from .frames import JUMP_BACK, Frames
from .heartbeat import Heartbeat
from .inbox import LATCHED, Inbox
from .intake import take_in
from .meshes import MeshPublisher
from .parameters import declare_settings, values_of
from .spin import spin
from .worker import Worker

LATENCY = 5 * 10**9  # nanoseconds: a cloud whose stamp is at most so old is on the node's clock


class AssemblerNode(Node):
    def __init__(self) -> None:
        super().__init__(NODE, automatically_declare_parameters_from_overrides=True)
        self.values, self.frames = declare_settings(self), Frames(self)
        self.add_on_set_parameters_callback(self.on_parameters)

        self.lock = threading.RLock()  # guards what follows, which the executor and the worker share
        self.session, self.health, self.frame = Session(Assembler(**self.values)), Health(), ""
        self.cloud: bytes | None = None
        self.received, self.said = 0.0, ""
        self.transforms: list[Any] = []

        self.outputs = {
            name: self.create_publisher(kind, f"assembly/{name}", LATCHED) for name, kind in messages.TOPICS.items()
        }
        self.diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.broadcaster, steady = TransformBroadcaster(self), Clock(clock_type=ClockType.STEADY_TIME)
        self.meshes = MeshPublisher(self, steady)
        self.heartbeat = Heartbeat({self.broadcast: 0.1, self.report: 1.0})
        self.jump = self.get_clock().create_jump_callback(JUMP_BACK, post_callback=self.on_jump_back)
        for name, job in ("assemble", self.replan), ("step_done", self.finish_step):
            serve = partial(self.serve, job)
            self.create_service(Trigger, f"assembly/{name}", serve, callback_group=ReentrantCallbackGroup())
        self.create_service(Trigger, "assembly/clear", self.on_clear)
        self.wake, self.worker = self.create_guard_condition(lambda: None), Worker()
        self.worker.submit(partial(self.attempt, self.session, "warming up", self.session.assembler.warm_up))
        self.inbox = Inbox(self, PointCloud2, "assembly/parts", self.on_cloud, steady)

    def destroy_node(self) -> None:
        self.heartbeat.stop()
        super().destroy_node()

    def on_jump_back(self, _: object) -> None:
        self.worker.submit(lambda: setattr(self.session, "newest", 0))

    def on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        values = self.values | values_of(parameters)
        try:
            if values != self.values:
                assembler = Assembler(**values)
                with self.lock:
                    self.session.assembler, self.values = assembler, values
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        except Exception as error:  # such as a GPU with no room for the weights
            return SetParametersResult(successful=False, reason=f"loading failed: {type(error).__name__}: {error}")
        return SetParametersResult(successful=True)

    def on_cloud(self, data: bytes) -> None:
        self.received = time.monotonic()
        job = partial(self.answer, self.session, data, replan=False)
        self.worker.submit(partial(self.attempt, self.session, "", job), replaceable=True)

    async def serve(
        self, job: Callable[[Session], tuple[bool, str]], _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        """Answer once the worker has done the job, after the clouds that came before it."""
        done: Any = Future()
        session = self.session

        def work() -> None:
            done.set_result(job(session))
            self.wake.trigger()

        self.worker.submit(work)
        response.success, response.message = await done
        return response

    def replan(self, session: Session) -> tuple[bool, str]:
        if self.cloud is None:
            return False, f"there is no usable cloud to plan from; publish one on {self.inbox.topic}"
        refusal = self.attempt(session, "solving", partial(self.answer, session, self.cloud, replan=True))
        placed = session is self.session and bool(session.plan and session.plan.order)
        return placed and not refusal and not session.remark, refusal or self.said

    def finish_step(self, session: Session) -> tuple[bool, str]:
        now = self.get_clock().now()
        # The stamps of a camera that has a clock of its own do not say whether a cloud is from before the release.
        same_clock = 0 <= now.nanoseconds - session.newest < LATENCY
        try:
            session.step_done(now.nanoseconds if same_clock else 0)
        except InputError as error:
            return False, str(error)
        with self.lock:
            if session is self.session:
                self.publish(Header(frame_id=self.frame, stamp=now.to_msg()))
                self.report()
        return session is self.session, self.said

    def on_clear(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self.lock:  # a solve that is under way finds that its session is no longer the node's, and is dropped
            self.session, self.cloud, self.received = Session(self.session.assembler, self.session.plans), None, 0.0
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
            if self.health_with(**changes) != self.health:
                self.report(**changes)
        return refusal

    def answer(self, session: Session, data: bytes, replan: bool) -> None:
        assembler, under_way = session.assembler, session.progress is not None and session.progress.begun
        if session is not self.session:
            return
        seen = take_in(data, assembler.settings, self.frames, self.frame if under_way else "")
        is_late = session.is_out_of_date(seen.stamp)
        with self.lock:
            self.cloud = None if session is not self.session else self.cloud if is_late else data
        if session.progress is None and not assembler.settings.on_request:
            self.report(activity="solving")
        # A plan in another frame says nothing about this cloud: the transform has come, or the camera is another.
        moved_frame = session.progress is not None and not is_late and seen.header.frame_id != self.frame
        if moved_frame and assembler.settings.on_request and not replan:
            raise InputError(
                f"the plan is in frame {self.frame!r} and the cloud in {seen.header.frame_id!r}; call assemble"
            )
        act = session.start if moved_frame else session.replan if replan else session.see
        act(*seen.view, stamp=seen.stamp, **seen.setup)
        with self.lock:
            if session is self.session and session.progress is not None and (replan or not is_late):
                self.publish(seen.header)

    def publish(self, header: Header) -> None:
        self.frame, prefix = header.frame_id, f"{self.get_namespace().strip('/')}/".lstrip("/")
        self.transforms = messages.frames(self.session.progress, self.frame, prefix)
        self.broadcast()
        for name, message in messages.outputs(self.session.progress, header).items():
            self.outputs[name].publish(message)
        self.meshes.show(self.session.plan, prefix)

    def broadcast(self) -> None:
        with self.lock:
            now = self.get_clock().now().to_msg()
            for transform in self.transforms:
                transform.header.stamp = now
            if self.transforms:
                self.broadcaster.sendTransform(self.transforms)

    def health_with(self, **changes: Any) -> Health:
        return replace(self.health, **changes, progress=self.session.progress, remark=self.session.remark)

    def report(self, **changes: Any) -> None:
        with self.lock:
            self.health = self.health_with(**changes)
            age = time.monotonic() - self.received if self.received else None
            status = self.health.status(
                self.get_fully_qualified_name().lstrip("/"), self.session.assembler.settings.method, age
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
