"""What every transport offers, and the sensor that reads one."""

from abc import ABC, abstractmethod

from noctule.edge.config import Settings
from noctule.edge.link.urls import LinkUrl
from noctule.firmware_bridge.frames import Frame
from noctule.firmware_bridge.live_sensor import Sensor, Tap
from noctule.firmware_bridge.settings import SensorSettings


class Transport(ABC):
    """Brings a sensor's bytes. Making one only checks the settings; `open` may take seconds.

    `open` and `receive` raise `SensorLostError` when the other end is not there, and then a new one is made.
    """

    def __init__(self, address: LinkUrl, sensor: SensorSettings, settings: Settings) -> None:
        self.address = address
        self.protocol = sensor.protocol  # that of the bytes, if it is known
        self.problem: str | None = None  # an outage that it mends by itself
        self.advice: str | None = None  # why nothing may have come
        self.one_sender = False  # set once the protocol is known to be one sensor's stream

    @property
    def dropped(self) -> int:
        """The messages that it has not passed on, as they were too many, too large or a stranger's."""
        return 0

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def receive(self, now_s: float) -> bytes:
        """What has arrived, without waiting."""

    def expect(self, missing_bytes: int) -> None:  # noqa: B027
        """Fewer bytes than these can complete no frame, so they need not make it readable."""

    @abstractmethod
    def close(self) -> None: ...


class TransportSensor(Sensor):
    """It only listens: a radar's profile says how to decode its frames, and is not sent."""

    def __init__(self, transport: Transport, settings: SensorSettings, index: int = 0, tap: Tap | None = None) -> None:
        super().__init__(settings, index, tap)
        self._transport = transport
        transport.open()

    @property
    def bad_frames(self) -> int:
        return super().bad_frames + self._transport.dropped

    @property
    def advice(self) -> str | None:
        return self._transport.advice

    def fileno(self) -> int:
        return self._transport.fileno()

    def read(self, now_s: float) -> list[tuple[float, Frame]]:
        now_s = self._begin_read(now_s)
        data = self._transport.receive(now_s)
        frames = self._feed(now_s, data) if data else []
        self._transport.expect(self._stream.decoder.missing_bytes if self._stream.decoder else 0)
        self.problem = None
        self.deadline_s = self._watch(now_s, data)
        self.problem = self._transport.problem or self.problem
        self._transport.one_sender = self.heard and not self._may_be_silent
        return frames

    def close(self) -> None:
        self._transport.close()
