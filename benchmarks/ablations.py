"""The pose diffusion paper's ablations on the box network, as short runs of equal length on generated figures.

python benchmarks/ablations.py bodies.npz [--steps 1500]

Each network is scored by itself, with no geometric refinement, on figures of held-out bodies.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from part_assembly_ros.evaluation.metrics import rmse, score
from part_assembly_ros.geometry.box import UNIT_CORNERS
from part_assembly_ros.geometry.rigid import inverse
from part_assembly_ros.geometry.surface import Surface
from part_assembly_ros.geometry.triangles import areas
from part_assembly_ros.learning.devices import has_bfloat16
from part_assembly_ros.learning.pose_model import flow, lie
from part_assembly_ros.learning.pose_model.confidence import untrained_confidence
from part_assembly_ros.learning.pose_model.kit import BoxedParts
from part_assembly_ros.learning.pose_model.network import Hint, PoseNetwork, Poses
from part_assembly_ros.learning.weights import Weights
from part_assembly_ros.methods.pose_diffusion.anchored import AnchoredDiffusion
from part_assembly_ros.preparation.scene import Scene
from part_assembly_ros.settings import Settings
from part_assembly_ros.synthetic.bodies import Bodies, patches_of
from part_assembly_ros.training.pose_task import PoseTask
from part_assembly_ros.training.recipes import held_out
from part_assembly_ros.training.rows import packed

POINTS = 500  # of a patch: they need only show its box and how it fills that
ROW = 16  # patches
OTHER_ANCHOR = 0.15  # share of the figures whose anchor is not the largest patch
ALONE = 0.5  # share of the figures of which only the anchor is given


def rough_patches(bodies, points, rng):
    """Far quicker than `cut_body`: up to so many points of each patch, with no exact rims."""
    index = rng.integers(len(bodies.vertices))
    vertices = bodies.vertices[index].astype(np.float32)
    share = np.cumsum(areas(vertices[bodies.faces]))
    faces = bodies.faces[np.searchsorted(share, rng.random(12 * points) * share[-1] * 0.9999)]
    cloud = np.einsum("nk,nkj->nj", rng.dirichlet(np.ones(3), len(faces)), vertices[faces])
    owners = patches_of(cloud, bodies.beyond[faces[:, 0]], bodies.joints[index], rng)
    cloud *= np.exp(rng.normal(0, 0.08, 3))
    return [cloud[owners == patch][:points] for patch in np.flatnonzero(np.bincount(owners) > 25)]


def anchored_kit(bodies, rng):
    """A figure in the frame of one of its patches."""
    kit = BoxedParts.of([Surface(cloud) for cloud in rough_patches(bodies, POINTS, rng)])
    anchor = rng.integers(len(kit.sizes)) if rng.random() < OTHER_ANCHOR else kit.sizes.sum(1).argmax()
    axes = kit.axes[anchor]
    return "", replace(kit, centres=(kit.centres - kit.centres[anchor]) @ axes, axes=axes.T @ kit.axes)


class AnchoredTask(PoseTask):
    """The anchor is always given, and often some more of the pieces, the large ones most often."""

    def hint(self, truth, rows, together, draw):
        share = ((draw - ALONE) / (1 - ALONE)).clamp(min=0) ** 0.5
        luck = torch.rand_like(draw) ** (1 + 4 * rows["weight"][..., None])
        given = (luck < 0.9 * share) | (truth.centres.norm(dim=-1, keepdim=True) < 1e-6)
        return Hint(truth, given.float(), torch.ones_like(draw))

    def importance(self, hint):
        return 1 - 0.85 * hint.given[..., 0]


class EulerAngles(flow.FlowPath):
    """Rotations move straight through their Euler angles, with no log and no exp."""

    def velocity(self, start, end):
        shift, twist = super().velocity(start, end)
        nearest_flip = lie.compose(lie.exp(twist), start.rotations)
        return shift, (self.angles(nearest_flip) - self.angles(start.rotations) + torch.pi) % (2 * torch.pi) - torch.pi

    def advanced(self, poses, shift, twist, time):
        x, y, z = lie.exp(torch.diag_embed(self.angles(poses.rotations) + time * twist)).unbind(-2)
        return Poses(poses.centres + time * shift, normalize(lie.compose(z, lie.compose(y, x)), dim=-1))

    @staticmethod
    def angles(rotations):
        m = lie.matrix(rotations)
        pitch = -m[..., 2, 0].clamp(-0.9999, 0.9999).asin()
        return torch.stack([m[..., 2, 1].atan2(m[..., 2, 2]), pitch, m[..., 1, 0].atan2(m[..., 0, 0])], -1)


class Screw(flow.FlowPath):
    """Translations go through the Lie algebra too: geodesics of SE(3), on which a part's centre follows a helix."""

    def velocity(self, start, end):
        shift, twist = super().velocity(start, end)
        return torch.linalg.solve(self.jacobian(twist), shift), twist

    def advanced(self, poses, shift, twist, time):
        return super().advanced(poses, (self.jacobian(time * twist) @ shift[..., None])[..., 0], twist, time)

    def velocity_at(self, shift, twist, time):
        return (lie.matrix(lie.exp(time * twist)) @ shift[..., None])[..., 0], twist

    @staticmethod
    def jacobian(twist):
        """The mean of the rotations along the way, by the midpoint rule."""
        return torch.stack([lie.matrix(lie.exp(share * twist)) for share in (np.arange(6) + 0.5) / 6]).mean(0)


class WithChamfer(AnchoredTask):
    def further_terms(self, rows, poses, velocity, time):
        """Between the corners of each box where the velocity would take it, and where it belongs."""
        end = self.path.advanced(poses, velocity.shift, velocity.twist, 1 - time)
        truth = Poses(rows["centre"], rows["rotation"])
        corners = torch.tensor(UNIT_CORNERS).float() * rows["size"][..., None, :]
        ours, theirs = (at.centres[..., None, :] + corners @ lie.matrix(at.rotations).mT for at in (end, truth))
        squared = (ours[..., None, :] - theirs[..., None, :, :]).square().sum(-1)
        return {"chamfer": squared.amin(-1).mean(-1) + squared.amin(-2).mean(-1)}


class Fixed:
    """A supply of the same rows for every run."""

    def __init__(self, rows):
        self.rows, self.length, self.slot = [rows], rows.shape[1], rows.dtype

    def ready(self, wait):
        return [self.rows.pop()] if self.rows else []


VARIANTS = {
    "as for furniture: rotations in the Lie algebra, straight translations, no chamfer loss": (
        AnchoredTask,
        flow.FlowPath,
    ),
    "rotations without the Lie algebra": (AnchoredTask, EulerAngles),
    "translations in the Lie algebra too": (AnchoredTask, Screw),
    "with the chamfer loss": (WithChamfer, flow.FlowPath),
}


def trained(kind, path, rows, steps, seed):
    torch.manual_seed(seed)
    network = PoseNetwork([], width=96, layers=4, heads=4).eval()  # so short a run needs no dropout
    task = kind(network, Fixed(rows), {}, 0)
    optimiser = task.optimiser()
    task.path, task.batch = path, 32
    for step in range(steps):
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(task.device)):
            loss = task()
        task.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step(min(1, (step + 1) / 60, 1.6 * (1 - step / steps)))
    weights = Weights.of("pose_diffusion", {"poses": network, "confidence": untrained_confidence().tensors})
    return AnchoredDiffusion(Settings(device="cpu"), weights, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bodies", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    bodies, rng = Bodies.read(arguments.bodies), np.random.default_rng(0)
    aside = held_out(len(bodies.vertices))
    seen, unseen = bodies.only(~aside), bodies.only(aside)
    rows = packed((anchored_kit(seen, rng) for _ in range(4000)), ROW)
    scenes = [Scene.of(dict(enumerate(rough_patches(unseen, POINTS, rng)))) for _ in range(100)]
    print("| variant | PA | RMSE of rotation, degrees | of translation, hundredths of the radius |")
    for name, (kind, path) in VARIANTS.items():
        method, scores = trained(kind, path(), rows, arguments.steps, arguments.seed), []
        for scene in scenes:  # the method sees each part only in its own box's frame, so they need no scrambling
            motions, largest = method.solve(scene)[0], np.argmax([part.box.size.sum() for part in scene.parts])
            scores.append(score(scene.parts, inverse(motions[largest]) @ motions, np.ones(len(motions), bool), True))
        pa, turns, shifts = (
            np.concatenate([vars(s)[k] for s in scores]) for k in ("pa", "turn_errors", "shift_errors")
        )
        print(f"| {name} | {100 * pa.mean():.0f} | {rmse(turns):.0f} | {100 * rmse(shifts):.1f} |", flush=True)


if __name__ == "__main__":
    main()
