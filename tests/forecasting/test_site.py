import json
import subprocess
import sys

import numpy as np
import pytest
from support.forecasts import geometric_mean
from support.sites import HORIZON, Corner, RealSite, radar_errors_m, write_corner_table

from noctule.edge.cli import main
from noctule.edge.config import Settings
from noctule.edge.core.tracks import TrackTable
from noctule.edge.forecasting._elm import MAX_UNITS, UNITS_STEP, OutputLayer
from noctule.edge.forecasting._site import OUTPUT_COUNT
from noctule.edge.forecasting.forecaster import TrackForecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs


def forecaster(**settings):
    return TrackForecaster(ForecastSettings(**HORIZON | settings))


@pytest.fixture(scope="module")
def learnt():
    corner = Corner()
    corner.walk(60)
    return corner.forecaster.remember()


def knowing(arrays, **settings):
    corner = Corner(forecaster(**settings), seed=1)
    corner.forecaster.recall(arrays)
    return corner


def test_the_online_solution_equals_the_ridge_solution():
    rng = np.random.default_rng(0)
    hidden, wanted = rng.standard_normal((300, 48), np.float32), rng.standard_normal((300, 3), np.float32)
    layer = OutputLayer(48, 3, ridge=4)
    layer.teach(hidden, wanted, memory=np.inf)
    expected = np.linalg.solve(hidden.T.astype(float) @ hidden + 4 * np.eye(48), hidden.T @ wanted)
    np.testing.assert_allclose(layer.arrays["weights"], expected.T, atol=1e-5)


def test_days_of_one_input_neither_wind_up_nor_freeze_the_output_layer():
    layer, rng = OutputLayer(24, 2, ridge=1), np.random.default_rng(0)
    layer.teach(np.ones((500_000, 24), np.float32), np.ones((500_000, 2), np.float32), memory=2000)
    assert 0 < layer.arrays["diagonal"].min() < layer.arrays["diagonal"].max() < 2
    hidden, weights = rng.standard_normal((20_000, 24), np.float32), rng.standard_normal((2, 24), np.float32)
    layer.teach(hidden, hidden @ weights.T, memory=2000)
    np.testing.assert_allclose(layer.arrays["weights"], weights, atol=0.02)


@pytest.mark.parametrize("measured", [True, False])
def test_a_corner_is_learnt_from_measurements_or_from_a_trackers_estimates(measured):
    corner = Corner(measured=measured)
    cold_m, _ = corner.walk(1)
    corner.walk(30)
    assert corner.walk(10)[0] < 0.25 * cold_m
    assert corner.forecaster.health.elm_share > 0.5


def test_the_region_is_narrow_on_a_sure_path_and_wide_at_a_fork(learnt):
    fork = Corner()
    fork.walk(60, sides=(1, -1))
    assert 3 * knowing(learnt).walk(5)[1] < fork.walk(10, sides=(1, -1))[1]


def test_it_falls_back_where_it_has_seen_nothing(learnt):
    elsewhere, plain = knowing(learnt, learn=False), Corner(forecaster(elm=False), seed=1)
    assert elsewhere.walk(1, offset_m=100)[0] == plain.walk(1, offset_m=100)[0]
    assert "no track at this place" in elsewhere.forecaster.health.yielded
    assert plain.forecaster.health.yielded is None


def test_a_road_that_is_driven_once_teaches_nothing():
    car = forecaster()
    for t in np.arange(60.0):
        place_m = np.array([[20 * t, 30 * np.sin(t / 5), 0]])
        state = np.hstack([place_m, [[20, 6 * np.cos(t / 5), 0]]])
        car.step(t, TrackTable(np.array([1]), state, np.eye(6)[None], place_m, np.zeros(1)))
    learnt = car.remember()
    assert learnt["visits"].any()
    assert not learnt["place_weights"].any()


def test_it_forgets_when_the_site_changes(learnt):
    corner, (cold_m, _) = knowing(learnt), Corner().walk(1)
    corner.walk(45, sides=(-1,))
    assert corner.walk(10, sides=(-1,))[0] < 0.4 * cold_m


def test_an_elm_that_has_gone_wrong_falls_back_and_says_why(learnt):
    corner = knowing(learnt | {name: -learnt[name] for name in ("place_weights", "motion_weights")}, learn=False)
    corner.walk(4)
    for t in corner.t + np.arange(2):  # at a place that it knows
        place = np.zeros((1, 3))
        corner.forecaster.step(t, TrackTable(np.array([99]), np.zeros((1, 6)), np.eye(6)[None], place, np.zeros(1)))
    assert "recent errors" in corner.forecaster.health.yielded


def test_a_memory_serves_from_the_first_track_and_has_a_bounded_size(learnt):
    assert knowing(learnt).walk(1)[0] < 0.25 * Corner().walk(1)[0]
    size = sum(array.nbytes for array in learnt.values())
    others = sum(array.nbytes for name, array in learnt.items() if not name.startswith("place_"))
    largest = OutputLayer(MAX_UNITS - UNITS_STEP, OUTPUT_COUNT, 1)
    assert size < 6e5
    assert others + sum(array.nbytes for array in largest.arrays.values()) < 2e6


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("model", lambda array: array + 1),
        ("place_weights", lambda array: array[:, :16]),
        ("motion_triangle", lambda array: array * np.float32("nan")),
        ("motion_diagonal", lambda array: -array),
        ("visits", lambda array: array.astype(str)),
        ("state", lambda array: array * 100),
    ],
)
def test_a_memory_that_does_not_fit_is_refused_and_changes_nothing(learnt, name, spoil):
    corner = Corner()
    with pytest.raises(ValueError):
        corner.forecaster.recall(learnt | {name: spoil(learnt[name])})
    assert corner.walk(2) == Corner().walk(2)


def test_a_nodes_memory_file_carries_the_site_to_the_next_run_unless_damaged_or_moved(tmp_path, capfd):
    pipeline, path = Pipeline(), tmp_path / "site.memory"
    for _ in pipeline.run(read_inputs(write_corner_table(tmp_path / "before.csv", 20), Settings())):
        pass
    pipeline.memory().save(path)
    table, moved = write_corner_table(tmp_path / "later.csv", 1, seed=1), tmp_path / "moved.toml"
    moved.write_text("pose.heading_deg = 90")

    def northmost_before_the_corner(*flags):
        assert main(["track", table, *map(str, flags)]) == 0
        tracks = [json.loads(line)["tracks"][0] for line in capfd.readouterr().out.splitlines()]
        return max(track["forecast"][-1]["position"][1] for track in tracks if 5 < track["position"][0] < 7)

    cold_m = northmost_before_the_corner()
    assert northmost_before_the_corner("--memory", path) > cold_m + 1
    assert northmost_before_the_corner("--memory", path, "--config", moved) == cold_m
    path.write_bytes(path.read_bytes()[:-100])
    assert northmost_before_the_corner("--memory", path) == cold_m


def test_the_default_node_learns_without_an_inference_runtime(tmp_path):
    table = write_corner_table(tmp_path / "walks.csv", 3)
    script = (
        "import sys; from noctule.edge import Pipeline, load_settings, read_inputs; node = Pipeline();"
        f"list(node.run(read_inputs({table!r}, load_settings()))); assert node.memory().stages['forecaster'];"
        "assert not {'onnxruntime', 'ai_edge_litert', 'noctule.edge.inference.runtimes'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_real_people_are_forecast_better_than_by_a_tuned_filter(recordings):
    sites = [RealSite(recordings, name) for name in ("eth", "forum-aug")]
    alone, (learning, inside) = (
        [site.alone()[0] for site in sites],
        np.swapaxes([site.on_node() for site in sites], 0, 1),
    )
    assert max(map(geometric_mean, np.transpose(alone))) < 0.98
    assert geometric_mean(learning[:, 1]) < 0.76
    assert inside.min() > 0.92 and inside.max() < 0.98


def test_the_region_allows_for_a_site_where_people_turn_and_set_off_more_than_most(recordings):
    assert RealSite(recordings, "crossing-pedestrians").alone()[1].min() > 0.9


@pytest.mark.parametrize(("files", "share"), [("mmgait-77/room2-free-089", 0.95), ("dense-outdoor/*", 1)])
def test_a_radars_walker_is_forecast_better_than_by_holding_still_or_a_straight_line(recordings, files, share):
    paths = recordings.glob(f"radar-scenes/{files}.points.csv.gz")
    own_m, still_m, line_m = np.concatenate([radar_errors_m(path) for path in paths]).mean(0)
    assert own_m < share * min(still_m, line_m)
