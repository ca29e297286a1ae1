"""Zero-shot assembly beside doing nothing and the paper's "Simple" baseline, and with its pieces taken out.

./run python benchmarks/zero_shot.py DIR --category chair [--limit N] [--only NAME ...]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from part_assembly_ros import Assembler, Settings
from part_assembly_ros.evaluation.scrambling import LEVELS
from part_assembly_ros.evaluation.trial import summary, trial
from part_assembly_ros.geometry.rigid import carrying, yaw
from part_assembly_ros.io.parts import read_parts
from part_assembly_ros.learning.pose_model import lie
from part_assembly_ros.methods.zero_shot.method import ZeroShot
from part_assembly_ros.methods.zero_shot.prior import FREE_POINTS

VARIANTS = {
    "both": {},
    "pose network": {"rounds": 0},
    "loop": {"warm_start": False},
    "loop, no push": {"warm_start": False, "push": 0},
    "loop, noise 0.02": {"warm_start": False, "noise_level": 0.02},
    "loop, noise 0.4": {"warm_start": False, "noise_level": 0.4},
}


def answer(motions):
    parts = {label: SimpleNamespace(motion=motion, placed=True, confidence=0.0) for label, motion in motions.items()}
    return SimpleNamespace(parts=parts)


def nothing(clouds):
    return answer({label: np.eye(4) for label in clouds})


def simple(prior):
    """Gradient descent on the chamfer distance to one drawn shape, at the heading at which it starts nearest."""
    generator = torch.Generator().manual_seed(0)

    def chamfer(a, b):
        squared = torch.cdist(a, b).square()
        return squared.amin(-1).mean(-1) + squared.amin(-2).mean(-1)

    def assemble(clouds):
        parts = torch.tensor(np.array([cloud[:: len(cloud) // 48][:48] for cloud in clouds.values()])).float()
        centres, middle = parts.mean(1), parts.mean((0, 1))
        radius = (parts - middle).square().sum(2).mean().sqrt()
        shapes = (
            prior.draw(1, FREE_POINTS, generator, steps=20).cpu() @ torch.tensor(yaw(np.arange(12) * np.pi / 6)).float()
        )
        shape = shapes[chamfer(((parts - middle) / radius).flatten(0, 1), shapes).argmin()]
        twists, shifts = (torch.full_like(centres, 1e-3, requires_grad=True) for _ in range(2))
        optimiser = torch.optim.Adam([twists, shifts], 0.03)
        for _ in range(60):
            optimiser.zero_grad()
            posed = (parts - centres[:, None]) @ lie.matrix(lie.exp(twists)).mT + (centres - middle)[:, None]
            chamfer((posed / radius + shifts[:, None]).flatten(0, 1), shape).backward()
            optimiser.step()
        rotations, ends = lie.matrix(lie.exp(twists.double())), centres + radius * shifts
        return answer(dict(zip(clouds, carrying(*(value.detach().numpy() for value in (rotations, centres, ends))))))

    return assemble


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--category", required=True)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--levels", nargs="+", default=list(LEVELS), choices=list(LEVELS))
    parser.add_argument("--only", nargs="+", default=["nothing", "Simple", *VARIANTS])
    arguments = parser.parse_args()
    paths, rng = sorted(arguments.folder.iterdir())[: arguments.limit], np.random.default_rng(0)
    objects = [[rng.permutation(part.points)[:1000] for part in read_parts(path)] for path in paths]
    base = Settings(method="zero_shot", category=arguments.category, start="observed", collision_free=False)
    solvers = {"nothing": nothing, "Simple": simple(ZeroShot(base).prior)}
    solvers |= {
        name: Assembler(**vars(replace(base, **VARIANTS[name]))).assemble for name in VARIANTS.keys() & arguments.only
    }
    print("| PA, SCD |", " | ".join(arguments.levels), "|\n|" + " --- |" * (len(arguments.levels) + 1))
    for name in arguments.only:
        figures = [
            summary([trial(solvers[name], clouds, level, np.random.default_rng(i)) for i, clouds in enumerate(objects)])
            for level in arguments.levels
        ]
        print(f"| {name} |", " | ".join(f"{found['pa']:.0f}, {found['scd']:.1f}" for found in figures), "|", flush=True)


if __name__ == "__main__":
    main()
