"""A byte channel that never blocks the node, and reopens itself."""

import errno
import logging
import math
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any

from noctule.edge.link import tcp
from noctule.edge.link.settings import TlsSettings
from noctule.edge.link.udp import UdpClient, UdpServer
from noctule.edge.link.urls import LinkUrl
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

RETRY_S = 1.0
POLL_S = 0.02  # only while a write is unfinished
CONNECT_TIMEOUT_S = 5.0
READ_BYTES = 1 << 16
MAX_READS = 256  # in one turn, so that a flood cannot starve the sensor
MAX_CLIENTS = 8  # of `udpin`, each of which is sent everything


class Channel:
    def __init__(self, url: LinkUrl, tls: TlsSettings, *, wait: bool = False, max_clients: int = MAX_CLIENTS) -> None:
        """A missing serial port or a busy address is an error unless `wait`. Absent peers are always awaited."""
        self.url = url
        self.deadline_s = math.inf
        self.down = False
        self.ready = False  # whether `write` would take a message now
        self.datagrams = url.transport in ("udpin", "udpout")
        self._tls = None
        self._would_block: tuple[type[OSError], ...] = (BlockingIOError,)
        if url.transport == "tls":
            import ssl

            from noctule.edge.link.tls import tls_context

            self._tls = tls_context(tls)
            self._would_block += (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        self._stream: Any = None
        self._fd: int | None = None
        self._max_clients = max_clients
        self._serviced_s = 0.0
        self._causes: set[str] = set()  # logged since the link went down
        self._unsent = b""
        self._opener: threading.Thread | None = None
        self._opened: Any = None
        self._start_opening()
        assert self._opener is not None
        self._opener.join(RETRY_S)
        if isinstance(self._opened, Exception) and url.transport in ("serial", "udpin") and not wait:
            raise NoctuleError(f"cannot open link {url.text}: {_cause(self._opened)}")
        self._reopen(0.0)

    def fileno(self) -> int | None:
        return self._fd

    def service(self, now_s: float) -> Iterator[bytes]:
        """Keeps the channel open, and reads what has arrived as the result is iterated."""
        self._serviced_s = now_s
        if self._stream is None and now_s >= self.deadline_s:
            self._reopen(now_s)
        if self._unsent:
            self._send(self._unsent)
            self.deadline_s = now_s + POLL_S if self._unsent else self.deadline_s
        return self._arrivals()

    def answer_sender(self) -> None:
        """On `udpin`, makes a receiver of whoever sent what was last read."""
        if isinstance(self._stream, UdpServer):
            self._stream.accept_sender(self._serviced_s)

    @property
    def sender(self) -> Any:
        """On `udpin`, the address that sent what was last read."""
        return self._stream.sender if isinstance(self._stream, UdpServer) else None

    def write(self, message: bytes, only_to: Any = None) -> None:
        """Sends a whole message, or drops it if the channel is not ready. `only_to` is an earlier `sender`."""
        if only_to is not None and isinstance(self._stream, UdpServer):
            self._stream.send_to(message, only_to)
        elif self.ready:
            self._send(message)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream, self._fd, self._unsent, self.ready = None, None, b"", False

    def _send(self, data: bytes) -> None:
        try:
            if self.url.transport == "serial":
                data = data[os.write(self._stream.fileno(), data) :]  # pyserial's write waits for room
            else:
                data = data[self._stream.send(data) :]
        except self._would_block:
            pass
        except OSError as error:
            self._fail(error)
            return
        self._unsent, self.ready, self.deadline_s = data, not data, 0.0 if data else math.inf

    def _arrivals(self) -> Iterator[bytes]:
        serial = self.url.transport == "serial"
        try:
            for _ in range(MAX_READS):
                if self._stream is None:
                    return
                if data := os.read(self._stream.fileno(), READ_BYTES) if serial else self._stream.recv(READ_BYTES):
                    yield data
                elif not self.datagrams:
                    raise ConnectionError("closed by the other end")
        except self._would_block:
            pass
        except OSError as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if str(error) not in self._causes:
            self._causes.add(str(error))
            log.warning("link %s is down (%s); retrying", self.url.text, error)
        self.close()
        self.down, self.deadline_s = True, 0.0

    def _reopen(self, now_s: float) -> None:
        if self._opener is None:
            self._start_opening()
            self.deadline_s = now_s + RETRY_S
        elif self._opener.is_alive():
            self.deadline_s = now_s + RETRY_S
        elif isinstance(self._opened, Exception):
            self._opener = None
            self._fail(self._opened)
        else:
            if self.down:
                log.info("link %s is up", self.url.text)
            self._stream, self._opener, self.down, self.deadline_s = self._opened, None, False, math.inf
            self._fd, self.ready = self._stream.fileno(), True
            self._causes.clear()

    def _start_opening(self) -> None:
        def attempt() -> None:
            try:
                self._opened = self._open()
            except Exception as error:  # pyserial also lets termios.error through
                self._opened = error

        # Name look-ups and handshakes can take seconds.
        self._opener = threading.Thread(target=attempt, daemon=True)
        self._opener.start()

    def _open(self) -> Any:
        url = self.url
        if url.transport == "serial":
            import serial

            # With a minimum of one byte, an empty read means a hang-up and nothing else.
            return serial.Serial(url.host, url.port, timeout=0, inter_byte_timeout=0, exclusive=True)
        if self.datagrams:
            return UdpServer(url, self._max_clients) if url.transport == "udpin" else UdpClient(url)
        stream = socket.create_connection((url.host, url.port), CONNECT_TIMEOUT_S)
        tcp.tune(stream)
        if self._tls is not None:
            stream = self._tls.wrap_socket(stream, server_hostname=url.host)
        stream.setblocking(False)
        return stream


def _cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.EWOULDBLOCK:  # from the lock on a serial port
        return "it is in use by another program"
    return os.strerror(number) if number and number > 0 else str(error)
