"""The closed loop, without ROS."""

import numpy as np
import pytest
import trimesh
from objects import Bench, block, motions_of, scan, stool_meshes, table_meshes, write_cad

from part_assembly_ros import Assembler
from part_assembly_ros.geometry.rigid import carrying, motion_of, yaw
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.session.locating import Observation, Shape
from part_assembly_ros.session.session import Session

TOP, *LEGS = 7, 10, 13, 16, 19


class Cell:
    def __init__(self, assembler):
        self.bench, self.assembler, self.session, self.clock = Bench.of(table_meshes()), assembler, Session(), 0

    def see(self, clouds=None, replan=False):
        self.clock += 1
        scene = Scene.of(clouds or self.bench.clouds())
        (self.session.replan if replan else self.session.see)(self.assembler, scene, self.clock)
        return self.session.progress

    def carry_out(self, count):
        for _ in range(count):
            plan = self.session.progress.plan
            label = next(label for label in plan.order if not plan.parts[label].done)
            self.bench.move(label, plan.parts[label].motion)
            self.see()
        return self.session.progress


@pytest.fixture(scope="module")
def assembler(tmp_path_factory):
    return Assembler(reference=write_cad(table_meshes(), tmp_path_factory.mktemp("cad") / "table.glb"))


@pytest.fixture
def cell(assembler):
    return Cell(assembler)


def assert_same_targets(before, after):
    assert after.number == before.number and after.plan.order == before.plan.order
    for label in before.plan.order:
        assert after.shown.parts[label].target == pytest.approx(before.plan.parts[label].target, abs=1e-9)


def test_another_scan_changes_nothing_but_the_stamps(cell):
    before, after = cell.see(), cell.see()
    assert_same_targets(before, after)
    assert all(after.plan.parts[n].observed == pytest.approx(before.plan.parts[n].observed) for n in cell.bench.meshes)
    assert set(after.stamps.values()) == {2} and not after.begun


@pytest.mark.parametrize("turn", [np.eye(3), yaw(2.0), np.diag([1.0, -1, -1])], ids=["slid", "turned", "flipped"])
def test_a_moved_part_is_followed(cell, turn):
    before, centre = cell.see(), cell.bench.mesh(TOP).centroid
    cell.bench.move(TOP, carrying(turn, centre, centre + [-0.03, -0.02, 0]))
    after = cell.see()
    assert_same_targets(before, after)
    ends = cell.bench.mesh(TOP, after.plan.parts[TOP].motion)
    assert ends.centroid == pytest.approx(before.plan.parts[TOP].box.moved(before.targets[TOP]).centre, abs=0.003)
    assert cell.bench.right(motions_of(after.plan)) == 5


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_nearly_square_board_that_is_turned_a_quarter_is_found_so(seed):
    board = block((0.3, 0.28, 0.02))
    shape, turn = Shape(scan(board, 4000), 0.0), motion_of(yaw(np.pi / 2))
    observation = Observation(1, Surface(scan(board.apply_transform(turn), seed=seed)), 0.0)
    assert shape.near(observation, np.eye(4)) is None
    assert np.abs(shape.anywhere(observation, np.eye(4)).pose[:3, 0]) == pytest.approx([0, 1, 0], abs=0.01)


def test_a_symmetric_parts_frame_does_not_flip(cell):
    before = cell.see().plan.parts[LEGS[0]].observed
    cell.bench.move(LEGS[0], motion_of(translation=np.array([0, -2.0, 0])))
    assert cell.see().plan.parts[LEGS[0]].observed[:3, :3] == pytest.approx(before[:3, :3], abs=0.03)


def test_hidden_and_half_hidden_parts_keep_their_places(cell):
    before, clouds = cell.see(), cell.bench.clouds()
    del clouds[LEGS[0]]
    clouds[TOP] = clouds[TOP][clouds[TOP][:, 0] > clouds[TOP][:, 0].mean()]
    after = cell.see(clouds)
    assert_same_targets(before, after)
    assert [after.state(after.plan.parts[n]) for n in (LEGS[0], TOP)] == ["hidden", "pending"]
    assert (after.stamps[LEGS[0]], after.stamps[TOP]) == (1, 2)
    assert after.plan.parts[TOP].observed == pytest.approx(before.plan.parts[TOP].observed)


def test_renumbered_labels_and_a_gripper_change_nothing(cell):
    before, clouds = cell.see(), cell.bench.clouds()
    shuffled = dict(zip([*LEGS, 99], clouds.values())) | {TOP: scan(block((0.1, 0.08, 0.2), (0.5, 0.5, 0.6)))}
    after = cell.see(shuffled)
    assert_same_targets(before, after)
    assert list(after.plan.parts) == [TOP, *LEGS] and not after.hidden and not after.begun


def test_parts_are_done_one_by_one_even_if_their_masks_fuse(cell):
    before, after = cell.see(), cell.carry_out(3)
    assert after.built == before.plan.order[:3]
    clouds = cell.bench.clouds()
    fused = np.vstack([clouds.pop(label) for label in after.built])
    last = cell.see(clouds | {50: fused})
    assert_same_targets(before, last)
    assert last.built == after.built and not last.strays


@pytest.mark.parametrize("fused", [False, True])
def test_a_bump_withdraws_the_targets_and_assemble_resumes(cell, fused):
    cell.see()
    built = cell.carry_out(3).built
    centre = cell.bench.mesh(TOP).centroid
    for label in built:
        cell.bench.move(label, carrying(yaw(0.2), centre, centre + [0.04, -0.03, 0]))
    clouds = cell.bench.clouds()
    if fused:
        clouds[50] = np.vstack([clouds.pop(label) for label in built])
    bumped = cell.see(clouds)
    assert bumped.shown.order == [] and "bumped" in bumped.shown.doubts[0]

    resumed, stands = cell.see(clouds, replan=True), cell.bench.poses[TOP]
    assert sorted(resumed.built) == sorted(built) and resumed.number == 2
    assert len(cell.carry_out(2).built) == 5
    assert cell.bench.poses[TOP] is stands
    assert cell.bench.right(dict.fromkeys(cell.bench.meshes, np.eye(4))) == 5


def test_new_parts_join_the_plan_only_until_the_first_has_moved(cell):
    def without(*labels):
        return {label: cloud for label, cloud in cell.bench.clouds().items() if label not in labels}

    assert len(cell.see(without(*LEGS[:2])).plan.order) == 3
    progress = cell.see(without(LEGS[0]))
    assert len(progress.plan.order) == 4
    cell.bench.move(TOP, progress.plan.parts[TOP].motion)
    cell.see(without(LEGS[0]))
    assert_same_targets(progress, cell.see())


def test_a_scene_of_other_parts_replaces_the_plan(cell):
    cell.see()
    other = cell.see(Bench.of(stool_meshes()[1:] + [trimesh.creation.icosphere(radius=0.1)]).clouds())
    assert other.number == 2 and len(other.plan.parts) == 4


def test_on_request_a_cloud_alone_makes_no_plan(assembler):
    cell = Cell(Assembler(reference=assembler.settings.reference, on_request=True))
    assert cell.see() is None
    assert len(cell.see(replan=True).plan.order) == 5
