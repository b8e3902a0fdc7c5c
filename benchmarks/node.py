"""The installed commands as whole processes: latency, load, memory, start-up and scaling."""

import os
import re
import select
import socket
import subprocess
import sys
import tempfile
import time
import tty
from pathlib import Path

import numpy as np

from benchmarks.harness import NOCTULE, duration, table
from noctule.edge.config import write_settings
from noctule.edge.link import payload
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.sim import gnss, rssi
from noctule.edge.sim.points import walkers
from noctule.firmware_bridge.protocols import nmea, ti

SEED = 8101
RATE_HZ = 20
WARM_FRAMES, TIMED_FRAMES = 100, 600
WARM_PAUSE_S = 0.001
IDLE_S = 5


def radar_frames(count):
    return [ti.encode(moment.frame) for moment in walkers(count / RATE_HZ, SEED, count=5, points_each=27)]


def process_numbers(pid):
    """CPU seconds, wake-ups and peak resident MiB, over all threads."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    runs = np.array([(thread / "schedstat").read_text().split() for thread in threads], dtype=float).sum(axis=0)
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return np.array([runs[0] / 1e9, runs[2], int(peak_kib) / 1024])


def live(runtime, folder):
    master, slave = os.openpty()
    tty.setraw(slave)
    write_settings(folder / "live.toml", {"inference": {"runtime": runtime}})
    with socket.socket(type=socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        flags = ["--sensor", os.ttyname(slave), "--link", f"udpout:127.0.0.1:{ground.getsockname()[1]}"]
        node = subprocess.Popen([NOCTULE, "run", "--config", folder / "live.toml", *flags], stderr=subprocess.DEVNULL)
        try:
            ground.recv(300)
            frames = radar_frames(WARM_FRAMES + TIMED_FRAMES)
            for frame in frames[:WARM_FRAMES]:
                exchange(master, ground, frame)
            before, start_s = process_numbers(node.pid), time.perf_counter()
            delays = [each for frame in frames[WARM_FRAMES:] if (each := exchange(master, ground, frame))]
            busy, busy_s = process_numbers(node.pid), time.perf_counter() - start_s
            warm = [each[0] for frame in frames if (each := exchange(master, ground, frame, WARM_PAUSE_S))]
            time.sleep(15)  # the tracks expire
            idle = process_numbers(node.pid)
            time.sleep(IDLE_S)
            wakes_per_s = (process_numbers(node.pid) - idle)[1] / IDLE_S
        finally:
            node.terminate()
            node.wait()
    return [
        spread([each[0] for each in delays]),
        spread([each[-1] for each in delays]),
        spread(warm),
        f"{(busy - before)[0] / busy_s:.2%}",
        f"{wakes_per_s:.1f}",
        f"{busy[2]:.1f} MiB",
    ]


def spread(delays_s):
    return f"{duration(np.median(delays_s))}, {duration(np.percentile(delays_s, 99))}"


def bare_relay():
    """The same measurement of a Python loop that only passes bytes on."""
    master, slave = os.openpty()
    tty.setraw(slave)
    with socket.socket(type=socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        packet = Mavlink().tunnel(payload.TRACK, bytes(98))
        code = f"""import os, socket
link = socket.socket(type=socket.SOCK_DGRAM)
while True:
    if os.read({slave}, 4096).endswith(b"!"):
        link.sendto({packet!r}, {ground.getsockname()})"""
        with subprocess.Popen([sys.executable, "-c", code], pass_fds=[slave]) as relay:
            delays = [exchange(master, ground, b"frame!") for _ in range(2 * WARM_FRAMES)]
            relay.kill()
    return spread([each[0] for each in delays[WARM_FRAMES:] if each])


def exchange(master, ground, frame, pause_s=0.5 / RATE_HZ):
    """Sends a frame, and returns how long after its last byte each track came."""
    os.write(master, frame[:-1])
    time.sleep(pause_s)
    sent_s, arrivals = time.perf_counter(), []
    os.write(master, frame[-1:])
    while select.select([ground], [], [], max(0, sent_s + pause_s - time.perf_counter()))[0]:
        arrivals.append((time.perf_counter() - sent_s, ground.recv(300)))
    kinds = [
        getattr(message, "payload_type", None) for message in Mavlink().parse(b"".join(each[1] for each in arrivals))
    ]
    return [delay_s for (delay_s, _), kind in zip(arrivals, kinds, strict=True) if kind == payload.TRACK]


def whole_process(*commands, rounds):
    """For each command: the least wall time of interleaved rounds, and peak resident MiB."""

    def once(command):
        start_s = time.perf_counter()
        timed = ["/usr/bin/time", "-f", "%M", *map(str, command)]
        log = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr
        return time.perf_counter() - start_s, int(log.split()[-1]) / 1024

    return np.min([[once(command) for command in commands] for _ in range(rounds)], axis=0)


def inputs(folder, scale):
    """Writes one file of each kind, and returns the commands that read them."""
    hall, times = rssi.Hall(SEED), np.arange(5000 * scale) / 10
    write_settings(folder / "hall.toml", {"rssi": hall.settings()})
    path = np.random.default_rng(SEED).normal(0, 0.01, (len(times), 2)).cumsum(axis=0).cumsum(axis=0) / 10
    files = {
        "radar.dat": b"".join(radar_frames(1000)) * scale,
        "drive.nmea": b"".join(nmea.encode(fix, t) for t, fix, _ in gnss.drive(500 * scale, SEED, rate_hz=10)),
        "positions.csv": (
            "t,x,y\n" + "".join(f"{t},{x},{y}\n" for t, (x, y) in zip(times, path, strict=True))
        ).encode(),
        "rssi.csv": b"t,anchor,tag,rssi\n"
        + "".join(f"{t},{each.anchor},{each.tag},{each.dbm}\n" for t, each, _ in hall.packets(100 * scale)).encode(),
    }
    for name, content in files.items():
        (folder / f"{scale}-{name}").write_bytes(content)
    jobs = {
        "`decode`, 1,000 radar frames": ["decode", "radar.dat"],
        "`track`, 1,000 radar frames": ["track", "radar.dat", "--rate", RATE_HZ],
        "`track`, 5,000 NMEA fixes": ["track", "drive.nmea"],
        "`track`, 5,000 positions": ["track", "positions.csv"],
        "`track`, 7,000 RSSI packets": ["track", "rssi.csv", "--config", folder / "hall.toml"],
    }
    return {job: [NOCTULE, verb, folder / f"{scale}-{name}", *rest] for job, (verb, name, *rest) in jobs.items()}


def report():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        columns = [live(runtime, folder) for runtime in ("litert", "onnxruntime")]
        (folder / "short.dat").write_bytes(b"".join(radar_frames(100)))
        starts = [[sys.executable, "-c", "import numpy"]]
        for runtime in ("litert", "onnxruntime"):
            write_settings(folder / f"{runtime}.toml", {"inference": {"runtime": runtime}})
            starts.append(
                [NOCTULE, "track", folder / "short.dat", "--rate", 20, "--config", folder / f"{runtime}.toml"]
            )
        numpy_s, *track_s = whole_process(*starts, rounds=15)[:, 0]
        small, large = inputs(folder, 1), inputs(folder, 10)
        scaling = {job: whole_process(small[job], large[job], rounds=2) for job in small}

    measures = [
        ("Last serial byte to the first track's packet: median, 99th percentile", "0.3 ms, 1 ms"),
        ("The same to the last track's packet", ""),
        (f"To the first packet, with frames {duration(2 * WARM_PAUSE_S)} apart and so warm caches", ""),
        ("Share of one core at 20 frames a second", "1%"),
        ("Wake-ups a second with a silent sensor", "no polling"),
        ("Peak resident memory", "56 MiB; 76 MiB"),
    ]
    rows = [[*measure, *values] for measure, *values in zip(measures, *columns, strict=True)]
    ratios = (f"{each / numpy_s:.1f}x ({duration(each)})" for each in track_s)
    rows.append([f"`track` on 100 frames, against `import numpy` ({duration(numpy_s)})", "3x", *ratios])
    growth = [
        [job, duration(one[0]), f"{ten[0] / one[0]:.1f}x", f"{one[1]:.0f}, {ten[1]:.0f}"]
        for job, (one, ten) in scaling.items()
    ]
    return f"""
# The node as a whole

`noctule run` reads {TIMED_FRAMES} simulated frames (five people, about 150 points) from a pseudo-terminal at
{RATE_HZ} a second, and sends tracks with forecasts over MAVLink on loopback. Latency includes waking both processes:
a Python loop that only relays bytes takes {bare_relay()}. Between frames this virtual machine's caches go cold, so the
stages take several times as long as `noctule bench` shows.

{table(["Measure", "Target", "LiteRT", "ONNX Runtime"], rows)}

## Ten times the input

Whole processes on simulated files. The target is at most 12x the time, with flat memory.

{table(["Job", "Time", "At ten times the size", "Peak MiB, small and large"], growth)}
"""
