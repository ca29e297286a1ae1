"""Fit the confidence of poses in an unlabelled shape, and write it as a weights file.

python -m part_assembly_ros.training.fit_reference [--trials N] [--out FILE] [FOLDER of CAD assemblies]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from ..geometry.surface import Surface
from ..learning.calibration import Calibrator, reliability
from ..learning.weights import Weights
from ..methods.reference.shape.confidence import SHIPPED_FILE, evidence
from ..methods.reference.shape.cover import Cover
from ..methods.reference.shape.places import Shape
from ..registration.observation import observe_part
from ..synthetic.kits import RIGHT, Kit, generated_kit, observe, read_kit

SHAPE_POINTS = 20_000
RESTRAINT = 0.02  # on the squared weights: keeps evidence that seldom varies from being over-trusted


def trial(kit: Kit, rng: np.random.Generator) -> list[tuple[dict[str, float], bool]]:
    """The evidence for each seat, and whether it is right, in a kit that may be incomplete or contaminated."""
    shape = Shape(Surface(kit.shape(SHAPE_POINTS, hidden_faces=rng.random() < 0.6)))
    members = rng.permutation(len(kit.parts))[int(rng.random() < 0.2) :]
    strangers = [generated_kit(rng).parts[0]] if rng.random() < 0.25 else []
    one_view, noise = rng.random() < 0.1, float(rng.choice([0, 0.0005, 0.001]))
    seen = [observe(part, rng, one_view, noise) for part in [*(kit.parts[i] for i in members), *strangers]]
    cover = Cover(shape, [observe_part(Surface(points), 1.0) for points, _ in seen], 0)
    own = [row for row in cover.places if row < len(members)]
    errors = kit.errors({members[row]: cover.places[row].shape_from_observed @ seen[row][1] for row in own})
    return [(evidence(cover, row), row in own and errors[members[row]] < RIGHT) for row in cover.places]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="assemblies for two trials in three")
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--out", type=Path, default=SHIPPED_FILE, help="the weights file (default: the shipped one)")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    real = [read_kit(path) for path in sorted(arguments.folder.iterdir())] if arguments.folder else []
    rows = []
    for number in trange(arguments.trials):
        rows += trial(real[rng.integers(len(real))] if real and number % 3 else generated_kit(rng), rng)
    features, right = np.array([list(row.values()) for row, _ in rows]), np.array([answer for _, answer in rows])
    calibrator = Calibrator.prior(np.zeros(features.shape[1])).fit(features, right, RESTRAINT)
    print(*reliability(calibrator.chances(features), right), sep="\n")
    Weights.of("reference", {"confidence": calibrator.tensors}).write(arguments.out)


if __name__ == "__main__":
    main()
