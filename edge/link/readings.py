"""RSSI readings between nodes, one JSON object a datagram or MQTT message."""

from typing import Annotated

import msgspec

from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input
from noctule.edge.pose.settings import Latitude, Longitude, Metres
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading

MAX_READING_BYTES = 1024


class _Reading(msgspec.Struct, omit_defaults=True):
    anchor: str
    tag: str
    dbm: Annotated[float, msgspec.Meta(ge=-200, le=200)]
    position: tuple[Metres, Metres, Metres | None] | None = None
    geodetic: tuple[Latitude, Longitude, Metres | None] | None = None


def pack_reading(reading: RssiReading) -> bytes:
    places = (reading.anchor_position, reading.anchor_geodetic)
    return msgspec.json.encode(_Reading(reading.anchor, reading.tag, reading.dbm, *places))


def unpack_reading(data: bytes) -> RssiReading | None:
    """None for anything that is not a reading."""
    try:
        sent = msgspec.json.decode(data[:MAX_READING_BYTES], type=_Reading)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    position, geodetic = (
        place and (place[0], place[1], float("nan") if place[2] is None else place[2])
        for place in (sent.position, sent.geodetic)
    )
    return RssiReading(sent.anchor, sent.tag, sent.dbm, position, geodetic)


class RssiLink(ChannelLink):
    """`udpout` sends the node's readings; `udpin` takes other nodes' as of their arrival, so no clocks need agree."""

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        if url.transport not in ("udpin", "udpout"):
            raise NoctuleError(f"link {url.text!r}: readings travel over udpout, udpin or MQTT")
        super().__init__(url, context)
        self.sends_rssi, self.receives_rssi = url.transport == "udpout", url.transport == "udpin"

    def forward(self, t: float, frame: Input) -> None:
        if self.sends_rssi and isinstance(frame, RssiReading):
            self.channel.write(pack_reading(frame))

    def receive(self, data: bytes, now_s: float) -> list[tuple[float, Input]]:
        reading = unpack_reading(data)
        self.bad_frames += reading is None
        return [] if reading is None else [(now_s, reading)]
