"""The settings as a node's parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from ..io.params import settings_in
from ..settings import Settings


def declare_settings(node: Node) -> dict[str, Any]:
    """The node must have declared its overrides automatically: only so does a misspelt key come to light."""
    given = values_of(node.get_parameters(list(node.get_parameters_by_prefix(""))))
    settings = Settings.of(given)
    for spec in fields(Settings):
        if node.has_parameter(spec.name):
            node.undeclare_parameter(spec.name)
        # Typed dynamically, so that an integer is accepted for a float; Settings checks the type.
        descriptor = ParameterDescriptor(description=spec.metadata["meaning"], dynamic_typing=True)
        descriptor.additional_constraints = ", ".join(spec.metadata["choices"])
        value = getattr(settings, spec.name)
        node.declare_parameter(spec.name, list(value) if isinstance(value, tuple) else value, descriptor, True)
    return given


def values_of(parameters: Iterable[Parameter]) -> dict[str, Any]:
    values = settings_in({parameter.name: parameter.value for parameter in parameters})
    lists = {spec.name for spec in fields(Settings) if spec.metadata["item"]}
    # ROS hands over an empty list as no value.
    return {name: () if value is None and name in lists else value for name, value in values.items()}
