"""Stored results, and how far a run has moved from them. Both are streamed, so memory stays flat."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import UNSET, UnsetType

from noctule.edge.core.files import replacing
from noctule.edge.core.geodesy import world_at
from noctule.edge.core.predictions import Matrix, Prediction, Vector
from noctule.edge.pose.settings import Latitude, Longitude, Metres
from noctule.edge.rssi.names import radio_key
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

DECIMALS = 4
RESTART_S = 1.0  # a step back in time beyond this begins another run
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
    tag: str | UnsetType | None = UNSET


class _Line(msgspec.Struct, gc=False):
    """The keys of `noctule track`'s lines that are compared. What a results file leaves unset is not compared."""

    t: float
    tracks: list[_Track]
    origin: tuple[Latitude, Longitude, Metres] | UnsetType | None = UNSET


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
        self.count, self.runs, self.span_s, before_s = 0, 0, 0.0, 0.0
        self.has_origins = False
        for run, elapsed_s, line in _timed(self):
            self.span_s += elapsed_s - before_s if run == self.runs else 0.0
            self.count, self.runs, before_s = self.count + 1, run, elapsed_s
            self.has_origins = line.origin is not UNSET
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
    """Tracks pair up by name and place, as ids may differ."""
    if not expected.has_origins:
        log.warning("%s holds no names or coordinates, so these are not compared; --store adds them", expected.path)
    differing, first = 0, ""
    with tempfile.TemporaryDirectory() as folder:
        found = write_results(Path(folder, "found.jsonl"), predictions)
        if found.runs != expected.runs:
            return Verdict(False, f"{found.runs} runs, not {expected.runs}")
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
    tags = map(prediction.names.get, tracks.ids.tolist())
    listed = [
        _Track(at, spread, [*map(_Place, *horizon)], tag)
        for (at, spread, *horizon), tag in zip(rows, tags, strict=True)
    ]
    return _Line(prediction.t, listed, prediction.world.origin if prediction.world else None)


def _timed(lines: Iterable[_Line]) -> Iterator[tuple[int, float, _Line]]:
    """Each line with its run, counted from 1, and the time since that run's first line."""
    run, start_s, latest_s = 0, 0.0, math.inf
    for line in lines:
        if line.t < latest_s - RESTART_S:
            run, start_s = run + 1, line.t
        latest_s = line.t
        yield run, line.t - start_s, line


def _nearest(found: Results, expected: Results) -> Iterator[_Line | None]:
    """For each expected line, the one found nearest in time from its run's start, if within about one interval."""
    reach_s = max(expected.span_s / expected.count, 1e-9)
    lines = _timed(found)
    before = after = next(lines)
    for run, t, _ in _timed(expected):
        while after[:2] < (run, t) and (later := next(lines, None)):
            before, after = after, later
        gaps = [(abs(each_t - t), line) for each_run, each_t, line in (before, after) if each_run == run]
        gap_s, nearest = min(gaps, key=lambda gap: gap[0], default=(math.inf, None))
        yield nearest if gap_s < reach_s else None


def _difference(found: _Line, expected: _Line, tolerance: Tolerance) -> str | None:
    if len(found.tracks) != len(expected.tracks):
        return f"{len(found.tracks)} tracks, not {len(expected.tracks)}"
    if expected.tracks and expected.origin and not found.origin:
        return "the tracks have lost their latitude and longitude"
    in_expected_frame = _placing(found, expected)
    unpaired = list(found.tracks)
    for track in expected.tracks:
        namesakes = [each for each in unpaired if track.tag is UNSET or _key(each) == _key(track)]
        if not namesakes:
            return f"no track is named {track.tag!r}" if track.tag else "a track has gained a name"
        nearest = min(namesakes, key=lambda each: math.dist(in_expected_frame(each.position), track.position))
        unpaired.remove(nearest)
        ends = zip(["a forecast"], nearest.forecast[-1:], track.forecast[-1:], strict=False)
        for what, now, before in ((f"track {track.tag!r}" if track.tag else "a track", nearest, track), *ends):
            moved_m = math.dist(in_expected_frame(now.position), before.position)
            if moved_m > tolerance.distance_m and moved_m > tolerance.sigmas * before.sigma_m:
                return f"{what} has moved by {moved_m:.3g} m"
    return None


def _key(track: _Track) -> str | None:
    return radio_key(track.tag) if track.tag else None


def _placing(found: _Line, expected: _Line) -> Callable[[Vector], Sequence[float]]:
    """Where both lines have coordinates, places on the Earth are compared, whatever the origins."""
    if not (found.origin and expected.origin) or found.origin == expected.origin:
        return lambda position: position
    rotation, offset_m = world_at(expected.origin).placing_of(world_at(found.origin))
    return lambda position: (rotation @ position + offset_m).tolist()
