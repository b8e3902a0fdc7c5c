import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bundles import product_bundle

from noctule.edge.core.tracks import TrackTable
from noctule.edge.inference.model import load_model
from noctule.edge.inference.refiner import Refiner, RefinerHealth
from noctule.edge.inference.settings import FilterProperties, RefinerSettings
from noctule.edge.scoring import CHI_SQUARED_95
from noctule.edge.sim.surveillance import simulate
from noctule.export.track_filter import scenes, windows
from noctule.firmware_bridge.errors import NoctuleError

ON = RefinerSettings(enabled=True)
ORIGIN = np.zeros(3)
PROPERTIES = {"period_s": 2, "range_sigma_m": 100, "azimuth_sigma_deg": 0.2, "extent_m": 10, "sees_filter": False}


def table_of(ids, measured_m, filtered_m=None, velocities_mps=0.0):
    states, measured = np.zeros((len(ids), 6)), np.zeros((len(ids), 3))
    measured[:, :2] = measured_m
    states[:, :2], states[:, 3:5] = measured_m if filtered_m is None else filtered_m, velocities_mps
    return TrackTable(
        np.array(ids, np.int64), states, np.tile(np.eye(6), (len(ids), 1, 1)), measured, np.zeros(len(ids))
    )


def fly(refiner, scene, filtered_m):
    """The refined tables, for a filter that reports `filtered_m` and the true velocity."""
    velocities_mps = np.diff(scene.truth_m, axis=1) / np.diff(scene.t)[:, None]
    ids, plots_m = range(1, len(scene.truth_m) + 1), scene.plots_m
    return [
        refiner.step(t, table_of(ids, plots_m[:, scan], filtered_m[:, scan], velocities_mps[:, scan]), ORIGIN)
        for scan, t in enumerate(scene.t[:-1])
    ]


def positions_m(tables):
    return np.stack([table.states[:, :2] for table in tables], axis=1)


def own_filter(folder, weights, length=7, **options):
    options.setdefault("properties", PROPERTIES)
    product_bundle(folder, weights, (length, 16), ("window", "correction"), "filter", **options)
    return Refiner(RefinerSettings(bundle=folder))


def trusted(refiner):
    """After a spell beside a hopeless filter."""
    for scan in range(-12, 0):
        refiner.step(2.0 * scan, table_of([99], [[0, 5e4]], 1e6), ORIGIN)
    return refiner


@pytest.mark.parametrize("kind", ["plots", "points"])
def test_it_is_off_by_default(kind):
    refiner, table = Refiner(kind=kind), table_of([1], [[0, 1]])
    assert all(refiner.step(float(t), table, ORIGIN) is table for t in range(10))
    assert (refiner.yielded, refiner.health) == (False, RefinerHealth())


def test_it_beats_raw_plots_with_honest_covariances():
    scene, refiner = simulate(60, 7001), Refiner(ON)
    tables = fly(refiner, scene, scene.plots_m)
    errors_m = (positions_m(tables) - scene.truth_m[:, :-1])[:, 7:]
    raw_m = (scene.plots_m - scene.truth_m)[:, 6:-1]
    assert np.linalg.norm(errors_m, axis=2).mean() < 0.75 * np.linalg.norm(raw_m, axis=2).mean()
    assert refiner.health.refined > 0.97 * errors_m[..., 0].size
    assert not refiner.yielded
    covariances = np.stack([table.covariances[:, :2, :2] for table in tables[7:]], axis=1)
    distances2 = np.einsum("nti,ntij,ntj->nt", errors_m, np.linalg.inv(covariances), errors_m)
    assert 0.92 < np.mean(distances2 < CHI_SQUARED_95[2]) < 0.98


def test_it_rescues_a_plot_table_from_an_unsuited_filter(tmp_path, noctule):
    scene, plots, settings = simulate(1, 7006), tmp_path / "plots.csv", tmp_path / "settings.toml"
    columns = np.c_[scene.t, scene.range_m[0], scene.azimuth_deg[0]]
    np.savetxt(plots, columns, delimiter=",", header="t,range_m,azimuth_deg", comments="")

    def error_m(enabled):
        settings.write_text(f"filter.models = [{{velocity_walk_mps = 300}}]\nrefiner.enabled = {enabled}")
        lines = map(json.loads, noctule("track", plots, "--config", settings).stdout.splitlines())
        return np.linalg.norm([line["tracks"][0]["position"][:2] for line in lines] - scene.truth_m[0], axis=1).mean()

    assert error_m("true") < 0.9 * error_m("false")


def test_the_node_and_training_agree_and_use_only_the_past():
    scene, model = simulate(3, 7002), load_model("tcn-resgru-mha")
    radar = model.properties(FilterProperties)
    offline_m = windows.cut(scenes.aircraft(3, 7002, radar), 7, radar).errors_m(model)[:, -1].reshape(3, -1, 2)
    online_m = positions_m(fly(Refiner(ON), scene, scene.truth_m + 3000)) - scene.truth_m[:, :-1]
    np.testing.assert_allclose(online_m[:, 7:], offline_m[:, 1:-1], atol=0.01)


def test_it_has_the_word_only_while_it_beats_the_filter():
    scene, refiner = simulate(30, 7003), Refiner(ON)
    failing = (scene.t >= 40) & (scene.t < 100)
    errors_m = positions_m(fly(refiner, scene, scene.truth_m + 1000 * failing[:, None])) - scene.truth_m[:, :-1]
    assert not errors_m[:, :20].any()
    assert np.linalg.norm(errors_m[:, 25:50], axis=2).mean() < 250
    assert not errors_m[:, 70:].any()
    assert refiner.yielded


def test_it_yields_to_a_radar_unlike_its_own():
    scene, refiner = simulate(4, 7004, scans=30, period_s=5.0), Refiner(ON)
    assert np.array_equal(positions_m(fly(refiner, scene, scene.plots_m)), scene.plots_m[:, :-1])
    assert refiner.yielded
    assert (refiner.health.refined, refiner.health.unfamiliar) == (0, 4 * 23)


def test_tracks_keep_their_windows_as_others_come_go_and_change_rows(tmp_path):
    product_bundle(tmp_path, -np.eye(16, 2), (5, 16), ("window", "correction"), "filter", PROPERTIES)
    settings = RefinerSettings(bundle=tmp_path)

    @given(st.integers(0, 1000))
    def check(seed):
        random, refiner, seen = np.random.default_rng(seed), trusted(Refiner(settings)), [[] for _ in range(6)]
        lives = np.sort(random.integers(-5, 25, (6, 2)))
        for scan in range(20):
            ids = random.permutation(np.flatnonzero((lives[:, 0] <= scan) & (scan < lives[:, 1])))
            north_m = np.where(random.random(len(ids)) < 0.1, np.nan, random.normal(5e4, 5, len(ids)))
            states = refiner.step(2.0 * scan, table_of(ids, np.c_[0 * north_m, north_m], 1e6), ORIGIN).states
            for key, measured_m, state in zip(ids, north_m, states, strict=True):
                seen[key] += [] if np.isnan(measured_m) else [(scan, measured_m)]
                if np.isnan(measured_m) or len(seen[key]) < 5:
                    assert state[1] == 1e6
                else:  # this model reports the end of the best straight line
                    line = np.polyfit(*np.transpose(seen[key][-5:]), 1)
                    assert state[1] == pytest.approx(np.polyval(line, scan), abs=0.01)

    check()


def test_a_users_filter_moves_the_position_and_nothing_else(tmp_path):
    refiner = trusted(own_filter(tmp_path, -np.eye(16, 2), length=5))
    for scan in range(5):
        table = table_of([1], [[0, 5e4 + 100 * (scan == 4)]], velocities_mps=3.0)
        refined = refiner.step(2.0 * scan, table, ORIGIN)
    assert table.states[0, 1] == 50_100
    assert refined.states[0] == pytest.approx([0, 50_060, 0, 3, 3, 0], abs=0.1)
    assert np.array_equal(refined.covariances, table.covariances)


def test_odd_tables_pass_through(tmp_path):
    refiner = own_filter(tmp_path, np.zeros((16, 2)) + 1e-3)
    crowd = table_of(range(300), np.ones((300, 2)))
    for scan in range(7):
        refined = refiner.step(2.0 * scan, crowd, ORIGIN)
    assert refiner.health.outdone == 256
    assert np.array_equal(refined.states[256:], crowd.states[256:])
    for t, table in [
        (12.0, crowd),
        (3.0, crowd),
        (np.nan, crowd),
        (14.0, table_of(range(300), np.full((300, 2), sys.float_info.max / 3))),
        (16.0, table_of(range(300, 600), np.ones((300, 2)))),
        (18.0, table_of([1, 1], np.inf)),
        (20.0, table_of([], np.empty((0, 2)))),
    ]:
        assert refiner.step(t, table, ORIGIN) is table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones((16, 3))}, "must map"),
        ({"length": 3}, "5 to 32 measurements"),
        ({"properties": {}}, "do not suit its role.*period_s"),
    ],
)
def test_an_unusable_filter_is_refused(tmp_path, options, message):
    with pytest.raises(NoctuleError, match=message):
        own_filter(tmp_path, **{"weights": np.ones((16, 2))} | options)
