"""A recording or a table as the bytes that a sensor would send."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from noctule.edge.config import Settings
from noctule.edge.readers.inputs import read_inputs
from noctule.firmware_bridge.errors import NoctuleError, UnknownCaptureError
from noctule.firmware_bridge.faults import Chunk
from noctule.firmware_bridge.frames import Fix, RssiReading
from noctule.firmware_bridge.protocols import nmea, rssi_text
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.recordings import read_capture


class SensorBytes(NamedTuple):
    protocol: str
    chunks: Iterator[Chunk]
    profile: RadarProfile | None = None


def read_playback(path: Path, settings: Settings) -> SensorBytes:
    """A table's readings are sent as a gateway's JSON lines, and its latitudes and longitudes as NMEA."""
    try:
        capture = read_capture(path, settings.sensor)
        return SensorBytes(capture.protocol, capture.chunks(), capture.profile)
    except UnknownCaptureError:
        rows = iter(read_inputs(path, settings))
    head = list(islice(rows, 1))
    rows = chain(head, rows)
    if head and isinstance(head[0][1], Fix):
        return SensorBytes("nmea", ((t, nmea.encode(fix, t)) for t, fix in rows if isinstance(fix, Fix)))
    if head and isinstance(head[0][1], RssiReading):
        readings = ((t, each) for t, each in rows if isinstance(each, RssiReading))
        return SensorBytes("json", ((t, rssi_text.encode_json(each, t)) for t, each in readings))
    raise NoctuleError(f"{path}: of tables, only RSSI logs and GPS fixes can be played; `noctule track` reads this")
