"""A plan's progress as the messages of the output topics."""

from __future__ import annotations

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseArray, PoseStamped, TransformStamped
from nav_msgs.msg import Path
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import MarkerArray

from ..geometry.rigid import moved
from ..io.colours import colour_of
from ..plan import PartPlan
from ..session.progress import Progress
from .clouds import cloud_message
from .markers import markers
from .poses import fill, fill_pose, pose_of, vector_of

TOPICS = {
    "observed": Detection3DArray,
    "targets": Detection3DArray,
    "poses": PoseArray,
    "approach_poses": PoseArray,
    "next_path": Path,
    "next_grasps": PoseArray,
    "states": DiagnosticArray,
    "cloud": PointCloud2,
    "markers": MarkerArray,
}
# Fast DDS passes messages through 512 kB of shared memory, where a new one overwrites those that are still unread, and
# resends them up to 3 s later. So the cloud is thinned to fit, and goes out before the topics that a robot waits for.
SHOWN_POINTS, FEWEST_SHOWN = 16_000, 300  # in all, and of a part


def outputs(progress: Progress | None, header: Header) -> dict[str, Any]:
    """A message for each topic, in the order in which to send them; empty ones where there is no plan."""
    if progress is None:
        empty = {name: kind(header=header) for name, kind in TOPICS.items() if name != "markers"}
        return empty | {"cloud": assembled([], header), "markers": markers(None, header)}
    plan = progress.shown
    parts = list(plan.parts.values())

    def last_seen(part: PartPlan) -> Header:
        return Header(frame_id=header.frame_id, stamp=Time(nanoseconds=progress.tracks[part.label].stamp).to_msg())

    observed = [detection(part, part.observed, last_seen(part), part.covariance) for part in parts]
    targets = [detection(plan.parts[label], plan.parts[label].target, header) for label in plan.order]
    step = plan.next_part
    path = [PoseStamped(header=header, pose=pose_of(pose)) for pose in step.path] if step else []
    in_view = step and step.state == "pending"
    grasps = [step.observed @ grasp.pose for grasp in step.grasps if grasp.works_now] if step and in_view else []
    return {
        "cloud": assembled(parts, header),
        "observed": Detection3DArray(header=header, detections=observed),
        "targets": Detection3DArray(header=header, detections=targets),
        "poses": PoseArray(header=header, poses=[pose_of(part.target) for part in parts]),
        "approach_poses": PoseArray(header=header, poses=[pose_of(part.approach_pose) for part in parts]),
        "next_path": Path(header=header, poses=path),
        "next_grasps": PoseArray(header=header, poses=[pose_of(pose) for pose in grasps]),
        "states": DiagnosticArray(header=header, status=[state(part, progress) for part in parts]),
        "markers": markers(plan, header),
    }


def detection(part: PartPlan, pose: np.ndarray, header: Header, covariance: np.ndarray | None = None) -> Detection3D:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = part.name, float(part.confidence)
    fill_pose(result.pose.pose, pose)
    if covariance is not None:
        result.pose.covariance = np.array(covariance, dtype=np.float64).ravel()
    message = Detection3D(header=header, id=str(part.label), results=[result])
    fill_pose(message.bbox.center, pose @ part.box.pose)
    message.bbox.size = vector_of(part.box.size)
    return message


def key_values(**values: object) -> list[KeyValue]:
    return [KeyValue(key=k, value=str(v).lower() if isinstance(v, bool) else str(v)) for k, v in values.items()]


def state(part: PartPlan, progress: Progress) -> DiagnosticStatus:
    name = part.state
    values = key_values(
        plan=progress.plan.number,
        step=progress.plan.order.index(part.label) + 1 if part.placed else 0,
        second_hand=bool(part.second_hand),
        flip=bool(part.flip),
        joint=part.joint,
        depth=f"{part.depth:.5f}",
        pitch=f"{part.pitch:.6f}",
        regrasp=part.regrasp,
        openings=" ".join(f"{grasp.opening:.4f}" for grasp in part.grasps if grasp.works_now),
        regrasp_opening=f"{part.lay_down.grasp.opening:.4f}" if part.lay_down and part.lay_down.grasp else "",
        visible=progress.tracks[part.label].seen,
        reason=part.reason,
    )
    level = DiagnosticStatus.OK if name in ("pending", "done") else DiagnosticStatus.WARN
    return DiagnosticStatus(level=level, name=str(part.label), message=name, values=values)


def assembled(parts: list[PartPlan], header: Header) -> PointCloud2:
    """The best guess, placed or not."""
    share = SHOWN_POINTS / max(sum(len(part.points) for part in parts), 1)
    clouds = [
        moved(part.guess @ part.observed, part.points[: max(int(share * len(part.points)), FEWEST_SHOWN)])
        for part in parts
    ]
    points, counts = np.vstack([np.empty((0, 3)), *clouds]), [len(cloud) for cloud in clouds]
    colours = np.reshape([colour_of(index) for index in range(len(parts))], (-1, 3))
    return cloud_message(
        header, points, np.repeat([part.label for part in parts], counts), np.repeat(colours, counts, 0)
    )


def frame_of(label: int, kind: str, prefix: str) -> str:
    return f"{prefix}assembly/part_{label}/{kind}"


def frames(progress: Progress | None, parent: str, prefix: str) -> list[TransformStamped]:
    """Without stamps. Only a placed part has a target, and only one with a clear move an approach."""
    found = []
    for label, part in progress.shown.parts.items() if progress else ():
        poses = {"observed": part.observed, "target": part.target, "approach": part.approach_pose}
        poses = dict(list(poses.items())[: 1 + part.placed + bool(part.approach.any())])
        if part.lay_down and part.state == "pending":
            poses["rest"] = part.lay_down.resting_pose
            if part.lay_down.grasp:
                poses["regrasp"] = part.observed @ part.lay_down.grasp.pose
        for kind, pose in poses.items():
            frame = TransformStamped(child_frame_id=frame_of(label, kind, prefix))
            frame.header.frame_id = parent
            fill(frame.transform.translation, frame.transform.rotation, pose)
            found.append(frame)
    return found
