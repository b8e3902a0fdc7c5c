"""Stored results, and how far a run has moved from them."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from noctule.edge.predictions import Prediction
from noctule.firmware_bridge.errors import NoctuleError

DECIMALS = 4


class _Place(msgspec.Struct):
    position: tuple[float, float, float]


class _Track(_Place):
    forecast: list[_Place] = []


class Line(msgspec.Struct):
    """The keys of `noctule track`'s lines that are compared. A results file needs no others."""

    t: float
    tracks: list[_Track]

    @classmethod
    def of(cls, prediction: Prediction) -> "Line":
        positions = prediction.tracks.states[:, :3].round(DECIMALS).tolist()
        horizons = prediction.forecasts.positions[:, -1:].round(DECIMALS).tolist()
        pairs = zip(positions, horizons, strict=True)
        return cls(prediction.t, [_Track(position, [*map(_Place, last)]) for position, last in pairs])


@dataclass(frozen=True)
class Tolerance:
    distance_m: float = 0.01
    differing_share: float = 0.0  # of the lines


# A live node dates frames by their arrival, so a track may begin a frame later or lie a little aside.
LIVE = Tolerance(distance_m=0.3, differing_share=0.1)


@dataclass(frozen=True)
class Verdict:
    passed: bool
    text: str


def read_results(path: Path) -> list[Line]:
    try:
        lines = msgspec.json.Decoder(Line).decode_lines(path.read_text(encoding="utf-8-sig", errors="replace"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise NoctuleError(f"{path}: not JSON Lines from `noctule track` ({error})") from None
    if not lines:
        raise NoctuleError(f"{path}: holds no results")
    return lines


def write_results(path: Path, predictions: Iterable[Prediction]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines([Line.of(each) for each in predictions]))


def compare(predictions: Iterable[Prediction], expected: Sequence[Line], tolerance: Tolerance) -> Verdict:
    """Lines pair up by their time from the first; tracks by place, as ids may differ."""
    found = [Line.of(each) for each in predictions]
    if not found:
        return Verdict(False, "the run gave no predictions")
    elapsed_s = [line.t - found[0].t for line in found]
    span_s = expected[-1].t - expected[0].t
    reach_s = max(span_s / len(expected), 1e-9)  # about one line's interval
    differences = []
    for index, line in enumerate(expected):
        at_s = line.t - expected[0].t
        after = bisect_left(elapsed_s, at_s)
        rows = [index] if len(found) == len(expected) else range(max(after - 1, 0), min(after + 1, len(found)))
        nearest = min(rows, key=lambda row: abs(elapsed_s[row] - at_s))
        missing = len(found) != len(expected) and abs(elapsed_s[nearest] - at_s) >= reach_s
        if problem := "no prediction" if missing else _difference(found[nearest], line, tolerance.distance_m):
            differences.append(f"t = {line.t:g} s: {problem}")
    if not differences:
        return Verdict(True, f"all {len(expected)} lines agree within {tolerance.distance_m:g} m")
    passed = len(differences) <= tolerance.differing_share * len(expected)
    return Verdict(passed, f"{len(differences)} of {len(expected)} lines differ, first at {differences[0]}")


def _difference(found: Line, expected: Line, within_m: float) -> str | None:
    if len(found.tracks) != len(expected.tracks):
        return f"{len(found.tracks)} tracks, not {len(expected.tracks)}"
    unpaired = list(found.tracks)
    for track in expected.tracks:
        nearest = min(unpaired, key=lambda each: math.dist(each.position, track.position))
        unpaired.remove(nearest)
        if not (moved_m := math.dist(nearest.position, track.position)) <= within_m:
            return f"a track has moved by {moved_m:.3g} m"
        for now, before in zip(nearest.forecast[-1:], track.forecast[-1:], strict=False):
            if not (moved_m := math.dist(now.position, before.position)) <= within_m:
                return f"a forecast has moved by {moved_m:.3g} m"
    return None
