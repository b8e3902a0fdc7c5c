import numpy as np
import pytest

from noctule.edge.dsp.isvmd import isvmd_batch
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting._learner import Learner
from noctule.edge.forecasting.elm import make_corrector
from noctule.edge.forecasting.forecaster import Forecaster, make_engine
from noctule.edge.forecasting.modes import causal_isvmd
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.inference import model as models
from noctule.export.tuning.lessons import errors_m
from noctule.export.tuning.series import Series, simulate
from noctule.firmware_bridge.errors import NoctuleError


def test_recursive_least_squares_equals_the_ridge_solution():
    rng = np.random.default_rng(0)
    hidden, wanted = rng.standard_normal((200, 9)).astype(np.float32), rng.standard_normal((200, 3))
    learner = Learner(9, prior_variance=0.25, memory=np.inf)
    learner.teach(hidden, wanted)
    expected = np.linalg.solve(hidden.T.astype(float) @ hidden + 4 * np.eye(9), hidden.T @ wanted)
    np.testing.assert_allclose(learner.weights, expected.T, atol=1e-10)


def test_two_days_of_one_input_neither_wind_up_nor_freeze_the_learner():
    learner, rng = Learner(8, prior_variance=0.01, memory=5000), np.random.default_rng(0)
    hour = np.ones((36_000, 8), np.float32)
    for _ in range(48):
        learner.teach(hour, np.ones((len(hour), 3)))
    variances = np.linalg.eigvalsh(learner.covariance)
    assert variances.min() > 0 and variances.max() < 0.01 * (1 + 1e-9)
    hidden, weights = rng.standard_normal((20_000, 8)).astype(np.float32), 0.1 * rng.standard_normal((3, 8))
    learner.teach(hidden, hidden @ weights.T)
    np.testing.assert_allclose(learner.weights, weights, rtol=0.15, atol=0.005)


def test_online_learning_picks_up_a_habit():
    times = np.arange(3000) / 10
    path = np.column_stack([times + 0.1 * np.sin(7 * times), 0.2 * np.sin(3.5 * times) ** 3, 0 * times])
    series = Series(times, path + 0.01 * np.random.default_rng(0).standard_normal(path.shape), path)
    frozen, learning = (
        np.nanmean(errors_m(make_engine(ForecastSettings(), make_corrector(model, learn)), series)[1500:])
        for learn in (False, True)
        for model in [models.load_model("elm")]
    )
    assert learning < 0.9 * frozen


@pytest.fixture
def forecaster_with(monkeypatch):
    """A forecaster whose model's answers are spoilt."""

    def make(spoil):
        model = models.load_model("elm")
        run = model.run
        model.run = lambda rows: (run(rows), spoil(model))
        monkeypatch.setattr(models, "load_model", lambda *_: model)
        return Forecaster(learn=False)

    return make


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda model: model.outputs["forecast"].fill(1), "recent errors"),
        (lambda model: model.outputs["forecast"].fill(np.nan), "unlike its training"),
        (lambda model: model.inputs["features"].fill(40), "unlike its training"),
    ],
)
def test_a_bad_elm_yields_to_the_filters_and_says_why(forecaster_with, spoil, reason):
    series, spoilt, plain = simulate(8, 1), forecaster_with(spoil), Forecaster(elm=False)
    for t, position in zip(series.times_s, series.measured_m, strict=True):
        path, expected = spoilt.step(t, position), plain.step(t, position)
    assert reason in spoilt.health.yielded
    assert (spoilt.health.elm_share, plain.health.yielded) == (0, None)
    np.testing.assert_array_equal(path.positions, expected.positions)


def test_the_shipped_elm_is_used_on_ordinary_motion():
    series, forecaster = simulate(11, 1), Forecaster()
    for t, position in zip(series.times_s, series.measured_m, strict=True):
        forecaster.step(t, position)
    assert forecaster.health.yielded is None
    assert forecaster.health.elm_share > 0


def test_causal_modes_are_the_ends_of_past_windows_and_remove_noise():
    clean = np.sin(np.arange(300) / 15)
    series = clean + 0.3 * np.random.default_rng(0).standard_normal(300)
    modes = causal_isvmd(series)
    np.testing.assert_allclose(modes[:, :100], causal_isvmd(series[:100]), atol=1e-12)
    np.testing.assert_allclose(
        modes[:, 99], isvmd_batch([series[68:100]], settings=IsvmdSettings(max_modes=3)).modes[0, :, -1]
    )
    assert np.std(modes.sum(axis=0) - clean) < 0.75 * np.std(series - clean)


def test_causal_modes_of_empty_constant_and_bad_series():
    assert causal_isvmd([]).shape == (3, 0)
    np.testing.assert_allclose(causal_isvmd([-70, -70]).sum(axis=0), -70)
    for series, window in (([1, np.nan], 32), ([1j, 2], 32), ([1, 2], 2)):
        with pytest.raises(NoctuleError):
            causal_isvmd(series, window)
