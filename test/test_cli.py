import json

import numpy as np
import pytest
import trimesh
from objects import Bench, table_meshes, write_cad
from PIL import Image

from part_assembly_ros.cli.main import main


@pytest.fixture
def with_cad(tmp_path):
    return ["--reference", write_cad(table_meshes(), tmp_path / "table.glb")]


@pytest.fixture
def files(tmp_path):
    """One part in each format."""
    import open3d

    bench = Bench.of(table_meshes())
    paths = [tmp_path / f"part.{kind}" for kind in ("stl", "obj", "ply", "npy", "pcd")]
    for label, path in zip(bench.meshes, paths[:3]):
        bench.mesh(label).export(path)
    np.save(paths[3], bench.clouds()[16])
    open3d.io.write_point_cloud(
        str(paths[4]), open3d.geometry.PointCloud(open3d.utility.Vector3dVector(bench.clouds()[19]))
    )
    return bench, list(map(str, paths))


def test_assemble_prints_json_that_builds_the_table(files, with_cad, capsys):
    assert main(["assemble", *files[1], *with_cad, "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["format"] == 1 and plan["order"][0] == 1
    assert (
        files[0].right(
            {label: np.array(part["motion"]) for label, part in zip(files[0].meshes, plan["parts"].values())}
        )
        == 5
    )


def test_assemble_prints_a_table_and_writes_the_meshes_and_pictures(tmp_path, with_cad, capsys):
    bench, out = Bench.of(table_meshes()), tmp_path / "assembled.glb"
    loose = write_cad([bench.mesh(label) for label in bench.meshes], tmp_path / "loose.glb")
    (params := tmp_path / "params.yaml").write_text("/**: {ros__parameters: {method: matching, seed: 1}}")
    for picture in "plan.png", "plan.gif":
        flags = ["--params-file", str(params), "--method", "reference", "--picture", str(tmp_path / picture)]
        assert main(["assemble", loose, *with_cad, *flags, "--out", str(out)]) == 0
    text = capsys.readouterr().out
    assert "5 of 5 parts placed by reference" in text and text.splitlines()[1].split()[:4] == [
        "1",
        "1",
        "part0",
        "pending",
    ]
    assert sorted(trimesh.load(out).to_mesh().bounding_box_oriented.primitive.extents) == pytest.approx(
        [0.49, 0.55, 0.9], abs=0.02
    )
    assert Image.open(tmp_path / "plan.png").size == (1100, 460) and Image.open(tmp_path / "plan.gif").n_frames > 40


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.ply"], "absent.ply"),
        (["--min-confidence", "7"], "min_confidence"),
        (["--collision-free", "maybe"], "true or false"),
        (["--anchor", "9"], "anchor is 9"),
        (["--picture", "plan.bmp"], "plan.bmp"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(files, with_cad, capsys, words, cause):
    assert main(["assemble", *with_cad, *files[1], *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("seed", ["0", "1"])
def test_evaluate_scores_a_folder_and_names_what_it_cannot_read(tmp_path, with_cad, capsys, seed):
    (folder := tmp_path / "objects").mkdir()
    write_cad(table_meshes(), folder / "table.glb")
    (folder / "empty.ply").touch()
    outputs = ["--json", str(tmp_path / "scores.json"), "--sheet", str(tmp_path / "sheet.png")]
    assert main(["evaluate", str(folder), *with_cad, "--seed", seed, *outputs]) == 0
    report = json.loads((tmp_path / "scores.json").read_text())
    assert report["summary"]["fpa"] == report["objects"]["table.glb"]["strict"] == 100
    assert list(report["not_scored"]) == ["empty.ply"] and "rmse_rotation" in capsys.readouterr().out
    assert Image.open(tmp_path / "sheet.png").width > 100
