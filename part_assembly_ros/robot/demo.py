"""`./run demo --robot`: the cell, the assembler and the executor build a kit over ROS, each in its own process."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rclpy
import yaml

from ..errors import InputError
from ..ros.launching import isolate, launched
from ..synthetic.mechanisms.products import pin_plate, write_mechanism
from .cell import Cell
from .cell_node import SITE_FRAME, CellNode
from .film import Film
from .panda import BASE
from .trial import SETTINGS, parts_of

PLAY = 0.3  # millimetres


def run(cell: Cell, reference: Path, folder: Path) -> int:
    """Returns the executor's exit status."""
    params = folder / "cell.yaml"
    params.write_text(
        yaml.safe_dump({"/**": {"ros__parameters": SETTINGS | {"reach_frame": BASE, "site_frame": SITE_FRAME}}})
    )
    camera = "labels:=none", "depth:=camera/depth", "camera_info:=camera/camera_info"
    isolate()
    rclpy.init()
    node = CellNode(cell)
    with (
        tempfile.TemporaryFile("w+") as log,
        launched(f"reference:={reference}", f"params_file:={params}", *camera, log=log) as assembler,
        subprocess.Popen([sys.executable, "-m", f"{__package__}.executor_node"]) as executor,
    ):
        try:
            while executor.poll() is None and assembler.poll() is None:
                rclpy.spin_once(node, timeout_sec=0.1)
        finally:
            executor.terminate()
        if assembler.poll() is not None:
            log.seek(0)
            raise InputError(f"the assembler stopped. The launch said:\n{log.read()}")
    return executor.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run demo --robot", description="A simulated arm builds a kit.")
    parser.add_argument("--reference", type=Path, help="your CAD assembly, in place of a generated kit")
    parser.add_argument("--parts", type=int, choices=range(3, 9), default=3, help="of the generated kit")
    parser.add_argument("--seed", type=int, default=0, help="for the kit, and for how its parts fall")
    parser.add_argument("--picture", default="robot.gif", help="the animation; empty for none")
    arguments = parser.parse_args()
    try:
        if arguments.seed < 0:
            raise InputError(f"the seed must be 0 or more, not {arguments.seed}")
        if (picture := Path(arguments.picture)).name and not (picture.suffix == ".gif" and picture.parent.is_dir()):
            raise InputError(f"the picture must be a .gif in a folder that exists, not {picture}")
        with tempfile.TemporaryDirectory() as folder:
            if (reference := arguments.reference) is None:
                kit = pin_plate(np.random.default_rng(arguments.seed), PLAY, arguments.parts)
                write_mechanism(kit, reference := Path(folder, "kit.glb"))
            film = Film(cell := Cell(parts_of(reference), arguments.seed))
            print("starting; the first run compiles kernels, which takes a minute or two", flush=True)
            status = run(cell, reference.resolve(), Path(folder))
    except InputError as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    errors = cell.errors()
    print(f"{np.count_nonzero(errors <= 1)} of {len(errors)} parts are within the tolerance")
    if picture.name:
        film.write(picture)
        print(f"wrote {picture}")
    return int(status != 0 or errors.max() > 1)


if __name__ == "__main__":
    sys.exit(main())
