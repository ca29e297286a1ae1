"""How exactly a pose is known: the Gaussian of ICP, and the likelihood itself along the directions that slide.

A board seen from above is held in its plane only by its outline, of which ICP's information says next to nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.transform import Rotation

from ..geometry.rigid import carrying, inverse, moved
from .correspondences import MeshTarget
from .evidence import DISMISSED, Evidence
from .icp import register
from .model import Model
from .rivals import surface_gaps

SLIDING = 0.04  # the information along a direction, as a share of a flat face's across it, under which it slides
FREE = 0.015  # likewise, under which that information may come from noise at edges alone
PROBE = 1.9  # tolerances that the farthest point is moved, to see how far that takes the surface
LEAST_GAP = 0.4  # tolerances: a direction in which the surface moves less than this is a symmetry's
STEP, STEPS = 0.3, 12  # tolerances that the surface moves, and how many of them to either side
WITHIN = 0.95  # tolerances
BIAS = 0.1  # standard deviations of the residuals: the error that correlated noise leaves in any number of points
OUTLINE, HELD = 0.2, 0.3  # pixels by which blur and a loose mask shift an outline; a stiffness that needs none
ANY_ANGLE = 0.2  # radians: a rotation that is left so open is a symmetry's
DRAWS = np.random.default_rng(0).normal(size=(200, 6))
POINTS, SAMPLES = 700, 300  # of the observation, and of the model


@dataclass(frozen=True, eq=False)
class Precision:
    model_from_observed: np.ndarray  # in the middle of the play that the measurement leaves
    covariance: np.ndarray  # (6, 6) in the model's frame: a rotation about its origin, then a translation
    chance: float  # that no point of the surface is further off than the tolerance


def precision_of(evidence: Evidence) -> Precision:
    model, seen, pose = evidence.model, evidence.observation, evidence.pose
    points, samples = seen.points[:POINTS], model.outside.points[:SAMPLES]
    pivot = moved(pose, points.mean(0, keepdims=True))[0]
    target = MeshTarget.of(model.mesh, seen.eye, len(points))
    information = register(points, target, pose, [4 * evidence.sigma]).information[0] / len(points)
    independent = min(len(seen.points), len(seen.dense) / evidence.pose_correlation)

    # Each direction moves the model's samples by a metre, in the mean square.
    levers = levers_of(samples - pivot)
    metric = np.einsum("nai,nbi->ab", levers, levers) / len(samples)
    stiffness, directions = eigh(information, metric + 1e-9 * np.diag(np.repeat([model.size**2, 1], 3)))
    bias = BIAS**2 * (1 - 1 / evidence.correlation)
    variances = evidence.sigma**2 * (1 / independent + bias) / stiffness.clip(min=1e-12)
    gaussian, shift, chance = stiffness >= SLIDING, np.zeros(6), 1.0
    for k in np.flatnonzero(~gaussian):
        twist = directions[:, k] * PROBE * model.tolerance / np.linalg.norm(directions[:, k] @ levers, axis=1).max()
        gap = surface_gaps(model, model, displaced(twist[None], pivot), LEAST_GAP, count=SAMPLES)[0]
        variances[k] = min(variances[k], model.size**2)
        if gap > 1.01 * LEAST_GAP:
            step = twist * STEP / min(gap, PROBE)
            mean, variance, within = profile(evidence, step, pivot)
            shift, chance = shift + mean * step, chance * within
            profiled = variance * step @ metric @ step + bias * evidence.sigma**2
            variances[k] = min(variances[k], profiled) if stiffness[k] > FREE else profiled

    if seen.camera:  # what only the outline holds is as far off as the outline is
        pixel = np.linalg.norm(seen.camera.position - seen.points[0]) / seen.camera.image.focal
        variances += (OUTLINE * pixel) ** 2 * (1 - stiffness / HELD).clip(0, 1)

    about_origin = np.eye(6)
    about_origin[3:, :3] = np.cross(pivot, np.eye(3)).T
    spread = about_origin @ directions * np.sqrt(variances)
    chance *= chance_within(model, spread * gaussian)
    return Precision(displaced(shift[None], pivot)[0] @ pose, spread @ spread.T, chance)


def levers_of(points: np.ndarray) -> np.ndarray:
    """(N, 6, 3) how each point moves with a rotation about the origin, and with a translation."""
    return np.concatenate([np.cross(np.eye(3), points[:, None]), np.tile(np.eye(3), (len(points), 1, 1))], 1)


def chance_within(model: Model, spread: np.ndarray) -> float:
    """That the surface stays within the tolerance, if the covariance is `spread` times its transpose."""
    points, normals = model.outside.points[:SAMPLES], model.outside.normals[:SAMPLES]
    errors = np.abs(DRAWS @ spread.T @ np.einsum("nai,ni->an", levers_of(points), normals)).max(1)
    return float(np.mean(errors < WITHIN * model.tolerance))


def fused(model: Model, before: Precision, now: Precision) -> Precision:
    """Of two independent measurements of one pose, by Kalman's update."""
    step = now.model_from_observed @ inverse(before.model_from_observed)
    gain = before.covariance @ np.linalg.pinv(before.covariance + now.covariance, hermitian=True)
    twist = gain @ np.r_[Rotation.from_matrix(step[:3, :3]).as_rotvec(), step[:3, 3]]
    covariance = gain @ now.covariance
    variances, axes = np.linalg.eigh((covariance + covariance.T) / 2)
    spread = axes * np.sqrt(variances.clip(min=0))
    fixed = np.linalg.norm(spread[:3], axis=0) < ANY_ANGLE
    chance = max(chance_within(model, spread * fixed), before.chance, now.chance)
    return Precision(displaced(twist[None], np.zeros(3))[0] @ before.model_from_observed, spread @ spread.T, chance)


def profile(evidence: Evidence, step: np.ndarray, pivot: np.ndarray) -> tuple[float, float, float]:
    """The posterior along a twist: its mean and variance in steps, and its share within the tolerance of the mean."""
    costs = {0: 0.0}
    for side in 1, -1:
        for count in range(side, side * (STEPS + 1), side):
            pose = displaced(count * step[None], pivot) @ evidence.pose
            costs[count] = float(evidence.leads(evidence.model, pose, everywhere=True)[0])
            if costs[count] > min(costs.values()) + DISMISSED / 2:
                break
    counts = np.array(sorted(costs))
    places = np.linspace(counts[0], counts[-1], 200)
    lowest = min(costs.values())
    # The root of a cost that is flat, and then grows with the square, is what interpolates well.
    odds = np.exp(-(np.interp(places, counts, np.sqrt([costs[count] - lowest for count in counts])) ** 2))
    odds /= odds.sum()
    mean = odds @ places
    return float(mean), float(odds @ (places - mean) ** 2), float(odds[np.abs(places - mean) * STEP < WITHIN].sum())


def displaced(twists: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """(K, 4, 4) from (K, 6): a rotation about the pivot, then a translation."""
    return carrying(Rotation.from_rotvec(twists[:, :3]).as_matrix(), pivot, pivot + twists[:, 3:])


def frame_covariance(precision: Precision, model_from_frame: np.ndarray) -> np.ndarray:
    """(6, 6) of a frame that is fixed to the part, as ROS has it: position, then rotation about the fixed axes."""
    rotation = inverse(precision.model_from_observed)[:3, :3]
    lever = np.cross(np.eye(3), model_from_frame[:3, 3]).T
    jacobian = np.block([[rotation @ lever, rotation], [rotation, np.zeros((3, 3))]])
    covariance = jacobian @ precision.covariance @ jacobian.T
    return (covariance + covariance.T) / 2
