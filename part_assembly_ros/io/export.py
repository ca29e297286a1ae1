"""Named meshes and clouds, written to one file."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import trimesh

from ..errors import InputError
from ..geometry.open3d import load_open3d
from ..geometry.rigid import motion_of
from .node import Geometry, joined

MESH_OUTPUTS = (".glb", ".ply", ".obj", ".stl", ".3mf")
CLOUD_OUTPUTS = (".glb", ".ply")
NEAR = 100.0  # metres from the origin, within which single precision holds a hundredth of a millimetre


def write_geometries(path: Path, named: list[tuple[str, Geometry]], metres_per_unit: float) -> None:
    """The geometries are changed on the way."""
    kind, scene = path.suffix.lower()[1:], trimesh.Scene()
    is_far = max(np.abs(geometry.bounds).max() for _, geometry in named) * metres_per_unit > NEAR
    if is_far and kind == "3mf":
        raise InputError(f"{path}: 3MF cannot hold coordinates beyond {NEAR:g} m precisely; write a .glb or .ply file")
    for name, geometry in named:
        name = trimesh.util.unique_name(name if kind == "glb" else one_line(name), scene.geometry)
        geometry.metadata = {"name": name} | ({"units": f"{metres_per_unit} * meters"} if metres_per_unit != 1 else {})
        # A GLB file's vertices have single precision, but its nodes' translations are text.
        origin = geometry.bounds.mean(0) if is_far and kind == "glb" else np.zeros(3)
        geometry.vertices = geometry.vertices - origin
        scene.add_geometry(geometry, name, name, transform=motion_of(translation=origin))
    try:
        if kind == "ply":
            write_ply(path, list(scene.geometry.values()))
        elif kind == "obj":
            write_obj(path, scene)
        elif kind == "stl" and is_far:
            joined(list(scene.geometry.values())).export(str(path), "stl_ascii")
        else:
            scene.export(str(path), file_type=kind)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None


def one_line(name: str) -> str:
    """Without what would end or continue a statement of an OBJ file, or is barred from XML."""
    return "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in name).strip() or "part"


def write_obj(path: Path, scene: trimesh.Scene) -> None:
    """Its materials and their images are named after the file, so that they replace none of the input's."""
    stem = re.sub(r"[^\w-]", "_", path.stem)
    for index, mesh in enumerate(scene.geometry.values()):
        if isinstance(mesh.visual, trimesh.visual.TextureVisuals):
            mesh.visual.material.name = f"{stem}_material_{index}"
    scene.export(str(path), file_type="obj", mtl_name=f"{stem}_materials.mtl")


def write_ply(path: Path, geometries: list[Geometry]) -> None:
    """By Open3D, which keeps double precision."""
    o3d = load_open3d()
    vectors, colours = o3d.utility.Vector3dVector, [vertex_colours(geometry) for geometry in geometries]
    if isinstance(geometries[0], trimesh.PointCloud):
        whole = o3d.geometry.PointCloud(vectors(np.vstack([cloud.vertices for cloud in geometries])))
        write, colour_field = o3d.io.write_point_cloud, "colors"
    else:
        mesh = joined([one for one in geometries if isinstance(one, trimesh.Trimesh)])
        whole = o3d.geometry.TriangleMesh(vectors(mesh.vertices), o3d.utility.Vector3iVector(mesh.faces))
        write, colour_field = o3d.io.write_triangle_mesh, "vertex_colors"
    if any(len(own) for own in colours):
        grey = [np.full((len(geometry.vertices), 3), 0.4) for geometry in geometries]
        setattr(
            whole, colour_field, vectors(np.vstack([own if len(own) else rest for own, rest in zip(colours, grey)]))
        )
    path.touch()  # Open3D would not say why it cannot write
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        if not write(path, whole):
            raise OSError("Open3D could not write it")


def vertex_colours(geometry: Geometry) -> np.ndarray:
    """(N, 3) from 0 to 1, or none."""
    if isinstance(geometry, trimesh.PointCloud):
        colours = geometry.colors
    elif isinstance(geometry.visual, trimesh.visual.TextureVisuals):
        colours = geometry.visual.to_color().vertex_colors
    else:
        colours = geometry.visual.vertex_colors if geometry.visual and geometry.visual.defined else ()
    if not len(colours):
        return np.empty((0, 3))
    return np.broadcast_to(np.asarray(colours)[..., :3] / 255, geometry.vertices.shape)
