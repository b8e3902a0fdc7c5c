"""What every protocol's decoder offers: bytes go in, frames come out, and the caller owns the port and the clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from math import nan
from typing import ClassVar, TypeAlias

from noctule.firmware_bridge.frames import Frame
from noctule.firmware_bridge.protocols._lines import split_lines
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

# A frame, the sensor's own time stamp in seconds if it sent one, and the offset in the stream just past the frame.
Decoded: TypeAlias = tuple[Frame, float | None, int]

MAX_LINE_BYTES = 16384


class Decoder(ABC):
    """Takes a stream in pieces of any size. Damage is counted and skipped; no input makes it raise."""

    name: ClassVar[str]
    bauds: ClassVar[tuple[int, ...]]  # the likeliest first
    proof: ClassVar[int | None] = 1  # messages that identify the protocol; None if nothing can
    periodic: ClassVar[bool] = True  # sends all the time, so that silence is a fault
    rate_hz: ClassVar[float | None] = None  # where the sensor has only one

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        self.settings = settings
        self.profile = profile
        self.messages = 0  # well-formed ones, whether or not they held a frame
        self.bad_frames = 0
        self.missing_bytes = 0  # of a long frame that has begun, if the decoder can tell
        self.frozen = False  # whether all that the sensor reports is left over from earlier
        self.arrival_s = nan  # of the bytes being fed, on the host's clock; NaN in a file, where a frame can wait

    @abstractmethod
    def feed(self, data: bytes) -> list[Decoded]:
        """The frames that `data` completes."""

    def finish(self) -> list[Decoded]:
        """What the end of the stream completes."""
        return []


class LineDecoder(Decoder):
    """The base of text protocols. Lines end in CR, LF or both."""

    max_line_bytes: ClassVar[int] = MAX_LINE_BYTES

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._unfinished = b""
        self._fed = 0
        self._wanted: Callable[[bytes], object] | None = None  # a quick test, where most lines are of no use

    @abstractmethod
    def parse(self, line: bytes, end: int) -> list[Decoded]:
        """The frames of one line. Raises `ValueError` or `LookupError` if it is damaged."""

    def feed(self, data: bytes) -> list[Decoded]:
        offset, self._fed = self._fed - len(self._unfinished), self._fed + len(data)
        lines, too_long, self._unfinished = split_lines(
            self._unfinished + data, offset, self.max_line_bytes, self._wanted
        )
        self.bad_frames += too_long
        decoded: list[Decoded] = []
        for line, end in lines:
            try:
                decoded += self.parse(line, end)
            except (ValueError, LookupError):
                self.bad_frames += 1
        return decoded

    def finish(self) -> list[Decoded]:
        return self.feed(b"\n")
