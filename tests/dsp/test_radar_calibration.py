import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from noctule.calibration.radar import fit_radar, read_truth, straight_ahead
from noctule.edge.config import Settings, load_settings
from noctule.edge.dsp.ranging import Ranger
from noctule.edge.dsp.settings import RangingSettings
from noctule.edge.sim.beat import BeatRadar, Reflector
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import PointFrame, Sweep
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.raw.cube import Waveform

SWEEP = Sweep(3.2e6, 32e12, 77e9)
RADAR = BeatRadar(SWEEP, 128, antennas=4, noise=0.1)
CHIRP = "[cube]\nstart_hz = 77e9\nslope_hz_per_s = 32e12\nsample_rate_hz = 3.2e6\nchirp_s = 50e-6\n"
BIAS_M, SCALE, PHASES_DEG = 0.12, 1.015, np.array([0.0, 70, -140, 25])
ERRORS = np.exp(1j * np.radians(PHASES_DEG))[:, None]


def as_read(range_m, azimuth_rad=0.0):
    return Reflector(SCALE * range_m + BIAS_M, azimuth_rad=azimuth_rad)


def points_at(*ranges_m):
    return PointFrame(0, np.array([[0, range_m, 0, 0, 20 - index] for index, range_m in enumerate(ranges_m)], float))


def test_cubes_are_calibrated_and_then_tracked_at_their_true_place(noctule, tmp_path):
    rng, waveform = np.random.default_rng(0), Waveform(SWEEP, 50e-6, 50e-6)
    wall, walk = Reflector(11, amplitude=5), [replace(as_read(r, 0.6435), speed_mps=1) for r in np.linspace(2.1, 5, 30)]
    for name, targets in (("near", [as_read(2)] * 3), ("far", [as_read(8)] * 3), ("aside", walk)):
        np.save(tmp_path / name, [RADAR.cube([each, wall], waveform, 16, rng).samples * ERRORS for each in targets])
    (tmp_path / "chirp.toml").write_text(CHIRP)
    common = "--config", "chirp.toml", "--rate", 10
    calibrate = "calibrate", "radar", "near.npy", "far.npy", "--distance", 2, 8, "--out", "site.toml", *common
    noctule(*calibrate, cwd=tmp_path)
    found = load_settings([tmp_path / "site.toml"]).ranging
    assert (found.range_bias_m, found.range_scale) == pytest.approx((BIAS_M, SCALE), abs=1e-3)
    assert found.antenna_phases_deg == pytest.approx(PHASES_DEG, abs=1)
    assert "--force" in noctule(*calibrate, cwd=tmp_path, status=1).stderr
    first = json.loads(noctule("decode", "near.npy", *common, cwd=tmp_path).stdout.splitlines()[0])
    assert [np.hypot(*point[:2]) for point in first["points"]] == pytest.approx([11, as_read(2).range_m], abs=0.005)

    lines = noctule("track", "aside.npy", *common, "--config", "site.toml", cwd=tmp_path).stdout.splitlines()
    [track] = json.loads(lines[-1])["tracks"]
    assert track["position"] == pytest.approx([3, 4, 0], abs=0.02)


def test_a_point_capture_is_calibrated_from_a_table_of_truth(noctule, tmp_path):
    true_m = 2 + 0.1 * np.arange(40)
    frames = [replace(points_at(as_read(each).range_m, 9), number=index) for index, each in enumerate(true_m)]
    (tmp_path / "walk.dat").write_bytes(b"".join(map(ti.encode, frames)))
    (tmp_path / "truth.csv").write_text("y,t,x\n5.9,3.9,0\n2,0,0\n")
    noctule("calibrate", "radar", "walk.dat", "--truth", "truth.csv", "--rate", 10, "--out", "a.toml", cwd=tmp_path)
    assert load_settings([tmp_path / "a.toml"]).ranging == RangingSettings(range_bias_m=BIAS_M, range_scale=SCALE)


def test_beat_frames_of_two_reflectors_off_the_boresight(tmp_path):
    (tmp_path / "truth.csv").write_text("t,x,y,id\n0,-1.2,1.6,a\n0,3,4,b\n19,-1.2,1.6,a\n19,3,4,b\n")
    rng, scene = np.random.default_rng(1), [as_read(2, -0.6435), as_read(5, 0.6435)]
    frames = [RADAR.frame(scene, rng) for _ in range(20)]
    frames = [replace(frame, up=frame.up * ERRORS) for frame in frames]
    stale = Settings(ranging=RangingSettings(range_bias_m=3, antenna_phases_deg=(1, 2, 3, 4)))
    fit = fit_radar([(Path(), enumerate(frames), read_truth(tmp_path / "truth.csv", stale))], stale, 0.5)
    found = {name: getattr(fit, name) for name in ("range_bias_m", "range_scale", "antenna_phases_deg")}
    values = Ranger(RangingSettings(**found)).step(frames[0]).values
    assert values[np.argsort(values[:, 0]), :2] == pytest.approx(np.array([[2, -0.6435], [5, 0.6435]]), abs=0.005)


def test_one_distance_gives_only_the_bias_whatever_walks_past():
    frames = [points_at(2.8, 3.1) if index % 5 == 0 else points_at(3.1) for index in range(50)]
    fit = fit_radar([(Path(), enumerate(frames), straight_ahead(3))], Settings(), 0.5)
    assert (fit.range_bias_m, fit.range_scale, fit.sightings) == (pytest.approx(0.1), None, 40)


@pytest.mark.parametrize(
    ("ranges_m", "message"), [([], "no radar frame"), ([9] * 9, "only 0 of 9"), (np.linspace(2.3, 3.7, 30), "scatter")]
)
def test_recordings_without_the_reflector_are_refused(ranges_m, message):
    with pytest.raises(NoctuleError, match=message):
        fit_radar([(Path(), enumerate(map(points_at, ranges_m)), straight_ahead(3))], Settings(), 0.5)


def test_a_real_radar_that_reads_true_is_left_nearly_alone(recordings):
    folder, runs = recordings / "radar/iwr6843-known-positions", []
    for name, facts in json.loads((folder / "expected.json").read_text())["captures"].items():
        with (folder / name).open() as file:
            rows = [np.array([json.loads(row[axis]) for axis in "xyz"]).T for row in csv.DictReader(file)]
        frames = [PointFrame(0, np.pad(row, ((0, 0), (0, 2)), constant_values=np.nan)) for row in rows]
        runs.append((folder / name, enumerate(frames), straight_ahead(facts["stated_range_m"])))
    fit = fit_radar(runs, Settings(), 0.5)
    assert np.abs(fit.range_bias_m + (fit.range_scale - 1) * np.array([1.3, 5])).max() < 0.1
    assert fit.error_after_m <= fit.error_before_m < 0.1
