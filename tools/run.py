"""Run a command with ROS 2, the libraries and the built package in reach, setting up whatever is missing."""

from __future__ import annotations

import os
import subprocess
import sys

from environment import ROOT, SetupError, pin_libraries, prepare

USAGE = """\
./run demo [ARGS]         assemble generated parts through the real launch file, and draw the result
./run demo --robot        a simulated arm builds a generated kit, and is filmed
./run test [ARGS]         run every test; ARGS go to pytest
./run COMMAND...          run any command with the package built and sourced
./run --without-ros ...   run a command or the tests without ROS 2, in the newest Python, after `pip install .`
./run pin [--upgrade]     pin newly listed libraries, or raise every pin to its latest release"""


def main(words: list[str]) -> int:
    if without_ros := words[:1] == ["--without-ros"]:
        words = words[1:]
    if not words or words[0] in ("-h", "--help"):
        print(USAGE)
        return 0 if words else 2
    try:
        if words[0] == "pin":
            pin_libraries(*words[1:])
            return 0
        variables = prepare(ros=not without_ros)
    except (SetupError, subprocess.CalledProcessError, OSError) as error:
        print(f"run: set-up failed: {error}\nrun: finished steps are kept; run it again to go on.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nrun: interrupted. Finished steps are kept; run it again to go on.", file=sys.stderr)
        return 130
    if words[0] == "demo" and "--robot" in words:
        words = ["python", "-m", "part_assembly_ros.robot.demo", *(word for word in words[1:] if word != "--robot")]
    elif words[0] == "demo":
        words = ["python", "-m", "part_assembly_ros.ros.demo", *words[1:]]
    elif words[0] == "test":
        os.chdir(ROOT)
        words = ["python", "-m", "pytest", *words[1:]]
    try:
        os.execvpe(words[0], words, variables)
    except OSError as error:
        print(f"run: {words[0]}: {error.strerror}", file=sys.stderr)
        return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
