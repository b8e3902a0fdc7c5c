import json
import re
from pathlib import Path

import msgspec
import pytest
from support.predictions import prediction

from noctule.edge import load_settings, testing
from noctule.edge.config import Settings
from noctule.edge.testing.plugin import NodeInTheLoop
from noctule.edge.testing.results import LIVE, Results, Tolerance, compare, write_results

EXAMPLES = Path(testing.__file__).with_name("examples")
WALKERS = EXAMPLES / "walkers.dat"


@pytest.mark.parametrize("name", ["walkers.dat", "drive.nmea"])
def test_shipped_recordings_give_their_results(noctule, name):
    """After a change that is meant to move tracks, run `make examples`."""
    assert noctule("check", EXAMPLES / name, (EXAMPLES / name).with_suffix(".jsonl")).stdout.startswith("passed: all")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[pose]\nposition_m = [0.5, 0, 0]", "a track has moved by 0."),
        ("[forecast]\nstep_s = 1", "a forecast has moved"),
        ("[tracker]\nmax_range_m = 0.5", "0 tracks, not"),
    ],
)
def test_a_regression_is_named_and_fails(noctule, tmp_path, settings, message):
    (tmp_path / "changed.toml").write_text(settings)
    results = WALKERS.with_suffix(".jsonl")
    assert message in noctule("check", WALKERS, results, "--config", tmp_path / "changed.toml", status=1).stdout


def test_a_nodes_own_output_is_checked_and_a_cut_one_fails(noctule, tmp_path):
    output, lines = tmp_path / "board.jsonl", noctule("track", WALKERS).stdout.splitlines(keepends=True)
    output.write_text("".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in lines))
    noctule("check", output, WALKERS.with_suffix(".jsonl"))
    output.write_text("".join(lines[:30]))
    assert "no prediction" in noctule("check", output, WALKERS.with_suffix(".jsonl"), status=1).stdout


def test_an_uncertain_track_gets_more_room_only_in_a_live_check(tmp_path):
    stored = write_results(tmp_path / "stored.jsonl", [prediction(0, [0, 0, 0], sigma=4)])
    for east_m, tolerance, passed in ((3.9, LIVE, True), (4.1, LIVE, False), (0.02, Tolerance(), False)):
        assert compare([prediction(0, [east_m, 0, 0], sigma=50)], stored, tolerance).passed == passed


def test_lines_pair_up_by_time_when_some_are_missing(tmp_path):
    stored = write_results(tmp_path / "stored.jsonl", (prediction(t, [t, 0, 0]) for t in range(10)))
    found = (prediction(100 + t + t % 2 / 5, [t, 0, 0]) for t in range(12) if t not in (4, 5, 6))
    assert compare(found, stored, Tolerance()).text.startswith("3 of 10 lines differ, first at t = 4 s")


def test_exchanged_names_fail_and_a_macs_spelling_does_not(tmp_path):
    def named(*names):
        return [prediction(0, [[0, 0, 0], [9, 0, 0]], names=dict(enumerate(names, 1)))]

    stored = write_results(tmp_path / "stored.jsonl", named("AA:BB:CC:00:11:22", "cow"))
    assert compare(named("aabbcc001122", "cow"), stored, Tolerance()).passed
    assert "has moved by 9 m" in compare(named("cow", "aabbcc001122"), stored, LIVE).text
    assert "no track is named 'cow'" in compare(named("aabbcc001122"), stored, LIVE).text


def test_places_on_the_earth_are_compared_whatever_the_origin(tmp_path):
    def verdict(origin, up_m):
        return compare([prediction(0, [0, 0, up_m], origin=origin)], stored, Tolerance())

    stored = write_results(tmp_path / "stored.jsonl", [prediction(0, [0, 0, 0], origin=(47, 8, 500))])
    assert verdict((47, 8, 400), 100).passed
    assert "has moved by 76.1 m" in verdict((47, 8.001, 500), 0).text
    assert "lost their latitude" in verdict(None, 0).text


def test_results_without_names_or_coordinates_are_compared_by_place(tmp_path, caplog):
    (tmp_path / "bare.jsonl").write_text('{"t":0.0,"tracks":[{"position":[1.0,0.0,0.0]}]}\n')
    found = [prediction(0, [1, 0, 0], origin=(47, 8, 500), names={1: "cow"})]
    assert compare(found, Results(tmp_path / "bare.jsonl"), Tolerance()).passed
    assert "not compared" in caplog.text


def test_a_table_plays_into_a_live_node(tmp_path):
    (tmp_path / "walk.csv").write_text("t,lat,lon\n" + "".join(f"{n / 10},{47 + n / 1e6},8\n" for n in range(10)))
    last = NodeInTheLoop().run(tmp_path / "walk.csv")[-1]
    assert last.world.to_geodetic(last.tracks.states[:, :3])[0, :2] == pytest.approx((47.000009, 8), abs=1e-5)


def test_storing_never_overwrites_a_recording(noctule, tmp_path):
    (tmp_path / "walk.dat").write_bytes(WALKERS.read_bytes())
    noctule("check", WALKERS, tmp_path / "walk.dat", "--store", status=1)
    assert (tmp_path / "walk.dat").read_bytes() == WALKERS.read_bytes()


def test_the_settings_template_holds_the_defaults_and_overwrites_nothing(noctule, tmp_path):
    path = tmp_path / "node.toml"
    noctule("settings", path)
    assert load_settings([path]) == Settings()
    noctule("settings", path, status=1)
    always_there = re.sub(r"(?m)^# \[.*\n(#.*\n)*", "", path.read_text())
    path.write_text(re.sub(r"(?m)^# (\w+ = [^ ].*)", r"\1", always_there))
    for name, table in msgspec.structs.asdict(load_settings([path])).items():
        assert re.sub(r"(\.\d{4})\d+", r"\1", repr(table)) == re.sub(
            r"(\.\d{4})\d+", r"\1", repr(getattr(Settings(), name))
        )


def test_bench_reports_each_stage_and_the_spare_capacity(noctule):
    header, *rows = noctule("bench").stdout.splitlines()
    assert header.split()[-9:-5] == ["decode", "track", "forecast", "send"]
    assert len(rows) == 5
    assert all(re.search(r"( +\d+){5} +[\d.]+% +\d+x$", row) for row in rows)
