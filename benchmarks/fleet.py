"""One ground station under many nodes."""

import http.client
import json
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
from support.predictions import ZURICH, free_port

from benchmarks.harness import duration, judged, table
from benchmarks.processes import ground_station, process_numbers
from noctule.edge.core.geodesy import world_at
from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import NodeStatus
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.link.base import LinkContext
from noctule.edge.link.registry import open_link
from noctule.edge.link.settings import LinkSettings

TRACKS = 10
RATE_HZ = 10
ASK_S = 0.08  # as the page does
TARGET_S = 0.25
WARM_S, TIMED_S = 11, 10  # the trails are full after the first


def simulate(port, count, started_s):
    """Each track's north position is the time at which it was sent, so a view shows its own age."""
    origin, ids = ZURICH, np.arange(1, TRACKS + 1)
    covariances, path_covariances = np.tile(np.eye(6) * 0.04, (TRACKS, 1, 1)), np.tile(np.eye(3), (TRACKS, 5, 1, 1))
    with ExitStack() as stack:
        contexts = [LinkContext(LinkSettings(), f"node {index}", index) for index in range(count)]
        links = [stack.enter_context(closing(open_link(f"udpout:127.0.0.1:{port}", each))) for each in contexts]
        for turn in range((WARM_S + TIMED_S + 1) * RATE_HZ * count):
            time.sleep(max(0, started_s + turn / RATE_HZ / count - time.monotonic()))
            index, t = turn % count, time.monotonic() - started_s
            if turn // count % RATE_HZ == 0:
                links[index].announce(NodeStatus(contexts[index].name, index, t, True, origin), t)
            states = np.tile([0.0, t, 0, 0, 1, 0], (TRACKS, 1))
            states[:, 0] = 5 * (ids + (TRACKS - 1) * index)  # neighbours share one target
            tracks = TrackTable(ids, states, covariances, states[:, :3], np.zeros(TRACKS))
            forecasts = Forecasts(np.full(TRACKS, 0.1), states[:, None, :3].repeat(5, axis=1), path_covariances)
            links[index].publish(Prediction(t, tracks, forecasts, world_at(origin)), t)


def measure(count):
    port, views = free_port(), []
    with ground_station("--link", f"udpin:127.0.0.1:{port}") as (pid, address):
        page, started_s = http.client.HTTPConnection(address), time.monotonic()
        nodes = threading.Thread(target=simulate, args=(port, count, started_s))
        nodes.start()
        time.sleep(WARM_S)
        before = process_numbers(pid)
        while (asked_s := time.monotonic() - started_s) < WARM_S + TIMED_S:
            page.request("GET", "/view.json")
            views.append((page.getresponse().read(), time.monotonic() - started_s))
            time.sleep(max(0, started_s + asked_s + ASK_S - time.monotonic()))
        load = (process_numbers(pid) - before)[0] / TIMED_S
        nodes.join()
    shown = [(json.loads(body)["tracks"], at_s) for body, at_s in views]
    ages_s = [at_s - track["position"][1] for tracks, at_s in shown for track in tracks]
    ages = [duration(each) for each in np.percentile(ages_s, [50, 99, 100])]
    met = judged(duration(TARGET_S), max(ages_s) <= TARGET_S)
    return [count, count * TRACKS * RATE_HZ, len(shown[-1][0]), *ages, met, f"{load:.0%}"]


def report():
    header = [
        "Nodes",
        "Reports a second",
        "Tracks after merging",
        "Median age",
        "99th percentile",
        "Oldest",
        "Target",
        "One core",
    ]
    return f"""
# One ground station, many nodes

Simulated nodes send {TRACKS} tracks each, {RATE_HZ} times a second, over MAVLink on loopback to `noctule ground`.
A track's age runs from its sending until a client, asking as the page does, holds the whole view. It includes up to
{duration(1 / RATE_HZ)} of waiting for the node's next report, and excludes drawing.

{table(header, [measure(10), measure(100)])}
"""
