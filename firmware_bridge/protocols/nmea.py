"""NMEA 0183 from any talker, among UBX frames, comments and loggers' prefixes: one fix for each epoch.

Time is in seconds from the UTC midnight before the first epoch.
"""

import re
from collections import deque
from functools import reduce
from math import isfinite, isnan, nan
from operator import xor

from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols.decoder import Decoded, LineDecoder
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

DAY_S = 86400
KNOT_MPS = 1852 / 3600
VELOCITY_KEEPS_S = 1.5  # many receivers send an epoch's RMC after its GGA, so it has to serve the next
RECENT_EPOCHS = 4  # whose sentences may still come, late or again
# The GGA quality for each mode letter of RMC, GLL and GNS.
QUALITIES = {b"A": 1, b"D": 2, b"P": 3, b"R": 4, b"F": 5, b"E": 6, b"M": 7, b"S": 8}
_SENTENCE = re.compile(rb"\$([A-OQ-Z][A-Z](GGA|GNS|RMC|GLL),[^$*]*)(?:\*([0-9A-Fa-f]{2}))?")


class NmeaDecoder(LineDecoder):
    """GGA and GNS carry height, and give their epoch's fix at once. RMC and GLL stand in where neither comes."""

    name = "nmea"
    bauds = (9600, 38400, 115200, 4800, 57600, 230400, 460800, 19200, 921600)

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._epochs_s: deque[float] = deque(maxlen=RECENT_EPOCHS)
        self._reported = False
        self._stand_in: list[Decoded] = []
        self._height_seen = False
        self._velocity = nan, nan, nan  # the latest RMC's time of day, speed and course

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        decoded: list[Decoded] = []
        if line.startswith(b"# "):
            return decoded
        for body, kind, checksum in _SENTENCE.findall(line):
            try:
                if int(checksum, 16) != reduce(xor, body):
                    raise ValueError("wrong checksum")
                fields = body.split(b",")
                if fix := _fix(kind, fields):
                    fix.utc_s = _time_of_day_s(fields[5 if kind == b"GLL" else 1])
                    if kind == b"RMC":
                        self._velocity = fix.utc_s, KNOT_MPS * _number(fields[7]), _number(fields[8])
                    if abs(fix.utc_s - self._velocity[0]) <= VELOCITY_KEEPS_S:
                        _, fix.speed_mps, fix.course_deg = self._velocity
                decoded += self._merge(fix, kind in (b"GGA", b"GNS"), end)
            except (ValueError, LookupError):
                self.bad_frames += 1
        return decoded

    def finish(self) -> list[Decoded]:
        return super().finish() + self._stand_in

    def _merge(self, fix: Fix | None, has_height: bool, end: int) -> list[Decoded]:
        self._height_seen |= has_height
        if fix is None:
            self.messages += 1
            return []
        time_s = self._unwrapped(fix.utc_s)
        decoded: list[Decoded] = []
        if time_s not in self._epochs_s:
            decoded, self._stand_in = self._stand_in, []
            self._epochs_s.append(time_s)
            self._reported = False
            self.messages += 1  # not for each sentence, or a frozen receiver would seem to live
        if self._reported or time_s != self._epochs_s[-1]:
            return decoded
        if has_height or (len(self._epochs_s) > 1 and not self._height_seen):
            self._reported, self._stand_in = True, []
            return [*decoded, (fix, time_s, end)]
        self._stand_in = self._stand_in or [(fix, time_s, end)]
        return decoded

    def _unwrapped(self, time_of_day_s: float) -> float:
        days = round((self._epochs_s[-1] - time_of_day_s) / DAY_S) if self._epochs_s else 0
        return time_of_day_s + days * DAY_S


def encode(fix: Fix, time_s: float) -> bytes:
    """A GGA sentence."""
    minutes, milliseconds = divmod(round(time_s * 1e3) % (DAY_S * 1000), 60_000)
    fields = (
        f"GNGGA,{minutes // 60:02}{minutes % 60:02}{milliseconds / 1e3:06.3f}",
        _degrees_and_minutes(fix.lat, 2, "NS"),
        _degrees_and_minutes(fix.lon, 3, "EW"),
        f"{fix.quality},{'' if fix.satellites is None else f'{fix.satellites:02}'},{_text(fix.hdop)}",
        f"{_text(fix.alt)},M,{_text(fix.geoid_separation_m)},M,,",
    )
    body = ",".join(fields).encode()
    return b"$%s*%02X\r\n" % (body, reduce(xor, body))


def _fix(kind: bytes, fields: list[bytes]) -> Fix | None:
    """None where the receiver says that it has none."""
    if kind == b"GGA":
        start, quality = 2, int(fields[6] or 0)
    elif kind == b"GNS":
        start, quality = 2, QUALITIES.get(fields[6].strip(b"N")[:1], 0)
    else:
        start, status, mode = (
            (3, fields[2], fields[12:13]) if kind == b"RMC" else (1, b"".join(fields[6:7]), fields[7:8])
        )
        quality = QUALITIES.get(b"".join(mode) or b"A", 0) if status == b"A" else 0
    if quality <= 0 or not fields[start]:
        return None
    lat = _degrees(fields[start], {b"N": 1, b"S": -1}[fields[start + 1]], 90)
    lon = _degrees(fields[start + 2], {b"E": 1, b"W": -1}[fields[start + 3]], 180)
    if start != 2:
        return Fix(lat, lon, quality=quality)
    satellites = int(fields[7]) if fields[7] else None
    separation_m = _number(fields[11 if kind == b"GGA" else 10])
    return Fix(lat, lon, _number(fields[9]), quality, satellites, _number(fields[8]), separation_m)


def _time_of_day_s(field: bytes) -> float:
    time_s = int(field[:2]) * 3600 + int(field[2:4]) * 60 + float(field[4:])
    if not 0 <= time_s < DAY_S + 1:
        raise ValueError("not a time of day")
    return round(time_s, 6)


def _degrees(field: bytes, sign: int, limit: int) -> float:
    whole, minutes = divmod(float(field), 100)
    degrees = whole + minutes / 60
    if not (0 <= degrees <= limit and minutes <= 60):
        raise ValueError("not on the globe")
    return sign * degrees


def _number(field: bytes) -> float:
    return float(field) if field and isfinite(float(field)) else nan


def _degrees_and_minutes(degrees: float, digits: int, hemispheres: str) -> str:
    whole, minutes = divmod(round(abs(degrees) * 60, 7), 60)
    return f"{whole:0{digits}.0f}{minutes:010.7f},{hemispheres[1 if degrees < 0 else 0]}"


def _text(value: float) -> str:
    return "" if isnan(value) else f"{value:.3f}"
