"""A byte channel that never blocks the node, and reopens itself."""

import errno
import logging
import math
import os
import socket
import threading
from typing import TYPE_CHECKING, Any

from noctule.edge.link.settings import TlsSettings
from noctule.edge.link.urls import LinkUrl
from noctule.firmware_bridge.errors import NoctuleError

if TYPE_CHECKING:
    import ssl

log = logging.getLogger(__name__)

RETRY_S = 1.0
POLL_S = 0.02  # only while a write is unfinished
CONNECT_TIMEOUT_S = 5.0
READ_BYTES = 1 << 16
MAX_READS = 256  # in one turn, so that a flood cannot starve the sensor
RECEIVE_BUFFER_BYTES = 4 << 20
SEND_BUFFER_BYTES = 16 << 10  # small, so that a slow peer gets fresh tracks and not a backlog


class Channel:
    def __init__(self, url: LinkUrl, tls: TlsSettings, *, wait: bool = False) -> None:
        """A missing serial port or a busy address is an error unless `wait`. Absent peers are always awaited."""
        self.url = url
        self.deadline_s = math.inf
        self.down = False
        self.ready = False  # whether `write` would take a message now
        self.datagrams = url.transport in ("udpin", "udpout")
        self._tls = tls_context(tls) if url.transport == "tls" else None
        self._would_block: tuple[type[OSError], ...] = (BlockingIOError,)
        if self._tls is not None:
            import ssl

            self._would_block += (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        self._stream: Any = None
        self._peer: Any = None  # of a datagram socket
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
        return None if self._stream is None else int(self._stream.fileno())

    def service(self, now_s: float) -> list[bytes]:
        """Keeps the channel open, and returns what has arrived."""
        if self._stream is None and now_s >= self.deadline_s:
            self._reopen(now_s)
        if self._unsent:
            self._send(self._unsent)
            self.deadline_s = now_s + POLL_S if self._unsent else self.deadline_s
        received: list[bytes] = []
        try:
            while self._stream is not None and len(received) < MAX_READS:
                received.append(self._receive())
        except self._would_block:
            pass
        except OSError as error:
            self._fail(error)
        return received

    def write(self, message: bytes) -> None:
        """Sends a whole message, or drops it if the channel is not ready."""
        if self.ready:
            self._send(message)

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream, self._unsent, self.ready = None, b"", False

    def _send(self, data: bytes) -> None:
        try:
            if self.datagrams:
                data = data[self._stream.sendto(data, self._peer) :] if self._peer else b""
            elif self.url.transport == "serial":
                data = data[os.write(self._stream.fileno(), data) :]  # pyserial's write waits for room
            else:
                data = data[self._stream.send(data) :]
        except self._would_block:
            pass
        except OSError as error:
            self._fail(error)
            return
        self._unsent, self.ready, self.deadline_s = data, not data, 0.0 if data else math.inf

    def _receive(self) -> bytes:
        data: bytes
        if self.datagrams:
            data, sender = self._stream.recvfrom(READ_BYTES)
            if self.url.transport == "udpin":
                self._peer = sender
            return bytes(data)
        serial = self.url.transport == "serial"
        data = os.read(self._stream.fileno(), READ_BYTES) if serial else self._stream.recv(READ_BYTES)
        if not data:
            raise ConnectionError("closed by the other end")
        return data

    def _fail(self, error: Exception) -> None:
        if not self.down:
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
            self.ready = True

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
        if url.transport in ("tcp", "tls"):
            stream = socket.create_connection((url.host, url.port), CONNECT_TIMEOUT_S)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
            if self._tls is not None:
                stream = self._tls.wrap_socket(stream, server_hostname=url.host)
        else:
            # IPv4 sorts first: ground stations listen there, and a datagram gets no refusal to fall back on.
            family, kind, _, _, address = min(socket.getaddrinfo(url.host, url.port, type=socket.SOCK_DGRAM))
            stream = socket.socket(family, kind)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
            if url.transport == "udpin":
                stream.bind(address)
            else:
                self._peer = address
        stream.setblocking(False)
        return stream


def _cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    if number == errno.EWOULDBLOCK:  # from the lock on a serial port
        return "it is in use by another program"
    return os.strerror(number) if number and number > 0 else str(error)


def tls_context(settings: TlsSettings) -> "ssl.SSLContext":
    import ssl

    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.certificate_file is not None:
            context.load_cert_chain(settings.certificate_file, settings.key_file)
    except OSError as error:
        raise NoctuleError(f"cannot load the files of [link.tls]: {error}") from None
    return context
