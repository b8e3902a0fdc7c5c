"""Against the first release, through the command: the time of `track` on long files, and the size of a recording."""

import compileall
import os
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np
from support.rssi_halls import write_table
from support.rssi_recordings import ble_walks

from benchmarks.harness import NOCTULE, RECORDINGS, duration, judged, released_python, table
from noctule import edge, firmware_bridge
from noctule.edge.sim.points import walkers
from noctule.edge.sim.rssi import Hall
from noctule.firmware_bridge.fake_device import FakeDevice
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols import ti
from noctule.firmware_bridge.protocols.rssi_text import encode_csv, encode_json
from noctule.firmware_bridge.recordings import read_capture
from noctule.firmware_bridge.settings import SensorSettings

SEED = 8101
ROUNDS = 5
SPEED_TARGET = 2
RADAR_TARGET, RSSI_TARGET = 2, 4
RECORDED_S = 19
RADAR, GNSS = RECORDINGS / "radar", RECORDINGS / "gnss"
PEOPLE = sorted((RADAR / "iwr6843-people-tracking").glob("*_11?.bin"))


def joined(path, parts, times=1):
    path.write_bytes(b"".join(part.read_bytes() for part in parts) * times)
    return path


def site(path, anchors):
    """Settings that both versions read."""
    write_table(path.with_suffix(".csv"), "anchor,x,y,z", ((name, *place) for name, place in anchors.items()))
    path.write_text(f'[rssi]\nanchors_file = "{path.stem}.csv"\n', encoding="utf-8")
    return "--config", path


def ble_hall(folder):
    rows = np.loadtxt(RECORDINGS / "rssi/ble-tetam/tables/anchors.csv", str, delimiter=",", skiprows=1)
    return site(folder / "ble.toml", {name: place for name, *place in rows})


def ble_packets(times=1):
    """The hall's walks, one after another."""
    start_s = 0.0
    for walk in [*ble_walks(RECORDINGS).values()] * times:
        first_s = walk.packets[0][0]
        yield from ((round(start_s + t - first_s, 6), anchor, "tag", dbm) for t, anchor, dbm in walk.packets)
        start_s += walk.packets[-1][0] - first_s + 0.5


def long_files(folder):
    """By name, the arguments of `track`."""
    flights = [np.loadtxt(path, usecols=range(4)) for path in sorted(RECORDINGS.glob("trajectories/euroc/*_0*.txt"))]
    for before, flight in pairwise(flights):
        flight += before[-1] - flight[0] + (0.005, 0, 0, 0)
    counted = RADAR / "iwr6843-people-counting-legacy/data.bin"
    lines = folder / "r.jsonl"
    lines.write_bytes(b"".join(encode_json(RssiReading(*packet), t) for t, *packet in ble_packets(10)))
    drive = GNSS / "google-mtv/MTV.Local1.ublox-F9K.20200206-181434.nmea"
    return {
        "Radar: people, 68 points a frame, 20 times over": [joined(folder / "a.dat", PEOPLE, 20), "--rate", 18],
        "Radar: people, 31 points a frame, 5 times over": [joined(folder / "b.dat", [counted], 5), "--rate", 20],
        "NMEA: a car at 10 Hz": [GNSS / "car-10hz-rtk/GPSRaw.dat"],
        "NMEA: a car at 1 Hz, with its satellites, 8 times over": [joined(folder / "c.nmea", [drive], 8)],
        "Positions: a drone's two flights": [write_table(folder / "p.csv", "t,x,y,z", np.vstack(flights).round(6))],
        "RSSI: a BLE tag's walks, 10 times over": [
            write_table(folder / "r.csv", "t,anchor,tag,rssi", ble_packets(10)),
            *ble_hall(folder),
        ],
        "RSSI: the same, as a gateway's JSON lines": [lines, *ble_hall(folder)],
    }


def tracked(noctule, arguments, output):
    """CPU seconds, and the lines and tracks that it printed."""
    command, buffered = [noctule, "track", *map(str, arguments)], os.environ | {"PYTHONUNBUFFERED": ""}
    with output.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL, env=buffered)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, arguments
    printed = output.read_bytes()
    return usage.ru_utime + usage.ru_stime, printed.count(b"\n"), printed.count(b'"coasting_s"')


def track_rows(commands, folder, rounds=ROUNDS):
    for name, arguments in long_files(folder).items():
        runs = [[tracked(each, arguments, folder / "tracks.jsonl") for each in commands] for _ in range(rounds)]
        before, now = np.median(runs, axis=0)
        counts = (f"{before[column]:,.0f}; {now[column]:,.0f}" for column in (1, 2))
        faster = judged(f"{before[0] / now[0]:.2f}x", before[0] / now[0] >= SPEED_TARGET)
        yield [name, *counts, duration(before[0]), duration(now[0]), faster]


def live_inputs(folder):
    """By name: the sensor's dated bytes, the node's arguments, and the target."""

    def radar(path, rate_hz):
        return read_capture(path, SensorSettings(rate_hz=rate_hz)).chunks(), ["--protocol", "ti"], RADAR_TARGET

    def gateway(packets, config):
        lines = ((t, encode_csv(reading)) for t, reading in packets)
        return lines, ["--protocol", "csv", *config], RSSI_TARGET

    hall, demo = Hall(SEED), walkers(RECORDED_S, SEED, count=3, points_each=10)
    crowd = ((t, reading) for t, reading, _ in hall.packets(RECORDED_S, tags=50, rate_hz=0.5))
    return {
        "Radar: people, 68 points a frame": radar(joined(folder / "people.dat", PEOPLE), 18),
        "Radar: a moving one, 140 points": radar(RADAR / "awr1843-sdk36-moving/dynmer1.dat", 10),
        "Radar: gestures, 5 points": radar(RADAR / "awr1843-sdk36-gesture/smackin.dat", 30),
        "Radar: 3 people (simulated)": (((m.t, ti.encode(m.frame)) for m in demo), ["--protocol", "ti"], RADAR_TARGET),
        "RSSI: one BLE tag, 12 anchors": gateway(
            ((t, RssiReading(anchor, "e78f135624ce", dbm)) for t, anchor, _, dbm in ble_packets()), ble_hall(folder)
        ),
        "RSSI: 50 tags (simulated)": gateway(crowd, site(folder / "hall.toml", hall.anchors)),
    }


def recorded_bytes(nodes, chunks, arguments, folder):
    """Of each node, which is a command and further arguments. They all record at once."""
    with ExitStack() as stack:
        devices = [stack.enter_context(FakeDevice(chunks, arguments[1])) for _ in nodes]
        paths = [Path(tempfile.mkdtemp(dir=folder), "run.mcap") for _ in nodes]
        for (noctule, *more), device, path in zip(nodes, devices, paths, strict=True):
            command = [noctule, "run", "--sensor", device.port, "--record", path, *arguments, *more]
            environment = os.environ | {"XDG_STATE_HOME": str(path.parent)}
            node = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
            stack.callback(stack.enter_context(node).terminate)
        assert all(device.wait(3 * RECORDED_S) for device in devices)
    return [path.stat().st_size for path in paths]


def size_rows(released, folder):
    nodes = [[released], [NOCTULE]]
    for outputs in ("all", "none"):
        (config := folder / f"{outputs}.toml").write_text(f'[record]\noutputs = "{outputs}"\n', encoding="utf-8")
        nodes.append([NOCTULE, "--config", config])
    for name, (chunks, arguments, target) in live_inputs(folder).items():
        chunks = list(takewhile(lambda chunk: chunk[0] < RECORDED_S, chunks))
        sent_bytes = sum(len(data) for _, data in chunks)
        before, now, *others = (each / sent_bytes for each in recorded_bytes(nodes, chunks, arguments, folder))
        rate, verdict = f"{sent_bytes / RECORDED_S:,.0f}", judged(f"{target}x", now <= target)
        yield [name, rate, f"{before:.1f}x", f"{now:.2f}x", verdict, *(f"{each:.1f}x" for each in others)]


def report():
    released = released_python().with_name("noctule")
    for package in (edge, firmware_bridge):
        compileall.compile_dir(package.__path__[0], quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as folder:
        times = list(track_rows([released, NOCTULE], Path(folder)))
        sizes = list(size_rows(released, Path(folder)))
    times_header = ["File", "Lines, 0.1.0; now", "Tracks in them", "0.1.0", "Now", f"Faster; target {SPEED_TARGET}x"]
    sizes_header = ["Sensor", "Its bytes a second", "0.1.0", "Now", "Target", '`outputs = "all"`', '`"none"`']
    return f"""
# Against release 0.1.0

Each version runs with its own defaults. The inputs are real, unless they are marked.

## `noctule track` on long files

CPU time of the whole process, with its start and with its lines written to a file. The versions take turns, and the
table has the median of {ROUNDS}. Short recordings are repeated to make them long.

{table(times_header, times)}

## A recording against the sensor's own bytes

`noctule run --record` hears {RECORDED_S} s of each sensor on a pseudo-terminal, at its own pace. The gateway prints
`anchor,tag,rssi`. Each size is the finished file's, with its settings, schemas and index.

{table(sizes_header, sizes)}
"""
