"""A serial bridge's TCP or UDP, and gpsd."""

import os
import socket
from math import inf

import msgspec

from noctule.edge.config import Settings
from noctule.edge.link import tcp
from noctule.edge.link.udp import MAX_DATAGRAM_BYTES, UdpServer
from noctule.edge.link.urls import LinkUrl
from noctule.edge.transports.base import Transport
from noctule.firmware_bridge.errors import NoctuleError, SensorLostError
from noctule.firmware_bridge.sensor import MAX_DRAIN_BYTES
from noctule.firmware_bridge.settings import SensorSettings

CONNECT_TIMEOUT_S = 5.0
MAX_AWAITED_BYTES = 4096  # so that a damaged length holds up few frames
MAX_DATAGRAMS = 1024  # in one read, so that a flood cannot starve the node
GPSD_REQUESTS: dict[str, dict[str, int]] = {"gpsd": {"json": True}, "nmea": {"nmea": True}, "ubx": {"raw": 2}}


class TcpTransport(Transport):
    _request = b""
    _low_water_bytes = 1

    def open(self) -> None:
        try:
            connection = socket.create_connection((self.address.host, self.address.port), CONNECT_TIMEOUT_S)
        except OSError as error:
            raise _lost(self.address, error) from None
        self._socket, self._buffer = connection, memoryview(bytearray(MAX_DRAIN_BYTES))
        try:
            tcp.tune(connection)
            connection.sendall(self._request)
        except OSError as error:
            connection.close()
            raise _lost(self.address, error) from None
        connection.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self, now_s: float) -> bytes:
        try:
            count = self._socket.recv_into(self._buffer)
        except BlockingIOError:
            return b""
        except OSError as error:
            raise _lost(self.address, error) from None
        if not count:
            raise SensorLostError(f"{self.address.text}: the other end closed the connection")
        return bytes(self._buffer[:count])

    def expect(self, missing_bytes: int) -> None:
        """A bridge sends a frame in dozens of pieces, and waking for each would cost more than tracking."""
        if (size_bytes := min(missing_bytes, MAX_AWAITED_BYTES) or 1) != self._low_water_bytes:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size_bytes)
            self._low_water_bytes = size_bytes

    def close(self) -> None:
        self._socket.close()


class GpsdTransport(TcpTransport):
    def __init__(self, address: LinkUrl, sensor: SensorSettings, settings: Settings) -> None:
        super().__init__(address, sensor, settings)
        self.protocol = sensor.protocol or "gpsd"
        if self.protocol not in GPSD_REQUESTS:
            raise NoctuleError(f"{address.text}: the protocol must be one of {', '.join(GPSD_REQUESTS)}, or unset")
        device = {"device": address.topic} if address.topic else {}
        self._request = b"?WATCH=%s\n" % msgspec.json.encode({"enable": True, **GPSD_REQUESTS[self.protocol], **device})
        self.advice = f"gpsd reports no receiver{' of that name' if device else ''}; see what `gpspipe -w` prints"


class UdpTransport(Transport):
    """Hears any number of gateways, but only one host's radar or receiver at a time, as two would be mixed up."""

    def __init__(self, address: LinkUrl, sensor: SensorSettings, settings: Settings) -> None:
        super().__init__(address, sensor, settings)
        self.advice = "the sender must name this machine and port, and no firewall may be in the way"
        self._silence_s = sensor.silence_s
        self._host, self._heard_s = "", -inf
        self._strangers = 0

    @property
    def dropped(self) -> int:
        return self._strangers

    def open(self) -> None:
        try:
            self._server = UdpServer(self.address, max_clients=0)
        except OSError as error:
            raise _lost(self.address, error) from None

    def fileno(self) -> int:
        return self._server.fileno()

    def receive(self, now_s: float) -> bytes:
        data = bytearray()
        for _ in range(MAX_DATAGRAMS):
            try:
                datagram = self._server.recv(MAX_DATAGRAM_BYTES)
            except BlockingIOError:
                break
            host = self._server.sender[0]
            if self.one_sender and host != self._host and now_s < self._heard_s + self._silence_s:
                self._strangers += 1
                continue
            self._host, self._heard_s = host, now_s
            data += datagram + b"\n" if _is_unended_line(datagram) else datagram
            if len(data) >= MAX_DRAIN_BYTES:
                break
        return bytes(data)

    def close(self) -> None:
        self._server.close()


def _is_unended_line(datagram: bytes) -> bool:
    """Programs send a JSON object or a sentence alone. A bridge cuts lines anywhere, so only a whole one is ended."""
    is_object = datagram[:1] + datagram[-1:] == b"{}" and datagram.count(b"{") == datagram.count(b"}")
    is_sentence = datagram[:1] + datagram[-3:-2] == b"$*"
    return (is_object or is_sentence) and datagram.decode(errors="surrogateescape").isprintable()


def _lost(address: LinkUrl, error: OSError) -> SensorLostError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
    return SensorLostError(f"{address.text}: {cause[0].lower()}{cause[1:]}")
