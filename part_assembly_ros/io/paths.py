"""From what a user typed to a file on disk."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from ..errors import InputError

PathLike = str | os.PathLike[str]


def resolve(location: PathLike) -> Path:
    """The existing file or folder that a path, a `file://` URL or a `package://` URL names."""
    text = os.fspath(location)
    if text.startswith("package://"):
        package, _, inside = text.removeprefix("package://").partition("/")
        path = share_folder(package, text) / inside
    elif text.startswith("file://"):
        path = Path(unquote(text.removeprefix("file://")))
    else:
        path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises on an unknown user
    try:
        path.stat()
    except (OSError, ValueError) as error:
        cause = "no such file or folder" if isinstance(error, FileNotFoundError) else str(error)
        raise InputError(f"{text}: {cause}") from None
    return path


def share_folder(package: str, url: str) -> Path:
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if package and (folder := Path(prefix, "share", package)).is_dir():
            return folder
    raise InputError(f"{url}: no package {package!r} on AMENT_PREFIX_PATH; source the workspace that holds it")


def natural_order(name: str) -> list[str | int]:
    """A sort key under which part_2 comes before part_10."""
    return [int(run) if index % 2 else run.casefold() for index, run in enumerate(re.split(r"(\d+)", name))]
