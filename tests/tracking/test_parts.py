"""Clustering and assignment, against SciPy."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from noctule.edge.dsp.cluster import cluster_points
from noctule.edge.estimation._assignment import best_columns
from noctule.firmware_bridge.errors import NoctuleError


@pytest.mark.parametrize("count", [1, 2, 30, 400])
def test_clusters_are_the_connected_components(count):
    points = np.random.default_rng(count).uniform(-2, 2, (count, 5))
    points[::7, 3] = np.nan
    apart = points[:, None] - points
    linked = (np.linalg.norm(apart[..., :3] * [1, 1, 0.5], axis=2) <= 0.45) & ~(abs(apart[..., 3]) > 1)
    clusters, expected = connected_components(linked)
    labels = cluster_points(points, 0.45, 1)
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
    assert set(labels) == set(range(clusters))


def test_clustering_leaves_out_broken_points_and_refuses_other_shapes():
    assert cluster_points([[np.nan, 0, 0, 0], [1, 1, 0, 0], [0, np.inf, 0, 0]]).tolist() == [-1, 0, -1]
    assert len(cluster_points(np.empty((0, 5)))) == 0
    with pytest.raises(NoctuleError, match="shape"):
        cluster_points([1, 2, 3])


def test_assignment_has_the_greatest_total_gain():
    random = np.random.default_rng(0)
    for _ in range(300):
        gains = random.normal(0.5, 1, (random.integers(1, 14), random.integers(1, 9))).round(random.integers(0, 4))
        pairs = [(row, column) for row, column in enumerate(best_columns(gains)) if column >= 0]
        worthwhile = np.maximum(gains, 0)
        assert len({column for _, column in pairs}) == len(pairs)
        best = worthwhile[linear_sum_assignment(worthwhile, maximize=True)].sum()
        assert sum(gains[pair] for pair in pairs) == pytest.approx(best)
