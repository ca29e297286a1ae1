"""Depth images become the points that were projected, and RViz hears what the nodes say."""

import array
from pathlib import Path

import numpy as np
import pytest
import yaml
from rclpy.qos import DurabilityPolicy, QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest
from std_msgs.msg import Header

from part_assembly_ros import InputError
from part_assembly_ros.ros.images import points_of
from part_assembly_ros.ros.inbox import LATCHED
from part_assembly_ros.ros.label_cloud import LabelCloud
from part_assembly_ros.ros.messages import TOPICS

RAW = [700.0, 0, 300, 0, 710, 250, 0, 0, 1]
RECTIFIED = np.array([[500.0, 0, 322, -25], [0, 505, 238, 0], [0, 0, 1, 0]])  # of a stereo pair's second camera


def image(values, encoding="32FC1", frame="optical"):
    height, width = values.shape
    data = array.array("B", values.tobytes())
    return Image(header=Header(frame_id=frame), height=height, width=width, encoding=encoding, data=data)


def camera(**more):
    return CameraInfo(width=640, height=480, k=np.array(RAW), p=RECTIFIED.ravel(), **more)


@pytest.mark.parametrize(
    ("more", "shape", "first", "last"),
    [
        ({}, (480, 640), (0, 0), (639, 479)),
        ({}, (240, 320), (0.5, 0.5), (638.5, 478.5)),
        ({"binning_x": 3, "binning_y": 1}, (480, 213), (1, 0), (637, 479)),
        (
            {"roi": RegionOfInterest(x_offset=100, y_offset=40, width=200, height=300)},
            (300, 200),
            (100, 40),
            (299, 339),
        ),
        (
            {"binning_x": 2, "binning_y": 2, "roi": RegionOfInterest(x_offset=100, y_offset=40, width=200, height=300)},
            (150, 100),
            (100.5, 40.5),
            (298.5, 338.5),
        ),
    ],
)
def test_points_project_back_through_p_onto_their_pixels_of_the_whole_sensor(more, shape, first, last):
    corners = points_of(image(np.full(shape, 1.5, "f4")), camera(**more))[[0, -1], [0, -1]]
    projected = np.c_[corners, [1, 1]] @ RECTIFIED.T
    np.testing.assert_allclose(projected, 1.5 * np.c_[[first, last], [1, 1]], atol=1e-3)


def test_a_crop_that_the_camera_info_does_not_describe_is_refused():
    with pytest.raises(InputError, match="400 x 400.*640 x 480.*region of interest"):
        points_of(image(np.ones((400, 400), "f4")), camera())


def test_labels_in_another_frame_than_the_depth_are_refused(ros):
    node, depth, labels = LabelCloud(), image(np.ones((48, 64), "f4")), np.ones((48, 64), "u1")
    node.camera = camera()
    try:
        for frame in "optical", "/optical", "":
            assert node.labelled(depth, image(labels, "mono8", frame)).width == 64
        with pytest.raises(InputError, match="'colour' and the depth in 'optical'"):
            node.labelled(depth, image(labels, "mono8", "colour"))
    finally:
        node.destroy_node()


def test_rviz_hears_each_publisher_even_if_it_starts_later():
    config = yaml.safe_load((Path(__file__).parents[1] / "config/assemble.rviz").read_text())
    asked = {}
    for topic in [display["Topic"] for display in config["Visualization Manager"]["Displays"] if "Topic" in display]:
        durability, reliability = (
            topic[f"{kind} Policy"].upper().replace(" ", "_") for kind in ("Durability", "Reliability")
        )
        profile = QoSProfile(
            depth=1, durability=DurabilityPolicy[durability], reliability=ReliabilityPolicy[reliability]
        )
        asked.setdefault(topic["Value"].removeprefix("assembly/"), []).append(profile)
    assert set(asked) <= {"parts", "meshes", *TOPICS}
    assert all(LATCHED in profiles for profiles in asked.values())
    assert any(qos_check_compatible(QoSProfile(depth=1), one)[0] != QoSCompatibility.ERROR for one in asked["parts"])
