"""Point clouds on disk: PCD, NPY and text tables."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..geometry.open3d import load_open3d

AXES = ("x", "y", "z")
CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
SAMPLE_ROWS = 20  # a column with no number in so many rows is one of words
SPACED, QUOTED = re.compile(r"\d +[-+]?\d"), re.compile(r'"[^"]*"')
BLANK = " \t,;"


@dataclass(frozen=True, eq=False)
class Cloud:
    points: np.ndarray  # (N, 3), invalid ones included
    colours: np.ndarray | None  # (N, 3) bytes
    fields: Mapping[str, np.ndarray]  # every other column, by its name in lower case


def read_pcd(path: Path) -> Cloud:
    o3d = load_open3d()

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
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    first = next((row for row, line in enumerate(lines) if sum(map(is_number, cells(line))) > 2), None)
    if first is None:
        raise ValueError("no line holds the three numbers x, y and z")
    width, sample = len(cells(lines[first])), [cells(line) for line in lines[first : first + SAMPLE_ROWS]]
    while first and len(row := cells(lines[first - 1])) == width and sum(map(is_number, row)) == 2:
        first -= 1  # a point with a damaged number, not a title
    numeric = sorted({column for row in sample for column, cell in enumerate(row[:width]) if is_number(cell)})
    try:  # a plain table of numbers is read many times faster at once
        table = np.loadtxt(lines[first:], delimiter=separator_in(lines[first]), ndmin=2, comments="# ")
    except ValueError:
        rows = ((number, line) for number, line in enumerate(lines[first:], first + 1) if cells(line))
        table = np.array([numbers_in(number, line, width, numeric) for number, line in rows])
    above = [line for line in lines[:first] if line.strip(BLANK)]
    titles = [cells(line.lower().lstrip("#/ ")) for line in above]
    if names := next((names for names in titles if set(AXES) <= set(names)), None):
        if len(names) <= numeric[-1] and separator_in(lines[first]) == "," and "." not in lines[first]:
            raise ValueError(
                f"line {first + 1} has {width} columns, and the header {len(names)}; is a comma inside a number?"
            )
        return cloud_of_columns(
            {names[column]: values for column, values in zip(numeric, table.T) if column < len(names)}
        )
    if titles and len(titles[-1]) == width and not above[-1].startswith("#"):
        raise ValueError(f"its columns are {', '.join(titles[-1])}; three of them must be x, y and z")
    return cloud_of_table(table)


def numbers_in(number: int, line: str, width: int, columns: list[int]) -> list[float]:
    row = cells(line)
    if line.rstrip().endswith((",", ";")) or line.endswith("\t"):  # its last cells are empty
        row += [""] * (width - len(row))
    if len(row) != width:
        raise ValueError(f"line {number} has {len(row)} columns, and the first point has {width}: {line[:80]!r}")
    for column in columns:
        if row[column] and not is_number(row[column]):
            raise ValueError(f"line {number} has {row[column][:40]!r} where a plain number such as -1250.5 belongs")
    return [float(row[column].replace(",", ".") or "nan") for column in columns]


def is_number(cell: str) -> bool:
    """A comma that is left in a cell is a decimal mark."""
    return NUMBER.fullmatch(cell) is not None


def separator_in(line: str) -> str | None:
    """None stands for spaces."""
    bare = QUOTED.sub("q", line)
    return next((mark for mark in ";\t" if mark in bare), "," if "," in bare and not SPACED.search(bare) else None)


def cells(line: str) -> list[str]:
    """Without the empty ones at the end; none for a comment."""
    if line.startswith("# ") or not (line := line.rstrip(BLANK)):
        return []
    if separator := separator_in(line):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    return line.replace('"', "").split()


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
