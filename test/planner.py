"""A downstream planner's view of the running launch file, over real DDS."""

import itertools
import time
from contextlib import contextmanager

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_ros import Buffer, TransformListener

from part_assembly_ros.ros.clouds import cloud_message
from part_assembly_ros.ros.inbox import LATCHED
from part_assembly_ros.ros.launching import launched
from part_assembly_ros.ros.messages import TOPICS
from part_assembly_ros.ros.poses import matrix_of

PATIENCE = 300  # seconds; the first solve on a new machine compiles the kernels
numbers = itertools.count()


def params_file(folder, **settings):
    path = folder / f"params{next(numbers)}.yaml"
    path.write_text(yaml.safe_dump({"/**": {"ros__parameters": settings}}))
    return f"params_file:={path}"


@contextmanager
def running(folder, *arguments, namespace=""):
    log = folder / f"launch{next(numbers)}.log"
    with (
        open(log, "w") as output,
        launched(*arguments, *[f"namespace:={namespace}"] * bool(namespace), log=output) as process,
    ):
        planner = Planner(process, log, namespace)
        try:
            yield planner
        finally:
            planner.node.destroy_node()


class Planner:
    def __init__(self, process, log, namespace):
        self.process, self.log, self.latest, self.statuses, self.time = process, log, {}, [], None
        self.node = rclpy.create_node(f"planner{next(numbers)}", namespace=namespace)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        for name, kind in TOPICS.items():
            self.node.create_subscription(
                kind, f"assembly/{name}", lambda m, n=name: self.latest.update({n: m}), LATCHED
            )
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self.note, 50)
        self.frames = Buffer()
        self.listener = TransformListener(self.frames, self.node)
        self.publisher = self.node.create_publisher(PointCloud2, "assembly/parts", 1)

    def note(self, diagnostics):
        self.statuses.extend(diagnostics.status)
        self.time = diagnostics.header.stamp

    def wait(self, condition, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline and self.process.poll() is None, self.log.read_text()[-2000:]
            self.executor.spin_once(timeout_sec=0.01)
        return result

    def request(self, kind, name, request):
        client = self.node.create_client(kind, name)
        self.wait(client.service_is_ready)
        reply = client.call_async(request)
        self.wait(reply.done)
        return reply.result()

    def call(self, name):
        return self.request(Trigger, f"assembly/{name}", Trigger.Request())

    def set(self, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.request(SetParameters, "assembler/set_parameters", request).results[0]

    def header(self, frame="world"):
        return Header(frame_id=frame, stamp=self.node.get_clock().now().to_msg())

    def message(self, clouds, frame="world"):
        labels = np.repeat(list(clouds), [len(cloud) for cloud in clouds.values()])
        return cloud_message(self.header(frame), np.vstack(list(clouds.values())), labels)

    def send(self, message):
        self.wait(self.publisher.get_subscription_count)
        self.statuses.clear()
        self.publisher.publish(message)

    def answered(self, stamp):
        """On every topic that a robot acts on."""
        topics = TOPICS.keys() - {"cloud", "markers"}
        return all(name in self.latest and self.latest[name].header.stamp == stamp for name in topics)

    def answer(self, message):
        self.send(message)
        self.wait(lambda: self.answered(message.header.stamp))

    def ask(self, clouds, frame="world"):
        self.answer(self.message(clouds, frame))

    def says(self, level, words, seconds=30):
        return self.wait(
            lambda: next((s for s in self.statuses if s.level == level and words in s.message), None), seconds
        )

    def poses(self, topic):
        """By label, in the topic's order."""
        return {int(found.id): matrix_of(found.results[0].pose.pose) for found in self.latest[topic].detections}

    def motions(self):
        observed = self.poses("observed")
        return {label: target @ np.linalg.inv(observed[label]) for label, target in self.poses("targets").items()}

    def states(self):
        return {int(status.name): status.message for status in self.latest["states"].status}
