"""A reference that is one shape refuses parts of the wrong size, and says which overlaps are real."""

import numpy as np
import pytest
import trimesh

from part_assembly_ros import Assembler, InputError, Settings
from part_assembly_ros.geometry.rigid import motion_of
from part_assembly_ros.learning.calibration import Calibrator
from part_assembly_ros.learning.weights import SHIPPED, Weights
from part_assembly_ros.methods.protocol import PoseEstimate, Proposal, Support
from part_assembly_ros.methods.reference.shape.confidence import CUES
from part_assembly_ros.plan import SURE, Basis
from part_assembly_ros.planning.joining import join
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.synthetic.fractures.breaking import tumbled

# A bench's parts as sizes and centres: a top, four legs and a rail.
BENCH = [
    ((0.5, 0.3, 0.02), (0, 0, 0.41)),
    *(((0.04, 0.04, 0.4), (x, y, 0.2)) for x in (-0.21, 0.21) for y in (-0.11, 0.11)),
    ((0.38, 0.02, 0.05), (0, 0.11, 0.25)),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    boxes = [trimesh.creation.box(size).apply_translation(centre) for size, centre in BENCH]
    trimesh.util.concatenate(boxes).export(path := tmp_path_factory.mktemp("shape") / "bench.glb")
    return path


def confidences(bench, replaced, **settings):
    boxes = [trimesh.creation.box(replaced.get(row, size)) for row, (size, _) in enumerate(BENCH)]
    clouds = [np.array(trimesh.sample.sample_surface(box, 2000, seed=row)[0]) for row, box in enumerate(boxes)]
    scene = Scene.of(dict(enumerate(tumbled(clouds, np.random.default_rng(0))[0])))
    return [estimate.confidence for estimate in Assembler(reference=bench, **settings).propose(scene).estimates]


def test_the_right_parts_are_sure(bench):
    assert min(confidences(bench, {})) > 0.8


@pytest.mark.parametrize(
    ("row", "size"),
    [
        (1, (0.04, 0.04, 0.35)),
        (1, (0.04, 0.04, 0.45)),
        (0, (0.44, 0.3, 0.02)),
        (0, (0.5, 0.35, 0.02)),
        (0, (0.5, 0.3, 0.045)),
        (5, (0.33, 0.02, 0.05)),
    ],
    ids=["short leg", "long leg", "short top", "wide top", "thick top", "short rail"],
)
def test_a_part_of_the_wrong_size_is_not_sure_and_the_others_are(bench, row, size):
    found = confidences(bench, {row: size})
    assert found.pop(row) < SURE
    assert np.median(found) > 0.7


def test_the_weights_setting_is_honoured(bench, tmp_path):
    wary = Calibrator.prior(np.zeros(CUES), offset=np.log(0.6 / 0.4))
    Weights.of("reference", {"confidence": wary.tensors}).write(path := tmp_path / "wary.safetensors")
    assert confidences(bench, {}, weights=path) == pytest.approx([0.6] * len(BENCH), abs=0.001)


def test_weights_for_other_cues_are_refused(bench, tmp_path):
    Weights.of("reference", {"confidence": Calibrator.prior(np.zeros(3)).tensors}).write(path := tmp_path / "other")
    with pytest.raises(InputError, match="is for 3 cues"):
        confidences(bench, {}, weights=path)


def test_another_methods_weights_are_left_to_it_by_auto_and_refused_by_name(bench):
    assert min(confidences(bench, {}, weights=SHIPPED / "matching.safetensors")) > 0.8
    with pytest.raises(InputError, match="not for reference"):
        confidences(bench, {}, method="reference", weights=SHIPPED / "matching.safetensors")


def placed_in(shape, boxes, shifts, count):
    """The parts' shifts from their true places, once planning has had them at these."""
    scans = [np.array(trimesh.sample.sample_surface(box, count, seed=row)[0]) for row, box in enumerate(boxes)]
    points = np.array(trimesh.sample.sample_surface(trimesh.util.concatenate(boxes), shape, seed=9)[0])
    on = [trimesh.proximity.closest_point(box, points)[1] < 0.002 for box in boxes]
    supports = [Support(points, np.delete(on, row, 0).any(0)) for row in range(len(boxes))]
    estimates = tuple(
        PoseEstimate(motion_of(translation=np.array(shift, float)), 0.9, basis=Basis.SHAPE, support=support)
        for shift, support in zip(shifts, supports)
    )
    joined = join(Scene.of(dict(enumerate(scans))), Proposal("reference", estimates), Settings(), SURE)
    return np.array([joined.members[row].assembly_from_observed[:3, 3] for row in range(len(boxes))])


def box_at(size, centre):
    return trimesh.creation.box(size).apply_translation(centre)


def test_the_part_that_slid_into_another_is_the_one_that_goes_back():
    side, shelf = box_at((0.02, 0.3, 0.3), (0, 0, 0)), box_at((0.6, 0.3, 0.02), (0.31, 0, 0))
    shifts = placed_in(6000, [side, shelf], [(0, 0, 0), (-0.007, 0, 0)], 2000)
    assert np.abs(shifts[0]).max() < 0.0003 and np.abs(shifts[1]).max() < 0.002


def test_a_leg_in_a_recess_that_the_scan_is_too_sparse_to_show_is_not_moved():
    top = trimesh.boolean.difference([box_at((0.8, 0.5, 0.04), (0, 0, 0)), box_at((0.04, 0.04, 0.03), (0.3, 0, -0.02))])
    leg = box_at((0.039, 0.039, 0.4), (0.3, 0, -0.205))
    assert np.abs(placed_in(8000, [top, leg], np.zeros((2, 3)), 600)).max() < 1e-9
