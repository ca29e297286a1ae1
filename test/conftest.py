import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=30, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def ros():
    import rclpy

    from part_assembly_ros.ros.launching import isolate

    isolate()
    rclpy.init()
    yield
    rclpy.shutdown()
