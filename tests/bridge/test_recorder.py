import base64
import errno
import json
import os
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from mcap.reader import make_reader
from pymavlink.dialects.v20 import common
from scipy.spatial.transform import Rotation
from support.predictions import eventually
from support.wire import PROFILE, SAMPLES, cloud, listen, plain, sweep

from noctule.edge.config import load_settings
from noctule.edge.measurements import SensorPose
from noctule.edge.pipeline import Pipeline
from noctule.edge.pose.samples import AutopilotMessage
from noctule.edge.predictions import to_json
from noctule.edge.recording import foxglove
from noctule.edge.recording.reading import recorded_inputs, recorded_settings
from noctule.edge.recording.writing import NodeRecorder
from noctule.edge.sim.points import walkers
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.faults import inject
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols import ti, urad
from noctule.firmware_bridge.radar_profile import read_profile
from noctule.firmware_bridge.recorder import Recorder
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.sensor import SerialSensor
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream

MB = 1 << 20


def dated(frames):
    frames = list(frames)
    return [t for t, _ in frames], plain(frame for _, frame in frames)


def record(path, frames, max_bytes=MB, points=3):
    """Returns what a live node would have had. Each frame comes in two reads, so that some span two files."""
    settings, live = SensorSettings(), []
    stream = Stream(settings)
    with closing(Recorder(path, max_bytes)) as recorder:
        recorder.sensor_opened(0, 0.0, settings, None)
        for n in range(frames):
            wire = ti.encode(cloud(n, points))
            for now_ns, data in ((n * 50_000_000 + n * n % 977, wire[:50]), (n * 50_000_000 + 9_000_001, wire[50:])):
                recorder.sensor_bytes(0, now_ns / 1e9, data)
                live += stream.feed(now_ns / 1e9, data)
    return live


@pytest.mark.parametrize("protocol", ["ti", "urad", "nmea", "csv"])
def test_a_recording_gives_the_live_frames_and_times_and_can_be_replayed(tmp_path, protocol):
    encode = (lambda n: urad.encode(sweep(n))) if protocol == "urad" else SAMPLES.get(protocol, SAMPLES["ti sdk3"])[1]
    chunks = inject(((n * 0.002, encode(n)) for n in range(60)), {"flip": 0.1})
    live, bad_frames = [], 0
    with closing(Recorder(tmp_path / "f.mcap", 64 * MB)) as recorder, FakeDevice(chunks, protocol) as device:
        settings = SensorSettings(port=device.port, protocol="urad" if protocol == "urad" else None)
        with SerialSensor(settings, tap=recorder) as sensor:
            live += listen(sensor, until=lambda: device.wait(0))
        with SerialSensor(settings, tap=recorder) as reopened:
            reopened.read(time.monotonic())
        bad_frames = sensor.bad_frames
    recording = read_capture(tmp_path / "f.mcap")
    assert len(live) > 45
    assert dated(recording) == dated(live)
    assert (recording.protocol, recording.good_frames, recording.bad_frames) == (protocol, len(live), bad_frames)
    assert sum(len(data) for _, data in recording.chunks()) == sum(len(encode(n)) for n in range(60))


def test_field_fault_21_a_file_cut_anywhere_gives_all_before_the_cut(tmp_path):
    times, frames = dated(record(tmp_path / "f.mcap", 6))
    whole, counts = (tmp_path / "f.mcap").read_bytes(), []
    for size in range(whole.index(b"/sensors"), len(whole), 5):
        for tail in (b"", bytes(100)) if size % 4 == 0 else (b"",):  # a file system may leave zeros
            (tmp_path / "cut.mcap").write_bytes(whole[:size] + tail)
            cut = dated(read_capture(tmp_path / "cut.mcap"))
            count = max(0, len(cut[0]) - bool(tail))
            assert (cut[0][:count], cut[1][:count]) == (times[:count], frames[:count])
        counts.append(count)
    assert set(counts) == set(range(7))


def test_field_fault_21_what_was_taken_is_on_disk_without_a_close(tmp_path):
    script = f"""
import pathlib, time
from noctule.firmware_bridge.recorder import Recorder, SensorSettings
recorder = Recorder(pathlib.Path({str(tmp_path / "f.mcap")!r}), 1 << 24)
recorder.sensor_opened(0, 0.0, SensorSettings(), None)
recorder.sensor_bytes(0, 0.1, b"+RCV=1,1,a,-50,9\\n")
print(flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as node:
        try:
            node.stdout.readline()
            eventually(lambda: b"+RCV" in (tmp_path / "f.mcap").read_bytes())
        finally:
            node.kill()
    assert list(read_capture(tmp_path / "f.mcap")) == [(pytest.approx(0.1), RssiReading("1", "gateway", -50))]


def test_rotation_changes_no_frame_or_time(tmp_path):
    live = record(tmp_path / "f.mcap", 100, points=100)
    assert len(list(tmp_path.iterdir())) >= 3
    assert dated(read_capture(tmp_path / "f.mcap")) == dated(live)


def test_the_cap_holds_and_only_the_oldest_own_files_go(tmp_path, caplog):
    record(tmp_path / "other.mcap", 1)
    (tmp_path / "other.mcap").rename(tmp_path / "f.0002.mcap")
    (tmp_path / "f.mcap").write_bytes(b"precious")
    foreign = {path: path.read_bytes() for path in tmp_path.iterdir()}
    record(tmp_path / "f.mcap", 2)
    live = record(tmp_path / "f.mcap", 700, points=100)
    own = sorted(set(tmp_path.iterdir()) - set(foreign))
    assert all(path.read_bytes() == content for path, content in foreign.items())
    assert 0.8 * MB < sum(path.stat().st_size for path in own) <= MB
    assert f"deleted {tmp_path / 'f.0003.mcap'}" in caplog.text
    _, frames = dated(read_capture(own[0]))
    assert len(frames) > 350
    assert frames == dated(live)[1][-len(frames) :]


def test_a_full_disk_stops_only_the_recording(tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with closing(Recorder(tmp_path / "f.mcap", MB)) as recorder:
        monkeypatch.setattr(os, "fsync", full)
        eventually(lambda: recorder.stopped)
        recorder.autopilot_bytes(1.0, b"more")
    with closing(Recorder(tmp_path / "g.mcap", MB)) as recorder:
        assert recorder.stopped
    assert caplog.text.count("recording has stopped, tracking goes on") == 2


def test_a_failed_start_leaves_no_file_and_a_later_run_is_pointed_out(tmp_path, caplog):
    Recorder(tmp_path / "f.mcap", MB).close()
    record(tmp_path / "f.mcap", 2)
    record(tmp_path / "f.mcap", 100, points=100)
    recorded_settings(tmp_path / "f.0001.mcap")
    assert "latest" not in caplog.text
    recorded_settings(tmp_path / "f.mcap")
    assert f"{tmp_path / 'f.0001.mcap'} is" in caplog.text
    assert len(list(read_capture(tmp_path / "f.mcap"))) == 2


def test_foreign_and_later_files_are_refused(tmp_path):
    record(tmp_path / "f.mcap", 1)
    content = (tmp_path / "f.mcap").read_bytes()
    for old, new, message in (
        (b"version\x01\0\0\x001", b"version\x01\0\0\x002", "version 2 needs a later"),
        (b"noctule", b"another", "not one that Noctule recorded"),
    ):
        (tmp_path / "g.mcap").write_bytes(content.replace(old, new))
        with pytest.raises(NoctuleError, match=message):
            read_capture(tmp_path / "g.mcap")


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    """A run of the pipeline, recorded as the node does it."""
    folder = tmp_path_factory.mktemp("flight")
    (cfg := folder / "radar.cfg").write_text(PROFILE)
    flags = {"sensor": {"cfg": cfg}, "link": {"urls": ["mqtt://me:secret@127.0.0.1"]}, "pose": {"origin": [47, 8, 400]}}
    settings, profile = load_settings([], flags), read_profile(cfg)
    pipeline, stream = Pipeline(settings), Stream(settings.sensor, profile)
    with closing(NodeRecorder(folder / "f.mcap", settings)) as recorder:
        recorder.sensor_opened(0, 0.0, settings.sensor, profile)
        for moment in islice(walkers(count=2), 30):
            now_s, wire = round(moment.t + 0.01, 6), ti.encode(moment.frame)
            recorder.sensor_bytes(0, now_s, wire)
            for t, frame in stream.feed(now_s, wire):
                recorder.sensor_frame(t, frame, pipeline.placement.latest)
                for prediction in pipeline.step(t, frame):
                    recorder.prediction(prediction)
    cfg.unlink()
    return folder / "f.mcap"


def test_a_replay_gives_the_live_predictions_and_no_password_is_kept(flight):
    pipeline = Pipeline(load_settings(base=recorded_settings(flight)))
    replayed = [to_json(prediction) for prediction in pipeline.run(recorded_inputs(flight))]
    assert replayed == [line for topic, _, line in read_capture(flight).messages() if topic == "/predictions"]
    assert json.loads(replayed[-1])["tracks"]
    assert b"secret" not in flight.read_bytes()


def test_the_stock_reader_finds_foxgloves_messages(flight):
    with flight.open("rb") as file:
        last = {schema.name: (schema, message) for schema, _, message in make_reader(file).iter_messages() if schema}
    schema, message = last["foxglove.PointCloud"]
    points = np.frombuffer(base64.b64decode(json.loads(message.data)["data"]), "<f4").reshape(-1, 5)
    assert json.loads(schema.data)["properties"]["data"]["contentEncoding"] == "base64"
    assert any(np.array_equal(points[:, :4], frame.points[:, :4]) for _, frame in read_capture(flight))
    assert json.loads(last["foxglove.SceneUpdate"][1].data)["entities"][0]["lines"][0]["points"]
    assert json.loads(last["foxglove.LocationFixes"][1].data)["fixes"][0]["latitude"] == pytest.approx(47, abs=1e-3)


def test_the_pose_becomes_the_right_quaternion():
    for rotation in (*Rotation.random(20, random_state=0), Rotation.from_rotvec([np.pi, 0, 0])):
        quaternion = foxglove.frame_transform(0, SensorPose(rotation=rotation.as_matrix()))["rotation"]
        assert Rotation.from_quat([quaternion[axis] for axis in "xyzw"]).approx_equal(rotation, atol=1e-7)


def test_link_inputs_come_back_in_their_order(tmp_path):
    codec = common.MAVLink(None, srcSystem=1, srcComponent=1)
    attitude = codec.decode(bytearray(codec.attitude_encode(5, 0.5, 0, 0, 0, 0, 0).pack(codec)))
    reading = RssiReading("007", "tag", 12.5, (1.0, 2.0, 3.0))
    with closing(NodeRecorder(tmp_path / "f.mcap", load_settings())) as recorder:
        recorder.link_input(2.5, AutopilotMessage(attitude))
        recorder.link_input(1 / 3, reading)
    (t, first), second = recorded_inputs(tmp_path / "f.mcap")
    assert (t, first.message.roll, second) == (2.5, 0.5, (1 / 3, reading))


def test_an_empty_autopilot_message_is_skipped_and_nested_settings_are_refused(tmp_path):
    with closing(Recorder(tmp_path / "f.mcap", MB, b'{"sensor":' + b"[" * 50_000)) as recorder:
        recorder.autopilot_bytes(0.0, b"")
    assert list(recorded_inputs(tmp_path / "f.mcap")) == []
    with pytest.raises(NoctuleError, match="settings are damaged"):
        recorded_settings(tmp_path / "f.mcap")
