"""How exactly pose diffusion joins generated kits that have mating features, of families that it was not trained on.

./run python benchmarks/mating.py [--kits N] [--points N] [--noise METRES] [--no-refine]
"""

import argparse
import time

import numpy as np

from part_assembly_ros import Assembler
from part_assembly_ros.evaluation.scrambling import scrambling
from part_assembly_ros.geometry.rigid import moved
from part_assembly_ros.geometry.triangles import sample_triangles
from part_assembly_ros.synthetic.furniture.joined_kits import UNSEEN, joined_kit, worst_errors

EXACT = 0.002  # metres


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kits", type=int, default=8, help="of each family")
    parser.add_argument("--points", type=int, default=20_000, help="of each part")
    parser.add_argument("--noise", type=float, default=0.0001)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--no-refine", action="store_true")
    arguments = parser.parse_args()
    assembler = Assembler(method="pose_diffusion", refine=not arguments.no_refine)
    print("| family | parts with features | within 2 mm | sure | within 2 mm among those | CPU seconds |")
    for name, family in UNSEEN.items():
        exact, sure, seconds = [], [], []
        for seed in range(arguments.seed, arguments.seed + arguments.kits):
            rng = np.random.default_rng(seed)
            meshes, featured = joined_kit(family(rng), rng)
            clouds = [rng.normal(sample_triangles(mesh, arguments.points)[0], arguments.noise) for mesh in meshes]
            starts, started = scrambling(clouds, "scratch", rng), time.process_time()
            parts = assembler.assemble(dict(enumerate(map(moved, starts, clouds)))).parts.values()
            seconds.append(time.process_time() - started)
            exact += list(worst_errors(meshes, [part.motion for part in parts] @ starts)[featured] < EXACT)
            sure += [part.confidence >= 0.5 for part, counted in zip(parts, featured) if counted]
        precision = f"{np.array(exact)[sure].mean():.0%}" if any(sure) else ""
        cells = (
            name,
            len(exact),
            f"{np.mean(exact):.0%}",
            f"{np.mean(sure):.0%}",
            precision,
            f"{np.median(seconds):.1f}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
