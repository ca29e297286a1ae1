"""Labels, order and approach arrows, for RViz and Foxglove."""

from __future__ import annotations

from typing import Any

import numpy as np
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ..io.colours import colour_of
from ..plan import Plan
from .poses import point_of, vector_of

TEXT, SHAFT = 0.07, 0.012  # of the longest part's length


def markers(plan: Plan | None, header: Header) -> MarkerArray:
    found = [Marker(header=header, action=Marker.DELETEALL)]
    if plan is None:
        return MarkerArray(markers=found)
    size = max(float(part.box.size[0]) for part in plan.parts.values()) or 0.1

    def add(group: str, index: int, scale: list[float], **fields: Any) -> Marker:
        colour = ColorRGBA(**dict(zip("rgb", colour_of(index))), a=1.0)
        found.append(
            Marker(header=header, ns=group, id=index, color=colour, scale=vector_of(size * np.array(scale)), **fields)
        )
        return found[-1]

    def write(group: str, index: int, text: str, place: np.ndarray) -> None:
        add(group, index, [0, 0, TEXT], type=Marker.TEXT_VIEW_FACING, text=text).pose.position = point_of(place)

    for index, (label, part) in enumerate(plan.parts.items()):
        write(
            "labels", index, f"{label}:{part.name}" if part.name else str(label), part.box.moved(part.observed).centre
        )
        if part.placed and not part.done:
            end = part.box.moved(part.target).centre
            write("order", index, f"#{plan.order.index(label) + 1}", end + part.approach)
            if part.approach.any():
                ends = [point_of(end + part.approach), point_of(end)]
                add("approach", index, [SHAFT, 2.5 * SHAFT, 0], type=Marker.ARROW, points=ends)
    return MarkerArray(markers=found)
