"""Digi XBee radios in API mode 1 or 2 (escaped): received packets, with the sender's address in hexadecimal."""

import re

from noctule.firmware_bridge.protocols.decoder import Decoded, Decoder
from noctule.firmware_bridge.protocols.gateway import BAUDS, Gateway
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

START = b"\x7e"
ESCAPE_MASK = 0x20
MAX_DATA_BYTES = 512
MAX_WIRE_BYTES = 2 * (MAX_DATA_BYTES + 3)
# By frame type: the bytes of the address, whether RSSI follows it, and where the payload starts.
RECEIVED = {0x80: (8, True, 11), 0x81: (2, True, 5), 0x82: (8, True, 11), 0x83: (2, True, 5), 0x90: (8, False, 12)}
_ESCAPED = re.compile(rb"\x7d[\x5e\x5d\x31\x33]")
_RESERVED = re.compile(rb"[\x7e\x7d\x11\x13]")


class XbeeDecoder(Decoder):
    """Tries each frame in both modes, so the radio's AP setting need not be known."""

    name = "xbee"
    bauds = (9600, *(baud for baud in BAUDS if baud != 9600))
    periodic = False

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._gateway = Gateway(settings.gateway)
        self._buffer = b""
        self._discarded = 0

    def feed(self, data: bytes) -> list[Decoded]:
        buffer, position = self._buffer + data, 0
        decoded: list[Decoded] = []
        # A damaged length must not hold up the frames behind it, so the search goes on past an unfinished frame.
        unfinished: list[int] = []
        while (start := buffer.find(START, position)) >= 0:
            position = start + 1
            wire = buffer[position : position + MAX_WIRE_BYTES]
            content, wire_bytes = _content(wire)
            if content and (content[0] in RECEIVED or not unfinished):
                position += wire_bytes
                self.bad_frames += bool(unfinished)
                unfinished.clear()
                decoded += self._readings(content, self._discarded + position)
            elif wire_bytes > len(wire):
                unfinished.append(start)
            elif not unfinished:
                self.bad_frames += 1
        spent = unfinished[0] if unfinished else len(buffer)
        self._buffer = buffer[spent:]
        self._discarded += spent
        return decoded

    def finish(self) -> list[Decoded]:
        self.bad_frames += bool(self._buffer)
        return []

    def _readings(self, content: bytes, end: int) -> list[Decoded]:
        if content[0] not in RECEIVED:
            return []
        address_bytes, has_rssi, payload_start = RECEIVED[content[0]]
        try:
            dbm = -content[1 + address_bytes] if has_rssi else None
            self.messages += 1
            return self._gateway.packet(content[1 : 1 + address_bytes].hex().upper(), dbm, content[payload_start:], end)
        except (ValueError, LookupError):
            self.bad_frames += 1
            return []


def encode(address: str, dbm: float, payload: bytes = b"", *, escaped: bool = False) -> bytes:
    """A packet received from an address of 4 or 16 hexadecimal digits."""
    content = bytes([0x81 if len(address) == 4 else 0x80, *bytes.fromhex(address), round(-dbm), 0]) + payload
    wire = len(content).to_bytes(2, "big") + content + bytes([~sum(content) & 0xFF])
    return START + (_escape(wire) if escaped else wire)


def _content(wire: bytes) -> tuple[bytes, int]:
    """The checked content after a start byte, and its size on the wire. Without content, the size still hoped for."""
    if wire and wire[0] > MAX_DATA_BYTES >> 8:
        return b"", 0
    plain = _ESCAPED.sub(lambda match: bytes([match[0][1] ^ ESCAPE_MASK]), wire)
    hoped_for = 0
    for candidate in (wire,) if plain == wire else (plain, wire):
        length = int.from_bytes(candidate[:2], "big")
        size = length + 3
        if len(candidate) < 3 or (len(candidate) < size and length <= MAX_DATA_BYTES):
            hoped_for = len(wire) + 1
        elif 0 < length <= MAX_DATA_BYTES and sum(candidate[2:size]) & 0xFF == 0xFF:
            if candidate is wire:
                return wire[2 : size - 1], size
            if wire.startswith(escaped := _escape(plain[:size])):
                return plain[2 : size - 1], len(escaped)
    return b"", len(wire) + 1 if wire.endswith(b"\x7d") and len(wire) < MAX_WIRE_BYTES else hoped_for


def _escape(plain: bytes) -> bytes:
    return _RESERVED.sub(lambda match: bytes([0x7D, match[0][0] ^ ESCAPE_MASK]), plain)
