"""Reading parts from the files that users have, and writing them back."""

import sys

import numpy as np
import pytest
import trimesh

from part_assembly_ros.errors import InputError
from part_assembly_ros.geometry.open3d import load_open3d
from part_assembly_ros.geometry.rigid import motion_of, moved, yaw
from part_assembly_ros.io import files
from part_assembly_ros.io.node import LARGEST_FILE
from part_assembly_ros.io.parts import read_capture, read_parts, write_assembled

POINTS = np.random.default_rng(0).uniform(-1, 1, (60, 3)).round(4)
LABELS = np.repeat([0, 7, 42], 20)
RED = (200, 10, 20, 255)


def two_boxes():
    """A plank, and a cube nested under it and placed twice."""
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.creation.box((40, 20, 2)), "a", "plank", transform=motion_of(None, [0, 0, 10]))
    scene.add_geometry(trimesh.creation.box((2, 2, 2)), "b", "cube", "a", motion_of(None, [5, 0, 2]))
    scene.graph.update("c", "a", matrix=motion_of(None, [-5, 0, 2]), geometry="cube")
    return scene


def rows(separator, points=POINTS, labels=LABELS):
    return "".join(separator.join([*map(str, point), str(label)]) + "\n" for point, label in zip(points, labels))


def packed(points, labels, kind="<u4"):
    return np.rec.fromarrays([*points.T, labels], dtype=[*((axis, "<f4") for axis in "xyz"), ("label", kind)])


def ply_header(encoding, count, kind="uint"):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{axes}property {kind} label\nend_header\n"


def pcd_header(encoding, width, height=1):
    return (
        "VERSION 0.7\nFIELDS x y z label\nSIZE 4 4 4 4\nTYPE F F F U\nCOUNT 1 1 1 1\n"
        f"WIDTH {width}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {width * height}\nDATA {encoding}\n"
    )


WITH_HOLES = np.vstack([POINTS, np.full((4, 3), np.nan)]), np.r_[LABELS, [7] * 4]
LABELLED = {
    "text.ply": (ply_header("ascii", 60) + rows(" ")).encode(),
    "binary.PLY": ply_header("binary_little_endian", 64).encode() + packed(*WITH_HOLES).tobytes(),
    "text.pcd": (pcd_header("ascii", 64) + rows(" ", *WITH_HOLES)).encode(),
    "organisé scan.PCD": pcd_header("binary", 8, 8).encode() + packed(*WITH_HOLES).tobytes(),
    "plain.xyz": rows(" ").encode(),
    "comma.xyz": ("# 60 points, 2 parts, 1 table\n" + rows(" ").replace(".", ",")).encode(),
    "remarks.csv": ("x,y,z,label,remark\nm,m,m,-,-\n" + rows(",").replace("\n", ",seen twice\n")).encode(),
    "quoted.csv": ('"' + rows('"|"').replace(".", ",").replace("|", ",").replace("\n", '"\n"')[:-1]).encode(),
    "gaps.csv": ("x,y,z,label\n" + rows(",") + "1,2,3,\n,,,7\n\n# the end\n").encode(),
    "gaps.xyz": (rows("\t") + "\t\t\t7\n").encode(),
    "named.csv": ("X,Y,Z,Label\n" + rows(",")).encode(),
    "spreadsheet.csv": ("\ufeffScan 3\r\nx;y;z;label\r\n" + rows(";").replace(".", ",") + ";;;\r\n").encode(),
}


@pytest.mark.parametrize("name", LABELLED)
def test_a_labelled_cloud_is_split_by_its_labels(tmp_path, name):
    (tmp_path / name).write_bytes(LABELLED[name])
    parts = read_parts([tmp_path / name])
    assert [part.label for part in parts] == [7, 42]
    np.testing.assert_allclose(np.vstack([part.points for part in parts]), POINTS[20:], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y,z\n1,2,3\n\n4,n/a,6\n", "line 4 has 'n/a'"),
        ("1;2;3\n1.250,25;5;6\n", "line 2 has '1.250,25'"),
        ('1,2,3\n"1,250.25",5,6\n', "line 2 has '1,250.25'"),
        ("1 2 3\n4 5\n", "line 2 has 2 columns"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2 has 6 columns, and the header 3"),
        ("x,y,z\n\u22121,2,3\n4,5,6\n", "line 2 has '\u22121'"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_by_line(tmp_path, text, words):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=words):
        read_parts([tmp_path / "a.csv"])


def test_a_missing_library_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    (tmp_path / "a.pcd").write_bytes(LABELLED["text.pcd"])
    monkeypatch.setitem(sys.modules, "pypcd4", None)
    monkeypatch.delitem(sys.modules, "part_assembly_ros.io.formats.pcd", raising=False)
    with pytest.raises(InputError, match="a library that reads .pcd files is missing.*pypcd4"):
        read_parts([tmp_path / "a.pcd"])


def test_where_open3d_cannot_load_the_message_names_the_system_package(tmp_path, monkeypatch):
    (tmp_path / "open3d.py").write_text("raise ImportError('libusb-1.0.so.0: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    with pytest.raises(InputError, match="apt install .*libusb-1.0-0"):
        load_open3d()


def test_a_compressed_pcd_keeps_its_labels(tmp_path):
    import open3d as o3d

    cloud = o3d.t.geometry.PointCloud(POINTS.astype("f4"))
    cloud.point["instance"] = LABELS.astype("u4")[:, None]
    o3d.t.io.write_point_cloud(str(tmp_path / "a.pcd"), cloud, compressed=True)
    parts = read_parts([tmp_path / "a.pcd"], label_field="instance", ignore_labels=(7,))
    assert [part.label for part in parts] == [0, 42]
    np.testing.assert_allclose(parts[1].points, POINTS[40:], atol=1e-6)


def test_negative_labels_and_the_largest_of_the_type_are_background(tmp_path):
    np.save(tmp_path / "a.npy", packed(POINTS, np.repeat([-1, 3, 127], 20), "i1"))
    assert [part.label for part in read_parts([tmp_path / "a.npy"])] == [3]


@pytest.mark.parametrize(("suffix", "metres"), [("glb", 1), ("gltf", 1), ("3mf", 0.001), ("obj", 1)])
def test_a_scene_gives_a_part_a_node_in_the_unit_of_the_file(tmp_path, suffix, metres):
    two_boxes().export(tmp_path / f"kit.{suffix}") if suffix != "obj" else trimesh.Scene(
        {f"part{i}": mesh for i, mesh in enumerate(two_boxes().dump())}
    ).export(tmp_path / "kit.obj")
    parts = read_parts([tmp_path / f"kit.{suffix}"], unit=None if suffix == "3mf" else "m")
    centres = sorted(tuple((part.points.min(0) + part.points.max(0)).round(6) / 2 / metres) for part in parts)
    np.testing.assert_allclose(centres, [(-5, 0, 12), (0, 0, 10), (5, 0, 12)], atol=1e-3)
    assert sorted(len(part.points) for part in parts) == [1000, 1000, round(40_000 * 1840 / 1888)]


def test_a_folder_is_a_part_a_file_in_natural_order(tmp_path):
    for number in 10, 2:
        trimesh.creation.box((number, 1, 1)).export(tmp_path / f"pièce {number}.STL", file_type="stl")
    (tmp_path / "notes.txt").write_text("not a part")
    parts = read_parts([tmp_path], unit="in")
    assert [(part.label, part.name) for part in parts] == [(1, "pièce 2"), (2, "pièce 10")]
    np.testing.assert_allclose(np.ptp(parts[1].points, axis=0), [0.254, 0.0254, 0.0254])
    np.testing.assert_array_equal(parts[0].points, read_parts([tmp_path], unit="in")[0].points)


def test_a_package_url_is_found_on_the_ament_path(tmp_path, monkeypatch):
    (tmp_path / "share/cell").mkdir(parents=True)
    np.save(tmp_path / "share/cell/a.npy", POINTS)
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path / 'elsewhere'}:{tmp_path}")
    np.testing.assert_array_equal(read_parts(["package://cell/a.npy"])[0].points, POINTS)
    with pytest.raises(InputError, match="no package 'other'"):
        read_parts(["package://other/a.npy"])


@pytest.mark.parametrize("suffix", files.SUFFIXES)
@pytest.mark.parametrize("content", [b"", b"this is no geometry\n" * 9])
def test_an_empty_or_damaged_file_is_refused_by_name(tmp_path, suffix, content):
    (tmp_path / f"bad{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"bad{suffix}"):
        read_parts([tmp_path / f"bad{suffix}"])


@pytest.mark.parametrize("name", [name for name in LABELLED if name.lower().endswith((".ply", ".pcd"))])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    content = LABELLED[name]
    (tmp_path / name).write_bytes(content[: content.rindex(b"\n", 0, -300) + 1] if "text" in name else content[:-300])
    with pytest.raises(InputError, match=name):
        read_parts([tmp_path / name])


def test_pickles_and_oversized_files_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], dtype=object))
    with pytest.raises(InputError, match="a.npy.*pickle"):
        read_parts([tmp_path / "a.npy"])
    with open(tmp_path / "b.stl", "wb") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(InputError, match="the limit is 512 MiB"):
        read_parts([tmp_path / "b.stl"])


@pytest.mark.parametrize("suffix", ["glb", "ply", "obj", "stl", "3mf"])
def test_meshes_are_written_moved_in_their_own_unit(tmp_path, suffix):
    box = trimesh.creation.box((40, 20, 10))
    box.visual.vertex_colors = RED
    box.export(tmp_path / "in.ply")
    parts = read_parts([tmp_path / "in.ply"], unit="mm")
    write_assembled(tmp_path / f"out.{suffix}", parts, {1: motion_of(yaw(np.pi / 2), [0.1, 0, 0])})
    written = trimesh.load_mesh(tmp_path / f"out.{suffix}")
    np.testing.assert_allclose(written.bounds, [[90, -20, -5], [110, 20, 5]], atol=1e-4)
    if suffix in ("glb", "ply", "obj"):
        assert (written.visual.vertex_colors == RED).all()
    if suffix in ("glb", "3mf"):
        np.testing.assert_allclose(read_parts([tmp_path / f"out.{suffix}"])[0].points.max(0), [0.11, 0.02, 0.005])


@pytest.mark.parametrize("suffix", ["glb", "ply"])
def test_clouds_are_written_moved_with_their_colours(tmp_path, suffix):
    trimesh.PointCloud(POINTS, np.tile(RED, (60, 1))).export(tmp_path / "in.ply")
    motion = motion_of(yaw(1.0), [1, 2, 3])
    write_assembled(tmp_path / f"out.{suffix}", read_parts([tmp_path / "in.ply"]), {1: motion})
    (written,) = read_parts([tmp_path / f"out.{suffix}"])
    np.testing.assert_allclose(written.points, moved(motion, POINTS), atol=1e-6)
    assert (written.nodes[0].geometry.colors == RED).all()


@pytest.mark.parametrize(
    ("suffix", "as_mesh"), [*((kind, True) for kind in ("glb", "ply", "obj", "stl")), ("glb", False), ("ply", False)]
)
def test_map_coordinates_are_written_without_loss(tmp_path, suffix, as_mesh):
    box, far = trimesh.creation.box((0.123, 0.02, 0.01)), np.array([600_000.1234, 5_400_000.5678, 300])
    (box if as_mesh else trimesh.PointCloud(box.vertices)).export(tmp_path / "in.ply")
    write_assembled(tmp_path / f"out.{suffix}", read_parts(tmp_path / "in.ply"), {1: motion_of(None, far)})
    vertices = read_parts(tmp_path / f"out.{suffix}")[0].nodes[0].vertices
    np.testing.assert_allclose([vertices.min(0), vertices.max(0)], box.bounds + far, rtol=0, atol=1e-6)
    if as_mesh:
        with pytest.raises(InputError, match="3MF cannot hold"):
            write_assembled(tmp_path / "out.3mf", read_parts(tmp_path / f"out.{suffix}"), {})


@pytest.mark.parametrize("suffix", ["obj", "3mf", "glb"])
def test_a_name_stays_text_in_the_output(tmp_path, suffix):
    name = 'a<"&\nv 9 9 9\x01\\'
    (box := trimesh.creation.box()).visual = trimesh.visual.TextureVisuals(
        material=trimesh.visual.material.PBRMaterial(name="../" + name, baseColorFactor=RED)
    )
    trimesh.Scene({name: box}).export(tmp_path / "in.glb")
    write_assembled(tmp_path / f"out.{suffix}", read_parts(tmp_path / "in.glb"), {})
    (part,) = read_parts(tmp_path / f"out.{suffix}")
    assert part.name == (name if suffix == "glb" else 'a<"& v 9 9 9')
    assert len(part.nodes[0].vertices) == 8 and b"\nv 9" not in (tmp_path / f"out.{suffix}").read_bytes()


@pytest.mark.parametrize(("name", "length"), [("a.stl", 540), ("a.obj", 54), ("a.ply", 8), ("a.glb", 540)])
def test_a_part_that_no_cell_holds_is_refused_until_its_unit_is_given(tmp_path, name, length):
    trimesh.creation.box((length, 2, 1)).export(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.* m long.*--unit"):
        read_capture(tmp_path / name)
    assert np.ptp(read_capture(tmp_path / name, unit="mm").clouds[1][:, 0]) == pytest.approx(length / 1000, rel=0.01)


def test_read_parts_takes_millimetres_only_where_no_other_unit_can_be_right(tmp_path):
    trimesh.creation.box((540, 20, 10)).export(tmp_path / "long.stl")
    with pytest.warns(UserWarning, match="only millimetres"):
        assert read_parts(tmp_path / "long.stl")[0].metres_per_unit == 0.001
    trimesh.creation.box((54, 20, 10)).export(tmp_path / "short.stl")
    with pytest.raises(InputError, match="--unit"):
        read_parts(tmp_path / "short.stl")


def test_an_input_is_never_overwritten(tmp_path):
    two_boxes().export(tmp_path / "kit.glb")
    (tmp_path / "link.glb").symlink_to(tmp_path / "kit.glb")
    with pytest.raises(InputError, match="it is an input"):
        write_assembled(tmp_path / "link.glb", read_parts([tmp_path / "kit.glb"], unit="mm"), {})


def test_an_obj_group_of_two_materials_is_one_part(tmp_path):
    vertices = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n"
    groups = "g lid\nusemtl a\nf 1 2 3\nusemtl b\nf 1 2 4\ng base\nusemtl a\nf 2 3 4\n"
    (tmp_path / "pot.obj").write_text(vertices + groups)
    parts = read_parts([tmp_path / "pot.obj"])
    assert [(part.name, len(part.nodes[0].faces)) for part in parts] == [("base", 1), ("lid", 2)]


def test_a_mesh_with_labelled_faces_is_split_by_them(tmp_path):
    pair = trimesh.creation.box() + trimesh.creation.box((2, 2, 2))
    pair.face_attributes["label"] = np.repeat([5, 9], 12).astype("i4")
    pair.export(tmp_path / "pair.ply")
    parts = read_parts([tmp_path / "pair.ply"])
    assert [(part.label, part.nodes[0].geometry.volume) for part in parts] == [(5, 1), (9, 8)]
