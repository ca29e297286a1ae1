"""A simulated arm builds kits that are tipped out at random. Needs the extra `robot`, and no ROS."""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from part_assembly_ros.robot.trial import trial
from part_assembly_ros.synthetic.mechanisms.products import pin_plate, write_mechanism

PLAY = (0.2, 0.5)  # millimetres


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kits", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1000, help="of the first kit")
    parser.add_argument("--reference", type=Path, help="your CAD assembly, in place of generated kits")
    arguments, outcomes, counts = parser.parse_args(), Counter[str](), np.zeros(2, int)
    print("| seed | parts | in place | outcome | why |\n| --- | --- | --- | --- | --- |")
    for seed in range(arguments.seed, arguments.seed + arguments.kits):
        with tempfile.TemporaryDirectory() as folder:
            if (reference := arguments.reference) is None:
                rng = np.random.default_rng(seed)
                write_mechanism(pin_plate(rng, rng.uniform(*PLAY), 3 + seed % 6), reference := Path(folder, "kit.glb"))
            errors, stopped = trial(reference, seed)
        outcome = "built" if errors.max() <= 1 else stopped.cause if stopped else "perception"
        why = stopped or ("" if outcome == "built" else f"a part is done, but {errors.max():.1f} tolerances off")
        print(f"| {seed} | {len(errors)} | {np.count_nonzero(errors <= 1)} | {outcome} | {why} |", flush=True)
        outcomes[outcome] += 1
        counts += np.count_nonzero(errors <= 1), len(errors)
    summary = ", ".join(f"{outcome} {count}" for outcome, count in outcomes.most_common())
    print(f"\n{summary}; {counts[0]} of {counts[1]} parts in place")


if __name__ == "__main__":
    main()
