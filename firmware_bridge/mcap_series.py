"""A recording's files: `flight.mcap`, `flight.0001.mcap` and so on, written by a thread and kept within a size cap."""

import errno
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import msgspec
from mcap.exceptions import McapError
from mcap.records import McapRecord, Metadata
from mcap.stream_reader import StreamReader

from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

RECORDING_VERSION = 1
LABEL_RECORD = "noctule"
MAX_RECORD_BYTES = 32 << 20
SYNC_S = 0.4
MAX_BACKLOG_BYTES = 32 << 20


class Label(msgspec.Struct):
    """The first record of each file."""

    version: int
    series: str  # the name that the node was given; a file under any other is not the node's to delete
    run: str
    part: int  # of the run, from 0
    epoch_ns: int  # log time at 0 on the node's clock
    settings: str


class _WholeReads:
    """The library would pass on a message that the end of the file cuts short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        data = self._file.read(size) if 0 <= size <= MAX_RECORD_BYTES else b""
        if len(data) != size:
            raise EOFError
        return data


def read_records(path: Path) -> Iterator[McapRecord]:
    """The whole records before the file's end, or before its first damage."""
    with path.open("rb") as file, suppress(McapError, EOFError, ValueError):
        yield from StreamReader(cast(BinaryIO, _WholeReads(file))).records


def read_label(path: Path) -> Label | None:
    """None for a file that Noctule did not record."""
    first = next(islice(read_records(path), 1, None), None) if path.is_file() else None
    if not isinstance(first, Metadata) or first.name != LABEL_RECORD:
        return None
    if first.metadata.get("version") != str(RECORDING_VERSION):
        raise NoctuleError(f"{path}: recording version {first.metadata.get('version')} needs a later Noctule")
    try:
        return msgspec.convert(first.metadata, Label, strict=False)
    except msgspec.ValidationError:
        return None


def numbered_files(base: Path) -> dict[int, Path]:
    """All files that are named as this series' are, oldest first."""
    pattern = re.compile(rf"{re.escape(base.stem)}(?:\.(\d{{4,}}))?{re.escape(base.suffix)}")
    matches = ((pattern.fullmatch(path.name), path) for path in base.parent.iterdir())
    return dict(sorted((int(match[1] or 0), path) for match, path in matches if match))


class SeriesFile:
    """A write-only stream that never waits for the disk. All that it took is on the disk within a second."""

    def __init__(self, base: Path, max_bytes: int, part_bytes: int) -> None:
        self._base, self._kept_bytes = base, max_bytes - part_bytes
        self._pending: deque[bytes | None] = deque()  # None starts the next file
        self._position = self._taken_bytes = self._written_bytes = 0
        self._closing = threading.Event()
        self._file: BinaryIO | None = None
        self.path = base
        self.stopped = False
        base.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._open_next()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._stop(error.strerror)
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def write(self, data: bytes) -> None:
        self._position += len(data)
        self._taken_bytes += len(data)
        if self._taken_bytes - self._written_bytes > MAX_BACKLOG_BYTES:
            self._stop("the disk is too slow")
        if not self.stopped:
            self._pending.append(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        """The thread does that."""

    def start_next(self) -> None:
        self._pending.append(None)
        self._position = 0

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            while self._file and not self.stopped and not self._closing.wait(SYNC_S):
                self._write_pending()
            self._write_pending()
        except OSError as error:
            self._stop(error.strerror)
        finally:
            self._pending.clear()
            if self._file:
                self._file.close()

    def _write_pending(self) -> None:
        pieces: list[bytes] = []
        for _ in range(len(self._pending)):
            if (piece := self._pending.popleft()) is None:
                self._store(pieces)
                self._open_next()
            else:
                pieces.append(piece)
        self._store(pieces)

    def _store(self, pieces: list[bytes]) -> None:
        if self._file is None or not pieces:
            return
        data = memoryview(b"".join(pieces))
        pieces.clear()
        self._written_bytes += len(data)
        while data:
            data = data[self._file.write(data) :]
        os.fsync(self._file.fileno())

    def _open_next(self) -> None:
        base, files = self._base, numbered_files(self._base)
        self._make_room([path for path in files.values() if self._is_own(path)])
        number = max(files, default=-1) + 1
        self.path = base.with_name(f"{base.stem}.{number:04}{base.suffix}") if number else base
        if self._file:
            self._file.close()
        self._file = self.path.open("xb", buffering=0)
        folder = os.open(base.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut may lose the file's name
        finally:
            os.close(folder)
        log.info("recording to %s", self.path)

    def _is_own(self, path: Path) -> bool:
        try:
            label = read_label(path)
        except (NoctuleError, OSError):
            return False
        return label is not None and label.series == self._base.name and not path.is_symlink()

    def _make_room(self, own: list[Path]) -> None:
        excess_bytes = sum(path.stat().st_size for path in own) - self._kept_bytes
        for path in own:
            if excess_bytes <= 0:
                return
            excess_bytes -= path.stat().st_size
            path.unlink()
            log.warning("deleted %s, the oldest recording, to stay within record.max_mb", path)

    def _stop(self, reason: str | None) -> None:
        if not self.stopped:
            log.error("%s: %s; recording has stopped, tracking goes on", self.path, reason)
        self.stopped = True
