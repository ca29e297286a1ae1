"""Accuracy, calibration, time and memory of `matching`, on generated objects that it was not fitted to.

./run python benchmarks/matching.py growth      4 to 128 pieces
./run python benchmarks/matching.py half        an object of which half is strangers, against a whole one
./run python benchmarks/matching.py accuracy    random objects and scanners, and how true the confidences are
"""

import argparse
import resource
import time

import numpy as np

from part_assembly_ros.geometry.rigid import inverse, moved
from part_assembly_ros.methods.matching.method import MOST_PIECES, Matching
from part_assembly_ros.plan import SURE
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.settings import Settings
from part_assembly_ros.synthetic.fractures.breaking import break_object, broken_object, tumbled
from part_assembly_ros.training.breaks import random_recipe

TOLERANCE = 0.02  # of the diagonal, for 90% of a piece's points
POINTS_A_PIECE = 1500


def trial(pieces, rng):
    """For every piece but the one held still: whether it is right, and its confidence. Then wall and CPU seconds."""
    clouds, motions = tumbled(pieces, rng)
    scene, wall, cpu = Scene.of(dict(enumerate(clouds))), time.perf_counter(), time.process_time()
    estimates = Matching(Settings()).propose(scene).estimates
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    confidences, errors = np.array([estimate.confidence for estimate in estimates]), np.full(len(estimates), np.inf)
    still = int(np.argmax(confidences >= min(SURE, confidences.max())))
    for index, (estimate, piece) in enumerate(zip(estimates, pieces)):
        if estimate.assembly_from_observed is not None:
            frame = estimates[still].assembly_from_observed @ motions[still]
            miss = moved(inverse(frame) @ estimate.assembly_from_observed @ motions[index], piece) - piece
            errors[index] = np.quantile(np.linalg.norm(miss, axis=1), 0.9)
    right = errors < TOLERANCE * np.linalg.norm(np.ptp(np.vstack(pieces), axis=0))
    return np.delete(right, still), np.delete(confidences, still), wall, cpu


def stone(seed, count):
    return broken_object(seed, "stone", count, points=POINTS_A_PIECE * count, inequality=0.0)


def half():
    """Matching alone. The strangers are each of another stone."""
    print("pieces  whole: correct, CPU s  half: correct, CPU s  ratio")
    for count in 8, 16, 24:
        pieces = stone(count, count)
        nearest = sorted(pieces, key=lambda piece: np.linalg.norm(piece.mean(0) - pieces[0].mean(0)))[: count // 2]
        strangers = [stone(100 + number, count)[count // 2] for number in range(len(pieces) - len(nearest))]
        results = [trial(clouds, np.random.default_rng(0)) for clouds in (pieces, nearest + strangers)]
        cells = (f"{np.mean(right & (chances >= SURE)):15.0%} {cpu:5.2f}" for right, chances, _, cpu in results)
        print(f"{len(pieces):6}", *cells, f"{results[1][-1] / results[0][-1]:6.1f}")


def growth():
    print("pieces  correct  wall s  CPU s  peak MB")
    for count in 4, 12, 25, 50, 140:  # a few of the cells come out empty
        pieces = stone(count, count)[:MOST_PIECES]
        right, confidences, wall, cpu = trial(pieces, np.random.default_rng(0))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{len(pieces):6} {np.mean(right & (confidences >= SURE)):8.0%} {wall:7.2f} {cpu:6.2f} {peak:8.0f}")


def accuracy(objects):
    rngs = [np.random.default_rng([2, number]) for number in range(objects)]
    trials = [trial(break_object(random_recipe(rng), rng).points, rng)[:2] for rng in rngs]
    right, confidences = map(np.concatenate, zip(*trials))
    sure = confidences >= SURE
    print(f"{len(right)} pieces: {np.mean(right & sure):.1%} correct, precision {right[sure].mean():.1%}")
    for low, high in (0.01, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1.0):
        if (band := (confidences > low) & (confidences <= high)).any():
            print(f"confidence {low} to {high}: {band.sum():4} pieces, {right[band].mean():.0%} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["growth", "half", "accuracy"])
    parser.add_argument("--objects", type=int, default=50, help="for accuracy")
    arguments = parser.parse_args()
    Matching(Settings()).warm_up()
    {"growth": growth, "half": half, "accuracy": lambda: accuracy(arguments.objects)}[arguments.what]()
