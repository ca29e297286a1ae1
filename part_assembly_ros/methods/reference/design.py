"""The reference file: the meshes of a CAD assembly, or one shape. Lengths stay in the file's unit."""

from dataclasses import dataclass

import numpy as np

from ...clouds import FEWEST_POINTS
from ...errors import InputError
from ...geometry.surface import Surface
from ...geometry.triangles import areas, sample_triangles
from ...io.files import files_in, read_nodes
from ...io.node import Node
from ...io.paths import resolve

MOST_SLOTS = 2000
LINKED = {".gltf": ["*.bin"], ".step": ["*.step"], ".stp": ["*.stp"]}  # files beside one that it may refer to
SHAPE_POINTS = 24_000  # of one shape: a spacing of about 1% of its diagonal


@dataclass(frozen=True, eq=False)
class Design:
    content: list[Node] | Surface
    metres_per_unit: float | None  # None where the file does not state it


def version_of(location: str) -> tuple[tuple[str, int, int], ...]:
    """Differs once the reference is another, or has been saved again."""
    path = resolve(location)
    files = {
        *files_in(path),
        *(file for pattern in LINKED.get(path.suffix.lower(), ()) for file in path.parent.glob(pattern)),
    }
    return tuple(sorted((str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.exists()))


def read_design(location: str) -> Design:
    nodes = [node for file in files_in(resolve(location)) for node in read_nodes(file)]
    units = {node.metres_per_unit for node in nodes}
    if len(units) > 1:
        raise InputError(f"{location}: its files are in different units, or only some of them state one")
    meshes = [node for node in nodes if node.faces is not None]
    if len(meshes) > MOST_SLOTS:
        raise InputError(f"{location}: it holds {len(meshes):,} parts; the limit is {MOST_SLOTS:,}")
    if flattened := [node.name for node in meshes if not areas(node.vertices[node.faces]).any()]:
        raise InputError(f"{location}: the transform of {flattened[0]!r} scales it to nothing")
    if len(meshes) > 1:
        return Design(meshes, units.pop())
    if meshes:
        points = sample_triangles(meshes[0].vertices[meshes[0].faces], SHAPE_POINTS)[0]
    else:
        points = np.unique(Surface(np.vstack([node.vertices for node in nodes])).sample(SHAPE_POINTS), axis=0)
    shape = Surface(points)
    if len(shape) < FEWEST_POINTS or shape.box.size[1] <= 1e-9 * shape.box.size[0]:
        raise InputError(f"{location}: its {len(shape)} distinct points describe no surface")
    return Design(shape, units.pop())
