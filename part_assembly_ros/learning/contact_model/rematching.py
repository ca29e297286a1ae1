"""A second search for correspondences, where the first answer falls into clusters that nothing joins.

A worn break loses every vote to the many fresh faces. Once those are paired off, it has few rivals left.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from .contacts import ContactGraph
from .evidence import NEAR
from .grouping import REACH
from .keypoints import Description, Putative
from .network import closedness
from .sampler import Denoised

FIRM = 0.9  # the chance that a contact is real and closed, from which it joins its pieces in a cluster
LEFT_OUT = 0.03  # share of the keypoints outside the largest cluster, from which a second search is worth its time


def rematched(description: Description, graph: ContactGraph, estimate: Denoised) -> Description | None:
    """With the correspondences that hold within the clusters, and new ones between them; None if there is no need."""
    firm = estimate.logits.sigmoid() * closedness(graph, estimate.poses) > FIRM
    ends, poses = graph.pieces[firm].numpy(force=True), estimate.poses.numpy(force=True)
    clusters = connected_components(coo_array((np.ones(len(ends)), ends.T), (len(poses),) * 2), directed=False)[1]
    pieces, putative = description.keypoints.pieces.numpy(), description.putative
    if not len(ends) or np.bincount(clusters[pieces]).max() > (1 - LEFT_OUT) * len(pieces):
        return None
    posed = np.matvec(poses[pieces, :3, :3], description.keypoints.positions.numpy()) + poses[pieces, :3, 3]
    posed = np.c_[posed, 10 * REACH * clusters[pieces]]  # clusters meet only by chance
    near = cKDTree(posed).query_pairs(NEAR, output_type="ndarray")
    free = ~np.isin(np.arange(len(pieces)), near[pieces[near[:, 0]] != pieces[near[:, 1]]])
    holds = np.linalg.norm(np.diff(posed[putative.keypoints.numpy()], axis=1)[:, 0], axis=1) < 2 * REACH
    both = zip(vars(putative).values(), vars(description.match(clusters, free)).values())
    putative = Putative(*(torch.cat([old[holds], new]) for old, new in both))
    return replace(description, putative=putative) if len(putative.weights) else None
