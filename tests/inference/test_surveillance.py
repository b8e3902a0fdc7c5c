import numpy as np
import pytest

from noctule.edge.sim.surveillance import simulate


def test_truth_follows_the_papers_recurrence():
    scene = simulate(5, 0)
    position, (speed, heading, acceleration, turn, turn_change) = scene.truth_m[:, 0], scene.motion.T
    for scan in range(1, 100):
        position = position + (2 * acceleration + 2 * speed)[:, None] * np.c_[np.cos(heading), np.sin(heading)]
        speed, heading, turn = speed + 2 * acceleration, heading + 2 * turn_change + 2 * turn, turn + 2 * turn_change
        np.testing.assert_allclose(scene.truth_m[:, scan], position, atol=1e-5)


def test_plots_have_the_papers_noise():
    scene = simulate(3000, 1)
    assert np.std(scene.range_m - np.linalg.norm(scene.truth_m, axis=2)) == pytest.approx(100, rel=0.01)
    assert np.linalg.norm(scene.plots_m - scene.truth_m, axis=2).mean() == pytest.approx(253, rel=0.02)
