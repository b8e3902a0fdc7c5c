import numpy as np

from noctule.edge.forecasting.forecaster import Forecaster


def test_a_straight_line_is_continued():
    forecaster, velocity = Forecaster(), np.array([3.0, -1.0, 0.5])
    for t in np.arange(60) / 10:
        path = forecaster.step(t, velocity * t)
    np.testing.assert_allclose(path.positions, np.outer(path.times, velocity), atol=1e-3)
