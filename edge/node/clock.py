"""The system's date, where it can be trusted."""

import ctypes
import time
from pathlib import Path

TIME_ERROR = 5  # from adjtimex: nothing has set the clock
TIMEX_BYTES = 512  # more than the structure needs anywhere
# Such a board has no running clock while it is off, so it boots at the date when it last stopped.
_IS_BOARD = Path("/proc/device-tree").exists()


def system_unix_s(*, trusted: bool) -> float | None:
    if _IS_BOARD and not trusted and not _is_synchronised():
        return None
    return time.time()


def _is_synchronised() -> bool:
    if Path("/run/systemd/timesync/synchronized").exists():
        return True
    return bool(0 <= ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(TIMEX_BYTES)) < TIME_ERROR)
