"""Tells whether another program reads a serial port, without taking a byte from it or changing a setting.

A user cannot inspect another's processes, and few programs lock their port. But the kernel tells anyone how many
bytes wait to be read: they pile up on a port that nobody reads.
"""

import fcntl
import os
import select
import sys
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from math import inf

from noctule.firmware_bridge.ports import line_settings, restore_line_settings

UNREAD_S = 1.2  # longer than the pause of a program that reads once a second
LOOK_S = 0.01


class Use(Enum):
    FREE = auto()
    SILENT = auto()  # or read so promptly that nothing is seen; either way there is nothing to listen to
    READ = auto()


class PortWatch:
    """Keeps the port open until it is left, as each opening resets some boards. It then puts the settings back."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.use = Use.FREE  # also where it cannot be opened, so that listening says why
        self._fd = -1
        self._settings: bytes | None = None
        self._waiting_bytes, self._waiting_since_s = 0, inf
        with suppress(OSError, termios.error):
            self._fd = os.open(device, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
            if not termios.tcgetattr(self._fd)[3] & termios.ECHO:
                self.use, self._settings = Use.SILENT, line_settings(self._fd)
        if self.use is Use.FREE:  # no program has set it up, so it would echo to its device for as long as it is open
            self._close()

    def __enter__(self) -> "PortWatch":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            if self.use is Use.FREE and self._settings:
                restore_line_settings(self._fd, self._settings)
        self._close()

    def fileno(self) -> int:
        return self._fd

    @property
    def has_input(self) -> bool:
        return self._waiting_bytes > 0

    def look(self, now_s: float, *, was_readable: bool) -> None:
        try:
            waiting_bytes = int.from_bytes(fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)), sys.byteorder)
            changed = line_settings(self._fd) != self._settings
        except OSError:
            self.use = Use.FREE
            return
        if changed or waiting_bytes < max(self._waiting_bytes, was_readable):
            self.use = Use.READ
        elif waiting_bytes:
            self._waiting_bytes, self._waiting_since_s = waiting_bytes, min(self._waiting_since_s, now_s)
            self.use = Use.FREE if now_s - self._waiting_since_s >= UNREAD_S else Use.SILENT

    def _close(self) -> None:
        descriptor, self._fd = self._fd, -1
        if descriptor >= 0:
            os.close(descriptor)


def settle(watches: Iterable[PortWatch], quiet_s: float) -> None:
    """Watches all at once, until each one's use is clear or it has had no input for `quiet_s`."""
    pending, end_s = list(watches), time.monotonic() + quiet_s
    while pending := [w for w in pending if w.use is Use.SILENT and (w.has_input or time.monotonic() < end_s)]:
        readable = select.select([watch for watch in pending if not watch.has_input], [], [], LOOK_S)[0]
        for watch in pending:
            watch.look(time.monotonic(), was_readable=watch in readable)
