"""The physics of the cell: the arm under joint impedance control, a table, loose parts and a depth camera."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import mujoco
import numpy as np
import trimesh
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..geometry.rigid import inverse, motion_of, moved
from ..synthetic.sensor import DepthCamera
from .convex import convex_pieces
from .gauge import Gauge
from .panda import ASIDE, FINGERS, JOINTS, PIECES, STIFFNESS, TABLE, WELDED, WIDEST, panda_on_table

TIMESTEP, SUBSTEPS = 0.002, 5  # seconds, and steps for each update of the controller
LAG = 0.04  # seconds: damping over stiffness
FINGER_STIFFNESS, FINGER_SPEED = 10_000.0, 0.08  # N/m and m/s
DENSITY = 7800.0  # kg/m³, of steel
PAD_FRICTION, TABLE_FRICTION, PART_FRICTION = 1.0, 0.8, 0.2  # rubber pads, a rubber mat, and steel
PAD_TORSION = 0.02  # metres: the lever of friction about a pad's normal. With less, a held part creeps round.
ROLLING = 1e-4  # metres: the lever of rolling friction on the table
CAMERA = DepthCamera(
    motion_of(Rotation.from_euler("xz", [210, 90], degrees=True).as_matrix(), np.array([0.79, 0, 0.48])), 960, 600, 800
)
SITE, SITE_RADIUS = motion_of(translation=np.array([0.48, 0, 0])), 0.07  # metres that are kept free to build in
TRAY = np.array([[0.38, -0.24], [0.58, 0.24]])  # the corners between which parts are tipped out
APART = 0.03  # metres between the parts as they are let go


class Cell:
    """An `Arm` for the executor. Only the camera, the welds and the score depend on where the parts are."""

    def __init__(self, parts: Mapping[str, trimesh.Trimesh], seed: int) -> None:
        """`parts` are in the assembly's frame, in metres. They are dropped on the table at random attitudes."""
        self.parts, self.rng = dict(parts), np.random.default_rng(seed)
        self.gauge, spec = Gauge(list(parts.values())), panda_on_table()
        add_drives(spec)
        for row, ((name, mesh), pose) in enumerate(zip(parts.items(), dropped(list(parts.values()), self.rng))):
            add_part(spec, f"part_{row}", mesh, convex_pieces(mesh, name), pose)
            if row != self.gauge.datum:
                ends = {
                    "name1": f"part_{self.gauge.datum}",
                    "name2": f"part_{row}",
                    "objtype": mujoco.mjtObj.mjOBJ_BODY,
                }
                spec.add_equality(name=f"weld_{row}", type=mujoco.mjtEq.mjEQ_WELD, active=False, **ends)
        for constraint in [*spec.geoms, *spec.equalities]:
            constraint.solref, constraint.solimp = [2 * TIMESTEP, 1], [0.995, 0.999, 0.0002, 0.5, 2]
        spec.option.timestep, spec.option.impratio = TIMESTEP, 50  # or a part would creep out of the fingers
        spec.option.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP
        spec.memory = 2**28  # bytes, for the many contacts between convex pieces
        spec.option.integrator, spec.option.cone = (
            mujoco.mjtIntegrator.mjINT_IMPLICITFAST,
            mujoco.mjtCone.mjCONE_ELLIPTIC,
        )
        self.model = spec.compile()
        self.data, self.robot = mujoco.MjData(self.model), panda_on_table().compile()
        self.data.qpos[:9] = self.data.ctrl[:] = [*ASIDE, WIDEST / 2, WIDEST / 2]
        self.command = ASIDE
        self.watch: Callable[[], None] = lambda: None  # called after each update of the controller
        self.wait(1.5)

    def joints(self) -> np.ndarray:
        return np.array(self.data.qpos[:7])

    def opening(self) -> float:
        return float(self.data.qpos[7:9].sum())

    def follow(self, times: np.ndarray, positions: np.ndarray) -> None:
        """Linearly, from the last commanded position. `times` are seconds from now, and rise from above 0."""
        curve = make_interp_spline(np.r_[0, times], np.vstack([self.command, positions]), k=1)
        instants = np.linspace(0, times[-1], int(np.ceil(times[-1] / (TIMESTEP * SUBSTEPS))) + 1)[1:]
        for control in curve(instants) + LAG * curve(instants, 1):
            self.data.ctrl[:7] = control
            self.advance()
        self.data.ctrl[:7] = self.command = positions[-1]
        self.wait(2 * LAG)

    def grip(self, opening: float, force: float) -> float:
        """The opening that is reached, with at most this force on each finger."""
        self.model.actuator_forcerange[7:9] = -force, force
        start, end = self.opening() / 2, float(np.clip(opening, 0, WIDEST)) / 2
        for position in np.linspace(start, end, 2 + int(abs(end - start) / (FINGER_SPEED * TIMESTEP * SUBSTEPS))):
            self.data.ctrl[7:9] = position
            self.advance()
        self.wait(0.15)
        if end > start:
            self.fasten()
        return self.opening()

    def fasten(self) -> None:
        """Each part that is within the tolerance is welded as it is, and no longer collides with those before it."""
        model, poses, datum = self.model, self.poses(), self.gauge.datum
        for row in np.flatnonzero(self.errors() <= 1).tolist():
            pieces = (model.geom_bodyid == (body := model.body(f"part_{row}")).id) & (model.geom_contype == PIECES)
            model.geom_contype[pieces], model.body_contype[body.id] = WELDED, TABLE | WELDED
            if row != datum and pieces.any():
                weld, offset = model.equality(f"weld_{row}"), inverse(poses[datum]) @ poses[row]
                turn = Rotation.from_matrix(offset[:3, :3]).as_quat(scalar_first=True)
                weld.data, self.data.eq_active[weld.id] = [0, 0, 0, *offset[:3, 3], *turn, 1, 1], True

    def errors(self) -> np.ndarray:
        """How far each part is from its place in the assembly, in tolerances."""
        return self.gauge.errors(self.poses())

    def wait(self, seconds: float) -> None:
        for _ in range(round(seconds / (TIMESTEP * SUBSTEPS))):
            self.advance()

    def advance(self) -> None:
        mujoco.mj_step(self.model, self.data, SUBSTEPS)
        self.watch()

    def poses(self, state: np.ndarray | None = None) -> np.ndarray:
        """(N, 4, 4) the truth: world from assembly, for each part."""
        free = (self.data.qpos if state is None else state)[9:].reshape(-1, 7)
        return motion_of(Rotation.from_quat(free[:, 3:], scalar_first=True).as_matrix(), free[:, :3])

    def triangles(self, state: np.ndarray | None = None) -> list[np.ndarray]:
        """In the world: each part's, and then the arm's. `state` is an earlier `data.qpos`."""
        model, data, arm = self.robot, mujoco.MjData(self.robot), []
        data.qpos = (self.data.qpos if state is None else state)[:9]
        mujoco.mj_kinematics(model, data)
        for geom in np.flatnonzero(model.geom_bodyid):
            if (mesh := model.geom_dataid[geom]) < 0:
                local = trimesh.creation.box(2 * model.geom_size[geom]).triangles
            else:
                faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
                local = model.mesh_vert[model.mesh_vertadr[mesh] + faces]
            arm.append(moved(motion_of(data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom]), local))
        parts = [moved(pose, np.array(mesh.triangles)) for pose, mesh in zip(self.poses(state), self.parts.values())]
        return [*parts, np.concatenate(arm)]

    def depth(self, rng: np.random.Generator | None = None) -> np.ndarray:
        """(height, width) metres, with a stereo camera's flaws; NaN where there is none."""
        return CAMERA.depth(self.triangles(), rng or self.rng)[0]


def add_drives(spec: mujoco.MjSpec) -> None:
    for body in spec.bodies[1:]:
        body.gravcomp = 1
    for geom in spec.geoms:
        geom.friction[:2], geom.condim, geom.priority = (PAD_FRICTION, PAD_TORSION), 4, 1
    table = spec.geom("table")
    table.friction, table.condim, table.priority = [TABLE_FRICTION, 0.001, ROLLING], 6, 2
    for name, stiffness in zip(JOINTS + FINGERS, [*STIFFNESS, FINGER_STIFFNESS, FINGER_STIFFNESS]):
        spec.joint(name).armature = 0.3
        drive = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        drive.set_to_position(kp=stiffness, kv=LAG * stiffness * (1 if name in JOINTS else 0.3))
        drive.forcelimited, drive.forcerange = name in FINGERS, [-100, 100]
    coupling = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=FINGERS[0], name2=FINGERS[1])
    coupling.data[:2] = 0, 1


def add_part(spec: mujoco.MjSpec, name: str, mesh: trimesh.Trimesh, pieces: list[np.ndarray], pose: np.ndarray) -> None:
    quaternion = Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True)
    body = spec.worldbody.add_body(name=name, pos=pose[:3, 3], quat=quaternion, explicitinertial=True)
    body.mass, body.ipos = DENSITY * mesh.volume, mesh.center_mass
    body.fullinertia = (DENSITY * mesh.moment_inertia / mesh.density)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    body.add_freejoint()
    for row, corners in enumerate([np.array(mesh.convex_hull.vertices), *pieces]):
        piece = spec.add_mesh(name=f"{name}_{row}", uservert=corners.ravel())
        piece.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        geom = body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=piece.name)
        geom.contype, geom.conaffinity = (PIECES, PIECES) if row else (TABLE, 0)
        geom.friction[0] = PART_FRICTION


def dropped(meshes: list[trimesh.Trimesh], rng: np.random.Generator) -> list[np.ndarray]:
    """For each, a pose at a random attitude, just above a random place in the tray."""
    poses, circles = {}, np.array([[*SITE[:2, 3], SITE_RADIUS]])
    for row in np.argsort([-mesh.scale for mesh in meshes], kind="stable").tolist():
        rotation, middle = Rotation.random(rng=rng).as_matrix(), meshes[row].center_mass
        corners = (meshes[row].vertices - middle) @ rotation.T
        radius = np.linalg.norm(corners, axis=1).max() + APART / 2
        spots = rng.uniform(TRAY[0], TRAY[1], (500, 2))
        free = (np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) > circles[:, 2] + radius).all(1)
        if not free.any():
            raise InputError("the parts are too many or too large for the cell's table")
        circles = np.vstack([circles, [*spots[free.argmax()], radius]])
        poses[row] = motion_of(rotation, np.r_[circles[-1, :2], 0.002 - corners[:, 2].min()] - rotation @ middle)
    return [poses[row] for row in range(len(meshes))]
