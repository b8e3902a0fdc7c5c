"""uRAD USB: raw I and Q samples of a triangular sweep, as replies to polls or as rows of text.

Samples are ADC counts about mid-scale. A reply has no sync word, so only a poll tells where it starts.
"""

from collections.abc import Sequence
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import BeatFrame, Floats, Sweep
from noctule.firmware_bridge.protocols.decoder import Decoded, Decoder, LineDecoder
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings, UradSettings

CONFIGURE, POLL, TURN_ON, TURN_OFF, ACKNOWLEDGE = b"\x0e", b"\x0f", b"\x10", b"\x11", b"\xaa"
CONFIGURATION_BYTES = 8
SAMPLE_RATE_HZ = 200e3
BAND_START_MHZ = 24000
FULL_SCALE = 4095
MID_SCALE = 2048
BLOCKS = 4  # I up, I down, Q up, Q down
RAMP_SAMPLES = range(50, 201)
LEAST_ONE_SIDEDNESS = 0.3


class UradDecoder(Decoder):
    """Replies, back to back. Feeding it no bytes says that a poll went out, and that one reply starts here."""

    name = "urad"
    bauds = (1000000,)
    proof = None

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._sweep = sweep(settings.urad)
        self._reply_bytes = BLOCKS * 3 * ((settings.urad.samples + 1) // 2)
        self._buffer = b""
        self._fed = 0
        self._polled = False

    def feed(self, data: bytes) -> list[Decoded]:
        if not data:
            self._polled = True
            return self.finish()
        size, buffer = self._reply_bytes, self._buffer + data
        self._fed += len(data)
        if self._polled and len(buffer) > size:
            self._buffer = buffer[: size + 1]  # spoilt until the next poll
            return []
        ends = range(size, len(buffer) + 1, size)
        self._buffer = buffer[len(ends) * size :]
        self.messages += len(ends)
        return [(self._frame(buffer[end - size : end]), None, self._fed - len(buffer) + end) for end in ends]

    def finish(self) -> list[Decoded]:
        self.bad_frames += bool(self._buffer)
        self._buffer = b""
        return []

    def _frame(self, reply: bytes) -> BeatFrame:
        high, middle, low = np.frombuffer(reply, np.uint8).astype(np.int64).reshape(-1, 3).T
        pairs = np.column_stack((high << 4 | middle >> 4, (middle & 0xF) << 8 | low))
        return _beat_frame(pairs.reshape(BLOCKS, -1)[:, : self.settings.urad.samples], self._sweep)


class UradRowsDecoder(LineDecoder):
    """What uRAD's own scripts save: a row of I up, I down, Q up and Q down for each sweep, then perhaps its time."""

    name = "urad-rows"
    bauds = ()

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._row_length = 0

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        words = line.split()
        samples, extra = divmod(len(words), BLOCKS)
        if samples not in RAMP_SAMPLES or extra > 1:
            raise ValueError("not a sweep")
        counts = np.fromiter(map(float, words[: BLOCKS * samples]), np.float64, BLOCKS * samples)
        time_s = float(words[-1]) if extra else None
        if not (counts.min() >= 0 and counts.max() <= FULL_SCALE and isfinite(time_s or 0)):
            raise ValueError("not ADC counts")
        # A cut row can pass for a shorter sweep, so a new length must come twice.
        expected, self._row_length = self._row_length or len(words), len(words)
        if len(words) < expected:
            raise ValueError("cut short")
        self.messages += 1
        return [(_beat_frame(counts.reshape(BLOCKS, -1), sweep(self.settings.urad, samples)), time_s, end)]


def require_both_channels(frames: Sequence[BeatFrame], settings: UradSettings) -> None:
    """A row of I or Q alone is as long as one of both with half the samples. The settings or the echoes must tell.

    Only I and Q together put the rising ramp's echoes at positive frequencies and the falling one's at negative.
    """
    samples = frames[0].up.shape[1]
    if 2 * samples not in RAMP_SAMPLES or samples == settings.samples:
        return
    ramps = np.array([(f.up[0], f.down[0]) for f in frames if f.down is not None and f.up.shape[1] == samples])
    power = (np.abs(np.fft.fft(np.diff(ramps) * np.hanning(samples - 1))) ** 2).sum(axis=0)
    up, down = power @ np.sign(np.fft.fftfreq(samples - 1))
    if min(up, -down) <= LEAST_ONE_SIDEDNESS * power.sum() / 2:
        raise NoctuleError(
            f"its rows seem to hold only I or only Q, {2 * samples} samples a ramp; save both in one row, I first. "
            f"If they do hold both, set sensor.urad.samples = {samples}"
        )


def sweep(settings: UradSettings, samples: int | None = None) -> Sweep:
    """A ramp lasts as long as its samples."""
    ramp_s = (samples or settings.samples) / SAMPLE_RATE_HZ
    return Sweep(SAMPLE_RATE_HZ, settings.bandwidth_mhz * 1e6 / ramp_s, settings.start_mhz * 1e6)


def start_commands(settings: UradSettings) -> tuple[bytes, bytes]:
    """Turn on, then sweep a triangle and send I and Q alone. Each is acknowledged."""
    triangular, one_target, range_limit_m, margin_db, i_and_q = 3, 1, 100, 10, 0b00011000
    fields = (
        (triangular, 3),
        (settings.start_mhz - BAND_START_MHZ, 8),
        (settings.bandwidth_mhz, 8),
        (settings.samples, 8),
        (one_target, 3),
        (range_limit_m, 8),
        (0, 4),  # no moving-target filter, the lowest movement threshold
        (margin_db, 5),
        (1, 1),
        (i_and_q, 8),
    )
    bits = "".join(f"{value:0{width}b}" for value, width in fields)
    body = int(bits, 2).to_bytes(CONFIGURATION_BYTES - 1, "big")
    return TURN_ON, CONFIGURE + body + bytes([sum(body) & 0xFF])


def encode(frame: BeatFrame) -> bytes:
    """The reply to one poll. Samples are rounded, and clipped to the ADC's range."""
    if frame.down is None:
        raise ValueError("a uRAD sends both ramps of a triangular sweep")
    ramps = np.stack((frame.up[0], frame.down[0]))
    counts = np.clip(np.rint(np.concatenate((ramps.real, ramps.imag))) + MID_SCALE, 0, FULL_SCALE).astype(np.int64)
    first, second = np.pad(counts, ((0, 0), (0, counts.shape[1] % 2))).reshape(-1, 2).T
    return np.column_stack((first >> 4, (first & 0xF) << 4 | second >> 8, second & 0xFF)).astype(np.uint8).tobytes()


def _beat_frame(blocks: Floats | NDArray[np.int64], ramp: Sweep) -> BeatFrame:
    ramps = (blocks[:2] + 1j * blocks[2:] - MID_SCALE * (1 + 1j)).astype(np.complex128, copy=False)
    return BeatFrame(None, ramp, ramps[:1], ramps[1:])
