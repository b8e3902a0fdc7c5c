"""UTC beside the node's own clock, which nothing ever sets."""

import math
from datetime import datetime, timedelta
from enum import IntEnum
from functools import lru_cache

YEAR_2000_S, YEAR_2200_S = 946_684_800, 7_258_118_400  # between them, a number of seconds is a date
TRUSTED_S = 3600.0  # for which a better source outlives its last word; a crystal drifts by a tenth of a second
_EPOCH = datetime(1970, 1, 1)


class TimeSource(IntEnum):
    SYSTEM = 0
    AUTOPILOT = 1
    RECEIVER = 2


class UtcClock:
    def __init__(self) -> None:
        self._offset_s: float | None = None
        self._source, self._heard_s = TimeSource.SYSTEM, -math.inf

    def set(self, t: float, unix_s: float, source: TimeSource) -> None:
        if YEAR_2000_S < unix_s < YEAR_2200_S and (source >= self._source or t - self._heard_s > TRUSTED_S):
            self._offset_s, self._source, self._heard_s = unix_s - t, source, t

    def unix_s(self, t: float) -> float | None:
        """None until it is known. A log's own times may be dates."""
        unix_s = t + (self._offset_s or 0.0)
        return unix_s if YEAR_2000_S < unix_s < YEAR_2200_S else None


def format_utc(unix_s: float | None) -> str | None:
    """Such as 2027-01-31T12:00:00.050Z."""
    if unix_s is None or not YEAR_2000_S < unix_s < YEAR_2200_S:
        return None
    minutes, milliseconds = divmod(round(unix_s * 1e3), 60_000)
    digits = str(100_000 + milliseconds)  # a format with padding is slower
    return f"{_minute(minutes)}:{digits[1:3]}.{digits[3:]}Z"


@lru_cache(maxsize=16)
def _minute(unix_minutes: int) -> str:
    return (_EPOCH + timedelta(minutes=unix_minutes)).isoformat(timespec="minutes")


def parse_utc(text: str | None) -> float | None:
    if text is None:
        return None
    return (datetime.fromisoformat(text.removesuffix("Z")).replace(tzinfo=None) - _EPOCH).total_seconds()
