"""The ground station's view of many nodes, against the first release, and its way back into a long history."""

import gc
import os
import pickle
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import msgspec
import numpy as np
from support.ground import NOON_S
from support.predictions import ZURICH, prediction

from benchmarks.harness import duration, judged, released_python, table
from noctule.edge.core.status import NodeStatus
from noctule.edge.ground import station
from noctule.edge.ground.history import BATCH_S
from noctule.edge.ground.picture import Picture
from noctule.edge.ground.view import view
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox
from noctule.edge.link.settings import LinkSettings

NODES, TRACKS = 1000, 10
ROUNDS = 9
REPORTS = 10_000_000
MOMENTS = 200
SEEK_TARGET = 3
NOISE_M = 0.1
# Where each node's targets are, and the share of the release's time to beat.
LAYOUTS = {
    "Spread out: each node has its own targets, on a site of 2 km": (lambda rng: _sites_m(rng, NODES, 2000, 20), 5),
    "Crowded: all targets within 50 by 50 m": (lambda rng: _sites_m(rng, NODES, 0, 50), 20),
    "Crowded: 20 nodes see each target, within 100 by 100 m": (
        lambda rng: _sites_m(rng, NODES // 20, 0, 100).repeat(20, axis=0),
        20,
    ),
}


def _sites_m(rng, nodes, apart_m, wide_m):
    return (rng.uniform(0, apart_m, (nodes, 1, 3)) + rng.uniform(0, wide_m, (nodes, TRACKS, 3))) * [1, 1, 0]


def heard(targets_m, t, rng):
    """What all nodes send at one time. The targets walk east."""
    messages = []
    for run_id, own_m in enumerate(targets_m + rng.normal([t, 0, 0], [NOISE_M, NOISE_M, 0], targets_m.shape), 1):
        status = NodeStatus(f"node {run_id}", run_id, t, True, ZURICH, field_of_view_deg=120, range_m=20)
        messages += [*payload.status_messages(status), *Outbox(run_id).payloads(prediction(t, own_m, origin=ZURICH))]
    return [(*message, t) for message in messages]


def views(layout, pythons, folder):
    """For each Python, the median CPU seconds to build a view, and to its JSON, and the tracks in it."""
    rng, path = np.random.default_rng(0), folder / "heard.pickle"
    targets_m = layout(rng)
    past = [message for t in np.arange(0, 10, 0.5).tolist() for message in heard(targets_m, t, rng)]
    path.write_bytes(pickle.dumps([past, *(heard(targets_m, 10 + n / 10, rng) for n in range(ROUNDS))]))
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with ExitStack() as stack:
        script = Path(__file__).with_name("ground_peer.py")
        peers = [stack.enter_context(subprocess.Popen([each, "-I", script, path], **options)) for each in pythons]

        def once(peer):
            print(file=peer.stdin)
            return [float(word) for word in peer.stdout.readline().split()]

        return np.median([[once(peer) for peer in peers] for _ in range(ROUNDS)], axis=0)


def view_rows(released, folder):
    for name, (layout, share) in LAYOUTS.items():
        before, now = views(layout, [released, sys.executable], folder)
        shown = f"{before[2]:,.0f}; {now[2]:,.0f}"
        target = judged(f"{share} times", before[1] / now[1] >= share)
        faster = [f"{before[column] / now[column]:.1f} times" for column in (1, 0)]
        yield [name, shown, duration(before[1]), duration(now[1]), faster[0], target, faster[1]]


def fill(history, nodes, reports):
    """Saves batch after batch as a station does, of nodes that repeat their reports with a new time."""
    rng, picture = np.random.default_rng(0), Picture()
    sent = heard(_sites_m(rng, nodes, 2000, 20), 0.0, rng)
    statuses = [data for kind, data, _ in sent if kind == payload.STATUS]
    tracks = [(data[:10], data[18:]) for kind, data, _ in sent if kind == payload.TRACK]
    for batch in range(reports // len(tracks)):
        t = batch * BATCH_S
        packed_t = struct.pack("<d", t)
        for status in statuses if batch % 2 == 0 else ():
            picture.add(payload.STATUS, status, t)
        for head, rest in tracks:
            picture.add(payload.TRACK, head + packed_t + rest, t)
        history.save(picture.take_news(t), t, NOON_S + t)
    return picture, t


def seek_row(nodes, folder, reports=REPORTS):
    def timed(make_view, t=None):
        started_s = time.process_time()
        shown = make_view(t)
        msgspec.json.encode(shown)
        took_s = time.process_time() - started_s
        assert sum(node.tracks for node in shown.nodes) == nodes * TRACKS
        assert not any(node.stale for node in shown.nodes)
        return took_s

    def bare_view(t):
        return view(picture, end_s) if t is None else view(*history.picture_at(t))

    path = folder / "history.sqlite"
    ground = station.Station(LinkSettings(urls=()), history=path)
    with ground.history as history:
        ground._picture, end_s = picture, _ = fill(history, nodes, reports)
        moments_s = np.random.default_rng(0).uniform(NOON_S, NOON_S + end_s, (MOMENTS, 3)).tolist()
        clock = SimpleNamespace(monotonic=lambda: end_s, time=time.time)
        with mock.patch.object(station, "time", clock), path.open("rb") as file:
            while file.read(1 << 20):  # the system may have dropped it from its cache since it was written
                pass
            times_s = [
                [timed(ground.view), timed(ground.view, t), timed(bare_view), timed(bare_view, other_t)]
                for t, other_t, _ in moments_s
            ]
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            cold_s = np.median([[timed(ground.view), timed(ground.view, t)] for *_, t in moments_s], axis=0)
        assert not history.error
    live_s, past_s, bare_live_s, bare_past_s = np.median(times_s, axis=0)
    size = f"{path.stat().st_size / 1e9:.1f} GB"
    path.unlink()
    durations = map(duration, (live_s, past_s, np.percentile(times_s, 95, axis=0)[1]))
    ratios = f"{past_s / live_s:.1f}", judged(SEEK_TARGET, past_s <= SEEK_TARGET * live_s)
    others = f"{bare_past_s / bare_live_s:.1f}", f"{cold_s[1] / cold_s[0]:.1f}"
    return [f"{nodes:,}", f"{end_s / 3600:.3g} h", size, *durations, *ratios, *others]


def report():
    released = released_python()
    gc.set_threshold(100_000)  # as `noctule ground` does
    with tempfile.TemporaryDirectory() as folder:
        many = list(view_rows(released, Path(folder)))
        long = [seek_row(nodes, Path(folder)) for nodes in (1, 100, NODES)]
    many_header = ["Layout", "Targets shown, 0.1.0; now", "0.1.0", "Now", "Faster", "Target", "Without 0.1.0's JSON"]
    long_header = [
        "Nodes",
        "Span",
        "File",
        "Live view",
        "Past moment",
        "Its 95th percentile",
        "Ratio",
        "Target",
        "Bare",
        "From the disk",
    ]
    return f"""
# The ground station's view and history

All nodes are simulated, and have {TRACKS} tracks each, with full trails and forecasts of five steps.
Times are CPU time.

## A view of {NODES:,} nodes

From the reports that have been heard to the JSON that the page gets, with fusion. Release 0.1.0 and today's code take
turns in one run, with new reports before each view; the table has the median of {ROUNDS}. The last column leaves out
the step from Python's objects to JSON, which today's code does not have for its tracks. All targets walk the same way,
so in a crowd both versions take close neighbours for one.

{table(many_header, many)}

## Any moment of {REPORTS:,} reports

The station's live view and its view of a random moment take turns, {MOMENTS} times, and each ends as JSON. The table
has medians. "Bare" is the ratio without what the station adds to every view: its links, and the history's span. The
file is in the system's cache. The last column is the ratio once it has been dropped from there, without the wait
for the disk.

{table(long_header, long)}
"""
