import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from objects import Bench, Camera, block, motions_of, random_motion, scan, stool_meshes, table_meshes
from scipy.spatial.transform import Rotation

from part_assembly_ros import Assembler, InputError, Settings
from part_assembly_ros.evaluation.scrambling import scrambling
from part_assembly_ros.evaluation.trial import summary, trial
from part_assembly_ros.geometry.rigid import FLIPS, moved
from part_assembly_ros.learning.pose_model import flow, lie
from part_assembly_ros.learning.pose_model.kit import FLIPPED_NODES, GRID
from part_assembly_ros.learning.pose_model.network import Parts, PoseNetwork, Poses, Velocity
from part_assembly_ros.methods import create
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.synthetic.furniture.chairs import chair
from part_assembly_ros.synthetic.furniture.members import surface_points
from part_assembly_ros.training.calibration import unrelated_things

twists = st.lists(st.floats(-1.8, 1.8), min_size=3, max_size=3).map(lambda v: torch.tensor(v, dtype=torch.float64))


@given(twists)
def test_exp_is_the_rotation_by_that_vector_and_log_undoes_it(twist):
    assert lie.matrix(lie.exp(twist)).numpy() == pytest.approx(Rotation.from_rotvec(twist.numpy()).as_matrix())
    assert lie.log(lie.exp(twist)).numpy() == pytest.approx(twist.numpy())


@given(twists, twists)
def test_composing_multiplies_and_an_inverse_cancels(a, b):
    p, q = lie.exp(a), lie.exp(b)
    assert lie.matrix(lie.compose(p, q)).numpy() == pytest.approx((lie.matrix(p) @ lie.matrix(q)).numpy())
    assert lie.compose(p, lie.invert(p)).numpy() == pytest.approx([0, 0, 0, 1])


@given(twists, twists)
def test_the_twist_between_boxes_is_the_shortest_to_any_flip(a, b):
    start, ends = lie.matrix(lie.exp(a)).numpy(), lie.matrix(lie.exp(b)).numpy() @ FLIPS
    twist = lie.twist_between(lie.exp(a), lie.exp(b))
    assert twist.norm() == pytest.approx(Rotation.from_matrix(ends @ start.T).magnitude().min(), abs=1e-7)
    assert np.abs(lie.matrix(lie.exp(twist)).numpy() @ start - ends).max((1, 2)).min() < 1e-7


def test_the_sampler_carries_any_noise_to_where_an_exact_field_points():
    device, generator = torch.device("cpu"), torch.Generator().manual_seed(0)
    goal = flow.noise((1, 5), device, generator)

    def field(poses, time):
        shift, twist = flow.FlowPath().velocity(poses, goal)
        return Velocity(shift / (1 - time), twist / (1 - time), None)

    end = flow.FlowPath().integrate(field, flow.noise((20, 5), device, generator), 8)
    assert (end.centres - goal.centres).abs().max() < 1e-5
    assert lie.twist_between(end.rotations, goal.rotations).abs().max() < 1e-4


def test_the_network_does_not_care_which_flip_a_parts_frame_took():
    torch.manual_seed(0)
    network, poses = PoseNetwork([], 32, 2, 2).eval(), flow.noise((1, 4), torch.device("cpu"))
    sizes, shapes = torch.rand(1, 4, 3), torch.rand(1, 4, GRID**3)

    def answer(flip):
        parts = Parts(sizes, shapes[..., FLIPPED_NODES[flip]], torch.zeros(1, 4).long(), torch.ones(1, 4, 4).bool())
        flipped = Poses(poses.centres, lie.compose(poses.rotations, torch.eye(4)[flip - 1]))
        code, axes = network.encode(parts), lie.matrix(flipped.rotations)
        velocity = network(code, flipped, torch.full((1, 4, 1), 0.5), axes)
        return torch.cat([velocity.shift, velocity.twist, (axes @ code.arrows).flatten(-2)], -1).detach().numpy()

    assert all(answer(flip) == pytest.approx(answer(0), abs=1e-4) for flip in (1, 2, 3))


def test_moving_and_relabelling_the_parts_does_not_change_the_assembly():
    rng, method = np.random.default_rng(0), create("pose_diffusion", Settings(category="chair", device="cpu"))
    clouds = [surface_points(part, 800, rng) for part in chair(rng)]

    def assembled():
        given = {int(label): moved(random_motion(rng, 5), cloud) for label, cloud in zip(rng.permutation(99), clouds)}
        scene = Scene.of(given)
        estimates = dict(zip(scene.labels, method.propose(scene).estimates))
        return np.vstack([moved(estimates[label].assembly_from_observed, cloud) for label, cloud in given.items()])

    assert assembled() == pytest.approx(assembled(), abs=2e-3)


@pytest.mark.parametrize("scale", [0.05, 1, 4])
def test_a_table_of_any_size_comes_together(scale):
    bench = Bench.of([mesh.apply_scale(scale) for mesh in table_meshes()])
    assert bench.right(motions_of(Assembler(method="pose_diffusion", category="table").assemble(bench.clouds()))) == 5


def test_a_table_comes_together_from_one_cameras_view():
    bench = Bench.of(table_meshes())
    middle = np.mean([bench.mesh(label).centroid for label in bench.meshes], 0)
    camera = Camera.looking_at(middle, 2.4)
    depth, labels = camera.render({label: bench.mesh(label) for label in bench.meshes})
    points, labels = camera.points(depth), labels.ravel()
    clouds = {label: points[labels == label] for label in bench.meshes}
    plan = Assembler(method="pose_diffusion", category="table").assemble(
        clouds, points[labels == 0], camera.pose[:3, 3]
    )
    top, *legs = (bench.mesh(label, plan.parts[label].motion) for label in bench.meshes)
    assert all(leg.extents[2] == pytest.approx(0.45, abs=0.02) for leg in legs) and top.extents[2] < 0.06
    reach = [np.linalg.norm((leg.centroid - top.centroid)[:2]) for leg in legs]
    assert reach == pytest.approx([np.hypot(0.425, 0.25)] * 4, abs=0.08)


def test_the_same_seed_gives_the_same_plan_and_another_does_not():
    clouds = Bench.of(stool_meshes()).clouds()
    first, again, other = (
        Assembler(method="pose_diffusion", seed=seed).assemble(clouds).parts[10].motion for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_rough_poses_are_corrected_where_they_stand():
    rng, assembler = (
        np.random.default_rng(1),
        Assembler(method="pose_diffusion", start="observed", collision_free=False),
    )
    chairs = [[surface_points(part, 800, rng) + [3, 4, 0] for part in chair(rng)] for _ in range(5)]
    assert summary([trial(assembler.assemble, clouds, "moderate", rng) for clouds in chairs])["pa"] > 75
    rough = list(map(moved, scrambling(chairs[0], "slight", rng), chairs[0]))
    plan = assembler.assemble(dict(enumerate(rough)))
    assert max(np.abs(moved(plan.parts[i].motion, cloud) - cloud).mean() for i, cloud in enumerate(rough)) < 0.08


@pytest.mark.parametrize("count", [2, 64])
def test_two_to_sixty_four_parts_get_a_place(count):
    rng = np.random.default_rng(0)
    clouds = {
        label: scan(block(rng.uniform([0.3, 0.05, 0.02], [0.8, 0.3, 0.04])), 300) + label for label in range(count)
    }
    assert len(Assembler(method="pose_diffusion", collision_free=False).assemble(clouds).order) == count


def test_more_parts_are_refused():
    with pytest.raises(InputError, match="at most 64 parts, and there are 65"):
        Assembler(method="pose_diffusion").assemble(dict.fromkeys(range(65), scan(block((1, 1, 1)), 100)))


def test_auto_moves_nothing_among_unrelated_things():
    rng, assembler = np.random.default_rng(5), Assembler()
    for _ in range(4):
        things = unrelated_things([scan(mesh, 1000) for mesh in table_meshes()[:2] + stool_meshes()], rng)
        assert (
            assembler.assemble({label: moved(random_motion(rng, 9), thing) for label, thing in enumerate(things)}).order
            == []
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu():
    scene = Scene.of(Bench.of(table_meshes()).clouds())
    on_cpu, on_cuda = (
        create("pose_diffusion", Settings(device=device)).for_scans.solve(scene)[0] for device in ("cpu", "cuda")
    )
    assert on_cuda == pytest.approx(on_cpu, abs=2e-3)
