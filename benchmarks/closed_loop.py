"""Latency, backlog and memory of the running node on 1280 x 720 frames, and how a frame's cost grows with its size.

./run python benchmarks/closed_loop.py [--soak MINUTES]
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))

import numpy as np
import psutil
import rclpy
from geometry_msgs.msg import TransformStamped
from objects import Bench, Camera, stool_meshes, write_cad
from planner import running
from rclpy.time import Time
from tf2_ros import StaticTransformBroadcaster

from part_assembly_ros.geometry.rigid import motion_of
from part_assembly_ros.ros.clouds import cloud_message
from part_assembly_ros.ros.launching import isolate
from part_assembly_ros.ros.poses import transform_of

RNG = np.random.default_rng(0)
CAMERA, OPTICAL = Camera.looking_at((0.45, 0.45, 0), 1.9, 25), "camera_optical_frame"


def frame(planner, bench, scale=1.0):
    size = {"width": round(1280 * scale), "height": round(720 * scale), "focal": 780 * scale}
    camera = replace(CAMERA, **size)
    depth, labels = camera.render({label: bench.mesh(label) for label in bench.meshes})
    return cloud_message(planner.header(OPTICAL), camera.rays * RNG.normal(depth, 0.001)[..., None], labels)


def answer_time(planner, message):
    message.header, started = planner.header(OPTICAL), time.perf_counter()
    planner.answer(message)
    return time.perf_counter() - started


def soak(planner, node, frames, minutes):
    sent, lags, memory, started = 0, [], [], time.monotonic()

    def send():
        nonlocal sent
        message, sent = frames[sent % len(frames)], sent + 1
        message.header = planner.header(OPTICAL)
        planner.publisher.publish(message)
        lags.append(
            (Time.from_msg(message.header.stamp) - Time.from_msg(planner.latest["poses"].header.stamp)).nanoseconds
            / 1e9
        )
        memory.append(node.memory_info().rss / 1e6)

    answer_time(planner, frames[0])
    timer = planner.node.create_timer(1 / 30, send)
    planner.wait(lambda: time.monotonic() - started > 60 * minutes, 60 * minutes + 10)
    planner.node.destroy_timer(timer)
    print(f"{sent / 60 / minutes:.1f} Hz for {minutes:g} min, in five spans:")
    print("  age of the last answer, ms:", *(f"{1e3 * np.median(span):.0f}" for span in np.array_split(lags, 5)))
    print(f"  oldest answer: {1e3 * max(lags[30:]):.0f} ms")
    print("  memory, MB:", *(f"{np.median(span):.0f}" for span in np.array_split(memory, 5)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=float, default=0, metavar="MINUTES", help="then stream at 30 Hz for this long")
    minutes = parser.parse_args().soak
    isolate()
    rclpy.init()
    folder, bench = Path(tempfile.mkdtemp()), Bench.of(stool_meshes(), seed=1)
    with running(folder, f"reference:={write_cad(stool_meshes(), folder / 'stool.glb')}") as planner:
        mount = StaticTransformBroadcaster(planner.node)
        mount.sendTransform(
            TransformStamped(header=planner.header(), child_frame_id=OPTICAL, transform=transform_of(CAMERA.pose))
        )
        still = [frame(planner, bench) for _ in range(5)]
        answer_time(planner, still[0])
        node = psutil.Process(planner.process.pid).children()[0]
        print(f"unchanged scene: {1e3 * np.median([answer_time(planner, message) for message in 3 * still]):.0f} ms")
        times, lost = [], 0
        for step in range(8):
            bench.move(7, motion_of(translation=np.array([0.06 * (-1) ** (step + 1), 0, 0])))
            times.append(answer_time(planner, frame(planner, bench)))
            lost += set(planner.states().values()) != {"pending"}
        print(
            f"one part moved: {1e3 * np.median(times):.0f} ms; a part was not pending in {lost} of {len(times)} frames"
        )
        if minutes:
            soak(planner, node, still, minutes)
        for scale in 1, 1.8:
            message, times = frame(planner, bench, scale), []
            for _ in range(3):
                planner.call("clear")
                times.append(answer_time(planner, message))
            peak = next(line for line in Path(f"/proc/{node.pid}/status").read_text().splitlines() if "VmHWM" in line)
            megabytes = int(peak.split()[1]) / 1e3
            print(
                f"a plan from {message.width * message.height:,} points: {np.median(times):.2f} s, {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
