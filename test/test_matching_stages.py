from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from scipy.special import expit

from part_assembly_ros.errors import InputError
from part_assembly_ros.geometry.neighbours import tree_of
from part_assembly_ros.geometry.quadrics import local_quadrics
from part_assembly_ros.geometry.rigid import carrying, inverse, motion_of, moved, yaw
from part_assembly_ros.geometry.thinning import cell_means, spread_out
from part_assembly_ros.learning.calibration import Calibrator
from part_assembly_ros.methods.matching.agreement import relief_features
from part_assembly_ros.methods.matching.cracks import Cracks
from part_assembly_ros.methods.matching.descriptor import CONSTANTS, forward
from part_assembly_ros.methods.matching.evidence import NORMALS, SUMS, TILTS, examine
from part_assembly_ros.methods.matching.grouping import Grouping, Join
from part_assembly_ros.methods.matching.joint import relative_deviations
from part_assembly_ros.methods.matching.links import Link, chances_from, confidences
from part_assembly_ros.methods.matching.models import FRAGMENTS, PATCHES, read_weights, shipped
from part_assembly_ros.methods.matching.patches import patches, steady_frames
from part_assembly_ros.methods.matching.scans import prepare as prepare_with
from part_assembly_ros.methods.matching.search import Search
from part_assembly_ros.methods.matching.voting import vote_for_poses
from part_assembly_ros.synthetic.fractures.breaking import Recipe, break_object, broken_object


def prepare(clouds):
    return prepare_with(clouds, shipped())


def ball(count, rng):
    directions = rng.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def test_cell_means_average_each_cube():
    rows = np.array([[0.1, 0.1, 0.1, 2], [-0.5, 0.1, 0.1, 7], [0.3, 0.5, 0.9, 4]])
    assert cell_means(rows, 1) == pytest.approx(np.array([[0.2, 0.3, 0.5, 3], [-0.5, 0.1, 0.1, 7]]))


def test_spread_out_points_keep_their_distance_and_cover_the_rest():
    points = np.random.default_rng(0).uniform(-1, 1, (4000, 3))
    kept = cKDTree(points[spread_out(points, 0.2)])
    assert kept.query(kept.data, 2)[0][:, 1].min() >= 0.2
    assert kept.query(points)[0].max() < 0.2


def test_quadrics_find_a_balls_curvature():
    points = 2 * ball(6000, np.random.default_rng(0))
    fit = local_quadrics(points, tree_of(points), points[:200], 20)
    outward = (fit.normals * points[:200]).sum(1) / 2
    assert np.abs(outward).min() > 0.995
    assert np.median(fit.bends * outward) == pytest.approx(-0.5, rel=0.03)


def test_spacing_and_noise_are_read_from_the_points():
    rng = np.random.default_rng(0)
    spacing = np.sqrt(4 * np.pi / 8000)
    scans = prepare([ball(8000, rng) + rng.normal(0, 0.25 * spacing, (8000, 3))])
    assert scans.spacing == pytest.approx(spacing, rel=0.1)
    assert scans.noise == pytest.approx(0.25, rel=0.2)
    radii = np.linalg.norm(scans.pieces[0].points, axis=1) * scans.spacing
    assert radii.std() < 0.6 * 0.25 * spacing


def test_the_rim_of_a_bowl_is_found_to_a_fraction_of_a_spacing():
    points = ball(12_000, np.random.default_rng(0))
    scans = prepare_with([points[points[:, 2] < 0.3]], shipped(PATCHES))
    scan = scans.pieces[0]
    rim = moved(inverse(scan.scan_from_observed), scan.places[scan.on_seam] * scans.spacing)
    assert len(rim) > 60
    assert np.median(np.abs(rim[:, 2] - 0.3)) < 0.5 * scans.spacing


def test_the_flat_rim_of_a_clipped_scan_is_no_edge_and_its_normals_point_outward():
    points = ball(6000, np.random.default_rng(0))
    scans = prepare([points[points[:, 2] > -0.2]])
    scan = scans.pieces[0]
    back = inverse(scan.scan_from_observed)
    assert scan.clipped and scan.on_seam.sum() < 10
    assert ((scan.samples.normals @ back[:3, :3].T) * moved(back, scan.points * scans.spacing)).sum(1).min() > 0.5


def test_noise_on_thin_sherds_is_not_taken_for_a_clipped_scan():
    pieces = broken_object(5, "pot", 8, points=14_000, noise=0.35)
    assert not any(scan.clipped for scan in prepare(pieces).pieces)


def test_one_flat_rim_among_whole_pieces_is_not_taken_for_a_scanners():
    points = ball(4000, np.random.default_rng(0))
    assert not any(scan.clipped for scan in prepare([points, points[points[:, 2] > 0]]).pieces)


def test_deviations_add_up_along_a_chain_and_grow_with_a_loose_hinge():
    systems = np.zeros((2, 6, 7))
    systems[:, :, :6] = np.diag([1e8, 1e8, 1e8, 100, 100, 100]), np.diag([1e8, 1e8, 1e8, 25, 25, 25])
    pairs, marks = np.array([[0, 1], [1, 2]]), np.tile([[10.0, 0, 0], [0, 10, 0], [-10, 0, 0]], (3, 1, 1))
    assert relative_deviations(pairs, systems, marks)[0] ** 2 == pytest.approx([0, 0.03, 0.15], abs=0.001)
    systems[1, 2, 2] = 100  # about z, from which every landmark is 10 away
    assert relative_deviations(pairs, systems, marks)[0, 2] ** 2 == pytest.approx(0.15 + 1, abs=0.01)


def test_rotating_a_patch_leaves_its_signature_and_rotates_its_bearings():
    scan = prepare(broken_object(0, "stone", 3, points=4000)).pieces[0]
    rows, network = np.arange(20), shipped().descriptor | CONSTANTS
    frames = steady_frames(scan, rows)
    (_, signatures, bearings), (_, again, rotated) = (
        forward(network, patches(scan, rows, axes, 0.0)) for axes in (frames, yaw(np.pi) @ frames)
    )
    assert again == pytest.approx(signatures, abs=0.01)
    assert rotated == pytest.approx(bearings * np.repeat([-1, 1, -1, 1], 2)[:, None, None], abs=0.01)


def test_a_few_agreeing_votes_outweigh_many_random_ones():
    rng = np.random.default_rng(0)
    truth = motion_of(Rotation.from_rotvec([0.3, -1.0, 0.5]).as_matrix(), np.array([5.0, -8, 2]))
    points, targets = rng.uniform(-20, 20, (2, 200, 3))
    rotations = Rotation.from_quat(rng.normal(size=(200, 4))).as_matrix()
    targets[::10] = moved(truth, points[::10]) + rng.normal(0, 0.3, (20, 3))
    rotations[::10] = truth[:3, :3] @ Rotation.from_rotvec(rng.normal(0, 0.08, (20, 3))).as_matrix()
    poses, support = np.tile(np.eye(4), (2, 1, 1)), np.zeros(2)
    vote_for_poses(np.c_[points, targets, np.ones(200), rotations.reshape(-1, 9)], poses, support, np.zeros(2, int))
    assert np.abs(moved(poses[0], points) - moved(truth, points)).max() < 1
    assert support[0] > 5 * support[1]


def test_joint_refinement_pulls_every_piece_back_at_once():
    rng, scans = np.random.default_rng(0), prepare(broken_object(1, "ring", 7, points=14_000, inequality=0.0))
    fitter, truth = Cracks(scans), inverse(np.array([scan.scan_from_observed for scan in scans.pieces]))
    truth[:, :3, 3] /= scans.spacing
    rotations = Rotation.from_rotvec(rng.normal(0, 0.02, (7, 3))).as_matrix()
    grouping = Grouping(
        fitter.sizes, np.zeros(7, int), truth @ carrying(rotations, np.zeros(3), rng.normal(0, 0.4, (7, 3)))
    )

    def error():
        poses = truth[0] @ inverse(grouping.poses[0]) @ grouping.poses
        return np.linalg.norm(moved(poses, fitter.landmarks) - moved(truth, fitter.landmarks), axis=2).mean()

    assert error() > 0.8
    for _ in range(2):
        fitter.refine(grouping, np.arange(7))
    assert error() < 0.3


class Scripted:
    """A fitter of three pieces that offers the joins it is given."""

    sizes, landmarks = np.array([3.0, 2, 1]), np.tile(np.r_[np.eye(3), -np.eye(3)], (3, 1, 1))

    def __init__(self, *offers):
        self.joins = [Join(a, b, motion_of(translation=np.array([x, 0.0, 0])), odds) for a, b, x, odds in offers]

    def propose(self, grouping, effort):
        return self.joins

    def score_joins(self, grouping, joins):
        return joins

    def refine(self, grouping, members):
        pass


def test_two_equally_good_joins_share_the_chance_and_the_weakest_link_counts():
    search = Search(Scripted((1, 0, 10, 3.0), (1, 0, -10, 3.0), (2, 1, 10, 9.0)))
    search.run()
    share = np.exp(3) / (1 + 2 * np.exp(3))
    chances = expit([link.margin for link in search.links])
    assert chances_from(0, search.links, chances, 3) == pytest.approx([share] * 3)
    assert chances_from(2, search.links, chances, 3)[1] == pytest.approx(1 / (1 + np.exp(-9)))


def test_of_two_doubtful_joins_that_one_is_made_after_which_a_third_piece_fits():
    class Ring(Scripted):
        def score_joins(self, grouping, joins):
            closes = grouping.groups[0] == grouping.groups[1]
            return [replace(join, odds=6.0) if closes and join.holder == 1 else join for join in joins]

    search = Search(Ring((1, 0, 1, -2.0), (2, 0, -9, -1.5), (2, 1, 1, -3.0)))
    search.run()
    assert [(link.mover, link.holder) for link in search.links] == [(1, 0), (2, 1)]


def test_no_calibration_makes_a_link_surer_than_its_share_among_its_rivals():
    link = Link(1, 0, -3.0, (Join(1, 0, np.eye(4), -3.0 + np.log(3)),), by_edges=1.0)
    bold = Calibrator.prior(np.zeros(len(link.cues)), offset=10.0)
    assert confidences([link], bold) == pytest.approx([0.25])


def test_a_rival_that_later_pieces_bear_out_takes_the_links_place():
    fitter = Scripted((1, 0, 10, 3.0), (1, 0, -10, -1.0), (2, 1, 10, 9.0))
    search = Search(fitter)
    search.run()
    assert (inverse(search.grouping.poses[0]) @ search.grouping.poses)[:, 0, 3] == pytest.approx([0, 10, 20])

    def rescored(grouping, joins):
        forward = [join if join.mover == 1 else join.reversed() for join in joins]
        return [replace(join, odds=-0.5 * own.holder_from_mover[0, 3]) for join, own in zip(joins, forward)]

    fitter.score_joins = rescored
    search.review()
    assert (inverse(search.grouping.poses[0]) @ search.grouping.poses)[:, 0, 3] == pytest.approx([0, -10, 0])
    assert (search.links[1].odds, search.links[1].rival) == pytest.approx((5, -5))


def test_the_relief_of_two_faces_correlates_only_if_they_broke_from_each_other():
    def z_scores(first, second):
        scans = prepare([first, second])
        truth = inverse(np.array([scan.scan_from_observed for scan in scans.pieces]))
        truth[:, :3, 3] /= scans.spacing
        fitter, sums = Cracks(scans), np.zeros((1, SUMS))
        examine(fitter.pieces, truth, np.array([0]), np.array([1]), np.eye(4), sums[0])
        return 3 * np.sinh(relief_features(sums[:, TILTS:NORMALS])[0, :2])

    def slab(side, seed):
        """Two unit squares, of which the one at z = 0 is rough."""
        x, y = np.random.default_rng([seed, side + 1]).random((2, 8000))
        waves = np.random.default_rng(seed).normal(0, 45, (2, 20))
        rough = 0.0007 * np.sin(np.c_[x, y] @ waves + np.arange(20)).sum(1)
        return np.c_[x, y, np.where(np.arange(8000) % 2, rough, 0.1 * side)]

    assert z_scores(slab(1, 0), slab(-1, 0)).min() > 15
    assert abs(z_scores(slab(1, 0), slab(-1, 1))).max() < 8


def test_weights_for_other_inputs_are_refused(tmp_path):
    weights = shipped().weights
    replace(weights, facts=weights.facts | {"inputs": 0}).write(tmp_path / "old.safetensors")
    with pytest.raises(InputError, match="inputs of version 0"):
        read_weights(tmp_path / "old.safetensors")


@pytest.mark.parametrize("model", ["polish", "descriptor", "classifier", "confidence"])
def test_refitting_replaces_one_model_and_keeps_the_others(tmp_path, model):
    from part_assembly_ros.training.fit_matching import Refit

    def source(number):
        return break_object(Recipe("stone", 4, 5000), np.random.default_rng(number))

    Refit(tmp_path / "own.safetensors", make=source).run(model, [3, 5], 2)
    fitted, before = read_weights(tmp_path / "own.safetensors").tensors, shipped().weights.tensors
    assert {name: value.shape for name, value in fitted.items()} == {name: v.shape for name, v in before.items()}
    assert all(np.isfinite(value).all() for value in fitted.values())
    changed = {tuple(name.split(".")[:2]) for name in fitted if not np.array_equal(fitted[name], before[name])}
    names = {"classifier": ["classifier", "scaling"], "confidence": ["link_confidence", "piece_confidence"]}
    assert changed == {(FRAGMENTS, name) for name in names.get(model, [model])}
