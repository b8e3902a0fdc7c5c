"""The one reader for all tables: rows of text to values."""

import logging
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.measurements import MAX_TIME_S
from noctule.edge.tables import qualifiers, times
from noctule.edge.tables.cells import decimal_mark, in_hemisphere, parse_degrees, parse_number, parse_time
from noctule.edge.tables.headings import COLUMNS, OTHER_UNITS, squeezed, tells_fix, tells_status
from noctule.edge.tables.sheet import Sheet
from noctule.edge.tables.text import SAVE_AS_UTF8, is_utf8
from noctule.firmware_bridge.errors import NoctuleError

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

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        numeric = [i for i, each in enumerate(self.headings) if each and each.column not in _TEXT_COLUMNS]
        numbers = [row[index] for row in self.sample for index in numeric]
        self.mark = decimal_mark(numbers) or ("," if self.delimiter == ";" and "," in "".join(numbers) else None)
        if self.has("x", "alt") and not self.has("lat") and "width" not in map(squeezed, self.header):
            self.columns.setdefault("z", self.columns["alt"])  # beside a width, a height is a size
        self.used: set[int] = set()  # the columns that have had a say
        self.latest: list[str] = []  # the cells of the row that `rows` gave last

    def rows(self, *required: str, optional: Sequence[str] = (), after_line: int = 0) -> Iterator[list[Any]]:
        """Each row's values in the order asked: floats, or text for ids.

        An absent optional value is NaN or "". Rows that lack a required value or a fix are left out, and counted in
        the log.
        """
        readers = self.readers(required, optional)
        no_fix = qualifiers.no_fix_tests(self) if {"x", "lat"} & {*required, *optional} else {}
        self.used.update(index for index in no_fix if tells_fix(self.header[index]) or tells_status(self.header[index]))
        zeros = slice(at := required.index("lat"), at + 2) if "lat" in required else slice(0)
        left_out: dict[str, list[int]] = {}  # by reason: how many rows, and the first one's line
        count, complete = len(required), after_line > self.header_line
        for cells in self.cells(after_line):
            if no_fix and (marked := [index for index, test in no_fix.items() if test(cells)]):
                reason = f"no fix by column {self.quoted(marked[0])}"
            else:
                values = [read(cells) for read in readers]
                needed = values[:count]
                if math.nan in needed or "" in needed:  # the readers give this very NaN
                    reason = "no value"
                elif values[zeros] == [0, 0]:  # as loggers write while they have no fix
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
            log.warning("%s: left out %d rows with %s, from line %d", self.path, rows, reason, line)
        if self.summary_line:
            log.warning("%s: left out rows of totals, from line %d", self.path, self.summary_line)

    def read(self, *required: str, optional: Sequence[str] = ()) -> dict[str, NDArray[Any]]:
        """Whole columns by name, as `rows` gives them."""
        columns = zip(*self.rows(*required, optional=optional), strict=True)
        return {name: np.array(values) for name, values in zip((*required, *optional), columns, strict=True)}

    def sampled_rows(self, *columns: str) -> list[list[float]]:
        """The first rows that have all these numbers. What is wrong with the others is left for `rows` to report."""
        readers, rows = self.readers(columns, ()), []
        for cells in self.sample:
            try:
                values = [read(cells) for read in readers]
            except NoctuleError:
                continue
            if math.nan not in values:
                rows.append(values)
        return rows

    def readers(self, required: Sequence[str], optional: Iterable[str]) -> list[Reader]:
        """For each column, what takes its value from a row's cells."""
        if missing := [column for column in required if column not in (*self.columns, "target")]:
            raise self.missing(missing)
        readers = [self._reader(column) for column in (*required, *optional)]
        if "t" in required:
            times.check_unit(self, self.mark)
        if self.has("unit"):
            self.used.add(index := self.columns["unit"])
            if others := OTHER_UNITS.intersection(cell.lower() for cell in self.sampled(index)):
                problem = f"column {self.quoted(index)} says {min(others)}; convert to metres and seconds, and drop it"
                raise self.error(problem, self.header_line)
        return readers

    def _reader(self, column: str) -> Reader:
        index = qualifiers.target_column(self) if column == "target" else self.columns.get(column)
        if index is None:
            blank = "" if column in _TEXT_COLUMNS else math.nan
            return lambda _: blank
        self.used.add(index)
        if column in _TEXT_COLUMNS:
            return partial(self.text, index)
        if (heading := self.headings[index]) and heading.in_other_unit:
            problem = f"column {self.quoted(index)} must be converted to {COLUMNS[column].units[0]}"
            raise self.error(problem, self.header_line)
        if column == "t" and (clock := times.dated_clock(self, self.mark)):
            self.used.add(self.columns["date"])
            return partial(self._checked, column, clock)
        number = self._number_reader(column, index)
        if column in _HEMISPHERES and (side := qualifiers.hemisphere_columns(self).get(column)) is not None:
            self.used.add(side)
            return partial(
                self._checked, column, lambda row: in_hemisphere(number(row), row[side], _HEMISPHERES[column])
            )
        return number

    def text(self, index: int, row: list[str]) -> str:
        """A name, with its accents in one form."""
        if not is_utf8(row[index]):
            raise self.error(f"the text under {self.quoted(index)} {SAVE_AS_UTF8}")
        return unicodedata.normalize("NFC", row[index].strip())

    def _number_reader(self, column: str, index: int) -> Reader:
        low, high = _BOUNDS.get(column, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        mark, units = self.mark, "|".join(COLUMNS[column].units)
        own_unit = re.compile(rf"(?<=\d)\s*(?:{units})\s*$", re.IGNORECASE)

        def parse(row: list[str]) -> float:
            if column == "t":
                return parse_time(row[index], mark)
            cell = own_unit.sub("", row[index])
            return (
                parse_degrees(cell, mark, _HEMISPHERES[column]) if column in _HEMISPHERES else parse_number(cell, mark)
            )

        def read(row: list[str]) -> float:
            cell = row[index]
            if not cell:
                return math.nan
            try:
                value = float(cell) if mark != "," else math.nan if "." in cell else float(cell.replace(",", "."))
            except ValueError:
                value = math.nan
            return value if low <= value <= high else self._checked(column, parse, row)

        return read

    def _checked(self, column: str, parse: Callable[[list[str]], float], row: list[str]) -> float:
        try:
            value = parse(row)
        except NoctuleError:
            raise
        except ValueError as problem:
            cell = row[self.columns[column]]
            raise self.error(f"{column}: {problem if is_utf8(cell) else f'the cell {SAVE_AS_UTF8}'}") from None
        low, high = _BOUNDS.get(column, (-MAX_MAGNITUDE, MAX_MAGNITUDE))
        if value < low or value > high:
            raise self.error(f"{column}: {row[self.columns[column]].strip()} is outside {low:g} to {high:g}")
        return math.nan if math.isnan(value) else value
