"""How the launch file starts and ends."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from geometry_msgs.msg import PoseArray
from objects import Bench, table_meshes, write_cad
from planner import params_file, running
from rclpy.time import Time

from part_assembly_ros.ros.inbox import LATCHED

pytestmark = pytest.mark.usefixtures("ros")


@pytest.fixture
def bench():
    return Bench.of(table_meshes())


def test_files_are_published_and_assembled_in_a_namespace(tmp_path, bench):
    (folder := tmp_path / "mes pièces").mkdir()
    for label in bench.meshes:
        bench.mesh(label).export(folder / f"{label}.STL", file_type="stl")
    cad = write_cad(table_meshes(), tmp_path / "table.glb")
    with running(tmp_path, f"input:={folder}", f"reference:={cad}", namespace="cell") as planner:
        planner.wait(lambda: planner.frames.can_transform("world", "cell/assembly/part_5/target", Time()))
        late = []
        planner.node.create_subscription(PoseArray, "/cell/assembly/poses", late.append, LATCHED)
        assert len(planner.wait(lambda: late, 10)[0].poses) == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_solve_ends_the_node_cleanly(tmp_path, bench, number):
    with running(tmp_path, "method:=pose_diffusion") as planner:
        planner.send(planner.message(bench.clouds(20_000)))
        node = next(
            child
            for child in psutil.Process(planner.process.pid).children()
            if "assembler" in " ".join(child.cmdline())
        )
        os.kill(node.pid, number)
        assert planner.process.wait(20) == 0
    assert "Traceback" not in planner.log.read_text()


@pytest.mark.parametrize(
    ("settings", "argument", "words"),
    [
        ({"methd": "auto"}, "", "methd"),
        ({"seed": 0}, "params_file:=absent.yaml", "absent.yaml"),
        ({"seed": 0}, "reference:=absent.glb", "absent.glb"),
        ({"method": "matching"}, "input:=absent.ply", "absent.ply"),
    ],
)
def test_a_bad_start_stops_the_launch_and_names_the_cause(tmp_path, settings, argument, words):
    with running(tmp_path, params_file(tmp_path, **settings), *argument.split()) as planner:
        assert planner.process.wait(120) != 0
    assert words in planner.log.read_text() and "Traceback" not in planner.log.read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], ["8 of 8 parts placed by matching"]), (["--object", "gearbox"], ["8 of 8", "screw 8 mm, pitch 1.25"])],
)
def test_the_demo_prints_a_plan_and_draws_it(tmp_path, arguments, words):
    picture = tmp_path / "demo.png"
    done = subprocess.run(
        [sys.executable, "-m", "part_assembly_ros.ros.demo", "--picture", picture, *arguments],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(some in done.stdout for some in words) and picture.stat().st_size > 10_000
