"""STEP, by Open CASCADE, which also follows references to other files."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import trimesh
from OCP.BRep import BRep_Tool
from OCP.BRepMesh import BRepMesh_IncrementalMesh
from OCP.collections import Sequence_TDF_Label
from OCP.IFSelect import IFSelect_RetDone
from OCP.Interface import Interface_Static
from OCP.Message import Message
from OCP.Quantity import Quantity_Color, Quantity_TOC_sRGB
from OCP.STEPCAFControl import STEPCAFControl_Reader
from OCP.TCollection import TCollection_ExtendedString
from OCP.TDataStd import TDataStd_Name
from OCP.TDF import TDF_Label
from OCP.TDocStd import TDocStd_Document
from OCP.TopAbs import TopAbs_FACE, TopAbs_REVERSED, TopAbs_SOLID
from OCP.TopExp import TopExp_Explorer
from OCP.TopLoc import TopLoc_Location
from OCP.TopoDS import TopoDS
from OCP.XCAFDoc import XCAFDoc_ColorSurf, XCAFDoc_ColorTool, XCAFDoc_DocumentTool
from OCP.XCAFDoc import XCAFDoc_ShapeTool as Shapes
from trimesh.visual import ColorVisuals

from ...geometry.rigid import moved
from ..node import Node, as_bytes, authors_name, joined, walk

METRES = 0.001  # Open CASCADE converts every file to millimetres
CHORD, ANGLE = 0.1, 0.5  # millimetres and radians by which a facet may stray from a curved surface
# What CAD programs call a body that its author has not named: its kind, or the last feature that shaped it.
UNNAMED_BODY = re.compile(
    r"(?i:none|(part)?body|solid|imported|brep|(boss-|cut-)?(extrude|revolve|sweep|loft)|fillet|chamfer|mirror|split)?"
    r"[\d ._()\[\]]*"
)


class Placement(NamedTuple):
    product: TDF_Label
    file_from_product: np.ndarray


def read(path: Path) -> list[Node]:
    document, roots = load(path), Sequence_TDF_Label()
    XCAFDoc_DocumentTool.ShapeTool_s(document.Main()).GetFreeShapes(roots)
    placements = walk([placement_of(root, np.eye(4)) for root in roots], components_of)
    leaves = [placement for placement in placements if not Shapes.IsAssembly_s(placement.product)]
    products = {product.Tag(): product for product, _ in leaves}  # their labels are siblings, so the tags differ
    bodies = {key: found for key, product in products.items() if (found := bodies_of(product))}
    for key, found in bodies.items():
        # Among other components, one whose bodies have no names is a bought part, such as a bearing.
        if len(found) == 1 or (len(bodies) > 1 and not any(name for name, _ in found)):
            bodies[key] = [(authors_name(name_of(products[key]), found[0][0]), joined([mesh for _, mesh in found]))]
    return [
        Node(name or name_of(product) or path.stem, mesh, file_from_product, METRES)
        for product, file_from_product in leaves
        for name, mesh in bodies.get(product.Tag(), [])
    ]


def load(path: Path) -> TDocStd_Document:
    Message.DefaultMessenger_s().ChangePrinters().Clear()  # they write to standard output
    reader, document = STEPCAFControl_Reader(), TDocStd_Document(TCollection_ExtendedString("XmlXCAF"))
    Interface_Static.SetIVal_s("read.stepcaf.subshapes.name", 1)
    if reader.ReadFile(str(path)) != IFSelect_RetDone:
        raise ValueError("it is no valid STEP file")
    XCAFDoc_DocumentTool.SetLengthUnit_s(document, METRES)
    reader.Transfer(document)
    for file in reader.ExternFiles():
        if file.GetLoadStatus() != IFSelect_RetDone:
            raise ValueError(f"its external file {file.GetName().ToCString()} is missing or damaged")
    return document


def placement_of(label: TDF_Label, file_from_parent: np.ndarray) -> Placement:
    product = TDF_Label()
    if not Shapes.GetReferredShape_s(label, product):
        return Placement(label, file_from_parent)
    return Placement(product, file_from_parent @ matrix_of(Shapes.GetLocation_s(label)))


def components_of(placement: Placement) -> list[Placement]:
    Shapes.GetComponents_s(placement.product, components := Sequence_TDF_Label())
    return [placement_of(component, placement.file_from_product) for component in components]


def name_of(label: TDF_Label) -> str:
    name = TDataStd_Name()
    return name.Get().ToExtString() if label.FindAttribute(TDataStd_Name.GetID_s(), name) else ""


def bodies_of(product: TDF_Label) -> list[tuple[str, trimesh.Trimesh]]:
    """Each solid, or else all the surfaces, with the name that its author gave it, if any."""
    if (shape := Shapes.GetShape_s(product)).IsNull():
        return []
    BRepMesh_IncrementalMesh(shape, CHORD, False, ANGLE)
    Shapes.GetSubShapes_s(product, labels := Sequence_TDF_Label())
    labelled = [(Shapes.GetShape_s(label), label) for label in labels]
    labelled = [(own, label) for own, label in labelled if own.ShapeType() == TopAbs_SOLID]
    bodies = []
    for body in shapes_in(shape, TopAbs_SOLID) or [shape]:
        label = next((label for own, label in labelled if own.IsSame(body)), None)
        if faces := [mesh for face in shapes_in(body, TopAbs_FACE) if (mesh := mesh_of(face))]:
            mesh, name = joined(faces), "" if label is None else name_of(label)
            mesh.merge_vertices()
            paint(mesh, [product] if label is None else [label, product])
            bodies.append(("" if UNNAMED_BODY.fullmatch(name) else name, mesh))
    return bodies


def shapes_in(shape: Any, kind: Any) -> list[Any]:
    found, explorer = [], TopExp_Explorer(shape, kind)
    while explorer.More():
        found.append(explorer.Current())
        explorer.Next()
    return found


def mesh_of(face: Any) -> trimesh.Trimesh | None:
    if not (facets := BRep_Tool.Triangulation_s(TopoDS.Face(face), location := TopLoc_Location())):
        return None
    vertices = np.array([facets.Node(index + 1).Coord() for index in range(facets.NbNodes())])
    faces = np.array([facets.Triangle(index + 1).Get() for index in range(facets.NbTriangles())]) - 1
    faces = faces[:, ::-1] if face.Orientation() == TopAbs_REVERSED else faces
    return trimesh.Trimesh(moved(matrix_of(location), vertices), faces, process=False)


def paint(mesh: trimesh.Trimesh, labels: list[TDF_Label]) -> None:
    colour = Quantity_Color()
    if any(XCAFDoc_ColorTool.GetColor_s(label, XCAFDoc_ColorSurf, colour) for label in labels):
        mesh.visual = ColorVisuals(mesh, vertex_colors=as_bytes(np.array(colour.Values(Quantity_TOC_sRGB))))


def matrix_of(location: TopLoc_Location) -> np.ndarray:
    transform = location.Transformation()
    return np.array([*([transform.Value(row, column) for column in (1, 2, 3, 4)] for row in (1, 2, 3)), [0, 0, 0, 1]])
