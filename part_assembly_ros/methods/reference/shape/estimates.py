"""Poses from one unlabelled mesh or cloud of the finished product."""

from __future__ import annotations

import numpy as np

from ....clouds import FEWEST_POINTS
from ....geometry.rigid import inverse
from ....geometry.surface import Surface
from ....geometry.workers import in_parallel
from ....plan import SURE, Basis
from ....preparation.scene import Scene
from ....registration.covariance import in_metres, pose_covariance
from ....registration.icp import Registration, register
from ....settings import Settings
from ...protocol import PoseEstimate, Proposal, Support
from .centring import REACH, centring
from .confidence import confidences, read_calibrator
from .cover import Cover
from .extent import is_patch_of_a_face
from .places import Finder, Shape

POLISHING_POINTS = 600
POLISHING_SCALES = (0.5, 0.3, 0.2, 0.2)  # spacings of the shape
PLAY = 0.25  # spacings of the shape: how well its points locate a rim, which no number of the part's points improves
UNCOVERED = 0.15  # share of the shape, from which more is left over than the rims that every part leaves


def locate_in_shape(shape: Shape, scene: Scene, metres: float, settings: Settings) -> Proposal:
    """`metres` is the length of the shape's unit."""
    cover = Cover(shape, scene, metres, settings.seed)
    refined = dict(zip(cover.places, in_parallel(lambda part: refine_pose(cover, part), cover.places)))
    poses = {part: pose for part, (pose, _) in refined.items()}
    estimates = [PoseEstimate(None, reason="fits nowhere in the reference")] * len(scene.parts)
    for part, chance in confidences(cover, poses, read_calibrator(settings.weights)).items():
        if is_patch_of_a_face(cover, part, poses[part]):
            estimates[part] = PoseEstimate(None, reason="it is one flat patch, which fits anywhere on a larger face")
            cover.put(part, None)
            continue
        covariance = covariance_of(cover.finders[part], refined[part][1], metres)
        near = cover.finders[part].around(poses[part], 2 * REACH * shape.surface.spacing)
        support = Support(metres * shape.surface.points[near], cover.taken(part)[near])
        pose = in_metres(poses[part], metres)
        estimates[part] = PoseEstimate(pose, chance, covariance=covariance, basis=Basis.SHAPE, support=support)
        if chance < SURE:
            cover.put(part, None)
    left = float(np.mean(cover.claims == 0))
    notes = (f"The parts leave {left:.0%} of the reference's surface uncovered.",) if left > UNCOVERED else ()
    return Proposal("reference", tuple(estimates), notes=notes)


def covariance_of(finder: Finder, found: Registration, metres: float) -> np.ndarray:
    surface, play = finder.surface, PLAY * finder.shape.surface.spacing
    covariance = pose_covariance(found, surface.points[:POLISHING_POINTS], play, surface.box.centre, metres)
    return covariance + np.diag(np.repeat([play * metres, 2 * play / finder.size], 3) ** 2)


def refine_pose(cover: Cover, part: int) -> tuple[np.ndarray, Registration]:
    """The part's final pose in the shape, and the ICP that it began with."""
    place, shape = cover.places[part], cover.shape.surface
    finder, surface = place.finder, place.finder.surface
    points, scales = surface.points[:POLISHING_POINTS], [scale * shape.spacing for scale in POLISHING_SCALES]
    found = register(points, shape, place.shape_from_observed, scales)
    motion = found.motions[0]
    near = finder.around(motion, 2 * REACH * shape.spacing)
    free = near[~cover.taken(part)[near]]
    own = Surface(shape.points[np.union1d(free, place.claim)])
    if surface.spacing < shape.spacing and len(own) >= FEWEST_POINTS:  # the denser cloud has the better normals
        motion = inverse(register(own.sample(POLISHING_POINTS), surface, inverse(motion), scales).motions[0])
    return centring(surface.box.moved(motion), shape.points[free], shape.spacing) @ motion, found
