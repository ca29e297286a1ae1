"""One assembly gives one plan, whichever format its parts or its drawing are in."""

import numpy as np
import pytest
import trimesh
from objects import Bench, scan, stool_meshes
from writers import obj_text, pcd_bytes, write_step

from part_assembly_ros import Assembler
from part_assembly_ros.geometry.rigid import moved
from part_assembly_ros.io.parts import read_capture

MESHES = dict(zip("abcd", stool_meshes()))
POSES = dict(zip(MESHES, Bench.of(list(MESHES.values())).poses.values()))
ASSEMBLED = dict.fromkeys(MESHES, np.eye(4))
SCENES, CLOUDS = ["glb", "gltf", "3mf", "step", "obj", "stl", "ply"], ["pcd", "npy", "xyz", "csv"]


def write(folder, kind, poses):
    """In metres, or in the unit that the format states."""
    folder.mkdir()
    path, meshes = folder / f"stool.{kind}", {name: MESHES[name].copy().apply_transform(poses[name]) for name in MESHES}
    rows = np.vstack([np.c_[scan(mesh, 3000), np.full(3000, label)] for label, mesh in enumerate(meshes.values(), 1)])
    match kind:
        case "glb" | "gltf":
            trimesh.Scene(meshes).export(path)
        case "3mf":
            pytest.importorskip("lib3mf")
            trimesh.Scene({name: mesh.apply_scale(1000) for name, mesh in meshes.items()}).export(path)
        case "step":
            pytest.importorskip("OCP")
            places = [(name, pose * [1, 1, 1, 1000]) for name, pose in poses.items()]
            write_step(path, {name: {"": 1000 * mesh.bounds} for name, mesh in MESHES.items()}, places)
        case "obj":
            path.write_text(obj_text([(f"o {name}", mesh.vertices, mesh.faces) for name, mesh in meshes.items()]))
        case "stl" | "ply":
            for name, mesh in meshes.items():
                mesh.export(folder / f"{name}.{kind}")
            return folder
        case "pcd":
            path.write_bytes(pcd_bytes(np.rec.fromarrays(rows.T, names="x,y,z,label")))
        case "npy":
            np.save(path, rows)
        case _:
            np.savetxt(path, rows, delimiter="," if kind == "csv" else " ")
    return path


def outcome(assembler, parts):
    """The order, and the bounds of each part at its target."""
    clouds = read_capture(parts).clouds
    plan = assembler.assemble(clouds, site=np.eye(4))
    targets = [moved(plan.parts[label].motion, points) for label, points in clouds.items()]
    return [plan.parts[label].name for label in plan.order], np.array([(t.min(0), t.max(0)) for t in targets])


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("glb")
    assembler = Assembler(reference=str(write(folder / "cad", "glb", ASSEMBLED)))
    order, bounds = outcome(assembler, write(folder / "parts", "glb", POSES))
    assert sorted(order) == list(MESHES)
    return assembler, order, bounds


@pytest.mark.parametrize("kind", SCENES[1:] + CLOUDS)
def test_each_format_gives_the_same_plan(tmp_path, baseline, kind):
    assembler, order, bounds = baseline
    if kind in SCENES:
        assembler = Assembler(reference=str(write(tmp_path / "cad", kind, ASSEMBLED)))
    own_order, own_bounds = outcome(assembler, write(tmp_path / "parts", kind, POSES))
    assert own_order == order
    np.testing.assert_allclose(own_bounds, bounds, atol=0.002)
