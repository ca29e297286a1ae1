"""Settings from a ROS 2 params file, read without ROS."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError

NODE = "assembler"
OTHER_NODES = ("label_cloud", "parts_publisher")
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")  # parameters that every node has


class Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as ROS does. PyYAML alone wants a point and a signed exponent."""


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_params(path: str | Path, node: str = NODE, namespace: str | None = None) -> dict[str, Any]:
    """The values under `/**` and under the node's name, the latter winning. A `namespace` of None matches any."""
    try:
        document = yaml.load(Path(path).expanduser().read_bytes(), Loader)
    except OSError as error:
        raise InputError(f"cannot read the params file {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    sections = list(_sections(document, (), path))
    chosen = [
        (key[-1] == node, values)
        for key, values in sections
        if key[-1] in (node, "*", "**") and (namespace is None or "**" in key or _within(key[:-1], namespace))
    ]
    if not chosen and node == NODE and not (sections and all(key[-1] in OTHER_NODES for key, _ in sections)):
        found = ", ".join("/".join(key) for key, _ in sections) or "nothing"
        raise InputError(f"{path} has no ros__parameters under '/**' or '{node}' in this namespace; it has {found}")
    return {name: value for _, values in sorted(chosen, key=lambda pair: pair[0]) for name, value in values.items()}


def settings_in(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if str(name).split(".")[0] not in ROS_OWN}


def _within(key: tuple[str, ...], namespace: str) -> bool:
    names = [name for name in namespace.split("/") if name]
    return not key or (len(key) == len(names) and all(own in ("*", name) for own, name in zip(key, names)))


def _sections(tree: Any, key: tuple[str, ...], path: str | Path) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if not isinstance(tree, dict):
        where = repr("/".join(key)) if key else "its content"
        raise InputError(
            f"{path}: settings belong under '/**:' and then 'ros__parameters:', but {where} is outside that"
        )
    for name, branch in tree.items():
        if name == "ros__parameters" and key and isinstance(branch or {}, dict):
            yield key, branch or {}
        else:
            yield from _sections(branch, key + tuple(filter(None, str(name).split("/"))), path)
