"""The example client builds a table through the real launch file, whatever goes wrong on the way."""

import runpy
from pathlib import Path

import numpy as np
import psutil
import pytest
from objects import Bench, block, scan, table_meshes, write_cad
from planner import running

from part_assembly_ros.geometry.rigid import inverse, motion_of

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/carry_out_plan.py"
ARM = scan(block((0.1, 0.08, 0.2), (0.5, 0.5, 0.9)))


class Robot:
    """It drops its second part."""

    def __init__(self):
        self.bench, self.moves = Bench.of(table_meshes()), 0

    def move(self, move):
        self.moves += 1
        dropped = motion_of(translation=np.array([0, -1.5, 0]))
        self.bench.move(int(move.label), dropped if self.moves == 2 else move.path[-1] @ inverse(move.observed))


def work(planner, robot, until):
    """Every other cloud shows only the arm."""
    client = runpy.run_path(str(EXAMPLE))["PlanExecutor"](robot.move)
    planner.executor.add_node(client)
    planner.wait(client.step_done.service_is_ready)
    for _ in range(8):
        moves = robot.moves
        planner.send(planner.message(robot.bench.clouds()))  # the answer to step_done may overtake the one to this
        planner.wait(lambda moves=moves: client.finished or (robot.moves > moves and client.reply.done()))
        if until(client):
            break
        assert client.reply.result().success
        planner.ask({99: ARM})
    client.destroy_node()
    return client


@pytest.mark.usefixtures("ros")
def test_the_plan_is_finished_despite_a_dropped_part_occlusion_and_a_restart(tmp_path):
    robot, reference = Robot(), f"reference:={write_cad(table_meshes(), tmp_path / 'table.glb')}"
    with running(tmp_path, reference) as planner:
        work(planner, robot, lambda _: robot.moves == 4)
        nodes = psutil.Process(planner.process.pid).children(recursive=True)
        planner.process.terminate()  # as a supervisor does: to the launch process alone
        alive = psutil.wait_procs(nodes, timeout=30)[1]
        assert nodes and [node for node in alive if node.status() != psutil.STATUS_ZOMBIE] == []
    with running(tmp_path, reference) as planner:
        assert work(planner, robot, lambda client: client.finished).finished
    assert robot.moves == 6 and robot.bench.right(dict.fromkeys(robot.bench.meshes, np.eye(4))) == 5
