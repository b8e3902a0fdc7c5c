import numpy as np
import pytest
from filterpy.kalman import KalmanFilter

from noctule.edge.estimation._ekf import predict_linear, update_linearised


def covariance_of(size, random):
    root = random.normal(size=(size, size))
    return root @ root.T + 0.1 * np.eye(size)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (2, 1), (4, 3), (9, 4), (32, 16)])
def test_agrees_with_filterpy_at_any_size(n, m):
    random = np.random.default_rng(n)
    peer = KalmanFilter(n, m)
    peer.F, peer.H = np.eye(n) + 0.05 * random.normal(size=(n, n)), random.normal(size=(m, n))
    peer.Q, peer.R, peer.x = covariance_of(n, random), covariance_of(m, random), np.zeros(n)
    state, covariance = peer.x.copy(), peer.P.copy()
    for measured in random.normal(size=(10, m)):
        peer.predict()
        peer.update(measured)
        predict_linear(state, covariance, peer.F, peer.Q)
        distance2, log_likelihood, used = update_linearised(
            state, covariance, measured - peer.H @ state, peer.H, peer.R
        )
        assert used
        assert (distance2, log_likelihood) == pytest.approx((peer.mahalanobis**2, peer.log_likelihood))
        np.testing.assert_allclose(state, peer.x, atol=1e-9)
        np.testing.assert_allclose(covariance, peer.P, atol=1e-8)


@pytest.mark.parametrize(("residual", "noise"), [(10, 1), (np.nan, 1), (np.inf, 1), (0, np.nan), (0, np.inf)])
def test_an_outlier_or_a_broken_measurement_is_reported_and_not_used(residual, noise):
    state, covariance = np.zeros(1), np.eye(1)
    distance2, _, used = update_linearised(
        state, covariance, np.array([residual * 1.0]), np.eye(1), noise * np.eye(1), 9
    )
    assert (used, distance2 > 9, state[0], covariance[0, 0]) == (False, True, 0, 1)


def test_a_measurement_far_better_than_the_state_leaves_its_own_variance():
    state, covariance = np.zeros(2), 1e14 * np.array([[1.0, 0.5], [0.5, 1.0]])
    update_linearised(state, covariance, np.ones(1), np.eye(1, 2), np.array([[1e-6]]))
    assert covariance[0, 0] == pytest.approx(1e-6)
    assert np.linalg.det(covariance) > 0


def test_an_indefinite_covariance_is_repaired():
    state, covariance = np.zeros(2), np.array([[1.0, 3.0], [3.0, -1.0]])
    assert update_linearised(state, covariance, np.ones(2), np.eye(2), 0.1 * np.eye(2))[2]
    assert np.linalg.eigvalsh(covariance).min() > 0
    np.testing.assert_allclose(state, 1, atol=0.1)


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="2 x 2"):
        predict_linear(np.zeros(2), np.eye(2), np.eye(3), np.eye(2))
