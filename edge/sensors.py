"""Keeps a sensor attached, through unplugging and restarts."""

import logging
import math

from noctule.firmware_bridge.errors import SensorLostError
from noctule.firmware_bridge.frames import Frame
from noctule.firmware_bridge.sensor import SerialSensor
from noctule.firmware_bridge.settings import SensorSettings

log = logging.getLogger(__name__)

RETRY_S = 1.0


class SensorSlot:
    def __init__(self, settings: SensorSettings, index: int, *, wait: bool) -> None:
        """A sensor that is absent at the start is an error unless `wait`."""
        self._settings, self._index = settings, index
        self._sensor = None if wait else SerialSensor(settings, index)
        self._retry_s = -math.inf
        self._earlier_bad_frames = 0
        self._absence: str | None = None

    @property
    def deadline_s(self) -> float:
        return self._retry_s if self._sensor is None else self._sensor.deadline_s

    @property
    def bad_frames(self) -> int:
        return self._earlier_bad_frames + (0 if self._sensor is None else self._sensor.bad_frames)

    @property
    def silent(self) -> bool:
        return self._sensor is None or self._sensor.problem is not None

    def fileno(self) -> int | None:
        return None if self._sensor is None else self._sensor.fileno()

    def service(self, now_s: float) -> list[tuple[float, Frame]]:
        try:
            if self._sensor is not None:
                return self._sensor.read(now_s)
            self._sensor, self._absence = SerialSensor(self._settings, self._index), None
            log.info("%s: opened", self._sensor.name)
        except SensorLostError as error:
            if str(error) != self._absence:
                log.warning("%s; waiting for it", error)
            self._absence, self._retry_s = str(error), now_s + RETRY_S
            self.close()
        return []

    def close(self) -> None:
        if self._sensor is not None:
            self._earlier_bad_frames = self.bad_frames
            self._sensor.close()
            self._sensor = None
