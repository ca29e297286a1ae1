"""The point encoder and the solve over mating faces."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from objects import Bench, random_motion, stool_meshes

from part_assembly_ros import Assembler
from part_assembly_ros.cli.main import main
from part_assembly_ros.geometry.rigid import moved
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.learning.pose_model import lie
from part_assembly_ros.learning.pose_model.encoder import OCTANTS, SIGNS, PointEncoder
from part_assembly_ros.learning.pose_model.faces import RELATIONS, face_system
from part_assembly_ros.learning.pose_model.furniture import FurnitureNetwork
from part_assembly_ros.learning.pose_model.kit import BoxedParts
from part_assembly_ros.learning.pose_model.network import Parts
from part_assembly_ros.learning.weights import Weights
from part_assembly_ros.training.furniture_task import Autoencoder, warped

POINTS = np.random.default_rng(0).random((1000, 3)) ** [1, 2, 3] * [0.9, 0.5, 0.2]


@pytest.mark.parametrize("octant", range(1, OCTANTS))
def test_a_reflection_only_permutes_the_octants_codes(octant):
    torch.manual_seed(0)
    encoder, points = PointEncoder(), torch.rand(1, 300, 3) ** 2 - 0.5
    codes, reflected = (encoder(points * -torch.tensor(SIGNS[k])).view(OCTANTS, -1).detach() for k in (0, octant))
    assert reflected[np.arange(OCTANTS) ^ octant].numpy() == pytest.approx(codes.numpy(), abs=1e-4)
    assert (reflected - codes).abs().max() > 0.01


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 1000), st.integers(0, 3))
def test_a_parts_vectors_rotate_with_it_and_its_token_stays_whatever_the_flip_of_its_box(seed, flip):
    torch.manual_seed(0)
    network, motion = FurnitureNetwork([], 32, 2, 2).eval(), random_motion(np.random.default_rng(seed), 3)

    @torch.no_grad()
    def described(points, signs):
        kit = BoxedParts.of([Surface(points)])
        shapes = network.encoder(torch.tensor(kit.clouds) * signs)[None]
        sizes, alone = torch.tensor(kit.sizes[None]).float(), torch.ones(1, 1, 1).bool()
        code = network.encode(Parts(sizes, shapes, torch.zeros(1, 1).long(), alone))
        return code.tokens.numpy(), kit.axes[0] * signs.numpy() @ code.arrows[0, 0].numpy()

    token, vectors = described(POINTS, network.flip_signs[0])
    moved_token, moved_vectors = described(moved(motion, POINTS), network.flip_signs[flip])
    assert moved_token == pytest.approx(token, abs=1e-4)
    assert moved_vectors == pytest.approx(motion[:3, :3] @ vectors, abs=0.01 * np.abs(vectors).max())


def test_the_autoencoder_learns_to_tell_shapes_that_share_a_box():
    torch.manual_seed(0)
    network, sheets = Autoencoder(PointEncoder()), torch.rand(3, 200, 3) - 0.5
    sheets[range(3), :, range(3)] = 0.3
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(120):
        optimiser.zero_grad()
        network(sheets).backward()
        optimiser.step()
    encoder, decoder = network.blocks
    logits = torch.stack([decoder(encoder(sheets), sheet.expand(3, -1, -1)).mean(1) for sheet in sheets])
    assert logits.argmax(0).tolist() == [0, 1, 2]


def test_a_sure_correspondence_closes_its_gap_and_moves_nothing_else():
    centres, spans = torch.tensor([[[0.0, 0, 1.02], [0.3, 0, 0], [5, 5, 5]]]), torch.ones(1, 3, 3)
    logits = torch.full((1, 3, 3, 3, RELATIONS), -20.0)
    logits[0, 0, 1, 2, 0] = logits[0, 1, 0, 2, 1] = 20  # the first lies on the second
    system = face_system(logits, centres, spans, ~torch.eye(3).bool()[None], torch.ones(1, 3, 1))
    change = torch.linalg.solve(*system)[0, ..., 0].T
    assert change.numpy() == pytest.approx(np.array([[0, 0, -0.01], [0, 0, 0.01], [0, 0, 0]]), abs=1e-3)


def test_warping_keeps_a_top_on_its_leg():
    torch.manual_seed(0)
    rows = {
        "object": torch.ones(50, 2),
        "family": torch.tensor([0, 1]).expand(50, 2),
        "rotation": lie.exp(torch.zeros(50, 2, 3)),
        "size": torch.tensor([[3.0, 2, 0.2], [0.2, 0.2, 2]]).expand(50, 2, 3),
        "centre": torch.tensor([[0.0, 0, 0.1], [1, 0, -1]]).expand(50, 2, 3),
    }
    heights, sides = (warped_rows := warped(rows))["centre"][..., 2], warped_rows["size"][..., 2]
    assert (heights[:, 0] - heights[:, 1] - sides.sum(1) / 2).abs().max() < 1e-3 < sides[:, 1].std() / 50


def test_a_model_is_given_the_encoder_trained_and_used(tmp_path):
    out = tmp_path / "points.safetensors"
    words = f"train pose_diffusion --encoder --minutes 0.01 --trials 2 --device cpu --out {out}"
    assert main([*words.split(), "--from", str(Path(__file__).parent / "data/format_1/furniture.safetensors")]) == 0
    assert "poses.encoder.head.0.weight" in Weights.read(out, "pose_diffusion").tensors
    plan = Assembler(method="pose_diffusion", weights=out).assemble(Bench.of(stool_meshes()).clouds())
    assert len(plan.order) == 4
