"""Each metric on a case that can be worked out by hand."""

from itertools import product

import numpy as np
import pytest
from objects import block, random_motion, scan

from part_assembly_ros.evaluation.metrics import chamfer, mae, rmse, score, score_parts
from part_assembly_ros.geometry.rigid import carrying, motion_of, yaw
from part_assembly_ros.geometry.surface import Surface

BOTH = np.ones(2, bool)
# Two like squares of four points each. Every point is 1 from the origin, so the radius is 1.
SQUARES = [Surface(np.array([[x, y, z] for y, z in product((-0.36, 0.36), (-0.48, 0.48))])) for x in (-0.8, 0.8)]


def shifted(*shifts):
    return motion_of(translation=np.array(shifts, float))


def test_chamfer_sums_the_mean_squares_of_both_ways():
    assert chamfer(np.array([[0.0, 0, 0]]), np.array([[1.0, 0, 0], [3, 0, 0]])) == pytest.approx(1 + (1 + 9) / 2)


@pytest.mark.parametrize(("shift", "accurate"), [(0.07, True), (0.071, False)])
def test_part_accuracy_ends_where_twice_the_squared_shift_is_a_hundredth(shift, accurate):
    scores = score(SQUARES, shifted([0, 0, 0], [shift, 0, 0]), BOTH)
    assert scores.pa.tolist() == scores.fpa.tolist() == [True, accurate]
    assert scores.scd == pytest.approx(2 * shift**2 / 2)


def test_swapped_parts_are_fair_but_not_accurate():
    scores = score(SQUARES, shifted([1.6, 0, 0], [-1.6, 0, 0]), BOTH)
    assert (scores.pa.sum(), scores.fpa.sum(), scores.scd) == (0, 2, pytest.approx(0))


def test_two_parts_in_one_place_are_both_fair_but_only_one_is_strictly_right():
    scores = score(SQUARES, shifted([0, 0, 0], [-1.6, 0, 0]), BOTH)
    assert (scores.fpa.sum(), scores.strict.sum()) == (2, 1)


def test_a_part_that_is_not_placed_is_wrong():
    scores = score(SQUARES, shifted([0, 0, 0], [0, 0, 0]), np.array([True, False]))
    assert scores.pa.tolist() == scores.fpa.tolist() == scores.strict.tolist() == [True, False]


def test_errors_of_rotation_and_translation():
    centre = np.array([0.8, 0, 0])
    scores = score(SQUARES, np.array([np.eye(4), carrying(yaw(np.radians(30)), centre, centre + [0.3, 0.4, 0])]), BOTH)
    assert (rmse(scores.turn_errors), mae(scores.turn_errors)) == pytest.approx((30 / 3**0.5 / 2, 30 / 6))
    assert (rmse(scores.shift_errors), mae(scores.shift_errors)) == pytest.approx((0.5 / 3**0.5 / 2, 0.7 / 6))


BLOCKS = [Surface(scan(block((0.6, 0.8, 0.1)))), Surface(scan(block((0.2, 0.1, 0.3), (0.1, 0.1, 0.2))))]
DIAGONAL = np.linalg.norm([0.6, 0.8, 0.4])


@pytest.mark.parametrize(("share", "right"), [(0.018, True), (0.022, False)])
def test_strict_ends_at_two_percent_of_the_diagonal(share, right):
    errors = shifted([0, 0, 0], [0, share * DIAGONAL, 0])
    assert score(BLOCKS, errors, BOTH).strict[1] == score(BLOCKS, errors, BOTH, unique=True).strict[1] == right


def test_a_symmetric_part_may_flip_unless_it_is_unique():
    centre = np.array([0.1, 0.1, 0.2])
    errors = np.array([np.eye(4), carrying(yaw(np.pi), centre, centre)])
    assert score(BLOCKS, errors, BOTH).strict[1] and not score(BLOCKS, errors, BOTH, unique=True).strict[1]


def test_an_answer_may_stand_anywhere():
    scores = score_parts(BLOCKS, np.array([random_motion(np.random.default_rng(0))] * 2), BOTH)
    assert scores.pa.all() and scores.strict.all() and scores.scd < 1e-5
