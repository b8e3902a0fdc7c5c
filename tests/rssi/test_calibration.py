"""Calibration, on simulated sites and on real ones."""

import dataclasses
import json
import re
import shutil
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace
from support import rssi_recordings as real
from support import rssi_sites
from support.rssi_halls import static_survey, walk, walked_survey, write_table

from noctule.calibration.rssi.checks import expected_errors, likelier_position
from noctule.calibration.rssi.fit import fit_site
from noctule.calibration.rssi.frame import common_world
from noctule.calibration.rssi.survey import read_recorded_survey, read_survey
from noctule.calibration.rssi.validation import Errors, Validation, validate
from noctule.edge import Pipeline
from noctule.edge.cli import main
from noctule.edge.config import Settings, load_settings
from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.rssi.anchor_table import read_anchors
from noctule.edge.rssi.radio_map import RESIDUALS, load_map
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading

HALL = Hall(8, anchors=6)
SURVEY = static_survey(HALL)


def scores(fit, runs, seeds=1):
    trackers = [partial(RssiTracker, fit.settings, radio_map=fit.map, seed=seed) for seed in range(seeds)]
    return np.vstack([real.play(tracker(), run) for tracker in trackers for run in runs]).mean(axis=0)


def write_inputs(folder, survey=SURVEY, rename=str, header="anchor,rssi,x,y,z"):
    width = header.count(",") + 1
    columns = zip(survey.anchor, survey.dbm, *survey.position_m.T, strict=True)
    write_table(folder / "survey.csv", header, [(rename(survey.names[a]), *rest)[:width] for a, *rest in columns])
    write_table(folder / "a.csv", "anchor,x,y,z", [(rename(name), *at) for name, at in HALL.anchors.items()])
    return [
        "calibrate",
        "rssi",
        f"{folder}/survey.csv",
        f"--anchors={folder}/a.csv",
        f"--out={folder}/site.toml",
        "--no-network",
    ]


@pytest.mark.parametrize("surveyed", [static_survey, walked_survey])
def test_each_anchors_offset_slope_and_scatter_are_found_despite_outliers(surveyed):
    hall, rng = Hall(9, anchors=6, shadow_db=0), np.random.default_rng(0)
    survey = surveyed(hall)
    wild = rng.random(len(survey.dbm)) < 0.04
    survey.dbm[wild] = rng.uniform(-127, -1, wild.sum())
    found = fit_site(survey, hall.anchors, map_cells=64).settings
    for name, law in hall.settings().anchors.items():
        fitted = found.anchors[name]
        assert fitted.exponent == pytest.approx(law.exponent, abs=0.25)
        loss = 10 * np.log10(np.linalg.norm(survey.position_m - law.position_m, axis=1)).mean()
        assert fitted.power_dbm - loss * fitted.exponent == pytest.approx(law.power_dbm - loss * law.exponent, abs=0.42)
        assert fitted.scatter_db == pytest.approx(law.scatter_db, rel=0.2)
    assert found.shadow_db < 1.5


def test_the_map_learns_the_shadows_and_knows_its_error():
    hall = Hall(10, anchors=8, shadow_db=4)
    fit, runs = fit_site(static_survey(hall, side=9), hall.anchors), [walk(hall, 40, walk=n) for n in range(2)]
    error_m, covered = scores(fit, runs)
    assert error_m < 0.7 * np.vstack([real.play(RssiTracker(hall.settings()), run) for run in runs])[:, 0].mean()
    assert covered > 0.85
    assert 1 < np.median(expected_errors(fit)) / error_m < 3  # a tag at rest cannot average the shadows


def test_error_that_lasts_from_packet_to_packet_counts_as_shadow():
    hall = Hall(9, anchors=6, shadow_db=0)
    survey, rng = walked_survey(hall), np.random.default_rng(0)
    plain = fit_site(survey, hall.anchors, map_cells=64).settings
    survey.dbm[:] += rng.normal(0, 4, (6, 100))[survey.anchor, (survey.t // 4).astype(int)]
    found = fit_site(survey, hall.anchors, map_cells=64).settings
    assert plain.shadow_db < 1 < 3 < found.shadow_db < 4  # the map takes up a part
    assert found.anchors["A1"].scatter_db == pytest.approx(plain.anchors["A1"].scatter_db, rel=0.25)


def test_normal_noise_stays_normal_though_its_size_follows_the_level():
    survey = static_survey(Hall(9, anchors=6, shadow_db=0, scatter_db=0.1), side=16, sends=2)
    sigmas_db = np.interp(survey.dbm, (-75, -60), (1, 6))
    survey.dbm[:] += np.random.default_rng(0).normal(0, sigmas_db)
    log_density = fit_site(survey, Hall(9, anchors=6).anchors, map_cells=64).map.log_density
    assert np.interp([-1, 1], RESIDUALS, log_density) == pytest.approx([-0.5, -0.5], abs=0.3)


def test_swapped_anchors_are_pointed_out():
    stated = HALL.anchors | {"A1": HALL.anchors["A2"], "A2": HALL.anchors["A1"]}
    site = fit_site(SURVEY, stated)
    found = {fit.hearing.name: at for fit in site.anchors if (at := likelier_position(fit, site)) is not None}
    assert found.keys() == {"A1", "A2"}
    assert all(np.linalg.norm(at - HALL.anchors[name][:2]) < 4 for name, at in found.items())


def test_the_promised_error_is_that_of_other_walks():
    survey = walked_survey(HALL, 200)
    site = fit_site(survey, HALL.anchors, map_cells=1000)
    validation = validate(survey, HALL.anchors, site)
    tracked = dataclasses.replace(site, settings=validation.apply(site.settings))
    error_m, covered = scores(tracked, [walk(HALL, 60, walk=number) for number in range(3)])
    assert validation.expected_error_m == pytest.approx(error_m, rel=0.3)
    assert covered > 0.9


@pytest.mark.parametrize(
    ("tracks", "ratio", "best"), [(40, 1.1, "particles"), (40, 0.9, "conv-bilstm"), (4, 0.5, "particles")]
)
def test_the_network_is_chosen_if_it_wins_on_enough_tracks(tracks, ratio, best):
    alone = Errors(np.arange(tracks), np.full(tracks, 2.0), np.ones(tracks))
    validation = Validation(np.zeros((tracks, 2)), alone, (alone, alone._replace(error_m=ratio * alone.error_m)))
    assert validation.best == best
    assert validation.expected_error_m == 2


def test_a_site_file_travels_with_its_map_and_names_stay_text(noctule, tmp_path):
    def rename(name):
        return f"007<b>$\\{name}$.é"

    (tmp_path / "here").mkdir()
    command = write_inputs(tmp_path / "here", rename=rename, header="anchor,rssi,x,y")
    assert "misplaced" not in noctule(*command).stdout
    page = (tmp_path / "here/site.html").read_text(encoding="utf-8")
    assert (page.count("data:image/png"), page.count("007&lt;b&gt;$"), page.count("<b>")) == (2, 6, 0)
    assert main(command) == 1

    shutil.move(tmp_path / "here", tmp_path / "there")
    run = walk(HALL, 30)
    log = write_table(tmp_path / "log.csv", "t,anchor,rssi", [(t, rename(a), dbm) for t, a, dbm in run.packets])
    lines = map(json.loads, noctule("track", log, "--config", tmp_path / "there/site.toml").stdout.splitlines())
    found = {line["t"]: line["tracks"][0]["position"] for line in lines}
    assert np.linalg.norm((np.array([found[t] for t in run.times]) - run.truth_m)[:, :2], axis=1).mean() < 2.2


def test_without_anchors_or_extras_a_survey_still_gives_a_site(tmp_path, monkeypatch, capsys):
    for module in ("rssi.report", "commands.rssi"):
        monkeypatch.setattr(f"noctule.calibration.{module}.find_spec", lambda name: None)
    assert main([word for word in write_inputs(tmp_path) if not word.startswith(("--anchors", "--no-network"))]) == 0
    assert "[export] extra" in capsys.readouterr().out
    assert real.play(RssiTracker(load_settings([tmp_path / "site.toml"]).rssi), walk(HALL, 30))[:, 0].mean() < 2.4


@pytest.mark.parametrize("clock", ["2027-01-02T{}Z", "{}"])
def test_latitudes_and_clock_times_give_the_same_site_as_metres_and_seconds(tmp_path, monkeypatch, clock):
    monkeypatch.setattr("noctule.calibration.rssi.report.find_spec", lambda name: None)
    world, run, noon_s = WorldFrame((47.1, 8.1, 500.0)), walk(HALL, 100, speed_mps=2), 1_798_891_200
    times = [clock.format(f"12:{t // 60:02.0f}:{t % 60:06.3f}") for t in run.times]
    anchors = zip(HALL.anchors, *world.to_geodetic(list(HALL.anchors.values())).T, strict=True)
    files = [
        write_table(tmp_path / "log.csv", "t,anchor,rssi", [(noon_s + t, *rest) for t, *rest in run.packets]),
        write_table(
            tmp_path / "truth.csv", "t,lat,lon,alt", zip(times, *world.to_geodetic(run.truth_m).T, strict=True)
        ),
        write_table(tmp_path / "a.csv", "anchor,lat,lon,alt", anchors),
    ]
    command = "calibrate rssi {} --truth {} --anchors {} --no-network --out".format(*files).split()
    assert main([*command, str(tmp_path / "site.toml")]) == 0
    settings = load_settings([tmp_path / "site.toml"])
    other = walk(HALL, 20, walk=1)
    *_, last = Pipeline(settings).run((t, RssiReading(anchor, "tag", dbm)) for t, anchor, dbm in other.packets)
    found = WorldFrame(settings.pose.origin).to_geodetic(last.tracks.states[:, :3])[0]
    assert world.to_local(*found) == pytest.approx(other.truth_m[-1], abs=5)
    assert last.tracks.states[0, 2] + HALL.anchors["A1"][2] == pytest.approx(other.truth_m[-1, 2], abs=0.01)


def test_a_survey_table_may_be_in_latitude_and_longitude(tmp_path):
    world = WorldFrame((-33.9, 151.2, 20.0))
    rows = [("A1", -60, *place) for place in world.to_geodetic(SURVEY.position_m[::50])]
    path = write_table(tmp_path / "survey.csv", "anchor,rssi,latitude,longitude,alt", [("A1", -60, 0, 0, 0), *rows])
    found_m = read_survey([path], world=common_world([path])).position_m
    assert found_m == pytest.approx(SURVEY.position_m[::50] - SURVEY.position_m[0], abs=0.002)


def test_surveys_whose_clocks_overlap_are_pooled_one_after_another(tmp_path):
    paths = [
        write_table(tmp_path / f"{x}.csv", "t,anchor,rssi,x,y", [(t, "A", -60, x, t) for t in range(9)]) for x in (0, 5)
    ]
    assert (np.diff(read_survey(paths).t) > 0).all()


@pytest.mark.parametrize(
    ("survey", "message"),
    [
        (dataclasses.replace(SURVEY, dbm=-SURVEY.dbm), "minus sign"),
        (dataclasses.replace(SURVEY, names=tuple("abcdef")), "but the survey has 'a'"),
        (SURVEY.where(np.arange(30)), "8 or more places.*a tenth of the site apart"),
        (
            dataclasses.replace(SURVEY, position_m=SURVEY.position_m @ [[1, 0.5, 0], [0.1, 0.05, 0], [0, 0, 1]]),
            "one line",
        ),
        (dataclasses.replace(SURVEY, dbm=np.random.default_rng(0).permutation(SURVEY.dbm)), "tag that was carried"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_written(tmp_path, capsys, survey, message):
    assert main(write_inputs(tmp_path, survey)) == 1
    assert re.search(message, capsys.readouterr().err)
    assert not list(tmp_path.glob("site*"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "anchor,lat,lon\nA1,47.1,8.1\nA2,47.1002,8.1\n", "in metres"),
        ("a.csv", "anchor,x,y\nA1,47.1,8.1\nA2,47.1002,8.1\n", "head them lon and lat"),
        ("survey.csv", "t,anchor,rssi\n0,A1,-60\n", "--truth"),
    ],
)
def test_the_wrong_kind_of_table_is_explained(tmp_path, capsys, name, text, message):
    command = write_inputs(tmp_path)
    (tmp_path / name).write_text(text)
    assert main(command) == 1
    assert message in capsys.readouterr().err


def test_a_missing_damaged_or_newer_map_is_refused(tmp_path):
    path = tmp_path / "site.map.npz"
    with pytest.raises(NoctuleError, match="missing"):
        load_map(path)
    fit_site(SURVEY, HALL.anchors, map_cells=64).map.save(path)
    whole, parts = path.read_bytes(), dict(np.load(path))
    for change, message in (({"version": 3}, "version 3"), ({"cells": np.zeros((6, 0, 3, 2))}, "damaged")):
        np.savez(path, **parts | change)
        with pytest.raises(NoctuleError, match=message):
            load_map(path)
    for damaged in (b"", whole[:-30], whole[:900] + bytes(9) + whole[909:]):
        path.write_bytes(damaged)
        with pytest.raises(NoctuleError, match="damaged"):
            load_map(path)


def test_real_ble_walks(recordings):
    survey, anchors = real.ble_site(recordings)
    site = fit_site(survey, anchors)
    error_m, covered = scores(site, real.ble_walks(recordings).values(), seeds=12)  # not widened for tags at rest
    assert error_m < 1.2
    assert 0.9 <= covered <= 0.99
    promised, resting_m = validate(survey, anchors, site), scores(site, real.ble_points(recordings), seeds=1)[0]
    assert promised.moving_error_m == pytest.approx(error_m, rel=0.3)
    assert promised.expected_error_m == pytest.approx(resting_m, rel=0.3)
    assert all(likelier_position(fit, site) is None for fit in site.anchors)


def test_real_robot(recordings):
    site = real.calibrated(*real.robot_site(recordings))
    error_m, covered = scores(site, real.robot_runs(recordings, 2).values(), seeds=4)
    assert error_m < 0.5
    assert 0.9 <= covered <= 0.99


@pytest.mark.parametrize(("name", "limit_m"), [("wifi-flat", 1.4), ("ble-flat", 1.02)])
def test_real_sites_with_the_filter_alone(recordings, tmp_path, name, limit_m):
    folder = recordings / "rssi-sites" / name
    survey = read_survey([folder / "survey.csv.gz"])
    site = fit_site(survey, read_anchors(folder / "anchors.csv"))
    site.map.save(path := tmp_path / "map.npz")
    assert rssi_sites.misses(folder, Settings(rssi=replace(site.settings, map=path)))[:, 0].mean() < limit_m


@pytest.mark.parametrize(
    ("name", "share"), [("ble-flat", 0.9), ("wifi-flat", 1), ("wifi-syl", 1), ("uhf-campus-nov", 0.9)]
)
def test_real_sites_without_a_survey_against_a_weighted_centroid(recordings, name, share):
    folder = recordings / "rssi-sites" / name
    error_m, covered = rssi_sites.misses(folder, Settings(rssi=RssiSettings(anchors_file=folder / "anchors.csv"))).mean(
        axis=0
    )
    assert error_m < share * rssi_sites.centroid_error_m(folder, read_anchors(folder / "anchors.csv"))
    assert covered > 0.85


def test_real_drone_search(recordings):
    error_m, inside = real.search(RssiTracker(RssiSettings()), *real.drone_flight(recordings))[-1]
    assert error_m < 37
    assert inside


def test_only_the_surveying_tag_counts_in_any_spelling(tmp_path):
    path = tmp_path / "survey.csv"
    rows = [("0a0000000001", "AA:BB:CC:00:11:22", -50), ("0A:00:00:00:00:01", "aabbcc001122", -51), ("B", "other", -90)]
    write_table(path, "anchor,mac,rssi,x,y", [(*row, 1, 1) for row in rows])
    survey = read_survey([path], "aa-bb-cc-00-11-22").spelt_as(["0a-00-00-00-00-01"])
    assert (survey.names, survey.dbm.tolist()) == (("0a-00-00-00-00-01",), [-50, -51])
    for tag, message in ((None, "2 tags.*--tag"), ("nobody", "no packet of the tag 'nobody'")):
        with pytest.raises(NoctuleError, match=message):
            read_survey([path], tag)


def test_a_tags_packets_are_never_placed_by_anothers_truth(tmp_path):
    log, truth = tmp_path / "log.csv", tmp_path / "truth.csv"
    write_table(log, "t,anchor,tag,rssi", [(t, "A", "mine", -50) for t in range(4)])
    write_table(truth, "t,tag,x,y", [(0, "mine", 1, 1), (1, "mine", 1, 1), (1, "other", 9, 9), (3, "other", 9, 9)])
    assert read_recorded_survey([log], [truth], "mine").position_m[:, 0].tolist() == [1, 1]
    with pytest.raises(NoctuleError, match="holds 2 targets"):
        read_recorded_survey([log], [truth])
