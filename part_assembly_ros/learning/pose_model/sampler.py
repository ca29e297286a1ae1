"""Draw assemblies of one kit from the network, all in one batch."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...geometry.rigid import FLIPS
from . import flow, lie
from .consensus import BoxPoses
from .kit import BoxedParts
from .network import Hint, Parts, PoseNetwork, Poses

SPREAD = 0.8  # of the starting noise: a little under 1 favours the likelier assemblies
FLIP_ROUNDS = 3
TIE = 0.3  # logits: flips this close look alike to the network, and the least rotation decides among them


class Sampler:
    def __init__(
        self, network: PoseNetwork, kit: BoxedParts, category: int, seed: int, path: flow.FlowPath | None = None
    ) -> None:
        self.path = path or flow.FlowPath()
        self.network, self.kit, self.device = network, kit, network.upright.device
        self.generator = torch.Generator().manual_seed(seed)
        count = len(kit.sizes)
        self.parts = Parts(
            self.tensor(kit.sizes[None]),
            network.shapes_of(kit)[None],
            torch.full((1, count), category, device=self.device),
            torch.ones(1, count, count, dtype=torch.bool, device=self.device),
            self.tensor(np.full((1, count), kit.one_view)),
        )

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def poses(self, layout: BoxPoses) -> Poses:
        return Poses(self.tensor(layout.centres[None]), self.tensor(Rotation.from_matrix(layout.axes).as_quat()[None]))

    def hint(self, rough: BoxPoses, facing: bool) -> Hint:
        ones = torch.ones_like(self.parts.sizes[..., :1])
        return Hint(self.poses(rough), ones, facing * ones)

    @torch.inference_mode()
    def draw(self, count: int, hint: Hint | None, steps: int) -> BoxPoses:
        """`count` layouts of the boxes, whose flips are still arbitrary."""
        start = flow.noise((count, len(self.kit.sizes)), self.device, self.generator)
        start = Poses(SPREAD * start.centres, start.rotations)
        end = self.path.integrate(partial(self.network, self.network.encode(self.parts, hint)), start, steps)
        return BoxPoses(end.centres.cpu().double().numpy(), lie.matrix(end.rotations).cpu().double().numpy())

    @torch.inference_mode()
    def flipped(self, layout: BoxPoses, hint: Hint | None = None) -> tuple[BoxPoses, np.ndarray]:
        """Choose each part's flip in its box, the clearest first, so that the rest can follow suit.

        Also gives the (N, 4) chances of the new frames' flips, of which the first is the one taken.
        """
        code, poses = self.network.encode(self.parts, hint), self.poses(layout)
        time, axes = torch.full_like(poses.centres[..., :1], 0.95), self.tensor(layout.axes[None])
        options = layout.axes[:, None] @ FLIPS
        preference = np.zeros(options.shape[:2])
        if hint is not None:
            preference = TIE * np.einsum("nfij,nij->nf", options, lie.matrix(hint.poses.rotations[0]).cpu().numpy()) / 4
        decided, chances, open_parts = np.zeros_like(layout.axes), np.zeros_like(preference), np.arange(len(options))
        for rounds_left in range(FLIP_ROUNDS, 0, -1):
            velocity = self.network(code, poses, time, self.tensor(decided[None]))
            odds = self.network.flip_scores(code, velocity, axes)[0].log_softmax(-1).cpu().double().numpy()
            open_parts = open_parts[np.argsort(-odds[open_parts].max(1).round(3), kind="stable")]
            now, open_parts = np.split(open_parts, [-(-len(open_parts) // rounds_left**2)])
            best = (odds + preference)[now].argmax(1)
            decided[now] = options[now, best]
            chances[now] = np.exp(odds[now[:, None], best[:, None] ^ np.arange(4)])  # flips compose like xor
        return BoxPoses(layout.centres, decided), chances
