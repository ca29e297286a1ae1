"""Human figures with known answers: posed bodies, cut at their joints into open patches."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..geometry.triangles import area_vectors, areas
from ..io.arrays import read_arrays
from .fractures.breaking import Broken

# Each chain's bones, from the trunk outward. A cut lies at the head of one of them.
ARM, LEG, NECK = ("upperarm01", "lowerarm01", "wrist"), ("upperleg01", "lowerleg01", "foot"), ("neck02",)
JOINTS = [*(f"{bone}.{side}" for chain in (ARM, LEG) for side in "LR" for bone in chain), *NECK]
CHAINS = [range(start, min(start + 3, len(JOINTS))) for start in range(0, len(JOINTS), 3)]
FACET = (0.005, 0.02)  # of the height: the range of the facets along whose edges a figure is cut


@dataclass(frozen=True, eq=False)
class Bodies:
    """Standing on z, facing -y."""

    vertices: np.ndarray  # (B, V, 3)
    joints: np.ndarray  # (B, len(JOINTS), 3)
    faces: np.ndarray  # (F, 3)
    beyond: np.ndarray  # (V, len(JOINTS)) the share of a vertex that moves with each joint

    @classmethod
    def read(cls, path: Path) -> Bodies:
        arrays, names = read_arrays(path), list(cls.__dataclass_fields__)
        if not set(names) <= set(arrays):
            raise InputError(f"{path} holds no bodies; write it with python -m part_assembly_ros.training.bodies")
        return cls(*(arrays[name] for name in names))

    def only(self, kept: np.ndarray) -> Bodies:
        return Bodies(self.vertices[kept], self.joints[kept], self.faces, self.beyond)


def cut_body(bodies: Bodies, rng: np.random.Generator, points: int = 40_000, noise: float = 0.0) -> Broken:
    """One of the figures as a coarse mesh, in 2 to 14 patches that part along its edges. `noise` is in spacings."""
    index = rng.integers(len(bodies.vertices))
    vertices, faces, beyond = coarsened(bodies.vertices[index].astype(float), bodies.faces, bodies.beyond, rng)
    owners = patches_of(vertices[faces].mean(1), beyond[faces].mean(1), bodies.joints[index], rng)
    vertices = tailored(vertices, faces, owners, rng)
    triangles = vertices[faces]
    share = areas(triangles)
    spacing, rows = np.sqrt(share.sum() / points), rng.choice(len(faces), points, p=share / share.sum())
    exact = np.einsum("nk,nkj->nj", rng.dirichlet(np.ones(3), points), triangles[rows])
    normals = area_vectors(triangles)[rows] / (share[rows, None] + 1e-300)
    broken, sizes = Broken([], [], [], [], [], spacing), np.bincount(owners[rows])
    for patch in np.argsort(-sizes)[: (sizes > 0.003 * points).sum()]:
        own, rim = owners[rows] == patch, along(vertices[rim_of(faces[owners == patch])])
        to_edge = rim[cKDTree(rim).query(exact[own], eps=0.1)[1]] - exact[own]
        broken.exact.append(exact[own])
        broken.points.append(rng.normal(exact[own], noise * spacing))
        broken.normals.append(normals[own])
        broken.on_crack.append(np.zeros(own.sum(), bool))
        broken.to_edge.append(to_edge)
    return broken


def coarsened(
    vertices: np.ndarray, faces: np.ndarray, beyond: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With vertices gathered in random clusters, as irregular as a scan's mesh, and creased as clothes are."""
    height = np.ptp(vertices[:, 2])
    facet = height * np.exp(rng.uniform(*np.log(FACET)))
    waves = rng.normal(size=(3, 12)) * np.repeat([12, 30, 70], 4) / height
    folds = rng.normal(size=(12, 3)) * np.repeat([4, 2, 1], 4)[:, None] * 4e-4 * height * rng.random() ** 2
    vertices = vertices + np.arcsin(np.sin(vertices @ waves)) @ folds
    cells = np.floor(Rotation.from_quat(rng.normal(size=4)).apply(vertices) / facet) @ [1, 1e3, 1e6]
    cluster = np.unique(cells + 1e9 * (beyond > 0.5) @ np.arange(1, len(JOINTS) + 1), return_inverse=True)[1]
    means = np.zeros((cluster.max() + 1, 3 + len(JOINTS)))
    np.add.at(means, cluster, np.c_[vertices, beyond])
    means /= np.bincount(cluster)[:, None]
    faces = cluster[faces]
    return means[:, :3], faces[(faces != np.roll(faces, 1, 1)).all(1)], means[:, 3:]


def patches_of(centres: np.ndarray, beyond: np.ndarray, joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each facet's patch: 0 for the trunk, else one more than the number of the last cut joint before it."""
    owners, height = np.zeros(len(centres), int), np.ptp(centres[:, 2])
    cut = rng.random(len(JOINTS)) < rng.choice([0.25, 0.6, 0.95], p=[0.15, 0.3, 0.55])
    for chain in CHAINS[0], CHAINS[2]:  # people mostly cut both sides alike
        if rng.random() < 0.8:
            cut[chain.stop : chain.stop + 3] = cut[chain.start : chain.stop]
    cut[-1] |= not cut.any()
    for joint in np.flatnonzero(cut):
        # The skinning weight passes one half at the joint. A tilted plane leads the cut off that line.
        offsets, share = (centres - joints[joint]) / height, beyond[:, joint]
        outward = offsets[share > 0.9].mean(0)
        slope = outward / np.linalg.norm(outward) + rng.normal(0, 0.2, 3)
        plane = 12 * rng.uniform(0.3, 2) * (offsets @ slope + rng.normal(0, 0.012))
        near = np.exp(-((np.linalg.norm(offsets, axis=1) / 0.11) ** 4)) * np.minimum(1, 0.15 + 20 * share)
        owners[share - 0.5 + near * plane.clip(-1, 1) > 0] = joint + 1
    return owners


def tailored(vertices: np.ndarray, faces: np.ndarray, owners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """People cut along smooth lines and in creases, so the cuts are straightened and some patches swell from them."""
    rims = np.unique(np.vstack([rim_of(faces[owners == patch]) for patch in np.unique(owners)]), axis=0)
    ends, others, vertices = rims.ravel(), rims[:, ::-1].ravel(), vertices.copy()
    normals, patch, height = np.zeros_like(vertices), np.zeros(len(vertices), int), np.ptp(vertices[:, 2])
    np.add.at(normals, faces, area_vectors(vertices[faces])[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
    for _ in range(rng.choice([0, 1, 3, 6])):
        pulls = np.zeros_like(vertices)
        np.add.at(pulls, ends, vertices[others] - vertices[ends])
        pulls -= normals * (pulls * normals).sum(1, keepdims=True)  # else a ring shrinks, and every cut is a crease
        vertices += 0.5 * pulls / np.bincount(ends, minlength=len(vertices)).clip(1)[:, None]
    patch[faces] = owners[:, None]
    swell = height * rng.uniform(-0.002, 0.014, owners.max() + 1) * (rng.random(owners.max() + 1) < rng.uniform(-1, 1))
    inland = cKDTree(vertices[np.unique(ends)]).query(vertices, eps=0.1)[0] / (height * rng.uniform(0.01, 0.04))
    rise = swell[patch] * (1 - np.exp(-inland)) * np.exp(-inland / 8)
    return vertices + normals * rise[:, None]


def rim_of(faces: np.ndarray) -> np.ndarray:
    """(E, 2) the edges beyond which there is none of these faces."""
    edges = np.sort(np.c_[faces.ravel(), np.roll(faces, 1, 1).ravel()], 1)
    _, first, counts = np.unique(edges @ [faces.max() + 1, 1], return_index=True, return_counts=True)
    return edges[first[counts % 2 == 1]]


def along(edges: np.ndarray) -> np.ndarray:
    """Points all along (E, 2, 3) edges."""
    return (edges[:, 0] + np.linspace(0, 1, 16)[:, None, None] * (edges[:, 1] - edges[:, 0])).reshape(-1, 3)
