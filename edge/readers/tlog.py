"""A ground station's .tlog: MAVLink frames, each after its time of arrival."""

import math
import os
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain, islice
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as dialect

from noctule.edge.pose.autopilot import POSE_MESSAGES, AutopilotReader
from noctule.edge.pose.samples import PoseSample
from noctule.edge.readers.base import refusing_damage, require_unpacked
from noctule.edge.readers.flight_log import LEAST_FIX_TYPE, QUALITIES, FlightLog, is_place
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Fix

UNKNOWN = 0xFFFF
NEIGHBOURS, MAX_WRONG_TIMES = 6, 3  # on each side of a message; among them all
SAMPLED_POSITIONS = 50  # among whose senders the autopilot is sought
PLACING = frozenset(("GLOBAL_POSITION_INT", "GPS_RAW_INT"))
READ = POSE_MESSAGES - {"TIMESYNC", "SYSTEM_TIME", "HEARTBEAT"}  # TIMESYNC is not on the log's clock
TIME_BYTES = 8
Sender = tuple[int, int]  # system and component


class TlogReader(FlightLog):
    def poses(self) -> Iterator[tuple[float, PoseSample]]:
        reader = AutopilotReader()
        for t, message in _dated(self._autopilots_messages()):
            yield from reader.read(message, t)

    def receiver_fixes(self) -> Iterator[tuple[float, Fix]]:
        for t, raw in _dated(self._autopilots_messages()):
            if raw.get_type() != "GPS_RAW_INT":
                continue
            fix = Fix(raw.lat / 1e7, raw.lon / 1e7, raw.alt / 1e3, QUALITIES.get(raw.fix_type, 1))
            if raw.fix_type >= LEAST_FIX_TYPE and is_place(fix.lat, fix.lon):
                fix.satellites = None if raw.satellites_visible == 0xFF else raw.satellites_visible
                fix.hdop, fix.speed_mps, fix.course_deg = (
                    math.nan if value == UNKNOWN else value / 100 for value in (raw.eph, raw.vel, raw.cog)
                )
                fix.accuracy_m = raw.h_acc / 1e3 or math.nan
                yield t, fix

    def _autopilots_messages(self) -> Iterator[Any]:
        if (own := self._autopilot) is None:
            return
        for (system, component), message in self._messages(READ):
            if (system, component) == own:
                yield message
            elif component == own[1] and message.get_type() in PLACING:
                advice = "choose one by the setting 'link.system_id'"
                raise NoctuleError(f"{self.path}: holds the aircraft {own[0]} and {system}; {advice}")

    @cached_property
    def _autopilot(self) -> Sender | None:
        """Of those that say where they are, the one of the lowest component: a camera may repeat the position."""
        senders = (sender for sender, _ in islice(self._messages(PLACING), SAMPLED_POSITIONS))
        return min(senders, key=lambda sender: sender[1] or math.inf, default=None)

    def _messages(self, kinds: frozenset[str]) -> Iterator[tuple[Sender, Any]]:
        require_unpacked(self.path)
        with refusing_damage(self.path, "a telemetry log"), closing(mavutil.mavlogfile(str(self.path))) as log:
            # Otherwise the log's first frame would choose the MAVLink version, and for the whole process.
            log.mav, log.first_byte = dialect.MAVLink(log), False
            log.mav.robust_parsing = True
            wanted = {number for number, each in dialect.mavlink_map.items() if each.msgname in kinds}
            while True:
                if not log.mav.buf_len():
                    log.f.seek(_unwanted_bytes(log.f.peek(), wanted), os.SEEK_CUR)
                if not (message := log.recv_msg()):
                    return
                if message.get_type() in kinds and self.settings.link.system_id in (None, message.get_srcSystem()):
                    yield (message.get_srcSystem(), message.get_srcComponent()), message


def _unwanted_bytes(ahead: bytes, wanted: set[int]) -> int:
    """Of the first records, as far as each ends where another begins. Most of a log need not be decoded."""
    skipped = at = 0
    while len(head := ahead[at + TIME_BYTES : at + TIME_BYTES + dialect.HEADER_LEN_V2]) == dialect.HEADER_LEN_V2:
        if head[0] == dialect.PROTOCOL_MARKER_V1:
            number, size = head[5], dialect.HEADER_LEN_V1
        elif head[0] == dialect.PROTOCOL_MARKER_V2:
            number, size = int.from_bytes(head[7:], "little"), dialect.HEADER_LEN_V2
            size += dialect.MAVLINK_SIGNATURE_BLOCK_LEN if head[2] & dialect.MAVLINK_IFLAG_SIGNED else 0
        else:
            break
        if ahead[at : at + 2] != ahead[:2]:  # these bytes of the time change every nine years
            break
        skipped = at
        if number in wanted:
            break
        at += TIME_BYTES + size + head[1] + 2
    return skipped


def _dated(messages: Iterator[Any]) -> Iterator[tuple[float, Any]]:
    """Without those far out of order. No checksum covers a time, and a wrong one would shift all later ones."""
    window: deque[tuple[float, Any]] = deque([(-math.inf, None)] * NEIGHBOURS, 2 * NEIGHBOURS + 1)
    for newest in chain(((each._timestamp, each) for each in messages), [(math.inf, None)] * NEIGHBOURS):
        window.append(newest)
        if len(window) == window.maxlen:
            times_s = sorted(t for t, _ in window)
            if times_s[MAX_WRONG_TIMES] <= window[NEIGHBOURS][0] <= times_s[-1 - MAX_WRONG_TIMES]:
                yield window[NEIGHBOURS]
