import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from objects import Bench, scan, stool_meshes, table_meshes, write_cad
from safetensors.torch import save_file

from part_assembly_ros import Assembler, InputError
from part_assembly_ros.cli.main import main
from part_assembly_ros.geometry.rigid import yaw
from part_assembly_ros.learning.weights import SHIPPED, Weights
from part_assembly_ros.training.assemblies import Assemblies, facing_front
from part_assembly_ros.training.pose_task import paired_off
from part_assembly_ros.training.rows import packed

TRAIN = ["-m", "part_assembly_ros.cli", "train", "pose_diffusion", "--device", "cpu", "--trials", "0"]


def runs(path, kind="pose_diffusion"):
    return Weights.read(path, kind).facts["runs"]


def test_rows_hold_every_part_of_every_object_once():
    kits = [kit for kit, _ in zip(Assemblies([], 1).kits(np.random.default_rng(0)), range(20))]
    rows = packed(kits, 32)
    assert sorted(n for row in rows for n in np.bincount(row["object"])[1:]) == sorted(
        len(kit.sizes) for _, kit in kits
    )


def test_like_parts_take_the_noise_that_is_nearest_and_others_keep_theirs():
    centres = torch.tensor([[[-1.0, 0, 0], [1, 0, 0], [0, 5, 0]]])
    noise, alike = (
        torch.tensor([[[2.0, 0, 0], [-2, 0, 0], [-9, -9, 0]]]),
        torch.tensor([[[1, 1, 0], [1, 1, 0], [0, 0, 1]]]).bool(),
    )
    assert paired_off(noise, centres, alike).tolist() == [[[-2, 0, 0], [2, 0, 0], [-9, -9, 0]]]


def test_an_object_at_any_heading_is_turned_to_face_front():
    clouds = facing_front([scan(mesh) @ yaw(1.0).T for mesh in table_meshes()])
    size = np.ptp(np.vstack(clouds), axis=0)
    assert size / size[0] == pytest.approx([1, 0.55 / 0.9, 0.49 / 0.9], abs=0.02)


def test_fine_tuning_survives_a_kill_and_its_weights_can_be_used(tmp_path):
    (folder := tmp_path / "products").mkdir()
    write_cad(stool_meshes(), folder / "stool.glb")
    out, checkpoint = tmp_path / "mine.safetensors", tmp_path / "mine.poses.checkpoint"
    command = [sys.executable, *TRAIN, folder, "--from", "pose_diffusion", "--out", out, "--minutes", "0.12"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as first:
        while not checkpoint.exists():
            assert first.poll() is None
            time.sleep(0.05)
        first.send_signal(signal.SIGKILL)
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert 0 < int(re.search(r"resuming .* at step (\d+)", said)[1]) <= runs(out)[-1]["poses"]["steps"]
    assert len(runs(out)) == len(runs(SHIPPED / "pose_diffusion.safetensors")) + 1 and not checkpoint.exists()
    assert len(Assembler(method="pose_diffusion", weights=out).assemble(Bench.of(stool_meshes()).clouds()).order) == 4


def test_two_processes_train_one_model(tmp_path):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    done = subprocess.run(
        [*launcher, *TRAIN, "--out", tmp_path / "two.safetensors", "--minutes", "0.02"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.count("wrote") == 1 and runs(tmp_path / "two.safetensors")[0]["poses"]["steps"] > 1


def test_a_prior_is_made_from_a_folder_of_whole_clouds(tmp_path):
    (folder := tmp_path / "shapes").mkdir()
    for index in range(3):
        np.save(folder / f"{index}.npy", np.vstack([scan(mesh, 1000, index) for mesh in stool_meshes()]))
    out = tmp_path / "prior.safetensors"
    assert (
        main(
            [
                "train",
                "zero_shot",
                str(folder),
                "--out",
                str(out),
                "--minutes",
                "0.03",
                "--trials",
                "2",
                "--device",
                "cpu",
            ]
        )
        == 0
    )
    plan = Assembler(method="zero_shot", weights=out).assemble(Bench.of(stool_meshes()).clouds())
    assert plan.method == "zero_shot" and set(runs(out, "zero_shot")[0]) == {"shape_prior", "initial_poses"}
    assert max(part.confidence for part in plan.parts.values()) < 0.5


def test_weights_of_another_method_or_a_later_format_are_refused(tmp_path):
    with pytest.raises(InputError, match="for pose_diffusion, not for zero_shot"):
        Assembler(method="zero_shot", weights=SHIPPED / "pose_diffusion.safetensors")
    save_file({}, tmp_path / "later.safetensors", {"part_assembly": json.dumps({"kind": "zero_shot", "format": 99})})
    with pytest.raises(InputError, match="format 99"):
        Assembler(method="zero_shot", weights=tmp_path / "later.safetensors")
