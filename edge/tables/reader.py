"""The one reader for all tables: rows of text to values."""

import logging
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.measurements import MAX_TIME_S
from noctule.edge.tables import advice, qualifiers, times
from noctule.edge.tables._plain import Blank, Name, Number, lacks_any, read_row
from noctule.edge.tables.cells import decimal_mark, in_hemisphere, parse_degrees, parse_number, parse_time
from noctule.edge.tables.columns import SKIP
from noctule.edge.tables.headings import COLUMNS, OTHER_UNITS, squeezed, tells_fix, tells_status
from noctule.edge.tables.levels import is_heard, level_columns
from noctule.edge.tables.sheet import Sheet
from noctule.edge.tables.text import SAVE_AS_UTF8, Text
from noctule.edge.tables.units import UNITS, Unit
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.file_streams import UNDECODED

log = logging.getLogger(__name__)

MAX_MAGNITUDE = 1e15  # beyond any position, and its square still fits the filters' arithmetic
_TEXT_COLUMNS = frozenset(("anchor", "tag", "id", "target", "sensor", "date", "unit"))
_HEMISPHERES = {"lat": "ns", "lon": "ew"}
_BOUNDS = {
    "t": (-MAX_TIME_S, MAX_TIME_S),
    "lat": (-90.0, 90.0),
    "lon": (-180.0, 360.0),
    "range_m": (0.0, MAX_MAGNITUDE),
}

Reader = Callable[[list[str]], Any]


class Table(Sheet):
    """Besides the columns of `headings`, it offers "target": whichever one says who a row is about."""

    def __init__(self, source: Path | Text, columns: str = "") -> None:
        super().__init__(source, columns)
        numeric = [i for i, each in enumerate(self.headings) if each and each.column not in _TEXT_COLUMNS]
        numbers = [row[index] for row in self.sample for index in numeric]
        self.mark = decimal_mark(numbers) or ("," if self.delimiter == ";" and "," in "".join(numbers) else None)
        if self.has("x", "alt") and not self.has("lat") and "width" not in map(squeezed, self.labels):
            self.columns.setdefault("z", self.columns["alt"])  # beside a width, a height is a size
        self.used: set[int] = set()  # the columns that have had a say
        self.latest: list[str] = []  # the cells of the row that `rows` gave last

    @cached_property
    def levels(self) -> dict[str, int]:
        """The anchors' columns, in a table that has one for each."""
        return level_columns(self, self.mark)

    def rows(self, *required: str, optional: Sequence[str] = (), after_line: int = 0) -> Iterator[list[Any]]:
        """Each row's values in the order asked: floats, or text for ids.

        An absent optional value is NaN or "". Rows that lack a required value or a fix are left out, and counted in
        the log.
        """
        if "rssi" in required and self.levels:
            return self._readings(required, optional)
        return self._rows(required, optional, after_line)

    def _readings(self, required: Sequence[str], optional: Sequence[str]) -> Iterator[list[Any]]:
        """A row for each anchor that has a level."""
        self.used.update(self.levels.values())
        readers = {
            self.name(index, anchor): self._number_reader("rssi", index) for anchor, index in self.levels.items()
        }
        shared = [column for column in required if column not in ("anchor", "rssi")]
        heard = False
        for values in self._rows(shared, optional, 0):
            row = dict(zip((*shared, *optional), values, strict=True))
            for row["anchor"], read in readers.items():
                row["rssi"] = read(self.latest)
                if is_heard(row["rssi"]):
                    heard = True
                    yield [row[column] for column in (*required, *optional)]
        if not heard:
            raise NoctuleError(f"{self.path}: no row has a level for any anchor")

    def _rows(self, required: Sequence[str], optional: Sequence[str], after_line: int) -> Iterator[list[Any]]:
        readers = self.readers(required, optional)
        no_fix = qualifiers.no_fix_tests(self) if {"x", "lat"} & {*required, *optional} else {}
        self.used.update(index for index in no_fix if tells_fix(self.labels[index]) or tells_status(self.labels[index]))
        zeros = slice(at := required.index("lat"), at + 2) if "lat" in required else None
        left_out: dict[str, list[int]] = {}  # by reason: how many rows, and the first one's line
        count, complete = len(required), after_line > self.header_line
        for cells in self.cells(after_line):
            if no_fix and (marked := [index for index, test in no_fix.items() if test(cells)]):
                reason = f"no fix by column {self.quoted(marked[0])}"
            else:
                values = read_row(readers, cells)
                if lacks_any(values, count):
                    reason = "no value"
                elif zeros and values[zeros] == [0, 0]:  # as loggers write while they have no fix
                    reason = "no fix but 0, 0"
                else:
                    complete, self.latest = True, cells
                    yield values
                    continue
            left_out.setdefault(reason, [0, self.line])[0] += 1
        if not complete:
            causes = "".join(f"; {rows} have {reason}" for reason, (rows, _) in left_out.items())
            raise NoctuleError(f"{self.path}: no row has values for {', '.join(required)}{causes}")
        for reason, (rows, line) in left_out.items():
            log.warning("%s: left out %d rows with %s, from %s", self.path, rows, reason, self.source.place(line))
        if self.summary_line:
            log.warning("%s: left out rows of totals, from %s", self.path, self.source.place(self.summary_line))

    def read(self, *required: str, optional: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """Whole columns by name, as `rows` gives them."""
        columns = zip(*self.rows(*required, optional=optional), strict=True)
        return {name: np.array(values) for name, values in zip((*required, *optional), columns, strict=True)}

    def sampled_rows(self, *columns: str) -> list[list[float]]:
        """The first rows that have all these numbers. What is wrong with the others is left for `rows` to report."""
        readers, rows = self.readers(columns, ()), []
        for cells in self.sample:
            try:
                values = read_row(readers, cells)
            except NoctuleError:
                continue
            if math.nan not in values:
                rows.append(values)
        return rows

    def readers(self, required: Sequence[str], optional: Iterable[str]) -> list[Reader]:
        """For each column, what takes its value from a row's cells."""
        if missing := [column for column in required if column not in (*self.columns, "target")]:
            raise advice.missing(self, missing)
        readers = [self._reader(column) for column in (*required, *optional)]
        if "t" in required:
            times.check_unit(self, self.mark)
        if self.has("unit"):
            self.used.add(index := self.columns["unit"])
            if not self.units and (others := OTHER_UNITS.intersection(map(str.lower, self.sampled(index)))):
                unit = min(others)
                namings = [
                    self.naming(name, at, unit) for name, at in self.columns.items() if unit in UNITS.get(name, ())
                ]
                flag = self.flag(*namings or [self.naming(SKIP, index)])
                problem = f"column {self.quoted(index)} says {unit}; state the units, as in {flag}"
                raise self.error(problem, self.header_line)
        return readers

    def _reader(self, column: str) -> Reader:
        index = qualifiers.target_column(self) if column == "target" else self.columns.get(column)
        if index is None:
            return Blank("" if column in _TEXT_COLUMNS else math.nan)
        self.used.add(index)
        if column in _TEXT_COLUMNS:
            return Name(index, partial(self.text, index))
        if (heading := self.headings[index]) and heading.in_other_unit:
            problem = f"column {self.quoted(index)} must be converted to {COLUMNS[column].units[0]}"
            raise self.error(f"{problem}, as by {self.flag(*advice.in_stated_units(self))}", self.header_line)
        if column == "t" and (clock := times.dated_clock(self, self.mark)):
            self.used.add(self.columns.get("date", index))
            return partial(self._checked, column, index, clock)
        number = self._number_reader(column, index)
        if column in _HEMISPHERES and (side := qualifiers.hemisphere_columns(self).get(column)) is not None:
            self.used.add(side)
            return partial(
                self._checked, column, index, lambda row: in_hemisphere(number(row), row[side], _HEMISPHERES[column])
            )
        return number

    def text(self, index: int, row: list[str]) -> str:
        return self.name(index, row[index])

    def name(self, index: int, text: str) -> str:
        """With its accents in one form."""
        if UNDECODED in text:
            raise self.error(f"the text under {self.quoted(index)} {SAVE_AS_UTF8}")
        return unicodedata.normalize("NFC", text.strip())

    def _number_reader(self, column: str, index: int) -> Reader:
        low, high = _BOUNDS.get(column, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        mark, unit, day_first = self.mark, self.units.get(index, Unit()), times.day_first(self, column)
        converts = unit != Unit()
        spellings = (
            [name for name, each in UNITS[column].items() if each == unit] if converts else COLUMNS[column].units
        )
        own_unit = re.compile(rf"(?<=\d)\s*(?:{'|'.join(spellings)})\s*$", re.IGNORECASE)

        def parse(row: list[str]) -> float:
            if column == "t" and ":" in row[index]:
                return parse_time(row[index], mark, day_first)
            cell = own_unit.sub("", row[index])
            if column in _HEMISPHERES:
                return unit.convert(parse_degrees(cell, mark, _HEMISPHERES[column]))
            return unit.convert(parse_number(cell, mark))

        careful = partial(self._checked, column, index, parse)
        return Number(index, careful, low, high, mark == ",", unit.convert if converts else None)

    def _checked(self, column: str, index: int, parse: Callable[[list[str]], float], row: list[str]) -> float:
        try:
            value = parse(row)
        except NoctuleError:
            raise
        except ValueError as problem:
            raise self.error(
                f"{column}: {f'the cell {SAVE_AS_UTF8}' if UNDECODED in row[index] else problem}"
            ) from None
        low, high = _BOUNDS.get(column, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        if value < low or value > high:
            raise self.error(f"{column}: {row[index].strip()} is outside {low:g} to {high:g}")
        return math.nan if math.isnan(value) else value
