"""Each format as scanners, modellers, optimisers, slicers and CAD programs write it."""

import json
import subprocess
import sys
from pathlib import Path

import DracoPy
import meshopt
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from objects import block, random_motion
from PIL import Image
from writers import Gltf, obj_text, pcd_bytes, ply_bytes, threemf_object, write_step, write_threemf, xyz

from part_assembly_ros.errors import InputError
from part_assembly_ros.geometry.rigid import motion_of, moved, yaw
from part_assembly_ros.io.files import read_nodes
from part_assembly_ros.io.formats.polygons import triangulate
from part_assembly_ros.io.parts import read_capture, read_parts, write_assembled

POINTS = np.random.default_rng(0).uniform(-0.1, 0.1, (30, 3)).astype("f4")
LABELS = np.repeat([0, 4, 9], 10)
BOX = block((0.1, 0.2, 0.4))
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]

# An L of area 5, from a corner whose fan would cover the notch, drawn out to a height of 1: volume 5 and area 22.
OUTLINE = [(3, 0), (3, 1), (1, 1), (1, 3), (0, 3), (0, 0)]
PRISM = np.array([(x, y, z) for z in (0, 1) for x, y in OUTLINE], float)
PRISM_FACES = [[0, 5, 4, 3, 2, 1], [6, 7, 8, 9, 10, 11], *([i, (i + 1) % 6, 6 + (i + 1) % 6, 6 + i] for i in range(6))]


def mesh_of(node):
    return trimesh.Trimesh(node.vertices * (node.metres_per_unit or 1), node.faces)


def names_and_volumes(path):
    return [(node.name, round(mesh_of(node).volume, 6)) for node in read_nodes(path)]


def written(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@given(st.integers(3, 30), st.integers(0, 2**32 - 1))
def test_any_simple_polygon_is_covered_exactly_and_keeps_its_winding(corners, seed):
    rng = np.random.default_rng(seed)
    angles = (np.arange(corners) + rng.uniform(0, 0.4, corners)) * 2 * np.pi / corners
    x, y = rng.uniform(0.1, 1, corners) * [np.cos(angles), np.sin(angles)]
    area, pose = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2, random_motion(rng)
    vertices = moved(pose, np.column_stack([x, y, 0 * x]))
    a, b, c = vertices[triangulate(vertices, np.arange(corners), np.array([corners])).corners.T]
    crosses = np.cross(b - a, c - a) / 2
    assert np.linalg.norm(crosses, axis=1).sum() == pytest.approx(area)
    np.testing.assert_allclose(crosses.sum(0), area * pose[:3, 2], atol=1e-9)


def test_pcd_padding_is_skipped_and_the_viewpoint_colours_and_background_are_kept(tmp_path):
    kinds = [*((axis, "f4") for axis in "xyz"), ("pad1", "u1", 4), ("rgb", "f4"), ("label", "u4"), ("pad2", "u1", 8)]
    rows = np.zeros(30, kinds)
    rows["x"], rows["y"], rows["z"], rows["label"], rows["rgb"] = *POINTS.T, LABELS, np.uint32(0xC80A14).view("f4")
    capture = read_capture(written(tmp_path / "a.pcd", pcd_bytes(rows, "10 -2e+1 1.5e2")), unit="cm")
    np.testing.assert_allclose(capture.viewpoint, [0.1, -0.2, 1.5])
    np.testing.assert_allclose(capture.background, POINTS[:10] / 100, rtol=1e-6)
    np.testing.assert_allclose(capture.clouds[9], POINTS[20:] / 100, rtol=1e-6)
    assert (capture.parts[0].nodes[0].geometry.colors == (200, 10, 20, 255)).all()


def test_an_old_or_hand_written_pcd_is_read(tmp_path):
    text = "VERSION .5\r\nFIELDS x y z\r\nSIZE 4 4 4\r\nTYPE F F F\r\nWIDTH 2\r\nDATA ascii\r\n1  2\t3 \r\n4 5 6\r\n"
    assert read_nodes(written(tmp_path / "a.pcd", text))[0].vertices.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_faces_may_be_mixed_and_concave_with_values_for_corners_and_faces(tmp_path, encoding):
    faces = [*PRISM_FACES, *(BOX.faces + 12)]
    face = {"texcoord:f4": [[0.5] * 2 * len(one) for one in faces], "vertex_indices:i4": faces}
    face["label:u1"] = [3] * 8 + [5] * 12
    content = ply_bytes(encoding, vertex=xyz([*PRISM, *BOX.vertices]), face=face, edge={"vertex1:i4": [0]})
    prism, box = (mesh_of(part.nodes[0]) for part in read_parts(written(tmp_path / "a.ply", content), unit="m"))
    assert (prism.volume, prism.area, box.volume) == pytest.approx((5, 22, 0.008))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_ply_labels_may_have_cloudcompares_name_beside_pcls_camera(tmp_path, encoding):
    camera = {"view_px:f4": [1], "view_py:f4": [2], "view_pz:f4": [3]}
    content = ply_bytes(encoding, vertex=xyz(POINTS) | {"scalar_Label:f4": LABELS}, camera=camera)
    capture = read_capture(written(tmp_path / "a.ply", content))
    assert list(capture.clouds) == [4, 9] and capture.viewpoint.tolist() == [1, 2, 3]
    np.testing.assert_allclose(capture.clouds[4], POINTS[10:20], atol=1e-7)


def test_a_concave_obj_face_is_not_filled_in(tmp_path):
    (node,) = read_nodes(written(tmp_path / "a.obj", obj_text([("o bracket", PRISM, PRISM_FACES)])))
    assert (node.name, mesh_of(node).volume, mesh_of(node).area) == ("bracket", pytest.approx(5), pytest.approx(22))


@pytest.mark.parametrize(
    ("heads", "names"),
    [
        (["o leg", "", "o leg", ""], ["leg", "leg"]),
        (["g leg", "", "g leg", ""], ["leg", "leg"]),
        (["o a\ng a_oak", "g a_ash", "o b\ng b_oak", "g b_ash"], ["a", "b"]),
        (["g a_oak", "g a_ash", "g b_oak", "g b_ash"], ["a", "b"]),
        (["o all\ng a", "g a\nusemtl ash", "g b", "usemtl oak"], ["a", "b"]),
    ],
)
def test_obj_parts_may_share_a_name_or_be_grouped_by_material(tmp_path, heads, names):
    stacked = block((0.1, 0.2, 0.2), (0, 0, 0.3))  # it shares a face's corners with the other
    halves = [(box.vertices, box.faces[rows]) for box in (BOX, stacked) for rows in (slice(5), slice(5, None))]
    path = written(tmp_path / "a.obj", obj_text([(head, *half) for head, half in zip(heads, halves)]))
    assert names_and_volumes(path) == list(zip(names, [0.008, 0.004]))


def test_obj_corners_comments_and_continued_lines(tmp_path):
    text = (
        "\ufeffv 0 0 0 1\r\nv\t2 0 0 # x\r\nv 0 1 0\r\nvt 0\r\nvn 0 0 1\r\nl 1 2\r\nf 1/1/1 \\\r\n 2//1 -1/1 # one\r\n"
    )
    assert mesh_of(read_nodes(written(tmp_path / "a.obj", text))[0]).area == 1


@pytest.mark.parametrize("source", ["obj", "ply", "glb"])
@pytest.mark.parametrize("output", ["obj", "ply", "glb"])
def test_a_texture_is_carried_to_the_output(tmp_path, source, output):
    (image := Image.new("RGB", (2, 2), (200, 10, 20))).save(tmp_path / "skin.png")
    (tmp_path / "a.mtl").write_text("newmtl skin\nmap_Kd skin.png\n")
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nusemtl skin\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt .5 .5\nf 1/1 2/1 3/1\n")
    face = {"vertex_indices:i4": [[0, 1, 2]], "texcoord:f4": [[0.5] * 6]}
    written(tmp_path / "a.ply", ply_bytes("ascii", "comment TextureFile skin.png\n", vertex=xyz(np.eye(3)), face=face))
    visual = trimesh.visual.TextureVisuals(np.full((3, 2), 0.5), image=image)
    trimesh.Trimesh(np.eye(3), [[0, 1, 2]], visual=visual).export(tmp_path / "a.glb")
    write_assembled(tmp_path / f"out.{output}", read_parts(tmp_path / f"a.{source}"), {})
    visual = trimesh.load_mesh(tmp_path / f"out.{output}").visual
    assert ((visual.to_color() if visual.kind == "texture" else visual).vertex_colors[:, :3] == (200, 10, 20)).all()


def test_every_gltf_mode_that_has_a_surface_is_read_as_one_part(tmp_path):
    gltf, square = Gltf(), np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)])
    surfaces = [gltf.primitive(square[:3]), gltf.primitive(square + 2, mode=6), gltf.primitive(square, [0, 1, 3, 2], 5)]
    sheet = gltf.mesh("sheet", *surfaces, *(gltf.primitive(square * 9, mode=mode) for mode in range(4)))
    nodes = [{"mesh": sheet}, {"mesh": gltf.mesh("scan", gltf.primitive(POINTS, mode=0))}]
    scan, sheet = read_nodes(gltf.write(tmp_path / "a.gltf", nodes))
    assert mesh_of(sheet).area == 2.5 and (mesh_of(sheet).face_normals[:, 2] == 1).all()
    np.testing.assert_array_equal(scan.vertices, POINTS)


@pytest.mark.parametrize(("kind", "largest"), [("i1", 127), ("u1", 255), ("i2", 32767), ("u2", 65535)])
@pytest.mark.parametrize("normalized", [False, True])
def test_quantised_gltf_positions_keep_their_size_and_the_parents_name(tmp_path, kind, largest, normalized):
    gltf = Gltf()
    mesh = gltf.mesh("", gltf.primitive((BOX.vertices > 0) * largest, BOX.faces, kind=kind, normalized=normalized))
    nodes = [
        {"name": "leg", "children": [1]},
        {"mesh": mesh, "scale": list(BOX.extents / (1 if normalized else largest))},
    ]
    path = gltf.write(tmp_path / "a.glb", nodes, [0], extensionsRequired=["KHR_mesh_quantization"])
    assert names_and_volumes(path) == [("leg", 0.008)]


def test_gltf_instances_are_each_a_part_and_a_mirrored_one_faces_outwards(tmp_path):
    gltf, quarter = Gltf(), [0, 0, 0.5**0.5, 0.5**0.5]
    rows = {
        "TRANSLATION": [(1, 0, 0), (2, 0, 0)],
        "ROTATION": [(0, 0, 0, 1), quarter],
        "SCALE": [(1, 1, 1), (1, 1, -1)],
    }
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": {key: gltf.accessor(rows[key]) for key in rows}}}
    mesh = gltf.mesh("leg", gltf.primitive(BOX.vertices, BOX.faces))
    path = gltf.write(tmp_path / "a.glb", [{"mesh": mesh, "translation": [0, 0, 1], "extensions": instancing}])
    assert names_and_volumes(path) == [("leg", 0.008)] * 2
    np.testing.assert_allclose(mesh_of(read_nodes(path)[1]).bounds, [(1.9, -0.05, 0.8), (2.1, 0.05, 1.2)], atol=1e-6)


def test_a_sparse_gltf_accessor_replaces_its_rows(tmp_path):
    gltf = Gltf()
    indices = {"bufferView": gltf.view(bytes([1, 2])), "componentType": 5121}
    sparse = {"count": 2, "indices": indices, "values": {"bufferView": gltf.view(np.eye(2, 3, dtype="f4").tobytes())}}
    mesh = gltf.mesh("", gltf.primitive(np.zeros((3, 3)), stored=False, sparse=sparse))
    assert mesh_of(read_nodes(gltf.write(tmp_path / "a.glb", [{"mesh": mesh}]))[0]).area == 0.5


def draco_glb(path):
    gltf, packed = Gltf(), DracoPy.encode(BOX.vertices, BOX.faces, quantization_bits=20)
    primitive = gltf.primitive(BOX.vertices, stored=False)
    primitive["extensions"] = {
        "KHR_draco_mesh_compression": {"bufferView": gltf.view(packed), "attributes": {"POSITION": 0}}
    }
    return gltf.write(path, [{"mesh": gltf.mesh("leg", primitive)}], extensionsRequired=list(primitive["extensions"]))


def meshopt_glb(path):
    gltf, vertices, indices = Gltf(), BOX.vertices.astype("f4"), BOX.faces.ravel().astype("u2")
    primitive = gltf.primitive(vertices, indices)
    for view, (rows, mode) in zip(gltf.tree["bufferViews"], [(indices, "TRIANGLES"), (vertices, "ATTRIBUTES")]):
        packed = meshopt.encode_gltf_buffer(rows, mode)
        packing = {"buffer": 0, "byteOffset": len(gltf.blob), "byteLength": len(packed), "mode": mode}
        packing |= {"count": len(rows), "byteStride": rows[0].nbytes}
        view |= {"buffer": 1, "extensions": {"EXT_meshopt_compression": packing}}
        gltf.blob += packed + bytes(-len(packed) % 4)
    nodes = [{"mesh": gltf.mesh("leg", primitive)}]
    return gltf.write(path, nodes, buffers=[{"byteLength": 168}], extensionsRequired=["EXT_meshopt_compression"])


@pytest.mark.parametrize("write", [draco_glb, meshopt_glb])
def test_a_compressed_glb_is_read(tmp_path, write):
    assert names_and_volumes(write(tmp_path / "a.glb")) == [("leg", 0.008)]


@pytest.mark.parametrize(
    ("node", "more", "cause"),
    [({}, {"extensionsRequired": ["EXT_unheard_of"]}, "EXT_unheard_of"), ({"children": [0]}, {}, "holds a loop")],
)
def test_a_gltf_file_that_would_be_misread_is_refused_with_the_cause(tmp_path, node, more, cause):
    gltf = Gltf()
    mesh = gltf.mesh("", gltf.primitive(BOX.vertices, BOX.faces))
    with pytest.raises(InputError, match=cause):
        read_nodes(gltf.write(tmp_path / "a.glb", [{"mesh": mesh} | node], **more))


def test_3mf_objects_may_lie_in_other_model_parts_under_like_ids(tmp_path):
    pytest.importorskip("lib3mf")
    others = {
        "/3D/a.model": threemf_object(1, "", block((1, 2, 4))),
        "/3D/b.model": threemf_object(1, "top", block((1, 2, 3))),
    }
    turned = 'transform="0 1 0 -1 0 0 0 0 1 0 0 5"'
    component = f'<component p:path="/3D/a.model" objectid="1" {turned}/>'
    leg = f'<object id="1" name="leg"><components>{component}</components></object>'
    places = ["", 'transform="1 0 0 0 1 0 0 0 1 10 0 0"', 'p:path="/3D/b.model"']
    items = "".join(f'<item objectid="1" {place}/>' for place in places)
    nodes = read_nodes(write_threemf(tmp_path / "a.3mf", leg, items, others, "inch"))
    assert [node.name for node in nodes] == ["leg", "leg", "top"]
    np.testing.assert_allclose(mesh_of(nodes[1]).bounds / 0.0254, [(9, -0.5, 3), (11, 0.5, 7)])


LEG, TOP = ((0, 0, 0), (100, 100, 300)), ((0, 0, 300), (500, 400, 320))
PLACES = [("Füße", np.eye(4)), ("Füße", motion_of(yaw(np.pi / 2), [500, 0, 0])), ("top", np.eye(4))]


@pytest.mark.parametrize(("external", "unit"), [(False, "MM"), (False, "INCH"), (True, "MM")])
def test_step_instances_have_their_products_name_even_from_other_files(tmp_path, external, unit):
    pytest.importorskip("OCP")
    path = write_step(tmp_path / "a.STEP", {"Füße": {"": LEG}, "top": {"": TOP}}, PLACES, external, unit)
    assert names_and_volumes(path) == [("Füße", 0.003), ("Füße", 0.003), ("top", 0.004)]
    np.testing.assert_allclose(mesh_of(read_nodes(path)[1]).bounds, [(0.4, 0, 0), (0.5, 0.1, 0.3)], atol=1e-9)
    if external:
        (tmp_path / "top.stp").unlink()
        with pytest.raises(InputError, match="external file top.stp is missing"):
            read_nodes(path)


@pytest.mark.parametrize(
    ("bodies", "others", "parts"),
    [
        (["leg", "lid"], {}, [("leg", 0.003), ("lid", 0.004)]),
        (["Body1", "Body2"], {}, [("stand", 0.003), ("stand", 0.004)]),
        (["leg", "lid"], {"top": {"": TOP}}, [("leg", 0.003), ("lid", 0.004), ("top", 0.004)]),
        (["Body1", "Body2"], {"top": {"": TOP}}, [("stand", 0.007), ("top", 0.004)]),
    ],
)
def test_step_bodies_are_parts_unless_they_are_a_components_unnamed_ones(tmp_path, bodies, others, parts):
    pytest.importorskip("OCP")
    products = {"stand": dict(zip(bodies, [LEG, TOP]))} | others
    places = [(name, np.eye(4)) for name in products if others]
    assert names_and_volumes(write_step(tmp_path / "a.step", products, places)) == parts


def test_an_empty_or_damaged_step_component_prints_nothing(tmp_path, capfd):
    pytest.importorskip("OCP")
    from OCP.Message import Message, Message_PrinterOStream

    products = {"glue": {}, "top": {"": TOP}}
    path = write_step(tmp_path / "a.step", products, [(name, np.eye(4)) for name in products])
    path.write_text(path.read_text().replace("DATA;", "DATA;\n#9999 = VERTEX_POINT('',#9998);"))
    Message.DefaultMessenger_s().AddPrinter(Message_PrinterOStream())  # as in a new process
    capfd.readouterr()
    assert names_and_volumes(path) == [("top", 0.004)] and not capfd.readouterr().out


def test_damaged_files_neither_crash_nor_hang_our_parsers(tmp_path):
    face = {"vertex_indices:i4": PRISM_FACES, "label:u1": range(8)}
    for encoding in ENCODINGS[:2]:
        written(tmp_path / f"{encoding}.ply", ply_bytes(encoding, vertex=xyz(PRISM), face=face))
    blocks = [("g a\nvt 0 1", PRISM, PRISM_FACES[:3]), ("g b\nusemtl c", PRISM, PRISM_FACES[3:])]
    written(tmp_path / "a.obj", obj_text(blocks))
    written(tmp_path / "a.pcd", pcd_bytes(np.rec.fromarrays(POINTS.T, names="x,y,z")))
    written(tmp_path / "a.csv", "title\nx;y;z;label\n" + '1,5;"2";3e0;4\n' * 5)
    written(tmp_path / "a.yaml", "/**: &all\n  ros__parameters: {seed: 1, a: {b: [1e-3]}}\n/left/*/assembler: *all\n")
    meshopt_glb(tmp_path / "meshopt.gltf")
    meshopt_glb(tmp_path / "meshopt.glb")
    draco_glb(tmp_path / "draco.glb")
    done = subprocess.run([sys.executable, Path(__file__).with_name("fuzz.py"), tmp_path, "150"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    assert min(json.loads(done.stdout).values()) > 50  # many are still read, so the damage reaches past the headers
