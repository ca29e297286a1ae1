"""A mechanism's parts lying on a table, with the answer that recognition should give: an input for planning alone."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry.rigid import inverse, motion_of, moved
from ...geometry.triangles import sample_triangles
from ...methods.protocol import PoseEstimate, Proposal
from ...plan import Basis
from ...preparation.scene import Scene
from ...product import CadPart, Product
from ..bench import laid_out
from .products import Mechanism

POINTS = 2000


class KnownKit:
    """The parts have the labels 1, 2 and so on. The CAD has them at any attitude, unless that is given."""

    def __init__(self, mechanism: Mechanism, seed: int = 0, attitude: np.ndarray | None = None) -> None:
        rng = np.random.default_rng(seed)
        self.attitude = motion_of(Rotation.random(rng=rng).as_matrix()) if attitude is None else attitude
        self.meshes, self.labels = mechanism, {name: label for label, name in enumerate(mechanism, 1)}
        self.poses = dict(zip(mechanism, laid_out([np.array(mesh.vertices) for mesh in mechanism.values()], rng)))
        self.product = Product(
            tuple(
                CadPart(name, row, np.array(mesh.vertices), np.array(mesh.faces), self.attitude)
                for row, (name, mesh) in enumerate(mechanism.items())
            )
        )

    def scene(self, background: np.ndarray | None = None, site: np.ndarray | None = None) -> Scene:
        scans = {name: sample_triangles(np.array(mesh.triangles), POINTS)[0] for name, mesh in self.meshes.items()}
        clouds = {self.labels[name]: moved(self.poses[name], scan) for name, scan in scans.items()}
        return Scene.of(clouds, background, site=site)

    def proposal(self, doubtful: Collection[str] = ()) -> Proposal:
        estimates = tuple(
            PoseEstimate(
                self.attitude @ inverse(pose),
                0.1 if name in doubtful else 1.0,
                name=name,
                observed_from_cad=pose,
                basis=Basis.CAD,
                slot=row,
            )
            for row, (name, pose) in enumerate(self.poses.items())
        )
        return Proposal("known", estimates, product=self.product)
