from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support.forecasts import run, score

from noctule.edge.cli import main
from noctule.edge.config import load_settings
from noctule.edge.forecasting.forecaster import Forecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.inference.model import load_model
from noctule.export.exporting import original_model
from noctule.export.models import make_recipe
from noctule.export.recipe import Job
from noctule.export.tuning import bank, lessons
from noctule.export.tuning.objective import balance, permutation_entropy
from noctule.export.tuning.search import Search, tune
from noctule.export.tuning.series import Series, simulate
from noctule.export.tuning.swarms import METHODS, minimise

SERIES = simulate(11, 4, gaps=False)
QUICK = Search(birds=6, iterations=3)


def save(path, series=SERIES, rows=None):
    table = np.column_stack([series.times_s, series.measured_m])[:rows]
    np.savetxt(path, table, delimiter=",", header="t,x,y,z", comments="")
    return str(path)


def test_every_swarm_beats_random_search_at_equal_evaluations():
    final, counts = {}, {}
    for method in METHODS:
        flocks = []

        def bowl(positions, flocks=flocks):
            flocks.append(positions)
            return np.square(positions - np.linspace(-0.6, 0.7, 8)).sum(axis=1)

        costs = [best.cost for best in minimise(bowl, 8, method, birds=20, iterations=60, seed=0)]
        assert len(costs) == 61 and costs == sorted(costs, reverse=True)
        assert np.abs(flocks).max() <= 1
        final[method], counts[method] = costs[-1], sum(map(len, flocks))
    assert set(counts.values()) == {20 * 121}
    assert max(final["rbmo"], final["pso"]) < 1e-4
    assert final["ssa"] < final["random"] / 2


def test_entropy_and_balance_have_their_known_values():
    assert permutation_entropy(np.arange(20.0)[None]) == 0
    assert permutation_entropy(np.random.default_rng(0).random((1, 5000))) == pytest.approx(1, abs=0.005)
    # Bandt and Pompe's own example, 1.52 bits.
    assert permutation_entropy(np.array([[4, 7, 9, 10, 6, 11, 3]])) * np.log2(6) == pytest.approx(1.522, abs=1e-3)
    assert (balance(np.ones((2, 3, 8))), balance(np.eye(3)[:, :, None])) == pytest.approx((1, 0))


def test_the_split_in_time_leaves_no_overlap():
    training, validation, test = lessons.split_in_time(lessons.gather(SERIES, ForecastSettings()))
    assert training.due_s.max() < validation.times_s.min()
    assert validation.due_s.max() < test.times_s.min()


def test_lessons_hold_the_errors_that_the_node_makes():
    taught = lessons.gather(SERIES, ForecastSettings())
    positions, _ = run(SERIES.times_s, SERIES.measured_m, elm=False)
    rows = np.searchsorted(SERIES.times_s, taught.times_s[:-1])
    expected = np.linalg.norm(positions[rows, -1] - SERIES.truth_m[rows + 5], axis=1)
    np.testing.assert_allclose(np.linalg.norm(taught.errors_m[:-1], axis=1), expected, atol=1e-9)


def test_tuning_depends_on_the_seed_but_not_on_the_executor_or_the_test_part():
    taught = lessons.gather(SERIES, ForecastSettings())
    alone = tune(taught, QUICK)
    with ThreadPoolExecutor(3) as executor:
        shared = tune(taught, QUICK, executor, workers=3)
    assert tune(taught, Search(birds=6, iterations=3, seed=1)).costs != alone.costs
    taught.errors_m[-40:] += 1
    for other in (shared, tune(taught, QUICK)):
        assert other.costs == alone.costs
        np.testing.assert_array_equal(other.output_weights, alone.output_weights)


def test_tune_writes_what_the_node_loads(tmp_path, capsys):
    recording, folder = save(tmp_path / "flight.csv"), tmp_path / "tuned"
    command = ["tune", recording, "--out", str(folder), "--birds", "6", "--iterations", "2", "--workers", "2"]
    assert main(command) == 0
    assert "tuned ELM" in capsys.readouterr().out
    assert (folder / "convergence.png").read_bytes().startswith(b"\x89PNG")

    folder = folder.rename(tmp_path / "moved")
    model = load_settings([folder / "settings.toml"]).forecast.model
    assert Forecaster(model=model).health.yielded is None
    tuned, shipped = (run(SERIES.times_s, SERIES.measured_m, model=each) for each in (model, None))
    assert not np.array_equal(tuned[0], shipped[0])
    assert score(*tuned, SERIES.truth_m).error_m < 1.02 * score(*shipped, SERIES.truth_m).error_m
    assert main(["track", recording, "--config", str(folder / "settings.toml")]) == 0

    assert main(["tune", recording, "--out", str(folder)]) == 1
    assert "--force" in capsys.readouterr().err


def test_the_exports_error_is_the_nodes_on_the_last_fifth(tmp_path):
    recipe = make_recipe(Job("elm", recordings=(Path(save(tmp_path / "a.csv")),)))
    positions, _ = run(SERIES.times_s, SERIES.measured_m)
    errors_m = np.linalg.norm(positions[:-5, -1] - SERIES.measured_m[5:], axis=1)
    unseen = SERIES.times_s[:-5] >= lessons.split_in_time(recipe.taught[0])[-1].times_s.min()
    assert recipe.score(load_model("elm")) == pytest.approx(errors_m[unseen].mean(), rel=0.02)


def test_an_rssi_log_is_sent_to_calibration(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("t,anchor,rssi\n0,a,-50\n1,a,-52\n")
    assert main(["tune", str(tmp_path / "log.csv"), "--out", str(tmp_path / "out")]) == 1
    assert "noctule calibrate rssi" in capsys.readouterr().err


def test_a_recordings_own_settings_lie_beneath_the_given_ones(tmp_path, monkeypatch):
    (tmp_path / "walk.mcap").write_bytes(b"\x89MCAP0\r\n")
    (tmp_path / "site.toml").write_text("forecast.step_s = 0.2")
    recorded = {"forecast": {"steps": 9, "step_s": 0.1}}
    monkeypatch.setattr("noctule.edge.recording.reading.recorded_settings", lambda _: recorded)
    job = Job("elm", recordings=(tmp_path / "walk.mcap",), config=(tmp_path / "site.toml",), rate=7)
    settings = make_recipe(job).settings
    assert (settings.forecast.steps, settings.forecast.step_s, settings.sensor.rate_hz) == (9, 0.2, 7)


@pytest.mark.parametrize(
    ("series", "rows", "message"),
    [
        (SERIES, 30, "few hundred"),
        (SERIES, 1, "position"),
        (Series(SERIES.times_s, *[0 * SERIES.truth_m] * 2), None, "nothing to learn"),
    ],
)
def test_an_unusable_recording_is_refused_and_nothing_is_written(tmp_path, capsys, series, rows, message):
    assert main(["tune", save(tmp_path / "a.csv", series, rows), "--out", str(tmp_path / "out"), "--workers", "1"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
def test_the_ridge_solution_lowers_the_networks_own_error(tmp_path, activation):
    options = {"activation": activation, "refine": activation == "relu", "epochs": 1, "ridge": 1.0}
    recipe = make_recipe(Job(model="elm", options=options, recordings=(Path(save(tmp_path / "a.csv")),)))
    torch.manual_seed(0)
    network = recipe.network()
    recipe.fit(network, None)
    training, *_ = lessons.split_in_time(
        lessons.gather(Series(SERIES.times_s, *[SERIES.measured_m] * 2), ForecastSettings())
    )
    model = original_model(recipe, network)
    assert training.mean_error_m(model(features=training.features)["forecast"]) < 0.9 * training.mean_error_m(0.0)
    assert 0 < recipe.score(model) < 10


@pytest.mark.parametrize("case", [bank.Case(10, 5), bank.Case(50, 10)])
def test_the_differentiable_bank_agrees_with_the_kernel(case):
    """The two share their table and no code: one takes matrix exponentials, the other sums series."""
    series = simulate(8, 2, rate_hz=case.rate_hz, gaps=False)
    measured, truth = (torch.tensor(path)[:, None] for path in (series.measured_m, series.truth_m))
    modelled = bank.Bank()(measured, truth, case)[:, 0].detach().numpy()
    positions, _ = run(np.arange(len(series)) / case.rate_hz, series.measured_m, steps=case.steps, elm=False)
    rows = np.arange(1, len(series) - case.steps, bank.SCORED_EVERY)
    errors = [
        positions[rows, ahead - 1] - series.truth_m[rows + ahead] for ahead in (1, (case.steps + 1) // 2, case.steps)
    ]
    np.testing.assert_allclose(np.linalg.norm(errors, axis=2).mean(axis=1), modelled, rtol=0.03)
