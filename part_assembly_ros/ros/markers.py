"""Labels, order and paths, for RViz and Foxglove."""

from __future__ import annotations

from typing import Any

import numpy as np
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ..geometry.rigid import moved
from ..io.colours import colour_of
from ..plan import Plan
from .poses import point_of, vector_of

TEXT, SHAFT = 0.07, 0.012  # of the longest part's length
SMOOTHNESS = 3  # lines for each move of a path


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
            trace = moved(part.path, part.box.centre[None])[:, 0] if len(part.path) else end[None]
            turning = f" screw, {part.depth / abs(part.pitch):.1f} turns" if part.pitch else ""
            write("order", index, f"#{plan.order.index(label) + 1}{turning}", trace[0])
            if len(trace) > 2:  # a corner shows the rotation too
                corner = moved(part.along_path(SMOOTHNESS), part.box.corners[:1])[:, 0]
                add("path", index, [SHAFT / 2, 0, 0], type=Marker.LINE_STRIP, points=list(map(point_of, corner)))
            if len(trace) > 1:
                ends = [point_of(trace[0]), point_of(trace[1])]
                add("approach", index, [SHAFT, 2.5 * SHAFT, 0], type=Marker.ARROW, points=ends)
    return MarkerArray(markers=found)
