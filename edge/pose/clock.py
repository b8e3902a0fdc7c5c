"""Maps an autopilot's time since boot to the node's clock."""

import math
from collections import deque

MAX_DRIFT = 2e-4  # seconds a second between two cheap crystals
MAX_ROUND_TRIP_S = 0.2
EXCHANGES_KEPT = 16


class BootClock:
    """The quickest message bounds the offset; TIMESYNC exchanges then take out the link's own latency.

    A message that waited in a queue therefore gets its true, old time.
    """

    def __init__(self) -> None:
        self._bound_s = math.inf
        self._bound_at_s = 0.0
        self._exchanges: deque[tuple[float, float]] = deque(maxlen=EXCHANGES_KEPT)  # round trip, offset

    def node_time(self, boot_s: float, arrival_s: float) -> float:
        self._bound_s = min(self._bound_s + MAX_DRIFT * (arrival_s - self._bound_at_s), arrival_s - boot_s)
        self._bound_at_s = arrival_s
        offset_s = min(self._exchanges)[1] if self._exchanges else self._bound_s
        # An answer far from the bound was on another clock, or meant for another asker.
        return boot_s + (offset_s if 0 <= self._bound_s - offset_s <= MAX_ROUND_TRIP_S else self._bound_s)

    def exchange(self, asked_s: float, boot_s: float, answered_s: float) -> None:
        if 0 <= answered_s - asked_s <= MAX_ROUND_TRIP_S:
            self._exchanges.append((answered_s - asked_s, (asked_s + answered_s) / 2 - boot_s))
