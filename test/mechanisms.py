"""Plans for generated mechanisms whose poses are known, and exact checks of them by mesh booleans."""

import numpy as np
import pytest
from manifold3d import Manifold, Mesh64
from scipy.linalg import expm, logm

from part_assembly_ros import Plan, Settings
from part_assembly_ros.geometry.rigid import inverse, moved
from part_assembly_ros.planning.place import place
from part_assembly_ros.synthetic.mechanisms.layouts import KnownKit


class Kit(KnownKit):
    def solid(self, name):
        mesh = self.meshes[name]
        return Manifold(Mesh64(np.array(mesh.vertices, float), np.array(mesh.faces, np.uint64)))

    def spread(self, spacing):
        """In a row, with room for a hand."""
        for index, (name, pose) in enumerate(self.poses.items()):
            pose[:2, 3] += [spacing * index, 0] - moved(pose, self.meshes[name].bounds).mean(0)[:2]
        return self

    def plan(self, background=None, site=None, built=(), doubtful=(), **settings):
        held = [self.labels[name] for name in built]
        placed = place(self.scene(background, site), self.proposal(doubtful), Settings(**settings), 0.5, held)
        return Plan(placed.parts, placed.order, "test", 0.0, warnings=placed.warnings)


def steps(plan):
    """By name, in the order of assembly."""
    return {plan.parts[label].name: plan.parts[label] for label in plan.order}


def stops(path, count):
    """Poses along the screw motions between the waypoints, and more near the target, where the parts are engaged."""
    shares = (len(path) - 1) * (1 - np.linspace(0, 1, count)[1:] ** 2)
    twists = {int(share): logm(path[int(share) + 1] @ inverse(path[int(share)])).real for share in shares}
    return [expm(share % 1 * twists[int(share)]) @ path[int(share)] for share in shares]


def overlap_depth(one, two):
    """The mean thickness of the thickest piece that two solids share."""
    return max(
        (2 * piece.volume() / piece.surface_area() for piece in (one ^ two).decompose() if piece.volume()), default=0
    )


def assert_sound(kit, plan, count=14):
    """Each path begins a millimetre from every earlier hull, and sinks into no part nor the table on its way."""
    built = []
    for name, part in steps(plan).items():
        solid = kit.solid(name)
        assert part.path[-1] == pytest.approx(part.target, abs=1e-9)
        start = solid.transform(part.path[0, :3]).hull()
        assert all(start.min_gap(other.hull(), 0.002) >= 0.001 for other in built), name
        for pose in stops(part.path, count):
            moving = solid.transform(pose[:3])
            assert part.flip or moving.bounding_box()[2] > -0.001, name
            assert all(overlap_depth(moving, other) < 5e-5 for other in built), name
        built.append(solid.transform(part.target[:3]))
