"""Point clouds on disk: PCD, NPY and text tables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

AXES = ("x", "y", "z")
CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
SAMPLE_ROWS = 20  # a column with no number in so many rows is one of words
SPACED = re.compile(r"\d +[-+]?\d")


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # (N, 3), invalid ones included
    colours: np.ndarray | None  # (N, 3) bytes
    fields: Mapping[str, np.ndarray]  # every other column, by its name in lower case


def read_pcd(path: Path) -> Cloud:
    import open3d as o3d  # slow to load, and only this format needs it

    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        attributes = o3d.t.io.read_point_cloud(path, format="pcd").point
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
    """A point a line, under any title lines, of which one may name the columns. Columns of words are left out."""
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(" \t,;")]
    first = next((row for row, line in enumerate(lines) if sum(map(is_number, cells(line))) > 2), None)
    if first is None:
        raise ValueError("no line holds the three numbers x, y and z")
    width, sample = len(cells(lines[first])), [cells(line) for line in lines[first : first + SAMPLE_ROWS]]
    numeric = sorted({column for row in sample for column, cell in enumerate(row[:width]) if is_number(cell)})

    def tabbed(line: str) -> str:
        if len(row := cells(line)) != width and not line.startswith("# "):
            raise ValueError(f"the line {line[:80]!r} has {len(row)} columns, and the first has {width}")
        return "\t".join(row)

    table = np.loadtxt(map(tabbed, lines[first:]), delimiter="\t", usecols=numeric, ndmin=2, comments="# ")
    titles = [cells(line.lower().lstrip("#/ ")) for line in lines[:first]]
    if names := next((names for names in titles if set(AXES) <= set(names)), None):
        return cloud_of_columns(
            {names[column]: values for column, values in zip(numeric, table.T) if column < len(names)}
        )
    if titles and len(titles[-1]) == width and not lines[first - 1].startswith("#"):
        raise ValueError(f"its columns are {', '.join(titles[-1])}; three of them must be x, y and z")
    return cloud_of_table(table)


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def cells(line: str) -> list[str]:
    """A comma is a decimal mark where something else separates the numbers. An empty cell is a missing number."""
    if line.startswith("# "):
        return [line]
    line = line.replace('"', "").strip()
    separator = next((mark for mark in ";\t" if mark in line), "," if "," in line and not SPACED.search(line) else None)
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
