"""Pose diffusion for broken objects and figures, and the generator of figures."""

import numpy as np
import pytest
import trimesh

from part_assembly_ros import Assembler, InputError
from part_assembly_ros.cli.main import main
from part_assembly_ros.geometry.rigid import inverse, moved
from part_assembly_ros.learning.weights import SHIPPED
from part_assembly_ros.synthetic.bodies import JOINTS, Bodies, cut_body
from part_assembly_ros.synthetic.fractures.breaking import broken_object, tumbled


def misses(plan, pieces, motions):
    """How far each piece's centre is from its place beside the first."""
    errors = [plan.parts[label].motion @ motion for label, motion in enumerate(motions)]
    return np.array([np.linalg.norm((moved(inverse(errors[0]) @ e, p) - p).mean(0)) for e, p in zip(errors, pieces)])


def test_pieces_that_match_are_exact_and_one_too_sparse_to_match_is_only_guessed():
    pieces = broken_object(101, "stone", 6, points=14_000, inequality=0.0)
    pieces[-1] = pieces[-1][:: len(pieces[-1]) // 60]
    clouds, motions = tumbled(pieces, np.random.default_rng(0))
    plan = Assembler(method="pose_diffusion", category="fragments").assemble(dict(enumerate(clouds)))
    matched = misses(plan, pieces, motions)[:-1]
    assert len(plan.order) == len(pieces) and plan.method == "pose_diffusion"
    assert max(matched) < 0.002
    assert [part.confidence >= 0.5 for part in plan.parts.values()] == [True] * len(matched) + [False]


def test_the_denoiser_alone_joins_a_broken_stone_and_doubts_a_piece_of_another():
    pieces = broken_object(101, "stone", 5, points=14_000, inequality=0.0)
    stranger = broken_object(102, "stone", 5, points=14_000, inequality=0.0)[2]
    clouds, motions = tumbled([*pieces, stranger], np.random.default_rng(0))
    plan = Assembler(method="pose_diffusion", category="fragments", refine=False).assemble(dict(enumerate(clouds)))
    assert misses(plan, pieces, motions).max() < 0.01 * np.linalg.norm(np.ptp(np.vstack(pieces), axis=0))
    assert [part.confidence >= 0.5 for part in plan.parts.values()] == [True] * len(pieces) + [False]


@pytest.mark.parametrize("category", ["fragments", "mannequin"])
def test_without_refinement_unrelated_pieces_get_a_guess_and_none_is_trusted(category):
    pieces = [broken_object(seed, "stone", 4, points=6000)[0] for seed in range(101, 105)]
    clouds = tumbled(pieces, np.random.default_rng(0))[0]
    plan = Assembler(method="pose_diffusion", category=category, refine=False).assemble(dict(enumerate(clouds)))
    assert len(plan.order) == len(clouds) and plan.doubts
    assert sorted(part.confidence for part in plan.parts.values())[-2] < 0.5


def test_a_model_of_furniture_is_refused_for_fragments():
    with pytest.raises(InputError, match="model of furniture"):
        Assembler(method="pose_diffusion", category="fragments", weights=SHIPPED / "pose_diffusion.safetensors")


def test_a_body_is_cut_at_its_joint_and_each_point_knows_the_way_to_the_rim():
    mesh = trimesh.creation.icosphere(5).apply_scale([0.15, 0.15, 0.9])
    beyond, joints = np.zeros((len(mesh.vertices), len(JOINTS))), np.zeros((1, len(JOINTS), 3))
    beyond[:], joints[..., 2] = np.clip(0.5 + 10 * (mesh.vertices[:, 2:] - 0.4), 0, 1), 0.4
    broken = cut_body(Bodies(mesh.vertices[None], joints, mesh.faces, beyond), np.random.default_rng(3), 5000)
    assert broken.points[0][:, 2].max() < 0.55 and broken.points[1][:, 2].min() > 0.25
    for points, to_edge in zip(broken.points, broken.to_edge):
        assert (points + to_edge)[:, 2] == pytest.approx(0.4, abs=0.15)


def test_a_model_of_fragments_can_be_trained_and_used(tmp_path):
    out = tmp_path / "mine.safetensors"
    words = f"train pose_diffusion --category fragments --minutes 0.02 --trials 2 --device cpu --out {out}"
    assert main(words.split()) == 0
    clouds = dict(enumerate(broken_object(101, "stone", 3, points=3000)))
    assert len(Assembler(method="pose_diffusion", weights=out, refine=False).assemble(clouds).order) == len(clouds)
