"""Draw shapes from a zero-shot prior, and score them against held-out ones as Yang et al. (2019) do.

./run python benchmarks/zero_shot_samples.py zero_shot_chair SHAPES... [--count 50] [--picture samples.png]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from part_assembly_ros.learning.weights import SHIPPED, Weights
from part_assembly_ros.methods.zero_shot.method import PRIOR
from part_assembly_ros.methods.zero_shot.prior import FREE_POINTS, ShapePrior
from part_assembly_ros.training.recipes import held_out
from part_assembly_ros.training.shapes import read_shapes

SHOWN = 8


def chamfers(first, second):
    rows = (torch.cdist(cloud[None], second).square() for cloud in first)
    return torch.stack([squared.amin(1).mean(1) + squared.amin(2).mean(1) for squared in rows])


def scores(drawn, real):
    """Minimum matching distance, coverage, and the accuracy of a nearest-neighbour test, of which 50% is ideal."""
    both, count = torch.cat([drawn, real]), len(drawn)
    distances = chamfers(both, both).fill_diagonal_(torch.inf)
    across, is_real = distances[:count, count:], torch.arange(len(both)) >= count
    mmd, coverage = across.amin(0).mean(), len(across.argmin(1).unique()) / len(real)
    return f"{1e3 * mmd:.0f} | {coverage:.0%} | {(is_real[distances.argmin(1)] == is_real).float().mean():.0%}"


def picture(path, rows):
    view, figure = Rotation.from_euler("zx", [-35, -65], degrees=True), Figure((12, 1.7 * len(rows)), layout="tight")
    for (name, clouds), line in zip(rows.items(), figure.subplots(len(rows), SHOWN)):
        line[0].set_title(name, loc="left")
        for cloud, axes in zip(clouds, line):
            axes.scatter(*view.apply(cloud.numpy())[:, :2].T, c=cloud[:, 2], s=7)
            axes.set(aspect="equal", xlim=(-1.7, 1.7), ylim=(-1.9, 1.9))
            axes.set_axis_off()
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", help="a file, or a shipped model's name")
    parser.add_argument("shapes", nargs="+", type=Path, help="what it was trained on; every twentieth was held out")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    file = Path(arguments.weights)
    weights = Weights.read(file if file.exists() else SHIPPED / f"{file}.safetensors", "zero_shot")
    shapes = read_shapes(arguments.shapes, weights.facts["upright"], np.random.default_rng(0))[:, :FREE_POINTS]
    aside = held_out(len(shapes))
    real = torch.tensor(shapes[aside][: arguments.count])
    rows = {
        "drawn": weights.network(PRIOR, ShapePrior).draw(len(real), FREE_POINTS, torch.Generator().manual_seed(0)),
        "training shapes": torch.tensor(shapes[~aside][::19][: len(real)]),
        "Gaussian noise": torch.randn(real.shape, generator=torch.Generator().manual_seed(0)) / 3**0.5,
    }
    print("| | MMD | COV | 1-NNA |\n| --- | --- | --- | --- |")
    for name, clouds in rows.items():
        print(f"| {name} | {scores(clouds, real)} |")
    if arguments.picture:
        picture(arguments.picture, {"drawn": rows["drawn"], "held out": real})


if __name__ == "__main__":
    main()
