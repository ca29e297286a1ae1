"""PointCloud2 to arrays and back."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from sensor_msgs_py.point_cloud2 import create_cloud, dtype_from_fields
from std_msgs.msg import Header

from ..clouds import FARTHEST, MOST_PARTS, MOST_POINTS, background_sample
from ..errors import InputError
from ..preparation.clustering import find_parts
from ..settings import Settings
from .viewpoint import camera_centre

DATATYPES = {"u4": PointField.UINT32, "f4": PointField.FLOAT32}
USUAL_FIELD = Settings.label_field
CAMERA_POINTS = 200  # of the parts, and as many of the background, from which the camera is found


@dataclass(frozen=True, eq=False)
class LabelledCloud:
    parts: dict[int, np.ndarray]
    background: np.ndarray  # a sample, in random order
    viewpoint: np.ndarray  # (3,) the camera if the cloud's layout tells where it was, else the frame's origin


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


def measured(table: np.ndarray) -> np.ndarray:
    """Which points are measurements: drivers mark a missing depth by NaN, infinity or the origin."""
    with np.errstate(invalid="ignore", over="ignore"):
        x, y, z = (np.abs(table[axis], dtype=np.result_type(table.dtype[axis], np.float32)) for axis in "xyz")
        reach = x + y + z
    return (reach > 0) & (reach < FARTHEST)


def positions(table: np.ndarray) -> np.ndarray:
    points = np.empty((*table.shape, 3))
    with np.errstate(invalid="ignore"):
        points[..., 0], points[..., 1], points[..., 2] = table["x"], table["y"], table["z"]
    return points


def read_unlabelled(message: PointCloud2) -> LabelledCloud:
    image = columns(message, "xyz")
    if not len(pixels := np.argwhere(valid := measured(image))):
        raise InputError("the cloud has no valid point: all are NaN, infinite or at the origin")
    points, camera, step = positions(image)[valid], None, len(pixels) // (2 * CAMERA_POINTS) + 1
    if len(image) > 1 and "optical" not in message.header.frame_id:
        camera = camera_centre(points[::step], pixels[::step])
    viewpoint = np.zeros(3) if camera is None else camera
    try:
        parts, rest = find_parts(points, viewpoint)
    except InputError as error:
        fields = ", ".join(field.name for field in message.fields)
        raise InputError(f"the cloud has no field {USUAL_FIELD!r}; it has {fields}. Without labels: {error}") from None
    return LabelledCloud(parts, background_sample(rest), viewpoint)


def read_cloud(message: PointCloud2, label_field: str, ignore_labels: Collection[int]) -> LabelledCloud:
    """A cloud without labels is clustered, unless the user has named a field of their own for them."""
    if label_field == USUAL_FIELD and all(field.name != label_field for field in message.fields):
        return read_unlabelled(message)
    image = columns(message, list(dict.fromkeys(["x", "y", "z", label_field])))
    # As whole records, which numpy copies many times faster than it does structures.
    records = image.view(f"V{image.itemsize}").ravel()
    table = records.view(image.dtype)

    def points_at(rows: np.ndarray) -> np.ndarray:
        return positions(records.take(rows).view(image.dtype))

    if not (valid := measured(table)).any():
        raise InputError("the cloud has no valid point: all are NaN, infinite or at the origin")
    labels = np.ascontiguousarray(table[label_field])
    largest = np.finfo(labels.dtype).max if labels.dtype.kind == "f" else np.iinfo(labels.dtype).max
    in_part = valid & (labels >= 0) & (labels < largest)
    for label in ignore_labels:
        in_part &= labels != label
    rows = np.flatnonzero(in_part)
    if not len(rows):
        raise InputError(f"no valid point belongs to a part: every {label_field!r} is background")
    rows = rows[np.argsort(labels[rows], kind="stable")]
    ordered = labels[rows]
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    found = ordered[np.r_[0, starts]]
    if (found % 1).any():
        raise InputError(
            f"the field {label_field!r} holds {found[found % 1 > 0][0]:g}, but labels must be whole numbers"
        )
    if len(found) > MOST_PARTS:
        raise InputError(
            f"the field {label_field!r} has {len(found)} different labels; the limit is {MOST_PARTS} parts"
        )
    rest = background_sample(np.flatnonzero(valid & ~in_part))
    camera = None
    if len(image) > 1 and "optical" not in message.header.frame_id:
        some = np.r_[rows[:: len(rows) // CAMERA_POINTS + 1], rest[:CAMERA_POINTS]]
        camera = camera_centre(points_at(some), np.column_stack(np.divmod(some, image.shape[1])))
    parts = dict(zip(map(int, found), np.split(points_at(rows), starts)))
    return LabelledCloud(parts, points_at(rest), np.zeros(3) if camera is None else camera)


def cloud_message(
    header: Header,
    points: np.ndarray,
    labels: np.ndarray | None,
    colours: np.ndarray | None = None,
    label_field: str = "label",
) -> PointCloud2:
    """`points` are (N, 3) or (height, width, 3); `colours` are (N, 3), from 0 to 1."""
    kinds = dict.fromkeys("xyz", "f4") | ({} if labels is None else {label_field: "u4"})
    kinds |= {} if colours is None else {"rgb": "f4"}
    table = np.empty(points.shape[:-1], [(name, f"<{kind}") for name, kind in kinds.items()])
    table["x"], table["y"], table["z"] = np.moveaxis(points, -1, 0)
    if labels is not None:
        table[label_field] = labels
    if colours is not None:
        table["rgb"] = ((255 * colours).astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)).view(np.float32)
    fields = [
        PointField(name=n, offset=4 * i, datatype=DATATYPES[k], count=1) for i, (n, k) in enumerate(kinds.items())
    ]
    message = create_cloud(header, fields, table.ravel())  # flat, since it would take the rows for the width
    message.height, message.width = np.atleast_2d(table).shape
    message.row_step, message.is_dense = table.itemsize * message.width, bool(np.isfinite(points).all())
    return message
