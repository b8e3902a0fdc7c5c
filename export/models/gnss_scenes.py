"""Satellite fixes with truth, simulated or recorded, as the node's filter presents them to the stacked LSTM."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from noctule.edge.config import Settings
from noctule.edge.gnss._features import LEAST_JITTER_M, PAST_FEATURES, PRESENT_FEATURES, UNIT_M, Features
from noctule.edge.gnss._filter import FixFilter
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.gnss.tracker import FixTracker
from noctule.edge.pose.extrinsics import Extrinsics
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.scoring import read_truth
from noctule.export.training import simulating
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Fix, Floats, of_one_sensor

FEATURES = PAST_FEATURES + PRESENT_FEATURES
IDLE = [0.0] * FEATURES


class TrainingFix(NamedTuple):
    features: list[float]
    active: bool  # false where the network does not run
    targets: list[complex]  # offsets in UNIT_M: of the fix and the truth from the prediction, and of the truth
    raw_error_m: float


class Sequences(NamedTuple):
    """One row a track, then one a step."""

    features: NDArray[np.float32]
    active: NDArray[np.float32]
    targets: NDArray[np.float32]
    weights: NDArray[np.float32]  # one a track, which scales the raw fixes' mean squared error to 1


def sequence(steps: Sequence[TrainingFix]) -> Sequences:
    """Of one track."""
    features, active, targets, raw_errors_m = zip(*steps, strict=True)
    weight = 2 * UNIT_M**2 / np.mean(np.square(raw_errors_m))
    columns = features, active, np.array(targets, np.complex64).view(np.float32), weight
    return Sequences(*(np.array([column], np.float32) for column in columns))


def join(tracks: Sequence[Sequences]) -> Sequences:
    return Sequences(*map(np.concatenate, zip(*tracks, strict=True)))


def simulated(truth_m: Floats, fixes_m: Floats) -> list[Sequences]:
    """Tracks (N, T, 2) and their fixes, a second apart."""
    tracks = []
    for track in simulating(range(len(truth_m))):
        tracker, reader, steps = FixTracker(GnssSettings(network=False)), Features(), []
        for t, (fix, truth) in enumerate(zip(fixes_m[track].tolist(), truth_m[track].tolist(), strict=True)):
            tracker.add(t, (*fix, math.nan))
            steps.append(_step(tracker.horizontal, reader, complex(*fix), complex(*truth)))
        tracks.append(sequence(steps))
    return tracks


def recorded(recording: Path, truth_table: Path, settings: Settings, length: int) -> list[Sequences]:
    """The stretches of `length` fixes that all have truth, and in which the network would run at times."""
    steps = list(_recorded_steps(recording, truth_table, settings))
    stretches = (steps[end - length : end] for end in range(length, len(steps) + 1, length))
    known = [stretch for stretch in stretches if all(math.isfinite(step.raw_error_m) for step in stretch)]
    if not any(step.raw_error_m for stretch in known for step in stretch):
        raise NoctuleError(
            f"{recording} has no {length} satellite fixes in a row whose error {truth_table} gives; "
            "the truth must come from a better receiver, on the same clock"
        )
    usable = [stretch for stretch in known if any(step.active and step.raw_error_m for step in stretch)]
    if not usable:
        raise NoctuleError(
            f"the network would rest all through {recording}: it serves fixes that come once a second and jitter by "
            f"{LEAST_JITTER_M} m or more; `noctule calibrate noise` suits any receiver"
        )
    return [sequence(stretch) for stretch in usable]


def _recorded_steps(recording: Path, truth_table: Path, settings: Settings) -> Iterator[TrainingFix]:
    extrinsics, truth = Extrinsics(settings.pose, settings.mount), None
    tracker, reader = FixTracker(replace(settings.gnss, network=False)), Features()
    for t, fix in of_one_sensor(read_inputs(recording, settings), Fix):
        if t <= tracker.horizontal.t:
            continue
        east_m, north_m, _ = extrinsics.to_local(fix.lat, fix.lon, fix.alt).tolist()
        tracker.add(t, (east_m, north_m, math.nan), fix)
        # The first fix may have set the origin.
        truth = truth or read_truth(truth_table, extrinsics.world, files=settings.files)
        true = complex(*places_m[0, :2]) if len(places_m := truth(t)) == 1 else complex(math.nan)
        yield _step(tracker.horizontal, reader, complex(east_m, north_m), true)


def _step(fix_filter: FixFilter, reader: Features, fix: complex, truth: complex) -> TrainingFix:
    """Just after the filter has taken `fix`."""
    row = reader.read(fix_filter)
    offsets = fix - fix_filter.expected_fix, truth - fix_filter.predicted, truth - fix_filter.at(fix_filter.t).position
    targets = [offset / (UNIT_M * reader.heading) for offset in offsets]
    return TrainingFix(row or IDLE, row is not None, targets, abs(fix - truth))
