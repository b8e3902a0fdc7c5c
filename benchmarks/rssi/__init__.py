"""RSSI tracking: the paper's scenes beside their bound, real walks and searches, and load."""

import time

import numpy as np
from msgspec.structs import replace
from support import rssi_recordings as real
from support.scores import CHI_SQUARED_95

from benchmarks.harness import RECORDINGS, duration, judged, table
from benchmarks.pages import on_front
from benchmarks.rssi import paper, walks
from noctule.edge.config import Settings
from noctule.edge.core.predictions import to_json
from noctule.edge.pipeline import Pipeline
from noctule.edge.rssi.settings import RssiSettings
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sim.rssi import Hall

LOAD_TAGS, LOAD_S, TARGET_LOAD = 100, 10, 0.25


def search_rows():
    for name, readings, beacon_m in (
        ("Drone at 40 m (SunLab, AERPAW); its authors' estimate is 37 m off", *real.drone_flight(RECORDINGS)),
        ("Walker and a LoRaWAN gateway (Oliveira et al.)", *real.lora_search(RECORDINGS)),
        *((f"Indoor robot, {name} (Parasuraman et al.)", *rest) for name, *rest in real.robot_searches(RECORDINGS)),
    ):
        tracker = RssiTracker(RssiSettings())
        errors_m, inside = real.search(tracker, readings, beacon_m).T
        covariance = tracker.tracks(tracker.latest_s).covariances[0, :2, :2]
        minor_m, major_m = np.sqrt(CHI_SQUARED_95[2] * np.linalg.eigvalsh(covariance))
        end = f"{errors_m[-1]:.1f}", f"{major_m:.1f} x {minor_m:.1f}", "yes" if inside[-1] else "no"
        yield name, len(readings), *end, f"{inside.mean():.0%}"


def load_rows():
    hall = Hall(11)
    frames = [(t, reading) for t, reading, _ in hall.packets(LOAD_S, tags=LOAD_TAGS, rate_hz=2.1)]
    for method in ("particles", "conv-bilstm"):
        pipeline = Pipeline(Settings(rssi=replace(hall.settings(), method=method)))
        pipeline.step(*frames[0])
        started_s = time.process_time()
        for prediction in pipeline.run(frames[1:]):
            to_json(prediction)
        spent_s = time.process_time() - started_s
        load = f"{spent_s / LOAD_S:.1%}", judged(f"{TARGET_LOAD:.0%}", spent_s / LOAD_S < TARGET_LOAD)
        yield method, round(len(frames) / LOAD_S), duration(spent_s / len(frames)), *load


def report():
    section, outcome = walks.compare()
    header = ["Recording", "Readings", "Final error, m", "95% half-axes, m", "Inside", "Inside, all along"]
    return f"""{on_front("rssi", paper.section() + section)}{outcome}
# RSSI

The front page has [the paper's scenes](README.md#the-papers-scenes) and [the real walks](README.md#real-walks).

## Real searches

One moving receiver, a still transmitter, and no settings.

{table(header, search_rows())}

## Load

Simulated: {LOAD_TAGS} tags and 12 anchors, through the pipeline with forecasts and JSON.

{table(["Method", "Packets a second", "CPU time a packet", "Of one core", "Target"], load_rows())}"""
