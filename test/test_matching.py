from dataclasses import replace
from functools import cache
from itertools import pairwise

import manifold3d
import numpy as np
import pytest
from objects import Camera, block

from part_assembly_ros import Assembler
from part_assembly_ros.errors import InputError
from part_assembly_ros.geometry.rigid import inverse, moved
from part_assembly_ros.geometry.triangles import sample_triangles
from part_assembly_ros.learning.calibration import Calibrator
from part_assembly_ros.learning.weights import SHIPPED, Weights
from part_assembly_ros.methods.matching import correspondences, evidence, fracture_icp, joint, voting
from part_assembly_ros.methods.matching.confidence import CUES
from part_assembly_ros.methods.matching.method import MOST_PIECES, Matching
from part_assembly_ros.methods.matching.models import shipped
from part_assembly_ros.plan import SURE
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.settings import Settings
from part_assembly_ros.synthetic.bench import demo_parts
from part_assembly_ros.synthetic.fractures.breaking import Recipe, break_object, broken_object, tumbled
from part_assembly_ros.synthetic.fractures.lookalikes import cut_object, kit
from part_assembly_ros.synthetic.fractures.lying import clipped, from_above
from part_assembly_ros.synthetic.furniture.chairs import chair
from part_assembly_ros.synthetic.furniture.members import surface_points
from part_assembly_ros.synthetic.views import seen_once

DIAGONAL = 0.4  # of every generated object


@cache
def stone(seed=101, pieces=5, points=10_000):
    return broken_object(seed, "stone", pieces, points=points)


def propose(pieces, **settings):
    """Tumble the pieces and match them. Labels count from 1."""
    clouds, motions = tumbled(pieces, np.random.default_rng(0))
    return Matching(Settings(**settings)).propose(Scene.of(dict(enumerate(clouds, 1)))), motions


def sure(proposal):
    return [index for index, estimate in enumerate(proposal.estimates) if estimate.confidence >= SURE]


def worst_error(pieces, proposal, motions):
    """How far any sure piece's point is from its place beside the first sure piece."""
    errors = {i: proposal.estimates[i].assembly_from_observed @ motions[i] for i in sure(proposal)}
    back = inverse(errors[min(errors)])
    return max(np.linalg.norm(moved(back @ e, pieces[i]) - pieces[i], axis=1).max() for i, e in errors.items())


def assert_mended(pieces, tolerance, expected=None, **settings):
    proposal, motions = propose(pieces, **settings)
    assert sure(proposal) == list(range(len(pieces)) if expected is None else expected)
    assert worst_error(pieces, proposal, motions) < tolerance
    return proposal


@pytest.mark.parametrize(
    ("shape", "recipe", "share"),
    [
        ("brick", {}, 0.005),
        ("pot", {}, 0.01),
        ("statue", {"texture": 0.006, "chips": 10, "bevel": 0.8, "loss": 1.0}, 0.015),
        ("bottle", {"roughness": 0.15, "fineness": 0.7, "sampling": "uneven"}, 0.01),
        ("stone", {"noise": 0.35}, 0.015),
        ("stone", {"noise": 0.35, "rounding": 5.0}, 0.015),
        ("pot", {"sampling": "vertices", "unscanned": 1.0}, 0.02),
    ],
    ids=["solid", "shell", "worn", "smooth and uneven", "noisy", "noisy and worn round", "one face of each crack"],
)
def test_a_broken_object_is_mended(shape, recipe, share):
    assert_mended(broken_object(102, shape, 6, points=18_000, **recipe), share * DIAGONAL)


def test_open_patches_are_joined_by_their_rims():
    assert_mended(cut_object(np.random.default_rng(103), 20_000).points, 0.02 * DIAGONAL)


@pytest.mark.parametrize("shape", ["pot", "stone"])
@pytest.mark.parametrize(("scan", "amount"), [(clipped, 0.3), (from_above, 0.7)])
def test_pieces_that_are_scanned_as_they_lie_are_mended_or_left(shape, scan, amount):
    rng = np.random.default_rng(107)
    pieces = scan(break_object(Recipe(shape, 6, 20_000), rng), amount, rng).points
    proposal, motions = propose(pieces)
    assert len(sure(proposal)) >= 4
    assert worst_error(pieces, proposal, motions) < 0.02 * DIAGONAL


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    "corners",
    [[(0, 50), (0, 0), (70, 0)], [(0, 30), (0, 0), (60, 0), (60, 30)], [(-30, 40), (0, 40), (0, 0), (30, 0)]],
    ids=["angle", "channel", "step"],
)
def test_like_brackets_that_nest_are_not_joined(corners, count):
    legs = [
        manifold3d.CrossSection.square(np.ptp(ends, axis=0) + 7).translate(np.min(ends, axis=0))
        for ends in pairwise(corners)
    ]
    solid = manifold3d.CrossSection.batch_boolean(legs, manifold3d.OpType.Add).extrude(35).to_mesh()
    points = sample_triangles(solid.vert_properties[solid.tri_verts] / 1000.0, 3000 * count)[0]
    points = np.random.default_rng(0).normal(np.random.default_rng(1).permutation(points), 0.0002)
    assert max(estimate.confidence for estimate in propose(np.split(points, count))[0].estimates) < 0.25


def test_a_ring_of_pieces_closes():
    assert_mended(broken_object(104, "ring", 10, points=20_000, noise=0.15, inequality=0.0), 0.008 * DIAGONAL)


@pytest.mark.parametrize("scale", [1e-3, 1e2])
def test_size_does_not_matter(scale):
    assert_mended([scale * piece for piece in stone()], 0.005 * DIAGONAL * scale)


def test_distance_from_the_origin_does_not_matter():
    clouds, motions = tumbled(stone(), np.random.default_rng(0))
    motions[:, :3, 3] += 5e5
    proposal = Matching(Settings()).propose(Scene.of({i: cloud + 5e5 for i, cloud in enumerate(clouds)}))
    assert len(sure(proposal)) == 5
    assert worst_error(stone(), proposal, motions) < 0.005 * DIAGONAL


def test_one_piece_may_be_far_denser_than_the_rest():
    dense = stone(points=150_000)
    assert_mended([dense[0], *(piece[::15] for piece in dense[1:])], 0.005 * DIAGONAL)


def test_repeated_and_stray_points_do_no_harm():
    strays = np.random.default_rng(0).normal(0, DIAGONAL, (5, 3))
    pieces = [np.vstack([piece] * 4 + [strays]) for piece in stone()]
    proposal, motions = propose(pieces)
    assert len(sure(proposal)) == 5
    assert worst_error(stone(), proposal, motions) < 0.005 * DIAGONAL


def test_flying_points_near_the_surface_do_no_harm():
    rng = np.random.default_rng(0)
    pieces = [rng.permutation(np.vstack([piece, rng.normal(piece[::50], 0.03 * DIAGONAL)])) for piece in stone()]
    proposal, motions = propose(pieces)
    assert len(sure(proposal)) == 5
    assert worst_error(stone(), proposal, motions) < 0.005 * DIAGONAL


def test_a_missing_piece_leaves_a_hole():
    pieces = list(stone(pieces=7, points=14_000))
    del pieces[1]
    assert_mended(pieces, 0.005 * DIAGONAL)


def test_a_stranger_is_not_placed_even_if_it_is_the_largest():
    stranger = stone(105, 2, 12_000)[0] * 1.3
    assert len(stranger) > len(stone()[0])
    assert_mended([*stone(), stranger], 0.005 * DIAGONAL, expected=range(5))


def test_of_two_objects_the_larger_is_assembled_and_the_other_named():
    other = [0.7 * piece for piece in stone(106, 3, 5000)]
    proposal = assert_mended([*stone(), *other], 0.005 * DIAGONAL, expected=range(5))
    assert proposal.notes == ("parts 6, 7, 8 fit each other, but not the assembly",)


def test_a_clamped_part_chooses_its_own_object():
    other = [0.7 * piece for piece in stone(106, 3, 5000)]
    assert_mended([*stone(), *other], 0.005 * DIAGONAL, expected=range(5, 8), anchor=7)


def test_a_stray_part_with_the_label_0_is_not_taken_for_the_anchor():
    strays = [0.7 * piece for piece in stone(106, 3, 5000)]
    clouds = tumbled([*strays, *stone()], np.random.default_rng(0))[0]
    assert sorted(Assembler(method="matching").assemble(dict(enumerate(clouds))).order) == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("method", ["matching", "auto"])
def test_the_weights_setting_is_honoured(tmp_path, method):
    weights = shipped().weights
    wary = Calibrator.prior(np.zeros(CUES), offset=np.log(0.7 / 0.3))
    tensors = weights.tensors | Weights.of("matching", {"fragments.piece_confidence": wary.tensors}).tensors
    replace(weights, tensors=tensors).write(path := tmp_path / "wary.safetensors")
    plan = Assembler(method=method, weights=path).assemble(dict(enumerate(stone(), 1)))
    assert plan.method == "matching"
    assert [part.confidence for part in plan.parts.values()] == pytest.approx([0.7] * 5, abs=0.001)


def test_pieces_at_nearly_even_odds_are_left(tmp_path):
    weights, even = shipped().weights, Calibrator.prior(np.zeros(CUES), offset=np.log(0.55 / 0.45))
    tensors = weights.tensors | Weights.of("matching", {"fragments.piece_confidence": even.tensors}).tensors
    replace(weights, tensors=tensors).write(path := tmp_path / "even.safetensors")
    plan = Assembler(method="matching", weights=path).assemble(dict(enumerate(stone(), 1)))
    assert [(part.placed, part.reason) for part in plan.parts.values()] == [(False, "confidence under 0.6")] * 5


def test_weights_of_another_method_are_refused():
    with pytest.raises(InputError, match="not for matching"):
        Assembler(method="matching", weights=SHIPPED / "reference.safetensors")


def test_pieces_of_different_objects_fit_nothing():
    assert sure(propose([stone(seed, 4, 8000)[1] for seed in range(110, 115)])[0]) == []


@pytest.mark.parametrize("seed", [120, 121, 122])
def test_boards_and_rods_fit_nothing(seed):
    assert sure(propose(kit(np.random.default_rng(seed)))[0]) == []


@pytest.mark.parametrize("count", [12, 500])
def test_flat_thin_and_shapeless_parts_fit_nothing(count):
    rng = np.random.default_rng(0)
    sheet, wire, fog = (rng.random((count, 3)) * size for size in ([1, 1, 0], [1, 1e-4, 1e-4], [1, 1, 1]))
    proposal = propose([sheet, sheet, wire, fog, 1e-4 * fog, np.repeat(fog[:3], 4, axis=0)])[0]
    assert sure(proposal) == []
    assert all(estimate.reason or np.isfinite(estimate.assembly_from_observed).all() for estimate in proposal.estimates)


def test_the_same_input_gives_the_same_answer():
    first, second = (propose(stone())[0].estimates for _ in range(2))
    for a, b in zip(first, second):
        assert np.array_equal(a.assembly_from_observed, b.assembly_from_observed)
        assert a.confidence == b.confidence


def test_too_many_pieces_are_refused():
    with pytest.raises(InputError, match=f"at most {MOST_PIECES}"):
        propose([stone()[0][:20]] * (MOST_PIECES + 1))


def test_warming_up_mends_its_tile_and_so_reaches_the_last_kernel(monkeypatch):
    proposals, original = [], Matching.propose
    monkeypatch.setattr(Matching, "propose", lambda self, scene: proposals.append(original(self, scene)))
    Matching(Settings()).warm_up()
    assert sure(proposals[0]) == [0, 1]
    original(Matching(Settings()), Scene.of(dict(enumerate(stone()))))
    for kernel in (
        evidence.examine,
        joint.cover,
        joint.pair_systems,
        correspondences._best_spins,
        fracture_icp.fracture_icp,
        voting.vote_for_poses,
    ):
        assert len(kernel.signatures) == 1


def test_pieces_seen_from_one_side_are_not_placed():
    camera = Camera.looking_at((0, 0, 0), 1.0)
    depth, labels = camera.render({n: block((0.2, 0.1, 0.04), (0, 0.15 * n - 0.3, 0.02)) for n in (1, 2, 3)})
    clouds = {n: camera.points(depth)[labels.ravel() == n] for n in (1, 2, 3)}
    plan = Assembler(method="matching").assemble(clouds, viewpoint=camera.pose[:3, 3])
    assert plan.order == [] and all("one side only" in part.reason for part in plan.parts.values())


@pytest.mark.parametrize("seed", range(3))
def test_views_of_rough_pieces_are_not_misplaced_even_if_the_camera_is_unknown(seed):
    rng = np.random.default_rng(seed)
    views = seen_once(break_object(Recipe("statue", 7, 40_000, noise=0.2), rng), rng)
    proposal, motions = propose(views)
    assert not sure(proposal) or worst_error(views, proposal, motions) < 0.02 * DIAGONAL


def test_every_sherd_of_the_demos_pot_has_a_clear_approach():
    plan = Assembler(method="matching").assemble(pieces := demo_parts("pot"))
    assert [part.state for part in plan.parts.values()] == ["pending"] * len(pieces)


def test_scans_that_are_each_centred_on_the_origin_are_not_taken_for_a_cameras_view():
    plan = Assembler(method="matching").assemble({label: piece - piece.mean(0) for label, piece in enumerate(stone())})
    assert len(plan.order) == len(stone())


def test_sparsely_scanned_chairs_are_not_taken_for_broken_objects():
    rng = np.random.default_rng(0)
    for _ in range(12):
        assert not sure(propose([surface_points(part, 1000, rng) for part in chair(rng)])[0])
