"""Find the work surface, clean each mask, and fill out what one view cannot show."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

import numpy as np

from ..geometry.surface import Surface
from ..scene import Scene
from .cleaning import cleaned
from .completion import completed
from .work_surface import WorkSurface, lowest_level, plane_under

DENSEST = 200_000  # points a part; more add nothing but time


def prepare(scene: Scene, site: np.ndarray | None, z_is_up: bool) -> tuple[Scene, WorkSurface]:
    table = plane_under(scene, z_is_up)
    parts = tuple(Surface(cleaned(part.sample(DENSEST), table)) for part in scene.parts)
    # Filled out only when asked for: a cloud that merely updates a plan never needs it.
    scene = replace(scene, parts=parts, filled_out=cache(partial(completed, table=table)) if table else None)
    if site is None:
        surface = table or lowest_level(scene, z_is_up)
    else:
        surface = WorkSurface(np.array(site, dtype=float), table.thickness if table else 0.0, is_site=True)
    return replace(scene, up=surface.normal), surface
