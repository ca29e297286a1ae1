"""PointCloud2 to arrays and back."""

from __future__ import annotations

import array
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from sensor_msgs_py.point_cloud2 import dtype_from_fields
from std_msgs.msg import Header

from ..errors import InputError
from ..scene import FARTHEST, MOST_PARTS, MOST_POINTS

DATATYPES = {"u4": PointField.UINT32, "f4": PointField.FLOAT32}


@dataclass(frozen=True, eq=False)
class LabelledCloud:
    parts: dict[int, np.ndarray]
    background: np.ndarray


def columns(message: PointCloud2, names: Collection[str]) -> np.ndarray:
    """The named fields as a (height, width) structured view of the message, whatever its padding and byte order."""
    fields = {field.name: field for field in message.fields}
    if missing := [name for name in names if name not in fields]:
        raise InputError(
            f"the cloud has no field {', '.join(map(repr, missing))}; it has {', '.join(fields) or 'none'}"
        )
    height, width = message.height or min(message.width, 1), message.width
    if not height * width:
        raise InputError("the cloud is empty: it has no points")
    if height * width > MOST_POINTS:
        raise InputError(f"the cloud has {height * width:,} points; the limit is {MOST_POINTS:,}")
    try:
        single = [PointField(name=n, offset=fields[n].offset, datatype=fields[n].datatype, count=1) for n in names]
        layout = dtype_from_fields(single, message.point_step).newbyteorder(">" if message.is_bigendian else "<")
    except (KeyError, ValueError):
        raise InputError(
            f"the cloud's fields have an unknown type or do not fit its point size of {message.point_step} bytes"
        ) from None
    # Drivers leave row_step at 0, or at the size of the whole cloud; it is believed only where it can be padding.
    tight = width * message.point_step
    stride = message.row_step if message.row_step >= tight and len(message.data) != height * tight else tight
    if len(message.data) < (needed := (height - 1) * stride + tight):
        raise InputError(
            f"the cloud is truncated: {width} x {height} points need {needed} bytes, and it has {len(message.data)}"
        )
    return np.ndarray((height, width), layout, message.data, strides=(stride, message.point_step))


def positions(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) points, and which are measurements: drivers mark a missing depth by NaN, infinity or the origin."""
    with np.errstate(invalid="ignore"):
        x, y, z = (table[axis].astype(np.float64).ravel() for axis in "xyz")
    reach = np.abs(x) + np.abs(y) + np.abs(z)
    return np.column_stack([x, y, z]), (reach > 0) & (reach < FARTHEST)


def read_cloud(message: PointCloud2, label_field: str, ignore_labels: Collection[int]) -> LabelledCloud:
    table = columns(message, list(dict.fromkeys(["x", "y", "z", label_field])))
    points, valid = positions(table)
    if not valid.any():
        raise InputError("the cloud has no valid point: all are NaN, infinite or at the origin")
    labels = table[label_field].ravel()
    largest = np.finfo(labels.dtype).max if labels.dtype.kind == "f" else np.iinfo(labels.dtype).max
    in_part = valid & (labels >= 0) & (labels < largest) & ~np.isin(labels, list(ignore_labels))
    rows = np.flatnonzero(in_part)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    found, starts = np.unique(labels[rows], return_index=True)
    if (found % 1).any():
        raise InputError(
            f"the field {label_field!r} holds {found[found % 1 > 0][0]:g}, but labels must be whole numbers"
        )
    if len(found) > MOST_PARTS:
        raise InputError(
            f"the field {label_field!r} has {len(found)} different labels; the limit is {MOST_PARTS} parts"
        )
    if not len(found):
        raise InputError(f"no valid point belongs to a part: every {label_field!r} is background")
    return LabelledCloud(dict(zip(map(int, found), np.split(points[rows], starts[1:]))), points[valid & ~in_part])


def cloud_message(
    header: Header,
    points: np.ndarray,
    labels: np.ndarray,
    colours: np.ndarray | None = None,
    label_field: str = "label",
) -> PointCloud2:
    """`points` are (N, 3) or (height, width, 3); `colours` are (N, 3), from 0 to 1."""
    kinds = {"x": "f4", "y": "f4", "z": "f4", label_field: "u4"} | ({} if colours is None else {"rgb": "f4"})
    table = np.empty(labels.shape, [(name, f"<{kind}") for name, kind in kinds.items()])
    table["x"], table["y"], table["z"], table[label_field] = *np.moveaxis(points, -1, 0), labels
    if colours is not None:
        table["rgb"] = ((255 * colours).astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)).view(np.float32)
    height, width = np.atleast_2d(table).shape
    message = PointCloud2(header=header, height=height, width=width, is_dense=bool(np.isfinite(points).all()))
    message.fields = [
        PointField(name=n, offset=4 * i, datatype=DATATYPES[k], count=1) for i, (n, k) in enumerate(kinds.items())
    ]
    message.point_step, message.row_step = table.itemsize, table.itemsize * width
    message.data = array.array("B", table.tobytes())  # any other sequence is checked byte by byte
    return message
