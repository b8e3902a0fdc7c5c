"""Hours of a node's life on a simulated clock: three sensors with faults, from bytes to TUNNEL payloads."""

import heapq
import itertools
import re
from pathlib import Path

import numpy as np

from noctule.edge import Pipeline
from noctule.edge.config import Settings
from noctule.edge.link.outbox import Outbox
from noctule.edge.sim import gnss, points, rssi
from noctule.firmware_bridge.faults import DAMAGE, SPELLS_S, inject
from noctule.firmware_bridge.protocols import nmea, rssi_text, ti
from noctule.firmware_bridge.settings import SensorSettings
from noctule.firmware_bridge.stream import Stream

LOOP_S = 300  # the radar's scene repeats, as if the radar had restarted, but its faults do not
CHANCES = dict.fromkeys(DAMAGE, 0.005) | dict.fromkeys(SPELLS_S, 0.0005)


def resident_mib():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def endure(seconds, seed=0, checkpoints=24):
    """Returns counts, and the resident memory at evenly spaced times."""
    hall, walk = rssi.Hall(seed, anchors=4), points.walkers(LOOP_S, seed, count=3, rate_hz=10, occlusions=True)
    radar = [(each.t, ti.encode(each.frame)) for each in walk]
    wires = {
        "ti": ((start_s + t, data) for start_s in itertools.count(0, LOOP_S) for t, data in radar),
        "json": ((t, rssi_text.encode_json(each)) for t, each, _ in hall.packets(tags=1, rate_hz=0.5)),
        "nmea": ((t, nmea.encode(fix, t)) for t, fix, _ in gnss.drive(seed=seed)),
    }
    streams = {name: Stream(SensorSettings(protocol=name)) for name in wires}
    faulty = [zip(inject(wire, CHANCES, seed), itertools.repeat(name)) for name, wire in wires.items()]
    pipeline, outbox = Pipeline(Settings(rssi=hall.settings())), Outbox(1)
    reports = invalid = 0
    memory_mib = []
    for (now_s, data), name in heapq.merge(*faulty, key=lambda each: each[0][0]):
        for prediction in (each for frame in streams[name].feed(now_s, data) for each in pipeline.step(*frame)):
            tracks, forecasts = prediction.tracks, prediction.forecasts
            reports += len(tracks.ids)
            invalid += not (
                np.isfinite(tracks.states.sum() + forecasts.positions.sum())
                and all(map(positive_definite, (tracks.covariances, forecasts.covariances)))
            )
            list(outbox.payloads(prediction))
        if now_s >= (len(memory_mib) + 1) * seconds / checkpoints:
            memory_mib.append(resident_mib())
            if len(memory_mib) == checkpoints:
                break
    counts = {kind: sum(getattr(each, kind) for each in streams.values()) for kind in ("good_frames", "bad_frames")}
    return {**counts, "reports": reports, "invalid": invalid}, memory_mib


def positive_definite(covariances):
    try:
        return np.isfinite(np.linalg.cholesky(covariances).sum())
    except np.linalg.LinAlgError:
        return False
