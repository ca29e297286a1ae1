"""How often `reference` is right at each confidence, on generated parts under a flawed depth camera.

A part is right if no point of it is further off than the default tolerance. One kit in four has a stranger.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from part_assembly_ros import Assembler
from part_assembly_ros.geometry.mesh import distances, mesh_of
from part_assembly_ros.geometry.rigid import inverse, moved
from part_assembly_ros.geometry.triangles import sample_triangles
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.synthetic.keyed import keyed_kit
from part_assembly_ros.synthetic.mechanisms.products import random_mechanism, write_mechanism
from part_assembly_ros.synthetic.sensor import DepthCamera, Flaws, tipped_out

BANDS = 0, 0.2, 0.5, 0.9, 0.99, 1


def hausdorff(first, second):
    def points(triangles):
        return np.vstack([sample_triangles(triangles, 4000)[0], triangles[:: 1 + len(triangles) // 2000, 0]])

    return max(distances(mesh_of(a), points(b), 1.0).max() for a, b in ((first, second), (second, first)))


def trial(number, folder):
    """For each part: its confidence, its error over the tolerance, and its squared Mahalanobis error; and the time."""
    rng = np.random.default_rng(number)
    kit = keyed_kit(rng) if number % 2 else random_mechanism(rng)
    assembler = Assembler(reference=write_mechanism(kit, folder / f"{number}.glb"))
    meshes = [mesh.triangles for mesh in kit.values()]
    if rng.random() < 0.25:
        meshes[-1] = meshes[-1] * rng.choice([0.8, 1.25])
    motions = tipped_out(meshes, rng)
    lying = [moved(motion, mesh) for motion, mesh in zip(motions, meshes, strict=True)]
    camera = DepthCamera.framing(np.vstack(lying).reshape(-1, 3), rng.uniform(5, 40), rng.uniform(0, 360))
    flaws = Flaws(rng.uniform(1e-4, 6e-4), rng.uniform(1, 4), rng.uniform(0.3, 0.8), 75, rng.uniform(0, 0.06))
    flaws = Flaws(**vars(flaws) | {"loose": int(rng.integers(3)), "split": 0.1, "bleeding": 0.1})
    frame, started = camera.capture(lying, rng, flaws), time.perf_counter()
    scene = Scene.of(*frame)
    proposal, rows = assembler.propose(scene), []
    seconds = time.perf_counter() - started
    for label, estimate in zip(scene.labels, proposal.estimates, strict=True):
        part, error, squared = label % 100 - 1, np.inf, np.nan
        if estimate.name:
            mesh, pose = kit[estimate.name], estimate.observed_from_cad
            tolerance = max(0.0015, 0.01 * np.linalg.norm(trimesh.bounds.oriented_bounds(mesh)[1]))
            error = hausdorff(lying[part], moved(pose, mesh.triangles)) / tolerance
            off = np.r_[
                (pose - motions[part])[:3, 3], Rotation.from_matrix((pose @ inverse(motions[part]))[:3, :3]).as_rotvec()
            ]
            if np.linalg.norm(off[3:]) < 0.05 and estimate.name == list(kit)[part]:  # not a symmetric pose
                squared = off @ np.linalg.solve(estimate.covariance, off)
        if estimate.name or label < 100:
            rows.append((estimate.confidence, error, squared))
        if ARGUMENTS.verbose and (error > 1 if estimate.confidence >= 0.5 else label < 100):
            print(number, list(kit)[part], f"{estimate.confidence:.2f} {error:.2f}", estimate.reason, flush=True)
    return rows, seconds / len(meshes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kits", type=int, default=60)
    parser.add_argument("--first", type=int, default=0, help="the number of the first kit")
    parser.add_argument("--verbose", action="store_true", help="a line for each part that is wrong or in doubt")
    ARGUMENTS = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials = [trial(ARGUMENTS.first + number, Path(scratch)) for number in range(ARGUMENTS.kits)]
    confidences, errors, squares = np.array([row for rows, _ in trials for row in rows]).T
    for low, high in zip(BANDS, BANDS[1:], strict=False):
        band = (confidences > low) & (confidences <= high)
        print(f"confidence {low} to {high}: {(errors[band] <= 1).sum()} right of {band.sum()}")
    print(f"refused: {(confidences == 0).sum()} of {len(confidences)}")
    squares = squares[(confidences >= 0.5) & np.isfinite(squares)]
    print(f"inside the covariance's 95% ellipsoid: {np.mean(squares < 12.59):.0%} of {len(squares)}")
    print(f"median seconds a part: {np.median([seconds for _, seconds in trials]):.2f}")
