"""Puts frames together from packets that may be lost, repeated or out of order, and that ignore frame borders."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

REORDER_PACKETS = 256  # how far a packet may come behind its successors
RESTART_GAP_S = 0.5  # after this long, an earlier sequence number means that the card started afresh


class AdcPacket(NamedTuple):
    t: float
    sequence: int
    offset: int  # of its first byte in the stream
    data: bytes


class Assembled(NamedTuple):
    origin_s: float  # when the first frame since the card's start arrived
    number: int  # counted from that frame
    data: bytes | bytearray
    lost_bytes: int


@dataclass(slots=True)
class _Partial:
    last_sequence: int = 0
    pieces: dict[int, bytes] = field(default_factory=dict)  # by offset in the frame


def assemble(packets: Iterable[AdcPacket], frame_bytes: int) -> Iterator[Assembled]:
    """Every frame of which anything arrived, in order, with zeros for what did not."""
    stream = None
    for packet in packets:
        if stream is None or stream.is_ended_by(packet):
            yield from stream.release(everything=True) if stream else ()
            stream = _Stream(packet, frame_bytes)
        stream.add(packet)
        yield from stream.release(everything=False)
    yield from stream.release(everything=True) if stream else ()


class _Stream:
    def __init__(self, first: AdcPacket, frame_bytes: int) -> None:
        self._frame_bytes = frame_bytes
        self._origin_s = first.t
        self._newest = first
        self._first_frame: int | None = None
        self._next_frame = 0
        self._partials: dict[int, _Partial] = {}

    def is_ended_by(self, packet: AdcPacket) -> bool:
        behind = self._newest.sequence - packet.sequence
        is_late = packet.t - self._newest.t > RESTART_GAP_S
        return (behind > 0 and is_late) or (behind > REORDER_PACKETS and packet.offset == 0)

    def add(self, packet: AdcPacket) -> None:
        if packet.sequence > self._newest.sequence:
            self._newest = packet
        data, (number, start) = packet.data, divmod(packet.offset, self._frame_bytes)
        while data:
            piece, data = data[: self._frame_bytes - start], data[self._frame_bytes - start :]
            if number >= self._next_frame:
                partial = self._partials.setdefault(number, _Partial())
                partial.pieces[start] = piece
                partial.last_sequence = max(partial.last_sequence, packet.sequence)
            number, start = number + 1, 0

    def release(self, everything: bool) -> Iterator[Assembled]:
        """The frames that no late packet can still add to."""
        while self._partials:
            number = min(self._partials)
            if not everything and self._newest.sequence - self._partials[number].last_sequence <= REORDER_PACKETS:
                return
            pieces, data = self._partials.pop(number).pieces, bytearray(self._frame_bytes)
            for start, piece in pieces.items():
                data[start : start + len(piece)] = piece
            self._first_frame = number if self._first_frame is None else self._first_frame
            self._next_frame = number + 1
            lost_bytes = max(self._frame_bytes - sum(map(len, pieces.values())), 0)
            yield Assembled(self._origin_s, number - self._first_frame, data, lost_bytes)
