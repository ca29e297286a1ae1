import numpy as np
import pytest
import trimesh
from objects import Camera, block, scan, table_meshes
from scipy import ndimage

from part_assembly_ros import Assembler, InputError
from part_assembly_ros.clouds import MOST_PARTS
from part_assembly_ros.geometry.rigid import inverse, moved
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.synthetic.sensor import DepthCamera, Flaws

CAMERA = Camera.looking_at((0, 0, 0), 1.0, 35)


def seen(meshes, bleed=0, speckles=0):
    """The prepared scene and its surface, in the camera's optical frame."""
    rng, (depth, labels) = np.random.default_rng(0), CAMERA.render(meshes)
    labels = np.where(labels > 0, labels, ndimage.maximum_filter(labels, 2 * bleed + 1)).ravel()
    labels[rng.integers(len(labels), size=speckles)] = 1
    points = moved(inverse(CAMERA.pose), CAMERA.points(depth + rng.normal(0, 0.0007, depth.shape)))
    scene = Scene.of({label: points[labels == label] for label in meshes}, points[labels == 0], z_is_up=False)
    return scene, scene.surface


def test_the_table_is_found_in_a_tilted_cameras_frame():
    _, surface = seen({1: block((0.3, 0.2, 0.05), (0, 0, 0.025))})
    assert (CAMERA.pose @ surface.pose)[2, 2:] == pytest.approx([1, 0], abs=1e-3)


def test_a_bleeding_and_speckled_mask_gives_the_parts_own_size():
    scene, _ = seen({1: block((0.3, 0.2, 0.05), (0, 0, 0.025))}, bleed=5, speckles=200)
    assert scene.whole(0).box.size == pytest.approx([0.3, 0.2, 0.05], abs=0.012)


def test_thin_parts_are_not_eaten():
    scene, _ = seen({1: block((0.3, 0.2, 0.001), (0, 0.15, 0.0005)), 2: block((0.5, 0.008, 0.008), (0, -0.1, 0.004))})
    assert [part.box.size[0] for part in scene.parts] == pytest.approx([0.3, 0.5], abs=0.012)


def test_a_part_seen_from_above_is_solid_down_to_the_table():
    scene, surface = seen({1: block((0.3, 0.2, 0.02), (0, 0, 0.07))})
    assert surface.heights(scene.whole(0).points).min() == pytest.approx(0, abs=0.002)


def test_a_clean_scan_is_left_as_it_is():
    clouds = {label: scan(mesh, 1000) for label, mesh in enumerate(table_meshes())}
    scene = Scene.of(clouds)
    assert [len(part) for part in scene.parts] == [1000] * 5 and scene.whole(0) is scene.parts[0]


RNG = np.random.default_rng(0)
DEGENERATE = {
    "one point": np.zeros((1, 3)),
    "duplicates": np.ones((500, 3)),
    "line": RNG.random((500, 1)) * [1, 2, 3],
    "plane": RNG.random((500, 3)) * [1, 1, 0],
    "three points, repeated": np.tile(np.eye(3), (100, 1)),
    "far away": scan(block((0.3, 0.2, 0.1))) + 1e6,
    "with holes": np.vstack([scan(block((0.3, 0.2, 0.1))), np.full((9, 3), np.nan), np.full((9, 3), np.inf)]),
}


@pytest.mark.parametrize("method", ["auto", "pose_diffusion"])
def test_degenerate_parts_get_a_plan_or_a_reason(method):
    assembler = Assembler(method=method)
    for name, odd in DEGENERATE.items():
        for clouds in {1: odd}, {1: odd, 2: odd + 3}, {1: odd, 2: scan(table_meshes()[0]), 3: scan(table_meshes()[1])}:
            plan = assembler.assemble(clouds)
            assert list(plan.parts) == list(clouds), name
            for part in plan.parts.values():
                assert np.isfinite([*part.target.ravel(), *part.approach, part.confidence]).all(), name
                assert part.placed != bool(part.reason), name


def test_a_part_with_too_few_points_is_reported_and_the_rest_assembled():
    clouds = {label: scan(mesh) + label for label, mesh in enumerate(table_meshes(), 1)} | {9: RNG.random((5, 3))}
    plan = Assembler(method="pose_diffusion", category="table").assemble(clouds)
    assert sorted(plan.order) == [1, 2, 3, 4, 5]
    assert "too few points" in plan.parts[9].reason


@pytest.mark.parametrize(
    ("clouds", "words"),
    [
        ({}, "0 parts"),
        ([np.zeros((5, 3))], "mapping"),
        ({"leg": np.zeros((5, 3))}, "whole number"),
        ({1: np.zeros((3, 5))}, r"part 1 has the shape \(3, 5\)"),
        ({1: np.full((5, 3), np.nan)}, "no valid point in part 1"),
        (dict.fromkeys(range(MOST_PARTS + 1), np.zeros((5, 3))), f"between 1 and {MOST_PARTS}"),
    ],
)
def test_bad_clouds_are_refused_with_the_cause(clouds, words):
    with pytest.raises(InputError, match=words):
        Scene.of(clouds)


@pytest.mark.parametrize("reach", [2.0, 3.5])
def test_the_table_shows_how_many_pixels_share_an_error(reach):
    camera = DepthCamera.framing(np.array([[-0.2, -0.1, 0], [0.2, 0.1, 0]]))
    lying = trimesh.creation.box(bounds=[[0, 0, 0], [0.05, 0.04, 0.02]]).triangles
    scene = Scene.of(*camera.capture([lying], np.random.default_rng(0), Flaws(correlation=reach)))
    # Half of the variance is white noise under a Gaussian filter, whose autocorrelation sums to 4 pi sigma^2.
    assert scene.noise_pixels == pytest.approx(2 * np.pi * reach**2, rel=0.3)
