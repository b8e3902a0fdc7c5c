import json
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from pymavlink.dialects.v20 import common
from support.predictions import eventually, prediction
from support.recording import MB, dated, record
from support.wire import PROFILE, SAMPLES, listen, sweep

from noctule.edge.config import load_settings
from noctule.edge.core.predictions import to_json
from noctule.edge.measurements import RunStart
from noctule.edge.pipeline import Pipeline
from noctule.edge.pose.samples import AutopilotMessage
from noctule.edge.recording.reading import recorded_inputs, recorded_settings
from noctule.edge.recording.writing import NodeRecorder
from noctule.edge.sim.points import walkers
from noctule.firmware_bridge import mcap_writer
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.faults import inject
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols import ti, urad
from noctule.firmware_bridge.radar_profile import read_profile
from noctule.firmware_bridge.recorder import Recorder
from noctule.firmware_bridge.recordings import is_mcap, read_capture
from noctule.firmware_bridge.sensor import SerialSensor
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream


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


def test_field_fault_21_a_file_cut_anywhere_gives_all_before_the_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(mcap_writer, "MAX_CHUNK_BYTES", 100)
    times, frames = dated(record(tmp_path / "f.mcap", 6))
    whole, counts = (tmp_path / "f.mcap").read_bytes(), []
    for size in range(whole.index(b"zstd"), len(whole), 11):
        for tail in (b"", bytes(100)) if size % 4 == 0 else (b"",):  # a file system may leave zeros
            (tmp_path / "cut.mcap").write_bytes(whole[:size] + tail)
            cut = dated(read_capture(tmp_path / "cut.mcap"))
            count = len(cut[0])
            assert cut == (times[:count], frames[:count])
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
            eventually(lambda: is_mcap(tmp_path / "f.mcap") and list(read_capture(tmp_path / "f.mcap")))
        finally:
            node.kill()
    assert list(read_capture(tmp_path / "f.mcap")) == [(pytest.approx(0.1), RssiReading("1", "gateway", -50))]


def test_a_later_run_is_pointed_out(tmp_path, caplog):
    record(tmp_path / "f.mcap", 2)
    record(tmp_path / "f.mcap", 100, points=100)
    recorded_settings(tmp_path / "f.0002.mcap")
    assert "latest" not in caplog.text
    recorded_settings(tmp_path / "f.mcap")
    assert f"{tmp_path / 'f.0001.mcap'} is" in caplog.text
    assert len(list(read_capture(tmp_path / "f.mcap"))) == 2


def test_foreign_and_later_files_are_refused(tmp_path):
    record(tmp_path / "f.mcap", 1)
    content = (tmp_path / "f.mcap").read_bytes()
    for old, new, message in (
        (b"version\x01\0\0\x002", b"version\x01\0\0\x003", "version 3 needs a later"),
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
    settings, profile = load_settings([], flags | {"record": {"outputs": "all"}}), read_profile(cfg)
    pipeline, stream = Pipeline(settings), Stream(settings.sensor, profile)
    with closing(NodeRecorder(folder / "f.mcap", settings, run_id=7)) as recorder:
        pipeline.step(0.0, RunStart(7))
        recorder.sensor_opened(0, 0.0, settings.sensor, profile)
        for moment in islice(walkers(count=2), 30):
            now_s, wire = round(moment.t + 0.01, 6), ti.encode(moment.frame)
            recorder.sensor_bytes(0, now_s, wire)
            for t, frame in stream.feed(now_s, wire):
                recorder.sensor_frame(t, frame, pipeline.extrinsics.latest)
                for each in pipeline.step(t, frame):
                    recorder.prediction(each)
    cfg.unlink()
    return folder / "f.mcap"


def test_a_replay_gives_the_live_predictions_and_no_password_is_kept(flight):
    pipeline = Pipeline(load_settings(base=recorded_settings(flight)))
    replayed = [to_json(prediction) for prediction in pipeline.run(recorded_inputs(flight))]
    assert replayed == [line for topic, _, line in read_capture(flight).messages() if topic == "/predictions"]
    assert json.loads(replayed[-1])["tracks"]
    assert b"secret" not in b"".join([flight.read_bytes(), *(data for _, _, data in read_capture(flight).messages())])


def test_a_recording_is_compressed(flight):
    assert flight.stat().st_size < 0.6 * sum(len(data) for _, _, data in read_capture(flight).messages())


@pytest.mark.parametrize(("count", "points_each"), [(1, 10), (3, 6), (8, 20)])
def test_by_default_the_outputs_are_an_even_sample_that_keeps_every_event(tmp_path, count, points_each):
    settings = load_settings(flags={"zones": [{"name": "left", "corners_m": [[-9, 0], [0, 0], [0, 20], [-9, 20]]}]})
    pipeline, lines, eventful = Pipeline(settings), [], set()
    with closing(NodeRecorder(tmp_path / "f.mcap", settings)) as recorder:
        recorder.sensor_opened(0, 0.0, settings.sensor, None)
        for moment in walkers(20, count=count, points_each=points_each):
            recorder.sensor_bytes(0, moment.t, ti.encode(moment.frame))
            (live,) = pipeline.step(moment.t, moment.frame)
            recorder.prediction(live)
            recorder.sensor_frame(moment.t, moment.frame, pipeline.extrinsics.latest)
            lines.append(to_json(live))
            eventful.update(lines[-1:] if live.events else ())
    messages = list(read_capture(tmp_path / "f.mcap").messages())
    assert eventful
    assert eventful < {data for topic, _, data in messages if topic == "/predictions"} < set(lines)
    for view in ("/points", "/tracks"):
        assert np.diff([t for topic, t, _ in messages if topic == view]).max() < 0.5
    assert (tmp_path / "f.mcap").stat().st_size < 2 * sum(len(data) for to, _, data in messages if to == "/sensor/0")


@pytest.mark.parametrize(
    ("tracks", "outputs", "counts"),
    [(2, "all", (40, 40)), (50, "all", (40, 5)), (1, "some", (2, 5)), (2, "none", (0, 0))],
)
def test_a_crowd_is_drawn_less_often_and_a_quiet_sensor_still_is(tmp_path, tracks, outputs, counts):
    with closing(NodeRecorder(tmp_path / "f.mcap", load_settings(flags={"record": {"outputs": outputs}}))) as recorder:
        recorder.autopilot_bytes(0.0, b"")
        for n in range(40):
            recorder.prediction(prediction(n / 8, np.ones((tracks, 3))))
    topics = [topic for topic, _, _ in read_capture(tmp_path / "f.mcap").messages()]
    assert (topics.count("/predictions"), topics.count("/tracks")) == counts


def test_link_inputs_come_back_in_their_order(tmp_path):
    codec = common.MAVLink(None, srcSystem=1, srcComponent=1)
    attitude = codec.decode(bytearray(codec.attitude_encode(5, 0.5, 0, 0, 0, 0, 0).pack(codec)))
    reading = RssiReading("007", "tag", 12.5, (1.0, 2.0, 3.0))
    with closing(NodeRecorder(tmp_path / "f.mcap", load_settings())) as recorder:
        recorder.other_input(2.5, AutopilotMessage(attitude))
        recorder.other_input(1 / 3, reading)
    (t, first), second = recorded_inputs(tmp_path / "f.mcap")
    assert (t, first.message.roll, second) == (2.5, 0.5, (1 / 3, reading))


def test_an_empty_autopilot_message_is_skipped_and_nested_settings_are_refused(tmp_path):
    with closing(Recorder(tmp_path / "f.mcap", MB, b'{"sensor":' + b"[" * 50_000)) as recorder:
        recorder.autopilot_bytes(0.0, b"")
    assert list(recorded_inputs(tmp_path / "f.mcap")) == []
    with pytest.raises(NoctuleError, match="settings are damaged"):
        recorded_settings(tmp_path / "f.mcap")
