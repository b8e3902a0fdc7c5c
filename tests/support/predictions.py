"""Hand-made predictions, and helpers for tests that talk over loopback."""

import socket
import time

import numpy as np

from noctule.edge.core.ambiguity import Ambiguity, Candidate
from noctule.edge.core.geodesy import world_at
from noctule.edge.core.predictions import Prediction
from noctule.edge.core.status import NodeStatus
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.link import payload
from noctule.edge.link.outbox import Outbox

ZURICH = (47.397742, 8.545594, 488.0)


def prediction(t, positions, velocity=(1.0, 0.0, 0.0), sigma=0.2, steps=5, ids=None, origin=None, names=None, coast=0):
    positions = np.array(positions, dtype=float).reshape(-1, 3)
    count = len(positions)
    table = TrackTable(
        np.array(range(1, count + 1) if ids is None else ids, dtype=np.int64),
        np.hstack([positions, np.tile(velocity, (count, 1))]),
        np.tile(np.eye(6) * sigma**2, (count, 1, 1)),
        positions.copy(),
        np.full(count, float(coast)),
    )
    ahead_s = 0.1 * np.arange(1, steps + 1)
    forecasts = Forecasts(
        np.full(count, 0.1),
        positions[:, None] + np.outer(ahead_s, velocity),
        np.tile(np.eye(3) * (sigma**2 + ahead_s[:, None, None] ** 2), (count, 1, 1, 1)),
    )
    return Prediction(t, table, forecasts, world_at(origin) if origin else None, names or {})


def ambiguous(t, origin=None):
    """A beacon that fits two places, on either side of a line through the origin."""
    predicted = prediction(t, [30, 5, 0], velocity=(0, 0, 0), sigma=30, origin=origin, names={1: "hiker"})
    places = Candidate(np.array([30.0, 40, 0]), 0.6, 20.0), Candidate(np.array([30.0, -40, 0]), 0.4, 25.0)
    predicted.ambiguities = {1: Ambiguity(places, np.array([0.0, 0, 20]))}
    return predicted


def tell(picture, name, run_id, predicted, **status):
    """Gives a ground station's picture what a node would send."""
    origin = predicted.world.origin if predicted.world else None
    status = NodeStatus(name, run_id, predicted.t, origin=origin, **{"placed": origin is not None, **status})
    picture.add(payload.STATUS, payload.pack_status(status), predicted.t)
    for each in Outbox(run_id).payloads(predicted):
        picture.add(*each, predicted.t)


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, timeout_s=60):
    """The first true value of `condition()`. The limit is only there to end a hang."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return value
