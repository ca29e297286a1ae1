"""Compile placement's kernels ahead of the first plan."""

from __future__ import annotations

import numpy as np

from ..geometry.contact import Body, facing, gap, overlap, slide_clear
from ..geometry.scatter import scatter
from ..geometry.surface import Surface
from ..geometry.sweeping import collides


def compile_placement() -> None:
    part = Surface(np.random.default_rng(0).random((50, 3)))
    body = Body.of(part, scatter([part]))
    gap(body, body)
    overlap(body, body, 0.0)
    facing(body, body, 0.1)
    slide_clear(body, body, np.eye(3), 0.0, 0.1)
    collides(body, body, np.ones(3), 0.0, 0.1)
