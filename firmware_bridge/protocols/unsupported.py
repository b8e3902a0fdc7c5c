"""Sensors that can be told from their bytes, but not read: naming them spares the user a search for bad wiring."""

import re
from itertools import accumulate

from noctule.firmware_bridge.protocols.ti import MAGIC

MIN_MESSAGES = 2
MAX_UBX_PAYLOAD_BYTES = 4096
MAX_UBX_TRIES = 256
ONLY_UBX = "this receiver sends only UBX; turn NMEA on"
PRESENCE_SENSOR = (
    "this is a Hi-Link presence sensor, such as the LD2410 or LD2420, which gives no bearing and is not supported; "
    "the LD2450 is"
)
UNKNOWN_TI_LAYOUT = (
    "this is a TI radar, but its frames are all damaged, or in a layout that Noctule cannot tell for certain; "
    "docs/sensors.md lists the firmware that it reads"
)
_UBX_HEADER = re.compile(rb"\xb5\x62..(..)", re.DOTALL)
_NMEA_POSITION = re.compile(rb"\$[A-Z]{2}(?:GGA|GNS|RMC|GLL),")
# The family's binary report, and the text that an LD2420 prints as it comes from the factory.
_PRESENCE_REPORT = re.compile(
    rb"\xf4\xf3\xf2\xf1.\0.{1,255}?\xf8\xf7\xf6\xf5|(?<![^\n])(?:ON\r\nRange \d+|OFF)\r\n", re.DOTALL
)


def why_unsupported(data: bytes) -> str | None:
    """What sent these bytes, in which no protocol was recognised, and what to do. None if that is unknown too."""
    if data.count(MAGIC) >= MIN_MESSAGES:
        return UNKNOWN_TI_LAYOUT
    if len(_PRESENCE_REPORT.findall(data)) >= MIN_MESSAGES:
        return PRESENCE_SENSOR
    return ONLY_UBX if _holds_ubx(data) and not _NMEA_POSITION.search(data) else None


def _holds_ubx(data: bytes) -> bool:
    """One message is proof, as it has a sync word and a checksum."""
    for _, header in zip(range(MAX_UBX_TRIES), _UBX_HEADER.finditer(data), strict=False):
        payload_bytes = int.from_bytes(header[1], "little")
        if payload_bytes <= MAX_UBX_PAYLOAD_BYTES:
            end = header.end() + payload_bytes
            body = data[header.start() + 2 : end]
            if data[end : end + 2] == bytes((sum(body) & 0xFF, sum(accumulate(body)) & 0xFF)):
                return True
    return False
