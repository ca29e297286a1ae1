"""Parts are found in a view without labels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from objects import Bench, table_meshes
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from part_assembly_ros import Assembler, InputError, find_parts
from part_assembly_ros.geometry.rigid import motion_of, moved
from part_assembly_ros.synthetic.mechanisms.products import pin_plate, write_mechanism
from part_assembly_ros.synthetic.sensor import DepthCamera, Flaws, tipped_out


def view(seed, parts=5):
    rng = np.random.default_rng(seed)
    kit = pin_plate(rng, 0.3, parts)
    meshes = [np.array(mesh.triangles) for mesh in kit.values()]
    meshes = [moved(pose, mesh) for pose, mesh in zip(tipped_out(meshes, rng), meshes)]
    camera = DepthCamera.framing(1.3 * np.concatenate(meshes).reshape(-1, 3), width=640)
    frame = camera.capture(meshes, rng, Flaws(loose=0))
    return kit, frame, np.vstack([frame.background, *frame.clouds.values()])


def assert_same_masks(found, truth):
    labels = np.repeat(list(truth), [len(cloud) for cloud in truth.values()])
    tree, matched = KDTree(np.vstack(list(truth.values()))), []
    for cloud in found.values():
        distances, rows = tree.query(cloud)
        matched.append(label := np.bincount(labels[rows]).argmax())
        shared = np.count_nonzero((distances < 1e-7) & (labels[rows] == label))
        assert shared > 0.8 * len(cloud) and shared > 0.7 * len(truth[label])
    assert sorted(matched) == sorted(truth)


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_each_part_is_one_cluster_in_any_frame(seed):
    _, frame, points = view(seed)
    motion = motion_of(Rotation.random(rng=np.random.default_rng(seed)).as_matrix(), np.array([1.0, -2, 0.5]))
    found, background = find_parts(moved(motion, points), moved(motion, frame.viewpoint[None])[0])
    assert_same_masks(found, {label: moved(motion, cloud) for label, cloud in frame.clouds.items()})
    assert len(background) + sum(map(len, found.values())) == len(points)


def test_a_wall_and_a_floor_that_fills_more_of_the_view_are_background():
    _, frame, points = view(1)
    rng, (low, high) = np.random.default_rng(0), (points.min(0), points.max(0))
    floor = rng.uniform([-2, -2, -0.7], [2, 2, -0.7], (300_000, 3))
    wall = rng.uniform([low[0], high[1], 0], [high[0], high[1], 0.2], (20_000, 3))
    assert_same_masks(find_parts(np.vstack([points, floor, wall]), frame.viewpoint)[0], frame.clouds)


@pytest.mark.parametrize(
    "points",
    [
        np.zeros((0, 3)),
        np.ones((500, 3)),
        np.outer(np.arange(500.0), [1, 2, 3]),
        np.random.default_rng(0).random((5000, 3)),
        np.random.default_rng(0).normal(size=(50_000, 3)) * [0.3, 0.3, 0.0005],
    ],
    ids=["nothing", "one point", "a line", "no plane", "an empty table"],
)
def test_a_cloud_without_parts_on_a_table_is_refused(points):
    with pytest.raises(InputError, match="no table with parts"):
        find_parts(points, (0, 0, 1))


@pytest.mark.parametrize("seed", range(4))
def test_the_undersides_of_scanned_parts_are_no_table(seed):
    with pytest.raises(InputError, match="no table with parts"):
        find_parts(np.vstack(list(Bench.of(table_meshes(), seed=seed).clouds().values())))


def test_the_assembler_takes_one_array(tmp_path):
    kit, frame, points = view(2, parts=3)
    assembler = Assembler(reference=write_mechanism(kit, tmp_path / "kit.glb"), reach=0.5)
    plan = assembler.assemble(points, viewpoint=frame.viewpoint, arm_base=(0.6, 0, 0))
    assert sorted(plan.parts[label].name for label in plan.order) == sorted(kit)
    plate = plan.parts[plan.order[0]]
    assert np.linalg.norm(plate.box.moved(plate.target).centre - (0.6, 0, 0)) < 0.5
