"""MAVLink framing and signing, through pymavlink's generated code. No socket or port is touched here."""

import logging
from pathlib import Path
from typing import Any

from noctule.edge.link import signing
from noctule.edge.link._tunnel import frame_tunnels
from noctule.edge.link.dialect import dialect
from noctule.edge.link.payload import PAYLOAD_BYTES, TRACK

log = logging.getLogger(__name__)

NODE_COMPONENT = dialect.MAV_COMP_ID_ONBOARD_COMPUTER
_TUNNEL_BYTES, _SIGNING_BYTES = 17, 13
_LINK_ID, _TIME, _SIGNATURE = -_SIGNING_BYTES, slice(-12, -6), slice(-6, None)  # in a signed frame
_OUR_PAYLOAD_TYPES = range(TRACK, TRACK + 0xFF)
_RUN_ID = slice(2, 6)  # in each of those payloads


class _Parser(dialect.MAVLink):  # type: ignore[misc]
    key_has_fitted = False  # since the last TUNNEL frame that was refused

    def check_signature(self, frame: bytearray, system: int, component: int) -> bool:
        """The key alone. pymavlink keeps a frame's time before it checks the key, and holds every sender to it."""
        right = signing.is_signed(self.signing.secret_key, bytes(frame[: _SIGNATURE.start]), bytes(frame[_SIGNATURE]))
        self.key_has_fitted |= right
        return right


def tunnelled(tunnel: Any) -> tuple[int, bytes]:
    """A TUNNEL message's payload, after its type."""
    return tunnel.payload_type, bytes(tunnel.payload[: tunnel.payload_length])


class Mavlink:
    """One end of one link. With a key it signs all it packs, and drops what is not signed with that key."""

    def __init__(self, system_id: int = 1, key_file: Path | None = None, *, knows_date: bool = False) -> None:
        """New senders are judged by the system's date if `knows_date`, and otherwise by this end's signing time."""
        self.bad_frames = 0
        self.wrongly_signed = 0  # TUNNEL frames under another key or none, but for one among good ones, which is noise
        self._codec = _Parser(None, system_id, NODE_COMPONENT)
        self._codec.robust_parsing = True
        self._knows_date = knows_date
        self._warned = False
        self._replays = signing.ReplayGuard()
        self._clock: signing.SigningClock | None = None
        if key_file is not None:
            self._codec.signing.secret_key, self._codec.signing.sign_outgoing = signing.read_key(key_file), True
            self._codec.signing.allow_unsigned_callback = self._refuse_unsigned
            self._clock = signing.SigningClock(key_file.with_name(f"{key_file.name}.time"))

    @property
    def tunnel_bytes(self) -> int:
        """What a TUNNEL frame adds to its payload."""
        return _TUNNEL_BYTES + (0 if self._clock is None else _SIGNING_BYTES)

    @property
    def system_id(self) -> int:
        return int(self._codec.srcSystem)

    @system_id.setter
    def system_id(self, value: int) -> None:
        self._codec.srcSystem = value

    def parse(self, data: bytes, *, datagram: bool = False) -> list[Any]:
        """A stream's frame may span calls. A datagram's may not, so a cut one spoils no other."""
        codec = self._codec
        messages = codec.parse_buffer(data) or []
        self.bad_frames += sum(message.get_msgId() == dialect.MAVLINK_MSG_ID_BAD_DATA for message in messages)
        if datagram and codec.buf_len():
            codec.buf, codec.buf_index = bytearray(), 0
            self.bad_frames += 1
        # pymavlink checks neither the checksum nor the signature of a message from another dialect.
        known = [message for message in messages if message.get_msgId() in dialect.mavlink_map]
        return known if self._clock is None else [message for message in known if self._is_new(message, self._clock)]

    def pack(self, message: Any, *, version_1: bool = False) -> bytes:
        codec = self._codec
        if self._clock is not None:
            codec.signing.timestamp = self._clock.take()
        frame: bytes = message.pack(codec, force_mavlink1=version_1 and self._clock is None)
        codec.seq = (codec.seq + 1) % 256
        return frame

    def tunnel(self, payload_type: int, payload: bytes) -> bytes:
        return self.tunnels([(payload_type, payload)])

    def tunnels(self, messages: list[tuple[int, bytes]]) -> bytes:
        """Broadcasts, which an autopilot forwards to each link on which it has heard someone."""
        codec = self._codec
        if self._clock is None:
            frames = frame_tunnels(messages, codec.seq, codec.srcSystem, NODE_COMPONENT)
            codec.seq = (codec.seq + len(messages)) % 256
            return frames
        return b"".join(
            self.pack(dialect.MAVLink_tunnel_message(0, 0, kind, len(payload), payload.ljust(PAYLOAD_BYTES, b"\0")))
            for kind, payload in messages
        )

    def _refuse_unsigned(self, _codec: Any, message_id: int) -> bool:
        """pymavlink asks this of a wrong signature too."""
        if message_id == dialect.MAVLINK_MSG_ID_TUNNEL:
            self.wrongly_signed += not self._codec.key_has_fitted
            self._codec.key_has_fitted = False
        if message_id == dialect.MAVLINK_MSG_ID_HEARTBEAT and not self._warned:  # radios never sign their own reports
            self._warned = True
            log.warning("a MAVLink sender is ignored, as it does not sign with the key in link.signing_key_file")
        return False

    def _is_new(self, message: Any, clock: signing.SigningClock) -> bool:
        frame, kind = message.get_msgbuf(), message.get_type()
        sender, ticks = (message.get_srcSystem(), message.get_srcComponent()), int.from_bytes(frame[_TIME], "little")
        ours = kind == "TUNNEL" and message.payload_type in _OUR_PAYLOAD_TYPES
        run_id = bytes(message.payload[_RUN_ID]) if ours else None
        own_ticks = signing.system_ticks() if self._knows_date else clock.now()
        if not self._replays.admits((frame[_LINK_ID], *sender), run_id, ticks, own_ticks):
            self.bad_frames += kind != "HEARTBEAT"  # those of nodes that share a system id look like replays
            return False
        if sender == (self.system_id, dialect.MAV_COMP_ID_AUTOPILOT1):  # it has the date from GPS
            clock.advance_to(ticks)
        return True
