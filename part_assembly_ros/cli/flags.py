"""The settings as command-line flags."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import Any

from ..settings import Settings

TRUTH = {"true": True, "false": False}


def declare_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings", "The same as the node's. A flag overrides the params file.")
    group.add_argument("--params-file", metavar="FILE", help="A ROS 2 params file.")
    group.add_argument("--namespace", help="Whose settings to take, if the params file has those of several cells.")
    for spec in fields(Settings):
        kind = type(spec.default)
        extra: dict[str, Any] = {"type": kind, "metavar": "|".join(spec.metadata["choices"]) or spec.name.upper()}
        if kind is bool:
            extra = {
                "type": lambda word: TRUTH.get(word.lower(), word),
                "nargs": "?",
                "const": True,
                "metavar": "true|false",
            }
        elif kind is tuple:
            item = spec.metadata["item"]
            extra = {"type": item, "nargs": "*", "metavar": {int: "LABEL", str: "NAME", float: "NUMBER"}[item]}
        group.add_argument(f"--{spec.name.replace('_', '-')}", help=spec.metadata["meaning"], **extra)
    parser.add_argument("--unit", choices=["m", "cm", "mm", "in"], help="of the files (default: their own, else m)")


def chosen_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that the user gave, checked."""
    from ..io.params import read_params, settings_in

    file = arguments.params_file
    values = settings_in(read_params(file, namespace=arguments.namespace)) if file else {}
    values |= {spec.name: value for spec in fields(Settings) if (value := getattr(arguments, spec.name)) is not None}
    Settings.of(values)
    return values
