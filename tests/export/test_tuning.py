import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support.forecasts import run
from support.sites import HORIZON, Corner, write_corner_table

from noctule.edge.cli import main
from noctule.edge.config import load_settings
from noctule.edge.forecasting import _bank, elm
from noctule.edge.forecasting._elm import HiddenLayer
from noctule.edge.forecasting.forecaster import TrackForecaster
from noctule.edge.inference.bundle import HIDDEN, open_bundle
from noctule.edge.inference.model import load_model
from noctule.export.models import make_recipe
from noctule.export.recipe import Job
from noctule.export.runs import load_trained
from noctule.export.tuning import gate
from noctule.export.tuning.design import TRAINED_UNITS, Design
from noctule.export.tuning.network import Elm
from noctule.export.tuning.objective import DIMENSIONS, balance, decode, permutation_entropy
from noctule.export.tuning.search import Search, tune
from noctule.export.tuning.simulation import simulate
from noctule.export.tuning.swarms import METHODS, minimise
from noctule.firmware_bridge.errors import NoctuleError

QUICK = Search(birds=5, iterations=1, isvmd=True)


@pytest.fixture(scope="module")
def walks(tmp_path_factory):
    return write_corner_table(tmp_path_factory.mktemp("site") / "walks.csv", 20)


@pytest.fixture(scope="module")
def recipe(walks):
    return make_recipe(Job("elm", recordings=(Path(walks),)))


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


def test_the_split_in_time_leaves_no_overlap(recipe):
    training, validation, test = recipe.parts
    assert training.times_s.max() + 3 < validation.times_s.min()
    assert validation.times_s.max() + 3 < test.times_s.min()


def test_the_search_starts_from_the_default_design():
    assert decode(np.zeros(DIMENSIONS), with_isvmd=False).draw(0) == pytest.approx(Design().draw(0))


def test_tuning_depends_on_the_seed_but_not_on_the_executor(recipe):
    alone = tune(*recipe.parts[:2], QUICK)
    with ThreadPoolExecutor(3) as executor:
        assert tune(*recipe.parts[:2], QUICK, executor, workers=3) == alone
    assert tune(*recipe.parts[:2], Search(birds=5, iterations=1, seed=1)).costs != alone.costs


def test_a_dask_cluster_gives_the_same_result(recipe):
    distributed = pytest.importorskip("distributed")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **on_loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert tune(*recipe.parts[:2], QUICK, client.get_executor(), workers=2) == tune(*recipe.parts[:2], QUICK)


def test_tune_writes_a_bundle_and_a_memory_that_the_node_starts_from(walks, tmp_path, capsys):
    folder = tmp_path / "tuned"
    assert (
        main(["tune", walks, "--out", str(folder), "--isvmd", "--birds", "5", "--iterations", "1", "--workers", "1"])
        == 0
    )
    assert "add --config" in capsys.readouterr().out
    assert (folder / "convergence.png").read_bytes().startswith(b"\x89PNG")
    assert main(["tune", walks, "--out", str(folder)]) == 1
    assert "--force" in capsys.readouterr().err

    folder = folder.rename(tmp_path / "moved")
    assert (
        Corner(TrackForecaster(load_settings([folder], flags={"forecast": HORIZON}).forecast)).walk(1)[0]
        < 0.3 * Corner().walk(1)[0]
    )
    assert main(["export", str(folder), "--format=onnx", "--precision=int8", f"--out={tmp_path / 'int8'}"]) == 0
    later, ends_m = write_corner_table(tmp_path / "later.csv", 1, seed=1), []
    for config in ([], ["--config", str(folder)], ["--config", str(tmp_path / "int8")]):
        capsys.readouterr()
        assert main(["track", later, *config]) == 0
        tracks = [json.loads(line)["tracks"][0] for line in capsys.readouterr().out.splitlines()]
        ends_m.append([track["forecast"][-1]["position"][1] for track in tracks if 6 < track["position"][0] < 7])
    assert max(ends_m[0]) + 1 < min(ends_m[1])
    np.testing.assert_allclose(ends_m[2], ends_m[1], atol=0.03)


def test_the_kernel_the_graph_and_the_search_compute_one_hidden_layer(recipe):
    features, design = recipe.parts[0].features, Design()
    expected = load_model("elm")(features=features)["hidden"]
    weights = np.frombuffer(open_bundle("elm").read(HIDDEN), "<f4").reshape(elm.FEATURE_COUNT + 1, -1)
    hidden = np.empty_like(expected)
    HiddenLayer(weights, design.cosine_units, features.copy(), hidden)(len(features))
    np.testing.assert_allclose(hidden, expected, atol=3e-4)
    np.testing.assert_allclose(design.activations(design.draw(0), features), expected, atol=3e-4)


def test_the_search_sees_trained_units_as_the_graph_does(recipe):
    training, design = recipe.search_parts()[0], decode(np.full(DIMENSIONS, 0.3), True, TRAINED_UNITS)
    network, inputs = Elm(design, 0), training.inputs(design.isvmd)
    network.train_units(training, 0)
    found = design.activations(design.draw(0), inputs, training.trained)
    assert found.shape[1] == design.units == design.random_units + 2 * TRAINED_UNITS
    np.testing.assert_allclose(found, network.activations(inputs), atol=3e-4)


def test_the_gate_that_is_trained_agrees_with_the_kernel():
    track = next(simulate(10, 1))
    times_s = np.arange(len(track.times_s)) / 10
    features, experts, frames = _bank.describe_series(times_s, track.positions_m)
    mean, _ = load_trained("elm").network.gate(torch.from_numpy(features)[None], torch.from_numpy(experts)[None])
    moves_m = mean[:, gate.LEADS.index(4)].detach().numpy()
    expected = frames[:, 2:5] + np.einsum("nij,in->nj", frames[:, 5:].reshape(-1, 3, 3), moves_m)
    found = run(times_s, track.positions_m, steps=4, elm=False)[0][np.searchsorted(times_s, frames[:, 0]), -1]
    np.testing.assert_allclose(found[1:, :2], expected[1:, :2], atol=2e-3)


def test_a_recordings_own_settings_lie_beneath_the_given_ones(tmp_path, monkeypatch):
    (tmp_path / "walk.mcap").write_bytes(b"\x89MCAP0\r\n")
    (tmp_path / "site.toml").write_text("forecast.step_s = 0.2")
    recorded = {"forecast": {"steps": 9, "step_s": 0.1}}
    monkeypatch.setattr("noctule.edge.readers.recording.recorded_settings", lambda _: recorded)
    job = Job("elm", recordings=(tmp_path / "walk.mcap",), config=(tmp_path / "site.toml",), rate=7)
    settings = make_recipe(job).settings
    assert (settings.forecast.steps, settings.forecast.step_s, settings.sensor.rate_hz) == (9, 0.2, 7)


@pytest.mark.parametrize(("rows", "speed", "message"), [(30, 1, "few hundred"), (600, 0, "nothing to learn")])
def test_an_unusable_recording_is_refused_and_nothing_is_written(tmp_path, capsys, rows, speed, message):
    t = np.arange(rows) / 10
    np.savetxt(tmp_path / "a.csv", np.transpose([t, speed * t, 0 * t]), delimiter=",", header="t,x,y", comments="")
    assert main(["tune", str(tmp_path / "a.csv"), "--out", str(tmp_path / "out"), "--workers", "1"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("activation", "trained"), [("sigmoid", 0), ("tanh", 0), ("relu", 24)])
def test_the_graphs_correction_is_the_ridge_solution(walks, activation, trained):
    options = {"activation": activation, "hidden": 100, "trained": trained}
    recipe = make_recipe(Job("elm", options, recordings=(Path(walks),)))
    network, seen = recipe.network(), recipe.parts[0]
    recipe.fit(network, None)
    assert (
        seen.mean_error_m(network(torch.from_numpy(seen.features))["correction"].detach().numpy())
        < 0.4 * seen.mean_error_m()
    )


def test_trained_units_never_see_the_last_fifth_and_stay_small_far_from_the_site(walks):
    found = []
    for last_fifth in (1, -1):
        recipe = make_recipe(Job("elm", {"hidden": 48, "trained": 24}, recordings=(Path(walks),)))
        [whole], _ = recipe.gathered
        whole.errors_m[whole.times_s >= recipe.parts[2].times_s[0]] *= last_fifth
        del recipe.parts
        recipe.fit(network := recipe.network(), None)
        found.append(network.hidden_weights())
    np.testing.assert_array_equal(*found)
    far = whole.features + np.pad(np.float32([5e4, 5e4]), (0, elm.FEATURE_COUNT - 2))
    assert np.abs(network.activations(far)).max() < 10 * np.abs(network.activations(whole.features)).max()


@pytest.mark.parametrize(
    ("options", "message"), [({"trained": 240}, "the most is 960"), ({"trained": 24}, "recording")]
)
def test_trained_units_that_cannot_be_had_are_refused(options, message):
    with pytest.raises(NoctuleError, match=message):
        recipe = make_recipe(Job("elm", options))
        recipe.fit(recipe.network(), None)
