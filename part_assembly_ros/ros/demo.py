"""`./run demo`: start the launch file on generated parts, listen as a planner would, print the plan and draw it."""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from ..errors import InputError
from ..geometry.box import Box
from ..geometry.rigid import inverse, moved
from ..io.picture import check_picture, write_picture
from ..io.report import table
from ..plan import Joint, PartPlan, Plan
from ..synthetic.bench import DEMO_OBJECTS
from ..synthetic.mechanisms.products import gearbox, write_mechanism
from .clouds import read_cloud
from .inbox import LATCHED
from .launching import isolate, launched
from .messages import TOPICS
from .poses import matrix_of

PATIENCE = 900  # seconds; the first run compiles the kernels


def launch_arguments(name: str, folder: Path) -> list[str]:
    """The gearbox's CAD is written into the folder."""
    if name == "gearbox":
        return [f"demo:={name}", f"reference:={write_mechanism(gearbox(), folder / 'gearbox.glb')}"]
    return [f"demo:={name}", *["method:=pose_diffusion", "category:=table"] * (name == "table")]


def listen(arguments: list[str]) -> Plan:
    isolate()
    rclpy.init()
    node, heard, health = rclpy.create_node("demo"), dict[str, Any](), dict[str, Any]()
    for topic, kind in TOPICS.items():
        node.create_subscription(kind, f"/assembly/{topic}", partial(heard.__setitem__, topic), LATCHED)

    def note(message: DiagnosticArray) -> None:
        status = message.status[0]
        health.update({pair.key: pair.value for pair in status.values}, message=status.message)
        if status.level == DiagnosticStatus.ERROR:
            raise InputError(status.message)

    node.create_subscription(DiagnosticArray, "/diagnostics", note, 10)
    print("ros2 launch part_assembly_ros assemble.launch.py", *arguments)
    with tempfile.TemporaryFile("w+") as log, launched(*arguments, log=log) as process:
        deadline, said = time.monotonic() + PATIENCE, ""
        while len(heard) < len(TOPICS) or not health.get("solve_seconds"):
            if process.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                raise InputError(f"no plan came. The launch said:\n{log.read()}")
            rclpy.spin_once(node, timeout_sec=0.1)
            if health.get("activity") == "warming up" != said:
                print(
                    f"{(said := 'warming up')}; the first run compiles kernels, which takes a minute or two", flush=True
                )
    rclpy.shutdown()
    return plan_from(heard, health["method"], float(health["solve_seconds"]))


def plan_from(heard: dict[str, Any], method: str, seconds: float) -> Plan:
    clouds, order = read_cloud(heard["cloud"], "label", ()).parts, [int(d.id) for d in heard["targets"].detections]
    parts = {}
    for seen, pose, start, state in zip(
        heard["observed"].detections, heard["poses"].poses, heard["approach_poses"].poses, heard["states"].status
    ):
        label, observed, target = int(seen.id), matrix_of(seen.results[0].pose.pose), matrix_of(pose)
        size, values = seen.bbox.size, {pair.key: pair.value for pair in state.values}
        inwards = (target - matrix_of(start))[:3, 3]
        parts[label] = PartPlan(
            label=label,
            observed=observed,
            box=Box(inverse(observed) @ matrix_of(seen.bbox.center), np.array([size.x, size.y, size.z])),
            motion=target @ inverse(observed),
            placed=label in order,
            confidence=seen.results[0].hypothesis.score,
            path=np.array([matrix_of(start), target])[: 2 * (state.message == "pending")],
            guess=target @ inverse(observed),
            reason=values["reason"],
            name=seen.results[0].hypothesis.class_id,
            joint=Joint(values["joint"]),
            axis=None if values["joint"] == Joint.PLACE else inwards / np.linalg.norm(inwards),
            depth=float(values["depth"]),
            pitch=float(values["pitch"]),
            points=moved(inverse(target), clouds[label]),
            second_hand=values["second_hand"] == "true",
        )
    return Plan(parts, order, method, seconds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run demo", description="Assemble generated parts through the launch file.")
    parser.add_argument("--object", choices=DEMO_OBJECTS, default=DEMO_OBJECTS[0])
    parser.add_argument("--picture", type=Path, default=Path("demo.png"), help="a .png, or a .gif of every step")
    arguments = parser.parse_args()
    try:
        check_picture(arguments.picture)
        with tempfile.TemporaryDirectory() as folder:
            plan = listen(launch_arguments(arguments.object, Path(folder)))
    except InputError as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    write_picture(arguments.picture, plan)
    print(f"\n{table(plan)}\nwrote {arguments.picture}")
    return 0 if plan.order else 1


if __name__ == "__main__":
    sys.exit(main())
