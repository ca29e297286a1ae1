"""Public data sets, laid out as they are downloaded."""

import json

import numpy as np
import pytest
import trimesh
from objects import block, scan, stool_meshes, table_meshes
from scipy.sparse import csr_matrix, save_npz

from part_assembly_ros import InputError
from part_assembly_ros.training.assemblies import Example, has_twin, read_examples
from part_assembly_ros.training.sources import read_clouds

CELLS = [block((1, 1, 1), (x, 0, 0)) for x in range(3)]


def lengths(example):
    return sorted(round(float(np.ptp(cloud[:, 0]))) for cloud in example.clouds)


def test_breaking_bad_is_read_as_it_is_compressed_and_unbroken_objects_are_skipped(tmp_path):
    (folder := tmp_path / "everyday_compressed" / "Bottle" / "1a7ba1f4").mkdir(parents=True)
    trimesh.util.concatenate(CELLS).export(folder / "compressed_mesh.obj")
    save_npz(folder / "compressed_data.npz", csr_matrix(np.repeat(np.eye(3), 8, 0)))
    for name, labels in ("fractured_0", [0, 0, 1]), ("fractured_1", [2, 0, 1]), ("mode_0", [0, 0, 0]):
        (folder / name).mkdir()
        np.save(folder / name / "compressed_fracture.npy", labels)
    assert list(map(lengths, read_examples([tmp_path], 99, pieces=True))) == [[1, 2], [1, 1, 1]]


def test_breaking_bad_is_read_once_decompressed_up_to_the_limit(tmp_path):
    for fracture in range(4):
        (folder := tmp_path / "artifact" / "39084_sf" / f"fractured_{fracture}").mkdir(parents=True)
        for index, cell in enumerate(CELLS):
            cell.export(folder / f"piece_{index}.obj")
    assert list(map(lengths, read_examples([tmp_path], 2, pieces=True))) == [[1, 1, 1]] * 2


@pytest.mark.parametrize("compressed", [True, False])
def test_the_walls_inside_a_piece_of_breaking_bad_get_no_points(tmp_path, compressed):
    mirror = (
        CELLS[0].copy().apply_scale([-1, 1, 1]).apply_translation([1, 0, 0])
    )  # so that the wall's triangles coincide
    (folder := tmp_path / "39084_sf" / "fractured_0").mkdir(parents=True)
    if compressed:
        trimesh.util.concatenate([CELLS[0], mirror, CELLS[2]]).export(folder.parent / "compressed_mesh.obj")
        save_npz(folder.parent / "compressed_data.npz", csr_matrix(np.repeat(np.eye(3), 8, 0)))
        np.save(folder / "compressed_fracture.npy", [0, 0, 1])
    else:
        (CELLS[0] + mirror).export(folder / "piece_0.obj")
        CELLS[2].export(folder / "piece_1.obj")
    double, single = read_clouds(folder)
    assert np.abs((double - [0.5, 0, 0]) / [1, 0.5, 0.5]).max(1) == pytest.approx(1)
    assert (np.abs(single[:, 0] - 1.5) < 1e-9).mean() == pytest.approx(1 / 6, abs=0.04)  # the break itself is kept


def test_partnet_gives_its_finest_parts_with_z_up_and_its_category(tmp_path):
    (folder := tmp_path / "data_v0" / "18833" / "objs").mkdir(parents=True)
    for index, mesh in enumerate(table_meshes()):
        mesh.apply_transform(trimesh.transformations.rotation_matrix(-np.pi / 2, [1, 0, 0]))
        mesh.export(folder / f"new-{index}.obj")
    legs = [{"name": "leg", "objs": [f"new-{index}"]} for index in range(1, 5)]
    tree = [{"name": "table", "children": [{"name": "top", "objs": ["new-0"]}, {"name": "base", "children": legs}]}]
    (folder.parent / "result.json").write_text(json.dumps(tree))
    (folder.parent / "meta.json").write_text(json.dumps({"model_cat": "Table"}))
    (example,) = read_examples([tmp_path], 99)
    assert example.category == "table" and example.parts == 5
    assert example.clouds[0][:, 2].min() == pytest.approx(example.clouds[1][:, 2].max(), abs=0.01)

    tree[0]["children"][1] = {"name": "base", "objs": [f"new-{index}" for index in range(1, 5)]}
    (folder.parent / "result_after_merging.json").write_text(json.dumps(tree))
    assert read_examples([tmp_path], 99)[0].parts == 2

    (folder / "new-2.obj").unlink()
    with pytest.raises(InputError, match="18833"):
        read_examples([tmp_path], 99)


def test_the_same_product_at_another_size_is_a_twin_and_another_product_is_not():
    def example(meshes, scale):
        return Example("", clouds=[scan(mesh, seed=len(meshes)) * scale for mesh in meshes])

    table = example(table_meshes(), 1)
    assert has_twin(table, [example(table_meshes()[::-1], 3)])
    assert not has_twin(table, [example(stool_meshes(), 1), example([*stool_meshes(), CELLS[0]], 1)])
