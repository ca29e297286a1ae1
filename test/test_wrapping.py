"""Meshes that are made from scans."""

import numpy as np
import pytest
import trimesh
from objects import block, random_motion, scan

from part_assembly_ros.geometry.wrapping import wrapped


@pytest.mark.parametrize(
    "shape",
    [block((0.5, 0.3, 0.004)), trimesh.creation.torus(0.1, 0.03), trimesh.creation.annulus(0.03, 0.05, 0.06)],
    ids=["thin board", "torus", "bush"],
)
def test_a_scan_is_wrapped_in_a_closed_mesh_of_its_volume_that_keeps_its_holes(shape):
    shape = shape.copy().apply_transform(random_motion(np.random.default_rng(0)))
    mesh = trimesh.Trimesh(*wrapped(scan(shape, 4000)), process=False)
    assert mesh.is_watertight and mesh.euler_number == shape.euler_number
    assert mesh.volume == pytest.approx(shape.volume, rel=0.08)


@pytest.mark.parametrize("points", [np.zeros((50, 3)), np.eye(3), np.outer(np.arange(50.0), [1, 1, 0])])
def test_points_that_span_no_surface_have_no_faces(points):
    assert not len(wrapped(points)[1])
