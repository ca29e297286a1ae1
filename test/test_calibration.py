import numpy as np
import pytest
from scipy.special import expit

from part_assembly_ros.learning.calibration import Calibrator
from part_assembly_ros.learning.weights import SHIPPED, Weights


def test_a_fit_finds_the_true_slopes_and_offset():
    rng = np.random.default_rng(0)
    cues = rng.normal(size=(20_000, 2))
    fitted = Calibrator.prior([0, 0]).fit(cues, rng.random(len(cues)) < expit(cues @ [2, -1] + 0.5), 0.1)
    assert fitted.log_odds(np.array([[0, 0], [1, 0], [0, 1]])) == pytest.approx([0.5, 2.5, -0.5], abs=0.15)


def test_a_hidden_layer_learns_what_no_line_can():
    cues = np.random.default_rng(0).normal(size=(1000, 2))
    right = cues.prod(1) > 0
    fitted = Calibrator.prior([0, 0], hidden=8).fit(cues, right, 0.01)
    assert np.mean((fitted.log_odds(cues) > 0) == right) > 0.95


def test_a_few_answers_hardly_move_a_firm_prior():
    fitted = Calibrator.prior([0], offset=-3).fit(np.ones((5, 1)), np.ones(5, bool), 100)
    assert -3 < fitted.log_odds(np.ones((1, 1)))[0] < -2.8


def test_a_format_1_confidence_means_what_torchs_layers_make_of_it():
    import torch

    weights = Weights.read(SHIPPED / "zero_shot_table.safetensors", "zero_shot")
    hidden, count = weights.tensors["confidence.curved.0.weight"].shape
    curved = torch.nn.Sequential(torch.nn.Linear(count, hidden), torch.nn.SiLU(), torch.nn.Linear(hidden, 1))
    layers = torch.nn.ModuleDict({"direct": torch.nn.Linear(count, 1), "curved": curved})
    weights.load_into("confidence", layers)
    cues = torch.randn(20, count, generator=torch.Generator().manual_seed(0))
    expected = (layers["direct"](cues) + curved(cues)).numpy(force=True)[:, 0]
    assert Calibrator(weights.arrays("confidence")).log_odds(cues.numpy()) == pytest.approx(expected, abs=1e-4)
