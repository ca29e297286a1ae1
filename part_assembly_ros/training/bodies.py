"""Pose human figures with the `anny` body model, and write the file from which training cuts them.

python -m part_assembly_ros.training.bodies bodies.npz

That command needs `pip install anny`. What reads its file needs only numpy and scipy.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..synthetic.bodies import JOINTS, Bodies

# Degrees about x (to the left), y (backward) and z (up), on the left side: the mean and the deviation.
SWINGS = {
    "upperarm01": ((5, 10, 0), (22, 28, 18)),
    "lowerarm01": ((15, 8, 0), (22, 8, 12)),
    "wrist": ((0, 0, 0), (12, 12, 12)),
    "upperleg01": ((-4, 2, 0), (14, 4, 8)),
    "lowerleg01": ((8, 0, 0), (14, 1, 3)),
    "foot": ((4, 0, 0), (10, 3, 7)),
    "spine04": ((0, 0, 0), (5, 4, 6)),
    "neck02": ((0, 0, 0), (7, 4, 12)),
}
BATCH = 20


def posed_bodies(count: int, rng: np.random.Generator) -> Bodies:
    """Of every build and age, half of them in mirror-symmetric poses."""
    import anny
    import torch

    model, vertices, joints = anny.Anny().to(dtype=torch.float32), [], []
    bones, heads = model.bone_labels, [model.bone_labels.index(joint) for joint in JOINTS]
    for _ in range(0, count, BATCH):
        poses, lively = np.tile(np.eye(4), (BATCH, len(bones), 1, 1)), rng.uniform(0.3, 1.3, (BATCH, 1))
        even = rng.random((BATCH, 1)) < 0.5
        for name, (mean, deviation) in SWINGS.items():
            left, right = mean + lively * deviation * rng.normal(size=(2, BATCH, 3))
            for side, degrees in ("", left), (".L", left), (".R", np.where(even, left, right) * [1, -1, -1]):
                if name + side in bones:
                    poses[:, bones.index(name + side), :3, :3] = Rotation.from_rotvec(degrees, True).as_matrix()
        build = {name: rng.uniform(0.35 * (name == "age"), 1, BATCH) for name in model.phenotype_labels}
        made = model(torch.tensor(poses).float(), {name: torch.tensor(v).float() for name, v in build.items()})
        vertices.append(made["vertices"].numpy())
        joints.append(made["bone_poses"][:, heads, :3, 3].numpy())
    carried = np.eye(len(bones))[:, heads]
    for bone, parent in enumerate(model.bone_parents):
        carried[bone] += carried[parent] * (parent >= 0)
    beyond = (model.vertex_bone_weights.numpy()[..., None] * carried[model.vertex_bone_indices.numpy()]).sum(1)
    return Bodies(np.concatenate(vertices).astype(np.float16), np.concatenate(joints), np.asarray(model.faces), beyond)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="the .npz file to write")
    parser.add_argument("--count", type=int, default=2000, help="of bodies (default: 2000)")
    arguments = parser.parse_args()
    np.savez(arguments.out, **vars(posed_bodies(arguments.count, np.random.default_rng(0))))


if __name__ == "__main__":
    main()
