"""Predictions as JSON Lines over a channel."""

from collections import deque

import msgspec

from noctule.edge.core.predictions import Prediction, to_json
from noctule.edge.link.base import ChannelLink, LinkContext
from noctule.edge.link.udp import MAX_DATAGRAM_BYTES
from noctule.edge.link.urls import LinkUrl
from noctule.edge.measurements import Input


class JsonLink(ChannelLink):
    """A frame that was begun is finished. Of those that come meanwhile, the newest goes next."""

    def __init__(self, url: LinkUrl, context: LinkContext) -> None:
        super().__init__(url, context)
        self._lines: deque[bytes] = deque()
        self._next: Prediction | None = None

    def service(self, now_s: float) -> list[tuple[float, Input]]:
        inputs = super().service(now_s)
        self._send()
        return inputs

    def publish(self, prediction: Prediction, now_s: float) -> None:
        self._next = prediction
        self._send()

    def _send(self) -> None:
        while self.channel.ready:
            if self._lines:
                self.channel.write(self._lines.popleft())
            elif self._next is not None:
                line, self._next = to_json(self._next), None
                self._lines.extend(split_line(line, MAX_DATAGRAM_BYTES) if self.channel.datagrams else [line])
            else:
                break
        if self.channel.down:
            self._lines.clear()
            self._next = None


def split_line(line: bytes, max_bytes: int) -> list[bytes]:
    """Whole lines that share the tracks among them. Each of several says which `part` it is, of how many `parts`."""
    if len(line) <= max_bytes:
        return [line]
    fields = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    tracks = msgspec.json.decode(fields["tracks"], type=list[msgspec.Raw])

    def encode(share: list[msgspec.Raw], part: int, parts: int) -> bytes:
        return msgspec.json.encode({**fields, "tracks": share, "part": part, "parts": parts}) + b"\n"

    room_bytes = max_bytes - len(encode([], len(tracks), len(tracks)))
    count = max(1, room_bytes // (max(map(len, tracks)) + len(",")))
    shares = [tracks[start : start + count] for start in range(0, len(tracks), count)]
    return [encode(share, part, len(shares)) for part, share in enumerate(shares, 1)]
