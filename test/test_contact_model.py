"""The layers of the contact denoiser, on graphs whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from part_assembly_ros.geometry.rigid import motion_of
from part_assembly_ros.learning.contact_model.contacts import EVIDENCE, ContactGraph
from part_assembly_ros.learning.contact_model.grouping import group_correspondences
from part_assembly_ros.learning.contact_model.keypoints import Description, Keypoints, Putative
from part_assembly_ros.learning.contact_model.motions import applied, inverted, squared_misses, twisted
from part_assembly_ros.learning.contact_model.network import ContactNetwork
from part_assembly_ros.learning.contact_model.pose_graph import conductances, optimised_poses, spanning_poses
from part_assembly_ros.learning.contact_model.rematching import rematched
from part_assembly_ros.learning.contact_model.sampler import Denoised

seeds = st.integers(0, 2**31).map(np.random.default_rng)
quick = settings(max_examples=10, deadline=None, derandomize=True)
RING = torch.tensor([[0, 1], [2, 1], [2, 3], [3, 0], [1, 3]])
FIRST = torch.arange(4) == 0


def random_motions(count, rng, reach=20):
    return torch.tensor(motion_of(Rotation.random(count, rng).as_matrix(), rng.normal(0, reach, (count, 3)))).float()


def exact_frames(truth, pieces, rng):
    return inverted(truth[pieces]) @ random_motions(len(pieces), rng)[:, None]


@quick
@given(seeds)
def test_the_misses_of_one_matrix_product_are_those_of_moving_the_points(rng):
    motions, (sources, targets) = random_motions(5, rng), torch.tensor(rng.normal(0, 20, (2, 7, 3))).float()
    expected = (applied(motions, sources) - targets).square().sum(2)
    assert squared_misses(motions, sources, targets).numpy() == pytest.approx(expected.numpy(), abs=0.02)


@quick
@given(seeds)
def test_the_best_group_of_correspondences_is_the_true_one_among_five_times_as_many_outliers(rng):
    truth, sources = random_motions(1, rng)[0], torch.tensor(rng.normal(0, 8, (180, 3))).float()
    implied = torch.cat([truth.expand(30, 4, 4), random_motions(150, rng)])
    positions = torch.cat([sources, applied(implied, sources[:, None])[:, 0]])
    keypoints = Keypoints(torch.arange(360) // 180, positions, *[None] * 6)
    groups = group_correspondences(
        keypoints, Putative(torch.arange(360).view(2, 180).T, implied[:, :3, :3], torch.ones(180))
    )
    assert groups.pieces[0].tolist() == [0, 1] and groups.support[0, 0] == pytest.approx(30, abs=0.5)
    assert groups.motions[0].numpy() == pytest.approx(truth.numpy(), abs=0.05)


@quick
@given(seeds)
def test_the_solve_finds_all_poses_and_ignores_a_less_likely_outlier(rng):
    truth = random_motions(4, rng)
    frames = exact_frames(truth, RING, rng)
    frames[4, 0] = random_motions(1, rng)[0]
    start = torch.cat([truth[:1], random_motions(3, rng)])
    poses = spanning_poses(RING, frames, torch.tensor([3.0, 3, 3, 3, 2]), start, FIRST)
    assert poses.numpy() == pytest.approx(truth.numpy(), abs=1e-3)
    nudges = torch.tensor(rng.normal(0, [0.005] * 3 + [0.3] * 3, (4, 6))).float() * ~FIRST[:, None]
    poses = optimised_poses(RING, frames, torch.ones(5, 6), twisted(poses, nudges, poses[:, :3, 3]), FIRST)
    assert poses.numpy() == pytest.approx(truth.numpy(), abs=0.06)


def test_each_freedom_follows_the_contact_that_is_stiff_in_it():
    """A board on a board fixes the height and leaves the plane free; a dowel does the opposite."""
    frames = torch.eye(4).repeat(2, 2, 1, 1)
    frames[:, 0, :3, 3] = torch.tensor([[0.9, 0.9, 0.3], [0.1, 0.2, 0.9]])
    stiffness = torch.tensor([[1.0, 1, 0, 0, 0, 1], [1, 1, 0, 1, 1, 0]]) + 1e-6
    poses = optimised_poses(
        torch.tensor([[0, 1], [0, 1]]),
        frames,
        stiffness + torch.tensor([1e4] * 3 + [0] * 3),
        torch.eye(4).repeat(2, 1, 1),
        FIRST[:2],
    )
    assert poses[1, :3, 3].tolist() == pytest.approx([0.1, 0.2, 0.3], abs=1e-3)


def test_the_solve_is_differentiable_in_the_stiffness():
    frames, stiffness = torch.eye(4).repeat(2, 2, 1, 1), torch.ones(2, 6, requires_grad=True)
    frames[1, 0, 0, 3] = 0.1
    poses = optimised_poses(torch.tensor([[0, 1], [0, 1]]), frames, stiffness, torch.eye(4).repeat(2, 1, 1), FIRST[:2])
    poses[1, 0, 3].backward()
    assert stiffness.grad[:, 3].tolist() == pytest.approx([-0.025, 0.025], abs=1e-3)  # of 0.1 b / (a + b)


def test_a_piece_without_contacts_stays_where_it_is():
    rng = np.random.default_rng(0)
    truth = random_motions(3, rng)
    frames = exact_frames(truth, RING[:1], rng)
    poses = spanning_poses(RING[:1], frames, torch.zeros(1), truth, FIRST[:3])
    assert optimised_poses(RING[:1], frames, torch.ones(1, 6), poses, FIRST[:3]).numpy() == pytest.approx(
        truth, abs=1e-3
    )


def test_odds_add_up_as_conductances_do():
    total = conductances(RING[:4], torch.tensor([6.0, 3, 4, 4]), FIRST)[1]
    assert total[0, 2] == pytest.approx(1 / (1 / 6 + 1 / 3) + 1 / (1 / 4 + 1 / 4), abs=1e-3)


@quick
@given(seeds)
def test_the_network_does_not_depend_on_any_frame(rng):
    torch.manual_seed(0)
    network, truth, pieces = ContactNetwork(), random_motions(4, rng), RING.repeat(2, 1)
    evidence, shared = torch.randn(10, EVIDENCE), torch.rand(10, 10)
    graph = ContactGraph(pieces, exact_frames(truth, pieces, rng), torch.rand(10, 3), evidence, shared, torch.ones(4))
    poses, new_from_old = torch.cat([truth[:3], random_motions(1, rng)]), random_motions(4, rng)
    reframed = replace(graph, frames=new_from_old[pieces] @ graph.frames)

    @torch.no_grad()
    def logits(graph, poses):
        return network(network.encode(graph), poses, 0.02, torch.ones(10), FIRST)[0].numpy()

    moved = random_motions(1, rng) @ poses @ inverted(new_from_old)
    assert logits(reframed, moved) == pytest.approx(logits(graph, poses), abs=1e-4)
    assert logits(graph, truth) != pytest.approx(logits(graph, poses), abs=1e-3)


@pytest.mark.parametrize("joined", [False, True])
def test_clusters_that_nothing_joins_are_matched_again_by_their_free_keypoints(joined):
    """Three pieces, each with one keypoint where they all lie, and one far from any other."""
    positions = torch.tensor([[0.0, 0, 0], [50, 0, 0], [0, 0, 0], [0, 50, 0], [0, 0, 0], [0, 0, 50]])
    keypoints, asked = Keypoints(torch.arange(6) // 2, positions, *[None] * 6), []

    def putative(*pairs):
        return Putative(torch.tensor(pairs), torch.eye(3).repeat(len(pairs), 1, 1), torch.ones(len(pairs)))

    def match(clusters, free):
        asked.extend([clusters.tolist(), free.tolist()])
        return putative([3, 5])

    description = Description(keypoints, putative([0, 2], [1, 3], [2, 4]), None, 1.0, 0.0, match)
    graph = ContactGraph(torch.tensor([[0, 1], [1, 2]]), torch.eye(4).repeat(2, 2, 1, 1), *[None] * 4)
    second = rematched(description, graph, Denoised(torch.eye(4).repeat(3, 1, 1), torch.tensor([6.0, 6.0 * joined])))
    if joined:
        assert second is None
    else:
        assert asked == [[0, 0, 1], [False, True, False, True, True, True]]
        assert second.putative.keypoints.tolist() == [[0, 2], [3, 5]]
