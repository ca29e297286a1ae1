import sys
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


class SkipWithoutRos:
    """An import hook, asked last: a test or a whole file that imports a missing ROS package is skipped."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in ("rclpy", "tf2_ros", "launch_ros") or name.endswith(("_msgs", "_msgs_py", "_srvs", "_interfaces")):
            pytest.skip("needs ROS 2: source it, or use ./run test", allow_module_level=True)


if not find_spec("rclpy"):
    sys.meta_path.append(SkipWithoutRos)


@pytest.fixture(scope="session")
def ros():
    import rclpy

    from part_assembly_ros.ros.launching import isolate

    isolate()
    rclpy.init()
    yield
    rclpy.shutdown()
