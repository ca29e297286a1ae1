"""The chance that a piece lies within 2% of the object's diagonal of its place.

Its links may be wrong; and if they are right, a short seam or a round rim may still leave it loose.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ...geometry.rigid import moved
from ...learning.calibration import Calibrator
from .links import FAINT, PLAIN, Link, chances_from, confidences
from .search import Search

TOLERANCE = 0.02  # of the diagonal
FIRM, LOOSE = -1.5, 2.5  # logarithms of a deviation over the tolerance, beyond which it says no more
CLEAR = 3.0  # log odds of a link, from which a wrong pose is rather loose than linked wrongly
CUES = 9


@dataclass(frozen=True, eq=False)
class Assessment:
    """What is known of the assembly, without the truth."""

    links: list[Link]
    anchor: int  # the piece that the others are measured from
    deviations: np.ndarray  # (P,) each piece's from the anchor, as its contacts allow, over the tolerance
    members: int  # pieces that are surely linked
    joined: float  # their share of the surface
    sheets: bool  # the pieces are single layers, and so perhaps views, whose outlines fit by chance

    @classmethod
    def of(cls, search: Search, members: np.ndarray, sheets: bool) -> Assessment:
        """For the assembly that has these members. Its anchor is the one that holds the others most firmly."""
        grouping = search.grouping
        group = grouping.members(members[0])
        marks = moved(grouping.poses[group], search.fitter.landmarks[group]).reshape(-1, 3)
        relative = search.fitter.deviations(grouping, group) / (TOLERANCE * np.linalg.norm(np.ptp(marks, axis=0)))
        rows, deviations = np.searchsorted(group, members), np.full(len(grouping.sizes), np.inf)
        best = relative[np.ix_(rows, rows)].clip(max=1).sum(1).argmin()
        deviations[group] = relative[rows[best]]
        joined = grouping.sizes[members].sum() / grouping.sizes.sum()
        return cls(search.links, int(members[best]), deviations, len(members), float(joined), sheets)

    def cues(self, of_links: Calibrator) -> np.ndarray:
        """(P, CUES), the first being the odds of the weakest link on the path to the anchor."""
        chances = chances_from(self.anchor, self.links, confidences(self.links, of_links), len(self.deviations))
        odds, slack = logit(chances).clip(FAINT, PLAIN), np.log(self.deviations + 1e-9).clip(FIRM, LOOSE)
        left = 1 - self.joined
        whole = [left, 1 / (self.members - 1), self.sheets * left, self.sheets * min(1, 5 * left)]
        if_linked = (odds - CLEAR).clip(min=0), odds.clip(min=0) * slack / 2  # sure links do not make up for slack
        return np.column_stack([odds, slack, slack.clip(min=0), np.tile(whole, (len(odds), 1)), *if_linked])

    def chances(self, of_links: Calibrator, of_pieces: Calibrator) -> np.ndarray:
        """The anchor lies as surely as the surest piece beside it."""
        chances = np.array(of_pieces.chances(self.cues(of_links))) * np.isfinite(self.deviations)
        shares = np.array([link.share for link in self.links])
        chances = np.minimum(chances, chances_from(self.anchor, self.links, shares, len(chances)))
        chances[self.anchor] = np.delete(chances, self.anchor).max()
        return chances
