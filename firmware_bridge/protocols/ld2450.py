"""Hi-Link LD2450: up to three targets a frame, with no counter or checksum."""

import struct
from math import nan

import numpy as np

from noctule.firmware_bridge.frames import PointFrame
from noctule.firmware_bridge.protocols.decoder import Decoded, Decoder
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

HEAD = b"\xaa\xff\x03\x00"
TAIL = b"\x55\xcc"
SLOTS = 3
SLOT = struct.Struct("<4H")  # x in mm, y in mm, speed in cm/s, resolution in mm
FRAME_BYTES = len(HEAD) + SLOTS * SLOT.size + len(TAIL)
POSITIVE = 0x8000  # the sign bit, which is set for positive values
RESOLUTION_MM = 320


class Ld2450Decoder(Decoder):
    """A slot can go on repeating its last target after that has left. Readings of someone who sits still wander."""

    name = "ld2450"
    bauds = (256000, 115200, 9600, 19200, 38400, 57600, 230400, 460800)
    rate_hz = 10.0

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._buffer = b""
        self._discarded = 0
        self._repeats: dict[tuple[int, int, int], int] = {}  # by content, as targets change slots
        self._most_repeats = settings.silence_s * (settings.rate_hz or self.rate_hz)

    def feed(self, data: bytes) -> list[Decoded]:
        buffer, position = self._buffer + data, 0
        decoded: list[Decoded] = []
        while 0 <= (start := buffer.find(HEAD, position)) <= len(buffer) - FRAME_BYTES:
            position = start + FRAME_BYTES
            if buffer.endswith(TAIL, start, position):
                frame = self._frame(buffer[start + len(HEAD) : position - len(TAIL)])
                self.messages += not self.frozen
                decoded.append((frame, None, self._discarded + position))
            else:
                self.bad_frames += 1
                position = start + 1
        spent = max(position, len(buffer) - FRAME_BYTES + 1)
        self._buffer = buffer[spent:]
        self._discarded += spent
        return decoded

    def finish(self) -> list[Decoded]:
        self.bad_frames += HEAD in self._buffer
        return []

    def _frame(self, slots: bytes) -> PointFrame:
        x_scale = -1e3 if self.settings.ld2450.flip_x else 1e3
        speed_scale = -1e2 if self.settings.ld2450.flip_speed else 1e2
        targets = ((_signed(x), _signed(y), _signed(speed)) for x, y, speed, _ in SLOT.iter_unpack(slots))
        present = [target for target in targets if target[0] or target[1]]
        self._repeats = repeats = {target: self._repeats.get(target, -1) + 1 for target in present}
        fresh = [target for target in present if repeats[target] < self._most_repeats]
        self.frozen = bool(present) and not fresh
        points = [(x / x_scale, y / 1e3, 0.0, speed / speed_scale, nan) for x, y, speed in fresh]
        return PointFrame(None, np.array(points).reshape(-1, 5), measures_elevation=False)


def encode(frame: PointFrame) -> bytes:
    """The first three points as targets."""
    targets = np.nan_to_num(frame.points[:SLOTS, [0, 1, 3]]) * (1e3, 1e3, 1e2)
    slots = b"".join(SLOT.pack(*map(_raw, target), RESOLUTION_MM) for target in targets)
    return HEAD + slots.ljust(SLOTS * SLOT.size, b"\0") + TAIL


def _signed(raw: int) -> int:
    return raw - POSITIVE if raw >= POSITIVE else -raw


def _raw(value: float) -> int:
    return min(round(abs(value)), POSITIVE - 1) + (POSITIVE if value >= 0 else 0)
