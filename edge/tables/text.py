"""A table's lines: those of a text file, or the rows that a reader of another format has written out."""

import csv
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.file_streams import open_text

MAX_LINE_CHARACTERS = 1 << 16
SAVE_AS_UTF8 = "is not UTF-8 (it may be Windows-1252); save the table as UTF-8 CSV"


class NotATableError(NoctuleError):
    """The top of the file has neither a header nor rows of cells."""


class TooWideError(NotATableError):
    """It may still be a sensor's text, but if it is not, this is the cause to give."""


class Text:
    def __init__(self, path: Path) -> None:
        self.path = self._file = path

    def place(self, line: int) -> str:
        """For messages."""
        return f"line {line}"

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        with open_text(self._file) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    problem = f"over {MAX_LINE_CHARACTERS} characters long"
                    raise TooWideError(f"{self.path}, {self.place(number)}: {problem}")
                yield number, line


class Spool(Text):
    """A table is read several times over, so its rows wait in a temporary file, where memory stays flat.

    Messages call the rows by `noun`, and count them from `first`.
    """

    def __init__(self, path: Path, rows: Iterable[Sequence[object]], noun: str = "row", first: int = 1) -> None:
        import tempfile

        super().__init__(path)
        self._noun, self._first = noun, first
        descriptor, name = tempfile.mkstemp(prefix="noctule-")
        self._file = Path(name)
        weakref.finalize(self, self._file.unlink, missing_ok=True)
        with os.fdopen(descriptor, "w", encoding="utf-8-sig", errors="replace", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(map(_on_one_line, row) for row in rows)

    def place(self, line: int) -> str:
        return f"{self._noun} {line - 1 + self._first}"


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(map(str.strip, lines) if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True)


def _on_one_line(cell: object) -> object:
    return " ".join(cell.splitlines()) if isinstance(cell, str) else cell
