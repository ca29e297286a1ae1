"""The assembler, and on request a source of parts and RViz. An argument that is left out changes nothing."""

from __future__ import annotations

import glob
import os
import shlex
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.utilities import prefix_namespace

from part_assembly_ros import InputError, Settings
from part_assembly_ros.io.params import NODE, read_params, settings_in

PACKAGE = "part_assembly_ros"
ARGUMENTS = {
    "params_file": "A YAML file of settings, such as a copy of config/assemble.yaml.",
    "method": "auto, pose_diffusion, zero_shot, matching or reference.",
    "reference": "A file of the finished object.",
    "category": "What is being built, such as chair or table.",
    "input": "Publish these files as the parts: a file, a folder, a pattern, or several with spaces or commas between.",
    "unit": "The unit of the input files: m, cm, mm or in.",
    "demo": "Publish generated parts: true, pot, table or gearbox.",
    "labels": "A segmenter's label image topic, or none. Starts label_cloud, with depth and camera_info, or points.",
    "depth": "The depth image topic, aligned with the label image.",
    "camera_info": "The depth image's CameraInfo topic.",
    "points": "An organised cloud's topic, in place of depth and camera_info.",
    "rviz": "true starts RViz.",
    "namespace": "Put before every topic, service and frame.",
    "use_sim_time": "true or false.",
}
CAMERA_TOPICS = ("labels", "depth", "camera_info", "points")


def generate_launch_description() -> LaunchDescription:
    declared = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=lambda context: without_orphans(nodes(context)))])


def without_orphans(started: list[Node]) -> list[Node]:
    """On SIGTERM, as a supervisor sends it, launch would exit and leave its processes running."""

    def stop_them(*_: object) -> None:
        for node in started:
            if node.process_details and node.return_code is None:
                with suppress(ProcessLookupError):
                    os.kill(node.process_details["pid"], signal.SIGTERM)

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, stop_them)
    return started


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: value for name in ARGUMENTS if (value := context.launch_configurations[name])}
    namespace, file = given.get("namespace", ""), given.get("params_file")
    # A launch file that includes this one may have pushed a namespace, in which ours then lies.
    full_namespace = prefix_namespace(context.launch_configurations.get("ros_namespace"), namespace or None) or ""
    params = read_params(file, NODE, full_namespace) if file else {}
    params |= {name: given[name] for name in ("method", "reference", "category") if name in given}
    if "use_sim_time" in given:
        params["use_sim_time"] = switch(given, "use_sim_time")
    settings = Settings.of(settings_in(params))
    if not settings.order:  # ROS cannot type an empty list
        params.pop("order", None)
    clock = {"use_sim_time": params.get("use_sim_time", False)}

    def ours(name: str, values: dict[str, Any], **options: Any) -> Node:
        values = (read_params(file, name, full_namespace) if file and name != NODE else {}) | values
        return Node(
            package=PACKAGE,
            executable=name,
            namespace=namespace or None,
            parameters=[{key: typed(value) for key, value in values.items()}],
            output="screen",
            on_exit=lambda event, context: stop_on_failure(name, event.returncode, context),
            **options,
        )

    started, source = [ours(NODE, params | clock)], clock | {"label_field": settings.label_field}
    if "input" in given:
        files = {"files": file_list(given["input"]), "ignore_labels": settings.ignore_labels}
        started.append(ours("parts_publisher", source | files | {"unit": given.get("unit", "")}))
    elif (demo := given.get("demo", "false").lower()) != "false":
        furniture = settings.category or settings.method in ("pose_diffusion", "zero_shot")
        started.append(
            ours("parts_publisher", source | {"object": demo if demo != "true" else "table" if furniture else "pot"})
        )
    if given.get("labels") == "none":
        source["segmenter"] = False
        del given["labels"]
        given.setdefault("depth", "depth")
    if remappings := [(topic, given[topic]) for topic in CAMERA_TOPICS if topic in given]:
        started.append(ours("label_cloud", source, remappings=remappings))
    if switch(given, "rviz"):
        view = ["-d", str(Path(get_package_share_directory(PACKAGE)) / "config/assemble.rviz")]
        view += ["-f", settings.fixed_frame] if settings.fixed_frame else []
        started.append(
            Node(package="rviz2", executable="rviz2", namespace=namespace or None, arguments=view, parameters=[clock])
        )
    return started


def switch(given: dict[str, str], name: str) -> bool:
    if (word := given.get(name, "false").lower()) not in ("true", "false"):
        raise InputError(f"{name} must be true or false, not {given[name]!r}")
    return word == "true"


def typed(value: Any) -> Any:
    """Text stays text, even if it reads as a number. ROS cannot type an empty list; -1 is background anyway."""
    if isinstance(value, str):
        return ParameterValue(value, value_type=str)
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], str):
        return ParameterValue(list(value), value_type=list[str])
    return list(value or [-1]) if isinstance(value, (list, tuple)) else value


def file_list(text: str) -> list[str]:
    if Path(text).expanduser().exists():
        return [str(Path(text).expanduser())]
    words = [word.strip() for word in text.split(",")] if "," in text else shlex.split(text)
    return [file for word in filter(None, words) for file in sorted(glob.glob(word)) or [word]]


def stop_on_failure(name: str, status: int, context: LaunchContext) -> None:
    """Only an exception makes `ros2 launch` exit with a status other than 0."""
    if status not in (0, -2, -15) and not context.is_shutdown:
        raise RuntimeError(f"the {name} node stopped with status {status}")
