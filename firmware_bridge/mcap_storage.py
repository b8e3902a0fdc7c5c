"""Where a recording's files go: their names, the room that they may take, and what a ring may delete."""

import errno
import fcntl
import logging
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.mcap_series import known_label, numbered_files, numbered_path

log = logging.getLogger(__name__)

RESERVE_SHARE = 0.1  # of the disk, left for the system
MAX_RESERVE_BYTES = 500_000_000
PARTS = 16  # that fit within the cap, so that a ring loses little at a time
MIN_PART_BYTES = 60_000
MAX_PART_BYTES = 125_000_000


class Storage:
    """One run's files. It touches the disk only in `make_room` and `append`.

    `ring` is the node's name if it may delete the oldest files that a ring of that name recorded.
    """

    def __init__(self, base: Path, run: str, max_bytes: float = math.inf, ring: str = "") -> None:
        self._base, self._run, self._max_bytes, self._ring = base, run, max_bytes, ring
        self._file: BinaryIO | None = None
        self._starts_file = True
        self._held_bytes: int | None = None  # by the files that count towards the cap
        self.path = base

    def check_writable(self) -> None:
        if self._base.is_dir():
            raise NoctuleError(f"it is a folder; name a file, such as {self._base / 'flight.mcap'}")
        folder = self._nearest_folder()
        if not folder.is_dir():
            raise NoctuleError(f"{folder} is not a folder")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise NoctuleError(os.strerror(errno.EROFS if os.statvfs(folder).f_flag & os.ST_RDONLY else errno.EACCES))

    def part_bytes(self) -> float:
        """A ring can free only whole files, so several must fit in the room that it has."""
        ring_bytes = self._spare_bytes() + (self._held_bytes or 0) if self._ring else math.inf
        return min(max(min(self._max_bytes, ring_bytes) / PARTS, MIN_PART_BYTES), MAX_PART_BYTES)

    def files_in_the_way(self, size_bytes: int) -> list[tuple[Path, int]]:
        """Those that must go before `size_bytes` more can be written. Raises if that would not be enough."""
        over_disk_bytes = size_bytes - self._spare_bytes()
        if self._held_bytes is not None and max(over_disk_bytes, self._held_bytes + size_bytes - self._max_bytes) <= 0:
            return []
        held = list(_sizes(self._ring_files() if self._ring else [path for _, path in numbered_files(self._base)]))
        self._held_bytes = sum(file_bytes for _, file_bytes in held)
        over_cap_bytes = self._held_bytes + size_bytes - self._max_bytes
        oldest, freed_bytes = [], 0
        for path, file_bytes in held if self._ring else ():
            if freed_bytes < max(over_disk_bytes, over_cap_bytes) and not (self._file and path == self.path):
                oldest.append((path, file_bytes))
                freed_bytes += file_bytes
        if freed_bytes < over_disk_bytes:
            hint = " (a ring deletes only files that it recorded)" if self._ring else ""
            raise NoctuleError(f"the disk is nearly full, and the rest is left for the system{hint}")
        if freed_bytes < over_cap_bytes:
            raise NoctuleError("the files of this name have reached record.max_mb; raise it, or move some away")
        return oldest

    def make_room(self, size_bytes: int) -> None:
        for path, file_bytes in self.files_in_the_way(size_bytes):
            path.unlink(missing_ok=True)
            self._held_bytes = (self._held_bytes or 0) - file_bytes
            log.info("deleted %s, the oldest file of the ring", path)

    def append(self, data: bytes) -> None:
        """Returns once the data is on the disk."""
        if self._file and not self._starts_file:
            _write_through(self._file, data)
        else:
            self._create(data)
        if self._held_bytes is not None:
            self._held_bytes += len(data)

    def end_file(self) -> None:
        """It stays locked until the next one is, so that the run is always seen to be live."""
        self._starts_file = True

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _create(self, data: bytes) -> None:
        self._base.parent.mkdir(parents=True, exist_ok=True)
        for number in count(max((number + 1 for number, _ in numbered_files(self._base)), default=0)):
            with suppress(FileExistsError):  # another node was quicker
                file = (path := numbered_path(self._base, number)).open("xb", buffering=0)
                break
        with suppress(OSError):  # where locks do not work, `_is_live` holds every file to be in use
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            _write_through(file, data)
        except Exception:
            file.close()
            path.unlink()
            raise
        self.close()
        self._file, self.path, self._starts_file = file, path, False
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut may lose the file's name
        finally:
            os.close(folder)
        log.info("recording to %s", path)

    def _ring_files(self) -> list[Path]:
        """Oldest first: those of this run, and of this ring's runs that have ended."""
        runs = {
            path: label.run
            for _, path in numbered_files(self._base)
            if not path.is_symlink()
            and (label := known_label(path))
            and (label.series, label.ring) == (self._base.name, self._ring)
        }
        live_runs = {run for path, run in runs.items() if run != self._run and _is_live(path)}
        return [path for path, run in runs.items() if run not in live_runs]

    def _nearest_folder(self) -> Path:
        return next(folder for folder in self._base.absolute().parents if folder.exists())

    def _spare_bytes(self) -> float:
        """What is free beyond the system's reserve."""
        disk = os.statvfs(self._file.fileno() if self._file else self._nearest_folder())
        if not disk.f_blocks:  # some network and FUSE file systems state no size
            return math.inf
        return disk.f_bavail * disk.f_frsize - min(RESERVE_SHARE * disk.f_blocks * disk.f_frsize, MAX_RESERVE_BYTES)


def _write_through(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    os.fsync(file.fileno())


def _sizes(paths: list[Path]) -> Iterator[tuple[Path, int]]:
    for path in paths:
        with suppress(FileNotFoundError):
            yield path, path.lstat().st_size


def _is_live(path: Path) -> bool:
    """Whether a node is writing the file. Its lock ends with its process, also in a power cut."""
    with suppress(OSError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    return True
