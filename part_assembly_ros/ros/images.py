"""Depth and label images to labelled points."""

from __future__ import annotations

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from ..errors import InputError

LABEL_ENCODINGS = {"mono8": "u1", "8UC1": "u1", "mono16": "u2", "16UC1": "u2", "16SC1": "i2", "32SC1": "i4"}
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
NO_PART = np.iinfo(np.uint32).max  # background whatever `ignore_labels` is
SAME_VIEW = 0.03  # by which the aspect ratios of two images of one view may differ


def pixels(image: Image, encodings: dict[str, str], name: str) -> np.ndarray:
    if image.encoding not in encodings:
        raise InputError(f"the {name} image's encoding is {image.encoding!r}; it must be one of {', '.join(encodings)}")
    kind = np.dtype((">" if image.is_bigendian else "<") + encodings[image.encoding])
    tight = image.width * kind.itemsize
    stride = max(image.step, tight) if len(image.data) != image.height * tight else tight
    if not image.height * image.width or len(image.data) < (image.height - 1) * stride + tight:
        raise InputError(f"the {name} image is {image.width} x {image.height}, but has {len(image.data)} bytes")
    return np.ndarray((image.height, image.width), kind, image.data, strides=(stride, kind.itemsize))


def labels_of(image: Image, shape: tuple[int, ...]) -> np.ndarray:
    """Resampled to `shape` by the nearest pixel."""
    labels = pixels(image, LABEL_ENCODINGS, "label")
    if abs(np.log(labels.shape[0] * shape[1] / (labels.shape[1] * shape[0]))) > SAME_VIEW:
        raise InputError(
            f"the label image is {image.width} x {image.height} and the depth {shape[1]} x {shape[0]}, "
            "so they are not of one view; align the depth to the image that was segmented, and undo any padding"
        )
    rows, columns = (((np.arange(size) + 0.5) * own / size).astype(int) for own, size in zip(labels.shape, shape))
    labels = labels[rows[:, None], columns]
    return np.where((labels < 0) | (labels == np.iinfo(labels.dtype).max), NO_PART, labels.astype(np.uint32))


def points_of(image: Image, camera: CameraInfo) -> np.ndarray:
    """(height, width, 3) metres in the optical frame, from a rectified image; NaN where there is no depth."""
    raw = pixels(image, DEPTH_ENCODINGS, "depth")
    depth = raw.astype(np.float32) if raw.dtype.kind == "f" else np.where(raw == 65535, 0, raw) * np.float32(0.001)
    depth[~(np.isfinite(depth) & (depth > 0))] = np.nan
    (fx, _, cx, tx), (_, fy, cy, ty), _ = projection_of(camera).astype(np.float32)
    u, v = calibrated_pixels(camera, image.width, image.height)
    return np.stack([((u - cx) * depth - tx) / fx, ((v[:, None] - cy) * depth - ty) / fy, depth], -1)


def projection_of(camera: CameraInfo) -> np.ndarray:
    """(3, 4) of the rectified image. `k` is the raw image's, and serves only where a driver has left `p` empty."""
    for matrix in np.reshape(camera.p, (3, 4)), np.column_stack([np.reshape(camera.k, (3, 3)), np.zeros(3)]):
        if matrix[0, 0] > 0 and matrix[1, 1] > 0:
            return matrix
    raise InputError("the CameraInfo has no focal length: the camera is not calibrated")


def calibrated_pixels(camera: CameraInfo, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each column and each row of an image lies in the calibrated one, which is whole and unbinned (REP 104)."""
    roi, size = camera.roi, np.array([width, height])
    binning = np.maximum([camera.binning_x, camera.binning_y], 1)
    window = np.array([roi.width or camera.width, roi.height or camera.height])
    if not window.all() or (window // binning == size).all():
        step = binning
    else:  # the image has been resized, and its CameraInfo has not
        step = window / size
        if abs(np.log(step[0] * binning[1] / (step[1] * binning[0]))) > SAME_VIEW:
            raise InputError(
                f"the depth image is {width} x {height}, and its CameraInfo is of one that is "
                f"{window[0] // binning[0]} x {window[1] // binning[1]}; after a crop, it needs a region of interest"
            )
    u = roi.x_offset + (np.arange(width) + 0.5) * step[0] - 0.5
    v = roi.y_offset + (np.arange(height) + 0.5) * step[1] - 0.5
    return u.astype(np.float32), v.astype(np.float32)
