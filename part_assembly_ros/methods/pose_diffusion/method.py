"""`pose_diffusion`: draw many assemblies, and answer with the one that they agree on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry.rigid import carrying, rotation_between, yaw
from ...scene import Scene
from ...settings import Settings
from ..learning.weights import SHIPPED, device_of, read_tensors
from ..protocol import Proposal, Seat
from .categories import WORDS, category_named
from .consensus import Layout, consensus
from .kit import Kit
from .network import PoseNetwork
from .sampler import Sampler

NAME = "pose_diffusion"
MOST_PARTS = 64
DRAWN_PARTS = 240  # samples times parts: holds the time about constant from a stool to a wardrobe
FEWEST_DRAWS, MOST_DRAWS = 8, 32
HEADINGS = np.radians(np.arange(0, 360, 2))


@dataclass(frozen=True, eq=False)
class Answer:
    layout: Layout
    distances: np.ndarray  # (K, N) of each sample's parts from the layout, in radii
    flips: np.ndarray  # (N, 4) the chances of each part's flips, the chosen one first


class PoseDiffusion:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        tensors, facts = read_tensors(Path(settings.weights or SHIPPED / f"{NAME}.safetensors"), NAME)
        self.network = PoseNetwork(**facts["design"]).eval()
        self.network.load_state_dict({name: tensors[name] for name in self.network.state_dict()})
        self.network.to(device_of(settings.device))
        category = category_named(settings.category)
        if settings.category and not category:
            known = ", ".join(word for words in WORDS.values() for word in words)
            raise InputError(f"{NAME} knows no category {settings.category!r}; leave it empty, or use one of {known}")
        self.category = ["", *self.network.categories].index(category)

    def warm_up(self) -> None:
        rng = np.random.default_rng(0)
        self.propose(Scene.of({label: rng.random((30, 3)) for label in (1, 2)}))

    def propose(self, scene: Scene) -> Proposal:
        if len(scene.parts) > MOST_PARTS:
            raise InputError(f"{NAME} takes at most {MOST_PARTS} parts, and there are {len(scene.parts)}")
        # Noise is dealt out by size, not by label, so that relabelling the parts changes nothing.
        parts = [scene.whole(index) for index in range(len(scene.parts))]
        order = np.argsort([-part.box.size.sum() for part in parts], kind="stable")
        kit = Kit.of([parts[index] for index in order])
        rough = None
        if self.settings.start == "observed":
            rough = Layout(kit.centres, kit.axes).turned(rotation_between(scene.up, np.eye(3)[2]))
        answer = assemble(Sampler(self.network, kit, self.category, self.settings.seed), rough)
        turns = answer.layout.axes @ kit.axes.swapaxes(1, 2)
        motions = carrying(turns, kit.origin + kit.unit * kit.centres, kit.unit * answer.layout.centres)
        confidences = (answer.distances < 0.05).mean(0)
        return Proposal(NAME, tuple(Seat(motions[i], float(confidences[i])) for i in np.argsort(order)), upright=True)


def assemble(sampler: Sampler, rough: Layout | None) -> Answer:
    kit, hint = sampler.kit, None
    draws = int(np.clip(DRAWN_PARTS // len(kit.sizes), FEWEST_DRAWS, MOST_DRAWS))
    if rough is not None:
        scouts = sampler.draw(draws // 2, sampler.hint(rough, facing=False), steps=4)
        hint = sampler.hint(rough.turned(heading_of(rough, scouts, kit)), facing=True)
    layout, distances = consensus(sampler.draw(draws, hint), kit, free=rough is None)
    layout, flips = sampler.flipped(layout, hint)
    return Answer(layout, distances, flips)


def heading_of(rough: Layout, samples: Layout, kit: Kit) -> np.ndarray:
    """The turn about z that lays the rough assembly best over a typical one of the samples."""
    turned, codes = rough.turned(yaw(HEADINGS)).codes(kit.sizes), samples.codes(kit.sizes)
    votes = HEADINGS[np.einsum("hnc,knc->kh", turned, codes).argmax(1)]
    offsets = np.angle(np.exp(1j * (votes - votes[:, None])))
    near = np.exp(-((offsets / 0.3) ** 2))
    best = near.sum(1).argmax()
    return yaw(votes[best] + np.average(offsets[best], weights=near[best]))
