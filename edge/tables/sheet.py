"""A table's header and its rows of text."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from noctule.edge.tables.columns import LEVEL, SKIP, Naming, as_flag, parse_columns, why_not_found
from noctule.edge.tables.header import find_header
from noctule.edge.tables.headings import Heading, heading_words, read_heading
from noctule.edge.tables.text import SAVE_AS_UTF8, Text, TooWideError, split
from noctule.edge.tables.units import Unit, other_unit, read_unit
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.file_streams import UNDECODED

SAMPLED_ROWS = 1000  # read ahead only to learn how the table is written
MAX_COLUMNS = 5000
SHOWN_HEADINGS, SHOWN_CHARACTERS = 40, 40
# What spreadsheets and their users call a row that sums up the others.
_SUMMARY_LABELS = frozenset(
    ("total", "totals", "subtotal", "grand total", "sum", "average", "mean", "summe", "gesamt", "ergebnis", "totale")
)


class Sheet:
    """A table on disk. Rows are streamed, so memory stays flat whatever its length.

    `columns` is as `--columns` takes it. It renames: all that looks for a column's meaning reads `labels`.
    """

    def __init__(self, source: Path | Text, columns: str = "") -> None:
        self.source = source if isinstance(source, Text) else Text(source)
        self.path = self.source.path
        self.flag_prefix = ""  # for the `--columns` in messages, where a command reads other tables too
        self.line = 0  # of the latest row read, for messages
        self.summary_line = 0
        self._given = parse_columns(columns)
        self.header_line, self.delimiter, self.header, layout, self.known = find_header(self.source, self._given)
        if len(self.header) > MAX_COLUMNS:
            raise TooWideError(f"{self.path}: over {MAX_COLUMNS} columns")
        self.labels = list(self.header)
        self.named: dict[str, int] = {}  # by `--columns` or the layout
        self.units: dict[int, Unit] = {}  # likewise
        self.skipped: list[int] = []
        self.sample: list[list[str]] = []
        given = {naming.column for naming in self._given}
        for naming in (*(each for each in parse_columns(layout) if each.column not in given), *self._given):
            self._rename(naming)
        self.headings = [read_heading(label) for label in self.labels]
        self.columns = self._name_columns()
        self.sample = list(islice(self.cells(), SAMPLED_ROWS)) if self.known or self.named else self._sample_of_any()

    def has(self, *columns: str) -> bool:
        return all(column in self.columns for column in columns)

    def heading(self, column: str) -> Heading | None:
        return self.headings[self.columns[column]] if column in self.columns else None

    def unit(self, column: str) -> Unit | None:
        """The one that `--columns` states."""
        return self.units.get(self.columns.get(column, -1))

    def quoted(self, index: int) -> str:
        """A heading, for messages."""
        return repr(self.header[index].strip()) if self.header[index].strip() else str(index + 1)

    def sampled(self, index: int) -> list[str]:
        """The first cells of a column that are not blank."""
        return [cell for row in self.sample if (cell := row[index].strip())]

    def error(self, problem: str, line: int | None = None) -> NoctuleError:
        """An error that points at a line, by default the latest row's."""
        return NoctuleError(f"{self.path}, {self.source.place(line or self.line)}: {problem}")

    def naming(self, column: str, index: int, unit: str = "") -> Naming:
        """By its heading, if that finds the column again."""
        by_heading = Naming(column, self.header[index].strip(), unit)
        is_plain = by_heading.heading.isprintable() and not {",", UNDECODED} & set(by_heading.heading)
        fits = is_plain and by_heading.number is None and by_heading.index_in(self.header) == index
        return by_heading if fits else Naming(column, str(index + 1), unit)

    def flag(self, *namings: Naming) -> str:
        """The user's `--columns` with these added, for a message."""
        replaced = {naming.column for naming in namings} - {SKIP}
        return as_flag((*(each for each in self._given if each.column not in replaced), *namings), self.flag_prefix)

    def found(self) -> str:
        """The headings, or else the first row, for a message."""
        if shown := [cell.strip()[:SHOWN_CHARACTERS] for cell in self.header if cell.strip()]:
            start = f"the header {SAVE_AS_UTF8}. It has" if UNDECODED in "".join(shown) else "the header has"
        else:
            start = f"it has no header, and {len(self.header)} columns"
            cells = self.sample[0][:-1] if self.sample else []
            shown = [f"{number} ({cell.strip()[:SHOWN_CHARACTERS]})" for number, cell in enumerate(cells, 1)]
            start += ":" * bool(shown)
        listed = ", ".join(shown[:SHOWN_HEADINGS]) + (", ..." if len(shown) > SHOWN_HEADINGS else "")
        return f"{start} {''.join(filter(str.isprintable, listed))}".strip()

    def cells(self, after_line: int = 0) -> Iterator[list[str]]:
        """The data rows, each padded to one blank cell past the header."""
        header, width = self.header, len(self.header)
        # Where columns are named, and no decimal comma can have split a cell, further cells are only unread ones.
        is_strict = self.delimiter == "," or not self.named
        try:
            for cells in split(self._lines_after(max(after_line, self.header_line)), self.delimiter):
                if len(cells) > width and is_strict and "".join(cells[width:]).strip():
                    raise self.error(f"{len(cells)} cells under a header of {width}; are decimal commas unquoted?")
                if not (cells and "0" <= cells[0] < ":"):  # a row that begins with a digit needs no closer look
                    first = next(filter(str.strip, cells), "").strip(" \t\0\x1a:")
                    if first.lower() in _SUMMARY_LABELS:
                        self.summary_line = self.summary_line or self.line
                        continue
                    if not first:
                        continue
                if cells != header:
                    if len(cells) == width:
                        cells.append("")
                    else:
                        cells[width:] = [""] * max(1, width + 1 - len(cells))
                    for index in self.skipped:
                        cells[index] = ""
                    yield cells
        except csv.Error as problem:
            raise self.error(f"not valid CSV ({problem})") from None

    def _sample_of_any(self) -> list[list[str]]:
        """What only looks like a table may be a sensor's text, so a faulty row is left for the reading to report."""
        sample: list[list[str]] = []
        with suppress(NoctuleError):
            sample.extend(islice(self.cells(), SAMPLED_ROWS))
        return sample

    def _lines_after(self, line: int) -> Iterator[str]:
        for number, text in islice(self.source.numbered_lines(), line, None):
            self.line = number
            if text[0] != "#":
                yield text

    def _rename(self, naming: Naming) -> None:
        column, index = naming.column, naming.index_in(self.header)
        if index is None:
            raise NoctuleError(f"{self.path}: --columns {naming}: {why_not_found(naming, self.header)}; {self.found()}")
        if column == SKIP:
            self.skipped.append(index)
            self.labels[index] = ""
            self.named = {name: at for name, at in self.named.items() if at != index}
            return
        if twice := [name for name, at in self.named.items() if at == index and name != column]:
            raise NoctuleError(f"{self.path}: --columns makes column {self.quoted(index)} both {twice[0]} and {column}")
        self.named[column] = index
        if unit := read_unit(naming.quantity, naming.unit):
            self.units[index] = unit
        elif stated := other_unit(column, "".join(heading_words(self.header[index])[-1:])):
            advice = f"state its unit, as in {self.flag(naming._replace(unit=stated))}"
            raise NoctuleError(f"{self.path}: column {self.quoted(index)} may be in {stated}; {advice}")
        for other, label in enumerate(self.labels):
            if other not in self.named.values() and (heading := read_heading(label)) and heading.column == column:
                self.labels[other] = ""
        self.labels[index] = "" if column.startswith(LEVEL) else _label(column, self.header[index], unit)

    def _name_columns(self) -> dict[str, int]:
        claims: dict[str, list[tuple[tuple[bool, int], int]]] = {}
        for index, heading in enumerate(self.headings):
            if heading:
                claims.setdefault(heading.column, []).append(((heading.in_other_unit, heading.rank), index))
        columns = {}
        for column, ranked in claims.items():
            (rank, index), *others = sorted(ranked)
            if others and others[0][0] == rank and (heading := self.headings[index]) and heading.is_main:
                both = f"{self.quoted(index)} and {self.quoted(others[0][1])}"
                advice = f"choose one, as in {self.flag(self.naming(column, index))}"
                raise self.error(f"{both} both name column {column!r}; {advice}", self.header_line)
            columns[column] = index
        return columns


def _label(column: str, heading: str, unit: Unit | None) -> str:
    """The heading that a named column is read under. A doubt about its unit stays until one is stated."""
    if unit:
        return "t (s)" if column == "t" else column
    own = read_heading(heading)
    if own and own.column == column and (column == "t" or own.in_other_unit):
        return heading
    return "time" if column == "t" else column
