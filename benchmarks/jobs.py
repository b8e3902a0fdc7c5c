"""Whole commands on a usual input and on ten times that: time and peak memory."""

import shutil
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from pymavlink.dialects.v20 import common
from support.fixes import to_fixes
from support.flights import ground_frames, simulated_flight
from support.predictions import prediction
from support.rssi_halls import write_table

from benchmarks.harness import NOCTULE, duration, judged, table
from benchmarks.processes import ground_station, process_numbers, whole_process
from noctule.edge.config import Settings, write_settings
from noctule.edge.core.predictions import to_json
from noctule.edge.pipeline import Pipeline
from noctule.edge.recording.writing import NodeRecorder
from noctule.edge.sim import gnss
from noctule.edge.sim.motion import random_motion
from noctule.edge.sim.points import walkers
from noctule.edge.sim.rssi import Hall
from noctule.firmware_bridge.frames import PointFrame
from noctule.firmware_bridge.protocols import nmea, ti

SEED = 8101
SCALES, TARGET_GROWTH = (1, 10), 12
TUNE_TARGET_S = 60
RATE_HZ = 20
ROUNDS = 2
PAUSE_S = 0.001  # for each recorded frame, as the recorder stops rather than wait for the disk
# By job, the arguments of `noctule`. It runs in a folder that `write_inputs` has filled.
STREAMING = {
    "`decode`, a capture of 1,000 radar frames": "decode radar.dat",
    "`decode`, a recording of them": "decode radar.mcap",
    "`track`, the capture": f"track radar.dat --rate {RATE_HZ}",
    "`track`, the recording": "track radar.mcap",
    "`track`, 5,000 NMEA fixes": "track drive.nmea",
    "`track`, 5,000 positions": "track positions.csv",
    "`track`, 100 s of RSSI packets": "track rssi.csv --config hall.toml",
    "`check --store`, the recording": "check radar.mcap stored.jsonl --store",
    "`check`, against that": "check radar.mcap stored.jsonl",
}
TUNE = "`tune`, 500 positions, two workers"
ON_THE_HOST = {
    "`calibrate rssi`, a walk of 5 minutes": (
        "calibrate rssi survey.csv --anchors anchors.csv --out site.toml --no-network"
    ),
    "`calibrate radar`, two captures of 500 frames": "calibrate radar 2.dat 5.dat --distance 2 5 --out bias.toml",
    "`calibrate noise`, 3,600 fixes": "calibrate noise still.nmea --out noise.toml",
    "`calibrate mount`, a flight of 30 s": "calibrate mount flight.mcap --out mount.toml",
    TUNE: "tune car.csv --workers 2",
    "`export tcn-resgru-mha`, both formats, 240 aircraft": "export tcn-resgru-mha --set scenes={aircraft}",
}


def record(path, inputs):
    """As a node does."""
    pipeline = Pipeline(Settings())
    with closing(NodeRecorder(path, Settings())) as recorder:
        recorder.sensor_opened(0, 0.0, Settings().sensor, None)
        for t, frame in inputs:
            if isinstance(frame, PointFrame):
                recorder.sensor_bytes(0, t, ti.encode(frame))
                recorder.sensor_frame(t, frame, pipeline.extrinsics.latest)
                for each in pipeline.step(t, frame):
                    recorder.prediction(each)
                time.sleep(PAUSE_S)
            else:
                recorder.autopilot_bytes(t, frame.message.pack(common.MAVLink(None, 1, 1)))
    assert not recorder.stopped, "the recording is cut short"


def write_radar(folder, scale, rng):
    moments = walkers(1000 * scale / RATE_HZ, SEED, count=5, points_each=27)
    frames = [(moment.t, moment.frame) for moment in moments]
    (folder / "radar.dat").write_bytes(b"".join(ti.encode(frame) for _, frame in frames))
    record(folder / "radar.mcap", frames)
    for distance_m in (2, 5):
        clouds = rng.uniform((-3, 6, -1, 0, 10), (3, 9, 1, 0, 20), (500 * scale, 20, 5))
        clouds[:, 0] = rng.normal((0, distance_m + 0.07, 0, 0, 30), 0.01, (len(clouds), 5))  # the reflector
        frames = (ti.encode(PointFrame(*each)) for each in enumerate(clouds))
        (folder / f"{distance_m}.dat").write_bytes(b"".join(frames))
    flight = simulated_flight(rng, 30 * scale)
    record(folder / "flight.mcap", flight.inputs(ground_frames(flight, rng, 30 * scale, (5, -40, 0), 0.06)))


def write_positions(folder, scale, rng):
    drive = gnss.drive(500 * scale, SEED, rate_hz=10)
    (folder / "drive.nmea").write_bytes(b"".join(nmea.encode(fix, t) for t, fix, _ in drive))
    still = to_fixes(2 * gnss.coloured_noise(rng, 3600 * scale))
    (folder / "still.nmea").write_bytes(b"".join(nmea.encode(fix, t) for t, fix in enumerate(still)))
    for name, count in (("positions", 5000), ("car", 500)):
        times_s = np.arange(count * scale) / 10
        path_m = rng.normal(random_motion("car", times_s[-1], rng).at(times_s)[:, :2], 0.02)
        write_table(folder / f"{name}.csv", "t,x,y", np.column_stack([times_s, path_m]))


def write_rssi(folder, scale):
    hall = Hall(SEED)
    write_settings(folder / "hall.toml", {"rssi": hall.settings()})
    packets = ((t, each.anchor, each.tag, each.dbm) for t, each, _ in hall.packets(100 * scale))
    write_table(folder / "rssi.csv", "t,anchor,tag,rssi", packets)
    write_table(folder / "anchors.csv", "anchor,x,y,z", ((name, *place) for name, place in hall.anchors.items()))
    survey = ((t, each.anchor, each.dbm, *places[each.tag]) for t, each, places in hall.packets(300 * scale, tags=1))
    write_table(folder / "survey.csv", "t,anchor,rssi,x,y,z", survey)


def write_crowd(folder, scale, rng):
    places_m = np.pad(rng.uniform(0, 500, (100 * scale, 2)), ((0, 0), (0, 1)))
    lines = (to_json(prediction(t, places_m + np.array([t, 0, 0]))) for t in np.arange(0, 10, 0.5).tolist())
    (folder / "crowd.jsonl").write_bytes(b"".join(lines))


def write_inputs(folder, scale):
    rng = np.random.default_rng(SEED)
    write_radar(folder, scale, rng)
    write_positions(folder, scale, rng)
    write_rssi(folder, scale)
    write_crowd(folder, scale, rng)


def timed(call, *arguments):
    started_s = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started_s


def fetch(address, path):
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200 and response.read()


def playback(folder):
    started_s = time.perf_counter()
    with ground_station(folder / "radar.mcap") as (pid, address):
        fetch(address, "/view.json")
        ready = time.perf_counter() - started_s, process_numbers(pid)[2]
        view_s = np.median([timed(fetch, address, f"/view.json?t={t}") for t in range(10, 50)])
        export = timed(fetch, address, "/tracks.csv"), process_numbers(pid)[2]
    return {
        "`ground`, the radar recording: until it serves": ready,
        "A view, as the slider moves": (view_s, None),
        "`tracks.csv`": export,
    }


def page(folder):
    def show(tab, address):
        tab.goto(f"http://{address}/")
        tab.wait_for_selector("#tracks button")

    loopback_only = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with ground_station(folder / "crowd.jsonl") as (_, address), sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=loopback_only).new_page()
        seconds = min(timed(show, tab, address) for _ in range(ROUNDS))
    return {"The page in Chromium, until it shows 100 tracks": (seconds, None)}


def measure(scale):
    """By job: seconds, and peak MiB."""
    with tempfile.TemporaryDirectory() as name:
        folder, found = Path(name), {}
        write_inputs(folder, scale)
        for jobs, rounds in ((STREAMING, ROUNDS), (ON_THE_HOST, 1)):
            commands = [[NOCTULE, *line.format(aircraft=240 * scale).split()] for line in jobs.values()]
            found |= zip(jobs, whole_process(*commands, rounds=rounds, folder=folder), strict=True)
        return found | playback(folder) | page(folder)


def row(job, usual, large):
    growth = large[0] / usual[0]
    memory = f"{usual[1]:.0f}, {large[1]:.0f}" if usual[1] else ""
    return job, duration(usual[0]), duration(large[0]), judged(f"{growth:.1f}x", growth <= TARGET_GROWTH), memory


def report():
    usual, large = map(measure, SCALES)
    header = ["Job, at its usual size", "Time", "At ten times the size", "Growth", "Peak MiB at each size"]
    return f"""
# Ten times the input

Wall time of whole processes, start-up included, on simulated files. `decode`, `track`, `check` and the page are the
best of {ROUNDS} runs, the others one run. Memory is that of a job's largest process. The target is a growth of
{TARGET_GROWTH}x at most, and flat memory for `decode` and `track`. The usual `tune` has a target of its own,
{judged(f"{TUNE_TARGET_S} s", usual[TUNE][0] < TUNE_TARGET_S)}.

{table(header, [row(job, usual[job], large[job]) for job in usual])}
"""
