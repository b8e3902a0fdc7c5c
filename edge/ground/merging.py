"""Finds the tracks that different nodes hold of one target."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

GATE = 11.8  # three sigma in two dimensions
TARGET_SIZE_M = 0.25  # nodes see different sides of a target
SAME_VELOCITY_MPS = 1.0
SAME_VELOCITY_SHARE = 0.3
MAX_NEIGHBOURS = 200  # along the longer side of the site; bounds the work


def plan_covariances(spreads: Floats) -> Floats:
    """(N, 2, 2) from rows of major sigma, minor sigma and angle."""
    cosine, sine = np.cos(spreads[:, 2]), np.sin(spreads[:, 2])
    axes = np.stack([cosine, -sine, sine, cosine], axis=1).reshape(-1, 2, 2) * spreads[:, None, :2]
    return np.asarray(axes @ axes.transpose(0, 2, 1))


def same_targets(
    nodes: NDArray[np.int64], names: Sequence[str | None], positions_m: Floats, velocities_mps: Floats, plan: Floats
) -> list[list[int]]:
    """Groups of rows, nearest pairs first. A group has one track a node at most, and never two names."""
    groups = {row: [row] for row in range(len(nodes))}
    for first, second in _close_pairs(nodes, positions_m[:, :2], velocities_mps[:, :2], plan):
        joined = groups[first] + groups[second]
        if len({nodes[row] for row in joined}) == len(joined) and len({names[row] for row in joined} - {None}) < 2:
            groups.update(dict.fromkeys(joined, joined))
    return [group for row, group in groups.items() if group[0] == row and len(group) > 1]


def intersect(positions_m: Floats, plan: Floats) -> tuple[Floats, tuple[float, float, float]]:
    """Covariance intersection, as nodes' errors may be correlated: a position, and its major, minor and angle."""
    informations = np.linalg.inv(plan + np.eye(2) * 1e-9 * np.trace(plan, axis1=1, axis2=2)[:, None, None])
    weights = 1 / np.trace(plan, axis1=1, axis2=2)
    informations *= (weights / weights.sum())[:, None, None]
    covariance = np.linalg.inv(informations.sum(axis=0))
    variances, axes = np.linalg.eigh(covariance)
    position_m = covariance @ np.einsum("nij,nj->i", informations, positions_m[:, :2])
    return position_m, (variances[1] ** 0.5, abs(variances[0]) ** 0.5, np.arctan2(axes[1, 1], axes[0, 1]))


def _close_pairs(
    nodes: NDArray[np.int64], positions_m: Floats, velocities_mps: Floats, plan: Floats
) -> list[list[int]]:
    if len(set(nodes.tolist())) < 2:
        return []
    along_m = positions_m[:, np.ptp(positions_m, axis=0).argmax()]
    order = np.argsort(along_m)
    reach_m = np.sqrt(GATE * (np.trace(plan, axis1=1, axis2=2) + TARGET_SIZE_M**2))
    candidates = []
    for offset in range(1, min(len(order), MAX_NEIGHBOURS)):
        left, right = order[:-offset], order[offset:]
        if (along_m[right] - along_m[left]).min() > 2 * reach_m.max():
            break
        near = np.hypot(*(positions_m[left] - positions_m[right]).T) < reach_m[left] + reach_m[right]
        candidates.append(np.column_stack([left, right])[near & (nodes[left] != nodes[right])])
    pairs = np.concatenate([np.empty((0, 2), dtype=int), *candidates])
    left, right = pairs.T
    gap_m = positions_m[left] - positions_m[right]
    combined = plan[left] + plan[right] + np.eye(2) * TARGET_SIZE_M**2
    distances = np.einsum("ni,ni->n", gap_m, np.linalg.solve(combined, gap_m[..., None])[..., 0])
    allowed_mps = SAME_VELOCITY_MPS + SAME_VELOCITY_SHARE * np.hypot(*velocities_mps[left].T)
    alike = (distances < GATE) & (np.hypot(*(velocities_mps[left] - velocities_mps[right]).T) < allowed_mps)
    nearest_first: list[list[int]] = pairs[alike][np.argsort(distances[alike])].tolist()
    return nearest_first
