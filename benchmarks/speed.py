"""Time and peak memory of each method through each interface, on generated inputs, beside Open3D's registration.

./run python benchmarks/speed.py [--only METHOD ...] [--device cuda] [--plot FILE.png]

Prints Markdown tables. Everything is timed with its kernels compiled, and each interface in a process of its own.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1] / "test"))

import numpy as np

from part_assembly_ros import Assembler
from part_assembly_ros.geometry.rigid import moved
from part_assembly_ros.preparation.scene import Scene

OPEN3D = "Open3D"
MOST_PARTS = {"reference": 100, "matching": 100, "pose_diffusion": 64, "zero_shot": 64, "auto": 0, OPEN3D: 100}
PARTS, POINTS_A_PART = (2, 5, 20, 100), 2000
POINTS, FEW_PARTS = (1000, 300_000, 3_000_000), 5
USUAL = FEW_PARTS, FEW_PARTS * POINTS_A_PART  # lies on both curves
REPEATS, REPEAT_FOR = 5, 1.0  # at most so many runs, of which none starts after so many seconds
COMMAND = "from part_assembly_ros.cli.main import main; assert not main(); print(open('/proc/self/status').read())"


@dataclass
class Case:
    method: str
    size: tuple[int, int]  # the parts and points asked for; a break may give fewer pieces
    settings: dict
    files: list[Path]  # a part each
    models: list[np.ndarray]  # each part in its assembled pose, for Open3D

    def clouds(self):
        return {label: np.load(file) for label, file in enumerate(self.files, 1)}


@dataclass
class Cost:
    seconds: float
    megabytes: float
    outside: float = 0.0  # the seconds that are not the method's or placement's
    placed: int = 0


def rack(parts, rng):
    """Shelves of different sizes, each on four posts."""
    from objects import block

    meshes, level = [], 0.0
    while len(meshes) < parts:
        (x, y), height, post = rng.uniform([0.7, 0.4], [1.0, 0.6]), rng.uniform(0.2, 0.4), rng.uniform(0.04, 0.07)
        meshes.append(block((x, y, 0.03), (0, 0, level - 0.015)))
        corners = [(0.3 * a, 0.15 * b, level - 0.03 - height / 2) for a in (-1, 1) for b in (-1, 1)]
        meshes += [block((post, post, height), corner) for corner in corners]
        level -= 0.03 + height
    return meshes[:parts]


def generated(method, parts, points, folder, device):
    from objects import scan, write_cad

    from part_assembly_ros.synthetic.bench import laid_out
    from part_assembly_ros.synthetic.fractures.breaking import broken_object

    rng, models = np.random.default_rng(parts), []
    settings = {"method": method, "device": device}
    (folder := folder / f"{method}-{parts}-{points}").mkdir()
    if method in ("matching", "auto"):
        clouds = broken_object(parts, "pot", parts, points=points)
    else:
        meshes = rack(parts, rng)
        clouds, models = [scan(mesh, points // parts) for mesh in meshes], [scan(mesh, 2000, 1) for mesh in meshes]
        settings |= (
            {"reference": write_cad(meshes, folder / "cad.glb")} if method == "reference" else {"category": "table"}
        )
    files = [folder / f"{label}.npy" for label in range(len(clouds))]
    for file, cloud, motion in zip(
        files, clouds, laid_out([cloud[:: len(cloud) // 2000 + 1] for cloud in clouds], rng)
    ):
        np.save(file, moved(motion, cloud).astype(np.float32))
    return Case(method, (parts, points), settings, files, models)


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def repeated(work):
    """What `work` returns in each of a few runs."""
    started, results = time.perf_counter(), [work()]
    while len(results) < REPEATS and time.perf_counter() - started < REPEAT_FOR:
        results.append(work())
    return results


def median_time(work):
    return float(np.median(repeated(lambda: timed(work)[0])))


def peak_in(status):
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def peak_since_last(pid="self"):
    megabytes = peak_in(Path(f"/proc/{pid}/status").read_text())
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # which resets the peak
    return megabytes


def in_python(case):
    assembler, clouds = Assembler(**case.settings), case.clouds()
    assembler.warm_up()
    runs = repeated(lambda: timed(lambda: assembler.assemble(clouds)))
    preparing = median_time(lambda: Scene.of(clouds))
    return Cost(float(np.median([run[0] for run in runs])), peak_since_last(), preparing, len(runs[0][1].order))


def with_open3d(case):
    """FPFH, RANSAC and ICP as in its tutorial, of each part to its own model: it is told which that is."""
    import open3d

    steps, clouds = open3d.pipelines.registration, case.clouds()
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)

    def described(points, cell):
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points.astype(float))).voxel_down_sample(cell)
        cloud.estimate_normals(open3d.geometry.KDTreeSearchParamHybrid(2 * cell, 30))
        return cloud, steps.compute_fpfh_feature(cloud, open3d.geometry.KDTreeSearchParamHybrid(5 * cell, 100))

    def register():
        for points, model in zip(clouds.values(), case.models):
            cell = np.linalg.norm(np.ptp(model, axis=0)) / 40
            (source, features), (target, known) = described(points, cell), described(model, cell)
            checks = [
                steps.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                steps.CorrespondenceCheckerBasedOnDistance(1.5 * cell),
            ]
            rough = steps.registration_ransac_based_on_feature_matching(
                source, target, features, known, True, 1.5 * cell, checkers=checks
            )
            steps.registration_icp(
                source, target, cell, rough.transformation, steps.TransformationEstimationPointToPlane()
            )

    return Cost(median_time(register), peak_since_last())


def on_the_command_line(case):
    flags = [f"--{name}={value}" for name, value in case.settings.items()]
    words = [sys.executable, "-c", COMMAND, "assemble", *case.files, "--json", *flags]
    seconds, output = timed(lambda: subprocess.check_output(words, text=True))
    assert len(json.loads(output.splitlines()[0])["parts"]) == len(case.files)
    return Cost(seconds, peak_in(output))


def on_topics(cases, folder):
    """The seconds from launch to the first case's plan, and each case's cost on that same node."""
    import psutil
    from planner import params_file, running

    def answer(message):
        planner.call("clear")
        message.header = planner.header()
        seconds, _ = timed(lambda: planner.answer(message))
        solve = planner.wait(
            lambda: [p.value for s in planner.statuses for p in s.values if p.key == "solve_seconds" and p.value]
        )
        return seconds, seconds - float(solve[-1])

    started, costs = time.perf_counter(), []
    with running(folder, params_file(folder, **cases[0].settings)) as planner:
        planner.ask(cases[0].clouds())
        first_plan = time.perf_counter() - started
        node = psutil.Process(planner.process.pid).children()[0].pid
        for case in cases:
            if reference := case.settings.get("reference"):
                assert planner.set("reference", reference).successful
            message = planner.message(case.clouds())
            seconds, outside = np.median(repeated(lambda m=message: answer(m)), axis=0)
            costs.append(Cost(seconds, peak_since_last(node), outside))
    return first_plan, costs


def measure(method, folder, device):
    """A row for each size, and the seconds from launch to the first plan."""
    most = MOST_PARTS[method]
    sizes = {(n, n * POINTS_A_PART) for n in np.minimum(PARTS, most).tolist()} | {(FEW_PARTS, n) for n in POINTS}
    # Small ones first, since a process keeps some of the memory that it has used.
    sizes = sorted(sizes if most else [USUAL], key=lambda size: (size != USUAL, size[1]))
    cases = [generated(method, *size, folder, device) for size in sizes]
    for batch in cases[:1], cases:  # the first compiles whatever is not yet cached, which takes memory
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            costs = process.map(with_open3d if method == OPEN3D else in_python, batch)
            rows = [{"case": case, "Python": cost} for case, cost in zip(batch, costs)]
    first_plan = None
    if method != OPEN3D:
        first_plan, costs = on_topics(cases, folder)
        for row, cost in zip(rows, costs):
            row |= {"topics": cost, "command line": on_the_command_line(row["case"])}
    return sorted(rows, key=lambda row: row["case"].size), first_plan


def ros_adds(row):
    return row["topics"].outside - row["Python"].outside


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_row(row):
    case, costs = row["case"], [row.get(name) for name in ("Python", "topics", "command line")]
    ours = ["", ""] if case.method == OPEN3D else [row["Python"].placed, f"{1e3 * ros_adds(row):.0f} ms"]
    cells = [f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" if cost else "" for cost in costs]
    line(case.method, len(case.files), f"{case.size[1]:,}", ours[0], *cells, ours[1])


def print_aims(rows, first_plans):
    helping = median_time(lambda: subprocess.check_output(["part-assembly", "--help"]))
    print(f"\n`part-assembly --help` takes {helping:.2f} s (aim: 0.3 s).\n")
    line("method", "launch to first plan (aim: 8 s)", "ROS adds (aim: 30 ms)", "the node's peak (aim: 1,500 MB)")
    line(*["---"] * 4)
    for method, seconds in first_plans.items():
        own = [row for row in rows if row["case"].method == method]
        usual = next(row for row in own if row["case"].size == USUAL)
        peak = max(row["topics"].megabytes for row in own)
        line(method, f"{seconds:.1f} s", f"{1e3 * ros_adds(usual):.0f} ms", f"{peak:.0f} MB")
    print(f"\nThe times are for {USUAL[0]} parts of {USUAL[1]:,} points in all; the peak is over every size.")


def plot(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((10, 7), layout="tight")
    curves = [
        (f"parts, of {POINTS_A_PART:,} points each", 0, lambda parts, points: points == parts * POINTS_A_PART),
        (f"points, in {FEW_PARTS} parts", 1, lambda parts, points: parts == FEW_PARTS),
    ]
    for pair, quantity in zip(figure.subplots(2, 2, sharex="col", sharey="row"), ("seconds", "megabytes")):
        for axes, (title, index, on_curve) in zip(pair, curves):
            for colour, method in enumerate(MOST_PARTS):
                own = [row for row in rows if row["case"].method == method and on_curve(*row["case"].size)]
                for interface, style in {"Python": "o-", "topics": "x--", "command line": ".:"}.items():
                    if len(own) > 1 and interface in own[0]:
                        x, y = zip(*[(row["case"].size[index], getattr(row[interface], quantity)) for row in own])
                        axes.loglog(x, y, style, color=f"C{colour}", label=method if interface == "Python" else None)
            axes.set(xlabel=title, ylabel=quantity)
    figure.axes[0].legend()
    figure.suptitle("Python (solid), topic to topic (dashed), command line (dotted)")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=list(MOST_PARTS), choices=MOST_PARTS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--plot", type=Path, default=Path("speed.png"))
    arguments, rows, first_plans = parser.parse_args(), [], {}

    import rclpy

    with mock.patch.dict(os.environ):  # the nodes' package limits numpy's threads, which the other interfaces do not
        from part_assembly_ros.ros.launching import isolate

    isolate()
    rclpy.init()
    line("method", "parts", "points", "placed", "Python", "topic to topic", "command line", "ROS adds")
    line(*["---"] * 8)
    for method in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            own, first_plan = measure(method, Path(folder), arguments.device)
        for row in own:
            print_row(row)
        rows += own
        first_plans |= {method: first_plan} if first_plan else {}
    print_aims(rows, first_plans)
    plot(rows, arguments.plot)


if __name__ == "__main__":
    main()
