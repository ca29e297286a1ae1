"""The binary data of a glTF file: its buffers, what meshopt and Draco have compressed, and its accessors."""

import base64
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import DracoPy
import meshopt
import numpy as np

from ..node import check_file, check_size

DRACO, MESHOPT = "KHR_draco_mesh_compression", ("EXT_meshopt_compression", "KHR_meshopt_compression")
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
CODES = {np.dtype(kind): code for code, kind in COMPONENTS.items()}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}


class Document:
    """A file's JSON, changed so that each view is a plain buffer of its own. It gives those to trimesh, by URI."""

    def __init__(self, path: Path) -> None:
        self.folder, self.unpacked = path.parent, 0
        text, embedded = chunks_of(path.read_bytes())
        self.tree: dict[str, Any] = json.loads(text)
        if not (version := str(self.tree["asset"]["version"])).startswith("2"):
            raise ValueError(f"it is glTF {version}, and only version 2 is read")
        buffers = [self[entry["uri"]] if "uri" in entry else embedded for entry in self.tree.get("buffers", [])]
        views, self.tree["bufferViews"], self.tree["buffers"] = self.tree.get("bufferViews", []), [], []
        self.views: list[bytes] = []
        for view in views:
            self.add_view(self.content_of(view, buffers), view.get("byteStride"))
        for accessor in self.tree.setdefault("accessors", []):
            if "bufferView" not in accessor:  # it stands for zeros
                self.count_bytes(16 * accessor["count"])

    def __getitem__(self, uri: str) -> bytes:
        if uri.startswith("view:"):
            return self.views[int(uri.removeprefix("view:"))]
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        check_file(file := self.folder / unquote(uri))
        return file.read_bytes()

    def count_bytes(self, size: int) -> None:
        """Half of them are our own plain copy."""
        self.unpacked += abs(size)
        check_size(self.unpacked // 2)

    def content_of(self, view: dict[str, Any], buffers: list[bytes]) -> bytes:
        packing = next((view["extensions"][name] for name in MESHOPT if name in view.get("extensions", {})), None)
        stored = packing or view
        start, length = stored.get("byteOffset", 0), stored["byteLength"]
        if len(content := buffers[stored["buffer"]][start : start + length]) != length:
            raise ValueError("it is cut short")
        if not packing:
            return content
        count, stride, filtering = packing["count"], packing["byteStride"], packing.get("filter", "NONE")
        check_size(count * stride)
        return meshopt.decode_gltf_buffer(content, count, stride, packing["mode"], filtering).tobytes()

    def add_view(self, content: bytes, stride: int | None = None) -> int:
        self.count_bytes(len(content))
        row = len(self.views)
        self.views.append(content)
        self.tree["buffers"].append({"uri": f"view:{row}"})
        self.tree["bufferViews"].append(
            {"buffer": row, "byteLength": len(content)} | ({"byteStride": stride} if stride else {})
        )
        return row

    def add(self, values: np.ndarray) -> int:
        """A new accessor for (N, width) values."""
        shape = {"count": len(values), "type": list(WIDTHS)[values.shape[1] - 1], "componentType": CODES[values.dtype]}
        self.tree["accessors"].append(shape | {"bufferView": self.add_view(values.tobytes())})
        return len(self.tree["accessors"]) - 1

    def values(self, index: int) -> np.ndarray:
        """(N, width) of an accessor."""
        accessor = self.tree["accessors"][index]
        kind, width = np.dtype(COMPONENTS[accessor["componentType"]]), WIDTHS[accessor["type"]]
        values = self.rows_at(accessor, accessor["count"], width, kind)
        if sparse := accessor.get("sparse"):
            rows = self.rows_at(sparse["indices"], sparse["count"], 1, COMPONENTS[sparse["indices"]["componentType"]])
            values[rows.ravel()] = self.rows_at(sparse["values"], sparse["count"], width, kind)
        if accessor.get("normalized") and kind.kind != "f":
            return np.maximum(values / np.iinfo(kind).max, -1)
        return values

    def rows_at(self, place: dict[str, Any], count: int, width: int, kind: Any) -> np.ndarray:
        size = np.dtype(kind).itemsize
        check_size(count * width * size)
        if "bufferView" not in place:
            return np.zeros((count, width), kind)
        stride = self.tree["bufferViews"][place["bufferView"]].get("byteStride", width * size)
        content, start = self.views[place["bufferView"]], place.get("byteOffset", 0)
        return np.ndarray((count, width), kind, content, start, (stride, size)).copy()

    def decode_draco(self, primitive: dict[str, Any]) -> None:
        packing = primitive["extensions"].pop(DRACO)
        try:
            decoded = DracoPy.decode(self.views[packing["bufferView"]])
        except DracoPy.FileTypeException:
            raise ValueError("its Draco data is damaged") from None
        attributes = primitive["attributes"]
        for name, key in packing["attributes"].items():
            was = self.tree["accessors"][attributes[name]]
            values = decoded.get_attribute_by_unique_id(key)["data"].astype(COMPONENTS[was["componentType"]])
            attributes[name] = self.add(values)
            self.tree["accessors"][-1]["normalized"] = was.get("normalized", False)
        if hasattr(decoded, "faces"):
            primitive["indices"] = self.add(np.asarray(decoded.faces, "<u4").reshape(-1, 1))
            primitive.pop("mode", None)  # a strip is decoded as triangles too


def chunks_of(content: bytes) -> tuple[bytes, bytes]:
    """The JSON, and the buffer that a GLB file embeds."""
    if not content.startswith(b"glTF"):
        return content, b""
    version, total, length = struct.unpack_from("<III", content, 4)
    if version != 2:
        raise ValueError(f"it is GLB {version}, and only version 2 is read")
    if len(content) < total:
        raise ValueError("it is cut short")
    return content[20 : 20 + length], content[28 + length :]
