"""A camera on an arm, transforms that come late or never, and simulated time, through the real launch file."""

import array
import time
from types import SimpleNamespace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from objects import Bench, table_meshes, write_cad
from planner import running
from rclpy.serialization import serialize_message
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

from part_assembly_ros.geometry.rigid import inverse, motion_of, moved, yaw
from part_assembly_ros.ros.clouds import read_cloud
from part_assembly_ros.ros.label_cloud import LabelCloud
from part_assembly_ros.ros.poses import transform_of

MOUNT = motion_of(yaw(0.4), np.array([0.0, 0.1, 0.05]))


@pytest.fixture(scope="module")
def launch(ros, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    with running(
        folder, f"reference:={write_cad(table_meshes(), folder / 'table.glb')}", "use_sim_time:=true"
    ) as found:
        yield found


class Arm:
    """A camera that is mounted on a wrist. Each test has frames of its own, since TF forgets none."""

    def __init__(self, planner, name):
        self.planner, self.bench = planner, Bench.of(table_meshes())
        self.base, self.wrist, self.camera = (f"{name}_{link}" for link in ("base", "wrist", "camera"))
        self.joints, self.static = TransformBroadcaster(planner.node), StaticTransformBroadcaster(planner.node)
        self.clock = planner.node.create_publisher(Clock, "/clock", 1)
        planner.wait(lambda: self.clock.get_subscription_count() and self.joints.pub_tf.get_subscription_count() > 1)

    def pause(self, seconds):
        until = time.monotonic() + seconds
        self.planner.wait(lambda: time.monotonic() > until)

    def set_time(self, seconds):
        """Until the node's diagnostics show that it has the time."""
        self.now = Time(seconds=seconds).to_msg()
        timer = self.planner.node.create_timer(0.05, lambda: self.clock.publish(Clock(clock=self.now)))
        self.planner.wait(lambda: self.planner.time == self.now)
        self.planner.node.destroy_timer(timer)

    def link(self, parent, child, pose):
        header = Header(frame_id=parent, stamp=self.now)
        return TransformStamped(header=header, child_frame_id=child, transform=transform_of(pose))

    def mount(self):
        self.static.sendTransform(self.link(self.wrist, self.camera, MOUNT))
        self.pause(0.3)

    def report(self, angle):
        self.joints.sendTransform(self.link(self.base, self.wrist, wrist_at(angle)))
        self.pause(0.3)

    def look(self, angle, without=None):
        camera_from_base = inverse(wrist_at(angle) @ MOUNT)
        clouds = {n: moved(camera_from_base, cloud) for n, cloud in self.bench.clouds().items() if n != without}
        message = self.planner.message(clouds, self.camera)
        message.header.stamp = self.now
        self.planner.send(message)

    def answer(self):
        """The plan's frame, number and targets."""
        self.planner.wait(lambda: self.planner.answered(self.now), 60)
        number, targets = self.planner.latest["states"].status[0].values[0].value, self.planner.poses("targets")
        return self.planner.latest["targets"].header.frame_id, number, np.round(list(targets.values()), 6).tolist()


def wrist_at(angle):
    return motion_of(yaw(angle), np.array([angle, 0, 1]))


@pytest.fixture
def arm(launch, request):
    launch.call("clear")
    return Arm(launch, request.node.name[-12:])


def first_plan(arm, seconds):
    arm.set_time(seconds)
    arm.mount()
    arm.report(0.3)
    arm.look(0.3)
    plan = arm.answer()
    assert plan[0] == arm.base and arm.bench.right(arm.planner.motions()) == 5
    return plan


def test_the_camera_is_taken_where_it_was_at_the_clouds_stamp(arm):
    plan = first_plan(arm, 100)
    for seconds, angle in (101, 0.5), (103, 0.9):
        arm.set_time(seconds)
        arm.report(angle)
    arm.now = Time(seconds=102).to_msg()
    arm.look(0.7)
    assert arm.answer() == plan and arm.bench.right(arm.planner.motions()) == 5
    assert set(arm.planner.states().values()) == {"pending"}


def test_a_transform_is_waited_for_and_named_if_it_never_comes(arm):
    plan = first_plan(arm, 200)
    arm.set_time(201)
    arm.look(0.8)
    arm.planner.says(DiagnosticStatus.ERROR, f"no transform from frame '{arm.camera}' to '{arm.base}'")
    arm.set_time(202)
    arm.look(1.1)
    arm.pause(0.5)
    arm.report(1.1)
    assert arm.answer() == plan and arm.bench.right(arm.planner.motions()) == 5


def test_a_tree_that_turns_up_late_gets_a_plan_of_its_own(arm):
    assert arm.planner.set("anchor", 7).successful
    arm.set_time(300)
    arm.look(0.3)
    assert arm.answer()[0] == arm.camera
    arm.set_time(301)
    arm.mount()
    arm.report(0.3)
    arm.look(0.3, without=19)
    frame = arm.answer()[0]
    assert arm.planner.set("anchor", 0).successful
    assert frame == arm.base
    assert list(arm.planner.poses("observed")) == [7, 10, 13, 16]  # part 19 was seen only in the other frame


def test_the_plan_holds_when_simulated_time_jumps_back(arm):
    plan = first_plan(arm, 1000)
    arm.set_time(5)
    arm.look(1.1)  # before TF, which the jump has emptied, knows the arm again
    arm.pause(0.5)
    arm.report(1.1)
    assert arm.answer() == plan and arm.bench.right(arm.planner.motions()) == 5
    assert {found.header.stamp.sec for found in arm.planner.latest["observed"].detections} == {5}


@pytest.mark.usefixtures("ros")
@pytest.mark.parametrize("jump", [0.5, 50])
def test_a_mask_is_never_laid_on_depth_from_before_a_jump(jump):
    node, clouds = LabelCloud(), []
    node.publisher = SimpleNamespace(publish=clouds.append)

    def give(topic, seconds, encoding, pixels):
        header = Header(frame_id="camera", stamp=Time(seconds=seconds).to_msg())
        image = Image(header=header, height=1, width=1, encoding=encoding, data=array.array("B", pixels.tobytes()))
        node.receive(topic, Image, serialize_message(image))

    node.receive("camera_info", CameraInfo, serialize_message(CameraInfo(k=np.eye(3).ravel())))
    for seconds, metres in (10, 1), (10 + jump, 1), (10, 2):
        give("depth", seconds, "32FC1", np.float32(metres))
    give("labels", 10, "mono8", np.uint8(4))
    node.destroy_node()
    assert read_cloud(clouds[0], "label", ()).parts[4].tolist() == [[0, 0, 2]]
