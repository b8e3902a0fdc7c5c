"""MAVLink framing and signing, through pymavlink's generated code. No socket or port is touched here."""

import hashlib
import logging
import re
import time
from pathlib import Path
from typing import Any

from pymavlink.dialects.v20 import common

from noctule.edge.link._tunnel import frame_tunnels
from noctule.edge.link.payload import PAYLOAD_BYTES
from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

NODE_COMPONENT = common.MAV_COMP_ID_ONBOARD_COMPUTER
SIGNING_EPOCH_S = 1_420_070_400  # 2015-01-01
SIGNING_TICKS_PER_S = 100_000
RESERVED_S = 30  # of signing time, noted on disk before it is used


class _Parser(common.MAVLink):  # type: ignore[misc]
    def check_signature(self, frame: bytearray, system: int, component: int) -> bool:
        """pymavlink keeps a frame's time before it checks the key, so one forgery would lock a sender out."""
        times, stream = self.signing.stream_timestamps, (frame[-13], system, component)
        before = times.get(stream)
        if super().check_signature(frame, system, component):
            return True
        times.pop(stream, None)
        if before is not None:
            times[stream] = before
        return False


class Mavlink:
    """One end of one link. With a key it signs all it packs, and drops what is not signed with that key."""

    def __init__(self, system_id: int = 1, key_file: Path | None = None) -> None:
        self.bad_frames = 0
        self._codec = _Parser(None, system_id, NODE_COMPONENT)
        self._codec.robust_parsing = True
        self._time_file = None if key_file is None else key_file.with_name(f"{key_file.name}.time")
        self._reserved = 0
        if key_file is not None:
            signing = self._codec.signing
            signing.secret_key, signing.sign_outgoing = _read_key(key_file), True
            signing.timestamp = _clock_ticks()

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
        self.bad_frames += sum(message.get_msgId() == common.MAVLINK_MSG_ID_BAD_DATA for message in messages)
        if datagram and codec.buf_len():
            codec.buf, codec.buf_index = bytearray(), 0
            self.bad_frames += 1
        # pymavlink checks neither the checksum nor the signature of a message from another dialect.
        return [message for message in messages if message.get_msgId() in common.mavlink_map]

    def pack(self, message: Any, *, version_1: bool = False) -> bytes:
        codec = self._codec
        if self._time_file is not None:
            self._advance_signing_time(self._time_file)
        frame: bytes = message.pack(codec, force_mavlink1=version_1 and self._time_file is None)
        codec.seq = (codec.seq + 1) % 256
        return frame

    def tunnel(self, payload_type: int, payload: bytes) -> bytes:
        return self.tunnels([(payload_type, payload)])

    def tunnels(self, messages: list[tuple[int, bytes]]) -> bytes:
        """Broadcasts, which autopilots and routers forward without having heard the ground station."""
        codec = self._codec
        if self._time_file is None:
            frames = frame_tunnels(messages, codec.seq, codec.srcSystem, NODE_COMPONENT)
            codec.seq = (codec.seq + len(messages)) % 256
            return frames
        return b"".join(
            self.pack(common.MAVLink_tunnel_message(0, 0, kind, len(payload), payload.ljust(PAYLOAD_BYTES, b"\0")))
            for kind, payload in messages
        )

    def _advance_signing_time(self, time_file: Path) -> None:
        """Receivers refuse a time that goes back, as a board's does when it boots without a clock."""
        signing = self._codec.signing
        if not self._reserved and time_file.exists():
            signing.timestamp = max(signing.timestamp, int.from_bytes(time_file.read_bytes()[:6], "little"))
        signing.timestamp = max(signing.timestamp, _clock_ticks())
        if signing.timestamp >= self._reserved:
            first = not self._reserved
            self._reserved = signing.timestamp + RESERVED_S * SIGNING_TICKS_PER_S
            try:
                time_file.write_bytes(self._reserved.to_bytes(6, "little"))
            except OSError as error:
                if first:
                    log.warning("cannot keep the signing time in %s: %s", time_file, error.strerror)


def _clock_ticks() -> int:
    return max(0, int((time.time() - SIGNING_EPOCH_S) * SIGNING_TICKS_PER_S))


def _read_key(path: Path) -> bytes:
    """64 hexadecimal digits, or a passphrase, hashed as MAVProxy and Mission Planner do."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not text:
        raise NoctuleError(f"{path}: the signing key is empty")
    return bytes.fromhex(text) if re.fullmatch(r"[0-9a-fA-F]{64}", text) else hashlib.sha256(text.encode()).digest()
