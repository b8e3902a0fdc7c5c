"""RSSI readings between nodes, one JSON object a datagram."""

from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.protocols.rssi_text import decode_json, encode_json


class RssiLink(ChannelLink):
    """`udpout` sends the node's readings; `udpin` takes other nodes' as of their arrival, so no clocks need agree."""

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        if url.transport not in ("udpin", "udpout"):
            raise NoctuleError(f"link {url.text!r}: readings travel over udpout, udpin or MQTT")
        super().__init__(url, context)
        self.sends_rssi, self.receives_rssi = url.transport == "udpout", url.transport == "udpin"

    def forward(self, t: float, frame: Input) -> None:
        if self.sends_rssi and isinstance(frame, RssiReading):
            self.channel.write(encode_json(frame))

    def receive(self, data: bytes, now_s: float) -> list[tuple[float, Input]]:
        if not self.receives_rssi:
            return []
        sent = decode_json(data)
        self.bad_frames += sent is None
        return [(now_s, sent[0])] if sent else []
