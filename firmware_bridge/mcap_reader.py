"""Reads what `Recorder` wrote, finished or cut short, as the very frames and times that the live node had."""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec
from mcap.records import Channel, DataEnd, Message

from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import AutopilotBytes, Frame
from noctule.firmware_bridge.mcap_series import Label, numbered_files, read_label, read_records
from noctule.firmware_bridge.protocols.rssi_text import JsonDecoder, decode_json
from noctule.firmware_bridge.radar_profile import RadarProfile, parse_profile
from noctule.firmware_bridge.recorder import AUTOPILOT, FORWARDED, SENSOR_PREFIX, SESSIONS, Session
from noctule.firmware_bridge.stream import Stream

log = logging.getLogger(__name__)

FIRST_SENSOR = f"{SENSOR_PREFIX}0"


class Recording:
    """Iterates as `(t, frame)` over one file and the later files of its run. It decodes by the recorded settings."""

    def __init__(self, path: Path) -> None:
        label = read_label(path)
        if label is None:
            raise NoctuleError(f"{path}: an MCAP file, but not one that Noctule recorded, or cut off at its very start")
        self.path = path
        self.settings_json = label.settings
        self._label = label
        self._streams: dict[str, Stream] = {}
        self._earlier_good_frames = self._earlier_bad_frames = 0
        self._warned = False

    @property
    def good_frames(self) -> int:
        return self._earlier_good_frames + sum(stream.good_frames for stream in self._streams.values())

    @property
    def bad_frames(self) -> int:
        return self._earlier_bad_frames + sum(stream.bad_frames for stream in self._streams.values())

    @property
    def protocol(self) -> str:
        """That of the first sensor or, if it never gave a frame, that of forwarded readings."""
        reader = Recording(self.path)
        reader._warned = True
        streams = (reader._streams.get(FIRST_SENSOR) for _ in reader)
        return next((stream.decoder.name for stream in streams if stream and stream.decoder), JsonDecoder.name)

    @property
    def profile(self) -> RadarProfile | None:
        """That of the first sensor."""
        sessions = (self._session(data) for topic, _, data in self.messages() if topic == SESSIONS.name)
        return next((_profile(session) for session in sessions if session and session.index == 0), None)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        return ((t, frame) for t, frame in self.inputs() if not isinstance(frame, AutopilotBytes))

    def inputs(self) -> Iterator[tuple[float, Frame | AutopilotBytes]]:
        """The sensors' frames, other nodes' readings and the autopilot's messages, in the order that they came."""
        self._streams.clear()
        self._earlier_good_frames = self._earlier_bad_frames = 0
        for topic, t, data in self.messages():
            if topic in self._streams:
                yield from self._streams[topic].feed(t, data)
            elif topic == AUTOPILOT.name:
                yield t, AutopilotBytes(data)
            elif topic == FORWARDED.name and (forwarded := decode_json(data)):
                reading, time_s = forwarded  # which, unlike the log's time, is not rounded
                yield t if time_s is None else time_s, reading
            elif topic == SESSIONS.name and (session := self._session(data)):
                self._open(session)

    def chunks(self) -> Iterator[tuple[float, bytes]]:
        """The first sensor's bytes as they arrived. Those of a polled sensor come as whole replies."""
        polled, reply, reply_s = False, b"", 0.0
        for topic, t, data in self.messages():
            if topic != FIRST_SENSOR:
                continue
            if not data and reply:
                yield reply_s, reply
            polled |= not data
            if polled:
                reply, reply_s = reply + data if data else b"", t
            else:
                yield t, data
        if reply:
            yield reply_s, reply

    def messages(self) -> Iterator[tuple[str, float, bytes]]:
        """Every message's topic, time on the node's clock, and content."""
        for path in self._parts():
            topics: dict[int, str] = {}
            for record in self._records(path):
                if isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif record.channel_id in topics:
                    yield topics[record.channel_id], (record.log_time - self._label.epoch_ns) / 1e9, record.data

    def latest_run(self) -> Path | None:
        """The first file of the latest run under the same name, unless that run is this one."""
        series = self._series()
        later = list(series.items())[list(series).index(self.path) :] if self.path in series else []
        return next((path for path, label in reversed(later) if label.run != self._label.run and not label.part), None)

    def _series(self) -> dict[Path, Label]:
        paths = numbered_files(self.path.with_name(Path(self._label.series).name or self.path.name)).values()
        return {path: label for path in paths if (label := read_label(path))}

    def _parts(self) -> Iterator[Path]:
        yield self.path
        part = self._label.part + 1
        for path, label in self._series().items():
            if (label.run, label.part) == (self._label.run, part):
                yield path
                part += 1

    def _records(self, path: Path) -> Iterator[Channel | Message]:
        for record in read_records(path):
            if isinstance(record, DataEnd):
                return
            if isinstance(record, Channel | Message):
                yield record
        if not self._warned:
            log.warning("%s is unfinished; it was read as far as it goes", path)
        self._warned = True

    def _session(self, data: bytes) -> Session | None:
        try:
            return msgspec.json.decode(data, type=Session, dec_hook=lambda _, path: Path(path))
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            log.warning("%s: the record of a sensor's settings is damaged: %s", self.path, error)
            return None

    def _open(self, session: Session) -> None:
        topic = f"{SENSOR_PREFIX}{session.index}"
        if earlier := self._streams.get(topic):
            if session.continued:
                return
            self._earlier_good_frames += earlier.good_frames
            self._earlier_bad_frames += earlier.bad_frames
        self._streams[topic] = Stream(session.settings, _profile(session), session.index)


def _profile(session: Session) -> RadarProfile | None:
    return parse_profile("\n".join(session.profile)) if session.profile else None
