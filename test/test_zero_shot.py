import numpy as np
import pytest
import torch
from objects import Bench, motions_of, scan, table_meshes
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from part_assembly_ros import Assembler, Settings
from part_assembly_ros.categories import PRIORS
from part_assembly_ros.evaluation.trial import summary, trial
from part_assembly_ros.geometry.rigid import motion_of, moved, yaw
from part_assembly_ros.learning.pose_model.assembly import Answer, by_size
from part_assembly_ros.learning.pose_model.consensus import BoxPoses
from part_assembly_ros.methods.zero_shot import method
from part_assembly_ros.methods.zero_shot.loop import Loop, PartPoints, pushes
from part_assembly_ros.methods.zero_shot.method import ZeroShot
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.synthetic.cuts import cut
from part_assembly_ros.synthetic.furniture.members import bar, board, surface_points


def plain_chair():
    legs = [bar((x, y, 0), (x, y, 0.42), (0.045, 0.045)) for x in (-0.2, 0.2) for y in (-0.2, 0.2)]
    return [board((-0.23, -0.23, 0.42), (0.23, 0.23, 0.47)), bar((0, 0.21, 0.47), (0, 0.26, 0.92), (0.46, 0.04)), *legs]


def chair_clouds(rng):
    return [surface_points([member], 1000, rng) for member in plain_chair()]


@pytest.mark.parametrize(("category", "heading", "size"), [("chair", 0.0, 1), ("chair", 2.3, 0.1), ("table", 4.0, 3)])
def test_a_perfect_assembly_stays_perfect(category, heading, size):
    clouds = chair_clouds(np.random.default_rng(0)) if category == "chair" else list(map(scan, table_meshes()))
    clouds = [size * moved(motion_of(yaw(heading), np.ones(3)), cloud) for cloud in clouds]
    plan = Assembler(method="zero_shot", category=category, start="observed", collision_free=False).assemble(
        dict(enumerate(clouds))
    )
    assert len(plan.order) == len(clouds)
    assert max(np.abs(moved(plan.parts[i].motion, cloud) - cloud).max() for i, cloud in enumerate(clouds)) < 1e-3 * size


@pytest.mark.parametrize(("level", "least"), [("moderate", 75), ("scratch", 35)])
def test_a_chair_comes_together(level, least):
    rng, start = np.random.default_rng(0), "scratch" if level == "scratch" else "observed"
    assembler = Assembler(method="zero_shot", category="chair", start=start)
    assert summary([trial(assembler.assemble, chair_clouds(rng), level, rng) for _ in range(3)])["fpa"] >= least


@pytest.mark.parametrize(("rounds", "least", "most"), [(Settings().rounds, 0, 11), (0, 14.9, 15.1)])
def test_the_prior_straightens_legs_that_the_initial_poses_left_leaning(monkeypatch, rounds, least, most):
    """The initial pose network is replaced by one that leans each leg by 15 degrees, so only the prior can help."""
    scene = Scene.of(dict(enumerate(chair_clouds(np.random.default_rng(0)))))
    leans = Rotation.from_euler("xy", [[0, 0], [0, 0], [15, 0], [0, 15], [0, -15], [-15, 0]], degrees=True).as_matrix()

    def leaning(sampler, *_):
        centres, axes = sampler.kit.centres, leans[by_size(scene, "zero_shot")] @ sampler.kit.axes
        samples = BoxPoses(np.array([centres] * 2), np.array([axes] * 2))
        return Answer(samples[0], np.zeros((2, len(leans))), samples, None, None)

    monkeypatch.setattr(method, "assemble", leaning)
    legs = ZeroShot(Settings(category="chair", device="cpu", rounds=rounds)).solve(scene)[0][2:]
    assert least < np.degrees(np.arccos(np.abs(legs[:, 2, 2]))).mean() < most


def test_the_table_prior_places_every_part():
    plan = Assembler(method="zero_shot", category="table").assemble(Bench.of(table_meshes()).clouds())
    assert len(plan.order) == len(motions_of(plan)) == 5


@pytest.mark.parametrize("category", PRIORS)
def test_each_prior_draws_symmetric_shapes_of_its_size_and_denoises_them(category):
    prior, generator = ZeroShot(Settings(category=category, device="cpu")).prior, torch.Generator().manual_seed(0)
    shapes = prior.draw(4, 1000, generator, steps=20)
    assert shapes.square().sum(2).mean().sqrt() == pytest.approx(1, abs=0.2)
    noisy, level = shapes + 0.12 * torch.randn(shapes.shape, generator=generator), torch.full((4, 1, 1), 0.12)
    with torch.no_grad():
        clean = prior.denoise(noisy, level, prior.encode(noisy, level))

    def off(clouds):
        return np.mean([cKDTree(shape).query(cloud)[0] for shape, cloud in zip(shapes.numpy(), clouds.numpy())])

    assert off(clean) < 0.85 * off(noisy)
    assert off(shapes * torch.tensor([-1, 1, 1])) < off(noisy)


def test_the_loop_moves_a_part_to_where_an_exact_denoiser_says():
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 40, 3))
    goal = motion_of(yaw(np.array([0.0, 0.3])), np.array([[0, 0, 0], [1.0, 0, 0.1]]))

    class Exact(Loop):
        def __init__(self):
            self.cloud = PartPoints(points, np.ones((2, 3)), np.full(2, 0.5))

        def denoised(self, _):
            return moved(goal, points)[None]

    start = motion_of(translation=np.array([[[0, 0, 0], [1.0, 0, 0]]]))
    end = Exact().run(start, 20, 0)[0, 1]
    assert 0.05 < end[2, 3] < 0.1 and 0.15 < np.arctan2(end[1, 0], end[0, 0]) < 0.3  # short of it, by the tether


def test_overlapping_parts_are_pushed_apart_and_a_stray_pulled_in():
    cloud = PartPoints(np.random.default_rng(0).uniform(-0.5, 0.5, (3, 200, 3)), np.ones((3, 3)), np.full(3, 1 / 3))
    moves = pushes(motion_of(translation=np.array([[[0, 0, 0], [0.4, 0, 0], [0.2, 2.0, 0]]])), cloud)[0]
    assert moves == pytest.approx(np.array([[-0.2, 0, 0], [0.2, 0, 0], [0, -1, 0]]), abs=0.05)


def test_a_whole_chair_is_cut_into_much_like_its_parts():
    rng = np.random.default_rng(0)
    whole = surface_points(plain_chair(), 4096, rng)
    whole = (whole - whole.mean(0)) / whole.std(0).sum() * 3**0.5
    cuts = [cut(whole, True, rng) for _ in range(6)]
    assert np.median([len(boxes.sizes) for boxes in cuts]) == pytest.approx(6, abs=1)
    legs = [((boxes.spans[:, 2] > 3 * boxes.spans[:, :2].max(1)) & (boxes.centres[:, 2] < 0)).sum() for boxes in cuts]
    assert np.median(legs) == 4
