"""A table's lines, from a plain or a gzipped file."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError

GZIP_MAGIC = b"\x1f\x8b"
MAX_LINE_CHARACTERS = 1 << 16
MAX_EXPANSION = 200  # times the gzipped size; real tables expand 3 to 30 times
FREE_CHARACTERS = 1 << 20  # up to here, any expansion is harmless
SAVE_AS_UTF8 = "is not UTF-8 (it may be Windows-1252); save the table as UTF-8 CSV"


class NotATableError(NoctuleError):
    """No line near the top of the file is a header."""


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Bytes that are not UTF-8 are kept for `is_utf8`: they do no harm in a title, or in an unread column."""
    with path.open("rb") as raw:
        gzipped = raw.peek(2).startswith(GZIP_MAGIC)
        binary = gzip.GzipFile(fileobj=raw) if gzipped else raw
        number, characters, allowed = 0, 0, FREE_CHARACTERS
        with io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape") as file:
            try:
                while line := file.readline(MAX_LINE_CHARACTERS):
                    number, characters = number + 1, characters + len(line)
                    if len(line) == MAX_LINE_CHARACTERS:
                        raise NotATableError(f"{path}, line {number}: over {MAX_LINE_CHARACTERS} characters long")
                    if characters > allowed and characters > (allowed := MAX_EXPANSION * raw.tell()):
                        raise NoctuleError(f"{path}: expands over {MAX_EXPANSION} times; if it is a table, unpack it")
                    yield number, line
            except (gzip.BadGzipFile, EOFError, zlib.error) as problem:
                raise NoctuleError(f"{path}: the gzip file is damaged after line {number} ({problem})") from None


def is_utf8(text: str) -> bool:
    return text.isascii() or not any("\udc80" <= character <= "\udcff" for character in text)
