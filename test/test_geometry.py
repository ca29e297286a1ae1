import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from objects import block, random_motion, scan
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from part_assembly_ros.geometry.box import smallest_box
from part_assembly_ros.geometry.contact import Body, facing, gap, slide_clear
from part_assembly_ros.geometry.neighbours import nearest, tree_of
from part_assembly_ros.geometry.rigid import fit, fit_heading, inverse, motion_of, moved, rotation_between, yaw
from part_assembly_ros.geometry.solid import signed_distances, solid_of
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.geometry.sweeping import collides
from part_assembly_ros.preparation.noise import noise_sigma
from part_assembly_ros.registration.icp import register
from part_assembly_ros.synthetic.fractures.breaking import broken_object

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(generators)
def test_a_motion_and_its_inverse_cancel(rng):
    motion = random_motion(rng)
    assert inverse(motion) @ motion == pytest.approx(np.eye(4))


@given(generators)
def test_fit_recovers_a_motion_even_from_a_plane(rng):
    motion, points = random_motion(rng), rng.normal(size=(10, 3)) * [1, 1, 0]
    assert fit(points, moved(motion, points)) == pytest.approx(motion)


@given(generators)
def test_fit_heading_recovers_a_turn_about_z(rng):
    turn, points = yaw(rng.uniform(-3, 3)), rng.normal(size=(10, 3))
    assert fit_heading(points, points @ turn.T + 5, np.ones(10)) == pytest.approx(turn)


@given(generators, st.booleans())
def test_rotation_between_takes_one_direction_to_the_other(rng, opposite):
    start, end = random_motion(rng)[:3, 0], random_motion(rng)[:3, 0]
    end = -start if opposite else end
    assert rotation_between(start, end) @ start == pytest.approx(end)


@given(generators, st.integers(1, 300), st.booleans())
def test_the_tree_finds_what_scipy_finds(rng, count, on_a_lattice):
    points, queries = rng.normal(size=(count, 3)), rng.normal(size=(20, 3))
    points, k = points.round() if on_a_lattice else points, min(count, 5)
    assert nearest(tree_of(points), queries, k)[0] == pytest.approx(
        cKDTree(points).query(queries, [*range(1, k + 1)])[0]
    )


@given(generators)
def test_a_blocks_box_is_the_block_and_moves_with_it(rng):
    size, motion = np.sort(rng.uniform(0.05, 1, 3))[::-1], random_motion(rng)
    points = scan(block(size))
    box = smallest_box(moved(motion, points))
    assert box.size == pytest.approx(size, abs=0.01)
    assert box.pose == pytest.approx(motion @ smallest_box(points).pose, abs=1e-6)


@pytest.mark.parametrize("size", [(0, 0, 0), (1, 0, 0), (1, 0.5, 0)])
def test_a_point_a_line_and_a_plane_have_boxes(size):
    box = smallest_box(np.random.default_rng(0).random((500, 3)) * size + 1e6)
    assert box.size == pytest.approx(size, abs=0.02)
    assert np.linalg.det(box.axes) == pytest.approx(1)


def test_normals_point_out_on_both_sides_of_a_thin_wall():
    tube = trimesh.creation.annulus(0.47, 0.5, 0.6, sections=64)
    points, faces = trimesh.sample.sample_surface(tube, 20_000, seed=0)
    assert ((Surface(points).normals * tube.face_normals[faces]).sum(1) > 0).mean() > 0.97


def test_icp_closes_a_small_offset():
    mesh = block((1, 0.5, 0.3))
    start = motion_of(Rotation.from_rotvec([0.05, -0.04, 0.06]).as_matrix(), np.array([0.02, -0.01, 0.02]))
    found = register(scan(mesh, 500, 1), Surface(scan(mesh, 20_000)), start, np.geomspace(0.05, 0.003, 10))
    assert found.motions[0] == pytest.approx(np.eye(4), abs=1e-3)


@pytest.mark.parametrize("noise", [0, 0.001, 0.003])
def test_noise_is_the_sensors_and_not_a_thin_boards_thickness(noise):
    points = scan(block((1, 0.6, 0.02 if not noise else 0.3)), 3000)
    points += np.random.default_rng(0).normal(0, noise, points.shape)
    assert noise_sigma([Surface(points)]) == pytest.approx(noise, rel=0.4, abs=1e-4)


def body(mesh, count=1000):
    return Body.of(Surface(scan(mesh, count)), 0.0)


@given(generators, st.floats(-0.008, 0.05))
def test_the_gap_between_a_leg_and_a_sparse_board_is_exact(rng, distance):
    board, leg = (
        block((1, 0.6, 0.02), (0, 0, -0.01)),
        block((0.04, 0.04, 0.5), (*rng.uniform(-0.2, 0.2, 2), 0.25 + distance)),
    )
    motion = random_motion(rng)
    found, way = gap(body(leg).moved(motion), body(board).moved(motion))
    assert found == pytest.approx(distance, abs=0.001)
    assert way @ motion[:3, 2] > 0.99


def test_the_opening_of_a_frame_is_outside_it_and_its_bars_inside():
    bars = [block((1, 0.06, 0.06), (0, y, 0)) for y in (-0.3, 0.3)] + [
        block((0.06, 0.54, 0.06), (x, 0, 0)) for x in (-0.47, 0.47)
    ]
    frame = Surface(scan(trimesh.util.concatenate(bars), 3000))
    opening, bar = signed_distances(solid_of(frame, 0), frame.box.local(np.array([[0, 0, 0], [0, 0.3, 0.0]])))
    assert opening > 0.2
    assert bar == pytest.approx(-0.03, abs=0.004)


def test_a_slide_along_a_face_is_clear_and_one_through_a_thin_board_is_not():
    board, cube = body(block((1, 0.6, 0.01), (0, 0, -0.005))), body(block((0.1, 0.1, 0.1), (0, 0, 0.05)))
    assert not collides(cube, board, np.array([0.8, 0, 0]), -0.001, 0.005)
    assert collides(cube.shifted(np.array([0, 0, 0.1])), board, np.array([0, 0, -0.4]), -0.001, 0.005)


def test_the_way_out_of_an_overlap_is_the_shortest():
    base, cube = body(block((1, 1, 0.4), (0, 0, -0.2))), body(block((0.1, 0.1, 0.1), (0, 0, 0.02)))
    length, way = slide_clear(cube, base, np.vstack([np.eye(3), -np.eye(3)]), 0.0, 1e-4)
    assert (length, *way) == pytest.approx((0.03, 0, 0, 1), abs=0.002)


def test_the_sherds_of_a_pot_do_not_seem_to_overlap_until_they_do():
    first, *others = (Body.of(Surface(piece), 0.0) for piece in broken_object(102, "pot", 6, points=18_000))
    assert min(gap(first, other)[0] for other in others) > -1.2 * first.solid.spacing
    neighbour = min(others, key=lambda other: gap(first, other)[0])
    push = -facing(first, neighbour, first.solid.spacing)[1].mean(0)
    assert collides(first, neighbour, 0.02 * push / np.linalg.norm(push), -0.001, 0.002)
