"""What can be done ahead of the first plan."""

from __future__ import annotations

import numpy as np

from ..clouds import MOST_PARTS
from ..geometry.box_sweep import touching
from ..geometry.contact import Body, facing, gap, overlap, point_gap, slide_clear
from ..geometry.scraping import Scrape
from ..geometry.surface import Surface
from ..geometry.sweeping import Passage
from ..preparation.noise import noise_sigma
from ..product import Product
from ..settings import Settings
from .demands import asked_order
from .drawing import drawing_of
from .grasps import candidates_of
from .gripper import Gripper
from .planner import Task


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


def prepare_product(product: Product, settings: Settings) -> None:
    """The order and the paths of a whole kit, and each part's candidate grasps. None depends on what is seen."""
    if len(product.parts) > MOST_PARTS:  # no cloud holds all of it
        return
    drawing, rows = drawing_of(product, settings.clearance, settings.approach_distance), range(len(product.parts))
    if settings.collision_free and drawing.refusal:
        return
    asked = asked_order(product, settings.order, list(rows))
    drawing.planner.any_way_up(Task(tuple(rows), frozenset(asked)), upright=False)
    for row in rows if settings.gripper_opening else ():
        candidates_of(drawing.planner.model.body(row), Gripper.of(settings))
