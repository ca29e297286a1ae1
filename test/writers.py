"""Files as other programs write them, made without the package's own code."""

import base64
import json
import struct
import zipfile

import numpy as np

PLY_TYPES = {"f4": "float", "f8": "double", "i4": "int", "u4": "uint", "u1": "uchar"}
GLTF_TYPES = {"i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123, "u4": 5125, "f4": 5126}


def ply_bytes(encoding, comment="", **elements):
    """Each element maps 'name:type' to a value for each row, or to a list for each row."""
    header, rows = f"ply\nformat {encoding} 1.0\n{comment}", []
    for element, columns in elements.items():
        header += f"element {element} {len(next(iter(columns.values())))}\n"
        kinds = [key.split(":")[1] for key in columns]
        for (key, values), kind in zip(columns.items(), kinds):
            header += f"property {'list uchar ' * np.ndim(values[0])}{PLY_TYPES[kind]} {key.split(':')[0]}\n"
        for row in zip(*columns.values()):
            cells = [
                [(len(cell), "u1"), *((v, k) for v in cell)] if np.ndim(cell) else [(cell, k)]
                for cell, k in zip(row, kinds)
            ]
            rows.append([number for cell in cells for number in cell])
    if encoding == "ascii":
        body = "".join(" ".join(str(value) for value, _ in row) + "\n" for row in rows).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = b"".join(np.array(value, order + kind).tobytes() for row in rows for value, kind in row)
    return (header + "end_header\n").encode() + body


def xyz(points, kind="f4"):
    return {f"{axis}:{kind}": column for axis, column in zip("xyz", np.transpose(points))}


def pcd_bytes(rows, viewpoint="0 0 0"):
    """From a structured array. Fields that are named pad... become PCL's `_`."""
    kinds = [rows.dtype[name] for name in rows.dtype.names]
    lines = {
        "FIELDS": ["_" if name.startswith("pad") else name for name in rows.dtype.names],
        "SIZE": [kind.base.itemsize for kind in kinds],
        "TYPE": [kind.base.kind.upper() for kind in kinds],
        "COUNT": [kind.itemsize // kind.base.itemsize for kind in kinds],
    }
    header = "".join(f"{key} {' '.join(map(str, values))}\n" for key, values in lines.items())
    header += f"WIDTH {len(rows)}\nHEIGHT 1\nVIEWPOINT {viewpoint} 1 0 0 0\nPOINTS {len(rows)}\n"
    return f"# .PCD v0.7\nVERSION 0.7\n{header}DATA binary\n".encode() + rows.tobytes()


def obj_text(blocks):
    """From (statements, vertices, faces); the faces count back from the last vertex."""
    text = ""
    for statements, vertices, faces in blocks:
        text += statements + "\n" + "".join(f"v {x} {y} {z}\n" for x, y, z in vertices)
        text += "".join("f " + " ".join(str(index - len(vertices)) for index in face) + "\n" for face in faces)
    return text


class Gltf:
    def __init__(self):
        self.blob, self.tree = b"", {"asset": {"version": "2.0"}, "bufferViews": [], "accessors": [], "meshes": []}

    def view(self, content):
        self.tree["bufferViews"].append({"buffer": 0, "byteOffset": len(self.blob), "byteLength": len(content)})
        self.blob += content + bytes(-len(content) % 4)
        return len(self.tree["bufferViews"]) - 1

    def accessor(self, values, kind="f4", stored=True, **more):
        values = np.array(values, kind)
        shape = {"count": len(values), "type": f"VEC{values.shape[1]}" if values.ndim == 2 else "SCALAR"}
        view = {"bufferView": self.view(values.tobytes())} if stored else {}
        self.tree["accessors"].append(shape | view | {"componentType": GLTF_TYPES[kind]} | more)
        return len(self.tree["accessors"]) - 1

    def primitive(self, vertices, indices=None, mode=4, **more):
        indexed = {} if indices is None else {"indices": self.accessor(np.ravel(indices), "u2")}
        return {"attributes": {"POSITION": self.accessor(vertices, **more)}, "mode": mode} | indexed

    def mesh(self, name, *primitives):
        self.tree["meshes"].append({"name": name, "primitives": primitives})
        return len(self.tree["meshes"]) - 1

    def write(self, path, nodes, roots=None, **more):
        buffer = {"byteLength": len(self.blob)}
        if path.suffix == ".gltf":
            buffer["uri"] = "data:application/octet-stream;base64," + base64.b64encode(self.blob).decode()
        scenes = [{"nodes": list(range(len(nodes))) if roots is None else roots}]
        buffers = [buffer, *more.pop("buffers", [])]
        text = json.dumps(self.tree | {"buffers": buffers, "nodes": nodes, "scenes": scenes} | more).encode()
        if path.suffix == ".glb":
            text += b" " * (-len(text) % 4)
            chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.blob), b"BIN")
            text = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(self.blob)) + chunks + self.blob
        path.write_bytes(text)
        return path


def threemf_object(key, name, mesh):
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in mesh.vertices)
    faces = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in mesh.faces)
    content = f"<vertices>{vertices}</vertices><triangles>{faces}</triangles>"
    return f'<object id="{key}" name="{name}" type="model"><mesh>{content}</mesh></object>'


def write_threemf(path, objects, items, others=(), unit="millimeter"):
    """`others` maps the names of further model parts to their objects."""
    microsoft, package = (
        "http://schemas.microsoft.com/3dmanufacturing",
        "http://schemas.openxmlformats.org/package/2006",
    )

    def model(objects, items=""):
        spaces = f'xmlns="{microsoft}/core/2015/02" xmlns:p="{microsoft}/production/2015/06"'
        return f'<model unit="{unit}" {spaces}><resources>{objects}</resources><build>{items}</build></model>'

    def relationships(names):
        kind = f'Type="{microsoft}/2013/01/3dmodel"'
        rows = "".join(f'<Relationship Id="r{row}" Target="{name}" {kind}/>' for row, name in enumerate(names))
        return f'<Relationships xmlns="{package}/relationships">{rows}</Relationships>'

    types = {"rels": "openxmlformats-package.relationships", "model": "ms-package.3dmanufacturing-3dmodel"}
    defaults = "".join(f'<Default Extension="{key}" ContentType="application/vnd.{types[key]}+xml"/>' for key in types)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml", f'<Types xmlns="{package}/content-types">{defaults}</Types>')
        archive.writestr("_rels/.rels", relationships(["/3D/3dmodel.model"]))
        archive.writestr("3D/3dmodel.model", model(objects, items))
        archive.writestr("3D/_rels/3dmodel.model.rels", relationships(others))
        for name in others:
            archive.writestr(name.lstrip("/"), model(others[name]))
    return path


def write_step(path, products, places, external=False, unit="MM"):
    """By Open CASCADE. A product maps its bodies' names to two corners, in mm; a place is (product, 4 x 4 pose)."""
    from OCP.BRep import BRep_Builder
    from OCP.BRepPrimAPI import BRepPrimAPI_MakeBox
    from OCP.gp import gp_Pnt, gp_Trsf
    from OCP.Interface import Interface_Static
    from OCP.STEPCAFControl import STEPCAFControl_Writer
    from OCP.STEPControl import STEPControl_AsIs
    from OCP.TCollection import TCollection_ExtendedString
    from OCP.TDataStd import TDataStd_Name
    from OCP.TDocStd import TDocStd_Document
    from OCP.TopLoc import TopLoc_Location
    from OCP.TopoDS import TopoDS_Compound
    from OCP.XCAFDoc import XCAFDoc_DocumentTool

    def named(label, name):
        TDataStd_Name.Set_s(label, TCollection_ExtendedString(name, True))
        return label

    document = TDocStd_Document(TCollection_ExtendedString("XmlXCAF"))
    XCAFDoc_DocumentTool.SetLengthUnit_s(document, 0.001)
    shapes, labels, builder = XCAFDoc_DocumentTool.ShapeTool_s(document.Main()), {}, BRep_Builder()
    for product, bodies in products.items():
        solids = [BRepPrimAPI_MakeBox(gp_Pnt(*low), gp_Pnt(*high)).Solid() for low, high in bodies.values()]
        builder.MakeCompound(compound := TopoDS_Compound())
        for solid in solids:
            builder.Add(compound, solid)
        labels[product] = named(shapes.AddShape(solids[0] if len(solids) == 1 else compound, False), product)
        for name, solid in zip(bodies, solids if len(solids) > 1 else []):
            named(shapes.AddSubShape(labels[product], solid), name)
    root = named(shapes.NewShape(), "product") if places else None
    for product, pose in places:
        (transform := gp_Trsf()).SetValues(*pose[:3].ravel())
        shapes.AddComponent(root, labels[product], TopLoc_Location(transform))
    shapes.UpdateAssemblies()
    writer = STEPCAFControl_Writer()
    Interface_Static.SetIVal_s("write.stepcaf.subshapes.name", 1)
    Interface_Static.SetCVal_s("write.step.unit", unit)
    writer.Transfer(document, STEPControl_AsIs, *[""] * external)
    writer.Write(str(path))
    return path
