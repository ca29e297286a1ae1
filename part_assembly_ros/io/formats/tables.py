"""Clouds as tables: NPY, and text with a point a line."""

from __future__ import annotations

import csv
import re
from pathlib import Path

import numpy as np

from ..node import AXES, Node, cloud_node

NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
SAMPLE_ROWS = 20  # a column with no number in so many rows is one of words
SPACED, QUOTED = re.compile(r"\d +[-+]?\d"), re.compile(r'"[^"]*"')
BLANK = " \t,;"


type Columns = dict[str, np.ndarray]


def read(path: Path) -> list[Node]:
    return [cloud_node(path.stem, read_npy(path) if path.suffix.lower() == ".npy" else read_text(path))]


def read_npy(path: Path) -> Columns:
    array = np.load(path, allow_pickle=False)
    if array.dtype.names:
        return {name: array[name].ravel() for name in array.dtype.names}
    if array.ndim not in (2, 3) or array.shape[-1] < 3 or array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype} of the shape {array.shape}; it must be (N, 3), or (N, 4) with labels")
    return columns_of(array.reshape(-1, array.shape[-1]))


def read_text(path: Path) -> Columns:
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
        return {names[column]: values for column, values in zip(numeric, table.T) if column < len(names)}
    if titles and len(titles[-1]) == width and not above[-1].startswith("#"):
        raise ValueError(f"its columns are {', '.join(titles[-1])}; three of them must be x, y and z")
    return columns_of(table)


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


def columns_of(table: np.ndarray) -> Columns:
    """Unnamed columns: x, y, z and, if there is just one more and it holds whole numbers, the label."""
    last = np.nan_to_num(table[:, -1])
    labelled = table.shape[1] == 4 and (last == last.round()).all()
    return dict(zip([*AXES, "label"] if labelled else AXES, table.T))
