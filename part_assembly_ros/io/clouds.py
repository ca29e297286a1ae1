"""Point clouds on disk: PCD, NPY and text tables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

AXES = ("x", "y", "z")
CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))
NUMBER_FIRST = re.compile(r'\s*"?[-+]?(\d|[.,]\d|nan\b|inf\b)', re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # (N, 3), invalid ones included
    colours: np.ndarray | None  # (N, 3) bytes
    fields: Mapping[str, np.ndarray]  # every other column, by its name in lower case


def read_pcd(path: Path) -> Cloud:
    import open3d as o3d  # slow to load, and only this format needs it

    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        attributes = o3d.t.io.read_point_cloud(str(path), format="pcd").point
    if "positions" not in attributes:
        raise ValueError("it has no points, is cut short, or is not a PCD file with the fields x, y and z")
    fields = {name.lower(): values.numpy() for name, values in attributes.items()}
    # Open3D fills the missing rows of a text file with whatever is in memory.
    _, is_text, rows = path.read_bytes().partition(b"DATA ascii")
    if is_text and rows.strip().count(b"\n") + 1 < len(fields["positions"]):
        raise ValueError(f"it is cut short: its header promises {len(fields['positions'])} points")
    return Cloud(fields.pop("positions"), fields.pop("colors", None), fields)


def read_npy(path: Path) -> Cloud:
    array = np.load(path, allow_pickle=False)
    if array.dtype.names:
        return cloud_of_columns({name: array[name].ravel() for name in array.dtype.names})
    if array.ndim not in (2, 3) or array.shape[-1] < 3 or array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype} of the shape {array.shape}; it must be (N, 3), or (N, 4) with labels")
    return cloud_of_table(array.reshape(-1, array.shape[-1]))


def read_text(path: Path) -> Cloud:
    """A point a line, under any title lines; the last of those may name the columns."""
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(" \t,;")]
    first = next((row for row, line in enumerate(lines) if NUMBER_FIRST.match(line) and len(cells(line)) > 2), None)
    if first is None:
        raise ValueError("no line holds the three numbers x, y and z")
    rows = [" ".join(cells(line)) for line in lines[first:] if not line.lstrip().startswith("#")]
    table = np.loadtxt(rows, ndmin=2)
    names = [name.lower() for name in cells(lines[first - 1].lstrip("#/ "))] if first else []
    if not set(AXES) <= set(names):
        if len(names) == table.shape[1] and not lines[first - 1].lstrip().startswith("#"):
            raise ValueError(f"its columns are {', '.join(names)}; three of them must be x, y and z")
        return cloud_of_table(table)
    if len(names) != table.shape[1]:
        raise ValueError(f"its header names {len(names)} columns, and its rows have {table.shape[1]}")
    return cloud_of_columns(dict(zip(names, table.T)))


def cells(line: str) -> list[str]:
    """Between semicolons or tabs, a comma is a decimal mark. An empty cell is a missing number."""
    line = line.replace('"', "").strip()
    separator = next((mark for mark in ";\t," if mark in line), None)
    return [cell.strip().replace(",", ".") or "nan" for cell in line.rstrip(",;").split(separator)]


def cloud_of_table(table: np.ndarray) -> Cloud:
    """Unnamed columns: x, y, z and, if there is just one more and it holds whole numbers, the label."""
    last = np.nan_to_num(table[:, -1])
    labelled = table.shape[1] == 4 and (last == last.round()).all()
    return Cloud(table[:, :3], None, {"label": table[:, 3]} if labelled else {})


def cloud_of_columns(columns: Mapping[str, np.ndarray]) -> Cloud:
    fields = {name.lower(): values for name, values in columns.items()}
    if not set(AXES) <= set(fields):
        raise ValueError(f"its columns are {', '.join(columns)}; three of them must be x, y and z")
    points = np.column_stack([fields.pop(axis) for axis in AXES])
    for names in CHANNELS:
        if set(names) <= set(fields):
            colours = np.nan_to_num(np.column_stack([fields.pop(name) for name in names]))
            fractions = colours.dtype.kind == "f" and colours.max(initial=0) <= 1
            return Cloud(points, (colours * 255 if fractions else colours).round().astype(np.uint8), fields)
    return Cloud(points, None, fields)
