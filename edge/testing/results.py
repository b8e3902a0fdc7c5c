"""Stored results, and how far a run has moved from them. Both are streamed, so memory stays flat."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from noctule.edge.files import replacing
from noctule.edge.predictions import Matrix, Prediction, Vector
from noctule.firmware_bridge.errors import NoctuleError

DECIMALS = 4
MAX_LINE_CHARACTERS = 16 << 20


class _Place(msgspec.Struct, gc=False):
    position: Vector
    covariance: Matrix | None = None

    @property
    def sigma_m(self) -> float:
        """Horizontal, as height may be all but unknown."""
        return math.sqrt(abs(self.covariance[0][0] + self.covariance[1][1]) / 2) if self.covariance else 0.0


class _Track(_Place):
    forecast: list[_Place] = []


class _Line(msgspec.Struct, gc=False):
    """The keys of `noctule track`'s lines that are compared. A results file needs no others."""

    t: float
    tracks: list[_Track]


@dataclass(frozen=True)
class Tolerance:
    distance_m: float = 0.01
    differing_share: float = 0.0  # of the lines
    sigmas: float = 0.0  # of the stored track's own uncertainty, where that allows more than `distance_m`


# A live node dates frames by their arrival, so a track may begin a frame later or lie a little aside.
LIVE = Tolerance(distance_m=0.3, differing_share=0.1, sigmas=1.0)


@dataclass(frozen=True)
class Verdict:
    passed: bool
    text: str


class Results:
    """A file of results, which is checked once and can then be read again and again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count, self.start_s, self.span_s = 0, 0.0, 0.0
        for line in self:
            self.start_s = self.start_s if self.count else line.t
            self.count, self.span_s = self.count + 1, line.t - self.start_s
        if not self.count:
            raise NoctuleError(f"{path}: holds no results")

    def __iter__(self) -> Iterator[_Line]:
        decode = msgspec.json.Decoder(_Line).decode
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                try:
                    if not text.isspace():
                        yield decode(text)
                except (msgspec.DecodeError, RecursionError) as error:
                    problem = f"not UTF-8 JSON Lines from `noctule track` ({error})"
                    raise NoctuleError(f"{self.path}, line {number}: {problem}") from None


def write_results(path: Path, predictions: Iterable[Prediction]) -> Results:
    encode = msgspec.json.Encoder().encode
    with replacing(path) as file:
        file.writelines(encode(_line_of(each)) + b"\n" for each in predictions)
        if not file.tell():
            raise NoctuleError("the run gave no predictions")
    return Results(path)


def compare(predictions: Iterable[Prediction], expected: Results, tolerance: Tolerance) -> Verdict:
    """Tracks pair up by place, as ids may differ."""
    differing, first = 0, ""
    with tempfile.TemporaryDirectory() as folder:
        found = write_results(Path(folder, "found.jsonl"), predictions)
        for now, before in zip(
            found if found.count == expected.count else _nearest(found, expected), expected, strict=True
        ):
            if problem := _difference(now, before, tolerance) if now else "no prediction":
                differing, first = differing + 1, first or f"t = {before.t:g} s: {problem}"
    if not differing:
        wider = f", or {tolerance.sigmas:g} sigma" if tolerance.sigmas else ""
        return Verdict(True, f"all {expected.count} lines agree within {tolerance.distance_m:g} m{wider}")
    passed = differing <= tolerance.differing_share * expected.count
    return Verdict(passed, f"{differing} of {expected.count} lines differ, first at {first}")


def _line_of(prediction: Prediction) -> _Line:
    tracks, forecasts = prediction.tracks, prediction.forecasts
    columns = (
        tracks.states[:, :3],
        tracks.covariances[:, :3, :3],
        forecasts.positions[:, -1:],
        forecasts.covariances[:, -1:],
    )
    rows = zip(*(column.round(DECIMALS).tolist() for column in columns), strict=True)
    return _Line(prediction.t, [_Track(at, spread, [*map(_Place, *horizon)]) for at, spread, *horizon in rows])


def _nearest(found: Results, expected: Results) -> Iterator[_Line | None]:
    """For each expected line, the one found nearest in time from the start, if that is within about one interval."""
    reach_s = max(expected.span_s / expected.count, 1e-9)
    lines = iter(found)
    before = after = next(lines)
    for line in expected:
        t = line.t - expected.start_s + found.start_s
        while after.t < t and (later := next(lines, None)):
            before, after = after, later
        nearest = before if abs(before.t - t) <= abs(after.t - t) else after
        yield nearest if abs(nearest.t - t) < reach_s else None


def _difference(found: _Line, expected: _Line, tolerance: Tolerance) -> str | None:
    if len(found.tracks) != len(expected.tracks):
        return f"{len(found.tracks)} tracks, not {len(expected.tracks)}"
    unpaired = list(found.tracks)
    for track in expected.tracks:
        nearest = min(unpaired, key=lambda each: math.dist(each.position, track.position))
        unpaired.remove(nearest)
        ends = zip(["forecast"], nearest.forecast[-1:], track.forecast[-1:], strict=False)
        for what, now, before in (("track", nearest, track), *ends):
            moved_m = math.dist(now.position, before.position)
            if moved_m > tolerance.distance_m and moved_m > tolerance.sigmas * before.sigma_m:
                return f"a {what} has moved by {moved_m:.3g} m"
    return None
