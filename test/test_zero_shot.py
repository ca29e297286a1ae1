from types import SimpleNamespace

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
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.learning.pose_model.assembly import Answer, by_size
from part_assembly_ros.learning.pose_model.consensus import BoxPoses
from part_assembly_ros.learning.pose_model.kit import BoxedParts
from part_assembly_ros.methods.zero_shot import method
from part_assembly_ros.methods.zero_shot.loop import Denoised, Loop, PartPoints, pushes
from part_assembly_ros.methods.zero_shot.method import ZeroShot
from part_assembly_ros.methods.zero_shot.observed import fused, least_moved
from part_assembly_ros.methods.zero_shot.prior import FREE_POINTS, Regions, ShapePrior
from part_assembly_ros.methods.zero_shot.symmetry import symmetry_of
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.synthetic.cuboids import cuboids
from part_assembly_ros.synthetic.cuts import cut
from part_assembly_ros.synthetic.furniture.members import bar, board, surface_points
from part_assembly_ros.training.correlated_noise import divided, rigidly_noised
from part_assembly_ros.training.shapes import Divisions, Shape

OBSERVED = {"method": "zero_shot", "category": "chair", "start": "observed", "collision_free": False}


def plain_chair():
    legs = [bar((x, y, 0), (x, y, 0.42), (0.045, 0.045)) for x in (-0.2, 0.2) for y in (-0.2, 0.2)]
    return [board((-0.23, -0.23, 0.42), (0.23, 0.23, 0.47)), bar((0, 0.21, 0.47), (0, 0.26, 0.92), (0.46, 0.04)), *legs]


def whole_chair(rng):
    whole = surface_points(plain_chair(), 4096, rng)
    return rng.permutation(whole - whole.mean(0)) / np.linalg.norm(whole.std(0))


def chair_clouds(rng):
    return [surface_points([member], 1000, rng) for member in plain_chair()]


def chair_kit():
    parts = list(map(Surface, chair_clouds(np.random.default_rng(0))))
    return (kit := BoxedParts.of(parts)), PartPoints.of(parts, kit)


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


def test_the_loop_alone_assembles_and_it_is_the_prior_that_does_it(monkeypatch):
    def accuracy():
        rng, assembler = np.random.default_rng(0), Assembler(**OBSERVED, warm_start=False)
        return summary([trial(assembler.assemble, chair_clouds(rng), "moderate", rng) for _ in range(4)])["fpa"]

    monkeypatch.setattr(method, "assemble", None)
    assert accuracy() > 60
    monkeypatch.setattr(ShapePrior, "forward", lambda _, noisy, *rest: (noisy, torch.full_like(noisy[..., 0], 0.05)))
    assert accuracy() < 40


@pytest.mark.parametrize(("rounds", "least", "most"), [(Settings().rounds, 0, 11), (0, 14.9, 15.1)])
def test_the_prior_straightens_legs_that_the_initial_poses_left_leaning(monkeypatch, rounds, least, most):
    """The initial pose network is replaced by one that leans each leg by 15 degrees, alike on both sides."""
    scene = Scene.of(dict(enumerate(chair_clouds(np.random.default_rng(0)))))
    leans = Rotation.from_euler("xy", [[0, 0], [0, 0], [0, -15], [0, -15], [0, 15], [0, 15]], degrees=True).as_matrix()

    def leaning(sampler, *_):
        centres, axes = sampler.kit.centres, leans[by_size(scene, "zero_shot")] @ sampler.kit.axes
        samples = BoxPoses(np.array([centres] * 2), np.array([axes] * 2))
        return Answer(samples[0], np.zeros((2, len(leans))), samples, None, None)

    monkeypatch.setattr(method, "assemble", leaning)
    legs = ZeroShot(Settings(category="chair", device="cpu", rounds=rounds)).solve(scene)[0][2:]
    assert least < np.degrees(np.arccos(np.abs(legs[:, 2, 2]))).mean() < most


@pytest.mark.parametrize("category", PRIORS)
def test_a_nearly_right_assembly_is_made_no_worse_even_by_the_wrong_prior(category):
    def error(assemble):
        rng = np.random.default_rng(0)
        return summary([trial(assemble, chair_clouds(rng), "slight", rng) for _ in range(3)])["scd"]

    still = SimpleNamespace(motion=np.eye(4), placed=True, confidence=0.0)
    before = error(lambda clouds: SimpleNamespace(parts=dict.fromkeys(clouds, still)))
    assert error(Assembler(**OBSERVED | {"category": category}).assemble) < before


@pytest.mark.parametrize(("part", "shift"), [(2, (-0.3, 0, 0)), (1, (0, 0.25, 0.1))])
def test_one_stray_part_of_a_right_assembly_is_brought_back(part, shift):
    kit, cloud = chair_kit()
    seen = BoxPoses(kit.centres + np.outer(np.arange(6) == part, shift) / kit.unit, kit.axes)
    assert fused(BoxPoses(kit.centres, kit.axes), seen, cloud, True).layout.centres == pytest.approx(kit.centres)


@pytest.mark.parametrize("upright", [True, False])
def test_restoring_the_symmetry_halves_the_variance_of_the_poses(upright):
    (kit, cloud), rng, errors = chair_kit(), np.random.default_rng(0), []
    truth = BoxPoses(kit.centres, kit.axes)
    for _ in range(20):
        twists = Rotation.from_rotvec(rng.normal(0, 0.17, (6, 3))).as_matrix()
        seen = BoxPoses(kit.centres + rng.normal(0, 0.02 / kit.unit, (6, 3)), twists @ kit.axes)
        both = seen, symmetry_of(seen, cloud, upright).restored
        errors.append([((poses.codes(kit.sizes) - truth.codes(kit.sizes)) ** 2).sum() for poses in both])
    before, after = np.mean(errors, 0)
    assert after < 0.8 * before  # not quite a half, since the mirror plane is estimated too


def test_a_part_with_no_mirror_image_is_left_where_it_is():
    rng = np.random.default_rng(0)
    arm = surface_points([bar((0.21, -0.2, 0.65), (0.21, 0.2, 0.65), (0.045, 0.045))], 1000, rng)
    parts = list(map(Surface, [*chair_clouds(rng), arm]))
    kit = BoxedParts.of(parts)
    restored = symmetry_of(BoxPoses(kit.centres, kit.axes), PartPoints.of(parts, kit), True).restored
    assert restored.centres == pytest.approx(kit.centres) and restored.axes == pytest.approx(kit.axes)


def test_like_parts_swap_so_that_each_moves_least():
    kit = BoxedParts.of(list(map(Surface, chair_clouds(np.random.default_rng(0)))))
    seen = BoxPoses(kit.centres, kit.axes)
    swapped = least_moved(seen[np.array([0, 1, 5, 2, 3, 4])], seen, kit)
    assert swapped.centres == pytest.approx(seen.centres)


def test_the_table_prior_places_every_part():
    plan = Assembler(method="zero_shot", category="table").assemble(Bench.of(table_meshes()).clouds())
    assert len(plan.order) == len(motions_of(plan)) == 5


def test_the_prior_draws_shapes_of_its_size_and_denoises_a_chair():
    prior, generator = ZeroShot(Settings(category="chair", device="cpu")).prior, torch.Generator().manual_seed(0)
    assert prior.draw(4, FREE_POINTS, generator, steps=20).square().sum(2).mean().sqrt() == pytest.approx(1, abs=0.2)
    whole, level = whole_chair(np.random.default_rng(0)), torch.full((4, 1, 1), 0.15)
    noisy = torch.tensor(whole[: 4 * FREE_POINTS]).float().view(4, -1, 3)
    noisy += level * torch.randn(noisy.shape, generator=generator)
    clean = prior(noisy, level, Regions.none(noisy))[0].detach()
    assert cKDTree(whole).query(clean)[0].mean() < 0.85 * cKDTree(whole).query(noisy)[0].mean()


def cubes(count, points):
    """Unit cubes, filled with points."""
    filling = np.random.default_rng(0).uniform(-0.5, 0.5, (count * points, 3))
    moments = np.zeros((count, 3)), np.tile(np.eye(3) / 12, (count, 1, 1))
    return PartPoints(
        filling, np.arange(count).repeat(points), *moments, np.ones((count, 3)), np.full(count, 1 / count)
    )


def test_the_loop_moves_a_part_to_where_an_exact_denoiser_says():
    cloud, goal = cubes(2, 40), BoxPoses(np.array([[[0, 0, 0], [1.0, 0, 0.1]]]), yaw(np.array([[0.0, 0.3]])))

    class Exact(Loop):
        def denoised(self, poses):
            return Denoised(cloud.fitted(poses, cloud.posed(goal), np.ones((1, 80))), np.zeros((1, 2)))

    start = BoxPoses(np.array([[[0, 0, 0], [1.0, 0, 0]]]), yaw(np.zeros((1, 2))))
    end = Exact(None, cloud, True, 0).anneal(start, 20, 0.2, 0)
    assert end.codes(cloud.sizes) == pytest.approx(goal.codes(cloud.sizes), abs=1e-3)
    assert end.axes == pytest.approx(goal.axes, abs=1e-3)


def test_overlapping_parts_are_pushed_apart_and_a_stray_pulled_in():
    moves = pushes(BoxPoses(np.array([[[0, 0, 0], [0.4, 0, 0], [0.2, 2.0, 0]]]), yaw(np.zeros((1, 3)))), cubes(3, 200))
    assert moves[0] == pytest.approx(np.array([[-0.2, 0, 0], [0.2, 0, 0], [0, -1, 0]]), abs=0.05)


def test_cuboids_find_the_boards_and_bars_of_a_whole_chair():
    rng = np.random.default_rng(0)
    boxes, covered = cuboids(surface_points(plain_chair(), 4096, rng) / 0.3, True, rng)
    assert covered > 0.95
    for member in plain_chair():
        found = np.linalg.norm(0.3 * boxes.centres - member.centre, axis=1).argmin()
        assert np.sort(0.3 * boxes.sizes[found]) == pytest.approx(np.sort(member.size), abs=0.06)


def test_rigid_noise_moves_each_region_as_one_and_describes_it():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    clouds = Divisions([Shape.of(whole_chair(rng), rng)]).clouds(4, rng)
    clean, noisy, _, index, centres, covariances = rigidly_noised(divided(torch.tensor(clouds), 64), True)
    stretch, together = (
        (torch.cdist(noisy, noisy) - torch.cdist(clean, clean)).abs(),
        index[:, None] == index[..., None],
    )
    assert stretch[together].mean() < 0.02 and stretch[~together].mean() > 0.08
    assert (noisy - centres).square().mean() == pytest.approx(covariances.diagonal(0, -2, -1).mean().item(), rel=0.15)


def test_a_whole_chair_is_cut_into_much_like_its_parts():
    rng = np.random.default_rng(0)
    whole = whole_chair(rng)
    cuts = [cut(whole, True, rng) for _ in range(6)]
    assert np.median([len(boxes.sizes) for boxes in cuts]) == pytest.approx(6, abs=1)
    legs = [((boxes.spans[:, 2] > 3 * boxes.spans[:, :2].max(1)) & (boxes.centres[:, 2] < 0)).sum() for boxes in cuts]
    assert np.median(legs) == 4
