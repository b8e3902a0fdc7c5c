import tracemalloc

import numpy as np
import pytest

from noctule.edge.core.tracks import TrackTable
from noctule.edge.forecasting.elm import ROWS_PER_RUN
from noctule.edge.forecasting.forecaster import TrackForecaster, make_forecaster
from noctule.edge.forecasting.settings import ForecastSettings

TIMES = np.arange(200) / 10


def table(ids, positions, velocities, measured=None):
    count = len(ids)
    states = np.hstack([np.reshape(positions, (count, 3)), np.reshape(velocities, (count, 3))]).astype(float)
    measured = states[:, :3] if measured is None else np.reshape(measured, (count, 3)).astype(float)
    return TrackTable(
        np.array(ids, np.int64), states, np.tile(1e-3 * np.eye(6), (count, 1, 1)), measured, np.zeros(count)
    )


def circle(t, radius=5.0):
    """Position and velocity."""
    return radius * np.array([np.cos(t), np.sin(t), 0]), radius * np.array([-np.sin(t), np.cos(t), 0])


def test_an_empty_table_gives_empty_forecasts():
    forecasts = TrackForecaster().step(0.0, table([], [], []))
    assert (forecasts.step_s.shape, forecasts.positions.shape) == ((0,), (0, 5, 3))


def test_a_new_track_goes_on_at_the_trackers_velocity():
    forecasts = TrackForecaster(ForecastSettings(step_s=1)).step(3.0, table([4], [1, 2, 3], [1, 0, 0]))
    np.testing.assert_allclose(forecasts.positions[0], [[2 + k, 2, 3] for k in range(5)])
    np.testing.assert_allclose(forecasts.covariances[0, 1], ((1 + 2**2) * 1e-3 + 0.5 * 2**3 / 3) * np.eye(3))


def test_a_tracker_with_a_head_start_leads_for_a_second():
    forecaster, rng, errors_m = TrackForecaster(ForecastSettings(steps=1, step_s=1)), np.random.default_rng(0), []
    for t in np.arange(40) / 30:
        found = forecaster.step(t, table([1], [t, 0, 0], [1, 0, 0], rng.normal([t, 0, 0], 0.1)))
        errors_m.append(np.linalg.norm(found.positions[0, 0] - [t + 1, 0, 0]))
    assert max(errors_m[:30]) < 1e-9 < min(errors_m[30:])


def test_the_filters_take_over_where_the_trackers_straight_line_fails():
    forecaster = TrackForecaster()
    for t in TIMES:
        forecasts = forecaster.step(t, table([1], *circle(t)))
    assert np.linalg.norm(forecasts.positions[0, -1] - circle(t + 0.5)[0]) < 0.05  # the straight line is 0.62 m off


def test_the_tracker_leads_where_it_knows_the_velocity_better():
    forecaster, rng, errors = TrackForecaster(), np.random.default_rng(0), []
    for t in TIMES:
        measured = [t, 0, 0] + 0.5 * rng.standard_normal(3)
        errors.append(forecaster.step(t, table([1], [t, 0, 0], [1, 0, 0], measured)).positions[0, -1] - [t + 0.5, 0, 0])
    assert np.linalg.norm(errors, axis=1).mean() < 0.25  # the measurements are 0.8 m off


def test_a_forecast_is_never_surer_than_its_track():
    forecaster = TrackForecaster(ForecastSettings(steps=50, step_s=0.01))
    for t in TIMES:
        tracks = table([1], *circle(t))
        tracks.covariances[0, 0, 0] = 25.0
        forecasts = forecaster.step(t, tracks)
    np.testing.assert_allclose(forecasts.positions[0, 0], circle(t + 0.01)[0], atol=0.01)
    assert (forecasts.covariances[0, :, 0, 0] >= 25).all()


def test_a_coasting_track_follows_its_tracker():
    forecaster = TrackForecaster()
    for t in TIMES:
        position, velocity = circle(t)
        tracks = table([1], position, velocity, None if t < 10 else [np.nan] * 3)
        tracks.coasting_s[0] = max(t - 9.9, 0)
        forecasts = forecaster.step(t, tracks)
        assert (np.linalg.eigvalsh(forecasts.covariances) > 0).all()
    np.testing.assert_allclose(forecasts.positions[0, -1], position + 0.5 * velocity)


def test_each_track_keeps_its_own_clock_among_faster_and_slower_ones():
    periods, settings = (
        {1: 1, 2: 20, 3: 7},
        ForecastSettings(elm=False),
    )  # a radar, a GPS, and RSSI with no measurements
    crowd, alone = TrackForecaster(settings), {each: TrackForecaster(settings) for each in periods}

    def rows(ids, frame):
        tracks = table(ids, *zip(*(circle(frame / 100, 10 * each) for each in ids), strict=True))
        tracks.coasting_s[:] = [frame % periods[each] / 20 for each in ids]
        tracks.measured_m = np.where(((tracks.coasting_s == 0) & (tracks.ids != 3))[:, None], tracks.measured_m, np.nan)
        return tracks

    for frame in range(400):
        found = crowd.step(frame / 20, rows([1, 2, 3], frame))
        for row, each in enumerate(periods):
            if frame % periods[each] == 0:
                np.testing.assert_array_equal(
                    found.positions[row], alone[each].step(frame / 20, rows([each], frame)).positions[0]
                )
    np.testing.assert_allclose(found.step_s, [0.05, 1, 0.35])
    # The GPS last reported 0.95 s ago, and its forecast still counts from the present.
    assert np.linalg.norm(found.positions[1, 0] - circle((frame + 20) / 100, 20)[0]) < 0.8


@pytest.mark.parametrize(
    ("interval_s", "settings", "step_s"), [(0.05, {}, 0.6), (1, {}, 1), (0.05, {"step_s": 0.1}, 0.1)]
)
def test_a_node_looks_three_seconds_ahead_or_more_unless_told(interval_s, settings, step_s):
    forecaster = make_forecaster(ForecastSettings(**settings))
    for t in interval_s * np.arange(5):
        forecasts = forecaster.step(t, table([1], *circle(t)))
    assert forecasts.step_s[0] == pytest.approx(step_s)


def test_tracks_keep_their_own_history_in_any_order_and_number():
    settings, rng = ForecastSettings(elm=False), np.random.default_rng(0)
    crowd, alone = TrackForecaster(settings), TrackForecaster(settings)
    for t in TIMES[:40]:
        ids = rng.permutation(80) + 1
        forecasts = crowd.step(t, table(ids, *zip(*(circle(t + each, each) for each in ids), strict=True)))
        expected = alone.step(t, table([77], *circle(t + 77, 77)))
        np.testing.assert_array_equal(forecasts.positions[ids == 77], expected.positions)


def test_the_elm_serves_more_tracks_than_fit_one_run():
    corrected, plain = TrackForecaster(), TrackForecaster(ForecastSettings(elm=False))
    count = 2 * ROWS_PER_RUN + 2
    for t in TIMES[:100]:
        tracks = table(range(1, count + 1), [circle(3 * t, 1)[0]] * count, np.zeros((count, 3)))
        change = corrected.step(t, tracks).positions - plain.step(t, tracks).positions
    assert np.abs(change[0]).max() > 1e-3
    np.testing.assert_allclose(change, np.broadcast_to(change[0], change.shape), atol=1e-5)


def test_the_state_of_a_lost_track_is_freed():
    forecaster = TrackForecaster()
    tracemalloc.start()
    for frame in range(500):
        forecaster.step(frame / 10, table([frame // 2 + 1], [0, 0, 0], [0, 0, 0]))
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept_bytes < 200_000  # 250 tracks would hold over 5 MB


def test_a_clock_that_jumps_back_restarts_the_tracks():
    forecaster = TrackForecaster()
    for t in [*TIMES[:50], 1.0]:
        position, velocity = circle(t)
        forecasts = forecaster.step(t, table([1], position, velocity))
    np.testing.assert_allclose(forecasts.positions[0, -1], position + 0.5 * velocity)
