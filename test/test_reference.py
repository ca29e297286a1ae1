"""Locating parts in a CAD assembly or in one shape, on a stool whose true poses are known."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from part_assembly_ros import Assembler
from part_assembly_ros.errors import InputError
from part_assembly_ros.geometry.mesh import blocked, distances, mesh_of
from part_assembly_ros.geometry.rigid import inverse, motion_of, moved, yaw
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.methods.reference.method import Reference
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.registration.global_search import Field
from part_assembly_ros.registration.model import Model
from part_assembly_ros.settings import Settings
from part_assembly_ros.synthetic.kits import Kit, generated_kit, observe, scan, view


def block(sides, centre=(0, 0, 0)):
    return trimesh.creation.box(sides).triangles + centre


def mesh(triangles):
    return trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles))


LEG = block((0.04, 0.05, 0.5))
LEG_POSES = [motion_of(yaw(np.pi * (x > 0)), (x, y, 0.25)) for x in (-0.26, 0.26) for y in (-0.2, 0.2)]
BRACKET = np.vstack(
    [block((0.3, 0.03, 0.06)), block((0.04, 0.03, 0.14), (0.13, 0, 0.1)), block((0.05, 0.07, 0.06), (-0.125, 0.05, 0))]
)
BRACKET_POSE = motion_of(yaw(0.4), (0, 0, 0.56))
STOOL = Kit(
    (
        block((0.6, 0.5, 0.03), (0, 0, 0.515)),
        moved(BRACKET_POSE, BRACKET),
        block((0.48, 0.02, 0.07), (0, 0.2, 0.2)),
        *(moved(pose, LEG) for pose in LEG_POSES),
    )
)
NAMES = ["top", "bracket", "rail", "leg", "leg", "leg", "leg"]
TOP, BRACKET_ROW, RAIL = range(3)


def stool_scene(scale=1.0):
    """Nested under a raised frame, with one leg instanced four times and a double-sided rail."""
    scene, lift = trimesh.Scene(), motion_of(yaw(1.0), (0, 0, 3))
    scene.graph.update("frame", matrix=lift)

    def add(name, triangles, pose):
        pose = inverse(lift) @ motion_of(pose[:3, :3], pose[:3, 3] * scale)
        scene.geometry.setdefault(name, mesh(triangles * scale))
        scene.graph.update(f"node_{len(scene.graph.nodes)}", "frame", matrix=pose, geometry=name)

    add("top", STOOL.parts[TOP], np.eye(4))
    add("bracket", BRACKET, BRACKET_POSE)
    add("rail", np.vstack([STOOL.parts[RAIL], STOOL.parts[RAIL][:, ::-1]]), np.eye(4))
    for pose in LEG_POSES:
        add("leg", LEG, pose)
    return scene


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    stool_scene().export(path := tmp_path_factory.mktemp("cad") / "stool.glb")
    return path


def propose(reference, clouds, **scene):
    return Reference(Settings(reference=reference)).propose(Scene.of(dict(enumerate(clouds)), **scene))


def loose(parts=STOOL.parts, one_view=False, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return zip(*(observe(part, rng, one_view, noise) for part in parts))


def errors(proposal, motions, kit=STOOL):
    """Metres, of the farthest point of each of the first parts."""
    assert all(estimate.confidence >= 0.5 for estimate in proposal.estimates[: len(motions)])
    placed = {
        row: estimate.assembly_from_observed @ motion
        for row, (estimate, motion) in enumerate(zip(proposal.estimates, motions))
    }
    return np.array(list(kit.errors(placed, share=1).values()))


def test_distances_and_rays_agree_with_the_geometry_of_a_cube():
    cube, points = (
        mesh_of(trimesh.creation.box().subdivide().subdivide().triangles),
        np.random.default_rng(0).normal(size=(300, 3)),
    )
    beyond = np.abs(points) - 0.5
    expected = np.linalg.norm(np.maximum(beyond, 0), axis=1) - np.minimum(beyond.max(1), 0)
    np.testing.assert_allclose(distances(cube, points, 10), expected, atol=1e-12)
    np.testing.assert_array_equal(blocked(cube, points, -points), beyond.max(1) > 0)


@pytest.mark.parametrize(("one_view", "noise", "limit"), [(False, 0, 0.0005), (True, 0.001, 0.002)])
@pytest.mark.parametrize("seed", range(3))
def test_generated_kits_are_located_to_within_the_promised_error(tmp_path, one_view, noise, limit, seed):
    kit = generated_kit(np.random.default_rng(seed))
    clouds, motions = loose(kit.parts, one_view, noise)
    assert np.median(errors(propose(kit.write_cad(tmp_path / "kit.glb"), clouds), motions, kit)) < limit


def test_an_estimate_has_the_name_the_frame_and_the_unseen_side_of_its_cad_part(cad):
    clouds, motions = loose(one_view=True, noise=0.001)
    proposal = propose(cad, clouds)
    assert [estimate.name for estimate in proposal.estimates] == NAMES
    assert proposal.product and not proposal.notes
    assert errors(proposal, motions).max() < 0.003
    np.testing.assert_allclose(
        proposal.estimates[BRACKET_ROW].observed_from_cad, motions[BRACKET_ROW] @ BRACKET_POSE, atol=0.01
    )
    top = proposal.estimates[TOP].whole
    points, normals = moved(inverse(motions[TOP]), top.points) - (0, 0, 0.515), top.normals @ motions[TOP][:3, :3]
    np.testing.assert_allclose(np.ptp(points, axis=0), (0.6, 0.5, 0.03), atol=0.003)
    assert ((points * normals).sum(1) > 0).all()


def test_the_covariance_is_the_size_of_the_actual_error(cad):
    method, squares = Reference(Settings(reference=cad)), []
    for seed in range(12):
        (cloud,), (motion,) = loose([STOOL.parts[BRACKET_ROW]], one_view=True, noise=0.001, seed=seed)
        (estimate,) = method.propose(Scene.of({1: cloud})).estimates
        truth, found = motion @ BRACKET_POSE, estimate.observed_from_cad
        error = np.r_[found[:3, 3] - truth[:3, 3], Rotation.from_matrix(found[:3, :3] @ truth[:3, :3].T).as_rotvec()]
        squares.append(error @ np.linalg.solve(estimate.covariance, error))
    assert 2 < np.mean(squares) < 12  # 6 for six degrees of freedom


@pytest.mark.parametrize(
    ("unit", "scale"), [("metres", 1), ("centimetres", 100), ("millimetres", 1000), ("inches", 1 / 0.0254)]
)
def test_the_unit_of_a_folder_of_stl_files_is_found_and_told(tmp_path, unit, scale):
    for row, part in enumerate(STOOL.parts):
        mesh(part * scale).export(tmp_path / f"{NAMES[row]} {row}.STL", file_type="stl")
    clouds, motions = loose()
    proposal = propose(tmp_path, clouds)
    assert proposal.notes == (f"The reference states no unit; the parts fit it in {unit}.",)
    assert errors(proposal, motions).max() < 0.0005
    assert proposal.estimates[RAIL].name == "rail 2"


def test_a_reference_that_fits_in_no_unit_places_nothing_and_says_so(tmp_path):
    stool_scene(1.4).export(tmp_path / "stool.obj")
    proposal = propose(tmp_path / "stool.obj", next(loose()))
    assert all(estimate.assembly_from_observed is None for estimate in proposal.estimates)
    assert "in none of metres" in proposal.notes[0]


@pytest.mark.parametrize(("name", "scale"), [("stool.3mf", 1000), ("stool.gltf", 1), ("stool.obj", 100)])
def test_other_formats_of_assembly_give_the_same_poses(tmp_path, name, scale):
    trimesh.Scene({f"{NAMES[row]}{row}": mesh(part * scale) for row, part in enumerate(STOOL.parts)}).export(
        tmp_path / name
    )
    clouds, motions = loose()
    proposal = propose(tmp_path / name, clouds)
    assert errors(proposal, motions).max() < 0.0005
    assert proposal.estimates[TOP].name == "top0"


def test_a_mirrored_instance_is_another_part(tmp_path):
    scene = trimesh.Scene({"right": mesh(BRACKET + (0.3, 0, 0))})
    scene.graph.update("left", matrix=np.diag([-1.0, 1, 1, 1]), geometry="right")
    scene.export(tmp_path / "pair.glb")
    kit = Kit((BRACKET + (0.3, 0, 0), (BRACKET + (0.3, 0, 0)) * (-1, 1, 1)))
    clouds, motions = loose(kit.parts)
    for estimate, motion in zip(propose(tmp_path / "pair.glb", clouds).estimates, motions):
        np.testing.assert_allclose(estimate.assembly_from_observed @ motion, np.eye(4), atol=1e-3)
        assert np.linalg.det(estimate.observed_from_cad) == pytest.approx(1)


@pytest.mark.parametrize(("one_view", "noise"), [(False, 0), (True, 0.001)])
def test_missing_parts_are_named_and_strangers_are_not_placed(cad, one_view, noise):
    short_leg, thick_leg, ball = (
        block((0.04, 0.05, 0.43)),
        block((0.05, 0.06, 0.5)),
        trimesh.creation.icosphere(2, 0.1).triangles,
    )
    clouds, motions = loose([*STOOL.parts[:5], short_leg, thick_leg, ball, STOOL.parts[RAIL]], one_view, noise)
    proposal = propose(cad, clouds)
    assert [estimate.reason for estimate in proposal.estimates[5:8]] == ["not in the reference"] * 3
    assert sorted(proposal.estimates[row].reason for row in (RAIL, 8)) == ["", "one rail more than the reference has"]
    assert proposal.notes == ("Missing from the kit: leg (2 times).",)


def test_a_pose_that_only_the_hidden_side_decides_is_doubted(tmp_path):
    """A plate with a boss under one end looks the same from above either way round."""
    plate = np.vstack([block((0.5, 0.4, 0.02)), block((0.14, 0.14, 0.06), (0.12, 0, -0.04))])
    reference = Kit((plate, block((0.1, 0.1, 0.3), (0, 0, 0.16)))).write_cad(tmp_path / "kit.glb")
    rng = np.random.default_rng(0)
    above, below = (view(moved(motion_of(np.diag([1, s, s]), (0.3, 0.2, -1.5)), plate), rng, 4000) for s in (1, -1))
    doubted = propose(reference, [above + rng.normal(0, 0.001, above.shape)])
    assert doubted.estimates[0].confidence < 0.5
    assert "which way round it lies is not in view" in doubted.estimates[0].reason
    assert propose(reference, [below + rng.normal(0, 0.001, below.shape)]).estimates[0].confidence > 0.9


def test_parts_that_differ_only_underneath_are_doubted(tmp_path):
    plain = block((0.5, 0.4, 0.02))
    bossed = np.vstack([plain, block((0.2, 0.15, 0.05), (0, 0, -0.035))])
    reference = Kit((plain + (0, 0, 0.3), bossed)).write_cad(tmp_path / "kit.glb")
    proposal = propose(reference, [view(plain + (0.3, 0.2, -1.5), np.random.default_rng(0), 4000)])
    assert proposal.estimates[0].confidence < 0.5
    assert "tells it from a like part is not in view" in proposal.estimates[0].reason


def test_a_part_that_is_partly_behind_something_is_recognised(cad):
    motion = motion_of(Rotation.from_euler("xz", (1.3, 0.5)).as_matrix(), (0.5, 1, -1.5)) @ inverse(BRACKET_POSE)
    cloud = view(moved(motion, STOOL.parts[BRACKET_ROW]), np.random.default_rng(0), 6000)
    hidden = np.abs(moved(inverse(motion @ BRACKET_POSE), cloud)[:, 0] + 0.02) < 0.06
    (estimate,) = propose(cad, [cloud[~hidden]], background=cloud[hidden] * 0.8).estimates
    assert estimate.confidence > 0.9
    np.testing.assert_allclose(estimate.assembly_from_observed @ motion, np.eye(4), atol=0.002)


def test_scans_without_undersides_and_with_stray_points_far_from_the_origin_are_located(cad):
    rng, far = np.random.default_rng(0), motion_of(translation=(4000, -2000, 100))
    clouds = []
    for part in STOOL.parts:
        points = scan(part, 6000)
        points = points[points[:, 2] > points[:, 2].min() + 1e-6]
        points[:100] += rng.normal(0, 0.05, (100, 3))
        clouds.append(moved(far, points) + rng.normal(0, 0.0003, points.shape))
    assert errors(propose(cad, clouds), [far] * len(clouds)).max() < 0.002


def test_like_parts_that_are_already_in_place_stay_there(cad):
    stand = motion_of(yaw(2.0), (1, 2, 0))
    proposal = propose(cad, [moved(stand, scan(part, 800)) for part in STOOL.parts])
    for estimate in proposal.estimates:
        np.testing.assert_allclose(estimate.assembly_from_observed @ stand, np.eye(4), atol=1e-3)


@pytest.mark.parametrize("kind", ["mesh in millimetres", "scan"])
def test_parts_are_located_in_one_unlabelled_shape(tmp_path, kind):
    if kind == "scan":
        trimesh.PointCloud(STOOL.shape(20_000, hidden_faces=False)).export(path := tmp_path / "stool.ply")
    else:
        mesh(np.concatenate(STOOL.parts) * 1000).export(path := tmp_path / "stool.stl")
    clouds, motions = loose([*STOOL.parts, trimesh.creation.icosphere(2, 0.1).triangles])
    proposal, again = propose(path, clouds), propose(path, clouds)
    assert errors(proposal, motions[:-1]).max() < 0.015
    assert proposal.estimates[-1].confidence < 0.5
    for estimate, same in zip(proposal.estimates, again.estimates):
        np.testing.assert_array_equal(estimate.assembly_from_observed, same.assembly_from_observed)


@pytest.mark.parametrize("name", ["stool.glb", "stool.stl"])
def test_scraps_are_not_placed_and_break_nothing(tmp_path, name):
    stool_scene().export(tmp_path / name)
    rng = np.random.default_rng(0)
    scraps = [rng.random((12, 3)) * 0.3, rng.random((300, 3)) * (0.2, 0.1, 0), np.repeat(np.eye(3) * 0.3, 20, axis=0)]
    assembler = Assembler(reference=tmp_path / name)
    assembler.method.warm_up()
    assert max(one.confidence for one in assembler.propose(Scene.of(dict(enumerate(scraps)))).estimates) < 0.5


def test_a_sheet_without_thickness_is_seen_from_both_sides():
    sheet = np.array([[[0, 0, 0], [0.3, 0, 0], [0, 0.2, 0]], [[0.3, 0.2, 0], [0, 0.2, 0], [0.3, 0, 0]]])
    normals = Model(sheet).outside.normals
    assert np.mean(normals @ normals[0] > 0) == pytest.approx(0.5, abs=0.05)


def test_debris_far_from_a_cad_part_is_left_out_of_its_distance_table():
    cube = Surface(scan(block((0.1, 0.1, 0.1)), 2000))
    with_debris = Surface(np.vstack([cube.points, [[30.0, -20, 50]]]), np.vstack([cube.normals, [[0, 0, 1]]]))
    with_debris.box = cube.box
    rows = Field(with_debris).rows
    assert 0 < rows.max() < len(cube) and (rows[[0, -1]] == -1).all()


def test_auto_uses_the_reference_and_builds_the_product(cad):
    clouds, motions = loose(one_view=True, noise=0.001)
    plan = Assembler(reference=cad).assemble(dict(enumerate(clouds, 1)))
    assert plan.method == "reference" and len(plan.order) == len(clouds)
    world_from_stool = plan.parts[BRACKET_ROW + 1].motion @ motions[BRACKET_ROW]
    placed = {
        row: inverse(world_from_stool) @ plan.parts[row + 1].motion @ motion for row, motion in enumerate(motions)
    }
    assert max(STOOL.errors(placed).values()) < 0.005


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"", "empty"), (b"glTF nonsense", "cannot be read")]
)
def test_a_bad_reference_stops_the_start_with_the_reason(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "stool.glb").write_bytes(content)
    with pytest.raises(InputError, match=f"stool.glb.*{cause}"):
        Assembler(reference=tmp_path / "stool.glb")
