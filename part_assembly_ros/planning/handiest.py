"""A symmetric part can go to its target by several motions. This picks the one that suits an arm."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..geometry.rigid import inverse
from ..methods.protocol import Proposal
from ..registration.precision import frame_covariance
from .collision import CollisionModel
from .directions import unit
from .joining import Member

# Against tilting the part less. Each of the three scores is a cosine.
OPEN_SIDE, LITTLE_TURN = 0.3, 0.03


def handiest_frames(
    proposal: Proposal,
    members: dict[int, Member],
    model: CollisionModel,
    world_from_assembly: np.ndarray,
    up: np.ndarray,
) -> tuple[Proposal, dict[int, Member]]:
    """Each CAD part gets that of its equal frames from which it is tilted least.

    The hand is on the side that was on top. If the part is tilted, that side is to face away from the assembly.
    """
    assembly, estimates, members = proposal.assembly, list(proposal.estimates), dict(members)
    middle = np.mean([model.outlines[member.row].centre for member in members.values()], 0)
    for index, member in members.items():
        estimate = estimates[index]
        if assembly is None or estimate.belief is None or estimate.observed_from_cad is None:
            continue
        belief, model_from_cad = estimate.belief, assembly.model_from_cad(member.row)
        frames = inverse(belief.pose) @ belief.catalogue.models[belief.kind].symmetries @ model_from_cad
        motions = member.assembly_from_observed @ estimate.observed_from_cad @ inverse(frames)
        rotations = (world_from_assembly @ motions)[:, :3, :3]
        outwards = world_from_assembly[:3, :3] @ (model.outlines[member.row].centre - middle)
        scores = rotations @ up @ (up + OPEN_SIDE * unit(outwards - (outwards @ up) * up))
        best = (scores + LITTLE_TURN * (np.trace(rotations, axis1=1, axis2=2) - 1) / 2).argmax()
        members[index] = Member(member.row, motions[best])
        covariance = frame_covariance(belief.verdict.precision, belief.pose @ frames[best])
        estimates[index] = replace(estimate, observed_from_cad=frames[best], covariance=covariance)
    return replace(proposal, estimates=tuple(estimates)), members
