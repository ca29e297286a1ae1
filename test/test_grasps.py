"""Grasps and reach. The gripper's boxes are checked by exact booleans."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manifold3d import Manifold
from mechanisms import Kit, steps, stops
from objects import block

from part_assembly_ros import InputError, Settings
from part_assembly_ros.geometry.rigid import motion_of, moved
from part_assembly_ros.synthetic.mechanisms import elements
from part_assembly_ros.synthetic.mechanisms.products import gearbox, meshes_of, peg_board

DEFAULTS = Settings()
UPSIDE_DOWN = np.diag([1.0, -1, -1])


def gripper(opening):
    """As the manual describes it."""
    (length, width, thickness), (wrist, across, span) = DEFAULTS.finger_size, DEFAULTS.hand_size
    finger, tip = Manifold.cube((width, thickness, length), True), width / 2
    fingers = [finger.translate((0, side * (opening + thickness) / 2, tip - length / 2)) for side in (-1, 1)]
    return sum(fingers, Manifold.cube((across, span, wrist), True).translate((0, 0, tip - length - wrist / 2)))


def is_clear(grasp, pose, others):
    solid = gripper(grasp.opening).transform((pose @ grasp.pose)[:3])
    return solid.bounding_box()[2] > 0 and not any((solid ^ other).volume() > 1e-12 for other in others)


def assert_grasps_hold_and_are_clear(kit, plan):
    lying = {part.name: kit.solid(part.name).transform(part.observed[:3]) for part in plan.parts.values()}
    for name, part in steps(plan).items():
        own, others = lying.pop(name), list(lying.values())
        for grasp in part.grasps:
            assert grasp.opening <= DEFAULTS.gripper_opening
            assert all(is_clear(grasp, pose, others) for pose in [part.target, *stops(part.path, 6)]), name
            assert not grasp.works_now or is_clear(grasp, part.observed, [own, *others]), name
            closed = gripper(max(grasp.opening - 0.009, 0)).transform(grasp.pose[:3])
            assert len((closed ^ kit.solid(name)).decompose()) >= 2, name
        lying[name] = kit.solid(name).transform(part.target[:3])


def block_on_base(height=30):
    return meshes_of({"base": elements.block(70, 60, 0, 12), "block": elements.block(30, 24, 12, 12 + height)})


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_every_grasp_holds_its_part_and_is_clear_all_the_way(seed):
    rng = np.random.default_rng(seed)
    kit = Kit(peg_board(rng, 0.2, 2) if seed % 2 else gearbox(), seed).spread(rng.uniform(0.13, 0.2))
    plan = kit.plan()
    assert sum(bool(part.grasps) for part in plan.parts.values()) >= len(plan.parts) / 2
    assert_grasps_hold_and_are_clear(kit, plan)


def test_a_block_is_taken_from_above_across_its_middle():
    kit = Kit(block_on_base())
    kit.poses["base"] = np.eye(4)
    kit.poses["block"] = motion_of(translation=np.array([0.3, 0, -0.012]))
    part = steps(kit.plan())["block"]
    pose, opening, works_now = part.grasps[0]
    assert works_now and not part.regrasp
    assert (part.observed @ pose)[:3, 2] == pytest.approx([0, 0, -1], abs=1e-3)
    assert np.linalg.norm(pose[:3, 3] - [0, 0, 0.027]) < 0.008
    assert min(abs(opening - 0.008 - side) for side in (0.03, 0.024)) < 1e-4


def test_a_part_that_lies_the_wrong_way_up_needs_a_regrasp_and_gets_a_pose_from_which_it_does_not():
    kit = Kit(meshes_of({"base": elements.block(300, 300, 0, 12), "tile": elements.block(40, 30, 12, 22)}))
    kit.poses["base"] = np.eye(4)
    kit.poses["tile"] = motion_of(UPSIDE_DOWN, np.array([0.5, 0, 0.022]))
    tile = steps(kit.plan(built=["base"]))["tile"]
    assert tile.regrasp and not any(grasp.works_now for grasp in tile.grasps)
    kit.poses["tile"] = tile.lay_down.resting_pose
    assert kit.solid("tile").transform(kit.poses["tile"][:3]).bounding_box()[2] == pytest.approx(0, abs=3e-4)
    assert is_clear(tile.lay_down.grasp, tile.observed, []) and is_clear(
        tile.lay_down.grasp, tile.lay_down.resting_pose, []
    )
    assert steps(kit.plan(built=["base"]))["tile"].grasps[0].works_now


def test_a_part_that_is_wider_than_the_gripper_opens_has_no_grasp():
    kit = Kit({"base": block((0.3, 0.3, 0.1), (0, 0, 0.05)), "cube": block((0.09, 0.09, 0.09), (0, 0, 0.145))})
    cube = steps(kit.spread(0.6).plan())["cube"]
    assert cube.state == "pending" and not cube.grasps and not cube.regrasp
    assert steps(kit.plan(gripper_opening=0.12))["cube"].grasps


def test_the_fingers_keep_off_clutter_beside_the_part():
    kit, rng = Kit(block_on_base()), np.random.default_rng(0)
    kit.poses["base"] = np.eye(4)
    kit.poses["block"] = motion_of(translation=np.array([0.3, 0, -0.012]))
    table = rng.uniform([-0.4, -0.4, 0], [0.7, 0.4, 0], (15_000, 3))
    walls = np.vstack([rng.uniform([0.24, y, 0], [0.36, y, 0.03], (1500, 3)) for y in (-0.025, 0.025)])
    part = steps(kit.plan(np.vstack([table, walls]), built=["base"]))["block"]
    assert part.grasps[0].works_now
    assert all(abs((part.observed @ grasp.pose)[0, 1]) > 0.99 for grasp in part.grasps)


def test_the_site_and_every_path_are_within_reach():
    kit = Kit(block_on_base())
    kit.poses["base"] = motion_of(translation=np.array([0.8, 0, 0]))
    kit.poses["block"] = motion_of(translation=np.array([0.8, 0.2, -0.012]))
    assert np.linalg.norm(steps(kit.plan())["base"].target[:3, 3]) > 0.6
    plan = kit.plan(reach=0.5)
    for part in plan.parts.values():
        distances = np.linalg.norm(moved(part.path, part.box.centre[None]), axis=-1)
        assert part.state == "pending" and distances.min() > 0.1 and distances.max() <= 0.501
    assert plan.warnings == ("these parts lie out of reach: 1, 2",)
    with pytest.raises(InputError, match="no room.*within reach"):
        kit.plan(reach=0.05)


def test_a_given_site_that_is_out_of_reach_blocks_the_steps():
    plan = Kit(block_on_base()).plan(site=motion_of(translation=np.array([1.0, 0, 0])), reach=0.8)
    assert all(part.state == "blocked" and "out of reach" in part.reason for part in plan.parts.values())


@pytest.mark.parametrize("size", [[0.05, 0.02], [0.05, 0.02, 0], [46, 21, 14], [0.05, 0.02, float("nan")]])
def test_a_finger_needs_three_lengths_in_metres(size):
    with pytest.raises(InputError, match="finger_size must be three lengths"):
        Settings(finger_size=size)
