"""Reads what `Recorder` wrote, finished or cut short, as the very frames and times that the live node had."""

import logging
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
from mcap.records import Channel, DataEnd, Message, Metadata

from noctule.firmware_bridge import plugins
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import NO_SENSOR, Frame, SensorFrame
from noctule.firmware_bridge.mcap_series import (
    CONTINUES_RECORD,
    completeness,
    known_label,
    numbered_files,
    read_label,
    read_records,
    run_files,
)
from noctule.firmware_bridge.protocols.decoder import MAX_LINE_BYTES
from noctule.firmware_bridge.protocols.rssi_text import CsvDecoder, JsonDecoder, PatternDecoder, decode_json
from noctule.firmware_bridge.radar_profile import RadarProfile, parse_profile
from noctule.firmware_bridge.recorder import FORWARDED, SENSOR_PREFIX, SESSIONS, Session
from noctule.firmware_bridge.stream import Stream

log = logging.getLogger(__name__)

FIRST_SENSOR = f"{SENSOR_PREFIX}0"
GAP = ""  # the topic that `messages` gives where some are lost


class OtherMessage(NamedTuple):
    topic: str
    t: float
    data: bytes


class Recording:
    """Iterates as `(t, frame)` over all parts of a file's run that lie beside it, decoded by the recorded settings."""

    def __init__(self, path: Path, *, quiet: bool = False) -> None:
        label = read_label(path)
        if label is None:
            raise NoctuleError(f"{path}: an MCAP file, but not one that Noctule recorded, or cut off at its very start")
        self.path = path
        self.settings_json = label.settings
        self.version, self.run = label.version, label.run
        self.epoch_s = label.epoch_ns / 1e9  # the system's date at 0 on the node's clock
        self._label = label
        self._sessions: dict[str, Session] = {}
        self._streams: dict[str, Stream] = {}
        self._earlier_good_frames = self._earlier_bad_frames = 0
        self._quiet = quiet
        self._said: set[str] = set()

    @property
    def good_frames(self) -> int:
        return self._earlier_good_frames + sum(stream.good_frames for stream in self._streams.values())

    @property
    def bad_frames(self) -> int:
        return self._earlier_bad_frames + sum(stream.bad_frames for stream in self._streams.values())

    @property
    def protocol(self) -> str:
        """That of the first sensor or, if it never gave a frame, that of forwarded readings."""
        reader = Recording(self.path, quiet=True)
        streams = (reader._streams.get(FIRST_SENSOR) for _ in reader)
        return next((stream.decoder.name for stream in streams if stream and stream.decoder), JsonDecoder.name)

    @property
    def profile(self) -> RadarProfile | None:
        """That of the first sensor."""
        reader = Recording(self.path, quiet=True)
        sessions = (reader._session(data) for topic, _, data in reader.messages() if topic == SESSIONS.name)
        return next((_profile(session) for session in sessions if session and session.index == 0), None)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        return (each for each in self.inputs() if not isinstance(each, OtherMessage))

    def inputs(self) -> Iterator[SensorFrame[Frame] | OtherMessage]:
        """The sensors' frames, other nodes' readings and all other messages, in the order that they came."""
        self._streams.clear()
        self._earlier_good_frames = self._earlier_bad_frames = 0
        for topic, t, data in self.messages():
            if topic in self._streams:
                sensor = self._sessions[topic].index
                yield from (SensorFrame(*each, sensor) for each in self._streams[topic].feed(t, data))
            elif topic == FORWARDED.name and (forwarded := decode_json(data)):
                reading, time_s = forwarded  # which, unlike the log's time, is not rounded
                yield SensorFrame(t if time_s is None else time_s, reading, NO_SENSOR)
            elif topic == SESSIONS.name and (session := self._session(data)):
                self._open(session)
            elif topic == GAP:
                self._resynchronize(t)
            else:
                yield OtherMessage(topic, t, data)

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
        t, next_part, before, continues = 0.0, 0, None, False
        for part, path in self._parts:
            if not path.exists():  # a live ring has moved on
                continue
            if part > next_part:
                self._say_missing(next_part, part, f"between {before} and {path}" if before else f"before {path}")
                yield GAP, t, b""
            next_part, before, continues = part + 1, path, False
            topics: dict[int, str] = {}
            for record in read_records(path):
                if isinstance(record, Message):
                    if record.channel_id in topics:
                        t = (record.log_time - self._label.epoch_ns) / 1e9
                        yield topics[record.channel_id], t, record.data
                elif isinstance(record, Channel):
                    topics[record.id] = record.topic
                elif isinstance(record, Metadata):
                    continues = record.name == CONTINUES_RECORD
                elif isinstance(record, DataEnd):
                    break
                elif record is None:
                    self._say(f"{path} is damaged; what could not be read is left out")
                    yield GAP, t, b""
            else:
                self._say(f"{path} is unfinished; it was read as far as it goes")
                if path != self._parts[-1][1]:
                    yield GAP, t, b""
        if continues:
            self._say(f"the end of the run is missing, from part {next_part + 1} on, after {before}")

    def latest_run(self) -> Path | None:
        """The first file of the latest run under the same name, unless that run is this one."""
        base = self.path.with_name(Path(self._label.series).name or self.path.name)
        series = [path for _, path in numbered_files(base)]
        own = [path for _, path in self._parts if path in series]
        for path in reversed(series[series.index(own[0]) :] if own else []):
            if (label := known_label(path)) and label.run != self._label.run and not label.part:
                return path
        return None

    @cached_property
    def _parts(self) -> list[tuple[int, Path]]:
        """Of each part, its most complete copy; but the file that was named stands for its own."""
        best = {part: copies[0] for part, copies in run_files(self.path, self._label.run).items()}
        if completeness(rival := best.get(self._label.part, self.path)) > completeness(self.path):
            self._say(f"{rival} is a more complete copy of {self.path}")
        return sorted((best | {self._label.part: self.path}).items())

    def _say_missing(self, first: int, stop: int, where: str) -> None:
        """Users count parts from 1."""
        which = f"part {stop} of the run is" if stop == first + 1 else f"parts {first + 1} to {stop} of the run are"
        self._say(f"{which} missing, {where}")

    def _say(self, warning: str) -> None:
        if not self._quiet and warning not in self._said:
            log.warning("%s", warning)
        self._said.add(warning)

    def _session(self, data: bytes) -> Session | None:
        try:
            return msgspec.json.decode(data, type=Session, dec_hook=lambda _, path: Path(path))
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
            self._say(f"{self.path}: the record of a sensor's settings is damaged: {error}")
            return None

    def _open(self, session: Session) -> None:
        topic = f"{SENSOR_PREFIX}{session.index}"
        # One that is repeated but differs was opened in a part that is missing.
        if session != self._sessions.get(topic):
            self._sessions[topic] = msgspec.structs.replace(session, continued=True)
            self._restart(topic)

    def _restart(self, topic: str) -> None:
        if earlier := self._streams.get(topic):
            self._earlier_good_frames += earlier.good_frames
            self._earlier_bad_frames += earlier.bad_frames
        session = self._sessions[topic]
        if ":" in (protocol := session.settings.protocol or "") and protocol not in plugins.loaded:
            raise NoctuleError(
                f"{self.path}: its sensor was decoded by {protocol!r}, and a recording runs no code by itself; "
                "if that class is yours, name it with --protocol or --config"
            )
        self._streams[topic] = Stream(session.settings, _profile(session))

    def _resynchronize(self, t: float) -> None:
        """Keeps the bytes from both sides of a gap from forming one frame."""
        for topic, stream in self._streams.items():
            if isinstance(stream.decoder, CsvDecoder | PatternDecoder):
                # The header must be remembered, and the end of a line could pass for a whole one: make it too long.
                stream.feed(t, bytes(MAX_LINE_BYTES + 1))
            else:
                self._restart(topic)


def _profile(session: Session) -> RadarProfile | None:
    return parse_profile("\n".join(session.profile)) if session.profile else None
