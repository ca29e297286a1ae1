"""A Franka Panda with its hand as a MuJoCo model, from the URDF in the package example-robot-data."""

from __future__ import annotations

from importlib.metadata import distribution
from typing import Protocol
from xml.etree import ElementTree

import mujoco
import numpy as np

JOINTS = [f"panda_joint{number}" for number in range(1, 8)]
FINGERS = ["panda_finger_joint1", "panda_finger_joint2"]
BASE, TOOL = "panda_link0", "tool"  # the tool's frame is that of a grasp
ARM_ACTION, GRIPPER_ACTION = "arm_controller/follow_joint_trajectory", "gripper_controller/gripper_cmd"
READY = np.array([0, -0.3, 0, -2.2, 0, 1.9, np.pi / 4])  # the hand points down, in front of the base
ASIDE = np.array([0, -1.1, 0, -2.3, 0, 1.3, np.pi / 4])  # drawn back, out of the camera's view
STIFFNESS = np.array([3000.0, 3000, 3000, 2500, 2500, 2000, 2000])  # Nm/rad, of joint impedance control
WIDEST = 0.08  # metres
FINGER_SIZE = (0.046, 0.019, 0.026)  # for the setting of that name, with the bulge behind each pad

# Bits of MuJoCo's contact filter. A part meets the table with its hull, and all else with its convex pieces.
TABLE, PIECES, WELDED = 1, 2, 4


class Arm(Protocol):
    """What a driver offers. The joints yield to a load, with the STIFFNESS."""

    def joints(self) -> np.ndarray: ...

    def follow(self, times: np.ndarray, positions: np.ndarray) -> None:
        """(K,) seconds from now, and (K, 7) radians. Returns when the time is over, wherever the arm has got to."""

    def grip(self, opening: float, force: float) -> float:
        """Returns the opening that was reached."""


def panda_on_table() -> mujoco.MjSpec:
    """The arm stands at the origin, on the plane z = 0."""
    robots = distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots")
    urdf = ElementTree.parse(f"{robots}/panda_description/urdf/panda.urdf").getroot()
    for element in [*urdf.iter("link"), *urdf.iter("joint")]:
        for unused in [*element.findall("visual"), *element.findall("mimic")]:
            element.remove(unused)
    for mesh in urdf.iter("mesh"):
        mesh.set("filename", mesh.attrib["filename"].replace("package://example-robot-data/robots", str(robots)))
    ElementTree.SubElement(ElementTree.SubElement(urdf, "mujoco"), "compiler", fusestatic="false", strippath="false")
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(urdf, encoding="unicode"))
    for geom in spec.geoms:
        geom.contype, geom.conaffinity = TABLE * (geom.parent.name != BASE), PIECES | WELDED
    spec.body("panda_hand_tcp").add_site(name=TOOL)
    spec.worldbody.add_geom(
        name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2, 2, 1], contype=0, conaffinity=TABLE
    )
    return spec
