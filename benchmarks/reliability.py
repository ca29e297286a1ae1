"""How often pose diffusion is right at each confidence, on a folder of assemblies or on generated furniture.

./run python benchmarks/reliability.py [DIR] [--objects N]
"""

import argparse
from pathlib import Path

import numpy as np

from part_assembly_ros import Assembler
from part_assembly_ros.evaluation.trial import trial
from part_assembly_ros.io.parts import read_parts
from part_assembly_ros.training.assemblies import Assemblies

EDGES = [0.1, 0.3, 0.5, 0.7, 0.9]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--objects", type=int, default=100)
    arguments, rng = parser.parse_args(), np.random.default_rng(2024)
    if arguments.folder:
        paths = sorted(arguments.folder.iterdir())[: arguments.objects]
        objects = [[rng.permutation(part.points)[:1000] for part in read_parts(path)] for path in paths]
    else:
        objects = [Assemblies([], 1).draw(rng)[1] for _ in range(arguments.objects)]
    assembler = Assembler(method="pose_diffusion", collision_free=False)
    trials = [trial(assembler.assemble, clouds, "scratch", rng) for clouds in objects]
    right = np.concatenate([one.scores.strict & (one.scores.strict.sum() > 1) for one in trials])
    bins = np.digitize(np.concatenate([one.confidences for one in trials]), EDGES)
    print("| confidence |", " | ".join(f"{a} to {b}" for a, b in zip([0, *EDGES], [*EDGES, 1])), "|")
    cells = [
        f"{100 * right[bins == i].mean():.0f}% of {(bins == i).sum()}" if i in bins else ""
        for i in range(len(EDGES) + 1)
    ]
    print("| right |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
