import numpy as np
import pytest
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import ExtendedKalmanFilter, IMMEstimator, KalmanFilter
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from noctule.edge.config import load_settings
from noctule.edge.sim.surveillance import simulate
from noctule.edge.tracking.filter import TargetFilter
from noctule.edge.tracking.presets import PRESETS
from noctule.firmware_bridge.errors import NoctuleError

LEVEL = [0, 1, 3, 4]  # of a table's state
EVERY_KIND = [
    {"kind": kind, "velocity_walk_mps": 0.05, "acceleration_walk_mps2": 0.3, "turn_walk_radps": 0.02}
    for kind in ("cv", "ca", "singer", "cs", "ct", "cta")
]


def fixed(*models, **settings):
    return TargetFilter(models=models, adapt=False, **{"noise_m": 1, "speed_mps": 5, **settings})


def level(table):
    return table.states[0, LEVEL], table.covariances[0][np.ix_(LEVEL, LEVEL)]


def assert_same(table, peer):
    state, covariance = level(table)
    np.testing.assert_allclose(state, peer.x[:4], atol=1e-7)
    np.testing.assert_allclose(covariance, peer.P[:4, :4], atol=1e-7)


def constant_velocity(peer, dt, walk_mps, start):
    peer.F = np.kron([[1, dt], [0, 1]], np.eye(2))
    peer.Q = np.kron(Q_continuous_white_noise(2, dt, walk_mps**2), np.eye(2))
    peer.x, peer.P = level(start)
    peer.H = np.eye(2, 4)
    return peer


def noisy_line(count, dt=0.5):
    t = dt * np.arange(count)
    truth = np.outer(t, [2, -1])
    return t, truth, np.random.default_rng(0).normal(truth, 1)


def test_the_radar_ekf_agrees_with_filterpy_across_180_degrees():
    def measure(x):
        return np.array([np.hypot(*x[:2]), np.arctan2(*x[:2]), x[:2] @ x[2:] / np.hypot(*x[:2])])

    def jacobian(x):
        return np.column_stack([wrapped(measure(x + step), measure(x - step)) / 2e-4 for step in 1e-4 * np.eye(4)])

    def wrapped(a, b):
        return np.array([a[0] - b[0], (a[1] - b[1] + np.pi) % (2 * np.pi) - np.pi, a[2] - b[2]])

    sigmas, random = np.array([0.5, 0.01, 0.2]), np.random.default_rng(0)
    plots = [random.normal(measure(np.array([t - 20, -100, 2, 0.0])), sigmas) for t in range(40)]
    ours = fixed({"velocity_walk_mps": 0.5}, range_noise_m=0.5, azimuth_noise_rad=0.01, doppler_noise_mps=0.2)
    peer = constant_velocity(ExtendedKalmanFilter(4, 3), 0.5, 0.5, ours.update_plot(0, *plots[0]))
    for number, plot in enumerate(plots[1:], 1):
        peer.predict()
        peer.update(plot, jacobian, measure, np.diag(sigmas**2), residual=wrapped)
        assert_same(ours.update_plot(number / 2, *plot), peer)


def test_the_imm_agrees_with_filterpy():
    t, _, measured = noisy_line(40)
    walks = (0.1, 1, 4)
    ours = fixed(*({"velocity_walk_mps": walk} for walk in walks), dwell_s=5)
    start = ours.update_position(0, measured[0])
    switching = expm((np.ones((3, 3)) - 3 * np.eye(3)) / 2 / 5 * 0.5)
    peer = IMMEstimator(
        [constant_velocity(KalmanFilter(4, 2), 0.5, w, start) for w in walks], np.ones(3) / 3, switching
    )
    for time, position in zip(t[1:], measured[1:], strict=True):
        peer.predict()
        peer.update(position)
        assert_same(ours.update_position(time, position), peer)
        np.testing.assert_allclose(ours.probabilities, peer.mu)


@pytest.mark.parametrize(("kind", "dt"), [("ca", 0.5), ("singer", 0.5), ("singer", 0.03)])
def test_acceleration_models_agree_with_van_loans_discretisation(kind, dt):
    t, _, measured = noisy_line(60, dt)
    ours = fixed({"kind": kind, "acceleration_mps2": 2, "memory_s": 2, "acceleration_walk_mps2": 2})
    drift, density = np.diag([1.0, 1], 1) - np.diag([0, 0, 0.5 * (kind == "singer")]), np.diag([0, 0, 4])
    blocks = expm(np.block([[-drift, density], [np.zeros((3, 3)), drift.T]]) * dt)
    peer = KalmanFilter(6, 2)
    peer.F, peer.Q = np.kron(blocks[3:, 3:].T, np.eye(2)), np.kron(blocks[3:, 3:].T @ blocks[:3, 3:], np.eye(2))
    peer.x, peer.P, peer.H = np.pad(measured[0], (0, 4)), np.diag([1.0, 1, 25, 25, 4, 4]), np.eye(2, 6)
    ours.update_position(0, measured[0])
    for time, position in zip(t[1:], measured[1:], strict=True):
        peer.predict()
        peer.update(position)
        state, covariance = level(ours.update_position(time, position))
        np.testing.assert_allclose(np.vstack([state, covariance]), np.vstack([peer.x[:4], peer.P[:4, :4]]), atol=1e-5)


def test_the_lagged_track_is_the_rts_smoothers():
    t, _, measured = noisy_line(20)
    ours = fixed({"velocity_walk_mps": 1}, lag=4)
    peer = constant_velocity(KalmanFilter(4, 2), 0.5, 1, ours.update_position(0, measured[0]))
    assert ours.lagged() is None
    for time, position in zip(t[1:], measured[1:], strict=True):
        ours.update_position(time, position)
    states, covariances, *_ = peer.rts_smoother(*peer.batch_filter(measured[1:])[:2])
    peer.x, peer.P = states[-5], covariances[-5]
    time, table = ours.lagged()
    assert time == t[-5]
    assert_same(table, peer)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize(
    ("path", "fitting"),
    [
        (lambda t: [40 * np.cos(t / 4), 40 * np.sin(t / 4), t], {"ct", "cta"}),
        (lambda t: [t**2, 8 * t, t], {"ca", "cs", "cta"}),
    ],
    ids=["turns", "accelerates"],
)
def test_models_of_different_sizes_mix_and_the_fitting_one_wins(path, fitting, axes):
    t, random = np.arange(120) / 4, np.random.default_rng(0)
    truth = np.transpose(path(t))[:, :axes]
    ours, errors, lagged_errors, shares = fixed(*EVERY_KIND, noise_m=0.3, dwell_s=30, lag=6), [], [], 0
    for index, position in enumerate(random.normal(truth, 0.3)):
        errors.append(ours.update_position(t[index], position).states[0, :axes] - truth[index])
        if index > 20:
            lagged_errors.append(ours.lagged()[1].states[0, :axes] - truth[index - 6])
            shares += np.array(ours.probabilities)
    assert EVERY_KIND[np.argmax(shares)]["kind"] in fitting
    assert np.std(lagged_errors) < 0.7 * np.std(errors) < 0.7 * 0.22


@pytest.mark.parametrize("scale_m", [1e-3, 1, 1e3])
@pytest.mark.parametrize("rate_hz", [2, 50])
def test_defaults_learn_the_noise_at_any_scale(scale_m, rate_hz):
    t, ours = np.arange(1000) / rate_hz, TargetFilter()
    truth = 30 * scale_m * np.column_stack([np.sin(t / 10), np.cos(t / 17)])
    tables = [
        ours.update_position(*sample) for sample in zip(t, np.random.default_rng(0).normal(truth, scale_m), strict=True)
    ]
    errors = np.array([table.states[0, :2] for table in tables]) - truth
    sigmas = np.sqrt([np.diag(table.covariances[0])[:2] for table in tables])
    assert np.std(errors) < 0.7 * scale_m
    assert 0.6 < np.std((errors / sigmas)[50:]) < 1.3


def test_exact_positions_are_followed_from_rest_and_round_corners():
    t, ours = np.arange(150) / 10, TargetFilter()
    truth = np.column_stack([np.clip(t - 5, 0, 5), np.maximum(t - 10, 0)]) + 5e6
    states = np.array([ours.update_position(*sample).states[0, :2] for sample in zip(t, truth, strict=True)])
    assert np.linalg.norm(states - truth, axis=1).max() < 0.11
    np.testing.assert_allclose(states[-1], truth[-1], atol=1e-3, rtol=0)


def test_one_wild_sample_is_skipped_and_a_lasting_jump_is_followed():
    t, truth, measured = noisy_line(90)
    measured[40] += 500
    measured[60:] += 500
    ours = TargetFilter()
    errors = [np.linalg.norm(ours.update_position(t[i], measured[i]).states[0, :2] - truth[i]) for i in range(90)]
    assert max(errors[:61]) < 5
    np.testing.assert_allclose(errors[61:], 500 * np.sqrt(2), atol=6)
    assert (ours.counts["outliers"], ours.counts["restarts"]) == (2, 1)


def test_smoothing_holds_when_the_model_is_far_too_calm():
    t, ours = np.arange(60), fixed({"kind": "ca", "acceleration_walk_mps2": 0.01}, lag=3)
    truth = 200 * np.column_stack([np.cos(t), np.sin(t)])
    for index in t:
        ours.add_position(index, truth[index])
        if index > 10:
            np.testing.assert_allclose(ours.lagged()[1].states[0, :2], truth[index - 3], atol=100)


def test_every_sample_comes_out_lagged_across_a_restart():
    t, _, measured = noisy_line(40)
    measured[20:] += 500
    ours, lagged = TargetFilter(lag=3), []
    for sample in zip(t, measured, strict=True):
        ours.add_position(*sample)
        lagged.append(ours.lagged())
    assert [time for time, _ in lagged[3:]] == list(t[:-3])
    np.testing.assert_allclose([table.states[0, :2] for _, table in lagged[3:]], measured[:-3], atol=4)


def test_a_late_sample_counts_for_its_own_time():
    t, _, measured = noisy_line(30, dt=0.2)
    ordered, shuffled = fixed({"velocity_walk_mps": 0.1}), fixed({"velocity_walk_mps": 0.1})
    for index in range(30):
        ordered.add_position(t[index], measured[index])
    for index in [*range(27), 28, 29, 27, 3]:
        shuffled.add_position(t[index], measured[index])
    np.testing.assert_allclose(shuffled.table().states, ordered.table().states, atol=0.005)
    assert (shuffled.counts["late_frames"], shuffled.counts["dropped_frames"]) == (1, 1)


def test_coasting_predicts_then_expires_and_changes_nothing():
    ours = fixed({"velocity_walk_mps": 0.1}, noise_m=0.01)
    assert len(ours.coast(0).ids) == 0
    for t in range(5):
        last = ours.update_position(t, [t, 0, 7])
    np.testing.assert_allclose(ours.coast(9).states, [[9, 0, 7, 1, 0, 0]], atol=0.01)
    assert ours.coast(9).coasting_s == [5]
    assert len(ours.coast(15).ids) == 0
    np.testing.assert_array_equal(ours.table().states, last.states)


def test_a_stated_covariance_is_used_and_a_missing_height_is_not():
    ours = TargetFilter()
    np.testing.assert_allclose(ours.update_position(0, [1, 2, 30], 4 * np.eye(3)).covariances[0, :3, :3], 4 * np.eye(3))
    assert ours.update_position(1, [2, 2, np.nan]).states[0, 2] == 30


@pytest.mark.parametrize("preset", [{}, PRESETS["surveillance"]["filter"]])
def test_a_plot_passes_through_the_radar(preset):
    ours = TargetFilter(**preset)
    for t in range(0, 80, 2):
        north_m = 200 * (40 - t)
        table = ours.update_plot(t, abs(north_m), np.pi * (north_m < 0))
        np.testing.assert_allclose(table.states[0, :2], [0, north_m], atol=50)


def test_the_surveillance_preset_meets_its_targets():
    settings, scene = load_settings(flags=PRESETS["surveillance"]).filter, simulate(200, seed=60)
    causal, lagged = [], []
    for truth, ranges_m, azimuths in zip(scene.truth_m, scene.range_m, np.radians(scene.azimuth_deg), strict=True):
        ours = TargetFilter(settings, lag=3)
        for scan, t in enumerate(scene.t):
            causal.append(ours.update_plot(t, ranges_m[scan], azimuths[scan]).states[0, :2] - truth[scan])
            if scan >= 3:
                lagged.append(ours.lagged()[1].states[0, :2] - truth[scan - 3])
    assert np.linalg.norm(causal, axis=1).mean() < 110
    assert np.linalg.norm(lagged, axis=1).mean() < 82


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, [1]), "two or three"),
        ((0, [np.nan, 1]), "finite"),
        ((0, [1, 1], -np.eye(2)), "definite"),
        ((0, [1, 1], np.eye(3)), "2 x 2"),
    ],
)
def test_mistakes_get_a_message(arguments, message):
    with pytest.raises(NoctuleError, match=message):
        TargetFilter().update_position(*arguments)


@given(st.lists(st.tuples(st.floats(-2, 1e4), st.floats(0, 1e9), st.floats(-9, 9), st.booleans()), max_size=30))
def test_any_samples_give_a_finite_track(samples):
    for ours in (TargetFilter(lag=2), TargetFilter(models=EVERY_KIND, lag=2)):
        t = 0
        for gap_s, a, b, is_plot in samples:
            t += gap_s
            table = ours.update_plot(t, a, b) if is_plot else ours.update_position(t, [a, b, a])
            for each in (table, (ours.lagged() or (t, table))[1]):
                assert np.isfinite(each.states).all()
                assert np.isfinite(each.covariances).all()
