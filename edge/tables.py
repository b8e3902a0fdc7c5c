"""The one reader for all tables: CSV with a header, as people really save it."""

import csv
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.cells import decimal_mark, parse_number, parse_time
from noctule.edge.measurements import MAX_TIME_S
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1 << 16
MAX_LINES_ABOVE_HEADER = 200
MAX_MAGNITUDE = 1e15  # beyond any position, and its square still fits the filters' arithmetic
SAMPLED_ROWS = 1000  # read ahead only to learn how numbers are written
SPREADSHEET_DAYS = (36_526, 55_153)  # the years 2000 to 2050
SHORTEST_MEAN_STEP_S = 7e-4  # a minute, in days

TEXT_COLUMNS = frozenset(("anchor", "tag", "id"))
# What spreadsheets and their users call a row that sums up the others.
_SUMMARY_LABELS = frozenset(
    ("total", "totals", "subtotal", "grand total", "sum", "average", "mean", "summe", "gesamt", "ergebnis", "totale")
)
_METRES = ("m", "metres", "meters")
_DEGREES = ("deg", "degrees", "°")
# Each column's other names, and the ways to write its one unit.
_COLUMNS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "t": (("time", "timestamp"), ("s", "sec", "seconds", "utc")),
    "x": (("east",), _METRES),
    "y": (("north",), _METRES),
    "z": (("up",), _METRES),
    "lat": (("latitude",), _DEGREES),
    "lon": (("longitude", "lng", "long"), _DEGREES),
    "alt": (("altitude",), _METRES),
    "hdop": ((), ()),
    "speed_mps": ((), ()),  # a bare "speed" might be in knots or km/h
    "course_deg": (("track_deg",), ()),
    "range_m": (("range",), _METRES),
    "azimuth_deg": (("azimuth",), _DEGREES),
    "rssi": (("dbm",), ("dbm", "db")),
    **dict.fromkeys(TEXT_COLUMNS, ((), ("id",))),
}
_NAMES = {name: column for column, (others, _) in _COLUMNS.items() for name in (column, *others)}
_OTHER_UNITS = frozenset(("ms", "us", "µs", "ns", "min", "h", "mm", "cm", "km", "ft", "feet", "in", "nm", "rad", "mw"))
_BOUNDS = {
    "t": (-MAX_TIME_S, MAX_TIME_S),
    "lat": (-90.0, 90.0),
    "lon": (-180.0, 360.0),
    "range_m": (0.0, MAX_MAGNITUDE),
}


class NotATableError(NoctuleError):
    """No line near the top of the file is a header."""


class Table:
    """A table on disk. Rows are streamed, so memory stays flat whatever its length."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.line = 0  # of the latest row read, for messages
        self._summary_line = 0
        self._header_line, self._delimiter, self._header = self._find_header()
        self.columns = self._name_columns()
        numeric = [index for column, index in self.columns.items() if column not in TEXT_COLUMNS]
        self._sample = list(islice(self._cells(), SAMPLED_ROWS))
        numbers = [row[index] for row in self._sample for index in numeric]
        self._mark = decimal_mark(numbers) or ("," if self._delimiter == ";" and "," in "".join(numbers) else None)

    def has(self, *columns: str) -> bool:
        return all(column in self.columns for column in columns)

    def rows(self, *required: str, optional: Sequence[str] = ()) -> Iterator[list[Any]]:
        """Each row's values in the order asked: floats, or text for ids.

        An absent optional value is NaN or "". Rows that lack a required value are left out, and counted in the log.
        """
        if missing := [column for column in required if column not in self.columns]:
            found = ", ".join(name.strip() for name in self._header if name.strip())
            raise NoctuleError(f"{self.path}: no column {', '.join(map(repr, missing))}; the header has {found}")
        if "t" in required:
            self._check_time_unit()
        # An absent column reads the blank cell that ends every row.
        readers = [(self.columns.get(column, -1), self._reader(column)) for column in (*required, *optional)]
        complete, incomplete, first_incomplete = 0, 0, 0
        for cells in self._cells():
            values = [read(cells[index]) for index, read in readers]
            if any(value != value or value == "" for value in values[: len(required)]):
                incomplete, first_incomplete = incomplete + 1, first_incomplete or self.line
            else:
                complete += 1
                yield values
        if not complete:
            raise NoctuleError(f"{self.path}: no row has values for {', '.join(required)}")
        if incomplete:
            log.warning("%s: left out %d rows with no value, from line %d", self.path, incomplete, first_incomplete)
        if self._summary_line:
            log.warning("%s: left out rows of totals, from line %d", self.path, self._summary_line)

    def read(self, *required: str, optional: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """Whole columns by name, as `rows` gives them."""
        columns = zip(*self.rows(*required, optional=optional), strict=True)
        return {name: np.array(values) for name, values in zip((*required, *optional), columns, strict=True)}

    def error(self, problem: str) -> NoctuleError:
        """An error that points at the latest row."""
        return NoctuleError(f"{self.path}, line {self.line}: {problem}")

    def _check_time_unit(self) -> None:
        """Days or milliseconds read as seconds would give wrong speeds, and no other sign."""
        try:
            times = sorted({parse_number(row[self.columns["t"]] or "0", self._mark) for row in self._sample} - {0})
        except ValueError:
            return
        if len(times) > 1 and times[0] > MAX_TIME_S:
            raise NoctuleError(f"{self.path}: times such as {times[0]:.0f} are ms or finer; convert them to seconds")
        in_days = len(times) > 1 and SPREADSHEET_DAYS[0] < times[0] < SPREADSHEET_DAYS[1]
        if in_days and times[-1] - times[0] < SHORTEST_MEAN_STEP_S * (len(times) - 1):
            raise NoctuleError(f"{self.path}: times such as {times[0]} are a spreadsheet's days; format them as dates")

    def _reader(self, column: str) -> Callable[[str], Any]:
        if column in TEXT_COLUMNS:
            return str.strip
        parse = parse_time if column == "t" else parse_number
        low, high = _BOUNDS.get(column, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        mark = self._mark

        def read(cell: str) -> float:
            if not cell:
                return math.nan
            try:
                value = math.nan if mark == "," and "." in cell else float(cell.replace(mark or ".", "."))
            except ValueError:
                value = math.nan
            if low <= value <= high:
                return value
            try:
                value = parse(cell, mark)
            except ValueError as problem:
                raise self.error(f"{column}: {problem}") from None
            if value < low or value > high:
                raise self.error(f"{column}: {cell.strip()} is outside {low:g} to {high:g}")
            return value

        return read

    def _lines(self) -> Iterator[str]:
        # Bytes that are not UTF-8 stay distinct, so a title or an id from another code page does no harm.
        with self.path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
            self.line = 0
            while line := file.readline(MAX_LINE_CHARACTERS):
                self.line += 1
                if len(line) == MAX_LINE_CHARACTERS:
                    raise NotATableError(f"{self.path}, line {self.line}: over {MAX_LINE_CHARACTERS} characters long")
                yield line

    def _cells(self) -> Iterator[list[str]]:
        """The data rows, each padded to one blank cell past the header."""
        width = len(self._header)
        lines = islice(self._lines(), self._header_line, None)
        try:
            for cells in _split((line for line in lines if not line.startswith("#")), self._delimiter):
                if len(cells) > width and "".join(cells[width:]).strip():
                    raise self.error(f"{len(cells)} cells under a header of {width}; are decimal commas unquoted?")
                first = next(filter(str.strip, cells), "").strip(" \t\x1a:")
                if first.lower() in _SUMMARY_LABELS:
                    self._summary_line = self._summary_line or self.line
                elif first and cells != self._header:
                    yield cells[:width] + [""] * max(1, width + 1 - len(cells))
        except csv.Error as problem:
            raise self.error(f"not valid CSV ({problem})") from None

    def _find_header(self) -> tuple[int, str, list[str]]:
        for line in islice(self._lines(), MAX_LINES_ABOVE_HEADER):
            for delimiter in ",;\t| ":
                cells = next(_split([line.replace("\0", "?").lstrip("# ")], delimiter), [])
                known = sum(_column_and_unit(cell) is not None for cell in cells)
                # A sentence in a title can hold two column names, but hardly nothing else.
                if known >= 2 and (delimiter != " " or known >= len(cells) - 1):
                    return self.line, delimiter, cells
        raise NotATableError(f"{self.path}: no header such as 't,x,y' found; tables are UTF-8 CSV with a header")

    def _name_columns(self) -> dict[str, int]:
        claims: dict[str, list[int]] = {}
        for index, cell in enumerate(self._header):
            if named := _column_and_unit(cell):
                claims.setdefault(named[0], []).append(index)
                if named[1] in _OTHER_UNITS and _COLUMNS[named[0]][1]:
                    raise self.error(f"column {cell.strip()!r} must be converted to {_COLUMNS[named[0]][1][0]}")
        for column, indices in claims.items():
            indices[:] = [index for index in indices if self._header[index].strip().lower() == column] or indices
            if len(indices) > 1:
                raise self.error(f"{' and '.join(repr(self._header[i]) for i in indices)} both name column {column!r}")
        return {column: indices[0] for column, indices in claims.items()}


def _split(lines: Iterator[str] | list[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(map(str.strip, lines) if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True)


def _column_and_unit(cell: str) -> tuple[str, str] | None:
    """Reads a heading such as 'Time (s)', 'x_m' or 'RSSI [dBm]'."""
    if column := _NAMES.get(cell.strip().lower()):
        return column, ""
    name, *units = re.split(r"[\s_/()\[\]]+", cell.lower().strip(" \t\xa0)]"))
    column, unit = _NAMES.get(name), "".join(units)
    return (column, unit) if column and (not unit or unit in _COLUMNS[column][1] or unit in _OTHER_UNITS) else None
