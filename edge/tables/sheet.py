"""A table's header and its rows of text."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from noctule.edge.tables.headings import Heading, read_heading
from noctule.edge.tables.text import SAVE_AS_UTF8, NotATableError, is_utf8, numbered_lines
from noctule.firmware_bridge.errors import NoctuleError

MAX_LINES_ABOVE_HEADER = 200
SAMPLED_ROWS = 1000  # read ahead only to learn how the table is written
# What spreadsheets and their users call a row that sums up the others.
_SUMMARY_LABELS = frozenset(
    ("total", "totals", "subtotal", "grand total", "sum", "average", "mean", "summe", "gesamt", "ergebnis", "totale")
)


class MissingColumnError(NoctuleError):
    """A table lacks a column that its kind needs."""


class Sheet:
    """A table on disk. Rows are streamed, so memory stays flat whatever its length."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.line = 0  # of the latest row read, for messages
        self.summary_line = 0
        self.header_line, self.delimiter, self.header = self._find_header()
        self.headings = [read_heading(cell) for cell in self.header]
        self.columns = self._name_columns()
        self.sample = list(islice(self.cells(), SAMPLED_ROWS))

    def has(self, *columns: str) -> bool:
        return all(column in self.columns for column in columns)

    def heading(self, column: str) -> Heading | None:
        return self.headings[self.columns[column]] if column in self.columns else None

    def quoted(self, index: int) -> str:
        """A heading, for messages."""
        return repr(self.header[index].strip())

    def sampled(self, index: int) -> list[str]:
        """The first cells of a column that are not blank."""
        return [cell for row in self.sample if (cell := row[index].strip())]

    def error(self, problem: str, line: int | None = None) -> NoctuleError:
        """An error that points at a line, by default the latest row's."""
        return NoctuleError(f"{self.path}, line {line or self.line}: {problem}")

    def missing(self, columns: Iterable[str]) -> NoctuleError:
        found = ", ".join(name.strip() for name in self.header if name.strip())
        problem = f"has {found}" if is_utf8(found) else SAVE_AS_UTF8
        return MissingColumnError(f"{self.path}: no column {', '.join(map(repr, columns))}; the header {problem}")

    def cells(self, after_line: int = 0) -> Iterator[list[str]]:
        """The data rows, each padded to one blank cell past the header."""
        header, width = self.header, len(self.header)
        try:
            for cells in _split(self._lines_after(max(after_line, self.header_line)), self.delimiter):
                if len(cells) > width and "".join(cells[width:]).strip():
                    raise self.error(f"{len(cells)} cells under a header of {width}; are decimal commas unquoted?")
                first = next(filter(str.strip, cells), "").strip(" \t\x1a:")
                if first.lower() in _SUMMARY_LABELS:
                    self.summary_line = self.summary_line or self.line
                elif first and cells != header:
                    cells[width:] = [""] * max(1, width + 1 - len(cells))
                    yield cells
        except csv.Error as problem:
            raise self.error(f"not valid CSV ({problem})") from None

    def _lines_after(self, line: int) -> Iterator[str]:
        for number, text in islice(numbered_lines(self.path), line, None):
            self.line = number
            if text[0] != "#":
                yield text

    def _find_header(self) -> tuple[int, str, list[str]]:
        for number, text in islice(numbered_lines(self.path), MAX_LINES_ABOVE_HEADER):
            for delimiter in ",;\t| ":
                cells = next(_split([text.replace("\0", "?").lstrip("# ")], delimiter), [])
                known = [heading for heading in map(read_heading, cells) if heading]
                # A sentence in a title can hold two column names, but hardly nothing else.
                if sum(each.is_main for each in known) >= 2 and (delimiter != " " or len(known) >= len(cells) - 1):
                    return number, delimiter, cells
        raise NotATableError(f"{self.path}: no header such as 't,x,y' found; tables are UTF-8 CSV with a header")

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
                raise self.error(f"{both} both name column {column!r}", self.header_line)
            columns[column] = index
        return columns


def _split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(map(str.strip, lines) if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True)
