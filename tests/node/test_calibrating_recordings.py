"""The calibrate commands, on what the flight recorder wrote."""

from contextlib import closing

import numpy as np
import pytest
from pymavlink.dialects.v20 import common
from support.flights import ground_frames, simulated_flight

from noctule.edge import load_settings
from noctule.edge.recording.writing import NodeRecorder
from noctule.edge.sim.rssi import Hall
from noctule.firmware_bridge.frames import PointFrame
from noctule.firmware_bridge.protocols import ti


def test_the_mount_is_found_from_a_recorded_flight_and_no_settings_are_overwritten(noctule, tmp_path):
    random, path, out = np.random.default_rng(4), tmp_path / "flight.mcap", tmp_path / "mount.toml"
    flight, settings = simulated_flight(random, 30), load_settings(flags={"mount": {"offset_m": [0, 0.2, 0]}})
    with closing(NodeRecorder(path, settings)) as recorder:
        recorder.sensor_opened(0, 0.0, settings.sensor, None)
        for t, frame in flight.inputs(ground_frames(flight, random, 30, (5, -40, 0), 0.06, (0, 0.2, 0))):
            if isinstance(frame, PointFrame):
                recorder.sensor_bytes(0, t, ti.encode(frame))
            else:
                recorder.autopilot_bytes(t, frame.message.pack(common.MAVLink(None, 1, 1)))
    noctule("calibrate", "mount", path, "--out", out)
    mount = load_settings([out]).mount
    assert (mount.yaw_deg, mount.pitch_deg, mount.roll_deg) == pytest.approx((5, -40, 0), abs=1)
    assert (mount.delay_s, mount.offset_m) == (pytest.approx(0.06, abs=0.01), (0, 0.2, 0))
    assert "exists" in noctule("calibrate", "mount", path, "--config", out, "--out", out, "--force", status=1).stderr


def test_a_site_is_surveyed_from_a_recorded_walk(noctule, tmp_path):
    hall, path, truth = Hall(anchors=4, size_m=(10, 10), shadow_db=0.5), tmp_path / "walk.mcap", {}
    with closing(NodeRecorder(path, load_settings())) as recorder:
        for t, reading, places in hall.packets(150, tags=2):
            recorder.other_input(t, reading)
            if reading.tag == "tag2":
                truth[t] = places["tag2"]
    for name, key, places in (("truth.csv", "t", truth), ("anchors.csv", "anchor", hall.anchors)):
        rows = "".join(f"{each},{x},{y},{z}\n" for each, (x, y, z) in places.items())
        (tmp_path / name).write_text(f"{key},x,y,z\n{rows}")

    def calibrate(*flags, status=1):
        common_flags = ["--anchors", "anchors.csv", "--out", "site.toml"]
        return noctule(
            "calibrate", "rssi", path, *common_flags, "--no-network", *flags, status=status, cwd=tmp_path
        ).stderr

    assert "--truth" in calibrate()
    assert "--tag" in calibrate("--truth", "truth.csv")
    calibrate("--truth", "truth.csv", "--tag", "tag2", status=0)
    fitted, true = load_settings([tmp_path / "site.toml"]).rssi.anchors, hall.settings().anchors

    def at_5_m(anchors):
        return [anchors[name].power_dbm - 10 * anchors[name].exponent * np.log10(5) for name in hall.anchors]

    assert at_5_m(fitted) == pytest.approx(at_5_m(true), abs=1.5)


def test_a_recording_from_a_board_says_which_of_its_files_to_give(noctule, tmp_path):
    path, on_board = tmp_path / "hall.mcap", tmp_path / "board/site.map.npz"
    with closing(NodeRecorder(path, load_settings(flags={"rssi": {"map": on_board}}))) as recorder:
        recorder.other_input(*next(Hall().packets())[:2])
    assert f"was recorded with {on_board}, not found here; give --config" in noctule("track", path, status=1).stderr
    assert "recorded with" not in noctule("decode", path).stderr
