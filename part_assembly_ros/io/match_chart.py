"""The chart of a mended object: which piece was joined to which and how surely, and what was left over."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from scipy.sparse.csgraph import shortest_path

from ..plan import Match, Plan

CELL, ROW, THUMBNAIL = 1.75, 1.15, 0.62  # inches: a piece's width and height in the chart, and its picture's side
HEADING, LEFT_OVER_ROW = 0.45, 1.5  # inches
FEWEST_COLUMNS, NAME_LENGTH, REASON_LENGTH = 6, 22, 32  # the lengths are in characters
COLOURS = ((0.95, "darkgreen"), (0.8, "darkorange"), (0.0, "firebrick"))  # of a join, from which confidence


@dataclass(frozen=True, eq=False)
class MatchChart:
    """The placed pieces as a tree of their joins, from left to right, and the others in rows below it."""

    plan: Plan
    matches: list[Match]
    centres: dict[int, tuple[float, float]]  # by label, in inches from the top left corner
    tree_height: float
    size: tuple[float, float]

    @classmethod
    def of(cls, plan: Plan) -> MatchChart:
        matches = [match for match in plan.matches if match.first in plan.order and match.second in plan.order]
        cells = tree_cells(plan.order, matches)
        columns = max([FEWEST_COLUMNS, *(column + 1 for column, _ in cells.values())])
        centres = {label: (CELL * (x + 0.5), HEADING + ROW * (y + 0.3)) for label, (x, y) in cells.items()}
        height = tree_height = max((y + 0.7 * ROW for _, y in centres.values()), default=HEADING)
        for index, label in enumerate(label for label in plan.parts if label not in cells):
            row, column = divmod(index, columns)
            top = tree_height + HEADING + LEFT_OVER_ROW * row
            centres[label], height = (CELL * (column + 0.5), top + 0.3 * ROW), top + LEFT_OVER_ROW
        return cls(plan, matches, centres, tree_height, (CELL * columns, max(height, tree_height + HEADING)))

    def draw(self, figure: SubFigure, names: Mapping[int, str]) -> dict[int, Axes]:
        """All but the pieces themselves, for each of which it gives the axes."""
        (width, height), left_over = self.size, len(self.plan.parts) - len(self.plan.order)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        axes.text(0.1, 0.25, "joins, with the chance that each is right" if self.matches else "no joins", size=12)
        axes.text(0.1, self.tree_height + 0.25, f"left over: {left_over or 'nothing'}", size=12)
        for match in self.matches:
            (x, y), (far_x, far_y) = sorted((self.centres[match.first], self.centres[match.second]))
            colour, fork = next(name for least, name in COLOURS if match.confidence >= least), x + 0.5 * CELL
            axes.plot([x + THUMBNAIL / 2, fork, fork, far_x - THUMBNAIL / 2], [y, y, far_y, far_y], color="0.5", lw=1)
            axes.text(fork + 0.06, far_y - 0.05, chance_text(match.confidence), color=colour, size=9, weight="bold")
        for label, (x, y) in self.centres.items():
            part = self.plan.parts[label]
            name = textwrap.fill(f"{label} {names.get(label, '')}", NAME_LENGTH, max_lines=2, placeholder="…")
            below = f"in place: {chance_text(part.confidence)}" if part.placed else part.reason
            text = f"{name}\n{textwrap.fill(below, REASON_LENGTH, max_lines=3, placeholder='…')}"
            axes.text(x, y + THUMBNAIL / 2 + 0.03, text, size=7.5, ha="center", va="top", parse_math=False)
        corners = {label: np.subtract(centre, THUMBNAIL / 2) for label, centre in self.centres.items()}
        return {
            label: figure.add_axes((x / width, 1 - (y + THUMBNAIL) / height, THUMBNAIL / width, THUMBNAIL / height))
            for label, (x, y) in corners.items()
        }


def chance_text(confidence: float) -> str:
    """Never rounded up to certainty."""
    return f"{min(confidence, 0.99):.0%}"


def tree_cells(labels: list[int], matches: list[Match]) -> dict[int, tuple[int, int]]:
    """Each piece's column and row. A tree grows from its most central piece, and no two of its branches cross."""
    linked = np.zeros((len(labels), len(labels)), bool)
    for match in matches:
        linked[labels.index(match.first), labels.index(match.second)] = True
    hops, cells = shortest_path(linked, directed=False), {}

    def grow(piece: int, column: int, row: int) -> int:
        """Returns the first row below this piece's branch."""
        cells[labels[piece]], below = (column, row), row
        for other in np.flatnonzero(hops[piece] == 1).tolist():
            if labels[other] not in cells:
                below = grow(other, column + 1, below)
        return max(below, row + 1)

    row = 0
    for piece in np.argsort(np.where(np.isfinite(hops), hops, 0).max(1, initial=0)).tolist():
        if labels[piece] not in cells:
            row = grow(piece, 0, row)
    return cells
