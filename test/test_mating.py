"""Pins and holes: finding them, and joining kits by them."""

import numpy as np
import pytest
from objects import Bench, table_meshes

from part_assembly_ros import Assembler
from part_assembly_ros.evaluation.scrambling import scrambling
from part_assembly_ros.geometry.rigid import motion_of, moved
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.geometry.triangles import sample_triangles
from part_assembly_ros.methods.pose_diffusion.features import Scanned, mating_features
from part_assembly_ros.synthetic.furniture.joined_kits import joined_kit, ladder, worst_errors
from part_assembly_ros.synthetic.furniture.joinery import pins_of, toy_table

NOISE = 1e-4


def scanned(meshes, rng, count=6000):
    return [rng.normal(sample_triangles(mesh, count)[0], NOISE) for mesh in meshes]


def features_of(clouds):
    """Each feature, and its frame among the clouds."""
    surfaces = list(map(Surface, clouds))
    parts = [Scanned.of(surface, NOISE) for surface in surfaces]
    poses = [surface.box.pose @ motion_of(part.box_from_own) for surface, part in zip(surfaces, parts)]
    return [(feature, poses[feature.part] @ feature.frame) for feature in mating_features(parts)]


def kit(family, seed):
    parts = family(np.random.default_rng(seed))
    return joined_kit(parts, np.random.default_rng(seed))[0], pins_of(parts, np.random.default_rng(seed))


@pytest.mark.parametrize("family, seed", [(ladder, 0), (toy_table, 1), (toy_table, 2)])
def test_every_pin_and_every_hole_is_found_where_it_was_drawn(family, seed):
    meshes, pins = kit(family, seed)
    found = features_of(scanned(meshes, np.random.default_rng(0)))
    assert len(found) == 2 * len(pins) > 0
    for pin in pins:
        direction = pin.member.axes[:, 2]
        mouth = pin.member.centre - direction * pin.member.size[2] / 2
        there = {(f.part, f.is_pin): at for f, at in found if np.linalg.norm(at[:3, 3] - mouth) < 0.001}
        assert set(there) == {(pin.owner, True), (pin.host, False)}
        assert all(at[:3, 2] @ direction > 0.999 for at in there.values())


def test_pins_with_no_holes_and_plain_boards_have_no_features():
    rungs = kit(ladder, 0)[0][2:4]
    boards = list(Bench.of(table_meshes()).clouds().values())
    assert features_of(scanned(rungs, np.random.default_rng(0)) + boards) == []


@pytest.mark.parametrize("family, seed", [(ladder, 1), (toy_table, 2)])
def test_a_kit_with_features_is_exact_and_trusted_and_the_network_alone_is_not_exact(family, seed):
    meshes, rng = kit(family, seed)[0], np.random.default_rng(0)
    clouds = scanned(meshes, rng)
    starts = scrambling(clouds, "scratch", rng)

    def assembled(refine):
        loose = dict(enumerate(map(moved, starts, clouds)))
        parts = Assembler(method="pose_diffusion", refine=refine).assemble(loose).parts.values()
        return worst_errors(meshes, [part.motion for part in parts] @ starts), [part.confidence for part in parts]

    errors, confidences = assembled(True)
    assert errors.max() < 0.002 < assembled(False)[0].max()
    assert min(confidences) > 0.5
