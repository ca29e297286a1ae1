"""The `meshes` topic: each part's surface, for a planning scene and for RViz."""

from __future__ import annotations

from functools import partial

from geometry_msgs.msg import Point, Vector3
from rclpy.clock import Clock
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ..io.colours import colour_of
from ..plan import PartPlan, Plan
from .inbox import LATCHED
from .messages import frame_of
from .worker import Worker

POLL_SECONDS = 0.2


class MeshPublisher:
    """Meshes are large, so they go out only when they change, only if someone listens, and on a thread of their own."""

    def __init__(self, node: Node, clock: Clock) -> None:
        self.publisher, self.worker = node.create_publisher(MarkerArray, "assembly/meshes", LATCHED), Worker()
        self.wanted: tuple[list[PartPlan], str] = [], ""
        self.sent = self.wanted
        node.create_timer(POLL_SECONDS, self.poll, clock=clock)

    def show(self, plan: Plan | None, prefix: str) -> None:
        parts, before = list(plan.parts.values()) if plan else [], self.wanted[0]
        if len(parts) != len(before) or not all(map(same_mesh, parts, before)):
            self.wanted = parts, prefix

    def poll(self) -> None:
        if self.wanted is not self.sent and self.publisher.get_subscription_count():
            self.sent = self.wanted
            self.worker.submit(partial(self.send, *self.sent), replaceable=True)

    def send(self, parts: list[PartPlan], prefix: str) -> None:
        self.publisher.publish(mesh_markers(parts, prefix))


def same_mesh(one: PartPlan, two: PartPlan) -> bool:
    sources = [part.drawn[0] if part.drawn else part.points for part in (one, two)]
    return one.label == two.label and sources[0] is sources[1]


def mesh_markers(parts: list[PartPlan], prefix: str) -> MarkerArray:
    """Each is locked to its part's `observed` frame, so it follows the part without being sent again."""
    markers = [Marker(action=Marker.DELETEALL)]
    for index, part in enumerate(parts):
        vertices, faces = part.mesh
        corners = [Point(x=x, y=y, z=z) for x, y, z in vertices.astype(float).tolist()]
        if len(faces):
            markers.append(
                Marker(
                    header=Header(frame_id=frame_of(part.label, "observed", prefix)),
                    ns=str(part.label),
                    type=Marker.TRIANGLE_LIST,
                    scale=Vector3(x=1.0, y=1.0, z=1.0),
                    color=ColorRGBA(**dict(zip("rgb", colour_of(index))), a=1.0),
                    frame_locked=True,
                    points=[corners[row] for row in faces.ravel().tolist()],
                )
            )
    return MarkerArray(markers=markers)
