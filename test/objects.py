"""Generated objects with known answers, and a camera to look at them."""

from dataclasses import dataclass

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from part_assembly_ros.evaluation.metrics import score_parts
from part_assembly_ros.geometry.rigid import motion_of, moved
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.synthetic.bench import laid_out, plain_table


def block(size, centre=(0, 0, 0)):
    return trimesh.creation.box(size, motion_of(translation=np.array(centre, float)))


def table_meshes():
    return [trimesh.creation.box(member.size, motion_of(member.axes, member.centre)) for member in plain_table()]


def stool_meshes():
    """Four parts, no two alike, none too thin for a camera to see."""
    return [
        block((0.4, 0.26, 0.03), (0, 0, 0.315)),
        block((0.03, 0.26, 0.3), (-0.185, 0, 0.15)),
        block((0.04, 0.2, 0.3), (0.18, 0, 0.15)),
        block((0.33, 0.04, 0.08), (-0.005, 0, 0.26)),
    ]


def scan(mesh, count=2000, seed=0):
    return np.array(trimesh.sample.sample_surface(mesh, count, seed=seed)[0])


def random_motion(rng, reach=1.0):
    return motion_of(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.uniform(-reach, reach, 3))


def write_cad(meshes, path):
    scene = trimesh.Scene()
    for index, mesh in enumerate(meshes):
        scene.add_geometry(mesh, node_name=f"part{index}", geom_name=f"part{index}")
    scene.export(path)
    return str(path)


def overlap_volume(a, b):
    """By exact mesh booleans, which share nothing with the product's own collision code."""
    common = trimesh.boolean.intersection([a, b], engine="manifold")
    return abs(common.volume) if len(common.faces) else 0.0


def shrunk(mesh, margin):
    """A block with every face moved in by `margin`."""
    frame, size = trimesh.bounds.oriented_bounds(mesh)
    return trimesh.creation.box(size - 2 * margin, np.linalg.inv(frame))


@dataclass
class Bench:
    """Meshes in their assembled poses, and for each label the motion that has taken it to where it now is."""

    meshes: dict
    poses: dict
    scans: int = 0

    @classmethod
    def of(cls, meshes, seed=0):
        poses = laid_out([scan(mesh) for mesh in meshes], np.random.default_rng(seed))
        labels = [7 + 3 * index for index in range(len(meshes))]
        return cls(dict(zip(labels, meshes)), dict(zip(labels, poses)))

    def mesh(self, label, motion=None):
        return self.meshes[label].copy().apply_transform((np.eye(4) if motion is None else motion) @ self.poses[label])

    def clouds(self, count=2000):
        """A fresh scan from all sides."""
        self.scans += 1
        return {label: scan(self.mesh(label), count, self.scans) for label in self.meshes}

    def move(self, label, motion):
        self.poses[label] = motion @ self.poses[label]

    def right(self, motions):
        """How many parts these motions, by label, take to within 2% of the object's diagonal of their places."""
        errors = np.array([motions[label] @ self.poses[label] for label in self.meshes])
        truth = [Surface(scan(mesh)) for mesh in self.meshes.values()]
        return int(score_parts(truth, errors, np.ones(len(truth), bool)).strict.sum())


def motions_of(plan):
    return {label: part.motion for label, part in plan.parts.items()}


@dataclass
class Camera:
    """A pinhole depth camera over a table at z = 0, in the optical convention: z ahead, y down."""

    pose: np.ndarray
    width: int = 640
    height: int = 480
    focal: float = 520.0

    @classmethod
    def looking_at(cls, target, distance, tilt_degrees=25, **more):
        turn = Rotation.from_euler("x", 180 + tilt_degrees, degrees=True).as_matrix()
        return cls(motion_of(turn, np.asarray(target) - distance * turn[:, 2]), **more)

    @property
    def rays(self):
        u, v = np.meshgrid(np.arange(self.width) - (self.width - 1) / 2, np.arange(self.height) - (self.height - 1) / 2)
        return np.stack([u / self.focal, v / self.focal, np.ones_like(u)], -1)

    def render(self, meshes):
        """Depth and label images of meshes by label."""
        import open3d

        scene, labels = open3d.t.geometry.RaycastingScene(), [0, *meshes]
        for mesh in [block((20, 20, 0.1), (0, 0, -0.05)), *meshes.values()]:
            scene.add_triangles(np.array(mesh.vertices, "f4"), np.array(mesh.faces, "u4"))
        ways = self.rays @ self.pose[:3, :3].T
        hits = scene.cast_rays(np.concatenate([np.broadcast_to(self.pose[:3, 3], ways.shape), ways], -1).astype("f4"))
        return hits["t_hit"].numpy(), np.array(labels)[hits["geometry_ids"].numpy().clip(0, len(meshes))]

    def points(self, depth):
        """In the world."""
        return moved(self.pose, (self.rays * depth[..., None]).reshape(-1, 3))
