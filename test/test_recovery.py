"""The node outlives an error inside a method. It runs in this process, so that the error can be planted."""

import threading
from types import SimpleNamespace

import pytest
import torch
from diagnostic_msgs.msg import DiagnosticStatus
from objects import Bench, table_meshes, write_cad
from planner import PATIENCE, Planner
from rclpy.executors import SingleThreadedExecutor

from part_assembly_ros import Assembler
from part_assembly_ros.ros import assembler_node

ERRORS = [torch.cuda.OutOfMemoryError("CUDA out of memory"), MemoryError(), IndexError("index 9 is out of bounds")]


@pytest.fixture
def faults():
    """Each is raised once, by the next solve or the next loading of a method."""
    return []


@pytest.fixture
def planner(ros, faults, tmp_path, monkeypatch):
    cad = write_cad(table_meshes(), tmp_path / "table.glb")

    class Faulty(Assembler):
        def __init__(self, **settings):
            if faults:
                raise faults.pop()
            super().__init__(reference=cad, **settings)

        def propose(self, scene):
            if faults:
                raise faults.pop()
            return super().propose(scene)

    monkeypatch.setattr(assembler_node, "Assembler", Faulty)
    node, executor, stop = assembler_node.AssemblerNode(), SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin():
        while not stop.is_set():
            executor.spin_once(0.05)

    (thread := threading.Thread(target=spin)).start()
    (log := tmp_path / "log").touch()
    planner = Planner(SimpleNamespace(poll=lambda: None if thread.is_alive() else 1), log, "")
    yield planner
    stop.set()
    thread.join()
    node.destroy_node()
    planner.node.destroy_node()


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_a_failed_solve_is_named_and_the_next_cloud_works(planner, faults, error):
    bench = Bench.of(table_meshes())
    planner.says(DiagnosticStatus.OK, "waiting for a cloud", PATIENCE)
    faults.append(error)
    planner.send(planner.message(bench.clouds()))
    assert str(error) in planner.says(DiagnosticStatus.ERROR, f"the solve failed: {type(error).__name__}").message
    assert not planner.latest
    planner.ask(bench.clouds())
    planner.says(DiagnosticStatus.OK, "5 of 5 parts placed")
    assert bench.right(planner.motions()) == 5


def test_a_failed_request_keeps_the_plan(planner, faults):
    planner.ask(Bench.of(table_meshes()).clouds())
    before = planner.latest["targets"]
    faults.append(ERRORS[0])
    reply = planner.call("assemble")
    assert not reply.success and "CUDA out of memory" in reply.message and planner.latest["targets"] == before
    assert planner.call("assemble").success


def test_a_setting_whose_method_cannot_be_loaded_is_refused(planner, faults):
    faults.append(ERRORS[0])
    refused = planner.set("seed", 1)
    assert not refused.successful and "CUDA out of memory" in refused.reason
    planner.ask(Bench.of(table_meshes()).clouds())
    assert len(planner.poses("targets")) == 5
