"""A subscription that hears reliable, best-effort and latched publishers alike."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PROFILES = {
    "reliable": QoSProfile(depth=1),
    "best effort": QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT),
    "latched": LATCHED,
}
REMEMBERED = 16  # messages, by which one subscription may lag behind another
LOOK_EVERY = 0.1  # seconds


class Inbox:
    """Hands over each message once, still serialised, so that one that is never taken up costs nothing to decode.

    No one profile suits every publisher: a reliable subscription never hears a best-effort camera, and a best-effort
    one can lose a large cloud that is sent once. So there is a reliable one always, and others while they are needed.
    """

    def __init__(self, node: Node, kind: Any, topic: str, deliver: Callable[[bytes], None], clock: Any) -> None:
        self.node, self.kind, self.topic, self.deliver = node, kind, node.resolve_topic_name(topic), deliver
        self.subscriptions: dict[str, Any] = {}
        self.heard: OrderedDict[int, Counter[str]] = OrderedDict()
        self.match_publishers()
        node.create_timer(LOOK_EVERY, self.match_publishers, clock=clock)

    def match_publishers(self) -> None:
        needed = {"reliable"}
        for publisher in self.node.get_publishers_info_by_topic(self.topic):
            if publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT:
                needed.add("best effort")
            elif publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL:
                needed.add("latched")
        for name in self.subscriptions.keys() - needed:
            self.node.destroy_subscription(self.subscriptions.pop(name))
        for name in needed - self.subscriptions.keys():
            quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # another subscription is compatible
            self.subscriptions[name] = self.node.create_subscription(
                self.kind, self.topic, partial(self.receive, name), PROFILES[name], raw=True, event_callbacks=quiet
            )

    def receive(self, name: str, data: bytes) -> None:
        """A message is new unless another subscription has had it more often than this one."""
        key = hash((len(data), data[:256], data[:: len(data) // 4096 + 1]))
        counts = self.heard.setdefault(key, Counter())
        is_new = counts[name] >= max(counts.values(), default=0)
        counts[name] += 1
        if len(self.heard) > REMEMBERED:
            self.heard.popitem(last=False)
        if is_new:
            self.deliver(data)
