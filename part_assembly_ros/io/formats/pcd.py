"""PCL's point cloud files, by pypcd4."""

import io
import re
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud

from ..node import CHANNELS, Node, check_size, cloud_node

DATA = re.compile(rb"^DATA[ \t]+(\w+)[ \t]*\r?\n", re.MULTILINE)
MOST_COLUMNS = 4096  # PCL's longest descriptor has 1,980


def read(path: Path) -> list[Node]:
    content = path.read_bytes()
    if not (data := DATA.search(content)):
        raise ValueError("it has no PCD header")
    header, body = completed_header(content[: data.start()]), content[data.end() :]
    if data[1] == b"ascii":  # pypcd4 takes exactly one space between numbers
        body = b"\n".join(b" ".join(line.split()) for line in body.splitlines())
    elif data[1] == b"binary_compressed":
        check_size(int.from_bytes(body[4:8], "little"))
    cloud = PointCloud.from_fileobj(io.BytesIO(header + data[0] + body))  # type: ignore[arg-type]
    rows = np.atleast_1d(cloud.pc_data)
    if len(rows) != cloud.metadata.points:
        raise ValueError(f"it has {len(rows):,} points, and its header promises {cloud.metadata.points:,}")
    columns = {name: rows[name] for name in rows.dtype.names if not name.startswith("#")}  # pypcd4's mark for padding
    for name in "rgb", "rgba":
        if name in columns and columns[name].itemsize == 4:
            packed = columns.pop(name).view(np.uint32)
            columns |= {channel: packed >> shift & 255 for channel, shift in zip(CHANNELS[0], (16, 8, 0))}
    return [cloud_node(path.stem, columns, np.array(cloud.metadata.viewpoint[:3]))]


def completed_header(header: bytes) -> bytes:
    """As version 0.7, the only one that pypcd4 takes, would have it. Older ones may leave lines out."""
    rows = [line.split() for line in header.splitlines()]
    lines = {row[0]: row[1:] for row in rows if len(row) > 1 and not row[0].startswith((b"#", b"VERSION"))}
    if missing := [key.decode() for key in (b"FIELDS", b"SIZE", b"TYPE", b"WIDTH") if key not in lines]:
        raise ValueError(f"its header has no line {missing[0]}")
    points = int(lines[b"WIDTH"][0]) * int(lines.get(b"HEIGHT", [b"1"])[0])
    lines = {b"COUNT": [b"1"] * len(lines[b"FIELDS"]), b"POINTS": [b"%d" % points]} | lines
    if (columns := sum(abs(int(count)) for count in lines[b"COUNT"])) > MOST_COLUMNS:
        raise ValueError(f"its points have {columns:,} values each; the limit is {MOST_COLUMNS:,}")
    check_size(columns * int(lines[b"POINTS"][0]))
    return b"".join(b" ".join([key, *values]) + b"\n" for key, values in lines.items())
