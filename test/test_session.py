"""The closed loop, without ROS, on scans from all sides."""

import numpy as np
import pytest
import trimesh
from objects import Bench, block, motions_of, scan, stool_meshes, table_meshes, write_cad

from part_assembly_ros import Assembler, InputError, Session
from part_assembly_ros.geometry.rigid import carrying, inverse, motion_of, yaw
from part_assembly_ros.methods.protocol import PoseEstimate, Proposal
from part_assembly_ros.plan import Basis

TOP, *LEGS = 7, 10, 13, 16, 19
GRIPPER = scan(block((0.1, 0.08, 0.2), (0.5, 0.5, 0.6)))


class Cell:
    def __init__(self, assembler, bench=None):
        self.bench, self.session, self.clock = bench or Bench.of(table_meshes()), Session(assembler), 0

    def see(self, clouds=None, replan=False):
        self.clock += 1
        return (self.session.replan if replan else self.session.see)(clouds or self.bench.clouds(), stamp=self.clock)

    def without(self, *labels):
        return {label: cloud for label, cloud in self.bench.clouds().items() if label not in labels}

    def fused(self, labels):
        clouds = self.bench.clouds()
        joined = np.vstack([clouds.pop(label) for label in labels])
        return clouds | {50: joined}

    def carry_out(self, count):
        for _ in range(count):
            part = self.session.plan.next_part
            self.bench.move(part.label, part.motion)
            self.see()
        return self.session.plan


class WithoutCad(Assembler):
    """Knows where the parts of one bench belong, as a method that has no drawing would."""

    def __init__(self, bench):
        super().__init__(method="matching")
        self.bench = bench

    def propose(self, scene):
        poses = [inverse(self.bench.poses[label]) for label in scene.labels]
        return Proposal("matching", tuple(PoseEstimate(pose, 0.9, basis=Basis.CAD) for pose in poses))


@pytest.fixture(scope="module")
def assembler(tmp_path_factory):
    return Assembler(reference=write_cad(table_meshes(), tmp_path_factory.mktemp("cad") / "table.glb"))


@pytest.fixture
def cell(assembler):
    return Cell(assembler)


@pytest.fixture(params=["cad", "scanned"])
def any_cell(request, assembler):
    bench = Bench.of(table_meshes())
    return Cell(assembler if request.param == "cad" else WithoutCad(bench), bench)


def built(plan):
    return [label for label in plan.order if plan.parts[label].done]


def states(plan):
    return {label: part.state for label, part in plan.parts.items()}


def assert_same_targets(before, after):
    assert after.number == before.number and after.order == before.order
    for label in before.order:
        assert after.parts[label].target == pytest.approx(before.parts[label].target, abs=1e-9)


def test_another_scan_changes_nothing_but_the_stamps(any_cell):
    before, after = any_cell.see(), any_cell.see()
    assert_same_targets(before, after)
    assert all(after.parts[n].observed == pytest.approx(before.parts[n].observed) for n in any_cell.bench.meshes)
    progress = any_cell.session.progress
    assert {track.stamp for track in progress.tracks.values()} == {2} and not progress.begun


@pytest.mark.parametrize("rotation", [np.eye(3), yaw(2.0), np.diag([1.0, -1, -1])], ids=["slid", "turned", "flipped"])
def test_a_moved_part_is_followed(any_cell, rotation):
    before, centre = any_cell.see(), any_cell.bench.mesh(TOP).centroid
    any_cell.bench.move(TOP, carrying(rotation, centre, centre + [-0.03, -0.02, 0]))
    after = any_cell.see()
    assert_same_targets(before, after)
    ends, planned = any_cell.bench.mesh(TOP, after.parts[TOP].motion), before.parts[TOP]
    assert ends.centroid == pytest.approx(planned.box.moved(planned.target).centre, abs=0.003)
    assert after.parts[TOP].state == "pending" and any_cell.bench.right(motions_of(after)) == 5


@pytest.mark.parametrize("seed", range(2))
def test_a_nearly_square_board_that_is_turned_a_quarter_is_found_so(seed):
    bench = Bench.of([block((0.3, 0.28, 0.02)), block((0.04, 0.05, 0.2), (0.1, 0, 0.11))], seed)
    cell, centre = Cell(WithoutCad(bench), bench), bench.mesh(TOP).centroid
    before = cell.see().parts[TOP].observed
    bench.move(TOP, carrying(yaw(np.pi / 2), centre, centre))
    assert abs(cell.see().parts[TOP].observed[:3, 0] @ before[:3, 0]) < 0.01


def test_a_symmetric_parts_frame_does_not_flip(any_cell):
    before = any_cell.see().parts[LEGS[0]].observed
    any_cell.bench.move(LEGS[0], motion_of(translation=np.array([0, -2.0, 0])))
    after = any_cell.see().parts[LEGS[0]].observed
    assert after[:3, :3] == pytest.approx(before[:3, :3], abs=0.03)
    assert after[:3, 3] - before[:3, 3] == pytest.approx([0, -2, 0], abs=0.01)


def test_hidden_and_half_hidden_parts_keep_their_places(any_cell):
    before, clouds = any_cell.see(), any_cell.without(LEGS[0])
    clouds[TOP] = clouds[TOP][clouds[TOP][:, 0] > clouds[TOP][:, 0].mean()]
    after, tracks = any_cell.see(clouds), any_cell.session.progress.tracks
    assert_same_targets(before, after)
    assert [after.parts[n].state for n in (LEGS[0], TOP)] == ["hidden", "pending"]
    assert (tracks[LEGS[0]].stamp, tracks[TOP].stamp) == (1, 2)
    assert after.parts[TOP].observed == pytest.approx(before.parts[TOP].observed)


def test_renumbered_labels_and_a_gripper_change_nothing(cell):
    before, clouds = cell.see(), cell.bench.clouds()
    after = cell.see(dict(zip([*LEGS, 99], clouds.values())) | {TOP: GRIPPER})
    assert_same_targets(before, after)
    assert states(after) == dict.fromkeys([TOP, *LEGS], "pending") and not cell.session.progress.begun


def test_parts_are_done_one_by_one_even_if_their_masks_fuse(any_cell):
    before, after = any_cell.see(), any_cell.carry_out(3)
    assert built(after) == before.order[:3]
    any_cell.bench.move(before.order[3], after.next_part.motion)
    last = any_cell.see(any_cell.fused(before.order[:4]))
    assert_same_targets(before, last)
    assert built(last) == before.order[:4] and not any_cell.session.progress.strays


@pytest.mark.parametrize("fused", [False, True])
def test_a_bump_withdraws_the_targets_and_assemble_resumes(any_cell, fused):
    cell = any_cell
    cell.see()
    labels, centre = built(cell.carry_out(3)), cell.bench.mesh(TOP).centroid
    for label in labels:
        cell.bench.move(label, carrying(yaw(0.2), centre, centre + [0.04, -0.03, 0]))
    clouds = cell.fused(labels) if fused else cell.bench.clouds()
    bumped = cell.see(clouds)
    assert bumped.order == [] and "bumped" in bumped.doubts[0]

    resumed, stands = cell.see(clouds, replan=True), cell.bench.poses[TOP]
    assert sorted(built(resumed)) == sorted(labels) and resumed.number == 2
    assert len(built(cell.carry_out(2))) == 5
    assert cell.bench.poses[TOP] is stands
    assert cell.bench.right(dict.fromkeys(cell.bench.meshes, np.eye(4))) == 5


def test_a_scrap_that_fits_a_hidden_built_part_does_not_move_the_assembly(cell):
    cell.see()
    before = cell.carry_out(3)
    _, *legs = built(before)
    leg = cell.bench.clouds()[legs[0]]
    along = leg[:, np.ptp(leg, axis=0).argmax()]
    scrap = leg[along < np.quantile(along, 0.12)] + [0, -1.5, 0]
    assert built(cell.see(cell.without(*legs) | {99: scrap})) == built(before)


def test_one_part_that_slips_is_to_be_put_back(cell):
    before, after = cell.see(), cell.carry_out(3)
    cell.bench.move(leg := after.order[2], motion_of(translation=np.array([0.012, 0, 0])))
    after = cell.see()
    assert_same_targets(before, after)
    assert built(after) == before.order[:2] and after.parts[leg].state == "pending"
    assert after.parts[leg].motion[:3, 3] == pytest.approx([-0.012, 0, 0], abs=0.001)


def test_parts_that_come_later_join_the_plan_and_move_no_target_once_one_is_built(cell):
    assert len(cell.see(cell.without(*LEGS[:2])).order) == 3
    before = cell.see(cell.without(LEGS[0]))
    assert len(before.order) == 4
    cell.bench.move(TOP, before.parts[TOP].motion)
    cell.see(cell.without(LEGS[0]))
    cell.bench.move(LEGS[0], motion_of(translation=np.array([0, -3.0, 0])))
    after = cell.see()
    assert len(after.order) == 5 and built(after) == [TOP]
    assert all(after.parts[n].target == pytest.approx(before.parts[n].target, abs=1e-6) for n in before.order)
    assert cell.bench.right(motions_of(after)) == 5


def test_a_part_in_its_twins_slot_takes_that_slot_over(cell):
    cell.see()
    before = cell.carry_out(1)
    twin, leg = (before.parts[label] for label in before.order[1:3])
    cell.bench.move(leg.label, twin.target @ twin.box.pose @ inverse(leg.observed @ leg.box.pose))
    after = cell.see()
    assert built(after) == [TOP, leg.label] and after.parts[twin.label].state == "pending"
    assert after.parts[twin.label].target == pytest.approx(leg.target)
    assert len(built(cell.carry_out(3))) == 5 and cell.bench.right(dict.fromkeys(cell.bench.meshes, np.eye(4))) == 5


def test_a_slot_that_something_else_fills_is_blocked_until_it_is_free(cell):
    cell.see()
    leg = cell.carry_out(1).next_part
    cell.session.step_done()
    thing = scan(block((0.06, 0.06, 0.06), leg.box.moved(leg.target).centre))
    blocked = cell.see(cell.bench.clouds() | {99: thing}).parts[leg.label]
    assert (blocked.state, blocked.reason) == ("blocked", "mask 99 is in its place")
    with pytest.raises(InputError, match="mask 99 is in its place"):
        cell.session.step_done()
    assert cell.see().parts[leg.label].state == "pending"


@pytest.mark.parametrize("fused", [False, True])
def test_a_new_session_goes_on_with_a_half_built_product(cell, assembler, fused):
    cell.see()
    labels = built(cell.carry_out(3))
    plan = Session(assembler).see(cell.fused(labels) if fused else cell.bench.clouds())
    assert list(states(plan).values()).count("done") == 3 and len(plan.order) == len(plan.parts) == 5
    for label in plan.order[3:]:
        cell.bench.move(label, plan.parts[label].motion)
    assert cell.bench.right(dict.fromkeys(cell.bench.meshes, np.eye(4))) == 5


def test_neither_a_late_cloud_nor_assemble_behind_the_arm_loses_the_plan(cell):
    first = cell.bench.clouds()
    cell.see(first)
    before = cell.carry_out(3)
    late = cell.session.see(first, stamp=1)
    assert states(late) == states(before) and "out of date" in late.warnings[-1]
    kept = cell.see({99: GRIPPER}, replan=True)
    assert_same_targets(before, kept)
    assert built(kept) == built(before) and "too little of the kit is in view" in kept.warnings[-1]
    assert states(cell.see()) == states(before)


def test_the_robot_vouches_for_a_part_that_is_not_seen_and_a_dropped_one_is_picked_up_again(cell):
    cell.see()
    leg = cell.carry_out(1).next_part
    cell.session.step_done()  # for the top, which the camera has seen arrive
    cell.bench.move(leg.label, motion_of(translation=np.array([0, -1.0, 0])))
    assert built(cell.session.step_done()) == [TOP, leg.label]
    assert built(cell.see(cell.without(leg.label))) == [TOP, leg.label]
    after = cell.see()
    assert built(after) == [TOP] and cell.bench.right(motions_of(after)) == 5


@pytest.mark.parametrize("side", [-1, 1])
def test_of_like_parts_that_were_vouched_for_and_never_seen_the_last_is_the_dropped_one(cell, side):
    cell.see()
    first = cell.carry_out(1).next_part
    cell.session.step_done()
    cell.bench.move(first.label, first.motion)
    cell.session.step_done()
    second = cell.see(cell.without(first.label)).next_part
    cell.session.step_done()
    cell.see(cell.without(first.label, second.label))
    dropped = cell.bench.clouds()[second.label]
    near, far = (part.box.moved(part.target).centre for part in (first, second)[::side])
    clouds = cell.without(first.label, second.label) | {99: dropped - dropped.mean(0) + 2 * near - far}
    assert built(cell.see(clouds)) == [TOP, first.label]


def test_a_new_reference_makes_a_new_plan_and_another_setting_does_not(cell, assembler, tmp_path):
    cell.see()
    before = cell.carry_out(2)
    cell.session.assembler = Assembler(reference=assembler.settings.reference, min_confidence=0.6)
    assert_same_targets(before, cell.see())
    cell.session.assembler = Assembler(reference=write_cad(stool_meshes(), tmp_path / "stool.glb"))
    after = cell.see()
    assert after.number == 2 and not after.order


def test_a_scene_of_other_parts_replaces_the_plan(cell):
    cell.see()
    other = cell.see(Bench.of(stool_meshes()[1:] + [trimesh.creation.icosphere(radius=0.1)]).clouds())
    assert other.number == 2 and len(other.parts) == 4


def test_on_request_a_cloud_alone_makes_no_plan(assembler):
    cell = Cell(Assembler(reference=assembler.settings.reference, on_request=True))
    assert cell.see() is None
    assert len(cell.see(replan=True).order) == 5
