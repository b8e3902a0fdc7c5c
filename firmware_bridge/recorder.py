"""Records a node's run as MCAP: the exact bytes that came in with their times, and whatever else the node adds."""

import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import msgspec
from mcap.writer import CompressionType, Writer

from noctule.firmware_bridge.frames import RssiReading
from noctule.firmware_bridge.mcap_series import LABEL_RECORD, RECORDING_VERSION, Label, SeriesFile
from noctule.firmware_bridge.protocols.rssi_text import encode_json
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

PARTS = 16  # that fit within the cap, so that deleting the oldest loses little
LAST_RECORD_SHARE = 0.1  # of a part, left for the record that fills it and for the summary


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    encoding: str = "json"
    schema_name: str = ""
    schema: bytes = b'{"type":"object"}'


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

    No call waits for the disk or raises: a full disk stops the recording, and sets `stopped`.
    """

    def __init__(self, path: Path, max_bytes: int, settings_json: bytes = b"{}", now_s: float = 0.0) -> None:
        self._part_bytes = max_bytes // PARTS
        self._file = SeriesFile(path, max_bytes, self._part_bytes)
        epoch_ns = time.time_ns() - round(now_s * 1e9)
        self._label = Label(RECORDING_VERSION, path.name, uuid.uuid4().hex, 0, epoch_ns, settings_json.decode())
        self._sessions: dict[int, Session] = {}
        self._sensor_topics: dict[int, Topic] = {}
        self._start_part(now_s)

    @property
    def path(self) -> Path:
        return self._file.path

    @property
    def stopped(self) -> bool:
        return self._file.stopped

    def log_time_ns(self, t: float) -> int:
        """UTC as it was known at the start; setting the clock later moves nothing."""
        return max(0, self._label.epoch_ns + round(t * 1e9))

    def sensor_opened(self, index: int, now_s: float, settings: SensorSettings, profile: RadarProfile | None) -> None:
        session = Session(index, settings, profile.commands if profile else None)
        self.write(SESSIONS, now_s, _encode(session))
        self._sessions[index] = msgspec.structs.replace(session, continued=True)
        self._sensor_topics[index] = Topic(f"{SENSOR_PREFIX}{index}", "bytes")

    def sensor_bytes(self, index: int, now_s: float, data: bytes) -> None:
        self.write(self._sensor_topics[index], now_s, data)

    def autopilot_bytes(self, now_s: float, data: bytes) -> None:
        self.write(AUTOPILOT, now_s, data)

    def forwarded(self, t: float, reading: RssiReading) -> None:
        """A reading that came from another node."""
        self.write(FORWARDED, t, encode_json(reading, t))

    def write(self, topic: Topic, t: float, data: bytes) -> None:
        if self._file.stopped:
            return
        if self._file.tell() > self._full_at_bytes:
            self._finish_part()
            self._file.start_next()
            self._label.part += 1
            self._start_part(t)
        self._add(topic, t, data)

    def close(self) -> None:
        self._finish_part()
        self._file.close()
        if not (self._channels or self.stopped):  # a start that failed must not take the name from the next one
            self.path.unlink(missing_ok=True)

    def _start_part(self, t: float) -> None:
        # A chunk would be held in memory until it is full, and lost with the power.
        self._writer = Writer(cast(IO[bytes], self._file), compression=CompressionType.NONE, use_chunking=False)
        self._channels: dict[str, int] = {}
        self._writer.start(library="noctule")
        self._writer.add_metadata(LABEL_RECORD, {k: str(v) for k, v in msgspec.structs.asdict(self._label).items()})
        for session in self._sessions.values():
            self._add(SESSIONS, t, _encode(session))
        self._full_at_bytes = max(self._part_bytes * (1 - LAST_RECORD_SHARE), 2 * self._file.tell())

    def _finish_part(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]

    def _add(self, topic: Topic, t: float, data: bytes) -> None:
        writer, channel = self._writer, self._channels.get(topic.name)
        if channel is None:
            schema = writer.register_schema(topic.schema_name, "jsonschema", topic.schema) if topic.schema_name else 0
            channel = self._channels[topic.name] = writer.register_channel(topic.name, topic.encoding, schema)
        time_ns = self.log_time_ns(t)
        writer.add_message(channel, time_ns, data, time_ns)


def _encode(session: Session) -> bytes:
    return msgspec.json.encode(session, enc_hook=str)
