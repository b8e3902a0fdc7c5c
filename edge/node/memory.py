"""Keeps a live node's site memory on disk between its runs."""

import logging
import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from noctule.edge.config import Settings
from noctule.edge.core.memory import SiteMemory, read_memory

log = logging.getLogger(__name__)

SAVE_INTERVAL_S = 120.0  # what a power cut may cost, against the wear of a card


def memory_path(settings: Settings) -> Path:
    """Each set of sensors on a machine has its own, and so has each memory that it is told to start from."""
    state = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
    folder = Path(state or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "noctule"))
    key = zlib.crc32(msgspec.json.encode([settings.node.name, [sensor.port for sensor in settings.sensors]]))
    if settings.memory.initial:
        key = zlib.crc32(settings.memory.initial.read_bytes(), key)
    return folder / f"site-{key:08x}.memory"


class MemoryKeeper:
    def __init__(self, path: Path, learnt: Callable[[], SiteMemory | None]) -> None:
        self._path, self._learnt = path, learnt
        self._due_s = SAVE_INTERVAL_S
        self._saver: threading.Thread | None = None
        self._saved_crc = 0
        self._failed = False

    def load(self) -> SiteMemory | None:
        try:
            return read_memory(self._path) if self._path.exists() else None
        except (ValueError, OSError) as error:
            aside = self._path.with_suffix(".unreadable")
            log.warning("%s is set aside as %s, as %s; the node starts without it", self._path, aside.name, error)
            try:
                self._path.replace(aside)
            except OSError as failure:
                self._fail(failure)
            return None

    def save_if_due(self, now_s: float) -> None:
        """Never waits for the disk."""
        if now_s >= self._due_s and not (self._saver and self._saver.is_alive()):
            self._due_s = now_s + SAVE_INTERVAL_S
            self._saver = threading.Thread(target=self._save, args=(self._learnt(),), daemon=True)
            self._saver.start()

    def close(self) -> None:
        if self._saver:
            self._saver.join()
        self._save(self._learnt())

    def _save(self, memory: SiteMemory | None) -> None:
        try:
            if memory and (crc := zlib.crc32(memory.to_bytes())) != self._saved_crc:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it shows where people go
                memory.save(self._path)
                self._saved_crc = crc
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        if not self._failed:
            log.warning("cannot keep the site memory in %s: %s", self._path, error.strerror)
        self._failed = True
