"""Clouds and images as drivers and segmenters really send them."""

import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from objects import Camera
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from sensor_msgs_py.point_cloud2 import read_points
from std_msgs.msg import Header

from part_assembly_ros import InputError
from part_assembly_ros.geometry.rigid import motion_of
from part_assembly_ros.ros.clouds import cloud_message, read_cloud
from part_assembly_ros.ros.images import NO_PART, labels_of, points_of
from part_assembly_ros.ros.poses import pose_of

DATATYPES = {code: number for number, code in enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], 1)}
POINTS = np.arange(1.0, 73).reshape(24, 3) / 8
LABELS = np.tile([0, 3, 100, 3], 6)


def message(
    points=POINTS, labels=LABELS, order="x y z label", real="f4", label="u4", gap=0, height=1, padding=0, big=False
):
    kinds = [{"label": label, "rgb": "f4"}.get(name, real) for name in order.split()]
    ends = np.cumsum([int(kind[1]) + gap for kind in kinds]).tolist()
    layout = {
        "names": order.split(),
        "formats": ["<>"[big] + k for k in kinds],
        "offsets": [0, *ends[:-1]],
        "itemsize": ends[-1],
    }
    table = np.zeros(len(points), layout)
    for name, values in zip(["x", "y", "z", "label", "rgb"], [*points.T, labels, np.nan]):
        if name in order.split():
            table[name] = values
    rows = np.pad(table.view("u1").reshape(height, -1), [(0, 0), (0, padding)], constant_values=255)
    fields = [
        PointField(name=n, offset=o, datatype=DATATYPES[k], count=1)
        for n, o, k in zip(order.split(), layout["offsets"], kinds)
    ]
    return PointCloud2(
        height=height, width=len(points) // height, fields=fields, point_step=ends[-1], row_step=rows.shape[1],
        is_bigendian=big, is_dense=True, data=array.array("B", rows.tobytes()),
    )  # fmt: skip


def assert_read_whole(cloud, points=POINTS, labels=LABELS):
    found = read_cloud(cloud, "label", [0])
    assert list(found.parts) == [3, 100]
    assert all(np.array_equal(found.parts[label], points[labels == label]) for label in found.parts)
    return found


@given(
    order=st.permutations(["x", "y", "z", "label", "rgb"]).map(" ".join),
    real=st.sampled_from(["f4", "f8"]),
    label=st.sampled_from(list(DATATYPES)),
    gap=st.integers(0, 5),
    height=st.sampled_from([1, 4, 24]),
    padding=st.integers(0, 9),
    big=st.booleans(),
)
def test_every_layout_gives_the_same_parts(**layout):
    cloud = message(**layout)
    before = bytes(cloud.data)
    assert sorted(assert_read_whole(cloud).background.tolist()) == POINTS[LABELS == 0].tolist()
    assert bytes(cloud.data) == before


@given(st.sampled_from([0, 6, 24 * 16]), st.sampled_from([0, 1]))
def test_careless_redundant_fields_are_not_believed(row_step, count):
    cloud = message(height=4)
    cloud.row_step = row_step
    for field in cloud.fields:
        field.count = count
    assert_read_whole(cloud)


@given(
    st.sampled_from([(np.nan,) * 3, (1, 1, np.nan), (np.inf, 0, 1), (0, 0, -np.inf), (0, 0, 0), (1, 1, 3e38)]),
    st.integers(0, 23),
)
def test_every_mark_of_missing_depth_is_dropped(mark, row):
    points, kept = POINTS.copy(), np.arange(24) != row
    points[row] = mark
    assert_read_whole(message(points), POINTS[kept], LABELS[kept])


@pytest.mark.parametrize(
    ("kind", "value"), [("u1", 255), ("u2", 65535), ("u4", 2**32 - 1), ("i4", -1), ("f4", np.nan), ("f4", -1)]
)
def test_negative_and_largest_labels_are_background(kind, value):
    assert len(assert_read_whole(message(labels=np.where(LABELS == 0, value, LABELS), label=kind)).background) == 6


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda cloud: cloud.fields.pop(), "no field 'label'; it has x, y, z"),
        (lambda cloud: setattr(cloud, "data", cloud.data[:-1]), "384 bytes"),
        (lambda cloud: setattr(cloud, "width", 0), "empty"),
        (lambda cloud: setattr(cloud, "width", 2**31), "the limit is"),
        (lambda cloud: setattr(cloud, "point_step", 8), "point size"),
        (lambda cloud: setattr(cloud.fields[0], "datatype", 99), "unknown type"),
    ],
)
def test_a_broken_cloud_is_refused_with_the_cause(change, words):
    cloud = message()
    change(cloud)
    with pytest.raises(InputError, match=words):
        read_cloud(cloud, "label", [0])


@pytest.mark.parametrize(
    ("cloud", "words"),
    [
        (message(POINTS * np.nan), "no valid point"),
        (message(labels=LABELS * 0), "background"),
        (message(labels=LABELS + 0.5, label="f4"), "whole numbers"),
    ],
)
def test_a_cloud_with_no_parts_is_refused_with_the_cause(cloud, words):
    with pytest.raises(InputError, match=words):
        read_cloud(cloud, "label", [0])


@given(st.tuples(*[st.sampled_from([-1, 0, 0.3, 1])] * 4).filter(any))
def test_a_pose_has_its_matrixs_quaternion(quaternion):
    turn = Rotation.from_quat(quaternion)
    pose = pose_of(motion_of(turn.as_matrix(), np.array([1, 2, 3])))
    found = [pose.orientation.x, pose.orientation.y, pose.orientation.z, pose.orientation.w]
    assert abs(turn.as_quat() @ found) == pytest.approx(1) and np.linalg.norm(found) == pytest.approx(1)
    assert (pose.position.x, pose.position.y, pose.position.z) == (1, 2, 3)


def viewpoint_of(points, labels):
    return read_cloud(cloud_message(Header(frame_id="base"), points, labels), "label", [0]).viewpoint


def test_an_organised_cloud_in_another_frame_shows_where_its_camera_was():
    camera, rng = Camera.looking_at((0.4, 0.2, 0), 1.5, 30, width=64, height=48, focal=50), np.random.default_rng(0)
    flat = -camera.pose[2, 3] / (camera.rays @ camera.pose[2, :3])
    labels = np.zeros((48, 64), int)
    labels[10:20, 20:40] = 3
    depth = flat - 0.03 * (labels > 0) + rng.normal(0, 0.001, flat.shape)
    depth[::7, ::5] = np.nan
    points = camera.points(depth).reshape(48, 64, 3)
    assert viewpoint_of(points, labels) == pytest.approx(camera.pose[:3, 3], abs=1e-3)
    for mute in camera.points(flat), rng.permutation(points.reshape(-1, 3)), np.ones((48 * 64, 3)):
        assert not viewpoint_of(mute.reshape(48, 64, 3), labels).any()


def test_ros_own_reader_understands_our_clouds():
    table = read_points(cloud_message(Header(), POINTS, LABELS, np.tile([1.0, 0, 0.2], (24, 1))))
    assert np.array_equal(table["z"], POINTS[:, 2]) and np.array_equal(table["label"], LABELS)
    assert table["rgb"][:1].view("u4") == 0xFF0033


def image(pixels, encoding, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view("u1"), [(0, 0), (0, padding)], constant_values=255)
    big = pixels.dtype.byteorder == ">"
    return Image(height=pixels.shape[0], width=pixels.shape[1], encoding=encoding, step=rows.shape[1], is_bigendian=big,
                 data=array.array("B", rows.tobytes()))  # fmt: skip


@given(
    st.sampled_from([("<u2", "16UC1", 1000), (">u2", "16UC1", 1000), ("<f4", "32FC1", 1)]),
    st.integers(0, 5),
    st.sampled_from([1, 2]),
)
def test_depth_becomes_metres_along_each_pixels_ray(kind, padding, binning):
    depth = (np.array([[2, 2, 0], [2, 2, 4]]) * kind[2]).astype(kind[0])
    focal, cx, cy = 100.0 * binning, 1.5 * binning - 0.5, 0.5 * binning - 0.5
    camera = CameraInfo(width=3 * binning, height=2 * binning, k=[focal, 0.0, cx, 0.0, focal, cy, 0.0, 0.0, 1.0])
    points = points_of(image(depth, kind[1], padding), camera)
    assert points[0, 1] == pytest.approx([0, 0, 2]) and points[1, 2] == pytest.approx([0.04, 0.04, 4])
    assert np.isnan(points[0, 2]).all()


@pytest.mark.parametrize(
    ("kind", "encoding", "none"), [("u1", "mono8", 255), ("u2", "mono16", 65535), ("i4", "32SC1", -1)]
)
def test_a_mask_of_another_resolution_is_resampled(kind, encoding, none):
    labels = labels_of(image(np.array([[1, 2], [0, none]], kind), encoding, 3), (4, 4))
    assert labels.tolist() == np.kron([[1, 2], [0, NO_PART]], np.ones((2, 2), int)).tolist()


def test_images_that_cannot_be_used_are_refused_with_the_cause():
    with pytest.raises(InputError, match="'rgb8'"):
        labels_of(image(np.zeros((2, 2), "u1"), "rgb8"), (2, 2))
    with pytest.raises(InputError, match="not of one view"):
        labels_of(image(np.zeros((64, 64), "u1"), "mono8"), (48, 64))
    with pytest.raises(InputError, match="not calibrated"):
        points_of(image(np.ones((2, 2), "f4"), "32FC1"), CameraInfo())
