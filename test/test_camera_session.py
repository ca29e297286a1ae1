"""Recognition and tracking of nearly symmetric parts, through a depth camera with a real one's flaws."""

import numpy as np
import pytest

from part_assembly_ros import Assembler, Session
from part_assembly_ros.geometry.mesh import distances, mesh_of
from part_assembly_ros.geometry.rigid import carrying, motion_of, moved, yaw
from part_assembly_ros.registration.evidence import DISMISSED
from part_assembly_ros.registration.recognition import Hypothesis
from part_assembly_ros.registration.tracking import added
from part_assembly_ros.synthetic.keyed import keyed_gear, panel
from part_assembly_ros.synthetic.mechanisms.elements import block, gear, rod
from part_assembly_ros.synthetic.mechanisms.products import meshes_of, write_mechanism
from part_assembly_ros.synthetic.sensor import DepthCamera, Flaws, tipped_out

DOWELS = np.array([[-0.3, 0.25], [0.2, 0.3], [0.3, -0.3]])
SIDE_HOLE = rod(7, 0, 14).rotate((90, 0, 0)).translate((15, -6, 22))
KIT = meshes_of(
    {
        "base": panel(110, 70, DOWELS),
        "bar": (block(60, 20, 12, 32) - SIDE_HOLE).translate((-20, -20, 0)),
        "gear": keyed_gear(23, 5).translate((-20, -20, 32)),
    }
)
BASE, BAR, GEAR = 1, 2, 3
SOUTH, NORTH = 0, 180  # the camera's headings; the bar's hole faces south


@pytest.fixture(scope="module")
def assembler(tmp_path_factory):
    return Assembler(reference=write_mechanism(KIT, tmp_path_factory.mktemp("cad") / "kit.glb"))


class Table:
    def __init__(self, seed=0):
        self.rng, self.meshes = np.random.default_rng(seed), dict(enumerate(KIT.values(), 1))
        spots = [(-0.06, 0.02), (0.06, -0.04), (0.06, 0.05)]
        self.poses = {
            label: motion_of(translation=np.r_[spot - mesh.bounds.mean(0)[:2], -mesh.bounds[0, 2]])
            for (label, mesh), spot in zip(self.meshes.items(), spots)
        }

    def frame(self, heading=SOUTH, flaws=Flaws(), without=()):  # noqa: B008
        lying = [moved(self.poses[n], mesh.triangles) - (n in without) for n, mesh in self.meshes.items()]
        corners = np.array([[-0.25, -0.16, 0], [0.25, 0.16, 0.05], [-0.25, 0.16, 0], [0.25, -0.16, 0]])
        return DepthCamera.framing(corners, 35, heading).capture(lying, self.rng, flaws)

    def error(self, part):
        """Of the published pose's farthest corner."""
        true = mesh_of(moved(self.poses[part.label], self.meshes[part.label].triangles))
        return distances(true, moved(part.observed, KIT[part.name].vertices), 1.0).max()

    def spin(self, label, angle):
        centre = moved(self.poses[label], self.meshes[label].bounds).mean(0)
        self.poses[label] = carrying(yaw(angle), centre, centre) @ self.poses[label]


@pytest.mark.parametrize("seed", range(3))
def test_a_keyway_fixes_a_gears_angle_though_masks_are_split_and_bleed(assembler, seed):
    table = Table(seed)
    table.spin(GEAR, 2.0 * seed)
    plan = assembler.assemble(*table.frame(flaws=Flaws(loose=2, split=1.0, bleeding=1.0)))
    assert plan.parts[GEAR].confidence > 0.9 and table.error(plan.parts[GEAR]) < 0.001
    assert plan.parts[100 + GEAR].reason == f"it is a piece of part {GEAR}"


def test_a_part_of_another_thickness_is_refused(assembler):
    table = Table()
    table.meshes[BASE] = table.meshes[BASE].copy().apply_scale([1, 1, 0.5])
    assert assembler.assemble(*table.frame()).parts[BASE].reason == "not in the reference"


def test_a_pose_that_one_view_leaves_open_is_settled_by_the_next_and_stays_so(assembler):
    table, session = Table(), Session(assembler)
    behind = table.frame(NORTH)
    first = session.see(*behind).parts[BAR]
    assert not first.placed and first.confidence < 0.5 and "is not in view" in first.reason
    assert session.see(*behind).parts[BAR].confidence == first.confidence
    for heading in SOUTH, NORTH:
        bar = session.see(*table.frame(heading)).parts[BAR]
        assert bar.state == "pending" and bar.confidence > 0.9 and table.error(bar) < 0.001


def test_views_that_all_miss_a_set_screw_hole_never_settle_a_gears_angle(tmp_path):
    hole = rod(4, 7, 13).rotate((-90, 0, 0)).translate((0, 0, 14))  # in the hub, facing north
    kit = meshes_of({"base": block(60, 60, -8, 0), "gear": gear(30, 1.2, 0.1, 0, 8) + rod(24, 7, 20) - hole})
    session, rng = Session(Assembler(reference=write_mechanism(kit, tmp_path / "gear.glb"))), np.random.default_rng(0)
    for tilt, heading in (30, 0), (18, 10), (35, -10), (24, 15), (32, -15), (20, -5):
        camera = DepthCamera.framing(np.array([[-0.2, -0.1, 0], [0.2, 0.1, 0]]), tilt, heading)
        (part,) = session.see(*camera.capture([kit["gear"].triangles], rng)).parts.values()
        assert part.name == "gear" and part.confidence < 0.25


def test_ties_from_many_views_stay_a_tie_and_clear_leads_add_up():
    def after_views(lead):
        rival = total = Hypothesis(0, np.eye(4), lead)
        for _ in range(5):
            total = added(total, rival, novelty=1.0)
        return total.lead

    assert after_views(2.0) == 2.0 and after_views(5.0) > DISMISSED


def test_a_still_scene_does_not_jitter_and_a_gear_that_is_spun_in_place_is_followed(assembler):
    table, session = Table(), Session(assembler)
    before = session.see(*table.frame())
    for heading in SOUTH, 20:
        after = session.see(*table.frame(heading))
        assert all(np.array_equal(after.parts[n].observed, before.parts[n].observed) for n in table.meshes)
    table.spin(GEAR, 9 * 2 * np.pi / 23)
    assert table.error(session.see(*table.frame(20)).parts[GEAR]) < 0.001


def test_the_camera_contradicts_the_robot_and_notices_a_part_that_is_taken_away(assembler):
    table, session = Table(), Session(assembler)
    base = session.see(*table.frame()).next_part
    assert session.step_done().parts[base.label].state == "done"
    assert session.see(*table.frame(without=[base.label])).parts[base.label].state == "hidden"
    table.poses[base.label] = base.motion @ table.poses[base.label]
    assert session.see(*table.frame()).parts[base.label].state == "done"
    assert session.see(*table.frame(without=[base.label])).parts[base.label].state == "hidden"


def test_work_begins_with_the_base_while_the_part_on_it_is_in_doubt(assembler):
    table, session = Table(), Session(assembler)
    base = session.see(*table.frame(NORTH, without=[GEAR])).next_part
    assert (base.label, base.state) == (BASE, "pending")
    table.poses[BASE] = base.motion @ table.poses[BASE]
    plan = session.see(*table.frame(SOUTH, without=[GEAR]))
    assert [plan.parts[label].state for label in plan.order] == ["done", "pending"]


def test_a_piece_of_a_long_rail_does_not_pass_for_a_short_one(tmp_path):
    rails = meshes_of({"short": block(53, 12, 0, 8), "long": block(67, 12, 8, 16)})
    assembler = Assembler(reference=write_mechanism(rails, tmp_path / "rails.glb"))
    lying = rails["long"].triangles - [0, 0, 0.008]
    clouds, *rest = DepthCamera.framing(3 * lying.reshape(-1, 3), 10).capture([lying], np.random.default_rng(0))
    end = clouds[1][:, 0] > 0.0175
    plan = assembler.assemble({1: clouds[1][~end], 2: clouds[1][end]}, *rest)
    assert (plan.parts[1].name, plan.parts[2].reason) == ("long", "it is a piece of part 1")
    assert plan.parts[1].confidence > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_neither_piece_of_a_part_that_is_too_large_passes_for_the_right_one(tmp_path, seed):
    kit = meshes_of({"base": block(80, 60, 0, 8), "peg": rod(10, 8, 40, 6)})
    assembler = Assembler(reference=write_mechanism(kit, tmp_path / "peg.glb"))
    large, rng = 1.25 * kit["peg"].triangles, np.random.default_rng(seed)
    lying = moved(tipped_out([large], rng)[0], large)
    clouds, *rest = DepthCamera.framing(3 * lying.reshape(-1, 3), 20).capture([lying], rng, Flaws(noise=0.0002))
    along = clouds[1] @ np.linalg.eigh(np.cov(clouds[1].T))[1][:, 2]
    end = along > np.quantile(along, 0.77)
    plan = assembler.assemble({1: clouds[1][~end], 2: clouds[1][end]}, *rest)
    assert all(part.confidence < 0.5 for part in plan.parts.values())


def test_a_hidden_notch_is_doubted_even_from_where_its_pixels_would_be_too_coarse(tmp_path):
    notch = rod(6, 8, 9.8).translate((30, 15, 0))
    kit = meshes_of({"base": block(150, 120, 0, 8), "lid": block(100, 60, 8, 28) - notch})
    assembler = Assembler(reference=write_mechanism(kit, tmp_path / "lid.glb"))
    lying = kit["lid"].triangles - [0, 0, 0.008]
    camera = DepthCamera.framing(np.array([[-0.5, -0.33, 0], [0.5, 0.33, 0]]), 10)
    clouds, *rest = camera.capture([lying], np.random.default_rng(0))
    assert len(clouds[1]) < 100 * 60 / 0.9**2  # the notch is less than two pixels deep
    lid = assembler.assemble(clouds, *rest).parts[1]
    assert lid.name == "lid" and lid.confidence < 0.5 and "the feature of 2 mm" in lid.reason
