"""Fit the confidence of poses in an unlabelled shape, and write it as a weights file.

python -m part_assembly_ros.training.fit_reference [--trials N] [--out FILE] [FOLDER of CAD assemblies ...]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from tqdm import trange

from ..geometry.rigid import FLIPS, inverse, motion_of, moved
from ..geometry.surface import Surface
from ..learning.calibration import Calibrator, reliability
from ..learning.weights import Weights
from ..methods.reference.shape.confidence import SHIPPED_FILE, evidence
from ..methods.reference.shape.cover import Cover
from ..methods.reference.shape.estimates import refine_pose
from ..methods.reference.shape.places import Finder, Shape
from ..preparation.scene import Scene
from ..synthetic.kits import RIGHT, Kit, generated_kit, observe, read_kit

SHAPE_POINTS = 20_000
MOST_PARTS = 16
WRONG_BY = (0.03, 0.15)  # of the product's diagonal: how much too long or too short a wrong part is
SUBSTITUTES = 2  # parts of each trial that are also tried at a wrong size
RESTRAINT = 0.1  # on the squared weights: keeps evidence that seldom varies from being over-trusted


def trial(kit: Kit, rng: np.random.Generator) -> list[tuple[dict[str, float], bool]]:
    """The evidence for each pose, and whether it is right, in a kit that may have missing, wrong and strange parts."""
    shape = Shape(Surface(kit.shape(SHAPE_POINTS, hidden_faces=rng.random() < 0.6)))
    shuffled, left_out = rng.permutation(len(kit.parts)), min(rng.choice(3, p=[0.4, 0.4, 0.2]), len(kit.parts) - 1)
    members = shuffled[left_out:]
    strangers = [resized(kit.parts[row], rng) for row in shuffled[:left_out] if rng.random() < 0.7]
    strangers += [generated_kit(rng).parts[0]] if rng.random() < 0.2 else []
    one_view, noise, count = rng.random() < 0.1, float(rng.choice([0, 0.0005, 0.001])), int(rng.choice([1000, 2000]))
    seen = [observe(part, rng, one_view, noise, count) for part in [*(kit.parts[i] for i in members), *strangers]]
    cover = Cover(shape, Scene.of(dict(enumerate(points for points, _ in seen))), 1.0, 0)
    poses = {row: refine_pose(cover, row)[0] for row in cover.places}
    right = rightly_placed(kit, shape, {members[row]: poses[row] @ seen[row][1] for row in poses if row < len(members)})
    rows = [row for row in poses if row < len(members) and members[row] in right]
    cues = evidence(cover, poses)
    # A substitute is not searched for anywhere else, so it takes the lead of the part that it replaces.
    wrong = [substitute(cover, row, rng) | {"lead": cues[row]["lead"]} for row in rng.permutation(rows)[:SUBSTITUTES]]
    return [(own, row in rows) for row, own in cues.items()] + [(own, False) for own in wrong]


def substitute(cover: Cover, part: int, rng: np.random.Generator) -> dict[str, float]:
    """The evidence if a part of the wrong size had been found in this one's place."""
    place, known = cover.places[part], cover.candidates[part]
    finder = Finder(cover.shape, Surface(resized(place.finder.surface.points, rng)), place.finder.noise)
    (first,) = finder.placed(place.shape_from_observed[None])
    cover.candidates[part] = [first, finder.pulled(first, cover.taken(part))]
    cover.finders[part] = finder
    cover.put(part, cover.best_known(part))
    cues = evidence(cover, {part: refine_pose(cover, part)[0]})[part]
    cover.finders[part], cover.candidates[part] = place.finder, known
    cover.put(part, place)
    return cues


def rightly_placed(kit: Kit, shape: Shape, motions: dict[int, np.ndarray]) -> set[int]:
    """A product whose outside is symmetric may be built rotated by half a turn, and be just as right."""
    frame, best = shape.surface.box.pose, set[int]()
    for flip in frame @ motion_of(FLIPS) @ inverse(frame):
        errors = kit.errors({part: flip @ motion for part, motion in motions.items()})
        best = max(best, {part for part, error in errors.items() if error < RIGHT}, key=len)
        if len(best) == len(motions):
            break
    return best


def resized(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same part of another model: longer or shorter along one axis of its box, or along two."""
    box = Surface(points.reshape(-1, 3)).box
    changed = np.eye(3)[rng.choice(3, p=[0.6, 0.25, 0.15])].clip(min=np.array([1, 0, 0]) * (rng.random() < 0.3))
    change = changed * np.exp(rng.uniform(np.log(WRONG_BY[0]), np.log(WRONG_BY[1]), 3))
    change *= np.where((change < 0.7 * box.size) & (rng.random() < 0.55), -1, 1)
    return moved(box.pose, box.local(points.reshape(-1, 3)) * (1 + change / (box.size + 1e-9))).reshape(points.shape)


def fit(rows: list[tuple[dict[str, float], bool]]) -> Calibrator:
    cues, right = np.array([list(row.values()) for row, _ in rows]), np.array([answer for _, answer in rows])
    calibrator = Calibrator.prior(np.zeros(cues.shape[1])).fit(cues, right, RESTRAINT)
    print(*reliability(calibrator.chances(cues), right), sep="\n")
    return calibrator


def draw_kit(number: int, files: list[Path], rng: np.random.Generator) -> Kit:
    """One of the files two times in three, unless it has too many parts."""
    kit = read_kit(files[rng.integers(len(files))]) if files and number % 3 else None
    return kit if kit and 1 < len(kit.parts) <= MOST_PARTS else generated_kit(rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="assemblies for two trials in three")
    parser.add_argument("--trials", type=int, default=160)
    parser.add_argument("--out", type=Path, default=SHIPPED_FILE, help="the weights file (default: the shipped one)")
    arguments = parser.parse_args()
    files, rows = [path for folder in arguments.folders for path in sorted(folder.iterdir())], []
    for number in trange(arguments.trials):
        rng = np.random.default_rng([3, number])
        rows += trial(draw_kit(number, files, rng), rng)
    Weights.of("reference", {"confidence": fit(rows).tensors}).write(arguments.out)


if __name__ == "__main__":
    main()
