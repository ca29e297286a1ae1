"""Weights files of format 1 give the answers that they gave when it was released.

That release wrote the tiny untrained networks in `data/format_1`, and gave `answers.json` for `parts()`.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from part_assembly_ros import InputError, Settings
from part_assembly_ros.cli.main import main
from part_assembly_ros.methods import create
from part_assembly_ros.preparation.scene import Scene

FOLDER = Path(__file__).parent / "data" / "format_1"


def parts():
    """Wedges of unlike sizes, so that no tie decides anything."""
    draws, clouds = np.random.RandomState(0), {}
    for label, size in enumerate([(0.6, 0.4, 0.2), (0.5, 0.2, 0.1), (0.3, 0.2, 0.15)]):
        points = draws.uniform(-0.5, 0.5, (3000, 3))
        points[np.arange(3000), draws.randint(3, size=3000)] = draws.choice([-0.5, 0.5], 3000)
        points[:, 1:] = (points[:, 1:] + 0.5) * (1 + 0.4 * points[:, :1])
        clouds[label] = points * size + label
    return clouds


@pytest.mark.parametrize("name", ["furniture", "pieces"])
def test_the_answers_are_the_same(name):
    expected = json.loads((FOLDER / "answers.json").read_text())[name]
    settings = Settings(weights=str(FOLDER / f"{name}.safetensors"), refine=False, device="cpu")
    estimates = create("pose_diffusion", settings).propose(Scene.of(parts())).estimates
    motions = np.array([estimate.assembly_from_observed[:3] for estimate in estimates])
    assert motions == pytest.approx(np.array(expected["motions"]), abs=2e-3)
    assert [estimate.confidence for estimate in estimates] == pytest.approx(expected["confidences"], abs=2e-3)


def test_training_further_on_boxes_of_pieces_is_refused_with_what_to_do(tmp_path, capsys):
    words = ["train", "pose_diffusion", "--category", "fragments", "--out", str(tmp_path / "new.safetensors")]
    assert main([*words, "--from", str(FOLDER / "pieces.safetensors")]) != 0
    assert "leave out --from" in capsys.readouterr().err


def test_a_zero_shot_file_opens_and_its_prior_denoises_as_it_did(tmp_path):
    """Its layers are too wide to keep here. So the release listed its tensors, and denoised with these seeded ones."""
    recorded, draws = json.loads((FOLDER / "zero_shot.json").read_text()), np.random.RandomState(0)
    tensors = {name: draws.normal(size=shape) / np.sqrt(shape[-1]) for name, shape in recorded["shapes"].items()}
    save_file({name: v.astype("f2") for name, v in tensors.items()}, path := tmp_path / "mine", recorded["metadata"])
    method = create("zero_shot", Settings(weights=str(path), device="cpu"))
    denoised = method.prior(torch.tensor(draws.normal(size=(4, 3))).float()).numpy(force=True)
    assert denoised == pytest.approx(np.array(recorded["denoised"]), abs=1e-4)
    for estimate in method.propose(Scene.of(parts())).estimates:
        assert np.linalg.det(estimate.assembly_from_observed) == pytest.approx(1) and 0 <= estimate.confidence <= 1
    with pytest.raises(InputError, match="warm_start"):
        create("zero_shot", Settings(weights=str(path), warm_start=False))
