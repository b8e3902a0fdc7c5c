"""Tables of several targets, from the file to tracks."""

import json

import numpy as np
import pytest

from noctule.edge import NoctuleError, Pipeline, load_settings, read_inputs
from noctule.edge.measurements import Position


@pytest.fixture
def track(tmp_path):
    def predictions(rows, header="t,id,x,y"):
        path, settings = tmp_path / "paths.csv", load_settings()
        path.write_text("".join(f"{line}\n" for line in (header, *(",".join(map(str, row)) for row in rows))))
        return list(Pipeline(settings).run(read_inputs(path, settings)))

    return predictions


def by_tag(prediction):
    return {
        prediction.names[i]: state for i, state in zip(prediction.tracks.ids, prediction.tracks.states, strict=True)
    }


def ids_of(predictions, tag):
    return {i for each in predictions for i, name in each.names.items() if name == tag}


def test_each_target_is_filtered_as_if_alone(track):
    rng = np.random.default_rng(0)
    paths = {tag: np.cumsum(rng.normal(0.1, 0.03, (40, 2)), axis=0) for tag in ("007", "7", "Zoë")}
    found = track([(k / 10, tag, *path[k]) for k in range(40) for tag, path in paths.items()])
    assert [each.t for each in found] == [k / 10 for k in range(40)]
    for tag, path in paths.items():
        *_, alone = Pipeline().run((k / 10, Position(place)) for k, place in enumerate(path))
        np.testing.assert_allclose(by_tag(found[-1])[tag], alone.tracks.states[0])


def test_late_rows_join_their_time(track):
    found = track([(0, "a", 0, 0), (1, "a", 1, 0), (0, "b", 9, 9), (0.5, "b", 9, 9), (1, "b", 9, 9)])
    assert [(each.t, np.isfinite(each.tracks.measured_m[:, 0]).tolist()) for each in found] == [
        (0, [True, True]),
        (0.5, [False, True]),
        (1, [True, True]),
    ]
    with pytest.raises(NoctuleError, match="line 4: time goes back by 5 s"):
        track([(0, "a", 0, 0), (5, "a", 1, 0), (0, "a", 9, 9), (0, "b", 9, 9)])


def test_a_table_may_go_target_by_target(track):
    rows = [(t, tag, t * tag, tag) for tag in (1, 2, 3) for t in range(20)]
    for by_target, by_time in zip(track(rows), track(sorted(rows)), strict=True):
        assert (by_target.t, by_target.names) == (by_time.t, by_time.names)
        np.testing.assert_array_equal(by_target.tracks.states, by_time.tracks.states)


def test_a_second_target_may_come_late_and_the_first_ends(track):
    found = track([(k / 10, "a" if k < 1100 else "b", k / 10, 0) for k in range(1250)])
    assert [sorted(by_tag(found[k])) for k in (0, 1100, 1249)] == [["a"], ["a", "b"], ["b"]]


def test_slow_targets_keep_their_tracks(track):
    found = track([(150 * k, "ab"[k % 2], 15 * k, 500 * (k % 2)) for k in range(20)])
    assert (ids_of(found, "a"), ids_of(found, "b")) == ({1}, {2})
    beside_a_quick_one = [(k, "quick", k, 0) for k in range(301)] + [(k, "slow", 0, k) for k in range(0, 301, 60)]
    assert by_tag(track(sorted(beside_a_quick_one))[-1])["slow"][4] == pytest.approx(1, abs=0.05)


def test_a_crowd_is_no_row_counter(track):
    assert len(track([(t, i, i, t) for t in range(2) for i in range(950)])[-1].tracks.ids) == 950


def test_coordinates_are_right_on_the_other_side_of_the_earth(track):
    places = {"near": (47.0, 8.0, 400.0), "far": (-33.9, 151.2, 20.0)}
    rows = [(t, tag, lat + t * 1e-5, lon, alt) for t in range(20) for tag, (lat, lon, alt) in places.items()]
    last = track(rows, "t,id,lat,lon,alt")[-1]
    found = last.world.to_geodetic(last.tracks.states[:, :3])
    np.testing.assert_allclose(found[:, :2], [(47.00019, 8), (-33.89981, 151.2)], atol=1e-6, rtol=0)
    np.testing.assert_allclose(found[:, 2], [400, 20], atol=0.1)
    np.testing.assert_allclose(np.linalg.norm(last.tracks.states[:, 3:], axis=1), 1.11, atol=0.03)


def test_an_address_is_one_target_however_it_is_spelt(track):
    rows = [(0, "AA:BB:CC:00:11:22", 0, 0), (0, "other", 5, 5), (1, "aabbcc001122", 1, 0)]
    assert sorted(by_tag(track(rows, "t,mac,x,y")[-1])) == ["AA:BB:CC:00:11:22", "other"]


def test_targets_far_apart_do_not_pass_for_speed(track):
    with pytest.raises(NoctuleError, match="seconds or milliseconds"):
        track([(50 * k, "ab"[k % 2], 100 * (k % 2), k / 20) for k in range(9)], "time,id,x,y")


def test_decode_shows_the_targets(noctule, tmp_path):
    (tmp_path / "two.csv").write_text("t,id,x,y,accuracy_m\n0,a,1,2,0.5\n0,b,3,4,\n")
    assert json.loads(noctule("decode", tmp_path / "two.csv").stdout)["targets"] == [
        {"tag": "a", "position": [1, 2, None], "accuracy_m": 0.5},
        {"tag": "b", "position": [3, 4, None], "accuracy_m": None},
    ]
