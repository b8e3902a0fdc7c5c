"""A stand-in for a sensor, on pseudo-terminals or a real port."""

import fcntl
import os
import select
import struct
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterable
from contextlib import ExitStack
from math import inf

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.fake_firmware import FIRMWARE, Firmware
from noctule.firmware_bridge.ports import line_settings, open_port

LOOK_S = 0.02  # how often a port that nobody has open is looked at
OPENING_S = 0.5  # serial libraries discard waiting input as they open a port; programs that do not get this long
SETTLE_S = 0.05
READ_BYTES = 4096


class FakeDevice:
    """Plays `(t, bytes)` on `.port` from a thread, `speed` times as fast as they are dated (`inf` for no pauses).

    Nothing is lost: the play waits while nobody has the port open, while the radar is stopped or not polled, and
    while the reader is behind. A TI radar takes commands on `.command_port` and, with `one_port`, on `.port` too.
    With `device`, a real serial port at `baud` takes the place of `.port`. Leaving the context unplugs the sensor.
    """

    def __init__(
        self,
        chunks: Iterable[tuple[float, bytes]],
        protocol: str = "ti",
        speed: float = 1.0,
        *,
        firmware: Firmware | None = None,
        one_port: bool = True,
        device: str | None = None,
        baud: int = 115200,
    ) -> None:
        if not speed > 0:
            raise NoctuleError("the speed must be above 0")
        self.firmware = firmware or FIRMWARE.get(protocol, Firmware)()
        self._chunks, self._speed = chunks, speed
        self._resources = ExitStack()
        self._data = _Line(self._resources, device, baud, listens=one_port)
        self._lines = [self._data, _Line(self._resources)] if protocol == "ti" and not device else [self._data]
        self.port, self.command_port = self._data.name, self._lines[-1].name
        self._stop_reader, self._stop_writer = os.pipe()
        self._resources.callback(os.close, self._stop_reader)
        self._resources.callback(os.close, self._stop_writer)
        self._finished = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="fake-device", daemon=True)

    def __enter__(self) -> "FakeDevice":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            os.write(self._stop_writer, b"\0")
            self._thread.join()
        self._raise_error()

    def wait(self, timeout_s: float | None = None) -> bool:
        """Waits until all has been played and read. False if the time ran out first."""
        finished = self._finished.wait(timeout_s)
        self._raise_error()
        return finished

    def _raise_error(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error

    def _run(self) -> None:
        try:
            self._play()
            self._serve(SETTLE_S)
            while self._data.unread():
                self._serve(SETTLE_S)
            self._finished.set()
            while True:
                self._serve(inf)
        except _Unplugged:
            pass
        except Exception as error:
            self._error = error
        self._finished.set()

    def _play(self) -> None:
        origin_s: float | None = None  # the host's time at t = 0
        for t, data in self._chunks:
            while True:
                now_s = time.monotonic()
                if not self._data.ready(now_s) or not self.firmware.may_send():
                    # A polled sensor keeps its time; one that is stopped or unheard takes up where it was.
                    origin_s = origin_s if self._data.ready(now_s) and self.firmware.polled else None
                    self._serve(LOOK_S)
                    continue
                origin_s = now_s - t / self._speed if origin_s is None else origin_s
                if (wait_s := origin_s + t / self._speed - now_s) <= 0:
                    break
                self._serve(wait_s)
            self.firmware.data_baud = self._data.baud
            self._data.unsent += self.firmware.send(data)
            while self._data.unsent:
                self._serve(inf)

    def _serve(self, timeout_s: float) -> None:
        """Moves bytes in both directions, once."""
        connected = [line for line in self._lines if line.connected]
        timeout_s = timeout_s if len(connected) == len(self._lines) else min(timeout_s, LOOK_S)
        writers = [line.fd for line in connected if line.unsent]
        readers = [self._stop_reader, *(line.fd for line in connected)]
        if self._stop_reader in select.select(readers, writers, [], None if timeout_s == inf else timeout_s)[0]:
            raise _Unplugged
        for line in self._lines:
            if (heard := line.receive()) and line.listens:
                self.firmware.console_baud = line.baud
                line.unsent += self.firmware.answer(heard)
            line.send()


class _Unplugged(Exception):
    pass


class _Line:
    """The sensor's end of one serial line."""

    def __init__(self, resources: ExitStack, device: str | None = None, baud: int = 0, *, listens: bool = True) -> None:
        self.listens = listens
        self.unsent = bytearray()
        self.connected = self._real = device is not None
        self._ready_s = -inf
        if device is not None:
            self.name, self.fd = device, resources.enter_context(open_port(device, baud)).fileno()
            return
        self.fd, other_end = os.openpty()
        resources.callback(os.close, self.fd)
        self.name = os.ttyname(other_end)
        tty.setraw(other_end)
        os.close(other_end)
        os.set_blocking(self.fd, False)
        fcntl.ioctl(self.fd, termios.TIOCPKT, struct.pack("i", 1))  # tells when the host discards its input

    @property
    def baud(self) -> int:
        """A pseudo-terminal carries bytes at any rate, but remembers the host's."""
        return int.from_bytes(line_settings(self.fd)[-4:], sys.byteorder)

    def ready(self, now_s: float) -> bool:
        return self.connected and now_s >= self._ready_s

    def receive(self) -> bytes:
        try:
            packet = os.read(self.fd, READ_BYTES)
        except BlockingIOError:
            packet = b""
        except OSError:
            if self._real:
                raise
            self.connected = False
            return b""
        if self._real:
            return packet
        if not self.connected:
            self.connected, self._ready_s = True, time.monotonic() + OPENING_S
        if packet and packet[0] & termios.TIOCPKT_FLUSHREAD:
            self._ready_s = time.monotonic() + SETTLE_S
        return packet[1:]

    def send(self) -> None:
        if self.connected and self.unsent:
            try:
                del self.unsent[: os.write(self.fd, self.unsent)]
            except BlockingIOError:
                return

    def unread(self) -> bool:
        """Whether closing now would take bytes from the host."""
        if self._real:
            return any(fcntl.ioctl(self.fd, termios.TIOCOUTQ, bytes(4)))
        if not self.connected:
            return False
        other_end = os.open(self.name, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return any(fcntl.ioctl(other_end, termios.FIONREAD, bytes(4)))
        finally:
            os.close(other_end)
