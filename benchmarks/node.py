"""The live node as a whole process: latency, load, memory and start-up."""

import compileall
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import tty
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pymavlink.dialects.v20 import common
from support.flights import simulated_flight

from benchmarks.harness import NOCTULE, duration, judged, table
from benchmarks.processes import process_numbers, whole_process
from noctule import edge, firmware_bridge
from noctule.edge.config import write_settings
from noctule.edge.inference.bundle import open_bundle
from noctule.edge.link import payload
from noctule.edge.link.mavlink import Mavlink
from noctule.edge.sim.points import walkers
from noctule.firmware_bridge.protocols import ti

SEED = 8101
RATE_HZ = 20
WARM_FRAMES, TIMED_FRAMES, PACED_FRAMES = 100, 600, 200
WARM_PAUSE_S = 0.001
PIECE_BYTES, BAUD = 64, 921_600
EXPIRY_S, IDLE_S = 15, 5
MEMORY_TARGETS_MIB = {"litert": 58, "onnxruntime": 76}
RELAY = """
import os, select, socket
link = socket.socket(type=socket.SOCK_DGRAM)
while select.select([{port}], [], []):
    if len(os.read({port}, 4096)) == 1:
        link.sendto({packet!r}, {address})
"""


class Delays(NamedTuple):
    median_s: float
    worst_s: float  # the 99th percentile

    @classmethod
    def of(cls, delays_s):
        return cls(*np.percentile([each for each in delays_s if each is not None], [50, 99]))


def radar_frames(count):
    return [ti.encode(moment.frame) for moment in walkers(count / RATE_HZ, SEED, count=5, points_each=27)]


class Rig:
    """A pseudo-terminal for the sensor, and a socket for the ground."""

    def __init__(self, ground):
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.ground, self.node_address = ground, None

    def delay_s(self, frame, pause_s=0.5 / RATE_HZ):
        """Sends a frame, and returns how long after its last byte the tracks came, if any did."""
        os.write(self.master, frame[:-1])
        time.sleep(pause_s)
        sent_s, arrivals = time.perf_counter(), []
        os.write(self.master, frame[-1:])
        while select.select([self.ground], [], [], max(0, sent_s + pause_s - time.perf_counter()))[0]:
            arrivals.append((time.perf_counter() - sent_s, self.ground.recv(2048)))
        delays_s = (
            delay_s
            for delay_s, datagram in arrivals
            for message in Mavlink().parse(datagram)
            if getattr(message, "payload_type", None) == payload.TRACK
        )
        return max(delays_s, default=None)

    def play(self, frames, piece_bytes=1 << 16, messages=()):
        """Frames at their rate and the line's, with an autopilot's timed messages."""
        events = [
            (number / RATE_HZ + 10 * first / BAUD, partial(os.write, self.master, frame[first : first + piece_bytes]))
            for number, frame in enumerate(frames)
            for first in range(0, len(frame), piece_bytes)
        ]
        codec = common.MAVLink(None, 1, 1)
        events += [(t, partial(self.ground.sendto, message.pack(codec), self.node_address)) for t, message in messages]
        start_s = time.perf_counter()
        for t, send in sorted(events, key=lambda event: event[0]):
            time.sleep(max(0, start_s + t - time.perf_counter()))
            send()


@contextmanager
def rig_with(command):
    with socket.socket(type=socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        ground.settimeout(30)
        rig = Rig(ground)
        with subprocess.Popen(command(rig), stderr=subprocess.DEVNULL, pass_fds=[rig.slave]) as process:
            try:
                yield rig, process.pid
            finally:
                process.terminate()


def rates(pid, work):
    """The result, the share of a core, and wake-ups a second."""
    before, start_s = process_numbers(pid), time.perf_counter()
    result = work()
    return result, *((process_numbers(pid) - before)[:2] / (time.perf_counter() - start_s))


def node_command(config, rig):
    link = f"udpout:127.0.0.1:{rig.ground.getsockname()[1]}"
    return [NOCTULE, "run", "--config", config, "--sensor", os.ttyname(rig.slave), "--link", link]


def live(runtime, config):
    frames = iter(radar_frames(WARM_FRAMES + 2 * TIMED_FRAMES + 3 * PACED_FRAMES))
    hover = simulated_flight(np.random.default_rng(SEED), PACED_FRAMES / RATE_HZ, reach_m=(0.2, 0, 0)).messages
    with rig_with(partial(node_command, config)) as (rig, pid):
        _, rig.node_address = rig.ground.recvfrom(2048)
        Delays.of(map(rig.delay_s, islice(frames, WARM_FRAMES)))
        cold, halves_load, relay, relay_load = beside_relay(rig, pid, islice(frames, TIMED_FRAMES))
        warm = Delays.of(rig.delay_s(frame, WARM_PAUSE_S) for frame in islice(frames, TIMED_FRAMES))
        whole_load, pieces_load, flying_load = (
            rates(pid, partial(rig.play, islice(frames, PACED_FRAMES), **options))[1]
            for options in ({}, {"piece_bytes": PIECE_BYTES}, {"messages": hover})
        )
        default_mib = process_numbers(pid)[2]
        time.sleep(EXPIRY_S)
        _, _, wakes_per_s = rates(pid, lambda: time.sleep(IDLE_S))
    return [
        judged(
            f"{duration(cold.median_s)}, {cold.median_s / relay.median_s:.1f}x", cold.median_s <= 2 * relay.median_s
        ),
        judged(duration(cold.worst_s), cold.worst_s <= 1e-3),
        ", ".join(map(duration, warm)),
        *(judged(f"{load:.2%}", load <= 0.01) for load in (whole_load, halves_load, pieces_load)),
        f"{flying_load:.2%}",
        f"{duration(relay.median_s)}, {relay_load:.2%}",
        f"{wakes_per_s:.1f}",
        judged(f"{default_mib:.1f} MiB", default_mib <= MEMORY_TARGETS_MIB[runtime]),
    ]


def peak_mib(runtime, tables, folder):
    """Of a node that has tracked for a while, with these settings."""
    write_settings(config := Path(folder, "models.toml"), {"inference": {"runtime": runtime}, **tables})
    with rig_with(partial(node_command, config)) as (rig, pid):
        rig.ground.recvfrom(2048)
        Delays.of(map(rig.delay_s, radar_frames(PACED_FRAMES)))
        peak = process_numbers(pid)[2]
    return judged(f"{peak:.1f} MiB", peak <= MEMORY_TARGETS_MIB[runtime])


def memory_rows(folder):
    """The shipped ELM runs in a kernel, but a copy goes to the runtime, as a tuned one does."""
    elm = {"forecast": {"model": str(shutil.copytree(open_bundle("elm").folder, Path(folder, "elm")))}}
    choices = {
        "The same, with the ELM in the runtime, as after `tune`": elm,
        "The same, with TCN-ResGRU-MHA too, as both classifier and filter": elm
        | {"tracker": {"classifier": "tcn-resgru-mha"}, "refiner": {"enabled": True}},
    }
    for name, tables in choices.items():
        yield [name, "the same", *(peak_mib(runtime, tables, folder) for runtime in MEMORY_TARGETS_MIB)]


def beside_relay(node, node_pid, frames):
    """The delays and the load of the node, then of a bare relay. They take turns, each at the full rate."""

    def command(rig):
        packet = Mavlink().tunnel(payload.TRACK, bytes(98))
        return [sys.executable, "-c", RELAY.format(port=rig.slave, packet=packet, address=rig.ground.getsockname())]

    def take_turns():
        return [(node.delay_s(frame, 0.25 / RATE_HZ), relay.delay_s(b"frame", 0.25 / RATE_HZ)) for frame in frames]

    with rig_with(command) as (relay, pid):
        Delays.of(relay.delay_s(b"frame") for _ in range(RATE_HZ // 2))
        (turns, relay_load, _), node_load, _ = rates(node_pid, lambda: rates(pid, take_turns))
    own_s, relayed_s = zip(*turns, strict=True)
    return Delays.of(own_s), node_load, Delays.of(relayed_s), relay_load


def report():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for package in (edge, firmware_bridge):
        compileall.compile_dir(package.__path__[0], quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_STATE_HOME"] = name  # for the nodes' site memories
        capture = Path(name, "short.dat")
        capture.write_bytes(b"".join(radar_frames(100)))
        configs = {runtime: Path(name, f"{runtime}.toml") for runtime in MEMORY_TARGETS_MIB}
        for runtime, config in configs.items():
            write_settings(config, {"inference": {"runtime": runtime}})
        columns = [live(runtime, config) for runtime, config in configs.items()]
        memory = list(memory_rows(name))
        tracks = [[NOCTULE, "track", capture, "--rate", RATE_HZ, "--config", config] for config in configs.values()]
        numpy_s, *track_s = whole_process([sys.executable, "-c", "import numpy"], *tracks, rounds=15)[:, 0]

    measures = [
        ("Last serial byte to the last track's packet: median", "2x the relay's"),
        ("The same: 99th percentile", "1 ms"),
        (f"Both, with frames {duration(2 * WARM_PAUSE_S)} apart and so warm caches", ""),
        (f"Share of one core at {RATE_HZ} frames a second, each arriving whole", "1%"),
        ("The same, in two pieces as above", "1%"),
        (f"The same, in pieces of {PIECE_BYTES} bytes at {BAUD:,} baud, as over USB", "1%"),
        ("The same, whole, with an autopilot's 60 messages a second", ""),
        ("A Python loop that only relays bytes: median, and share of a core", ""),
        ("Wake-ups a second with a silent sensor, for the heartbeat", "no polling"),
        (
            "Peak resident memory, with the default models",
            "; ".join(f"{each} MiB" for each in MEMORY_TARGETS_MIB.values()),
        ),
    ]
    rows = [[*measure, *values] for measure, *values in zip(measures, *columns, strict=True)] + memory
    ratios = (judged(f"{each / numpy_s:.1f}x", each <= 3 * numpy_s) for each in track_s)
    rows.append([f"`track` on 100 frames, against `import numpy` ({duration(numpy_s)})", "3x", *ratios])
    return f"""
# The node as a whole

`noctule run` reads simulated frames (five people, about 150 points) from a pseudo-terminal at {RATE_HZ} a second, and
sends tracks with forecasts over MAVLink on loopback. For latency, each of {TIMED_FRAMES} frames has its last byte held
back, and the clock runs until the sender has woken to the packet. The node and the sender share one core.
The columns name the runtime that is installed; the default models run in kernels, and load neither.

{table(["Measure", "Target", "LiteRT", "ONNX Runtime"], rows)}

Between frames the processor's caches go cold, so the stages take longer than `noctule bench` shows. On a shared
machine that depends on the neighbours: compare each column with its own relay loop, which takes turns with the node.
"""
