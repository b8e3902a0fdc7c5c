"""NMEA 0183 from any talker, among UBX frames, comments and loggers' prefixes: one fix for each epoch.

Time is in seconds from the UTC midnight before the first epoch.
"""

from collections import deque
from functools import lru_cache, reduce
from math import hypot, isfinite, isnan, nan, sqrt
from operator import xor

from noctule.firmware_bridge.frames import Fix
from noctule.firmware_bridge.protocols._nmea import sentences
from noctule.firmware_bridge.protocols.decoder import Decoded, LineDecoder
from noctule.firmware_bridge.protocols.epochs import DAY_S, GPS_FIRST_YEAR, Calendar, unix_day
from noctule.firmware_bridge.radar_profile import RadarProfile
from noctule.firmware_bridge.settings import SensorSettings

KNOT_MPS = 1852 / 3600
VELOCITY_KEEPS_S = 1.5  # many receivers send an epoch's RMC after its GGA, so it has to serve the next
RECENT_EPOCHS = 4  # whose sentences may still come, late or again
# The GGA quality for each mode letter of RMC, GLL and GNS.
QUALITIES = {b"A": 1, b"D": 2, b"P": 3, b"R": 4, b"F": 5, b"E": 6, b"M": 7, b"S": 8}


class NmeaDecoder(LineDecoder):
    """GGA and GNS carry height, and give their epoch's fix. RMC and GLL stand in where neither comes.

    Live, the fix comes out at once. In a file it waits for its epoch's date, the only sign of a pause of whole days.
    Dates count only in an epoch with a fix, as a receiver makes them up before it has one.
    """

    name = "nmea"
    bauds = (9600, 38400, 115200, 4800, 57600, 230400, 460800, 19200, 921600)

    def __init__(self, settings: SensorSettings, profile: RadarProfile | None = None) -> None:
        super().__init__(settings, profile)
        self._wanted, self._calendar = sentences, Calendar()
        self._epochs_s: deque[float] = deque(maxlen=RECENT_EPOCHS)
        self._fix: tuple[Fix, int] | None = None  # the latest epoch's best and its end, until it is reported
        self._is_final = self._is_dated = False  # of the latest epoch: no better fix is to come; its date has come
        self._height_seen = self._rmc_date_seen = self._date_follows_fix = False
        self._zda: tuple[float, int | None] = nan, None  # the time of day and date of a ZDA that is still unused
        self._velocity = nan, nan, nan  # the latest RMC's time of day, speed and course
        self._accuracy = nan, nan  # the latest GST's time of day, and its sigma along a horizontal axis

    def parse(self, line: bytes, end: int) -> list[Decoded]:
        decoded: list[Decoded] = []
        for kind, fields in sentences(line):
            if kind == b"ZDA" and self._rmc_date_seen:
                continue
            try:
                if fields is None:
                    raise ValueError("wrong checksum")
                if kind == b"GST":
                    self._read_gst(fields)
                else:
                    decoded += self._read_zda(fields) if kind == b"ZDA" else self._read_position(kind, fields, end)
            except (ValueError, LookupError):
                self.bad_frames += 1
        return decoded

    def finish(self) -> list[Decoded]:
        return super().finish() + self._report()

    def _read_position(self, kind: bytes, fields: list[bytes], end: int) -> list[Decoded]:
        date = None
        if fix := _fix(kind, fields):
            fix.utc_s = _time_of_day_s(fields[5 if kind == b"GLL" else 1])
            if kind == b"RMC":
                self._velocity = fix.utc_s, KNOT_MPS * _number(fields[7]), _number(fields[8])
                date = _date(b"".join(fields[9:10]))
                self._rmc_date_seen |= date is not None
            if abs(fix.utc_s - self._velocity[0]) <= VELOCITY_KEEPS_S:
                _, fix.speed_mps, fix.course_deg = self._velocity
            if fix.utc_s == self._accuracy[0]:
                fix.accuracy_m = self._accuracy[1]
        return self._merge(fix, kind in (b"GGA", b"GNS"), end, date)

    def _read_gst(self, fields: list[bytes]) -> None:
        if fields[1] and len(fields) > 7:
            self._accuracy = _time_of_day_s(fields[1]), hypot(_number(fields[6]), _number(fields[7])) / sqrt(2)

    def _read_zda(self, fields: list[bytes]) -> list[Decoded]:
        """ZDA may come before its epoch's fix or after it, and is empty until the receiver knows the time."""
        if not fields[1]:
            return []
        self._zda = time_of_day_s, date = _time_of_day_s(fields[1]), _date(b"".join(fields[2:5]))
        day_index = self._calendar.earliest_day(time_of_day_s, self.arrival_s)
        if date is None or not self._is_latest(day_index, time_of_day_s) or self._is_dated:
            return []
        self._date_latest(day_index, time_of_day_s, date)
        return self._report_if_ready()

    def _merge(self, fix: Fix | None, has_height: bool, end: int, date: int | None = None) -> list[Decoded]:
        self._height_seen |= has_height
        if fix is None:
            self.messages += 1
            return []
        calendar, time_of_day_s = self._calendar, fix.utc_s
        if date is None and time_of_day_s == self._zda[0] and not self._rmc_date_seen:
            date = self._zda[1]
        day = calendar.earliest_day(time_of_day_s, self.arrival_s)
        if date is not None and calendar.is_credible(time_of_day_s):
            awaits_date = not self._is_dated and self._is_latest(day, time_of_day_s)
            day = day if awaits_date else calendar.dated_day(day, date)
        time_s = time_of_day_s + day * DAY_S
        decoded: list[Decoded] = []
        if time_s not in self._epochs_s:
            decoded = self._report()
            self._epochs_s.append(time_s)
            self._is_final = self._is_dated = False
            self.messages += 1  # not for each sentence, or a frozen receiver would seem to live
        elif time_s != self._epochs_s[-1]:
            return decoded
        calendar.advance(time_s, self.arrival_s)
        if date is not None and not self._is_dated:
            self._date_latest(day, time_of_day_s, date)
        if not self._is_final:
            self._is_final = has_height or (len(self._epochs_s) > 1 and not self._height_seen)
            if self._is_final or self._fix is None:
                self._fix = fix, end
        return decoded + self._report_if_ready()

    def _is_latest(self, day: int, time_of_day_s: float) -> bool:
        return bool(self._epochs_s) and time_of_day_s + day * DAY_S == self._epochs_s[-1]

    def _date_latest(self, day: int, time_of_day_s: float, date: int) -> None:
        calendar, self._is_dated, self._zda = self._calendar, True, (nan, None)
        self._date_follows_fix = self._is_final
        if calendar.is_credible(time_of_day_s):
            day = calendar.dated_day(day, date)
            calendar.set_date(day, date, live=not isnan(self.arrival_s))
            self._epochs_s[-1] = time_of_day_s + day * DAY_S
            calendar.advance(self._epochs_s[-1], self.arrival_s)

    def _report_if_ready(self) -> list[Decoded]:
        may_wait = isnan(self.arrival_s) and self._date_follows_fix
        return self._report() if self._is_final and (self._is_dated or not may_wait) else []

    def _report(self) -> list[Decoded]:
        if self._fix is None:
            return []
        (fix, end), self._fix = self._fix, None
        fix.unix_s = self._calendar.unix_s(self._epochs_s[-1])
        return [(fix, self._epochs_s[-1], end)]


def encode(fix: Fix, time_s: float) -> bytes:
    """A GGA sentence, after a GST if the accuracy is known."""
    minutes, milliseconds = divmod(round(time_s * 1e3) % (DAY_S * 1000), 60_000)
    time = f"{minutes // 60:02}{minutes % 60:02}{milliseconds / 1e3:06.3f}"
    position = _sentence(
        f"GNGGA,{time}",
        _degrees_and_minutes(fix.lat, 2, "NS"),
        _degrees_and_minutes(fix.lon, 3, "EW"),
        f"{fix.quality},{'' if fix.satellites is None else f'{fix.satellites:02}'},{_text(fix.hdop)}",
        f"{_text(fix.alt)},M,{_text(fix.geoid_separation_m)},M,,",
    )
    sigma = _text(fix.accuracy_m)
    return _sentence(f"GNGST,{time},,,,,{sigma},{sigma},") + position if sigma else position


def _sentence(*fields: str) -> bytes:
    body = ",".join(fields).encode()
    return b"$%s*%02X\r\n" % (body, reduce(xor, body))


@lru_cache(maxsize=2)
def _date(day_month_year: bytes) -> int | None:
    """In days of Unix time. A fix with no date, or an impossible one, is still a fix."""
    try:
        year = GPS_FIRST_YEAR + (int(day_month_year[4:][-2:]) - GPS_FIRST_YEAR) % 100
        return unix_day(year, int(day_month_year[2:4]), int(day_month_year[:2])) if year > GPS_FIRST_YEAR else None
    except ValueError:
        return None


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


@lru_cache(maxsize=2)
def _time_of_day_s(field: bytes) -> float:
    time_s = int(field[:2]) * 3600 + int(field[2:4]) * 60 + float(field[4:])
    if not 0 <= time_s < DAY_S + 1:
        raise ValueError("not a time of day")
    return round(time_s * 1e6) / 1e6


@lru_cache(maxsize=2)  # an epoch's sentences repeat its place
def _degrees(field: bytes, sign: int, limit: int) -> float:
    whole, minutes = divmod(float(field), 100)
    degrees = whole + minutes / 60
    if not (0 <= degrees <= limit and minutes <= 60):
        raise ValueError("not on the globe")
    return sign * degrees


def _number(field: bytes) -> float:
    return number if field and isfinite(number := float(field)) else nan


def _degrees_and_minutes(degrees: float, digits: int, hemispheres: str) -> str:
    whole, minutes = divmod(round(abs(degrees) * 60, 7), 60)
    return f"{whole:0{digits}.0f}{minutes:010.7f},{hemispheres[1 if degrees < 0 else 0]}"


def _text(value: float) -> str:
    return "" if isnan(value) else f"{value:.3f}"
