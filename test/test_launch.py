"""The real launch file, as a planner sees it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from objects import Bench, table_meshes
from planner import params_file, running
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from tf2_ros import StaticTransformBroadcaster
from visualization_msgs.msg import MarkerArray

from part_assembly_ros.geometry.rigid import motion_of, moved
from part_assembly_ros.ros.clouds import read_cloud
from part_assembly_ros.ros.inbox import LATCHED
from part_assembly_ros.ros.poses import matrix_of, transform_of

ROOT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture(scope="module")
def launch(ros, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    with running(
        folder, params_file(folder, method="matching", category="table", min_confidence=0), "method:=pose_diffusion"
    ) as planner:
        yield planner


@pytest.fixture
def planner(launch):
    launch.call("clear")
    return launch


@pytest.fixture
def bench():
    return Bench.of(table_meshes())


def stamped(header, child, pose):
    return TransformStamped(header=header, child_frame_id=child, transform=transform_of(pose))


def test_the_next_path_and_the_meshes_are_ready_for_a_planner(planner, bench):
    heard = []
    meshes = planner.node.create_subscription(MarkerArray, "assembly/meshes", heard.append, LATCHED)
    planner.ask(bench.clouds())
    first, target = next(iter(planner.poses("targets").items()))
    path = [matrix_of(pose.pose) for pose in planner.latest["next_path"].poses]
    assert path[-1] == pytest.approx(target) and path[0][2, 3] > target[2, 3] + 0.05
    markers = planner.wait(lambda: heard and heard[-1].markers[1:], 30)
    planner.node.destroy_subscription(meshes)
    assert [marker.header.frame_id for marker in markers] == [f"assembly/part_{n}/observed" for n in bench.meshes]
    corners = np.array([(point.x, point.y, point.z) for point in markers[list(bench.meshes).index(first)].points])
    corners = moved(planner.poses("observed")[first], corners)
    assert np.array([corners.min(0), corners.max(0)]) == pytest.approx(bench.mesh(first).bounds, abs=0.005)
    planner.call("clear")
    planner.wait(lambda: not planner.latest["next_path"].poses, 5)


def test_topics_and_frames_agree_on_a_table(planner, bench):
    planner.ask(bench.clouds())
    targets, labels = planner.poses("targets"), sorted(bench.meshes)
    assert bench.right(planner.motions()) == 5
    assert list(planner.poses("observed")) == labels and planner.states() == dict.fromkeys(labels, "pending")
    for row, label in enumerate(labels):
        approach = matrix_of(planner.latest["approach_poses"].poses[row])
        assert matrix_of(planner.latest["poses"].poses[row]) == pytest.approx(targets[label])
        assert (approach - targets[label])[2, 3] > 0.05
        for kind, pose in (
            ("observed", planner.poses("observed")[label]),
            ("target", targets[label]),
            ("approach", approach),
        ):
            frames = "world", f"assembly/part_{label}/{kind}", Time()
            planner.wait(lambda f=frames: planner.frames.can_transform(*f), 5)
            assert matrix_of(planner.frames.lookup_transform(*frames).transform) == pytest.approx(pose, abs=1e-6)
    status = planner.wait(lambda: next((s for s in planner.statuses if "5 of 5 parts placed" in s.message), None), 5)
    assert "assembler" in status.name and ("method", "pose_diffusion") in [
        (pair.key, pair.value) for pair in status.values
    ]


def test_the_cloud_shows_each_part_at_its_target_and_fits_in_shared_memory(planner, bench):
    planner.ask(bench.clouds(6000))
    planner.wait(lambda: planner.latest["cloud"].header == planner.latest["poses"].header, 10)
    shown, motions = read_cloud(planner.latest["cloud"], "label", ()).parts, planner.motions()
    assert sum(map(len, shown.values())) == pytest.approx(16_000, abs=5) and list(shown) == list(bench.meshes)
    for label, points in shown.items():
        bounds = np.array([points.min(0), points.max(0)])
        assert bounds == pytest.approx(bench.mesh(label, motions[label]).bounds, abs=0.01)


def test_the_example_node_prints_each_move(planner, bench):
    planner.ask(bench.clouds())
    with subprocess.Popen(
        [sys.executable, ROOT / "examples/print_moves.py"], stdout=subprocess.PIPE, text=True
    ) as example:
        lines = [example.stdout.readline() for _ in range(5)]
        example.terminate()
    assert [line.split(":")[0] for line in lines] == [f"part {label}" for label in planner.poses("targets")]
    assert all("pick at" in line and "approach from" in line and "place at" in line for line in lines)


def test_a_bad_cloud_changes_only_the_diagnostics(planner, bench):
    planner.ask(bench.clouds())
    before, unlabelled, frameless = (
        planner.latest["poses"],
        planner.message(bench.clouds()),
        planner.message(bench.clouds(), ""),
    )
    unlabelled.fields.pop()
    for message, words in (unlabelled, "no field 'label'"), (frameless, "no frame"):
        planner.send(message)
        planner.says(DiagnosticStatus.ERROR, words)
    assert planner.latest["poses"] == before
    planner.ask(bench.clouds())
    assert np.allclose([matrix_of(p) for p in planner.latest["poses"].poses], [matrix_of(p) for p in before.poses])
    assert "Traceback" not in planner.log.read_text()


def test_a_best_effort_camera_is_heard(planner, bench):
    camera, message = (
        planner.node.create_publisher(PointCloud2, "assembly/parts", qos_profile_sensor_data),
        planner.message(bench.clouds(500)),
    )
    timer = planner.node.create_timer(0.2, lambda: camera.publish(message))
    planner.wait(lambda: planner.answered(message.header.stamp), 60)
    planner.node.destroy_timer(timer)
    planner.node.destroy_publisher(camera)
    assert len(planner.poses("observed")) == 5


def test_assemble_plans_again_and_clear_forgets(planner, bench):
    def number():
        return int(planner.latest["states"].status[0].values[0].value)

    planner.ask(bench.clouds())
    first = number()
    assert planner.call("assemble").success
    planner.wait(lambda: number() == first + 1, 5)
    planner.call("clear")
    planner.wait(lambda: not planner.latest["poses"].poses and not planner.latest["targets"].detections, 5)
    reply = planner.call("assemble")
    assert not reply.success and "no usable cloud" in reply.message


def test_parameters_take_effect_or_are_refused(planner, bench):
    refused = planner.set("min_confidence", 2)
    assert not refused.successful and "between 0 and 1" in refused.reason
    assert planner.set("min_confidence", 1).successful
    planner.ask(bench.clouds())
    assert planner.set("min_confidence", 0.0).successful
    assert set(planner.states().values()) == {"unplaced"}
    assert [matrix_of(pose) for pose in planner.latest["poses"].poses][0] == pytest.approx(planner.poses("observed")[7])
    planner.says(DiagnosticStatus.WARN, "7, 10, 13, 16, 19")


def test_a_site_frame_is_built_on(planner, bench):
    static = StaticTransformBroadcaster(planner.node)
    static.sendTransform(stamped(planner.header(), "jig", motion_of(translation=np.array([-2, 0, 0.3]))))
    assert planner.set("site_frame", "jig").successful
    planner.ask(bench.clouds())
    assert planner.set("site_frame", "").successful
    assert planner.poses("targets")[7][:3, 3] == pytest.approx([-2, 0, 0.32], abs=0.01)
