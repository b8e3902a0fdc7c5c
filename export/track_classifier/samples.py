"""Runs the tracker through scenes with truth, and labels the features of each track that it judges."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edge.sim import points, rooms
from noctule.edge.tracking._features import FEATURES
from noctule.edge.tracking.settings import TrackerSettings
from noctule.edge.tracking.tracker import Tracker
from noctule.firmware_bridge.frames import Floats

PERSON_GATE_M, CAR_GATE_M, GATE_PER_M = 0.6, 2.0, 0.03  # a track further from every target is a ghost
YOUNG_S, YOUNG_SAMPLES_PER_S, SAMPLES_PER_S = 1.5, 10, 3  # a track's first moments decide the most
FIRST_FEATURE = 5  # among the columns of `Tracker.evidence`


class Samples(NamedTuple):
    features: NDArray[np.float32]
    is_target: NDArray[np.float32]


class Evidence(NamedTuple):
    """A row for each judged track in each frame."""

    frames: NDArray[np.int64]
    rows: Floats
    is_target: NDArray[np.bool_]

    def column(self, feature: str) -> Floats:
        return self.rows[:, FIRST_FEATURE + FEATURES.index(feature)]


def join(parts: Iterable[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def scene(seed: int) -> tuple[Iterator[points.Moment], float]:
    """The mix that the shipped weights were trained on, and the scene's gate."""
    random, kind = np.random.default_rng(seed), seed % 20
    if kind < 11:
        return rooms.room(random.choice([15, 15, 30, 30, 50, 120]), seed), PERSON_GATE_M
    if kind < 14:
        return rooms.yard(random.choice([20, 60]), seed), PERSON_GATE_M
    if kind < 16:
        return rooms.carried(20, seed), PERSON_GATE_M
    if kind < 18:
        return points.plain(8, seed), PERSON_GATE_M
    each, hidden = random.choice([2, 6, 16]), random.random() < 0.5
    if kind < 19:
        count, rate_hz, alarms = random.choice([2, 6, 6, 15, 40]), random.choice([10, 20]), random.choice([0, 8, 20])
        hall = points.walkers(
            8, seed, count=count, rate_hz=rate_hz, points_each=each, false_alarms=alarms, occlusions=hidden
        )
        return hall, PERSON_GATE_M
    return points.cars(15, seed, points_each=1.3 * each, occlusions=hidden), CAR_GATE_M


def simulated(seeds: Iterable[int], settings: TrackerSettings) -> Samples:
    return join(thinned(evidence(*scene(seed), settings), seed) for seed in seeds)


def recorded(capture: Path, truth: Path, settings: TrackerSettings) -> Samples:
    """From a fixed radar, with truth in its own axes. Times at which a target's place is blank are left out."""
    from noctule.edge.config import Settings
    from noctule.edge.readers.inputs import read_inputs
    from noctule.edge.scoring import read_truth
    from noctule.firmware_bridge.frames import PointFrame

    places, moments, known = read_truth(truth), [], []
    for t, frame, *_ in read_inputs(capture, Settings()):
        if isinstance(frame, PointFrame):
            moments.append(points.Moment(t, frame, dict(enumerate(places(t))), None))
            known.append(len(moments[-1].truth) == places.covers(places.spanning(t), t).sum())
    found = evidence(moments, PERSON_GATE_M, settings)
    kept = np.array(known, bool)[found.frames]
    return Samples(found.rows[kept, FIRST_FEATURE:].astype(np.float32), found.is_target[kept].astype(np.float32))


def evidence(moments: Iterable[points.Moment], gate_m: float, settings: TrackerSettings) -> Evidence:
    tracker, rows, truths = Tracker(settings), [], []
    for t, frame, truth, pose in moments:
        tracker.update(t, frame.points, pose)
        rows.append(tracker.evidence())
        truths.append([place[:2] for place in truth.values()])
    places_m = np.full((len(truths), max(map(len, truths), default=0), 2), np.inf)
    for number, places in enumerate(truths):
        places_m[number, : len(places)] = np.reshape(places, (-1, 2))
    frames = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    found = Evidence(frames, np.vstack([Tracker(settings).evidence(), *rows]), np.zeros(len(frames), bool))
    _label(found, places_m, gate_m)
    return found


def _label(found: Evidence, places_m: Floats, gate_m: float) -> None:
    """Each target has one track in a frame: the one near it that has had the most points."""
    support = 0.25 * np.log(found.column("rate") + 0.3 * found.column("count"))
    support += 0.1 * np.log(np.minimum(found.column("hits"), 100))
    for target in range(places_m.shape[1]):
        apart = np.linalg.norm(places_m[found.frames, target] - found.rows[:, 1:3], axis=1)
        apart /= gate_m + GATE_PER_M * found.column("range")
        near = np.flatnonzero((apart < 1) & ~found.is_target)
        near = near[np.lexsort(((apart - support)[near], found.frames[near]))]
        found.is_target[near[np.diff(found.frames[near], prepend=-1) > 0]] = True


def thinned(found: Evidence, seed: int) -> Samples:
    interval_s = found.column("interval")
    per_s = np.where(found.column("hits") * interval_s < YOUNG_S, YOUNG_SAMPLES_PER_S, SAMPLES_PER_S)
    kept = np.random.default_rng(seed).random(len(per_s)) < per_s * interval_s
    return Samples(found.rows[kept, FIRST_FEATURE:].astype(np.float32), found.is_target[kept].astype(np.float32))
