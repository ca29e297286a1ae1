"""Play the robot: look through a camera, move each part as told, and check every move with exact mesh booleans."""

import array

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from objects import Bench, Camera, block, overlap_volume, shrunk, stool_meshes, write_cad
from planner import running
from rclpy.duration import Duration
from rclpy.time import Time
from scipy import ndimage
from sensor_msgs.msg import CameraInfo, Image
from tf2_ros import StaticTransformBroadcaster

from part_assembly_ros.geometry.rigid import motion_of
from part_assembly_ros.ros.poses import matrix_of, transform_of

MARGIN = 0.002  # metres off each face: what a noisy view may misjudge
OPTICAL = "camera_optical_frame"


class Robot:
    def __init__(self, planner):
        self.planner, self.bench, self.rng = planner, Bench.of(stool_meshes(), seed=1), np.random.default_rng(0)
        self.camera = Camera.looking_at((0.45, 0.45, 0), 1.9, 25)
        self.mount = StaticTransformBroadcaster(planner.node)
        mounted = TransformStamped(
            header=planner.header("base"), child_frame_id=OPTICAL, transform=transform_of(self.camera.pose)
        )
        self.mount.sendTransform(mounted)
        topics = {"labels": Image, "depth": Image, "info": CameraInfo}
        self.publishers = {
            name: planner.node.create_publisher(kind, f"camera/{name}", 1) for name, kind in topics.items()
        }
        planner.wait(lambda: all(publisher.get_subscription_count() for publisher in self.publishers.values()))
        planner.wait(lambda: planner.node.count_subscribers("/assembly/parts"))

    def look(self, gripper=None):
        """Noise, holes, masks that bleed and are numbered anew each time, and a mask stamped a little late."""
        meshes = [self.bench.mesh(label) for label in self.bench.meshes] + [gripper] * bool(gripper)
        self.numbers = dict(zip((1 + self.rng.permutation(9)).tolist(), [*self.bench.meshes, None]))
        depth, labels = self.camera.render(dict(zip(self.numbers, meshes)))
        depth = (1000 * depth + self.rng.normal(0, 0.8, depth.shape)).round().astype("u2")
        depth[ndimage.binary_dilation(self.rng.random(depth.shape) < 0.002, iterations=2)] = 0
        labels = np.where(labels > 0, labels, ndimage.maximum_filter(labels, 5)).astype("u1")
        header, late = self.planner.header(OPTICAL), self.planner.header(OPTICAL)
        late.stamp = (Time.from_msg(header.stamp) + Duration(seconds=0.01)).to_msg()
        size, focal = {"width": self.camera.width, "height": self.camera.height}, self.camera.focal
        messages = {
            "info": CameraInfo(header=header, k=[focal, 0.0, 319.5, 0.0, focal, 239.5, 0.0, 0.0, 1.0], **size),
            "depth": Image(header=header, encoding="16UC1", step=1280, data=array.array("B", depth.tobytes()), **size),
            "labels": Image(header=late, encoding="mono8", step=640, data=array.array("B", labels.tobytes()), **size),
        }

        def publish():
            for name, message in messages.items():
                self.publishers[name].publish(message)

        publish()
        timer = self.planner.node.create_timer(2.0, publish)  # a camera does not stop after one frame
        self.planner.wait(lambda: self.planner.answered(header.stamp))
        self.planner.node.destroy_timer(timer)

    def put(self, label, part):
        row = list(self.planner.poses("observed")).index(label)
        approach = (matrix_of(self.planner.latest["approach_poses"].poses[row]) - self.planner.poses("targets")[label])[
            :3, 3
        ]
        self.bench.move(part, self.planner.motions()[label])
        others = [shrunk(self.bench.mesh(other), MARGIN) for other in self.bench.meshes if other != part]
        for share in np.linspace(1, 0, 11):
            moving = shrunk(self.bench.mesh(part, motion_of(translation=share * approach)), MARGIN)
            assert moving.bounds[0, 2] > -MARGIN
            assert all(overlap_volume(moving, other) < 1e-10 for other in others)


@pytest.mark.usefixtures("ros")
def test_a_robot_builds_a_stool_from_what_its_camera_sees(tmp_path):
    cad = write_cad(stool_meshes(), tmp_path / "stool.glb")
    with running(
        tmp_path, f"reference:={cad}", "labels:=camera/labels", "depth:=camera/depth", "camera_info:=camera/info"
    ) as planner:
        robot = Robot(planner)
        robot.look()
        parts, targets = robot.numbers, planner.poses("targets")
        assert planner.latest["targets"].header.frame_id == "base" and len(targets) == 4
        for label in targets:
            assert planner.states()[label] == "pending"
            robot.put(label, parts[label])
            robot.look(gripper=block((0.08, 0.05, 0.15), (0.5, 0.3, 0.5)))
            assert planner.states()[label] == "done"
            assert np.allclose(list(planner.poses("targets").values()), list(targets.values()), atol=1e-6)
        assert robot.bench.right(dict.fromkeys(robot.bench.meshes, np.eye(4))) == 4

        for part in robot.bench.meshes:
            robot.bench.move(part, motion_of(translation=np.array([0.03, 0.02, 0])))
        robot.look()
        planner.says(DiagnosticStatus.WARN, "bumped")
        assert not planner.poses("targets")
