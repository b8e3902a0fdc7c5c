import csv
import json
from itertools import pairwise

import numpy as np
import pytest
from support.wire import decode, random_pieces, single_bytes

from noctule.firmware_bridge.errors import UnknownCaptureError
from noctule.firmware_bridge.protocols import urad
from noctule.firmware_bridge.radar_profile import read_profile
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import GatewaySettings, SensorSettings

TI_FOLDERS = [
    "iwr1443-sdk21-objects",
    "awr1642-sdk20-wall",
    "awr1642-sdk21",
    "awr1843-sdk36-moving",
    "awr1843-sdk36-idle",
    "awr1843-sdk36-gesture",
    "iwr6843-sdk33-moving",
    "iwr6843aop-sdk36",
    "iwr6843-sdk35-spliced",
    "iwr6843-people-tracking",
    "iwr6843-people-counting-legacy",
    "iwrl6432-sdk53",
]


def expected_row(point):
    """x, y, z, Doppler and SNR in dB, from the reference decoder's own terms."""
    if "range_m" in point:
        r, azimuth, elevation = point["range_m"], point["azimuth_rad"], point["elevation_rad"]
        xyz = r * np.array(
            [np.cos(elevation) * np.sin(azimuth), np.cos(elevation) * np.cos(azimuth), np.sin(elevation)]
        )
        return [*xyz, point["doppler_mps"], 10 * np.log10(point["snr"])]
    snr_db = point["snr_raw"] / 10 if "snr_raw" in point else point.get("snr", np.nan)
    return [point["x"], point["y"], point["z"], point.get("doppler_mps", np.nan), snr_db]


@pytest.mark.parametrize("pieces", [lambda data: [data], random_pieces, single_bytes], ids=["whole", "pieces", "bytes"])
@pytest.mark.parametrize("folder", TI_FOLDERS)
def test_ti_captures_decode_as_expected(recordings, folder, pieces):
    folder = recordings / "radar" / folder
    for name, expected in json.loads((folder / "expected.json").read_text())["captures"].items():
        frames, decoder = decode("ti", pieces((folder / name).read_bytes()))
        points = np.concatenate([frame.points for frame in frames])
        assert (len(frames), len(points)) == (expected["complete_frames"], expected["total_points"])
        assert decoder.bad_frames == len(expected["damaged"])
        assert (frames[0].number, frames[-1].number) == (expected["first_frame_number"], expected["last_frame_number"])
        assert np.linalg.norm(points[:, :3], axis=1).sum() == pytest.approx(expected["sum_of_ranges_m"], abs=2e-3)
        first = expected["first_frame_first_points"] or expected["first_frame_with_points"]["first_points"]
        np.testing.assert_allclose(points[: len(first)], [expected_row(point) for point in first], atol=1e-6)
        ids = [id_ for frame in frames if frame.tracks for id_ in frame.tracks.ids]
        assert (len(ids), sorted(set(ids))) == (expected.get("total_track_records", 0), expected.get("track_ids", []))


def test_points_equal_those_of_the_makers_parser(recordings):
    folder = recordings / "radar/awr1843-sdk36-idle"
    with (folder / "mmw_demo_output.csv").open() as file:
        rows = np.array([[float(row[key]) for key in ("x", "y", "z", "v", "snr")] for row in csv.DictReader(file)])
    points = np.concatenate([frame.points for _, frame in read_capture(folder / "nothin.dat")])
    np.testing.assert_allclose(points, rows / (1, 1, 1, 1, 10), rtol=1e-12)


@pytest.mark.parametrize(
    "path", ["iwr6843-people-tracking/pHistBytes_114.bin", "iwr6843-people-counting-legacy/data.bin"]
)
def test_firmware_tracks_lie_among_their_points(recordings, path):
    frames = [frame for _, frame in read_capture(recordings / "radar" / path)]
    offsets = [
        np.median(before.points[frame.point_track_ids == id_, :3], axis=0) - state[:3]
        for before, frame in pairwise(frames)
        if frame.tracks and frame.point_track_ids is not None and len(frame.point_track_ids) == len(before.points)
        for id_, state in zip(frame.tracks.ids, frame.tracks.states, strict=True)
        if (frame.point_track_ids == id_).sum() >= 10
    ]
    assert len(offsets) > 50
    assert (np.median(np.abs(offsets), axis=0) < 0.2).all()


def test_fixed_point_doppler_needs_the_profile(recordings):
    folder = recordings / "radar/awr1642-sdk21"
    (path,), (cfg,) = folder.glob("*.dat"), folder.glob("*.cfg")
    doppler = np.concatenate([frame.points[:, 3] for _, frame in read_capture(path, SensorSettings(cfg=cfg))])
    assert np.abs(doppler[doppler != 0]) == pytest.approx([2 * 0.1217, 8 * 0.1217], abs=1e-3)


def test_profile_agrees_with_the_steps_in_its_capture(recordings):
    folder = recordings / "radar/awr1843-sdk36-moving"
    profile = read_profile(folder / "dynmer1.cfg")
    points = np.concatenate([frame.points for _, frame in read_capture(folder / "dynmer1.dat")])
    assert np.abs(points[points[:, 3] != 0, 3]).min() == pytest.approx(profile.velocity_resolution_mps, rel=2e-3)
    assert np.abs(points[:, 3]).max() == pytest.approx(profile.max_speed_mps, rel=2e-3)
    assert np.linalg.norm(points[:, :3], axis=1).min() == pytest.approx(profile.range_resolution_m, rel=2e-3)


def test_every_profile_parses_to_what_its_comments_state(recordings):
    paths = sorted((recordings / "radar/ti-cfg").glob("*.cfg"))
    assert len(paths) == 12
    for path in paths:
        profile = read_profile(path)
        assert 0.02 < profile.frame_period_s < 0.3
        assert 0.03 < profile.range_resolution_m < 0.2 < profile.max_speed_mps < profile.max_range_m * 2
    profile = read_profile(recordings / "radar/ti-cfg/sdk21-xwr16xx.cfg")
    stated = (0.047, 2.41 / 0.8, 1, 0.13, 0.05)
    derived = ("range_resolution_m", "max_range_m", "max_speed_mps", "velocity_resolution_mps", "frame_period_s")
    assert [getattr(profile, name) for name in derived] == pytest.approx(stated, rel=0.07)


@pytest.mark.parametrize(
    ("pattern", "period_s"),
    [
        ("awr1642-sdk21/*.dat", 0.1),
        ("awr1843-sdk36-gesture/*.dat", 1 / 30),
        ("awr1843-sdk36-moving/*.dat", 0.1),
        ("iwr6843aop-sdk36/*.dat", 0.1),
    ],
)
def test_cycle_counters_show_the_period_of_the_profile(recordings, caplog, pattern, period_s):
    times = [t for t, _ in read_capture(next((recordings / "radar").glob(pattern)))]
    np.testing.assert_allclose(np.diff(times), period_s, atol=1e-8)
    assert not caplog.records


def test_urad_rows_survive_the_wire(recordings):
    path = recordings / "radar/urad-24ghz-triangular/IQ_0_1024_sweeps.txt"
    rows, capture = np.loadtxt(path), read_capture(path)
    times, replies = zip(*capture.chunks(), strict=True)
    frames, _ = decode("urad", replies)
    assert (capture.protocol, capture.bad_frames) == ("urad", 0)
    assert list(times) == rows[:, -1].tolist()
    ramps = np.array([np.r_[frame.up[0], frame.down[0]] for frame in frames]) + urad.MID_SCALE * (1 + 1j)
    np.testing.assert_array_equal(ramps, rows[:, :400] + 1j * rows[:, 400:800])
    assert frames[0].sweep.slope_hz_per_s == 240e6 / 1e-3


def test_fixes_are_those_of_gpsd(recordings):
    logs = sorted((recordings / "gnss/gpsd").glob("*.log"))
    assert len(logs) == 15
    for path in logs:
        lines = path.with_suffix(".log.chk").read_bytes().splitlines()
        reports = [json.loads(line) for line in lines if line.startswith(b'{"class":"TPV"')]
        # Without a time, gpsd also passes on a position that the receiver marks as no fix.
        theirs = np.array([(each["lat"], each["lon"]) for each in reports if "lat" in each and "time" in each])
        ours = np.array([(fix.lat, fix.lon) for _, fix in read_capture(path)])
        if not len(theirs):
            assert not len(ours), path.name
            continue
        same = np.abs(ours[:, None] - theirs).max(axis=2) < 1e-8
        if path.stem == "bundg_zeus_9":  # an instrument bus, whose sentences of one epoch disagree
            assert same.any(axis=1).sum() >= 96
        else:
            assert same.any(axis=1)[1:].all(), path.name  # gpsd may spend the first on finding the protocol
            assert same.any(axis=0).all(), path.name


@pytest.mark.parametrize(
    ("path", "fixes", "bad"),
    [
        ("google-mtv/MTV.Local1.SPAN.20200206-181434.gga", 1748, 1748),
        ("rtk-static/occludedRTK.txt", 309, 0),
        ("rtklib-static/ubx_20080526.ubx", 242, 0),
        ("sim33-static/GPS-20170525T163439.txt", 1493, 0),
    ],
)
def test_one_fix_an_epoch(recordings, path, fixes, bad):
    capture = read_capture(recordings / "gnss" / path)
    assert (sum(1 for _ in capture), capture.bad_frames) == (fixes, bad)


def test_real_gateway_lines(recordings):
    (t, first), *rest = read_capture(recordings / "rssi/serial-esp32-csi/example_csi.csv")
    assert (t, first.anchor, first.dbm, len(rest)) == (80.272146, "3C:71:BF:6D:2A:78", -73, 12)
    settings = SensorSettings(gateway=GatewaySettings(pattern=r"Node (?P<id>\w): (?P<rssi>-\d+)"))
    capture = read_capture(recordings / "rssi/spachos/Scenario3/Zigbee/Database/1.txt", settings)
    assert [(reading.anchor, reading.dbm) for _, reading in capture][:3] == [("B", -74), ("C", -60), ("A", -50)]


@pytest.mark.parametrize(
    "path",
    [
        "rssi/ble-tetam/tables/survey.csv",
        "rssi/ble-tetam/tables/anchors.csv",
        "rssi/wifi-single-ap/Dataset1.datalog",
        "gnss/static-poor-sky/east_gnss.csv",
        "gnss/car-10hz-rtk/Data.txt",
        "radar/sband-fmcw-known-range/cableCorto_226_240.mat",
        "radar/ti-adc-openradar/simple_frame_1.npy",
    ],
)
def test_other_files_are_not_taken_for_captures(recordings, path):
    with pytest.raises(UnknownCaptureError):
        read_capture(recordings / path)
