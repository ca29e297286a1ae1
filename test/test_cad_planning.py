"""Paths, joints and orders on the CAD. Open3D judges them in the planner, and manifold3d's exact booleans here."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from mechanisms import Kit, assert_sound, steps
from objects import block

from part_assembly_ros import InputError
from part_assembly_ros.geometry.rigid import inverse, motion_of
from part_assembly_ros.synthetic.mechanisms import elements
from part_assembly_ros.synthetic.mechanisms.products import (
    bayonet,
    bolted_bracket,
    gearbox,
    keyhole,
    meshes_of,
    peg_board,
    random_mechanism,
    screwed_block,
)

DOWN = pytest.approx([0, 0, -1], abs=1e-3)


def socket_and_peg(play=0.5, hole_depth=20):
    socket = elements.block(60, 40, 0, 30) - elements.rod(8 + 2 * play, 30 - hole_depth, 31).translate((10, 0, 0))
    return meshes_of({"socket": socket, "peg": elements.rod(8, 30 - hole_depth, 60).translate((10, 0, 0))})


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_every_part_of_a_mechanism_gets_a_path_that_exact_booleans_find_clear(seed):
    kit = Kit(random_mechanism(np.random.default_rng(seed)), seed)
    plan = kit.plan(gripper_opening=0)
    assert len(plan.order) == len(kit.labels)
    assert_sound(kit, plan)


def test_a_peg_goes_down_its_bore_from_above_the_socket():
    socket, peg = steps(Kit(socket_and_peg()).plan()).values()
    assert (socket.name, socket.joint, peg.joint) == ("socket", "place", "insert")
    assert peg.axis == DOWN and peg.depth == pytest.approx(0.02, abs=0.001)
    assert 0.021 <= peg.approach[2] < 0.025


def test_approach_distance_lengthens_a_path_and_never_cuts_it_short():
    kit = Kit(socket_and_peg())
    assert steps(kit.plan(approach_distance=0.1))["peg"].approach[2] == pytest.approx(0.1)
    assert steps(kit.plan(approach_distance=0.002))["peg"].approach[2] >= 0.021


def test_a_leaning_peg_goes_in_along_its_own_axis():
    kit = Kit(board := peg_board(np.random.default_rng(1), 0.05, 4))
    leans = []
    for name, peg in list(steps(kit.plan()).items())[1:]:
        axis = (
            peg.target[:3, :3]
            @ board[name].principal_inertia_vectors[board[name].principal_inertia_components.argmin()]
        )
        assert abs(peg.axis @ axis) > np.cos(np.radians(0.1))
        leans.append(np.degrees(np.arccos(-peg.axis[2])))
    assert max(leans) > 3


@pytest.mark.parametrize(("diameter", "pitch"), [(6, 1.0), (12, -1.75)])
def test_a_bolt_is_screwed_in_by_its_own_pitch_and_hand(diameter, pitch):
    kit = Kit(screwed_block(diameter, pitch, 0.08))
    plan = kit.plan(gripper_opening=0)
    assert list(steps(plan)) == ["block", "strap", "bolt"]
    bolt = steps(plan)["bolt"]
    assert bolt.joint == "screw" and bolt.axis == DOWN
    assert (1000 * bolt.pitch, 1000 * bolt.depth) == (
        pytest.approx(pitch, rel=0.005),
        pytest.approx(1.2 * diameter, abs=1),
    )
    assert_sound(kit, plan)


def test_a_short_thread_between_two_large_parts_is_found():
    stud = elements.thread(8, 1.25, -10, 0.1)
    top = elements.block(300, 200, -18, 0) - elements.thread(8.2, 1.25, -12, 1).translate((110, 60, 0))
    leg = (elements.block(40, 40, 0, 400) + stud).translate((110, 60, 0))
    assert steps(Kit(meshes_of({"top": top, "leg": leg})).plan(gripper_opening=0))["leg"].pitch == pytest.approx(
        0.00125, rel=0.005
    )


@pytest.mark.parametrize("mechanism", [keyhole, bayonet])
def test_a_part_that_no_single_move_puts_in_gets_a_path_of_several(mechanism):
    kit = Kit(mechanism(0.2))
    plan = kit.plan(gripper_opening=0)
    second = plan.parts[plan.order[1]]
    assert second.state == "pending" and len(second.path) > 2
    assert_sound(kit, plan, 30)


def test_a_part_that_is_walled_in_on_all_sides_is_blocked():
    shell = elements.block(60, 50, 0, 40) - elements.block(20.4, 20.4, 10, 30.4)
    plan = Kit(meshes_of({"shell": shell, "core": elements.block(20, 20, 10, 30)})).plan()
    assert [part.state for part in steps(plan).values()] == ["pending", "blocked"]


def test_a_press_fit_may_overlap_as_it_is_drawn():
    peg = steps(Kit(socket_and_peg(play=-0.3)).plan())["peg"]
    assert (peg.state, peg.joint) == ("pending", "insert") and peg.axis == DOWN


def test_a_gearbox_is_built_as_a_fitter_would():
    plan = Kit(gearbox()).plan(gripper_opening=0)
    names = list(steps(plan))
    assert names[0] == "housing" and names[-3] == "lid" and set(names[-2:]) == {"screw_0", "screw_1"}
    assert all(names.index(f"{gear}_shaft") < names.index(gear) for gear in ("wheel", "pinion"))
    assert all(part.state == "pending" and not part.second_hand for part in plan.parts.values())


def test_bolts_follow_what_they_fasten_and_nuts_their_bolts():
    names = list(steps(Kit(bolted_bracket(np.random.default_rng(0), 0.2)).plan(gripper_opening=0)))
    assert set(names[:2]) == {"plate", "bracket"}
    assert all(names.index(f"bolt_{index}") < names.index(f"nut_{index}") for index in range(2))


def test_the_setting_order_is_followed_where_it_can_be():
    kit = Kit(peg_board(np.random.default_rng(0), 0.2))
    for first, second in ("peg_2", "peg_0"), ("peg_0", "peg_2"):
        plan = kit.plan(order=["board", first, second])
        assert list(steps(plan)) == ["board", first, second, "peg_1"] and not plan.warnings
    with pytest.raises(InputError, match="'peg2'.*'peg_2'"):
        kit.plan(order=["peg2"])


def test_an_order_that_would_wall_a_part_in_is_not_followed_and_the_plan_says_so():
    kit = Kit(screwed_block(6, 0, 0.2))
    plan = kit.plan(order=["block", "bolt", "strap"])
    assert list(steps(plan))[-1] != "strap" and "setting order" in plan.warnings[0]
    assert_sound(kit, plan)


def test_a_part_waits_for_the_one_that_lies_on_it():
    kit = Kit(socket_and_peg())
    kit.poses["socket"] = np.eye(4)
    kit.poses["peg"] = motion_of(np.array([[0, 0, 1.0], [0, 1, 0], [-1, 0, 0]]), np.array([-0.035, 0.012, 0.044]))
    plan = kit.plan()
    socket = steps(plan)["socket"]
    assert plan.order[0] == kit.labels["peg"] or (socket.state == "blocked" and "lies on it" in socket.reason)


def test_a_lid_waits_for_a_doubtful_part_that_it_would_wall_in():
    parts = steps(Kit(gearbox()).plan(doubtful=["pinion"], gripper_opening=0))
    assert parts["wheel"].state == "pending"
    assert parts["lid"].state == "blocked" and "wall in pinion" in parts["lid"].reason


def test_the_rest_is_built_onto_parts_that_are_in_place():
    kit, stand = Kit(gearbox()), motion_of(translation=np.array([-0.4, 0.1, 0]))
    for name in "housing", "wheel_shaft":
        kit.poses[name] = stand
    parts = steps(kit.plan(built=["housing", "wheel_shaft"], gripper_opening=0))
    assert [part.state for part in parts.values()] == ["done"] * 2 + ["pending"] * 6
    assert all(part.target == pytest.approx(stand, abs=1e-9) for part in parts.values())


def test_clearance_is_kept_where_there_is_room_and_costs_no_part_its_place():
    plan = Kit(socket_and_peg(play=0.5)).plan(clearance=0.001)
    socket, peg = steps(plan).values()
    assert (inverse(socket.target) @ peg.target)[:3, 3] == pytest.approx([0, 0, 0.001], abs=5e-5)
    assert peg.state == "pending" and "no room for the whole clearance" in plan.warnings[0]


@pytest.mark.parametrize(
    ("meshes", "words"),
    [
        ([block((0.3, 0.2, 0.02)), block((0.03, 0.03, 0.15)), block((0.2, 0.02, 0.04))], "in its own frame"),
        (
            [block((0.05, 0.05, height), (0.056 * i, 0, height / 2)) for i, height in enumerate((0.01, 0.02))],
            "printing",
        ),
    ],
)
def test_a_reference_that_is_not_assembled_is_refused(meshes, words):
    plan = Kit({f"part{index}": mesh for index, mesh in enumerate(meshes)}, attitude=np.eye(4)).plan()
    assert not plan.order and all(words in part.reason for part in plan.parts.values())


def test_a_rail_that_is_drawn_sunk_into_a_cushion_is_still_an_assembly():
    cushion, rail = block((0.4, 0.4, 0.06), (0, 0, 0.45)), block((0.03, 0.9, 0.03), (0, 0, 0.425))
    assert len(Kit({"cushion": cushion, "rail": rail}, attitude=np.eye(4)).plan().order) == 2


def test_a_mesh_that_is_double_sided_or_wound_either_way_gets_the_same_path():
    kit = Kit(mechanism := socket_and_peg())
    expected, rng = steps(kit.plan())["peg"], np.random.default_rng(0)
    socket, peg = mechanism.values()
    flipped = np.where(rng.random((len(peg.faces), 1)) < 0.5, peg.faces, peg.faces[:, ::-1])
    careless = {
        "socket": trimesh.Trimesh(socket.vertices, np.vstack([socket.faces[:, ::-1], socket.faces]), process=False),
        "peg": trimesh.Trimesh(peg.vertices, flipped, process=False),
    }
    assert steps(Kit(careless).plan())["peg"].approach == pytest.approx(expected.approach, abs=2e-4)


def test_a_parts_mesh_is_its_cad_parts():
    kit = Kit(mechanism := socket_and_peg())
    vertices, faces = steps(kit.plan())["peg"].mesh
    assert np.array_equal(vertices[faces], mechanism["peg"].triangles)
