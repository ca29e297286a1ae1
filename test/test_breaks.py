import numpy as np
import pytest
from scipy.spatial import cKDTree

from part_assembly_ros.errors import InputError
from part_assembly_ros.geometry.rigid import moved
from part_assembly_ros.synthetic.fractures.breaking import SAMPLINGS, Recipe, break_object, broken_object, tumbled
from part_assembly_ros.synthetic.fractures.cracks import surface_points, uncracked
from part_assembly_ros.synthetic.fractures.lookalikes import cut_object
from part_assembly_ros.synthetic.fractures.shapes import SHAPES, X, Y, Z, closed


def small(**recipe):
    return break_object(Recipe(**{"shape": "stone", "pieces": 4, "points": 6000} | recipe), np.random.default_rng(1))


def across(broken, piece):
    """For each point of a piece, the distance in spacings to the other pieces, and the normal there."""
    points, normals = (np.vstack(each[:piece] + each[piece + 1 :]) for each in (broken.exact, broken.normals))
    distances, rows = cKDTree(points).query(broken.exact[piece])
    return distances / broken.spacing, normals[rows]


def test_a_ball_is_sampled_evenly_and_its_area_measured():
    rng = np.random.default_rng(0)
    rows, area = surface_points(uncracked(closed(np.sqrt(X**2 + Y**2 + Z**2) - 0.8), rng), 8000, rng)
    assert area == pytest.approx(4 * np.pi * 0.8**2, rel=0.04)
    assert np.linalg.norm(rows[:, :3], axis=1) == pytest.approx(0.8, abs=0.002)
    # Archimedes: slices of equal height have equal area.
    assert np.histogram(rows[:, 2], 4, (-0.8, 0.8))[0] == pytest.approx(2000, rel=0.08)


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_breaks_into_pieces_of_the_size_asked_for(shape):
    pieces = broken_object(0, shape, 4, points=5000, diagonal=0.25)
    assert len(pieces) == 4
    assert sum(map(len, pieces)) == pytest.approx(5000, rel=0.2)
    assert np.linalg.norm(np.ptp(np.vstack(pieces), axis=0)) == pytest.approx(0.25, rel=0.05)


def test_the_seed_decides_the_object():
    first, again, other = (np.vstack(broken_object(seed, "brick", 3, points=3000)) for seed in (5, 5, 6))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[:100], other[:100])


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_a_crack_lies_against_another_piece_and_faces_it(sampling):
    broken = small(sampling=sampling)
    (distances, normals), crack = across(broken, 1), broken.on_crack[1]
    assert np.quantile(distances[crack], 0.95) < 1.6
    assert np.median((normals * broken.normals[1]).sum(1)[crack]) < -0.85
    assert np.median(distances[~crack]) > 2.5


def test_wear_opens_gaps_between_the_faces():
    whole, worn = small(), small(loss=3.0, erosion=0.4)
    gaps = [across(broken, 0)[0][broken.on_crack[0]].mean() for broken in (whole, worn)]
    assert gaps[1] > gaps[0] + 0.3


def test_an_unscanned_crack_keeps_one_of_its_two_faces():
    shares = [np.concatenate(small(unscanned=share).on_crack).sum() for share in (0.0, 1.0)]
    assert shares[1] == pytest.approx(shares[0] / 2, rel=0.12)


def test_a_faceless_crack_keeps_neither():
    assert not np.concatenate(small(faceless=1.0).on_crack).any()


def test_rounding_opens_a_groove_along_the_cracks_and_leaves_their_middles():
    sharp, worn = small(), small(rounding=6.0)
    gaps = [across(broken, 0)[0][broken.on_crack[0]] for broken in (sharp, worn)]
    assert (gaps[0] > 2).mean() < 0.02 and (gaps[1] > 2).mean() > 0.1
    assert (gaps[1] < 1).mean() > 0.25


def test_noise_has_the_size_asked_for_and_missing_pieces_are_gone():
    broken = small(noise=0.3, missing=1)
    assert len(broken.points) == 3
    assert np.std(np.vstack(broken.points) - np.vstack(broken.exact)) == pytest.approx(0.3 * broken.spacing, rel=0.03)


def test_a_patch_has_no_crack_and_its_edge_is_where_its_neighbour_begins():
    cut = cut_object(np.random.default_rng(2), 8000)
    assert not np.concatenate(cut.on_crack).any()
    at_edge = np.linalg.norm(cut.to_edge[0], axis=1) < cut.spacing
    assert at_edge.sum() > 30
    assert np.median(across(cut, 0)[0][at_edge]) < 1.5


def test_scattering_reports_the_motions_that_it_made():
    pieces = small().points
    clouds, motions = tumbled(pieces, np.random.default_rng(0))
    assert all(np.allclose(moved(motion, piece), cloud) for motion, piece, cloud in zip(motions, pieces, clouds))
    assert not np.allclose(motions[0], motions[1], atol=0.1)


def test_an_unknown_shape_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="pot, bottle"):
        broken_object(0, "teapot")
