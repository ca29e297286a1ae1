"""Time and peak memory of each method through each interface, on generated inputs, small and large.

./run python benchmarks/speed.py [--only METHOD ...] [--device cuda] [--plot FILE.png]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))

import numpy as np
import rclpy
from objects import Bench, block, table_meshes, write_cad
from planner import params_file, running

from part_assembly_ros import Assembler
from part_assembly_ros.geometry.rigid import moved
from part_assembly_ros.ros.launching import isolate
from part_assembly_ros.training.bench import laid_out
from part_assembly_ros.training.breaks import broken_object

SIZES = [(2, 1_000), (5, 5_000), (5, 300_000), (5, 3_000_000), (20, 40_000), (60, 120_000)]  # parts, points
PIECES = [(2, 10_000), (8, 40_000), (8, 300_000), (30, 100_000), (100, 300_000)]
METHODS = ["pose_diffusion", "zero_shot", "reference", "matching"]
PEAK = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)"
COMMAND = [sys.executable, "-c", "import sys; from part_assembly_ros.cli.main import main; main()" + PEAK]


def furniture(parts):
    """A table, less some legs, or with a stack of boards of different sizes on it."""
    boards = [block((0.8 - 0.01 * i, 0.5 - 0.005 * i, 0.02), (0, 0, 0.5 + 0.02 * i)) for i in range(parts - 5)]
    return (table_meshes() + boards)[:parts]


def question(method, parts, points, folder):
    if method == "matching":
        pieces = broken_object(7, "pot", parts, points=points)
        return {}, dict(enumerate(map(moved, laid_out(pieces, np.random.default_rng(0)), pieces), 1))
    meshes = furniture(parts)
    settings = {"reference": write_cad(meshes, folder / "cad.glb")} if method == "reference" else {"category": "table"}
    return settings, Bench.of(meshes).clouds(points // parts)


def median_time(work, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def measure(settings, clouds, folder):
    """Seconds in Python, topic to topic, from launch to the first plan, and on the command line; and megabytes."""
    assembler = Assembler(**settings)
    repeats = 5 if assembler.assemble(clouds).seconds < 2 else 1
    in_python = median_time(lambda: assembler.assemble(clouds), repeats)
    started, on_topics = time.perf_counter(), []
    with running(folder, params := params_file(folder, **settings)) as planner:
        planner.ask(clouds)
        from_launch = time.perf_counter() - started
        for _ in range(repeats):
            planner.call("clear")
            message, started = planner.message(clouds), time.perf_counter()
            planner.send(message)
            planner.wait(lambda m=message: planner.answered(m.header.stamp))
            on_topics.append(time.perf_counter() - started)
    files = [folder / f"{label}.npy" for label in clouds]
    for file, cloud in zip(files, clouds.values()):
        np.save(file, cloud)
    started = time.perf_counter()
    words = ["assemble", *files, "--json", "--params-file", params.partition(":=")[2]]
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, check=True)
    assert len(json.loads(done.stdout)["parts"]) == len(clouds)
    return (
        in_python,
        np.median(on_topics),
        from_launch,
        time.perf_counter() - started,
        int(done.stderr.split()[-1]) / 1e3,
    )


def plot(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((11, 4), layout="tight")
    for axes, (name, column) in zip(figure.subplots(1, 2), [("parts", 1), ("points", 2)]):
        for method in dict.fromkeys(row[0] for row in rows):
            axes.loglog(*zip(*[(row[column], row[3]) for row in rows if row[0] == method]), "o", label=method)
        axes.set(xlabel=name, ylabel="seconds, in Python")
        axes.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", type=Path)
    arguments, rows = parser.parse_args(), []
    isolate()
    rclpy.init()
    print(f"--help: {median_time(lambda: subprocess.run(['part-assembly', '--help'], capture_output=True), 5):.2f} s\n")
    print("| method | parts | points | Python | topics | from launch | command line | MB |\n|" + " --- |" * 8)
    for method in arguments.only:
        for parts, points in PIECES if method == "matching" else SIZES:
            with tempfile.TemporaryDirectory() as folder:
                settings, clouds = question(method, parts, points, Path(folder))
                found = measure(settings | {"method": method, "device": arguments.device}, clouds, Path(folder))
            rows.append((method, parts, points, *found))
            times = " | ".join(f"{value:.2f}" for value in found[:4])
            print(f"| {method} | {parts} | {points:,} | {times} | {found[4]:.0f} |", flush=True)
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
