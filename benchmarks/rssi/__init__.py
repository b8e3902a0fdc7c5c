"""RSSI tracking: the paper's scenes beside their bound, real sites and walks, and load."""

import time

from benchmarks.harness import duration, judged, table
from benchmarks.pages import on_front
from benchmarks.rssi import paper, sites, walks
from noctule.edge.config import Settings
from noctule.edge.core.predictions import to_json
from noctule.edge.pipeline import Pipeline
from noctule.edge.sim.rssi import Hall

LOAD_TAGS, LOAD_S, TARGET_LOAD = 100, 10, 0.25


def spent_s(settings, frames):
    pipeline = Pipeline(settings)
    pipeline.step(*frames[0])
    started_s = time.process_time()
    for prediction in pipeline.run(frames[1:]):
        to_json(prediction)
    return time.process_time() - started_s


def load_rows():
    hall = Hall(11)
    frames = [(t, reading) for t, reading, _ in hall.packets(LOAD_S, tags=LOAD_TAGS, rate_hz=2.1)]
    found_s = spent_s(Settings(rssi=hall.settings()), frames)
    load = f"{found_s / LOAD_S:.1%}", judged(f"{TARGET_LOAD:.0%}", found_s / LOAD_S < TARGET_LOAD)
    yield round(len(frames) / LOAD_S), duration(found_s / len(frames)), *load


def report():
    section, outcome = sites.compare()
    return f"""{on_front("rssi", section + walks.section() + paper.section())}{outcome}
# RSSI

The front page has [real sites](README.md#real-sites), [real walks](README.md#real-walks) and
[the paper's scenes](README.md#the-papers-scenes). [Searches](search.md) have their own page.

## Load

Simulated: {LOAD_TAGS} tags and 12 anchors, through the particle filter and the pipeline with forecasts and JSON.

{table(["Packets a second", "CPU time a packet", "Of one core", "Target"], load_rows())}"""
