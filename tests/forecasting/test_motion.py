import numpy as np
import pytest

from noctule.edge.sim.motion import KINDS, TICK_S, random_motion

LIMITS = {"walker": (5, 8), "handheld": (10, 30), "car": (45, 8)}  # m/s and m/s², else a drone's


@pytest.mark.parametrize("kind", KINDS)
def test_motion_is_seeded_and_physically_possible(kind):
    paths = np.array([random_motion(kind, 20, np.random.default_rng(seed)).positions_m for seed in (0, *range(12))])
    speeds, accelerations = (np.linalg.norm(np.diff(paths, n, axis=1), axis=2) / TICK_S**n for n in (1, 2))
    top_speed, top_acceleration = LIMITS.get(kind, (50, 40))
    np.testing.assert_array_equal(paths[0], paths[1])
    assert not paths[:, 0].any()
    assert speeds.mean() > 0.3 and speeds.max() < top_speed
    assert np.percentile(accelerations, 99) < top_acceleration
