"""Placement, given poses that are right, or wrong in a known way."""

from itertools import combinations

import numpy as np
import pytest
import trimesh
from objects import Bench, block, motions_of, overlap_volume, scan, shrunk, table_meshes

from part_assembly_ros import InputError, Settings
from part_assembly_ros.geometry.contact import Body
from part_assembly_ros.geometry.rigid import inverse, motion_of, moved, yaw
from part_assembly_ros.geometry.scraping import Scrape, least_scraping
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.methods.protocol import PoseEstimate, Proposal, Support
from part_assembly_ros.plan import Basis
from part_assembly_ros.planning.place import place
from part_assembly_ros.preparation.scene import Scene

TOP, *LEGS = 7, 10, 13, 16, 19
MARGIN = 0.0015  # metres taken off every face before meshes are intersected: 0.3% of the table's diagonal in all


def support_of(bench, label):
    """The whole product as a reference that is one shape shows it."""
    scans = {other: scan(mesh, 3000) for other, mesh in bench.meshes.items()}
    return Support(np.vstack(list(scans.values())), np.repeat([other != label for other in scans], 3000))


def placed(bench, offsets=None, confidences=None, background=None, site=None, least=0.0, basis=Basis.PRIOR, **settings):
    scene = Scene.of(bench.clouds(), background, site=site)
    estimates = [
        PoseEstimate(
            motion_of(translation=np.array((offsets or {}).get(label, [0, 0, 0.0]))) @ inverse(pose),
            (confidences or {}).get(label, 0.9),
            basis=basis,
            support=support_of(bench, label) if basis is Basis.SHAPE else None,
        )
        for label, pose in bench.poses.items()
    ]
    built = [settings["anchor"]] if "anchor" in settings else []
    return place(scene, Proposal("test", tuple(estimates), upright=True), Settings(**settings), least, built)


def final(bench, plan):
    return {label: bench.mesh(label, plan.parts[label].motion) for label in plan.order}


def distance(a, b):
    return min(-trimesh.proximity.signed_distance(one, other.vertices).max() for one, other in ((a, b), (b, a)))


def assert_buildable(bench, plan):
    meshes = final(bench, plan)
    for step, label in enumerate(plan.order):
        part, earlier = plan.parts[label], [meshes[other] for other in plan.order[:step]]
        assert not earlier or min(distance(meshes[label], other) for other in earlier) < 0.005
        assert np.linalg.norm(part.approach) > 0.05
        for share in np.linspace(0, 1, 8):
            moving = shrunk(meshes[label], MARGIN).apply_translation(share * part.approach)
            assert moving.bounds[0, 2] > -MARGIN
            assert all(overlap_volume(moving, shrunk(other, MARGIN)) < 1e-10 for other in earlier)


@pytest.fixture
def bench():
    return Bench.of(table_meshes())


def test_a_table_is_built_on_its_top_from_above_and_clear_of_the_loose_parts(bench):
    plan = placed(bench)
    meshes = final(bench, plan)
    assert plan.order[0] == TOP
    assert meshes[TOP].bounds[:, 2] == pytest.approx([0, 0.04], abs=0.002)
    assert all(part.approach[2] == pytest.approx(np.linalg.norm(part.approach)) for part in plan.parts.values())
    assert not any(part.second_hand for part in plan.parts.values())
    assert min(distance(target, bench.mesh(label)) for target in meshes.values() for label in bench.meshes) > 0.02
    assert bench.right(motions_of(plan)) == 5
    assert_buildable(bench, plan)


def test_sunken_parts_are_separated_and_floating_ones_pulled_in(bench):
    plan = placed(bench, {LEGS[0]: [0, 0, 0.02], LEGS[1]: [0, 0, -0.06], LEGS[2]: [0.01, -0.01, 0.03]})
    assert len(plan.order) == 5
    assert plan.parts[LEGS[1]].confidence < 0.5 < plan.parts[LEGS[3]].confidence
    assert_buildable(bench, plan)


def test_a_part_that_sinks_in_where_one_shape_puts_it_is_eased_out(bench):
    plan = placed(bench, {LEGS[0]: [0, 0, 0.015]}, least=0.5, basis=Basis.SHAPE)
    meshes = final(bench, plan)
    assert len(meshes) == 5 and overlap_volume(meshes[LEGS[0]], meshes[TOP]) < 0.05 * 0.05 * 0.003


def test_a_part_that_one_shape_puts_deep_inside_another_is_left_out_and_moves_no_other():
    base, box = block((0.5, 0.4, 0.1), (0, 0, 0.05)), block((0.2, 0.2, 0.1), (-0.1, 0, 0.15))
    bench = Bench.of([base, box, block((0.2, 0.15, 0.1), (0.12, 0, 0.15))])
    plan = placed(bench, {13: [0, 0, -0.07]}, {13: 0.8}, least=0.5, basis=Basis.SHAPE)
    assert sorted(plan.order) == [7, 10] and "does not fit" in plan.parts[13].reason
    assert plan.parts[10].confidence == pytest.approx(0.9, abs=0.01)


def test_without_collision_free_overlap_stays_but_nothing_floats(bench):
    meshes = final(bench, placed(bench, {LEGS[0]: [0, 0, 0.02], LEGS[1]: [0, 0, -0.06]}, collision_free=False))
    assert overlap_volume(meshes[LEGS[0]], meshes[TOP]) == pytest.approx(0.05 * 0.05 * 0.02, rel=0.15)
    assert distance(meshes[LEGS[1]], meshes[TOP]) < 0.005


def test_a_heap_is_taken_apart_until_nothing_overlaps(bench):
    plan = placed(bench, {label: -mesh.centroid for label, mesh in bench.meshes.items()})
    assert len(plan.order) == 5
    assert all(
        overlap_volume(shrunk(a, MARGIN), shrunk(b, MARGIN)) < 1e-10
        for a, b in combinations(final(bench, plan).values(), 2)
    )


def test_a_doubtful_part_stays_where_it_is(bench):
    plan = placed(bench, confidences={LEGS[0]: 0.3}, least=0.5)
    assert sorted(plan.order) == [TOP, *LEGS[1:]]
    assert plan.parts[LEGS[0]].motion == pytest.approx(np.eye(4))
    assert "confidence under 0.5" in plan.parts[LEGS[0]].reason


def test_legs_without_their_top_are_not_placed_in_mid_air(bench):
    plan = placed(bench, confidences={TOP: 0.3}, least=0.5)
    assert plan.order == []
    assert all("joins no other" in plan.parts[leg].reason for leg in LEGS)


def test_clearance_and_approach_distance_are_kept(bench):
    plan = placed(bench, clearance=0.004, approach_distance=0.25)
    meshes = final(bench, plan)
    assert all(0.004 <= distance(meshes[leg], meshes[TOP]) < 0.0055 for leg in LEGS)
    assert [np.linalg.norm(part.approach) for part in plan.parts.values()] == pytest.approx([0.25] * 5)


def test_an_anchor_stays_and_the_rest_is_built_on_it(bench):
    bench.poses[TOP] = motion_of(np.diag([1.0, -1, -1]), np.array([-2, 0, 0.49]))
    plan = placed(bench, anchor=TOP)
    assert plan.order[0] == TOP and plan.parts[TOP].state == "done"
    assert plan.parts[TOP].motion == pytest.approx(np.eye(4))
    assert bench.right(motions_of(plan)) == 5


def test_nothing_is_placed_under_the_work_surface_for_an_anchors_sake(bench):
    bench.poses[TOP] = motion_of(translation=np.array([-2, 0, -0.45]))
    plan = placed(bench, anchor=TOP)
    assert plan.order == []
    assert "under the work surface" in plan.parts[LEGS[0]].reason


def test_the_assembly_is_built_at_a_given_site(bench):
    site = motion_of(yaw(0.7), np.array([-3, 1, 0.2]))
    whole = trimesh.util.concatenate(list(final(bench, placed(bench, site=site)).values())).apply_transform(
        inverse(site)
    )
    assert (*whole.bounds.mean(0)[:2], whole.bounds[0, 2]) == pytest.approx((0, 0, 0), abs=0.003)


def test_a_site_that_is_taken_up_gives_no_clear_approach():
    bench = Bench.of([*table_meshes(), block((1.2, 1.2, 0.6))])
    site = motion_of(translation=bench.mesh(22).centroid * [1, 1, 0])
    plan = placed(bench, confidences={22: 0.0}, least=0.5, site=site)
    assert plan.parts[TOP].state == "blocked"


def test_the_site_is_on_the_table_and_clear_of_clutter(bench):
    rng = np.random.default_rng(0)
    table, clutter = (
        rng.uniform([-2, -0.2, 0], [2.5, 2.5, 0], (40_000, 3)),
        rng.uniform([-2, 1.1, 0], [0, 2.5, 0.3], (9000, 3)),
    )
    plan = placed(bench, background=np.vstack([table, clutter]))
    corners = np.vstack([mesh.vertices for mesh in final(bench, plan).values()])
    assert (corners.min(0) > [-2.1, -0.3, -0.003]).all() and (corners.max(0)[:2] < 2.6).all()
    assert not ((corners[:, 0] < 0) & (corners[:, 1] > 1.1)).any()
    assert not plan.warnings


def test_an_optical_frame_without_a_table_is_refused_with_the_remedy(bench):
    with pytest.raises(InputError, match="optical frame.*site_frame"):
        Scene.of(bench.clouds(), z_is_up=False)


def test_a_rough_assembly_is_corrected_where_it_stands(bench):
    stand = motion_of(yaw(1.0), np.array([3, 2, 0.7]))
    bench.poses = dict.fromkeys(bench.meshes, stand)
    plan = placed(bench, start="observed")
    assert all(
        np.abs(moved(part.motion, part.observed[None, :3, 3]) - part.observed[:3, 3]).max() < 0.002
        for part in plan.parts.values()
    )


def test_links_of_a_chain_are_blocked():
    ring = trimesh.creation.torus(0.1, 0.046)
    other = ring.copy().apply_transform(
        motion_of(np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]), np.array([0.1, 0, 0]))
    )
    plan = placed(Bench.of([ring, other]))
    assert [plan.parts[label].state for label in plan.order] == ["pending", "blocked"]
    assert not plan.parts[plan.order[1]].approach.any()


def test_a_stage_that_topples_asks_for_a_second_hand():
    post, arm = block((0.06, 0.06, 0.4), (0, 0, 0.2)), block((0.8, 0.06, 0.06), (0.37, 0, 0.43))
    bench = Bench.of([post, arm])
    bench.poses[7] = motion_of(translation=np.array([-2.0, 0, 0]))
    plan = placed(bench, anchor=7)
    assert plan.parts[10].second_hand and plan.parts[10].state == "pending"


@pytest.mark.parametrize(("sunk", "expected"), [(0.0, 2), (0.04, 0)])
def test_fitted_parts_are_not_pushed_apart_but_refused_if_they_sink_into_each_other(sunk, expected):
    ball = np.asarray(trimesh.creation.icosphere(4, 0.1).vertices)
    scene = Scene.of({1: ball, 2: ball + 1})
    estimates = [
        PoseEstimate(motion_of(translation=np.array(t)), 0.9, basis=Basis.CONTACT)
        for t in ([0, 0, 0], [-0.8 - sunk, -1, -1])
    ]
    plan = place(scene, Proposal("test", tuple(estimates)), Settings(), 0.5)
    assert len(plan.order) == expected
    assert expected or "does not fit" in plan.parts[1].reason + plan.parts[2].reason


def test_a_piece_leaves_through_the_middle_of_the_cone_that_its_crack_leaves_free():
    wedge = trimesh.convex.convex_hull([(x, y, 0.1) for x in (-0.06, 0.06) for y in (-0.06, 0.06)] + [(0, 0, 0)])
    cup = trimesh.boolean.difference([block((0.2, 0.2, 0.14), (0, 0, 0.029)), wedge])
    bodies = [Body.of(Surface(scan(mesh, 3000)), 0.0) for mesh in (wedge, cup)]
    grazing, up = np.array([0.6, 0, 1]) / np.hypot(0.6, 1), np.array([0, 0, 1.0])
    direction, scraping = least_scraping([Scrape(*bodies)], grazing, up, 0.0)
    assert np.degrees(np.arccos(direction[2])) < 31 - 8 and scraping < 0.5  # its faces lean by 31 degrees
    assert np.linalg.norm(Scrape(*bodies).shortfalls(grazing)[:, 0], 3) > 1
