"""A live sensor's bytes and arrival times to dated frames. It does no I/O, so a recording decodes as it did live."""

from collections import deque

from noctule.firmware_bridge.frames import BeatFrame, Frame, PointFrame
from noctule.firmware_bridge.live_clock import LiveClock
from noctule.firmware_bridge.protocols import Recogniser, named
from noctule.firmware_bridge.protocols.decoder import Decoder
from noctule.firmware_bridge.protocols.unsupported import why_unsupported
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

MAX_BACKLOG_BYTES = 1 << 19
MAX_BACKLOG_S = 10.0
MAX_UNREAD_BYTES = 1 << 15
RADAR_FRAMES = (PointFrame, BeatFrame)


class Stream:
    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        self._settings = settings
        self._profile = profile
        protocol = settings.protocol or ("ti" if profile else None)
        self.decoder: Decoder | None = named(protocol)(settings, profile) if protocol else None
        self.good_frames = 0
        self.heard_s: float | None = None  # when the sensor last said something new
        self._is_repeating = False
        self._repeats = 0
        self._unread = bytearray()  # the latest bytes since the sensor last said something new
        self._recogniser = None if protocol else Recogniser(settings)
        self._backlog: deque[tuple[float, bytes]] = deque()
        self._backlog_bytes = 0
        self._clock = LiveClock(stated_period_s(settings, profile))
        self._last_content: tuple[int | None, bytes] | None = None
        self._changed_s = 0.0

    @property
    def bad_frames(self) -> int:
        return self._repeats + (self.decoder.bad_frames if self.decoder else 0)

    @property
    def messages(self) -> int:
        """Well-formed ones, also while they are too few to tell the protocol."""
        counter = self.decoder or self._recogniser
        return counter.messages if counter else 0

    @property
    def frozen(self) -> bool:
        return self._is_repeating or (self.decoder is not None and self.decoder.frozen)

    @property
    def unsupported(self) -> str | None:
        """Why no frames come, if the bytes are those of a known sensor that cannot be read."""
        return why_unsupported(bytes(self._unread))

    def feed(self, now_s: float, data: bytes) -> list[tuple[float, Frame]]:
        decoder = self.decoder
        if decoder is None:
            self._keep_unread(data)
            return self._recognise(now_s, data)
        old_news = decoder.messages - self._repeats
        decoder.arrival_s = now_s
        decoded = [each for each in decoder.feed(data) if self._is_new(each[0], now_s)]
        if decoder.messages - self._repeats > old_news:
            self.heard_s = now_s
            self._unread.clear()
        else:
            self._keep_unread(data)
        if not decoded:
            return []
        self.good_frames += len(decoded)
        for frame, _, _ in decoded:
            if isinstance(frame, PointFrame):
                frame.profile = self._profile
        return self._clock.stamp(decoded, now_s, 1 / decoder.rate_hz if decoder.rate_hz else 0.0)

    def _keep_unread(self, data: bytes) -> None:
        self._unread += data
        del self._unread[:-MAX_UNREAD_BYTES]

    def _recognise(self, now_s: float, data: bytes) -> list[tuple[float, Frame]]:
        """Keeps the bytes until their protocol is known, so that the first frames are not lost."""
        backlog = self._backlog
        while backlog and (self._backlog_bytes > MAX_BACKLOG_BYTES or backlog[0][0] < now_s - MAX_BACKLOG_S):
            self._backlog_bytes -= len(backlog.popleft()[1])
        backlog.append((now_s, data))
        self._backlog_bytes += len(data)
        protocol = self._recogniser and self._recogniser.feed(data)
        if not protocol:
            return []
        self.decoder, self._recogniser, self._backlog = protocol(self._settings, self._profile), None, deque()
        self._unread.clear()
        return [frame for arrival_s, piece in backlog for frame in self.feed(arrival_s, piece)]

    def _is_new(self, frame: Frame, now_s: float) -> bool:
        """False for a frozen radar's repeats. Without a counter, a target may keep quite still for a moment."""
        if not isinstance(frame, RADAR_FRAMES):
            return True
        number, values = frame.number, (frame.points if isinstance(frame, PointFrame) else frame.up).tobytes()
        repeated = (number, values) == self._last_content and (number is not None or bool(values))
        if not repeated:
            self._last_content, self._changed_s = (number, values), now_s
        surely = number is not None and bool(values)
        self._is_repeating = repeated and (surely or now_s - self._changed_s > self._settings.silence_s)
        self._repeats += self._is_repeating
        return not self._is_repeating


def stated_period_s(settings: SensorSettings, profile: RadarProfile | None) -> float | None:
    if settings.rate_hz:
        return 1 / settings.rate_hz
    return profile.frame_period_s if profile else None
