"""A reference that is one shape refuses parts of the wrong size."""

import numpy as np
import pytest
import trimesh

from part_assembly_ros import Assembler, InputError
from part_assembly_ros.learning.calibration import Calibrator
from part_assembly_ros.learning.weights import SHIPPED, Weights
from part_assembly_ros.methods.reference.shape.confidence import CUES
from part_assembly_ros.plan import SURE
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
