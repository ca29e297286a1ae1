"""Accuracy, calibration and speed of `reference` on generated kits of 1 m, or on a folder of CAD assemblies.

./run python benchmarks/reference.py [--kits N] [--folder DIR]
"""

from __future__ import annotations

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

from part_assembly_ros.methods.reference.method import Reference
from part_assembly_ros.plan import SURE
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.settings import Settings
from part_assembly_ros.synthetic.kits import RIGHT, Kit, generated_kit, observe, read_kit

SETUPS = {  # the reference is one shape; one view; noise in metres
    "CAD, full scans": (False, False, 0.0),
    "CAD, full scans, 1 mm noise": (False, False, 0.001),
    "CAD, one view, 1 mm noise": (False, True, 0.001),
    "one shape, full scans": (True, False, 0.0),
}


def run(kit: Kit, folder: Path, shape: bool, one_view: bool, noise: float, rng: np.random.Generator) -> dict[str, list]:
    """The kit lacks its last part, and has a part of another product in its stead."""
    if shape:
        trimesh.PointCloud(kit.shape(20_000, hidden_faces=False)).export(reference := str(folder / "shape.ply"))
    else:
        reference = kit.write_cad(folder / "product.glb")
    seen = [observe(part, rng, one_view, noise) for part in [*kit.parts[:-1], generated_kit(rng).parts[0]]]
    started = time.perf_counter()
    method = Reference(Settings(reference=reference))
    loaded = time.perf_counter()
    *estimates, stranger = method.propose(Scene.of({row: points for row, (points, _) in enumerate(seen)})).estimates
    solved = time.perf_counter()
    sure = {
        row: estimate.assembly_from_observed @ seen[row][1]
        for row, estimate in enumerate(estimates)
        if estimate.confidence >= SURE
    }
    right = [error < RIGHT for error in kit.errors(sure).values()]
    return {
        "correct": right + [False] * (len(estimates) - len(right)),
        "precision": right,
        "confidence": [estimates[row].confidence for row in sure],
        "strangers placed": [stranger.confidence >= SURE],
        "error": list(kit.errors(sure, share=1).values()),
        "load": [loaded - started],
        "solve": [solved - loaded],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kits", type=int, default=40)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    paths = sorted(arguments.folder.iterdir())[: arguments.kits] if arguments.folder else []
    kits = [read_kit(path) for path in paths] or [generated_kit(rng) for _ in range(arguments.kits)]
    for title, setup in SETUPS.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = [run(kit, Path(folder), *setup, rng) for kit in kits]
        values = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        shares = (f"{name} {values[name].mean():.1%}" for name in list(values)[:4])
        print(f"{title}: {', '.join(shares)}, median error {1000 * np.median(values['error']):.3f} mm,", end=" ")
        print(f"load {np.median(values['load']):.2f} s, solve {np.median(values['solve']):.2f} s", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
