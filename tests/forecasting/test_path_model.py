"""A path model on the node. The models are small matrices."""

import numpy as np
import pytest

from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.forecasting.forecaster import TrackForecaster
from noctule.edge.forecasting.path_model import PathForecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.inference.bundle import Manifest, Tensor
from noctule.edge.inference.model import Model

STEP_S, PAST, STEPS, TURN_RADPS = 0.5, 4, 2, 2.0


def circling(t, phase=0.0):
    angle = TURN_RADPS * np.asarray(t) + phase
    return np.stack([100 + np.cos(angle), np.sin(angle) - 50, np.full_like(angle, 7)], axis=-1)


def turning_on(past):
    """Exact for `circling`: each step is the one before, turned."""
    step = (past[:, -1, 0] - past[:, -2, 0]) + 1j * (past[:, -1, 1] - past[:, -2, 1])
    path = np.cumsum(step[:, None] * np.exp(1j * TURN_RADPS * STEP_S * np.arange(1, STEPS + 1)), axis=1)
    return np.stack([path.real, path.imag, np.zeros(path.shape)][: past.shape[2]], axis=-1)


def forecasters(function, beats_default=True, limit_m=5.0, dimensions=2, default=TrackForecaster, **settings):
    def bind(inputs, outputs):
        return lambda rows: np.copyto(outputs["future"][:rows], function(inputs["past"][:rows]))

    manifest = Manifest(
        name="mine",
        role="path",
        inputs={"past": Tensor((PAST, dimensions), (-limit_m,) * dimensions, (limit_m,) * dimensions)},
        outputs={"future": Tensor((STEPS, dimensions))},
        properties={"step_s": STEP_S},
        origin={"error_m": 1.0, "default_error_m": 2.0 if beats_default else 0.5},
    )
    settings = ForecastSettings(**{"steps": STEPS, "step_s": STEP_S, **settings})
    return PathForecaster(Model(manifest, "numpy", bind), default(settings), settings), TrackForecaster(settings)


def table(positions_m, coasting_s=0.0, measured=True):
    positions_m = np.atleast_2d(positions_m)
    count = len(positions_m)
    return TrackTable(
        np.arange(1, count + 1),
        np.hstack([positions_m, np.zeros((count, 3))]),
        np.tile(0.01 * np.eye(6), (count, 1, 1)),
        positions_m if measured and not coasting_s else np.full((count, 3), np.nan),
        np.full(count, coasting_s),
    )


def used(pair, times_s):
    """Whether each forecast differs from the default's."""
    found = [[each.step(t, table(circling(t))).positions for each in pair] for t in times_s]
    return [not np.array_equal(*both) for both in found]


@pytest.mark.parametrize("measured", [True, False])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_model_gets_each_history_resampled_and_centred(dimensions, measured):
    seen = []
    forecaster, _ = forecasters(lambda past: seen.append(past.copy()) or 0, dimensions=dimensions)
    velocities_mps = np.array([[1, 2, 0.5], [-1, 0, 0]])
    for t in np.cumsum(np.random.default_rng(0).uniform(0.05, 0.4, 200)):
        forecaster.step(t, table(1e6 + t * velocities_mps, measured=measured))
    expected_m = np.array([-1.5, -1, -0.5, 0])[:, None] * velocities_mps[:, None, :dimensions]
    assert len(seen) > 180
    np.testing.assert_allclose(seen, np.broadcast_to(expected_m, np.shape(seen)), atol=1e-5)


def test_a_young_track_is_the_defaults_and_so_is_one_after_a_gap():
    times_s = [0, 0.5, 1, 1.5, 2, 4, 4.5, 5, 5.5]
    assert used(forecasters(turning_on), times_s) == [0, 0, 0, 1, 1, 0, 0, 0, 1]


def test_other_step_times_are_interpolated_and_the_rest_is_the_defaults():
    pair = forecasters(turning_on, steps=6, step_s=0.25)
    for t in np.arange(0, 3.1, 0.25):
        found, default = (each.step(t, table(circling(t))).positions[0] for each in pair)
    exact_m = circling([3, 3.5, 4])
    np.testing.assert_allclose(found[[1, 3], :2], exact_m[1:, :2], atol=1e-5)
    np.testing.assert_allclose(found[[0, 2], :2], (exact_m[1:] + exact_m[:-1])[:, :2] / 2, atol=1e-5)
    np.testing.assert_array_equal(found[4:], default[4:])
    np.testing.assert_array_equal(found[:, 2], default[:, 2])


def test_a_coasting_track_follows_its_last_path_for_a_while():
    pair = forecasters(turning_on)
    used(pair, np.arange(0, 3.1, 0.5))
    found, _ = (each.step(3.5, table(circling(3.0), coasting_s=0.5)).positions for each in pair)
    np.testing.assert_allclose(found[0, 0, :2], circling(4.0)[:2], atol=1e-5)
    np.testing.assert_array_equal(*(each.step(5.0, table(circling(3.0), coasting_s=2.0)).positions for each in pair))


@pytest.mark.parametrize(("function", "limit_m"), [(turning_on, 0.1), (lambda past: np.nan, 5.0)])
def test_strange_inputs_and_answers_fall_back(function, limit_m):
    assert not any(used(forecasters(function, limit_m=limit_m), np.arange(0, 10, 0.5)))


def test_trust_follows_the_errors_whatever_the_export_found():
    times_s = np.arange(0, 40, 0.5)
    good, bad = used(forecasters(turning_on, False), times_s), used(forecasters(lambda past: 30, True), times_s)
    assert (good[5], good[-1], bad[5], bad[-1]) == (False, True, True, False)


class HoldingStill:
    """Its regions say nothing of a model's errors."""

    def __init__(self, settings):
        pass

    def step(self, t, tracks):
        count, positions_m = len(tracks.ids), tracks.states[:, None, :3].repeat(STEPS, axis=1)
        return Forecasts(np.full(count, STEP_S), positions_m, np.tile(np.eye(3), (count, STEPS, 1, 1)))


@pytest.mark.parametrize("noise_m", [0.003, 0.1])
def test_regions_hold_the_models_own_errors(noise_m):
    rng, (forecaster, _), inside = np.random.default_rng(0), forecasters(turning_on, default=HoldingStill), []
    times_s, phases = np.arange(0, 100, STEP_S), np.arange(10.0)
    paths_m = circling(times_s[:, None], phases) + rng.normal(0, noise_m, (len(times_s), len(phases), 3))
    for k, t in enumerate(times_s[:-STEPS]):
        found = forecaster.step(t, table(paths_m[k]))
        miss_m = (found.positions - paths_m[k + 1 : k + 1 + STEPS].swapaxes(0, 1))[..., :2]
        inside.append(
            np.einsum("nki,nkij,nkj->nk", miss_m, np.linalg.inv(found.covariances[..., :2, :2]), miss_m) < 5.991
        )
    assert forecaster.guard.trusted
    np.testing.assert_allclose(np.mean(inside[20:], axis=(0, 1)), 0.95, atol=0.02)
