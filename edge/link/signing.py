"""The key and the times of MAVLink signing."""

import logging
import re
import time
from collections.abc import Hashable
from pathlib import Path

from noctule.firmware_bridge.errors import NoctuleError

log = logging.getLogger(__name__)

EPOCH_S = 1_420_070_400  # 2015-01-01
TICKS_PER_S = 100_000
MIN_RESERVED_TICKS = TICKS_PER_S // 10
MAX_RESERVED_TICKS = 10 * TICKS_PER_S
NEW_STREAM_LAG_TICKS = 60 * TICKS_PER_S  # as the protocol allows

Stream = tuple[int, int, int]  # link id, system and component


def read_key(path: Path) -> bytes:
    """64 hexadecimal digits, or a passphrase, hashed as MAVProxy and Mission Planner do."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not text:
        raise NoctuleError(f"{path}: the signing key is empty")
    return bytes.fromhex(text) if re.fullmatch(r"[0-9a-fA-F]{64}", text) else _sha256(text.encode())


def is_signed(key: bytes, signed: bytes, signature: bytes) -> bool:
    import hmac

    return hmac.compare_digest(_sha256(key + signed)[:6], signature)


def _sha256(data: bytes) -> bytes:
    import hashlib  # which a link without a key never loads

    return hashlib.sha256(data).digest()


def system_ticks() -> int:
    return max(0, int((time.time() - EPOCH_S) * TICKS_PER_S))


class SigningClock:
    """A time that never goes back, even on a board that boots without a date: a file reserves it before it is used."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._ticks = self._stored()
        self._started = self.now()
        self._reserved = 0

    def now(self) -> int:
        return max(self._ticks, system_ticks())

    def advance_to(self, ticks: int) -> None:
        self._ticks = max(self._ticks, ticks)

    def take(self) -> int:
        """The time for one frame."""
        self._ticks = self.now() + 1
        if self._ticks >= self._reserved:
            self._reserve()
        return self._ticks

    def _reserve(self) -> None:
        """The next start skips what is reserved. That is no more than this run has used, so restarts do not add up."""
        first = not self._reserved
        self._reserved = self._ticks + min(max(self._ticks - self._started, MIN_RESERVED_TICKS), MAX_RESERVED_TICKS)
        try:
            if self._reserved > self._stored():  # the node's other links share the file
                self._file.write_bytes(self._reserved.to_bytes(6, "little"))
        except OSError as error:
            if first:
                log.warning("cannot keep the signing time in %s: %s", self._file, error.strerror)

    def _stored(self) -> int:
        return int.from_bytes(self._file.read_bytes()[:6], "little") if self._file.exists() else 0


class ReplayGuard:
    """Each sender's time must rise. Nodes that share a system id are told apart by their run ids."""

    def __init__(self) -> None:
        self._latest: dict[tuple[Stream, Hashable], int] = {}
        self._warned: set[Stream] = set()

    def admits(self, stream: Stream, run_id: Hashable, ticks: int, own_ticks: int) -> bool:
        latest = self._latest.get((stream, run_id))
        if latest is None:
            # A node that restarts goes on from its stream's time, however far behind that is.
            latest = min(own_ticks - NEW_STREAM_LAG_TICKS, self._latest.get((stream, None), own_ticks))
            if ticks <= latest and stream not in self._warned:
                self._warned.add(stream)
                lag_s = (own_ticks - ticks) / TICKS_PER_S
                log.warning("system %d is ignored: it signs with a time %.0f s ago; check both dates", stream[1], lag_s)
        if ticks > latest:
            self._latest[stream, run_id] = ticks
        return ticks > latest
