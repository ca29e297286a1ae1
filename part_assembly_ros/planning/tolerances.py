"""What counts as touching and as sinking in, derived from the assembly's size and the scan's noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.contact import Body

# Shares of the assembly's diagonal.
SINKING = 0.001  # what sampling alone makes of two faces that lie flush
TOUCHING = 0.004
SEEN_TOUCHING = 0.0095
STEP = 0.005  # at which a move is checked; no board is much thinner
APPROACH = 0.1
FOOTING = 0.01  # what is seen this near to the work surface rests on it
SPARSE = 0.007  # from this point spacing on, a part's corners reach noticeably beyond its points

CORNERS = 0.4  # of the spacing beyond SPARSE: the room that is left for them
NOISE_REACH = 4.0  # deviations by which the outliers of two flush faces seem to overlap

# Metres.
FACETING = 9e-5  # by which drawn faces may overlap as they slide: under 0.1 mm
WIDEST_PLAY, PLAY_SHARE = 0.0015, 0.03  # a drawn gap up to this, or this share of a small product, is play in a joint
IN_THE_OPEN = 0.0015  # from the convex hull of every earlier part


@dataclass(frozen=True)
class Tolerances:
    """Metres."""

    diagonal: float
    noise: float
    slack: float  # how deep two flush faces may seem to overlap
    keep: float  # the least gap between two parts; negative, unless the scan is sparse or a clearance is asked for
    touch: float  # the widest gap that is still a contact
    seen_touch: float  # and the widest between the nearest points
    step: float
    approach: float  # the least length of a path
    footing: float
    open_gap: float  # between the hulls of the known points, from which a part is out in the open

    @classmethod
    def of(cls, bodies: Sequence[Body], noise: float, clearance: float = 0.0, approach: float = 0.0) -> Tolerances:
        diagonal = diagonal_of(np.vstack([body.points[:300] for body in bodies]))
        slack = max(SINKING * diagonal, NOISE_REACH * noise)
        spacing = np.average([body.solid.spacing for body in bodies], weights=[body.area for body in bodies])
        unseen = min(CORNERS * max(spacing - SPARSE * diagonal, 0), 0.9 * TOUCHING * diagonal)
        if all(body.solid.block for body in bodies):
            unseen = 0.0
        keep = clearance - NOISE_REACH * noise if clearance else unseen - slack
        return cls(
            diagonal,
            noise,
            slack,
            keep,
            clearance + TOUCHING * diagonal,
            clearance + SEEN_TOUCHING * diagonal,
            STEP * diagonal,
            approach or APPROACH * diagonal,
            FOOTING * diagonal,
            IN_THE_OPEN + max(float(spacing), slack),
        )

    @classmethod
    def of_drawing(cls, points: np.ndarray, clearance: float, approach: float) -> Tolerances:
        diagonal = diagonal_of(points)
        play = max(min(WIDEST_PLAY, PLAY_SHARE * diagonal), TOUCHING * diagonal)
        return cls(
            diagonal=diagonal,
            noise=0.0,
            slack=FACETING,
            keep=0.0,
            touch=clearance + play,
            seen_touch=clearance + play,
            step=STEP * diagonal,
            approach=approach or APPROACH * diagonal,
            footing=play / 2,
            open_gap=IN_THE_OPEN,
        )


def diagonal_of(points: np.ndarray) -> float:
    """Of their box along their principal axes."""
    return float(np.linalg.norm(np.ptp(points @ np.linalg.eigh(np.cov(points.T))[1], axis=0)))
