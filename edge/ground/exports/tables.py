"""CSV, for spreadsheets."""

import codecs
import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from noctule.edge.core.utc import format_utc
from noctule.edge.ground.exports.regions import find_fields
from noctule.edge.ground.history import History, Span
from noctule.edge.ground.paths import TrackPath, track_paths

_FORMULA_STARTS = tuple("=+-@")
_TRACK_COLUMNS = "node id tag t x y z vx vy vz sigma_m lon lat alt speed_mps course_deg utc run"
_FIND_COLUMNS = (
    "node run track tag sensors first_utc last_utc major_m minor_m axis_deg ack_utc first_t last_t x y z lon lat alt"
)
_EVENT_COLUMNS = "node run track tag t utc kind zone in_s ack_utc"


def tracks(history: History, span: Span) -> Iterator[bytes]:
    yield _heading(_TRACK_COLUMNS)
    for path in track_paths(history, span):
        rows = path.rows
        numbers = np.column_stack([rows.t, rows.positions_m, rows.velocities_mps, rows.spreads[:, 0]]).round(3).tolist()
        labels = [_as_text(path.node), path.track_id, _as_text(path.tag)]
        places: Iterable[Sequence[object]] = _fixes(path) or [[""] * 5] * len(numbers)
        yield _lines(
            [*labels, *row, *place, format_utc(unix_s), path.run_id]
            for row, place, unix_s in zip(numbers, places, path.unix_s, strict=True)
        )


def finds(history: History, span: Span) -> Iterator[bytes]:
    yield _heading(_FIND_COLUMNS)
    for heard in reversed(history.finds(span)):
        fields = [_as_text(each) if isinstance(each, str) else each for each in find_fields(heard).values()]
        lat, lon, alt = heard.find.geodetic or (None, None, None)
        numbers = [round(each, 3) for each in (heard.find.first_t, heard.find.last_t, *heard.find.position)]
        yield _lines([[*fields, *numbers, lon, lat, alt and round(alt, 3)]])


def events(history: History, span: Span) -> Iterator[bytes]:
    yield _heading(_EVENT_COLUMNS)
    for heard in reversed(history.events(span)):
        event, acknowledged = heard.logged.event, format_utc(heard.acknowledged_s)
        who = [_as_text(heard.node), heard.run, event.id, _as_text(event.tag)]
        when = [round(heard.logged.t, 3), format_utc(heard.unix_s)]
        yield _lines([[*who, *when, event.kind, _as_text(event.zone), event.in_s, acknowledged]])


def _heading(columns: str) -> bytes:
    return codecs.BOM_UTF8 + _lines([columns.split()])  # the mark makes spreadsheets read UTF-8


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _fixes(path: TrackPath) -> list[list[float]]:
    """Each place with its speed over the ground and true course, in the axes there and not the origin's."""
    fixes = []
    if path.world and path.lon_lat_alt is not None:
        for (lon, lat, alt), velocity_mps in zip(path.lon_lat_alt.tolist(), path.rows.velocities_mps, strict=True):
            east_mps, north_mps, _ = (velocity_mps @ path.world.axes_at(lat, lon)).tolist()
            course_deg = round(math.degrees(math.atan2(east_mps, north_mps)) % 360, 1) % 360
            fixes.append([lon, lat, alt, round(math.hypot(east_mps, north_mps), 3), course_deg])
    return fixes


def _as_text(name: str | None) -> str:
    """Keeps a spreadsheet from running a name as a formula, whichever separator it splits the row on."""
    parts = (name or "").split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)
