import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from part_assembly_ros.learning.pose_model.consensus import BoxPoses
from part_assembly_ros.methods.pose_diffusion.snapping import snapped

# A top, 0.04 thick, on four legs that stand well in from its edges.
SIZES = np.array([[1.0, 0.6, 0.04], *[[0.05, 0.05, 0.7]] * 4])
CENTRES = np.array([[0, 0, 0.37], *[[x, y, 0] for x in (-0.35, 0.35) for y in (-0.2, 0.2)]])


def shaken(seed):
    rng = np.random.default_rng(seed)
    return BoxPoses(rng.normal(CENTRES, 0.002), Rotation.from_rotvec(rng.normal(0, 0.004, (5, 3))).as_matrix())


@pytest.mark.parametrize("seed", range(3))
def test_a_nearly_right_table_stands_square_and_level_with_its_legs_against_the_top(seed):
    layout = snapped(shaken(seed), SIZES)
    assert layout.axes == pytest.approx(np.tile(np.eye(3), (5, 1, 1)), abs=1e-4)
    assert layout.centres[0, 2] - layout.centres[1:, 2] == pytest.approx([0.37] * 4, abs=2e-4)
    assert layout.centres[1:3] * [-1, 1, 1] == pytest.approx(layout.centres[3:])


def test_a_deliberate_lean_and_a_part_without_a_mirror_partner_are_left_alone():
    lean = Rotation.from_euler("x", 12, degrees=True).as_matrix()
    layout = BoxPoses(np.vstack([CENTRES, [0.3, 0.1, 0.9]]), np.array([*[np.eye(3)] * 5, lean]))
    after = snapped(layout, np.vstack([SIZES, [0.1, 0.03, 0.8]]))
    assert after.axes[5] == pytest.approx(lean, abs=1e-3)
    assert after.centres == pytest.approx(layout.centres, abs=1e-4)
