"""Records a node's run as MCAP: the exact bytes that came in with their times, and whatever else the node adds."""

import math
import time
import uuid
from pathlib import Path

import msgspec

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.mcap_series import RECORDING_VERSION, Label
from noctule.firmware_bridge.mcap_storage import Storage
from noctule.firmware_bridge.mcap_writer import ONCE, SeriesWriter, Topic
from noctule.firmware_bridge.protocols.rssi_text import encode_json
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings


class Session(msgspec.Struct):
    """A sensor from one opening of its port to the next."""

    index: int
    settings: SensorSettings
    profile: tuple[str, ...] | None
    continued: bool = False  # repeated for a reader that starts in this file


SESSIONS = Topic("/sensors", schema_name="noctule.Session")
SENSOR_PREFIX = "/sensor/"
AUTOPILOT = Topic("/autopilot", "mavlink")
FORWARDED = Topic("/forwarded", schema_name="noctule.RssiReading")


class Recorder:
    """A `SerialSensor`'s tap. Times are on the node's clock, which reads `now_s` at this moment.

    No call waits for the disk or raises: any failure stops the recording, and sets `stopped`. The exception is a place
    that cannot be written at the start, unless the recording is `optional`. The disk is untouched until data comes.
    """

    def __init__(
        self,
        path: Path,
        max_bytes: float = math.inf,
        settings_json: bytes = b"{}",
        now_s: float = 0.0,
        *,
        ring: str = "",
        optional: bool = False,
        indexed: bool = True,
        run_id: int | None = None,
    ) -> None:
        self._epoch_ns = time.time_ns() - round(now_s * 1e9)
        run = uuid.uuid4().hex
        run = run if run_id is None else f"{run_id:08x}{run[8:]}"
        label = Label(RECORDING_VERSION, path.name, run, 0, self._epoch_ns, settings_json.decode(), ring)
        self._storage = Storage(path, label.run, max_bytes, ring)
        if not optional:
            try:
                self._storage.check_writable()
            except NoctuleError as error:
                raise NoctuleError(f"cannot record to {path}: {error}") from None
        self.input_bytes = 0
        self._sensor_topics: dict[int, Topic] = {}
        self._writer = SeriesWriter(self._storage, label, indexed=indexed)

    @property
    def path(self) -> Path:
        return self._storage.path

    @property
    def stopped(self) -> bool:
        return self._writer.stopped

    def log_time_ns(self, t: float) -> int:
        """UTC as it was known at the start; setting the clock later moves nothing."""
        return max(0, self._epoch_ns + round(t * 1e9))

    def sensor_opened(self, index: int, now_s: float, settings: SensorSettings, profile: RadarProfile | None) -> None:
        # A node's entry for a sensor holds more than the decoder needs, and that is among the run's settings.
        settings = SensorSettings(**{key: getattr(settings, key) for key in SensorSettings.__struct_fields__})
        session = Session(index, settings, profile.commands if profile else None)
        continued = msgspec.structs.replace(session, continued=True)
        self._writer.add(SESSIONS, self.log_time_ns(now_s), _encode(session), repeat=(index, _encode(continued)))
        self._sensor_topics[index] = Topic(f"{SENSOR_PREFIX}{index}", "bytes")

    def sensor_bytes(self, index: int, now_s: float, data: bytes) -> None:
        self.write_input(self._sensor_topics[index], now_s, data)

    def autopilot_bytes(self, now_s: float, data: bytes) -> None:
        self.write_input(AUTOPILOT, now_s, data)

    def forwarded(self, t: float, reading: RssiReading) -> None:
        """A reading that came from another node."""
        self.write_input(FORWARDED, t, encode_json(reading, t))

    def write_input(self, topic: Topic, t: float, data: bytes) -> None:
        self.input_bytes += len(data)
        self.write(topic, t, data)

    def write(self, topic: Topic, t: float, data: bytes) -> None:
        self._writer.add(topic, self.log_time_ns(t), data)

    def note(self, topic: Topic, t: float, data: bytes, *, repeated: bool = False) -> None:
        """Like `write`, for what is not worth a file by itself. Each later file begins with one that is `repeated`."""
        self._writer.add(topic, self.log_time_ns(t), data, repeat=(0 if repeated else ONCE, data))

    def close(self) -> None:
        self._writer.close()


def _encode(session: Session) -> bytes:
    return msgspec.json.encode(session, enc_hook=str)
