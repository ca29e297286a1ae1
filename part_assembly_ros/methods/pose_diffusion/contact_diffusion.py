"""Pose diffusion over the contacts between the pieces of a broken object or of a figure."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ...geometry.rigid import inverse, nearest_rotation
from ...learning.calibration import Calibrator
from ...learning.contact_model.confidence import CUES, contact_cues
from ...learning.contact_model.contacts import ContactGraph, contact_graph
from ...learning.contact_model.keypoints import Description
from ...learning.contact_model.network import ContactNetwork
from ...learning.contact_model.rematching import rematched
from ...learning.contact_model.sampler import SCHEDULE, Denoised, denoising_steps
from ...learning.devices import device_of
from ...learning.weights import Weights
from ...plan import SURE, Basis
from ...preparation.scene import Scene
from ...preparation.views import View
from ...settings import Settings
from ..protocol import PoseEstimate

type Describe = Callable[[Sequence[np.ndarray], Weights], Description]

UNCONNECTED = np.r_[np.full(CUES - 2, -3.0), 0, -1]  # the cues of a piece that has no contact


class ContactDiffusion:
    def __init__(self, settings: Settings, weights: Weights, describe: Describe) -> None:
        self.settings, self.weights, self.describe, self.device = (
            settings,
            weights,
            describe,
            device_of(settings.device),
        )
        self.confidence = Calibrator(weights.arrays("confidence"))
        self.network = weights.network("contacts", ContactNetwork).to(self.device)

    def guess(self, scene: Scene, given: dict[int, np.ndarray]) -> list[PoseEstimate]:
        motions, cues = self.solve(scene, given)
        # The outlines of one camera's views fit by chance. With refinement, these pieces have failed a closer test.
        trust = 0.0 if scene.view is View.CAMERA else SURE if self.settings.refine else 1.0
        # Planning would push apart pieces that merely touch, unless it knows that they are fitted to each other.
        return [
            PoseEstimate(motion, trust * chance, basis=Basis.CONTACT if trust and chance >= SURE else Basis.PRIOR)
            for motion, chance in zip(motions, self.confidence.chances(cues))
        ]

    @torch.inference_mode()
    def solve(self, scene: Scene, given: dict[int, np.ndarray] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each part's motion into the frame of the `given` motions, and the cues to its confidence."""
        order = np.argsort([-part.points.var(0).sum() for part in scene.parts], kind="stable")  # whatever the labels
        description = self.describe([scene.parts[index].points for index in order], self.weights)
        piece_from_observed = description.piece_from_observed.numpy()
        given = given or {int(order[0]): np.eye(4)}
        held = np.isin(order, list(given))
        assembly_from_piece = np.array([given.get(index, np.eye(4)) for index in order]) @ inverse(piece_from_observed)
        # Single precision is enough about a held piece, but not far from the origin.
        assembly_from_local = assembly_from_piece[held.argmax()]
        poses = np.where(held[:, None, None], inverse(assembly_from_local) @ assembly_from_piece, np.eye(4))
        cues = np.tile(UNCONNECTED, (len(order), 1))
        if len(description.putative.weights):
            poses[:, :3, 3] /= description.spacing
            fixed = torch.tensor(held, device=self.device)
            graph, estimate = self.denoise(description, poses, fixed)
            cues = contact_cues(graph, estimate, fixed)
            if held.sum() == 1 and (second := rematched(description, graph, estimate)):
                graph, estimate = self.denoise(second, poses, fixed)
                # With fewer rivals a chance fit looks better than it is, so the second search never adds confidence.
                both = cues, contact_cues(graph, estimate, fixed)
                cues = np.where(np.less(*map(self.confidence.log_odds, both))[:, None], *both)
            poses = estimate.poses.cpu().double().numpy()
            poses[:, :3, :3] = nearest_rotation(poses[:, :3, :3])
            poses[:, :3, 3] *= description.spacing
        back = np.argsort(order)
        return (assembly_from_local @ poses @ piece_from_observed)[back], cues[back]

    def denoise(self, description: Description, start: np.ndarray, held: torch.Tensor) -> tuple[ContactGraph, Denoised]:
        graph, generator = contact_graph(description, self.device), torch.Generator().manual_seed(self.settings.seed)
        code = self.network.encode(graph)
        *_, estimate = denoising_steps(self.network, code, graph.radii.new_tensor(start), held, SCHEDULE, generator)
        return graph, estimate
