"""A simulated arm builds a kit: the cell, the assembler and the executor as a user starts them."""

import subprocess
import sys

import numpy as np
import pytest
from manifold3d import Manifold
from PIL import Image

from part_assembly_ros.geometry.rigid import motion_of
from part_assembly_ros.synthetic.mechanisms.products import pin_plate

pytest.importorskip("mujoco")

from part_assembly_ros.robot.convex import convex_pieces
from part_assembly_ros.robot.gauge import Gauge

KIT = pin_plate(np.random.default_rng(0), 0.2, 3)


def test_convex_pieces_fill_a_plate_and_leave_its_holes_open():
    pieces = [Manifold.hull_points(1000 * corners) for corners in convex_pieces(KIT["plate"], "plate")]
    assert sum(piece.volume() for piece in pieces) == pytest.approx(1e9 * KIT["plate"].volume, rel=0.003)
    for pin in KIT["pin_0"], KIT["pin_1"]:
        assert all((piece ^ Manifold.hull_points(1000 * pin.vertices)).is_empty() for piece in pieces)


def test_the_gauge_measures_from_the_largest_part():
    anywhere, raised = motion_of(translation=np.array([0.5, 0.1, 0])), motion_of(translation=np.array([0, 0, 0.0024]))
    errors = Gauge(list(KIT.values())).errors(anywhere @ np.array([np.eye(4), raised, np.eye(4)]))
    assert errors == pytest.approx([0, 0.0024 / 0.0015, 0], abs=0.02)


def test_the_demo_builds_a_kit_over_ros(tmp_path):
    pytest.importorskip("rclpy")
    command = [sys.executable, "-m", "part_assembly_ros.robot.demo", "--parts", "3", "--picture", tmp_path / "a.gif"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "every part is done" in done.stdout and "3 of 3 parts" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0 and Image.open(tmp_path / "a.gif").n_frames > 20
