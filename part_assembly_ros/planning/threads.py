"""The axis and pitch of a modelled thread, read from the faces in contact."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from ..geometry.mesh_solid import MeshSolid
from ..geometry.screw import Screw
from ..geometry.triangles import sample_triangles
from .collision import Contact
from .directions import plane_normals, unit

FEWEST_SAMPLES, FEWEST_FLANKS = 30, 10
MOSTLY_FLAT = 0.9  # a contact of which so much lies in a few planes is no thread
FLANK, SHOULDER = 0.15, 0.99999  # the least and the greatest cosine between a flank's normal and the axis
WALL = 0.95  # and that under which a face in contact surely lies in the bore, and is no shoulder's fillet
RING = 0.25  # of the bore's radius: a thread lies this near to it
OWN_SAMPLES = 1200
SAME_LEAD = 0.05
STARTS = (1, 2, 3, 4)
COHERENT = 0.45  # of the flanks must be in step with a helix; all are, on a perfect square thread
FINEST = 0.02  # of the radius: the least pitch that is looked for
REWEIGHTINGS, POLISHING_ROUNDS = 8, 4
POLISHING_TURNS = (0.25, -0.25, 0.5, -0.5, 1.0, -1.0)
POLISHING_SAMPLES = 250


def threads_between(a: MeshSolid, b: MeshSolid, contact: Contact) -> list[Screw]:
    """One turn along each part's own thread, if both have one where they meet. They differ by the drawing's flaws."""
    if len(contact) < FEWEST_SAMPLES:
        return []
    if ((contact.normals @ plane_normals(contact.normals, 6).T).max(1) > 0.9999).mean() > MOSTLY_FLAT:
        return []
    axis = rotation_axis(contact)
    slopes = np.abs(contact.normals @ axis.direction)
    flanks, walls = (slopes > FLANK) & (slopes < SHOULDER), slopes < WALL
    if flanks.sum() < FEWEST_FLANKS:
        return []
    radii, heights = axis.cylindrical(contact.points[walls if walls.sum() >= FEWEST_FLANKS else flanks])
    low, high = np.c_[np.median(radii) * np.array([1 - RING, 1 + RING]), np.quantile(heights, [0.02, 0.98])]
    turns = []
    for solid in a, b:
        own = surface_in(solid, axis, low, high)
        if (turn := helix_of(own, axis)) is None:
            return []
        turns.append(polished(turn, solid, own.points))
    one, two = (turn.advance / turn.angle for turn in turns)
    return turns if abs(one - two) < SAME_LEAD * abs(one) else []


def rotation_axis(contact: Contact) -> Screw:
    """One turn about the line around which the contact slides on itself most nearly.

    That is the linear line complex that best fits the normals (Pottmann and Randrup 1998), reweighted against the
    faces that belong to something else.
    """
    centre, normals = contact.points.mean(0), contact.normals
    moments, weights = np.cross(contact.points - centre, normals), np.ones(len(contact))
    for _ in range(REWEIGHTINGS):
        # The velocity at the centre is linear in the axis, which leaves a 3 x 3 eigenproblem.
        velocity = -np.linalg.lstsq(weights[:, None] * normals, weights[:, None] * moments, rcond=1e-3)[0]
        residuals = moments + normals @ velocity
        axis = np.linalg.eigh((weights[:, None] * residuals).T @ (weights[:, None] * residuals))[1][:, 0]
        weights = robust_weights(residuals @ axis, 0.01 * contact.points.std(0).max())
    return Screw(axis, 0.0, 2 * np.pi, centre + np.cross(axis, velocity @ axis))


def robust_weights(residuals: np.ndarray, least: float) -> np.ndarray:
    """The roots of Cauchy's weights, at a scale that follows the residuals."""
    return 1 / np.hypot(1, residuals / max(2 * np.median(np.abs(residuals)), least))


def unrolled(contact: Contact, axis: Screw) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The angle, height and slope of each sample."""
    slopes = contact.normals @ axis.direction
    across = null_space(axis.direction[None])[:, 0]
    offsets = contact.points - axis.pivot
    angles = np.arctan2(offsets @ np.cross(axis.direction, across), offsets @ across)
    return angles, offsets @ axis.direction, slopes


def helix_of(contact: Contact, axis: Screw) -> Screw | None:
    """The turn about this axis with which the flanks are most in step: the peak of their Fourier transform."""
    angles, heights, slopes = (column[:600] for column in unrolled(contact, axis))
    if len(slopes) < FEWEST_SAMPLES:
        return None
    span, radius = np.ptp(heights), np.median(axis.cylindrical(contact.points)[0])
    if span < FINEST * radius:
        return None
    frequencies = np.linspace(0.7 / span, 1 / (FINEST * radius), int(np.clip(8 * span / (FINEST * radius), 2, 1500)))
    frequencies = np.r_[frequencies, -frequencies]
    phases = np.outer(2 * np.pi * frequencies, heights).astype(np.float32)
    waves = slopes[:, None] * np.exp(1j * np.outer(angles, STARTS))
    strengths = np.abs(np.cos(phases) @ waves - 1j * (np.sin(phases) @ waves)) / np.abs(slopes).sum()
    row, column = np.unravel_index(strengths.argmax(), strengths.shape)
    if strengths[row, column] < COHERENT:
        return None
    lead = STARTS[column] / frequencies[row]
    return Screw(axis.direction, abs(lead), np.copysign(2 * np.pi, lead), axis.pivot)


def surface_in(solid: MeshSolid, axis: Screw, low: np.ndarray, high: np.ndarray) -> Contact:
    """Dense samples of the solid's flanks, between two (radius, height) corners of a ring about the axis.

    The contact will not do: with play, it shows one side of the thread, and only here and there.
    """
    corners = np.stack(axis.cylindrical(solid.vertices), 1)[solid.faces]
    slopes = np.abs(solid.face_normals @ axis.direction)
    within = ((corners.max(1) > low) & (corners.min(1) < high)).all(1)
    faces = np.flatnonzero(within & (slopes > FLANK) & (slopes < SHOULDER))
    if not len(faces):
        return Contact.of([])
    points, rows = sample_triangles(solid.vertices[solid.faces[faces]], OWN_SAMPLES)
    places = np.stack(axis.cylindrical(points), 1)
    return Contact(points, solid.face_normals[faces[rows]], np.zeros(len(rows)))[
        ((places > low) & (places < high)).all(1)
    ]


def polished(turn: Screw, solid: MeshSolid, points: np.ndarray) -> Screw:
    """The turn that best maps the solid's thread onto itself: point-to-plane ICP, with the screw as its unknowns."""
    points = points[:: 1 + len(points) // POLISHING_SAMPLES]
    radii, heights = turn.cylindrical(points)
    radius, turn = float(radii.mean()), adjusted(turn, np.zeros(5), heights.mean())
    shares = np.tile(POLISHING_TURNS, (len(points), 1))
    ends = heights[:, None] + shares * turn.advance
    kept = (ends > heights.min()) & (ends < heights.max())
    steps = 1e-4 * np.diag([1, 1, radius, radius, radius])
    for _ in range(POLISHING_ROUNDS if kept.sum() > FEWEST_SAMPLES else 0):
        carried = turn.carry(points, shares)[kept]
        nearest, normals = solid.closest(carried)
        residuals = ((carried - nearest) * normals).sum(1)
        moves = [adjusted(turn, step).carry(points, shares)[kept] - carried for step in steps]
        jacobian, weights = np.einsum("pnk,nk->np", moves, normals), robust_weights(residuals, 1e-4 * radius)
        turn = adjusted(turn, np.linalg.lstsq(weights[:, None] * jacobian, -weights * residuals)[0] @ steps)
    return turn


def adjusted(turn: Screw, change: np.ndarray, along: float = 0.0) -> Screw:
    """With its axis tilted and shifted by two numbers each, and its advance changed by the fifth."""
    across = null_space(turn.direction[None])
    tilt, shift, (advance,) = np.split(change, [2, 4])
    pivot = turn.pivot + across @ shift + along * turn.direction
    return Screw(unit(turn.direction + across @ tilt), turn.advance + advance, turn.angle, pivot)
