"""`reach_frame` and `next_grasps`, through the launch file."""

import numpy as np
from geometry_msgs.msg import TransformStamped
from objects import block, scan, write_cad
from planner import params_file, running
from tf2_ros import StaticTransformBroadcaster

from part_assembly_ros.geometry.rigid import inverse, motion_of
from part_assembly_ros.ros.poses import matrix_of, transform_of

BASE, REACH = np.array([1.0, 2.0, 0.0]), 0.5
SLAB, CUBE = np.array([0.1, 0.05, 0.02]), np.array([0.03, 0.03, 0.03])


def test_the_site_is_within_reach_of_the_frame_and_the_grasps_are_on_the_part(ros, tmp_path):
    slab, cube = block(SLAB, (0, 0, 0.01)), block(CUBE, (0, 0, 0.035))
    reference = write_cad([slab, cube], tmp_path / "kit.glb")
    # The slab is in reach and the cube beyond it, so a site between the two would not be.
    spot = BASE + (0.4, 0, 0)
    clouds = {1: scan(slab, 3000) + spot, 2: scan(cube, 3000) + BASE + (1.2, 0, -0.02)}
    with running(tmp_path, params_file(tmp_path, reference=str(reference), reach=REACH, reach_frame="arm")) as planner:
        mount, pose = StaticTransformBroadcaster(planner.node), transform_of(motion_of(translation=BASE))
        mount.sendTransform(TransformStamped(header=planner.header(), child_frame_id="arm", transform=pose))
        planner.ask(clouds)
        path, grasps = planner.latest["next_path"].poses, list(map(matrix_of, planner.latest["next_grasps"].poses))
        values = {pair.key: pair.value for pair in planner.latest["states"].status[0].values}
        assert list(planner.poses("targets")) == [1, 2] and len(path) > 1
        motion = planner.motions()[1]
    assert np.linalg.norm((motion @ motion_of(translation=spot))[:3, 3] - BASE) < REACH
    assert np.allclose(inverse(motion) @ matrix_of(path[-1].pose), planner.poses("observed")[1], atol=1e-6)
    assert len(grasps) == len(values["openings"].split()) > 0
    for grasp, opening in zip(grasps, map(float, values["openings"].split())):
        assert abs(grasp[1, 1]) > 0.98 and grasp[2, 2] < 0  # across the only side that fits, and from above
        assert SLAB[1] + 0.003 < opening < SLAB[1] + 0.01
        assert (np.abs(grasp[:3, 3] - spot - (0, 0, 0.01)) < SLAB / 2 + (0.01, -0.02, 0.01)).all()
