"""Compile placement's kernels ahead of the first plan."""

from __future__ import annotations

import numpy as np

from ..geometry.box_sweep import touching
from ..geometry.contact import Body, facing, gap, overlap, point_gap, slide_clear
from ..geometry.scraping import Scrape
from ..geometry.surface import Surface
from ..geometry.sweeping import Passage
from ..preparation.noise import noise_sigma


def compile_placement() -> None:
    part = Surface(np.random.default_rng(0).random((50, 3)))
    body = Body.of(part, noise_sigma([part]))
    gap(body, body)
    overlap(body, body, 0.0)
    point_gap(body, body, 0.1)
    facing(body, body, 0.1)
    slide_clear(body, body, np.eye(3), 0.0, 0.1)
    touching(body, np.eye(4)[None], np.eye(4)[None], np.zeros((1, 1, 3)), np.ones((1, 3)))
    Scrape(body, body).shortfalls(np.ones(3))
    Passage(body, body).blocked(np.ones(3), 0.0, 0.1)
    Passage(body, body).again(np.eye(3), 0.0, 0.1)
