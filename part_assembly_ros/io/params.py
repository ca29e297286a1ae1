"""Settings from a ROS 2 params file, read as ROS reads it, without ROS."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError

NODE = "assembler"
OTHER_NODES = ("label_cloud", "parts_publisher")
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")  # parameters that every node has
MOST_SECTIONS = 10_000  # YAML's aliases multiply

type Key = tuple[str, ...]  # a node's full name, in which * stands for any one level, and ** for any number


class Loader(yaml.SafeLoader):
    """As for ROS, 1e-3 is a number and a date is text. PyYAML alone wants a point and a signed exponent."""


Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_params(path: str | Path, node: str = NODE, namespace: str | None = None) -> dict[str, Any]:
    """The values of every section that matches the node, a later one winning.

    A `namespace` of None stands for the only one that the file has settings for.
    """
    sections = _read_sections(path)
    if namespace is None:
        namespace = _only_namespace(sections, node, path)
    name = (*_levels(namespace), node)
    keys = [key for key in sections if _matches(key, name)]
    if all(set(key[:-1]) <= {"**"} for key in keys):
        # Nothing is addressed to this namespace. ROS would ignore the node's bare name in one; we take it as meant.
        keys = [key for key in sections if key in keys or _matches(key, (node,))]
    if not keys and node == NODE and not (sections and all(key[-1] in OTHER_NODES for key in sections)):
        found = ", ".join("/".join(key) for key in sections) or "nothing"
        raise InputError(f"{path} has no ros__parameters under '/**' or '{node}' in this namespace; it has {found}")
    return {setting: value for key in keys for setting, value in sections[key].items()}


def settings_in(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if str(name).split(".")[0] not in ROS_OWN}


def _levels(name: str) -> Key:
    return tuple(filter(None, name.split("/")))


def _matches(key: Key, name: Key) -> bool:
    reached = {0}  # how many of the name's levels the key so far can stand for
    for level in key:
        if level == "**":
            reached = set(range(min(reached, default=len(name) + 1), len(name) + 1))
        else:
            reached = {count + 1 for count in reached if count < len(name) and level in ("*", name[count])}
    return len(name) in reached


def _only_namespace(keys: Collection[Key], node: str, path: str | Path) -> str:
    addressed = [key[:-1] for key in keys if key[-1] in (node, "*", "**") and key[0] != "**"]
    namespaces = sorted({"/" + "/".join(level for level in levels if level != "**") for levels in addressed})
    if len(namespaces) > 1:
        raise InputError(f"{path} has settings for {' and '.join(namespaces)}; choose one with --namespace")
    return namespaces[0] if namespaces else ""


def _read_sections(path: str | Path) -> dict[Key, dict[str, Any]]:
    """In the order in which they first appear. A key may come twice, which PyYAML's own mappings would hide."""
    try:
        loader = Loader(Path(path).expanduser().read_bytes())
        found = list(islice(_sections(loader, loader.get_single_node(), (), path), MOST_SECTIONS + 1))
    except OSError as error:
        raise InputError(f"cannot read the params file {path}: {error.strerror}") from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if len(found) > MOST_SECTIONS:
        raise InputError(f"{path} has more than {MOST_SECTIONS:,} sections")
    sections: dict[Key, dict[str, Any]] = {}
    for key, values in found:
        if values is not None:
            sections.setdefault(key, {}).update(values)
    return sections


def _sections(loader: Loader, tree: Any, key: Key, path: str | Path) -> Iterator[tuple[Key, dict[str, Any] | None]]:
    """Every mapping's key, with its values if it holds ros__parameters."""
    if not isinstance(tree, yaml.MappingNode):
        where = repr("/".join(key)) if key else "its content"
        raise InputError(
            f"{path}: settings belong under '/**:' and then 'ros__parameters:', but {where} is outside that"
        )
    yield key, None
    loader.flatten_mapping(tree)
    for name_node, branch in tree.value:
        name = loader.construct_scalar(name_node)
        if (
            name == "ros__parameters"
            and key
            and isinstance(values := loader.construct_object(branch, True) or {}, dict)
        ):
            yield key, values
        else:
            yield from _sections(loader, branch, key + _levels(name), path)
